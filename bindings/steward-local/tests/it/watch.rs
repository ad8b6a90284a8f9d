//! A tool that works in the directory by itself gets conflicts, versions and undo.

use std::fs;

use serde_json::Value;
use steward_core::artifacts::Resume;
use steward_core::{
    ActError, Lease, Passage, Permit, Repeat, Request, Resolution, Runner, Touch, async_trait,
};
use steward_local::Directory;

use crate::support::*;

/// Reads and writes in place, as an MCP server does.
struct Tool(Directory);

#[async_trait]
impl Runner for Tool {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let repeat = if request.action == "read" { Repeat::ReadOnly } else { Repeat::Safe };
        Ok(Resolution { local: true, repeat, ..Resolution::literal(request) })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let (watch, request) = (self.0.watch(permit).await?, permit.request());
        let path = self.0.path().parent().unwrap().join(&request.resources[0]);
        if let Some(content) = request.params.get("content") {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content.as_str().unwrap()).unwrap();
        }
        watch.finish(permit).await;
        Ok(Value::Null)
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        self.0.undo(kept, lease).await
    }
}

async fn world() -> World {
    let site = Site::new();
    let tool = Tool(site.directory());
    site.open_with(tool, 1).await
}

#[tokio::test]
async fn a_tools_write_meets_a_conflict_only_with_somebody_else() {
    let world = world().await;
    let it = world.under(all().allow(["git.add"])).await;
    for request in [read("repo/notes/a.md"), write("repo/notes/a.md", "1")] {
        output(&it, request).await;
    }
    let second = write("repo/notes/a.md", "2");
    let Ok(Passage::Permit(permit)) = it.gate().pass(second.clone()).await else { panic!() };
    Tool(world.directory()).run(&permit).await.unwrap();
    drop(permit);
    output(&it, second).await;
    output(&it, write("repo/notes/a.md", "3")).await;

    world.put("repo/notes/a.md", "4");
    output(&it, Request::new("git.add", "repo/notes/a.md")).await;
    assert_has(failed(&it, write("repo/notes/a.md", "4")).await, "conflict");
}

#[tokio::test]
async fn a_tools_changes_are_undone() {
    let world = world().await;
    let before = tree(&world.path("repo"));
    let script = r#"
if "feedback" not in job:
    for path in ["repo/notes/a.md", "repo/new/deep/file"]: act("write", path, content="1")
    act("delete", "repo/waits")
finish("afresh")
"#;
    world.hire_python_with("worker", script, |card| card.resume = Some(Resume::Replay)).await;
    world.employ("worker", confirming("delete")).await;
    assert_eq!(world.get("repo/new/deep/file").unwrap(), "1");
    world.host.principal().redirect("worker-job", "Not like that.").await.unwrap();
    assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["afresh"]);
    assert_eq!(tree(&world.path("repo")), before);
}

#[tokio::test]
async fn only_an_outward_tool_depends_on_the_repository() {
    let site = Site::new();
    site.put("repo/other", "");
    site.commit_all();
    for local in [true, false] {
        let touches = vec![Touch::new("write", "repo/notes/a.md"), Touch::new("read", "web/page")];
        let resolution = Resolution { touches, local, ..Resolution::default() };
        let versions = site.directory().versions_of(&resolution).await.unwrap();
        assert!(versions.contains_key("repo/notes/a.md") && !versions.contains_key("web/page"));
        for name in ["repo/other", "Git's HEAD in repo"] {
            assert_eq!(versions.contains_key(name), !local);
        }
    }
}
