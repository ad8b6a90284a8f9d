//! A project whose programs are make-believe: each word of a command says how it ends.

mod autonomy;
mod cycles;
mod effects;
mod forged;
mod initiatives;
mod opening;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use steward_core::artifacts::{GoalContract, IntentRecord, RiskLevel, Timestamp, WorkOrder};
use steward_core::project::{Autonomy, Change, Health, Proposal, Stage, Status};
use steward_core::testing::ManualClock;
use steward_core::{
    ActError, Attempt, Code, Error, Host, MemoryStore, Permit, Plan, Principal, Report, Request,
    Runner, Steward, async_trait,
};

pub use crate::support::{Ledger, block_on};

const DAY: Duration = Duration::from_hours(24);

/// Runs `run WORD`, which exits with 0 unless the word is one of its own or has been `set`.
#[derive(Clone, Default)]
struct Programs {
    ran: Ledger,
    outputs: Arc<Mutex<HashMap<String, Value>>>,
}

impl Programs {
    fn set(&self, word: &str, output: Value) {
        self.outputs.lock().unwrap().insert(word.to_owned(), output);
    }

    fn exit(&self, word: &str, code: i32) {
        self.set(word, json!({"exit_code": code}));
    }
}

#[async_trait]
impl Runner for Programs {
    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let request = permit.request();
        let word = request.params.get("args").and_then(|args| args[0].as_str());
        let word = word.unwrap_or(&request.action);
        self.ran.add(word);
        let set = self.outputs.lock().unwrap().get(word).cloned();
        match word {
            _ if set.is_some() => Ok(set.unwrap()),
            "fail" => Ok(json!({"exit_code": 1})),
            "slow" => Ok(json!({"ending": "timed_out", "stdout": "still at it"})),
            "missing" => Err(ActError::Failed("no such program".into())),
            "hang" => std::future::pending().await,
            _ => Ok(json!({"exit_code": 0})),
        }
    }
}

struct Site {
    store: MemoryStore,
    clock: ManualClock,
    programs: Programs,
    host: Host,
    principal: Principal,
    steward: Steward,
}

fn level(autonomy: Autonomy) -> Change {
    Change { autonomy: Some(autonomy), ..Change::default() }
}

fn checks(checks: &[&str]) -> Change {
    let checks = checks.iter().map(|check| check.parse().unwrap()).collect();
    Change { checks: Some(checks), ..Change::default() }
}

fn at(path: &str, autonomy: Autonomy) -> Change {
    let (path, allow) = (Some(path.to_owned()), Some(vec!["run".to_owned()]));
    Change { path, allow, autonomy: Some(autonomy), ..checks(&["tests: run tests"]) }
}

fn proposal(title: &str) -> Proposal {
    let (rationale, outcome) = ("It is broken.".to_owned(), "It works.".to_owned());
    Proposal { title: title.to_owned(), rationale, outcome, risk: RiskLevel::Low }
}

fn write(path: &str) -> Request {
    Request::new("write", path)
}

fn exec(word: &str) -> Request {
    Request::new("exec", "app").param("program", "run").param("args", vec![word])
}

fn task(id: &str, goal: &str) -> WorkOrder {
    WorkOrder::new(id, goal, "Mend it.").unwrap().criterion("mended").assign("steward").unwrap()
}

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, code: Code, words: &str) {
    let Err(error) = outcome else { panic!("it was not refused") };
    assert!(error.code() == code && error.to_string().contains(words), "{error:?}");
}

#[track_caller]
fn denied<T: std::fmt::Debug>(outcome: Result<T, ActError>, words: &str) {
    assert!(matches!(&outcome, Err(ActError::Denied(why)) if why.contains(words)), "{outcome:?}");
}

impl Site {
    async fn empty() -> Self {
        let clock = ManualClock::new(Timestamp::from_millis(1_800_000_000_000));
        Self::on(MemoryStore::new(), clock, Programs::default()).await
    }

    async fn on(store: MemoryStore, clock: ManualClock, programs: Programs) -> Self {
        let host = Host::builder(store.clone()).clock(clock.clone()).open().await.unwrap();
        for id in ["app", "lib", "repo"] {
            host.attach_runner(id.parse().unwrap(), programs.clone());
        }
        let checker = programs.clone();
        host.attach_checker(move |card| match card.path.as_deref() {
            Some("/srv/gone") => Err("there is no such folder"),
            _ => Ok(checker.clone()),
        });
        Self { store, clock, programs, principal: host.principal(), steward: host.steward(), host }
    }

    /// Another process on the same store.
    async fn beside(&self) -> Self {
        Self::on(self.store.clone(), self.clock.clone(), self.programs.clone()).await
    }

    /// The project `app`, with the one check `tests`.
    async fn new(autonomy: Autonomy) -> Self {
        let site = Self::empty().await;
        site.set(at("/srv/app", autonomy)).await;
        site
    }

    /// The same at `builder`, after a cycle.
    async fn measured() -> Self {
        let site = Self::new(Autonomy::Builder).await;
        site.cycle().await;
        site
    }

    async fn set(&self, change: Change) -> Status {
        self.principal.open_project("app", change).await.unwrap()
    }

    async fn status(&self) -> Status {
        steward_core::verify(&self.store, None).await.unwrap();
        self.principal.project("app").await.unwrap()
    }

    async fn cycle(&self) -> Health {
        self.principal.cycle("app", None).await.unwrap();
        self.status().await.health
    }

    async fn stage(&self) -> Stage {
        self.status().await.initiatives.last().unwrap().stage
    }

    /// Has an initiative approved, and returns its goal.
    async fn approved(&self, title: &str) -> String {
        let id = self.steward.propose("app", proposal(title)).await.unwrap();
        self.principal.approve(id).await.unwrap();
        let goal = self.status().await.initiatives.pop().unwrap().goal_contract_id;
        goal.unwrap().to_string()
    }

    /// Begins an order of a goal that is no initiative.
    async fn chore(&self) -> Attempt {
        let intent = IntentRecord::new("intent", "Do the chores.").unwrap();
        let goal = GoalContract::new("chores", "intent", "They are done.").unwrap();
        self.steward.submit(Plan::new().intent(intent).goal(goal)).await.unwrap();
        self.begin("chore", "chores").await
    }

    async fn begin(&self, id: &str, goal: &str) -> Attempt {
        self.steward.submit(task(id, goal)).await.unwrap();
        self.steward.begin(id).await.unwrap()
    }

    /// Completes an order that changes the project.
    async fn mend(&self, id: &str, goal: &str) {
        let attempt = self.begin(id, goal).await;
        let done = attempt.act(write("app/src/lib.rs")).await.unwrap();
        attempt.report(Report::completed().evidence(done.evidence)).await.unwrap();
    }

    /// Polls `work` until it has started a program that never ends.
    async fn until_hanging(&self, mut work: impl Future + Unpin) {
        let before = self.programs.ran.entries().len();
        while self.programs.ran.entries()[before..].last().is_none_or(|it| it != "hang") {
            assert!(futures::poll!(&mut work).is_pending());
        }
    }
}
