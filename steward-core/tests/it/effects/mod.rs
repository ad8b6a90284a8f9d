//! Commands whose effects are judged after they have run on a copy of the files.

mod evidence;
mod forged;
mod holding;
mod lifetime;
mod proposing;
mod resuming;
pub mod shell;
mod undoing;

use std::sync::Arc;

use serde_json::json;
use steward_core::artifacts::{
    GoalStatus, ParticipantCard, ResourceCard, Resume, Rule, StewardRelationship, WorkOrder,
};
use steward_core::policy::Verdict;
use steward_core::{
    ActError, Acted, Attempt, Code, Digest, Done, Failure, Matter, NoteKind, Participant, Pending,
    Report, Request, Subject,
};

use self::shell::{Point, Shell, exec};
use crate::support::*;

/// Allows commands and writes, confirms deletions, `repo/ci` and hosts, and forbids `repo/.env`.
fn policy() -> StewardRelationship {
    let mut policy = relationship().allow(["exec"]).confirm(["web"]);
    let rules = [Rule::confirm(["write"]).on(["repo/ci"]), Rule::forbid(["*"]).on(["repo/.env"])];
    policy.standing_authority.rules.extend(rules);
    policy
}

/// A relationship whose process can be killed and started again with the same participant.
struct Site {
    world: World,
    shell: Shell,
    worker: Option<Arc<dyn Participant>>,
}

impl Site {
    async fn new() -> Self {
        Self::under(policy()).await
    }

    async fn under(policy: StewardRelationship) -> Self {
        Self::of(World::under(policy).await).await
    }

    async fn of(world: World) -> Self {
        world.principal.register(ResourceCard::new("repo", "directory").unwrap()).await.unwrap();
        world.principal.register(card("client")).await.unwrap();
        Self { world, shell: Shell::default(), worker: None }.attach()
    }

    fn attach(self) -> Self {
        self.host.attach_runner("repo".parse().unwrap(), self.shell.clone());
        if let Some(worker) = &self.worker {
            self.host.attach_participant("w".parse().unwrap(), worker.clone());
        }
        self
    }

    /// Gives the order `work` to this participant.
    async fn start(self, worker: impl Participant) -> Self {
        self.start_with(None, order("work", "w"), worker).await
    }

    async fn start_with(
        self,
        resume: Option<Resume>,
        order: WorkOrder,
        worker: impl Participant,
    ) -> Self {
        self.principal.register(ParticipantCard { resume, ..card("w") }).await.unwrap();
        self.submit(order).await;
        Self { worker: Some(Arc::new(worker)), ..self }.attach()
    }

    /// An attempt at a new order, which the test drives itself.
    async fn client(&self, id: &str) -> Attempt {
        self.submit(order(id, "client")).await;
        self.host.begin(id).await.unwrap()
    }

    /// Runs as far as it can, is killed there, and starts again.
    async fn crash(self) -> Self {
        self.at_work().await;
        Self { world: self.world.restarted().await, ..self }.attach()
    }

    async fn matter(&self) -> Pending {
        self.only_pending().await;
        self.principal.pending().await.unwrap().remove(0)
    }

    async fn approve(&self) {
        self.principal.approve(self.only_pending().await).await.unwrap();
    }

    async fn finish(&self) -> Digest {
        let digest = self.run().await;
        assert_eq!(digest.goal_status, GoalStatus::Completed, "{digest}");
        digest
    }

    async fn verify(&self) {
        steward_core::verify(&self.store, None).await.unwrap();
    }
}

impl std::ops::Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Makes a request that has to wait, and returns what it waits for.
async fn held(attempt: &Attempt, request: Request) -> String {
    match attempt.act_unless(request, async {}).await {
        Ok(Acted::Pending(id)) => id.to_string(),
        other => panic!("it does not wait: {other:?}"),
    }
}

async fn done(attempt: &Attempt, request: Request) -> Done {
    match attempt.act_unless(request, async {}).await {
        Ok(Acted::Done(done)) => done,
        other => panic!("it was not done: {other:?}"),
    }
}

async fn denial(attempt: &Attempt, request: Request) -> String {
    match attempt.act_unless(request, async {}).await {
        Err(ActError::Denied(reason)) => reason,
        other => panic!("it was not denied: {other:?}"),
    }
}

fn put(name: &str, content: &str) -> Request {
    write(name).param("content", content)
}

fn claims(digest: &Digest) -> Vec<String> {
    work(digest, "work").results.last().unwrap().claims.clone()
}

/// Makes each request in turn. Its first attempt then hangs, so that its process can be killed.
fn hanging_after(requests: Vec<Request>) -> impl Participant {
    move |attempt: Attempt| {
        let requests = requests.clone();
        async move {
            for request in requests {
                attempt.act(request).await?;
            }
            if attempt.assignment().attempt == 1 {
                std::future::pending::<()>().await;
            }
            Ok::<_, Failure>(Report::completed())
        }
    }
}
