use serde_json::{Value, json};
use steward_core::artifacts::{ParticipantCard, ResourceCard, StewardRelationship};
use steward_core::{Host, MemoryStore};
use steward_tools::Tools;

async fn call(tools: &Tools, name: &str, arguments: Value) -> Value {
    tools.get(name).unwrap().call(arguments).await.unwrap_or_else(|it| panic!("{name}: {it}"))
}

async fn with_a_goal(risk: &str) -> (Host, Tools) {
    let host = Host::open(MemoryStore::new()).await.unwrap();
    let (principal, tools) = (host.principal(), Tools::steward(&host.steward()));
    let relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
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
