//! A folder, one order under a grant, and a server that the order reaches.

use std::fs;
use std::future::{pending, ready};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, Resume,
    StewardRelationship, WorkOrder,
};
use steward_core::{ActError, Acted, Attempt, Failure, Host, MemoryStore, Plan, Report, Request};
use steward_local::Local;
use steward_mcp::McpResource;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// The Steward's own program, which replays.
pub const STEWARD: &str = "steward";
/// A participant that always starts from the top, and hands its attempts to the test.
pub const PROGRAM: &str = "program";

pub struct Site {
    dir: TempDir,
    pub host: Arc<Host>,
    pub attempt: Attempt,
    pub server: McpResource,
    /// The later attempts of [`PROGRAM`].
    pub attempts: UnboundedReceiver<Attempt>,
}

/// A program that `.ci/mcp install` put under `target/mcp`.
pub fn installed(path: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/mcp");
    let root = root.canonicalize().expect("run `.ci/mcp install` first");
    root.join(path).to_str().unwrap().to_owned()
}

pub fn grant() -> AuthorityGrant {
    AuthorityGrant::new("grant").unwrap().allow(["read", "list", "write", "delete", "git"])
}

#[track_caller]
pub fn assert_has(text: &impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

impl Site {
    /// The resource `repo`, served by `command` from a folder that has these files.
    pub async fn new(
        command: &[&str],
        mapping: &str,
        files: &[(&str, &str)],
        grant: AuthorityGrant,
    ) -> Self {
        Self::of("client", command, mapping, files, grant).await
    }

    pub async fn of(
        assignee: &str,
        command: &[&str],
        mapping: &str,
        files: &[(&str, &str)],
        grant: AuthorityGrant,
    ) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("project")).unwrap();
        for (name, content) in files {
            fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
            fs::write(dir.path().join(name), content).unwrap();
        }
        let mut card = ResourceCard::new("repo", McpResource::KIND).unwrap();
        card.command = command.iter().map(|word| (*word).to_owned()).collect();
        (card.path, card.mapping) = (Some("project".into()), Some(mapping.into()));
        // The shop counts its calls in memory, and only without a view do they all reach one server.
        let local = Local::new(dir.path());
        let local = if mapping == "shop.yaml" { local.without_namespaces() } else { local };
        let server = McpResource::new(&local, &card).unwrap();

        let host = Arc::new(Host::open(MemoryStore::new()).await.unwrap());
        let relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
        let allowed = ["read", "list", "write", "delete", "git", "pay", "exec"];
        let principal = host.principal();
        principal.establish(relationship.allow(allowed).confirm(["purchase"])).await.unwrap();
        principal.register(ParticipantCard::new("client").unwrap()).await.unwrap();
        let program = ParticipantCard::new(PROGRAM).unwrap();
        principal
            .register(ParticipantCard { resume: Some(Resume::Replay), ..program })
            .await
            .unwrap();
        host.add_resource(card, server.clone()).await.unwrap();
        let order = WorkOrder::new("work", "goal", "Work.").unwrap().criterion("it is done");
        let plan = Plan::new()
            .intent(IntentRecord::new("intent", "Work.").unwrap())
            .goal(GoalContract::new("goal", "intent", "Work.").unwrap())
            .order_under(order.assign(assignee).unwrap(), grant);
        principal.submit(plan).await.unwrap();
        let (sender, mut attempts) = unbounded_channel();
        let attempt = match assignee {
            STEWARD => host.steward().begin("work").await.unwrap(),
            PROGRAM => {
                host.attach_participant(PROGRAM.parse().unwrap(), move |attempt: Attempt| {
                    sender.send(attempt).unwrap();
                    pending::<Result<Report, Failure>>()
                });
                let host = host.clone();
                tokio::spawn(async move { host.run_until(pending::<()>()).await });
                attempts.recv().await.unwrap()
            }
            _ => host.begin("work").await.unwrap(),
        };
        Self { dir, host, attempt, server, attempts }
    }

    /// Ends the attempt as a closed client does, and begins the next. Drop every client first.
    pub async fn reconnected(self) -> Self {
        drop(self.attempt);
        Self { attempt: self.host.begin("work").await.unwrap(), ..self }
    }

    /// Ends the attempt of the Steward's own program, and begins the next.
    pub async fn restarted(self) -> Self {
        drop(self.attempt);
        Self { attempt: self.host.steward().begin("work").await.unwrap(), ..self }
    }

    /// Approves the oldest thing that waits.
    pub async fn approve(&self) {
        let principal = self.host.principal();
        principal.approve(principal.interruptions().next().await.unwrap().id).await.unwrap();
    }

    /// Makes a call that has to wait for the Principal, and gives it up.
    pub async fn waits(&self, tool: &str, arguments: Value) {
        let params = serde_json::from_value(arguments).unwrap();
        let acted =
            self.attempt.act_unless(Request { params, ..Request::new(tool, "repo") }, ready(()));
        assert!(matches!(acted.await, Ok(Acted::Pending(_))));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join("project").join(name)
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, ActError> {
        let params = serde_json::from_value(arguments).unwrap();
        Ok(self.attempt.act(Request { params, ..Request::new(tool, "repo") }).await?.output)
    }

    /// The whole result of a call that succeeds, as text.
    pub async fn done(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.unwrap_or_else(|it| panic!("{tool}: {it}")).to_string()
    }

    pub async fn denied(&self, tool: &str, arguments: Value) -> String {
        match self.call(tool, arguments.clone()).await {
            Err(ActError::Denied(reason)) => reason,
            other => panic!("{tool} {arguments} was not denied: {other:?}"),
        }
    }
}
