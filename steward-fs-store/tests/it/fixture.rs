//! A store in each format. Every later release must open, replay and continue them, so once a
//! format is released, a change that needs its fixture rewritten is a fault.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::executor::block_on;
use serde_json::{Value, json};
use steward_core::artifacts::{GoalStatus, OrderStatus, Timestamp};
use steward_core::testing::records_with_content;
use steward_core::{
    ActError, Attempt, Bundle, Clock, FORMAT_VERSION, Failure, Host, Permit, Plan, Report, Request,
    Runner, Store, StoreError, async_trait, verify,
};

use crate::{journal, mark, open, read_all, tree};

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/format-{format}"))
}

/// Stands still, so that the fixture's approval never expires.
struct Noon;

#[async_trait]
impl Clock for Noon {
    fn now(&self) -> Timestamp {
        "2027-01-01T12:00:00Z".parse().unwrap()
    }

    async fn sleep(&self, duration: Duration) {
        futures_timer::Delay::new(duration).await;
    }
}

struct Shop;

#[async_trait]
impl Runner for Shop {
    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        Ok(json!({ "did": permit.request().action }))
    }
}

/// Does each action that its task names.
async fn clerk(attempt: Attempt) -> Result<Report, Failure> {
    let mut report = Report::completed().claim("The stock is in order.").uncertain("Prices move.");
    for action in attempt.order().task.split(' ') {
        match attempt.act(Request::new(action, "shop/flour").param("amount", 20)).await {
            Err(ActError::Denied(_)) => {}
            done => report = report.evidence(done?.evidence),
        }
    }
    Ok(report)
}

/// Pays under a key, in words that it never finds again, and then waits to make a purchase.
async fn cashier(attempt: Attempt) -> Result<Report, Failure> {
    let words = attempt.step("model", || async { Ok(format!("{:?}", Instant::now())) }).await?;
    let till = Request::new("write", "shop/flour");
    let paid = attempt.act(till.clone().param("amount", 20).key("invoice-7")).await?;
    let mut report = Report::completed().claim(format!("{:?}", paid.from_record));
    if attempt.order().task == "restock" {
        attempt.act(till.param("memo", words)).await?;
        let purchase = Request::new("purchase", "shop/flour").param("amount", 0);
        report = report.evidence(attempt.act(purchase).await?.evidence);
    }
    Ok(report.evidence(paid.evidence))
}

async fn host(dir: &Path) -> Host {
    let host = Host::builder(open(dir).unwrap()).clock(Noon).open().await.unwrap();
    host.attach_participant("clerk".parse().unwrap(), clerk);
    host.attach_participant("cashier".parse().unwrap(), cashier);
    host.attach_runner("shop".parse().unwrap(), Shop);
    host
}

fn copy(format: u32) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("rel-1")).unwrap();
    fs::copy(journal(fixture(format)), journal(&dir)).unwrap();
    fs::copy(mark(fixture(format)), mark(&dir)).unwrap();
    dir
}

/// The journal of format 1 with only its header changed.
fn upgraded() -> String {
    fs::read_to_string(journal(fixture(1))).unwrap().replacen("{\"format\":1,", "{\"format\":2,", 1)
}

#[test]
fn a_store_of_format_1_is_untouched_until_the_first_append_or_erasure() {
    for erases in [false, true] {
        let dir = copy(1);
        let (before, store, log) = (tree(&dir), open(&dir).unwrap(), read_all(&dir).unwrap());
        let (after, next) = (log.len() as u64, records_with_content(log.last(), 1, "new"));
        assert_eq!(block_on(store.scan(0, usize::MAX)).unwrap(), log);
        assert_eq!(block_on(store.is_restored()), Ok(false));
        assert_eq!(block_on(store.erase(&[])), Ok(true));
        assert_eq!(block_on(store.append(0, &log)), Err(StoreError::Conflict));
        block_on(store.append(after, &[])).unwrap();
        assert_eq!(tree(&dir), before);

        let mut expected = upgraded();
        if erases {
            assert_eq!(block_on(store.erase(&[1, after])), Ok(true));
        } else {
            block_on(store.append(after, &next)).unwrap();
            expected = format!("{expected}{}\n", next[0].as_str());
        }
        assert_eq!(fs::read_to_string(journal(&dir)).unwrap(), expected);
        assert_eq!(block_on(store.is_restored()), Ok(false));
    }
}

/// Checks the closed goal and finishes the open one that every fixture has.
fn continued(format: u32) -> tempfile::TempDir {
    let dir = copy(format);
    block_on(async {
        let before = verify(&open(&dir).unwrap(), None).await.unwrap();
        let host = host(dir.path()).await;
        let principal = host.principal();
        let closed = principal.digest_of("goal-count").await.unwrap();
        assert_eq!(closed.goals[0].closed.as_ref().unwrap().answer, "Ten sacks.");
        assert_eq!((closed.completed.len(), closed.completed[0].notes.len()), (1, 1));
        assert_eq!(closed.incomplete[0].status, OrderStatus::Revoked);

        for purchase in principal.pending().await.unwrap() {
            principal.approve(&purchase.id).await.unwrap();
        }
        host.run().await.unwrap();
        let digest = principal.digest_of("goal-buy").await.unwrap();
        assert_eq!((digest.goal_status, digest.completed.len()), (GoalStatus::Completed, 2));
        assert_eq!(digest.spending["cost"].spent, 20);
        assert!(verify(&open(&dir).unwrap(), None).await.unwrap().records > before.records);
    });
    dir
}

