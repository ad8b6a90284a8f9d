//! The gateway within one session.

use std::time::Duration;

use serde_json::{Value, json};
use steward_core::ActError;
use steward_mcp::{Gateway, Tools};

use crate::client::*;
use crate::support::*;

#[tokio::test]
async fn the_mapping_and_the_grant_decide_what_is_listed_and_what_runs() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it).await;
    client.send(json!({"id": 1, "method": "tools/list"})).await;
    let listed = client.next().await["result"]["tools"].take();
    let tools = &listed.as_array().unwrap()[6..];
    let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        ["look", "buy", "stock", "pay", "refund", "shelve", "test", "die", "repo_report"]
    );
    assert_eq!(tools[1]["annotations"], json!({"readOnlyHint": false}));
    let offered = |tool: usize| {
        let properties = tools[tool]["inputSchema"]["properties"].as_object().unwrap();
        properties.keys().map(String::as_str).collect::<Vec<_>>()
    };
    assert_eq!(offered(1), ["item", "steward_again"]);
    assert_eq!(offered(5), ["item"]);
    assert_eq!(offered(4), ["order_id"]);
    assert_eq!(tools[4]["inputSchema"]["required"], json!(["order_id"]));

    for (tool, arguments) in
        [("burn", json!({})), ("unmapped", json!({})), ("look", json!({"unmapped": 1}))]
    {
        client.call(2, tool, arguments).await;
        assert!(client.result(2).await.contains("denied: "));
    }
    client.call(3, "repo_report", json!({})).await;
    assert!(client.result(3).await.contains("evidence: act-"));
    assert_eq!(heard(&site).await["capabilities"], json!({}));
}

#[tokio::test]
async fn an_approval_outlives_a_call_that_ran_out_of_patience() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it.patience(Duration::ZERO)).await;
    for id in [1, 2] {
        client.call(id, "buy", json!({"item": "atlas"})).await;
        assert!(client.result(id).await.contains("Make the same call again"));
    }
    assert_eq!(site.host.reader().pending().await.unwrap().len(), 1);
    site.approve().await;
    client.call(3, "buy", json!({"item": "atlas"})).await;
    assert!(client.result(3).await.contains("evidence: act-"));
    assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
}

#[tokio::test]
async fn an_approval_goes_to_the_retry_whether_or_not_the_client_cancelled() {
    for cancels in [true, false] {
        let site = shop().await;
        let mut client = Client::of(&site, |it| it).await;
        client.buy_and_wait(1).await;
        if cancels {
            client.cancel(1).await;
        }
        client.buy_and_wait(2).await;
        site.approve().await;
        assert!(client.result(2).await.contains("evidence: act-"));
        assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
        assert_eq!(site.host.reader().pending().await.unwrap(), []);
    }
}

#[tokio::test]
async fn an_effect_that_is_cancelled_too_late_happens_once() {
    let (site, slow) = (shop().await, json!({"item": "atlas", "seconds": 2}));
    let mut client = Client::of(&site, |it| it).await;
    client.call(1, "stock", slow.clone()).await;
    while count(&site, "atlas").await == 0 {
        tokio::task::yield_now().await;
    }
    client.cancel(1).await;
    let result = client.ask("stock", slow).await;
    assert_has(&result, &["evidence: act-", "may have given it up", r#""isError":false"#]);
    assert_eq!(result["_meta"]["steward/from_record"], "undelivered");
    assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
}

#[tokio::test]
async fn a_client_that_times_out_without_a_word_and_calls_again_gets_one_effect() {
    for has_ended in [false, true] {
        let (site, slow) = (shop().await, json!({"item": "atlas", "seconds": 2}));
        let mut client = Client::of(&site, |it| it).await;
        client.call(1, "stock", slow.clone()).await;
        match has_ended {
            true => drop(client.result(1).await),
            false => tokio::time::sleep(std::time::Duration::from_millis(700)).await,
        }
        let result = client.ask("stock", slow).await;
        assert_eq!(result["_meta"]["steward/from_record"], "undelivered", "{result}");
        assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
    }
}

#[tokio::test]
async fn other_words_wait_while_a_slow_call_is_still_running() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it.patience(std::time::Duration::ZERO)).await;
    client.call(1, "pay", json!({"item": "atlas", "seconds": 4})).await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let reworded = client.ask("pay", json!({"item": "an atlas", "seconds": 0})).await;
    assert_has(&reworded, &["waiting for the Principal"]);
    assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
}

#[tokio::test]
async fn slow_calls_that_differ_or_come_at_once_are_all_made() {
    let (site, slow) = (shop().await, |item| json!({"item": item, "seconds": 1}));
    let mut client = Client::of(&site, |it| it).await;
    client.call(1, "pay", slow("atlas")).await;
    client.ask("pay", slow("atlas")).await;
    client.ask("pay", slow("globe")).await;
    assert_eq!(heard(&site).await["bought"], json!(["atlas", "atlas", "globe"]));
}

#[tokio::test]
async fn a_payment_that_was_given_up_is_not_made_again_in_other_words() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it.patience(std::time::Duration::ZERO)).await;
    unheard(&mut client, "pay", &json!({"item": "rent"})).await;
    assert_has(
        &client.ask("pay", json!({"item": "the rent"})).await,
        &["waiting for the Principal"],
    );
    assert_eq!(heard(&site).await["bought"], json!(["rent"]));
}

