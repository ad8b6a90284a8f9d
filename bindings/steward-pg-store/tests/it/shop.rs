//! A relationship that pays for things, and the hosts that work for it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use steward_core::artifacts::Timestamp;
use steward_core::{
    ActError, Attempt, Clock, Failure, Host, Permit, Plan, Report, Request, Runner, Store,
    async_trait,
};

/// How many tips the budget holds.
pub const TIPS: u64 = 300;
pub const CLERKS: [&str; 3] = ["clerk-0", "clerk-1", "clerk-2"];
pub const LEASE: Duration = Duration::from_secs(2);

fn parse<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// A clock that is wrong by this many minutes.
struct Skewed(i64);

#[async_trait]
impl Clock for Skewed {
    fn now(&self) -> Timestamp {
        let (now, skew) = (SystemTime::now(), Duration::from_mins(self.0.unsigned_abs()));
        (if self.0 < 0 { now - skew } else { now + skew }).into()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// Writes each effect down, outside the store, and cannot tell afterwards what it did.
struct Shop {
    ledger: PathBuf,
}

#[async_trait]
impl Runner for Shop {
    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let (Request { action, resources, .. }, process) = (permit.request(), std::process::id());
        let mut ledger = File::options().append(true).create(true).open(&self.ledger).unwrap();
        ledger.write_all(format!("{action} {} by {process}\n", resources[0]).as_bytes()).unwrap();
        // The time between an effect and its record, in which a fault hurts most.
        tokio::time::sleep(Duration::from_millis(150)).await;
        Ok(Value::Null)
    }
}

/// Each effect so far, and the process that had it.
pub fn effects(ledger: &Path) -> Vec<(String, u32)> {
    let text = fs::read_to_string(ledger).unwrap_or_default();
    let lines =
        text.split_inclusive('\n').filter_map(|it| it.strip_suffix('\n')?.split_once(" by "));
    lines.map(|(effect, process)| (effect.to_owned(), process.parse().unwrap())).collect()
}

/// Does each action that its task names. Only a tip may be denied.
async fn clerk(attempt: Attempt) -> Result<Report, Failure> {
    let (order, mut report) = (attempt.order(), Report::completed());
    for action in order.task.split(' ') {
        match attempt.act(Request::new(action, format!("shop/{}", order.work_order_id))).await {
            Err(ActError::Denied(_)) if action == "tip" => {}
            done => report = report.evidence(done?.evidence),
        }
    }
    Ok(report)
}

pub async fn worker(store: impl Store, skew_minutes: i64, clerks: &[&str], ledger: &Path) -> Host {
    let builder = Host::builder(store).clock(Skewed(skew_minutes));
    let host = builder.capacity(16.try_into().unwrap()).open().await.unwrap();
    clerks.iter().for_each(|id| host.attach_participant(id.parse().unwrap(), clerk));
    host.attach_runner("shop".parse().unwrap(), Shop { ledger: ledger.to_owned() });
    host
}

/// Establishes the relationship, with orders `o0`, `o1` and so on for `tasks`.
pub async fn establish(store: impl Store, tasks: &[&str]) -> Host {
    let host = Host::open(store).await.unwrap();
    let principal = host.principal();
    let relationship = json!({ "relationship_id": "rel-1", "principal_id": "owner",
        "steward_identity": "steward",
        "standing_authority": {
            "allowed_without_confirmation": ["pay", "tip"], "always_confirm": "refund",
            "budget": { "tips": TIPS }, "charges": { "tip": { "tips": 1 } } },
        "work_policy": { "max_parallel": 48, "lease": format!("{LEASE:?}") } });
    principal.establish(parse(relationship)).await.unwrap();
    let shop = steward_core::artifacts::ResourceCard::new("shop", "service").unwrap();
    principal.register(shop).await.unwrap();
    for id in CLERKS {
        principal
            .register(steward_core::artifacts::ParticipantCard::new(id).unwrap())
            .await
            .unwrap();
    }
    let intent = json!({ "intent_id": "intent-1", "principal_statement": "Pay the bills." });
    let goal = json!({ "goal_contract_id": "goal-1", "intent_id": "intent-1", "goal": "Paid.",
        "success_criteria": "Each bill is paid once.", "risk_level": "low" });
    let mut plan = Plan::new().intent(parse(intent)).goal(parse(goal));
    for (n, task) in tasks.iter().enumerate() {
        let order = json!({ "work_order_id": format!("o{n}"), "goal_contract_id": "goal-1",
            "assigned_to": CLERKS[n % CLERKS.len()], "task": task, "success_criteria": "Paid." });
        let grant = json!({ "authority_grant_id": format!("auth-{n}"),
            "allowed_actions": ["pay", "tip", "refund"], "resource_scope": format!("shop/o{n}") });
        plan = plan.order_under(parse(order), parse(grant));
    }
    principal.submit(plan).await.unwrap();
    host
}

/// Polls until `found` gives something.
pub async fn eventually<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match found().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    let found = tokio::time::timeout(Duration::from_secs(180), poll).await;
    found.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
