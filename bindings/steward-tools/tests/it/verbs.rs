use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use steward_core::artifacts::{
    GoalId, ParticipantCard, ParticipantKind, ResourceCard, ResultEnvelope, StewardRelationship,
};
use steward_core::{Failure, Host, MemoryStore, async_trait};
use steward_tools::Tools;

async fn call(tools: &Tools, name: &str, arguments: Value) -> Value {
    tools.get(name).unwrap().call(arguments).await.unwrap_or_else(|it| panic!("{name}: {it}"))
}

/// Remembers what the results that it is given claim.
#[derive(Default)]
struct Notebook(Mutex<Vec<String>>);

#[async_trait]
impl steward_core::conversation::Memory for Notebook {
    async fn recall(&self, _: &str, _: Option<&GoalId>) -> Result<Vec<String>, Failure> {
        Ok(self.0.lock().unwrap().clone())
    }

    async fn capture(
        &self,
        _: &str,
        _: &GoalId,
        outcomes: &[Arc<ResultEnvelope>],
    ) -> Result<(), Failure> {
        self.0.lock().unwrap().extend(outcomes.iter().flat_map(|it| it.claims.clone()));
        Ok(())
    }
}

async fn with_a_goal(risk: &str) -> (Host, Tools) {
    let host = Host::builder(MemoryStore::new()).memory(Notebook::default()).open().await.unwrap();
    let (principal, tools) = (host.principal(), Tools::steward(&host.steward()));
    let mut relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
    relationship.memory_policy.allowed_scopes = vec!["project".into()];
    principal.establish(relationship.allow(["read"])).await.unwrap();
    principal.register(ParticipantCard::new("worker").unwrap()).await.unwrap();
    principal.register(ResourceCard::new("repo", "shelf").unwrap()).await.unwrap();
    call(&tools, "record_intent", json!({"intent_id": "intent", "principal_statement": "Go."}))
        .await;
    let goal = json!({"goal_contract_id": "goal", "intent_id": "intent", "goal": "Gone.", "risk_level": risk});
    call(&tools, "open_goal", goal).await;
    (host, tools)
}

fn delegation(action: &str) -> Value {
    let order = json!({
        "work_order_id": "work", "goal_contract_id": "goal", "assigned_to": "worker",
        "task": "Go.", "success_criteria": "gone",
    });
    json!({"order": order, "grant": {"authority_grant_id": "grant", "allowed_actions": action}})
}

#[tokio::test]
async fn a_grant_beyond_the_policy_waits_for_the_principal_and_the_model_hears_of_it() {
    let (_host, tools) = with_a_goal("low").await;
    call(&tools, "delegate", delegation("write")).await;
    for wait in [json!({"id": "work"}), json!({"id": "work", "seconds": 1})] {
        let reply = call(&tools, "wait", wait).await;
        assert_eq!(reply["decisions_needed"][0]["kind"], "approval", "{reply}");
    }
}

#[tokio::test]
async fn a_wait_does_not_outlast_the_verification_that_only_its_caller_can_give() {
    let (host, tools) = with_a_goal("medium").await;
    call(&tools, "delegate", delegation("read")).await;
    let attempt = host.begin("work").await.unwrap();
    let steward_core::Passage::Permit(permit) =
        attempt.gate().pass(steward_core::Request::new("read", "repo")).await.unwrap()
    else {
        panic!("reading is allowed")
    };
    let evidence = permit.settle(Ok(Value::Null)).await.unwrap().evidence;
    let report = json!({"status": "completed", "claims": ["Gone."], "evidence_refs": [evidence]});
    call(&Tools::participant(&attempt), "report", report).await;

    let reply = call(&tools, "wait", json!({"id": "work"})).await;
    assert_eq!(reply["awaiting_verification"][0]["work_order_id"], "work", "{reply}");
    let checks = json!([{"criterion": "gone", "finding": "met"}]);
    call(&tools, "verify", json!({"work_order_id": "work", "checks": checks})).await;
    assert_eq!(call(&tools, "wait", json!({"id": "work"})).await["status"], "completed");
}

