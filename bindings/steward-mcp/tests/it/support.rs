//! A folder, one order under a grant, and a server that the order reaches.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, StewardRelationship,
    WorkOrder,
};
use steward_core::{ActError, Attempt, Host, MemoryStore, Plan, Request};
use steward_local::Local;
use steward_mcp::McpResource;
use tempfile::TempDir;

pub struct Site {
    dir: TempDir,
    pub host: Host,
    pub attempt: Attempt,
    pub server: McpResource,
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

impl Site {
    /// The resource `repo`, served by `command` from a folder that has these files.
    pub async fn new(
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
        let server = McpResource::new(&Local::new(dir.path()), &card).unwrap();

        let host = Host::open(MemoryStore::new()).await.unwrap();
        let relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
        let allowed = ["read", "list", "write", "delete", "git"];
        let principal = host.principal();
        principal.establish(relationship.allow(allowed).confirm(["purchase"])).await.unwrap();
        principal.register(ParticipantCard::new("client").unwrap()).await.unwrap();
        host.add_resource(card, server.clone()).await.unwrap();
        let order = WorkOrder::new("work", "goal", "Work.").unwrap().criterion("it is done");
        let plan = Plan::new()
            .intent(IntentRecord::new("intent", "Work.").unwrap())
            .goal(GoalContract::new("goal", "intent", "Work.").unwrap())
            .order_under(order.assign("client").unwrap(), grant);
        principal.submit(plan).await.unwrap();
        Self { dir, attempt: host.begin("work").await.unwrap(), host, server }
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
