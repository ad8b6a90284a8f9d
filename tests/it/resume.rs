//! Wherever a process is killed, the next one reaches the same end, and each effect happens once.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::executor::block_on;
use serde_json::Value;
use steward_core::artifacts::{
    AuthorityGrant, Finding, OrderStatus, ParticipantCard, ResourceCard, RiskLevel, Timestamp,
};
use steward_core::testing::{ManualClock, Scripted};
use steward_core::{
    ActError, Host, Lock, Matter, MemoryStore, Permit, Plan, Record, Request, Runner, Store,
    StoreError, async_trait,
};

use crate::desk::{self, order};

/// A log, and the effects in the world: each one's idempotency key and resource.
#[derive(Clone, Default)]
struct Moment {
    log: Vec<Record>,
    effects: Vec<(String, String)>,
}

/// A store and a runner that remember how things stood after each append and each effect.
#[derive(Clone)]
struct Film(MemoryStore, Arc<Mutex<Vec<Moment>>>);

impl Film {
    fn now(&self) -> Moment {
        self.1.lock().unwrap().last().unwrap().clone()
    }

    fn shoot(&self, change: impl FnOnce(&mut Moment)) {
        let mut next = self.now();
        change(&mut next);
        self.1.lock().unwrap().push(next);
    }
}

#[async_trait]
impl Store for Film {
    async fn append(&self, after: u64, records: &[Record]) -> Result<(), StoreError> {
        self.0.append(after, records).await?;
        self.shoot(|it| it.log.extend_from_slice(records));
        Ok(())
    }

    async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.read(after, limit).await
    }

    async fn wait(&self, after: u64) -> Result<(), StoreError> {
        self.0.wait(after).await
    }

    async fn try_lock(&self, name: &str) -> Result<Lock, StoreError> {
        self.0.try_lock(name).await
    }
}

#[async_trait]
impl Runner for Film {
    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let key = permit.idempotency_key().unwrap().to_owned();
        self.shoot(|it| it.effects.push((key, permit.request().resources[0].clone())));
        Ok(Value::Null)
    }
}

fn grant(id: &str, scope: &str) -> AuthorityGrant {
    AuthorityGrant::new(id).unwrap().allow(["write", "purchase"]).scope([scope])
}

/// The whole program, which states everything again each time that it starts.
async fn program(from: Moment) -> (Film, Vec<(String, OrderStatus)>) {
    let film = Film(MemoryStore::new(), Arc::new(Mutex::new(vec![from.clone()])));
    film.0.append(0, &from.log).await.unwrap();
    let clock = ManualClock::new(Timestamp::EPOCH);
    let host = Host::builder(film.clone()).clock(clock).open().await.unwrap();
    let principal = host.principal();
    let mut policy = desk::relationship().allow(["write"]).confirm(["purchase"]);
    policy.work_policy.retry_backoff = Duration::ZERO.into();
    principal.establish(policy).await.unwrap();
    for id in ["repo", "shop"] {
        host.add_resource(ResourceCard::new(id, "film").unwrap(), film.clone()).await.unwrap();
    }

    let write = |path| Scripted::new().act(Request::new("write", path));
    let buy = || Request::new("purchase", "shop/book");
    let part = (order("part", "helper"), grant("for-part", "repo/a/part"));
    for (id, script) in [
        (
            "lead",
            write("repo/a/plan")
                .delegate(part)
                .wait("part")
                .act(Request::new("write", "repo/a/sum")),
        ),
        ("helper", write("repo/a/part").fail_attempts(1)),
        ("buyer", Scripted::new().act(buy()).act(buy()).act(Request::new("write", "repo/denied"))),
        ("checker", Scripted::new().find(Finding::Met)),
        ("closer", write("repo/report")),
    ] {
        host.add_participant(ParticipantCard::new(id).unwrap(), script).await.unwrap();
    }
    principal.submit(desk::goal()).await.unwrap();
    let checked = order("buy", "buyer").risk(RiskLevel::Medium).verified_by("checker").unwrap();
    let plan = Plan::new()
        .order_under(order("write", "lead"), grant("for-write", "repo/a").depth(1))
        .order_under(checked, grant("for-buy", "shop"))
        .order(order("sum-up", "closer").after("write").unwrap().after("buy").unwrap());
    host.steward().submit(plan).await.unwrap();

    loop {
        let digest = host.run().await.unwrap();
        let Some(pending) = digest.decisions_needed.first() else {
            let own = digest.work().filter(|work| work.verifies.is_none());
            let ends = own.map(|work| (work.work_order_id.to_string(), work.status)).collect();
            steward_core::verify(&film, None).await.unwrap();
            return (film, ends);
        };
        if let Matter::UnknownOutcome { idempotency_key, .. } = &pending.matter {
            let happened =
                film.now().effects.iter().any(|it| Some(&it.0) == idempotency_key.as_ref());
            principal
                .answer(&pending.id, if happened { "done" } else { "not-done" })
                .await
                .unwrap();
        } else {
            principal.approve(&pending.id).await.unwrap();
        }
    }
}

#[test]
fn every_prefix_of_a_log_resumes_to_the_same_end() {
    let effects = |film: &Film| {
        let mut paths: Vec<_> = film.now().effects.into_iter().map(|(_, path)| path).collect();
        paths.sort();
        paths
    };
    let (whole, ends) = block_on(program(Moment::default()));
    assert_eq!(
        ends.iter().map(|(_, status)| *status).collect::<Vec<_>>(),
        [OrderStatus::Completed; 4]
    );
    let wanted =
        ["repo/a/part", "repo/a/plan", "repo/a/sum", "repo/report", "shop/book", "shop/book"];
    assert_eq!(effects(&whole), wanted);

    let moments = whole.1.lock().unwrap().clone();
    for moment in moments {
        let place = format!("{} records and {} effects", moment.log.len(), moment.effects.len());
        let (resumed, resumed_ends) = block_on(program(moment));
        assert_eq!(resumed_ends, ends, "after {place}");
        assert_eq!(effects(&resumed), wanted, "after {place}");
        assert_eq!(
            crate::oracle::Oracle::default().take_all(&resumed.now().log),
            Ok(()),
            "after {place}"
        );
    }
}