#[tokio::test]
async fn only_the_principal_answers_an_escalation() {
    let (host, tools) = with_a_goal("low").await;
    let question = json!({
        "escalation_id": "which", "goal_contract_id": "goal", "reason": "value_choice_required",
        "question": "Which?", "options": ["a", "b"], "recommended_default": "a",
    });
    call(&tools, "escalate", question).await;
    assert_eq!(
        call(&tools, "wait", json!({"id": "which", "seconds": 0})).await["status"],
        "waiting"
    );
    host.principal().answer("which", "b").await.unwrap();
    assert_eq!(call(&tools, "wait", json!({"id": "which"})).await, json!({"answer": "b"}));
}

#[tokio::test]
async fn every_schema_is_an_object_without_references() {
    let (_host, tools) = with_a_goal("low").await;
    for tool in tools {
        let schema = json!(tool.schema());
        assert!(schema["type"] == "object" && schema["properties"].is_object(), "{tool:?}");
        assert!(!schema.to_string().contains("$ref"), "{tool:?}");
    }
}

#[tokio::test]
async fn a_model_sees_the_portfolio_and_recalls_the_outcomes_that_it_kept() {
    let (host, tools) = with_a_goal("low").await;
    call(&tools, "delegate", delegation("read")).await;
    let report = json!({"status": "completed", "claims": ["Gone."]});
    call(&Tools::participant(&host.begin("work").await.unwrap()), "report", report).await;
    let portfolio = call(&tools, "portfolio", json!({})).await;
    assert!(portfolio["goals"][0]["outcomes"][0].as_str().unwrap().ends_with("Gone."));

    let keep = json!({"goal_contract_id": "goal", "scope": "project", "work_order_ids": ["work"]});
    call(&tools, "keep", keep).await;
    call(&tools, "close_goal", json!({"goal_contract_id": "goal", "answer": "Done."})).await;
    let recalled = call(&tools, "recall", json!({})).await;
    assert_eq!(recalled["memory"]["supplied"]["project"], json!(["Gone."]));
}

#[tokio::test]
async fn a_council_completes_by_reporting_its_decision() {
    let (host, tools) = with_a_goal("low").await;
    let card = ParticipantCard::new("worker").unwrap();
    let council = ParticipantCard { kind: ParticipantKind::Council, ..card };
    host.principal().register(council).await.unwrap();
    call(&tools, "delegate", delegation("read")).await;
    let own = Tools::participant(&host.begin("work").await.unwrap());
    assert!(!json!(own.get("report").unwrap().schema()).to_string().contains("$ref"));
    let decision =
        json!({"decision_id": "way", "goal_contract_id": "goal", "decision": "By rail."});
    let report = json!({"status": "completed", "claims": ["rail"], "decision": decision});
    call(&own, "report", report).await;
    let ended = call(&tools, "wait", json!({"id": "work"})).await;
    assert_eq!(ended["status"], "completed");
    assert_eq!(ended["decision"]["decision"], "By rail.");
}

#[tokio::test]
async fn a_model_adopts_an_artifact_only_by_the_digest_that_was_offered() {
    let (host, tools) = with_a_goal("low").await;
    let relationship = host.reader().relationship().await.unwrap().unwrap();
    host.principal().establish(relationship.allow(["write"])).await.unwrap();
    call(&tools, "delegate", delegation("write")).await;
    let order = json!({
        "work_order_id": "next", "goal_contract_id": "goal", "assigned_to": "worker",
        "task": "Go on.", "success_criteria": "gone", "dependencies": "work",
    });
    let grant = json!({"authority_grant_id": "next-grant", "allowed_actions": "read"});
    call(&tools, "delegate", json!({"order": order, "grant": grant})).await;
    let attempt = host.begin("work").await.unwrap();
    let write = steward_core::Request::new("write", "repo/plan").param("content", "By rail.");
    let done = attempt.gate().run(write, async || Ok(Value::Null)).await.unwrap();
    let report = steward_core::Report::completed().artifact("repo/plan").evidence(done.evidence);
    attempt.report(report).await.unwrap();

    let adoption = Tools::adoption(&host.begin("next").await.unwrap());
    let offered = call(&adoption, "offered_artifacts", json!({"work_order_id": "work"})).await;
    let exact = steward_core::conversation::Exact::of("repo/plan", "By rail.");
    assert_eq!(offered, json!({"artifacts": [exact]}));
    let version =
        |digest| json!({"work_order_id": "work", "artifact": "repo/plan", "digest": digest});
    adoption.get("adopt").unwrap().call(version("0".repeat(64))).await.unwrap_err();
    assert_eq!(call(&adoption, "adopt", version(exact.digest)).await, "adopted");
}
