//! What the verbs tell a model after a break, and what they keep from it.

use std::future::ready;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use steward_core::artifacts::{ParticipantCard, ResourceCard, StewardRelationship};
use steward_core::{
    ActError, Attempt, Host, MemoryStore, Permit, Report, Request, Runner, async_trait,
};
use steward_tools::Tools;

async fn call(tools: &Tools, name: &str, arguments: Value) -> Value {
    tools.get(name).unwrap().call(arguments).await.unwrap_or_else(|it| panic!("{name}: {it}"))
}

/// Notes each request that it carries out. Its commands fail.
#[derive(Default)]
struct Bank(Mutex<Vec<Request>>);

#[async_trait]
impl Runner for Bank {
    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let mut done = self.0.lock().unwrap();
        done.push(permit.request().clone());
        Ok(match permit.request().action.as_str() {
            "exec" => json!({"success": false, "exit_code": 1, "stderr": "one test failed"}),
            _ => json!(done.len()),
        })
    }
}

struct Site {
    host: Host,
    steward: Tools,
    bank: Arc<Bank>,
}

fn order(id: &str, assignee: &str, task: &str) -> Value {
    json!({
        "work_order_id": id, "goal_contract_id": "goal", "assigned_to": assignee, "task": task,
        "success_criteria": "done",
    })
}

fn verbs(attempt: &Attempt) -> Tools {
    Tools::participant(attempt).and(Tools::delegation(attempt)).and(Tools::acting(attempt))
}

fn secret() -> String {
    ["ghp_", &"a1B2c3".repeat(6)].concat()
}

impl Site {
    async fn new(order: Value) -> Self {
        let (host, bank) = (Host::open(MemoryStore::new()).await.unwrap(), Arc::<Bank>::default());
        let (principal, steward) = (host.principal(), Tools::steward(&host.steward()));
        let mut relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
        relationship.standing_authority.delegation_depth = 2;
        principal.establish(relationship.allow(["pay", "exec"]).confirm(["wire"])).await.unwrap();
        for id in ["lead", "clerk"] {
            principal.register(ParticipantCard::new(id).unwrap()).await.unwrap();
        }
        host.add_resource(ResourceCard::new("bank", "bank").unwrap(), bank.clone()).await.unwrap();
        let intent = json!({"intent_id": "intent", "principal_statement": "Pay."});
        call(&steward, "record_intent", intent).await;
        let goal = json!({"goal_contract_id": "goal", "intent_id": "intent", "goal": "Paid."});
        call(&steward, "open_goal", goal).await;
        let grant = json!({
            "authority_grant_id": "grant", "allowed_actions": ["pay", "exec", "wire"],
            "delegation_depth": 1,
        });
        call(&steward, "delegate", json!({"order": order, "grant": grant})).await;
        Self { host, steward, bank }
    }

    async fn continuing(&self) -> Tools {
        verbs(&self.host.begin("work").await.unwrap())
    }

    async fn approve(&self) -> String {
        let id = self.host.principal().interruptions().next().await.unwrap().id;
        self.host.principal().approve(&id).await.unwrap();
        id.to_string()
    }

    fn done(&self) -> usize {
        self.bank.0.lock().unwrap().len()
    }
}

#[tokio::test]
async fn act_says_what_comes_from_the_record_and_repeats_only_with_approval() {
    let site = Site::new(order("work", "lead", "Pay.")).await;
    let mut pay = json!({"action": "pay", "resource": "bank", "params": {"amount": 80}});
    let first = call(&site.continuing().await, "act", pay.clone()).await;
    assert_eq!(first.get("from_record"), None);

    let tools = site.continuing().await;
    let second = call(&tools, "act", pay.clone()).await;
    assert_eq!((&second["evidence"], &second["output"]), (&first["evidence"], &first["output"]));
    assert_eq!(second["from_record"], "repeated");
    assert!(second["note"].as_str().unwrap().contains("from the record"));
    for name in ["key", "call_id"] {
        let mut named = pay.clone();
        named[name] = "new".into();
        let refused = tools.get("act").unwrap().call(named).await.unwrap_err();
        assert!(refused.to_string().contains("unknown field"), "{refused}");
    }
    assert_eq!(site.done(), 1);

    pay["again"] = true.into();
    let (third, _) = tokio::join!(call(&tools, "act", pay), site.approve());
    assert_eq!((third.get("from_record"), site.done()), (None, 2));
}

#[tokio::test]
async fn an_approved_request_is_carried_out_by_its_id_exactly_and_once() {
    let site = Site::new(order("work", "lead", "Pay.")).await;
    let wire = Request::new("wire", "bank").param("memo", "long ".repeat(500) + &secret());
    let attempt = site.host.begin("work").await.unwrap();
    drop(attempt.act_unless(wire.clone(), ready(())).await.unwrap());
    call(&verbs(&attempt), "checkpoint", json!({"state": "Only the wire is left."})).await;
    drop(attempt);
    let id = site.approve().await;

    let tools = site.continuing().await;
    let told = call(&tools, "assignment", json!({})).await;
    assert_eq!(told["approvals"][0]["approval"], id);
    assert_eq!(told["checkpoint"], "Only the wire is left.");
    call(&tools, "carry_out", json!({"approval": id})).await;
    tools.get("carry_out").unwrap().call(json!({"approval": id})).await.unwrap_err();
    assert_eq!(*site.bank.0.lock().unwrap(), [wire]);
}

