//! Resuming, judged by what becomes of a folder and a bank.

mod approvals;
mod content;
mod edits;
mod evidence;
mod keys;
mod repeats;
mod replay;
mod retry;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use steward_core::artifacts::{
    Finding, GoalStatus, OrderStatus, ParticipantCard, ResourceCard, Resume, StewardRelationship,
};
use steward_core::{
    ActError, Attempt, Code, Digest, Done, Failure, Lease, Matter, Participant, Passage, Permit,
    Repeat, Report, Request, Resolution, Runner, Versions, async_trait,
};

use crate::support::*;

/// The world outside the store.
#[derive(Default)]
struct Things {
    files: BTreeMap<String, String>,
    /// The parameters of each refund that was paid.
    paid: Vec<Value>,
    /// How many of the next refunds are answered with 503.
    outages: u32,
    /// Whether the process is killed just after the next change.
    dies: bool,
    /// How often a command has run.
    runs: u32,
}

/// Runs the folder `repo`, whose one command passes while `repo/app` is `good`, and the bank `shop`.
#[derive(Clone, Default)]
struct Outside(Arc<Mutex<Things>>);

impl Outside {
    fn things(&self) -> MutexGuard<'_, Things> {
        self.0.lock().unwrap()
    }

    fn file(&self, name: &str) -> String {
        self.things().files.get(&format!("repo/{name}")).cloned().unwrap_or_default()
    }

    fn put(&self, name: &str, content: &str) {
        self.things().files.insert(format!("repo/{name}"), content.into());
    }

    fn payments(&self) -> usize {
        self.things().paid.len()
    }

    async fn change_file(&self, permit: &Permit, new: &str) -> Result<Value, ActError> {
        let path = &permit.request().resources[0];
        let old = self.things().files.get(path).cloned().unwrap_or_default();
        if old != new {
            permit.seen().ensure_unchanged(path, &version(&old))?;
        }
        permit.keep_for_undo(&json!([path, old, new])).await?;
        self.things().files.insert(path.clone(), new.into());
        permit.seen().note(path, version(new));
        Ok(json!("written"))
    }
}

#[async_trait]
impl Runner for Outside {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let literal = Resolution::literal(request);
        let repeat = if request.action == "write" { Repeat::Safe } else { literal.repeat };
        Ok(Resolution { repeat, local: request.resources[0].starts_with("repo"), ..literal })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let (request, path) = (permit.request(), &permit.request().resources[0]);
        let output = match request.action.as_str() {
            "read" => {
                let content = self.things().files.get(path).cloned().unwrap_or_default();
                permit.seen().note(path, version(&content));
                return Ok(content.into());
            }
            "write" => {
                self.change_file(permit, request.params["content"].as_str().unwrap()).await?
            }
            "delete" => self.change_file(permit, "").await?,
            "exec" => {
                permit.keep_for_undo(&Value::Null).await?;
                self.things().runs += 1;
                let (app, success) = (self.file("app"), self.file("app") == "good");
                json!({"success": success, "exit_code": i32::from(!success), "stdout": app})
            }
            _ => {
                let mut things = self.things();
                if things.outages > 0 {
                    things.outages -= 1;
                    return Err(ActError::Failed("503".into()));
                }
                things.paid.push(request.params.clone().into());
                json!({"id": format!("re_{}", things.paid.len())})
            }
        };
        if std::mem::take(&mut self.things().dies) {
            std::future::pending::<()>().await;
        }
        Ok(output)
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        let named = |path: &String| request.action == "exec" || request.resources.contains(path);
        Ok(self
            .things()
            .files
            .clone()
            .into_iter()
            .filter(|(path, _)| named(path))
            .map(|(path, it)| (path, version(&it)))
            .collect())
    }

    fn stand_in(&self, _: &Request, success: bool) -> Value {
        json!({"success": success, "id": null})
    }

    async fn undo(&self, kept: &Value, _: &Lease) -> Result<(), String> {
        let Ok([path, old, new]) = serde_json::from_value::<[String; 3]>(kept.clone()) else {
            return Ok(());
        };
        let mut things = self.things();
        let file = things.files.entry(path.clone()).or_default();
        if ![&old, &new].contains(&&*file) {
            return Err(format!("{path} has changed"));
        }
        *file = old;
        Ok(())
    }
}

