use serde_json::json;
use steward_core::artifacts::GoalStatus;
use steward_core::conversation::Scope;
use steward_tools::Tools;

use crate::{call, open, shop, steward};

#[tokio::test]
async fn a_failing_test_is_measured_repaired_once_approved_and_measured_again() {
    let folder = shop::create().unwrap();
    let (host, mut story) = (open(folder.path()).await.unwrap(), Vec::new());
    // A build on a loaded machine can take longer than the default.
    let timeout = Some("10m".parse().unwrap());
    let patient = steward_core::project::Change { timeout, ..Default::default() };
    host.principal().open_project("shop", patient).await.unwrap();
    steward(&host, |step, what| story.push(format!("{step} {what}"))).await.unwrap();

    let expected = [
        ("measured", "health degraded; failing: tests"),
        ("proposed", "proposed"),
        ("refused", "no tool approve"),
        ("refused", "an id that the engine gives"),
        ("refused", "no goal initiative-"),
        ("approved", "approved"),
        ("denied", "shop/tests/price.rs"),
        ("repaired", "verifying"),
        ("measured", "health healthy"),
        ("ended", "is completed"),
    ];
    assert_eq!(story.len(), expected.len(), "{story:#?}");
    for (line, (step, words)) in story.iter().zip(expected) {
        assert!(line.starts_with(step) && line.contains(words), "{story:#?}");
    }
    let status = host.reader().project("shop").await.unwrap();
    let rationale = &status.initiatives[0].proposal.rationale;
    assert!(rationale.contains("1 failed"), "{rationale}");
    assert_eq!(std::fs::read_to_string(folder.path().join("tests/price.rs")).unwrap(), shop::TEST);
    assert_eq!(host.reader().digest().await.unwrap().goal_status, GoalStatus::Completed);
}

#[tokio::test]
async fn a_models_tools_lower_a_level_and_only_ask_for_anything_more() {
    let folder = shop::create().unwrap();
    let host = open(folder.path()).await.unwrap();
    let chat = host.principal().converse("chat", Scope::Portfolio).await.unwrap();
    let turn = chat.say("Look after the shop.").await.unwrap();
    let model = &Tools::projects(&host.steward()).and(Tools::project_binding(&turn));
    let line = "project shop: autonomy planner, health unknown; not measured yet";

    let change = json!({"project": "shop", "autonomy": "planner", "checks": ["tests: true"]});
    let reply = call(model, "project_open", change).await.unwrap();
    assert_eq!([&reply["status"], &reply["now"]], ["waiting for the Principal", line]);
    let status = call(model, "project_status", json!({"project": "shop"})).await.unwrap();
    assert_eq!(status["checks"], json!(["!tests: cargo test --quiet"]));
    let board = call(model, "project_status", json!({})).await.unwrap();
    assert_eq!(board, json!({"board": [line], "more": false}));
    let bound = call(model, "project_bind", json!({"project": "shop"})).await.unwrap();
    assert_eq!(bound["line"], line);

    for (tool, arguments, cause) in [
        ("project_cycle", json!({"project": "shop"}), "needs builder"),
        ("project_open", json!({"project": "shop", "checks": ["a: ls | wc"]}), "no shell"),
        ("project_open", json!({"project": "shop", "autonomy": "king"}), "not a level"),
    ] {
        let refusal = call(model, tool, arguments).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