#[test]
fn a_store_of_format_1_opens_replays_and_continues() {
    let dir = continued(1);
    assert!(fs::read_to_string(journal(&dir)).unwrap().starts_with(&upgraded()));
}

#[test]
fn a_store_of_format_2_opens_with_its_steps_its_keys_and_what_was_erased() {
    let dir = continued(2);
    block_on(async {
        assert_eq!(verify(&open(&dir).unwrap(), None).await.unwrap().permits_without_content, 1);
        let host = host(dir.path()).await;
        let claim = async |goal| {
            let digest = host.principal().digest_of(goal).await.unwrap();
            assert_eq!(digest.goal_status, GoalStatus::Completed);
            digest.completed[0].results[0].claims.clone()
        };
        assert_eq!(claim("goal-restock").await, ["Some(OutputLost)"]);

        host.steward()
            .submit(plan("goal-again", "cashier", &[("again", "pay", &[])]))
            .await
            .unwrap();
        host.run().await.unwrap();
        assert_eq!(claim("goal-again").await, ["Some(OutputLost)"]);
    });
}

#[test]
fn a_bundle_of_format_2_imports_with_every_record_of_its_store() {
    let (bundle, dir) =
        (fs::read(fixture(2).join("bundle.jsonl")).unwrap(), tempfile::tempdir().unwrap());
    block_on(Bundle::read(&bundle[..], None).unwrap().import(&open(&dir).unwrap())).unwrap();
    assert!(read_all(&dir).unwrap().starts_with(&read_all(copy(2)).unwrap()));
}

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn plan(goal: &str, to: &str, orders: &[(&str, &str, &[&str])]) -> Plan {
    let intent = json!({ "intent_id": "intent-1", "principal_statement": "Mind the flour. 🥖" });
    let contract = json!({ "goal_contract_id": goal, "intent_id": "intent-1", "goal": "Flour.",
        "success_criteria": "There is flour.", "risk_level": "low" });
    let plan = Plan::new().intent(parse(intent)).goal(parse(contract));
    orders.iter().fold(plan, |plan, (id, task, dependencies)| {
        let order = json!({ "work_order_id": id, "goal_contract_id": goal, "assigned_to": to,
            "task": task, "success_criteria": "It is done.", "dependencies": dependencies });
        let grant = json!({ "authority_grant_id": format!("auth-{id}"),
            "allowed_actions": ["read", "write", "purchase"], "resource_scope": "shop/flour" });
        plan.order_under(parse(order), parse(grant))
    })
}

#[test]
#[ignore = "not a test: writes the fixture of this release's format if REWRITE_FIXTURE is set"]
fn rewrite() {
    if std::env::var_os("REWRITE_FIXTURE").is_none() {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    block_on(async {
        let host = host(dir.path()).await;
        let (principal, steward) = (host.principal(), host.steward());
        let relationship = json!({ "relationship_id": "rel-1", "principal_id": "owner",
            "steward_identity": "steward", "standing_authority": {
                "allowed_without_confirmation": ["read", "write"], "always_confirm": "purchase",
                "budget": { "cost": 100 }, "charges": { "purchase": { "cost": "amount" } } } });
        principal.establish(parse(relationship)).await?;
        host.add_participant(parse(json!({ "participant_id": "clerk" })), clerk).await?;
        host.add_participant(parse(json!({ "participant_id": "cashier" })), cashier).await?;
        host.add_resource(parse(json!({ "resource_id": "shop", "kind": "service" })), Shop).await?;

        steward.submit(plan("goal-pay", "cashier", &[("pay", "pay", &[])])).await?;
        host.run().await?;
        steward.close("goal-pay", "Paid.", &[]).await?;
        principal.erase("goal-pay").await?;

        let orders = [("count", "read delete write", &[][..]), ("recount", "read", &[])];
        steward.submit(plan("goal-count", "clerk", &orders)).await?;
        principal.revoke("recount", "Once is enough.").await?;
        host.run().await?;
        steward.close("goal-count", "Ten sacks.", &["Buy more."]).await?;

        let orders = [("buy", "write purchase", &[][..]), ("check", "read", &["buy"])];
        steward.submit(plan("goal-buy", "clerk", &orders)).await?;
        steward.submit(plan("goal-restock", "cashier", &[("restock", "restock", &[])])).await?;
        host.run().await?;
        host.shutdown().await
    })
    .unwrap();
    let fixture = fixture(FORMAT_VERSION);
    fs::create_dir_all(journal(&fixture).parent().unwrap()).unwrap();
    fs::copy(journal(&dir), journal(&fixture)).unwrap();
    fs::copy(mark(&dir), mark(&fixture)).unwrap();
    let mut bundle = Vec::new();
    block_on(steward_core::export_exactly(&open(&dir).unwrap(), &mut bundle)).unwrap();
    fs::write(fixture.join("bundle.jsonl"), bundle).unwrap();
}