#[tokio::test]
async fn a_lead_that_delegates_again_is_told_that_the_order_and_its_result_are_earlier_ones() {
    let site = Site::new(order("work", "lead", "Pay.")).await;
    let tools = site.continuing().await;
    let issued = call(&tools, "delegate", json!({"order": order("sub", "clerk", "Pay.")})).await;
    assert_eq!(issued, json!({"issued": "sub"}));
    let clerk = site.host.begin("sub").await.unwrap();
    let paid = clerk.act(Request::new("pay", "bank").param("memo", secret())).await.unwrap();
    clerk.report(Report::completed().evidence(paid.evidence)).await.unwrap();
    drop(tools);

    let tools = site.continuing().await;
    let told = call(&tools, "assignment", json!({})).await;
    assert_eq!(told["suborders"][0]["work_order_id"], "sub");
    assert!(told["already_done"][0].to_string().contains("[masked "), "{told}");
    let issued = call(&tools, "delegate", json!({"order": order("sub", "clerk", "Pay.")})).await;
    for reply in [issued, call(&tools, "wait", json!({"id": "sub", "seconds": 5})).await] {
        assert_eq!(reply["from_record"], "repeated");
        assert!(reply["note"].as_str().unwrap().contains("from the record"), "{reply}");
    }

    let reworded = json!({"order": order("sub", "clerk", "Pay the rest.")});
    assert_eq!(call(&tools, "delegate", reworded).await["earlier"]["task"], "Pay.");
    assert_eq!(site.host.begin("sub").await.unwrap().order().task, "Pay the rest.");
}

#[tokio::test]
async fn replayed_verbs_give_the_same_replies_even_where_a_wait_ran_out_of_time() {
    let site = Site::new(order("work", "steward", "Pay.")).await;
    let question = json!({
        "escalation_id": "which", "goal_contract_id": "goal", "reason": "value_choice_required",
        "question": "Which?", "options": ["a", "b"],
    });
    let calls = [
        ("delegate", json!({"order": order("sub", "clerk", "Pay.")})),
        ("wait", json!({"id": "sub", "seconds": 1})),
        ("progress", json!({"summary": "Nobody came."})),
        ("cancel", json!({"work_order_id": "sub", "reason": "Too slow."})),
        ("wait", json!({"id": "sub", "seconds": 1})),
        ("escalate", question),
        ("act", json!({"action": "pay", "resource": "bank"})),
    ];
    let run = async || {
        let (tools, mut replies) =
            (verbs(&site.host.steward().begin("work").await.unwrap()), vec![]);
        for (name, arguments) in &calls {
            replies.push(call(&tools, name, arguments.clone()).await);
        }
        replies
    };
    let answer = async {
        site.host.principal().interruptions().next().await.unwrap();
        site.host.principal().answer("which", "b").await.unwrap();
    };
    let (first, ()) = tokio::join!(run(), answer);
    assert_eq!(
        (&first[1]["status"], &first[4]["status"]),
        (&json!("waiting"), &json!("cancelled"))
    );
    for (mut second, first) in run().await.into_iter().zip(first) {
        let members = second.as_object_mut().unwrap();
        assert_eq!(members.remove("from_record").unwrap(), "replayed");
        assert!(members.remove("note").unwrap().as_str().unwrap().contains("from the record"));
        assert_eq!(second, if first.is_object() { first } else { json!({"status": first}) });
    }
    assert_eq!(site.done(), 1);
}

#[tokio::test]
async fn a_steward_gets_no_secret_from_a_participant_and_sees_what_evidence_shows() {
    let site = Site::new(order("work", "lead", "Pay.")).await;
    let (attempt, secret) = (site.host.begin("work").await.unwrap(), secret());
    let wire = Request::new("wire", "bank").param("memo", &*secret);
    drop(attempt.act_unless(wire, ready(())).await.unwrap());
    let (wait, mut replies) = (json!({"id": "work", "seconds": 1}), Vec::new());
    for (name, arguments) in
        [("wait", &wait), ("wait", &wait), ("digest", &json!({})), ("portfolio", &json!({}))]
    {
        replies.push(call(&site.steward, name, arguments.clone()).await);
    }
    let pending = site.host.reader().pending().await.unwrap().remove(0);
    assert!(pending.to_string().contains(&secret));
    site.host.principal().reject(pending.id, "No.").await.unwrap();

    let ran = attempt.act(Request::new("exec", "bank").param("program", "test")).await.unwrap();
    let report = Report::completed().claim(format!("I used {secret}.")).evidence(ran.evidence);
    attempt.report(report).await.unwrap();
    let ended = call(&site.steward, "wait", wait).await;
    let shown = call(&site.steward, "show", json!({"id": ended["result"]["result_id"]})).await;
    let close = json!({"goal_contract_id": "goal", "answer": "Done."});
    let closed = call(&site.steward, "close_goal", close).await;
    for reply in [ended, shown, closed] {
        assert!(reply.to_string().contains("failed with exit code 1"), "{reply}");
        replies.push(reply);
    }
    for reply in replies.iter().map(Value::to_string) {
        assert!(reply.contains("[masked ") && !reply.contains(&secret), "{reply}");
    }
}

#[tokio::test]
async fn the_checks_that_a_model_names_are_run_and_send_the_result_back() {
    let mut checked = order("work", "lead", "Pay.");
    (checked["checks"], checked["checks_in"]) = (json!(["make test"]), json!("bank"));
    let site = Site::new(checked).await;
    let schema = site.steward.get("delegate").unwrap().schema();
    let offered = &schema["properties"]["order"]["properties"];
    assert!(offered["checks"].is_object() && offered["checks_in"].is_object());
    let report = json!({"status": "completed", "claims": ["Paid."]});
    let reply = call(&site.continuing().await, "report", report).await;
    assert!(reply.as_str().unwrap().contains("does not mean accepted"));
    let told = call(&site.continuing().await, "assignment", json!({})).await;
    assert!(told["feedback"].to_string().contains("one test failed"), "{told}");
}