/// Makes a call, and cancels it once its result is on its way.
async fn unheard(client: &mut Client, tool: &str, arguments: &Value) {
    client.call(1, tool, arguments.clone()).await;
    client.result(1).await;
    client.cancel(1).await;
}

#[tokio::test]
async fn a_payment_whose_result_was_not_heard_is_not_made_again_after_other_calls() {
    let (site, payment) = (shop().await, json!({"item": "rent"}));
    let mut client = Client::of(&site, |it| it).await;
    unheard(&mut client, "pay", &payment).await;
    client.ask("shelve", json!({"item": "atlas"})).await;
    let retried = client.ask("pay", payment.clone()).await;
    assert_has(&retried, &["It was not done again", r#""isError":false"#]);
    assert_eq!(heard(&site).await["bought"], json!(["rent", "atlas"]));

    // Now that it has heard, and with no break, the same call is a second payment.
    assert_eq!(client.ask("pay", payment).await["_meta"].get("steward/from_record"), None);
    assert_eq!(heard(&site).await["bought"], json!(["rent", "atlas", "rent"]));
}

#[tokio::test]
async fn an_unheard_result_that_may_be_out_of_date_is_no_success() {
    for (tool, between) in [("test", None), ("shelve", Some("b"))] {
        let (site, arguments) = (shop().await, json!({"item": "a"}));
        let mut client = Client::of(&site, |it| it).await;
        unheard(&mut client, tool, &arguments).await;
        if let Some(item) = between {
            client.ask(tool, json!({"item": item})).await;
        }
        let before = heard(&site).await["bought"].take();
        let retried = client.ask(tool, arguments.clone()).await;
        assert_has(&retried, &["Nothing was done now", r#""isError":true"#]);
        assert_eq!(heard(&site).await["bought"], before);

        assert_eq!(client.ask(tool, arguments).await["isError"], false);
        let after = heard(&site).await["bought"].take();
        assert_eq!(after.as_array().unwrap().len(), before.as_array().unwrap().len() + 1);
    }
}

#[tokio::test]
async fn a_request_is_carried_out_by_its_id_once_even_if_the_result_is_not_heard() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it.patience(Duration::ZERO)).await;
    let waits = client.ask("buy", json!({"item": "atlas"})).await;
    let id = site.host.reader().pending().await.unwrap().remove(0).id;
    assert_has(&waits, &[&format!("call carry_out with {id}")]);
    let by_id = json!({"approval": id});
    assert_has(&client.ask("carry_out", by_id.clone()).await, &["not done yet"]);
    site.approve().await;
    unheard(&mut client, "carry_out", &by_id).await;
    assert_has(&client.ask("carry_out", by_id.clone()).await, &["may have given it up"]);
    assert_has(&client.ask("carry_out", by_id).await, &["already used", r#""isError":true"#]);
    assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
}

#[tokio::test]
async fn only_an_outright_answer_at_a_trusted_prompt_decides() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it.trust_prompts(site.host.principal())).await;
    let yes = json!({"action": "accept", "content": {"approve": true}});
    for (answer, outcome) in [
        (json!({"action": "cancel"}), "not done yet"),
        (json!({"action": "accept", "content": {"approve": null}}), "not done yet"),
        (yes, "evidence: act-"),
        (json!({"action": "decline"}), "the Principal rejected"),
    ] {
        client.call(1, "buy", json!({"item": "atlas"})).await;
        let question = client.prompted().await;
        assert!(question["params"]["message"].as_str().unwrap().contains("repo/atlas"));
        client.send(json!({"id": question["id"], "result": answer})).await;
        assert!(client.result(1).await.contains(outcome), "{answer}");
    }
    assert_eq!(heard(&site).await["bought"], json!(["atlas"]));
}

#[tokio::test]
async fn a_participants_client_is_not_asked_about_what_lies_outside_its_goal() {
    let site = shop().await;
    let path = Some("/srv/app".to_owned());
    let change = steward_core::project::Change { path, ..Default::default() };
    site.host.steward().change_project("app", change).await.unwrap();
    let verbs = Tools::delegation(&site.attempt).and(Tools::inbox(&site.attempt.inbox()));
    let gateway = Gateway::participant(&site.attempt, verbs, Vec::new());
    let mut client = Client::of(&site, |_| gateway.trust_prompts(site.host.principal())).await;
    for verb in ["wait", "inbox_wait"] {
        client.call(1, verb, json!({"id": "nothing", "seconds": 1})).await;
        let reply = client.next().await;
        assert!(reply["method"].is_null(), "{reply}");
    }
}

#[tokio::test]
async fn a_server_that_dies_leaves_an_unknown_outcome_and_is_started_again() {
    let site = shop().await;
    assert!(matches!(site.call("die", json!({})).await, Err(ActError::Unknown(_))));
    assert_eq!(heard(&site).await["bought"], json!([]));
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let files = [("shop.py", "raise SystemExit('no licence')"), ("shop.yaml", MAPPING)];
    let site = Site::new(&["python3", "shop.py"], "shop.yaml", &files, grant()).await;
    let error = site.call("die", json!({})).await.unwrap_err();
    assert!(matches!(&error, ActError::Failed(why) if why.ends_with("no licence")), "{error}");
}