fn version(content: &str) -> String {
    blake3::hash(content.as_bytes()).to_string()
}

fn policy() -> StewardRelationship {
    relationship().allow(["refund", "exec"])
}

/// A relationship whose process can be killed and started again with the same participants.
struct Desk {
    world: World,
    outside: Outside,
    hired: Vec<(ParticipantCard, Arc<dyn Participant>)>,
}

impl Desk {
    async fn new() -> Self {
        Self::under(policy()).await
    }

    async fn under(policy: StewardRelationship) -> Self {
        let desk =
            Self { world: World::under(policy).await, outside: Outside::default(), hired: vec![] };
        desk.world
            .principal
            .register(ResourceCard::new("repo", "directory").unwrap())
            .await
            .unwrap();
        desk.attach().await
    }

    async fn attach(self) -> Self {
        for id in ["repo", "shop"] {
            self.host.attach_runner(id.parse().unwrap(), self.outside.clone());
        }
        for (card, participant) in &self.hired {
            self.host.attach_participant(card.participant_id.clone(), participant.clone());
        }
        self
    }

    async fn employ(mut self, card: ParticipantCard, participant: impl Participant) -> Self {
        self.principal.register(card.clone()).await.unwrap();
        self.hired.push((card, Arc::new(participant)));
        self.attach().await
    }

    /// Gives the order `work` to this participant.
    async fn start(self, participant: impl Participant) -> Self {
        self.start_as(None, participant).await
    }

    async fn start_as(self, resume: Option<Resume>, participant: impl Participant) -> Self {
        let desk = self.employ(ParticipantCard { resume, ..card("w") }, participant).await;
        desk.submit(order("work", "w")).await;
        desk
    }

    async fn restart(self) -> Self {
        Self { world: self.world.restarted().await, ..self }.attach().await
    }

    /// Runs as far as it can, and is killed there.
    async fn crash(self) -> Self {
        self.at_work().await;
        self.restart().await
    }

    /// Runs until something waits, exits, and starts again once that is approved.
    async fn approve_between_runs(self) -> Self {
        self.run().await;
        let desk = self.restart().await;
        desk.principal.approve(desk.only_pending().await).await.unwrap();
        desk
    }

    async fn answer(&self, choice: &str) {
        self.principal.answer(self.only_pending().await, choice).await.unwrap();
    }

    async fn finish(&self) -> Digest {
        let digest = self.run().await;
        assert_eq!(digest.goal_status, GoalStatus::Completed, "{digest}");
        digest
    }
}

impl std::ops::Deref for Desk {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

type Ended = Result<Report, Failure>;

/// A client of a new order.
async fn client(desk: &Desk, id: &str) -> Attempt {
    desk.principal.register(card("client")).await.unwrap();
    desk.submit(order(id, "client")).await;
    desk.host.begin(id).await.unwrap()
}

fn refund(reason: &str) -> Request {
    Request::new("refund", "shop").param("amount", 80).param("reason", reason)
}

fn tests() -> Request {
    Request::new("exec", "repo").param("program", "test")
}

fn delete_draft() -> Request {
    Request::new("delete", "repo/draft")
}

async fn read(attempt: &Attempt, name: &str) -> Result<String, ActError> {
    let done = attempt.act(Request::new("read", format!("repo/{name}"))).await?;
    Ok(done.output.as_str().unwrap().to_owned())
}

async fn put(attempt: &Attempt, name: &str, content: &str) -> Result<Done, ActError> {
    attempt.act(write(name).param("content", content)).await
}

async fn append(attempt: &Attempt, name: &str, line: &str) -> Result<Done, ActError> {
    put(attempt, name, &(read(attempt, name).await? + line)).await
}

/// Never returns in the first attempt, so that the process can be killed there.
async fn hang_at_first(attempt: &Attempt) {
    if attempt.assignment().attempt == 1 {
        std::future::pending::<()>().await;
    }
}

fn claims(digest: &Digest, order: &str) -> Vec<String> {
    work(digest, order).results.last().unwrap().claims.clone()
}
