//! A client that speaks JSON-RPC line by line, so that it can time out and cancel when a test says.

use std::time::Duration;

use serde_json::{Value, json};
use steward_core::ActError;
use steward_core::artifacts::AuthorityGrant;
use steward_mcp::{Gateway, Tools};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};

use crate::support::*;

const MAPPING: &str = "tools:
  look: {actions: read}
  buy: {actions: purchase, arguments: {item: name}}
  stock: {actions: write, arguments: {item: name, seconds: param}}
  burn: {actions: delete}
  die: {actions: write}
  report: {actions: read}";

async fn shop() -> Site {
    let files = [("shop.py", include_str!("shop.py")), ("shop.yaml", MAPPING)];
    let grant = AuthorityGrant::new("grant").unwrap().allow(["read", "write", "purchase"]);
    Site::new(&["python3", "shop.py"], "shop.yaml", &files, grant).await
}

async fn heard(site: &Site) -> Value {
    let result = site.call("look", json!({})).await.unwrap();
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

async fn approve(site: &Site) {
    let principal = site.host.principal();
    principal.approve(principal.interruptions().next().await.unwrap().id).await.unwrap();
}

async fn count(site: &Site, word: &str) -> usize {
    let records = site.host.reader().records(0, usize::MAX).await.unwrap();
    records.iter().filter(|record| record.as_str().contains(word)).count()
}

struct Client(DuplexStream, Lines<BufReader<DuplexStream>>);

impl Client {
    async fn of(site: &Site, set: impl FnOnce(Gateway) -> Gateway) -> Self {
        let ((to, input), (output, from)) = (duplex(1 << 16), duplex(1 << 16));
        let verbs = Tools::participant(&site.attempt);
        let gateway = set(Gateway::participant(&site.attempt, verbs, vec![site.server.clone()]));
        tokio::spawn(gateway.serve(input, output));
        let mut client = Self(to, BufReader::new(from).lines());
        let capabilities = json!({"roots": {}, "elicitation": {}});
        let info = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": info});
        client.send(json!({"id": 0, "method": "initialize", "params": hello})).await;
        client.next().await;
        client.send(json!({"method": "notifications/initialized"})).await;
        client
    }

    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        let line = tokio::time::timeout(Duration::from_secs(90), self.1.next_line()).await;
        serde_json::from_str(&line.unwrap().unwrap().unwrap()).unwrap()
    }

    async fn call(&mut self, id: u32, name: &str, arguments: Value) {
        let params = json!({"name": name, "arguments": arguments, "_meta": {"progressToken": id}});
        self.send(json!({"id": id, "method": "tools/call", "params": params})).await;
    }

    /// Asks to buy, and returns once the call says that it waits.
    async fn buy_and_wait(&mut self, id: u32) {
        self.call(id, "buy", json!({"item": "atlas"})).await;
        while self.next().await["params"]["progressToken"] != id {}
    }

    async fn result(&mut self, id: u32) -> String {
        loop {
            let message = self.next().await;
            if message["id"] == id && message["method"].is_null() {
                return message["result"].to_string();
            }
        }
    }

    /// Returns once the gateway has taken it in.
    async fn cancel(&mut self, id: u32) {
        self.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}})).await;
        self.call(99, "assignment", json!({})).await;
        self.result(99).await;
    }
}

#[tokio::test]
async fn the_mapping_and_the_grant_decide_what_is_listed_and_what_runs() {
    let site = shop().await;
    let mut client = Client::of(&site, |it| it).await;
    client.send(json!({"id": 1, "method": "tools/list"})).await;
    let listed = client.next().await["result"]["tools"].take();
    let tools = &listed.as_array().unwrap()[4..];
    let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["look", "buy", "stock", "die", "repo_report"]);
    assert_eq!(tools[1]["annotations"], json!({"readOnlyHint": false}));
    assert_eq!(tools[1]["inputSchema"]["properties"], json!({"item": {"type": "string"}}));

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
    approve(&site).await;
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
        approve(&site).await;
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
    client.call(2, "stock", slow).await;
    assert!(client.result(2).await.contains("evidence: act-"));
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
        let mut question = client.next().await;
        while question["method"] != "elicitation/create" {
            question = client.next().await;
        }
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
