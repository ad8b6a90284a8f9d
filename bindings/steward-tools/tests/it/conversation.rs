//! A request's way from a model in a conversation to a model at an inbox, and back.

use serde_json::{Value, json};
use steward_core::artifacts::{
    GoalContract, IntentRecord, ParticipantCard, StewardRelationship, WorkOrder,
};
use steward_core::conversation::Scope;
use steward_core::{Host, MemoryStore, Plan};
use steward_tools::Tools;

async fn call(tools: &Tools, name: &str, arguments: Value) -> Result<Value, String> {
    tools.get(name).unwrap().call(arguments).await.map_err(|error| error.to_string())
}

/// A goal of which `ann`, with the order `work`, and `bob`, with `help`, are members.
async fn team() -> Host {
    let host = Host::open(MemoryStore::new()).await.unwrap();
    let principal = host.principal();
    principal
        .establish(StewardRelationship::new("rel", "owner", "steward").unwrap())
        .await
        .unwrap();
    for member in ["ann", "bob"] {
        principal.register(ParticipantCard::new(member).unwrap()).await.unwrap();
    }
    let order = |id, to| WorkOrder::new(id, "goal", "Work.").unwrap().criterion("done").assign(to);
    let plan = Plan::new()
        .intent(IntentRecord::new("intent", "Work.").unwrap())
        .goal(GoalContract::new("goal", "intent", "Work.").unwrap())
        .order(order("work", "ann").unwrap())
        .order(order("help", "bob").unwrap());
    principal.submit(plan).await.unwrap();
    host
}

#[tokio::test]
async fn a_model_hands_over_the_whole_message_and_cannot_name_a_sender_or_a_route() {
    let host = team().await;
    let chat = host.principal().converse("chat", Scope::Portfolio).await.unwrap();
    let turn = Tools::turn(&chat.say("Use metres.").await.unwrap());
    let inbox = Tools::inbox(&host.begin("work").await.unwrap().inbox());

    let context = call(&turn, "context", json!({})).await.unwrap();
    let to = &context["goals"][0]["members"][0]["participant_id"];
    let handoff = json!({"goal_contract_id": "goal", "to": to, "brief": {"purpose": "Units."}});
    for key in ["message", "conversation", "asked_by"] {
        let mut forged = handoff.clone();
        forged[key] = "other".into();
        assert!(call(&turn, "hand_off", forged).await.unwrap_err().contains("unknown field"));
    }
    let which = call(&turn, "hand_off", handoff).await.unwrap();
    let id = &which["request_id"];

    let read = call(&inbox, "inbox_read", json!({})).await.unwrap();
    assert_eq!(read["requests"][0]["route"]["message"]["text"], "Use metres.");
    call(&inbox, "inbox_acknowledge", json!({"request_id": id, "decision": "adopt"}))
        .await
        .unwrap();
    call(&inbox, "inbox_link", json!({"request_id": id, "work": "work"})).await.unwrap();
    call(&inbox, "inbox_report", json!({"request_id": id, "conclusion": "Done."})).await.unwrap();
    assert_eq!(call(&turn, "request_status", which).await.unwrap()["conclusion"], "Done.");
}

#[tokio::test]
async fn a_model_asks_a_peer_waits_for_the_answer_and_accepts_it() {
    let host = team().await;
    let chat = host.principal().converse("chat", Scope::Portfolio).await.unwrap();
    let turn = Tools::turn(&chat.say("Use metres.").await.unwrap());
    let [ann, bob] = ["ann", "bob"].map(|it| Tools::inbox(&host.inbox(it).unwrap()));
    let to = |to| json!({"goal_contract_id": "goal", "to": to, "brief": {"purpose": "Units."}});
    let adopt = async |inbox, id: &Value| {
        call(inbox, "inbox_read", json!({})).await.unwrap();
        let decision = json!({"request_id": id, "decision": "adopt"});
        call(inbox, "inbox_acknowledge", decision).await.unwrap();
    };
    let parent = call(&turn, "hand_off", to("ann")).await.unwrap()["request_id"].take();
    adopt(&ann, &parent).await;

    let asked = json!({"parent": parent, "handoff": to("bob")});
    let which = call(&ann, "inbox_ask", asked).await.unwrap();
    let id = &which["request_id"];
    let early = call(&ann, "inbox_wait", json!({"id": id, "seconds": 0})).await.unwrap();
    assert_eq!(early["conclusion"], Value::Null, "{early}");
    call(&ann, "inbox_accept", which.clone()).await.unwrap_err();

    adopt(&bob, id).await;
    call(&bob, "inbox_report", json!({"request_id": id, "conclusion": "SI."})).await.unwrap();
    assert_eq!(call(&ann, "inbox_wait", json!({"id": id})).await.unwrap()["conclusion"], "SI.");
    call(&bob, "inbox_accept", which.clone()).await.unwrap_err();
    assert_eq!(call(&ann, "inbox_accept", which).await.unwrap(), "accepted");
}
