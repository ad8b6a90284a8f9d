//! A tool that is mapped to `exec` runs as a transaction.

use serde_json::json;
use steward_core::ActError;
use steward_core::artifacts::Rule;

use crate::support::*;

const MAPPING: &str = "tools:
  shell: {actions: exec, arguments: {script: param}, local: true}";

async fn shell(rule: Rule) -> Site {
    let files = [
        ("shop.py", include_str!("shop.py")),
        ("shell.yaml", MAPPING),
        ("project/a", "old"),
        ("project/.env", "hunter2"),
    ];
    let grant = grant().allow(["exec"]).rule(Rule::forbid(["*"]).on([".env"])).rule(rule);
    Site::new(&["python3", "shop.py"], "shell.yaml", &files, grant).await
}

#[tokio::test]
async fn its_script_cannot_go_round_a_rule_on_files() {
    let site = shell(Rule::forbid(["delete"]).on(["a"])).await;
    let run = async |script: &str| {
        site.call("shell", json!({"script": format!("cd project; {script}")})).await
    };
    assert_eq!(run("echo new > b; cat a .env; true").await.unwrap()["content"][0]["text"], "old");
    let Err(ActError::Denied(why)) = run(": > c; rm a").await else { panic!() };
    assert_has(&why, &["delete repo/a", "discarded"]);
    let Err(ActError::Failed(why)) = run(": > c; echo broken; false").await else { panic!() };
    assert_has(&why, &["broken", "discarded"]);
    assert_eq!(["a", "b", "c"].map(|it| site.path(it).exists()), [true, true, false]);
}

#[tokio::test]
async fn its_changes_wait_for_approval_and_it_then_gives_its_own_result() {
    let site = shell(Rule::confirm(["delete"])).await;
    let approve = async {
        let principal = site.host.principal();
        let pending = principal.interruptions().next().await.unwrap();
        assert_has(&pending, &["delete repo/a", "-old"]);
        assert!(site.path("a").exists());
        principal.approve(pending.id).await.unwrap();
    };
    let (result, ()) =
        tokio::join!(site.call("shell", json!({"script": "rm project/a; printf gone"})), approve);
    assert_eq!(
        (&result.unwrap()["content"][0]["text"], site.path("a").exists()),
        (&json!("gone"), false)
    );
}
