//! Before a program with `resume: replay` starts afresh, its local changes are taken back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use steward_core::artifacts::Resume;
use steward_core::{ActError, Lease, Matter, Permit, Request, Resolution, Runner, async_trait};
use steward_local::Directory;

use crate::support::*;

/// Undoes everything twice, as a crash before the record of it would.
struct Twice(Directory);

#[async_trait]
impl Runner for Twice {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        self.0.resolve(request).await
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        self.0.run(permit).await
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        self.0.undo(kept, lease).await?;
        self.0.undo(kept, lease).await
    }
}

fn project() -> Site {
    let mut site = Site::new();
    site.card.writable = texts(&["."]);
    site.put("repo/notes/copy.md", "a");
    site.put("repo/tools/run.sh", "echo");
    site.put("repo/tools/deep/bytes", [0xff, 0]);
    site.put("repo/.gitignore", "target\n*.env\n");
    site.link("repo/tools/link", "/nowhere");
    fs::create_dir(site.path("repo/tools/empty")).unwrap();
    for (path, mode) in [("repo/tools/run.sh", 0o750), ("repo/tools/deep", 0o700)] {
        fs::set_permissions(site.path(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    site.commit_all();
    site.put("repo/local.env", "the owner's");
    site
}

/// Has a program make these calls and then wait for a correction, after which it does nothing.
async fn work_in(site: Site, calls: &str) -> World {
    let runner = Twice(site.directory());
    let world = site.open_with(runner, 1).await;
    let script = format!(
        r#"
def move(*ends): return act("move", ends)
if "feedback" not in job:
    for reply in [{calls}]:
        assert reply["outcome"] == "done" and (reply["output"] or {{}}).get("success", True), reply
    ask(escalate=dict(escalation_id="more", reason="risk_acceptance", question="Like this?"))
finish("afresh")
"#
    );
    world.hire_python_with("worker", &script, |card| card.resume = Some(Resume::Replay)).await;
    let digest = world.employ("worker", all()).await;
    assert_eq!(digest.decisions_needed.len(), 1, "{digest}");
    world
}

/// Has it start afresh, and returns why something could not be undone.
async fn correct(world: &World) -> Option<String> {
    world.host.principal().answer("more", "no").await.unwrap();
    world.host.principal().redirect("worker-job", "Not like that.").await.unwrap();
    let digest = world.host.run().await.unwrap();
    match digest.decisions_needed.first().map(|it| &it.matter) {
        Some(Matter::Escalation { escalation }) => escalation.question.clone(),
        _ => {
            assert_eq!(claims(&digest, "worker"), ["afresh"]);
            None
        }
    }
}

#[tokio::test]
async fn every_kind_of_change_is_undone() {
    for calls in [
        r#"act("write", "repo/tools/run.sh", content="1"), act("write", "repo/tools/run.sh", content="2")"#,
        r#"act("write", "repo/new/deep/file", content=""), act("write", "repo/local.env", content="")"#,
        r#"act("delete", "repo/tools/link"), act("delete", "repo/tools"), act("write", "repo/tools", content="")"#,
        r#"move("repo/tools", "repo/new/place"), act("write", "repo/new/place/run.sh", content="")"#,
        r#"move("repo/notes/a.md", "repo/tools/run.sh"), move("repo/notes", "repo/tools/empty")"#,
        r#"move("repo/notes/copy.md", "repo/notes/a.md")"#,
        r#"sh("echo 1 >> notes/a.md; mkdir -p x/y; echo > x/y/z; ln -s x l; chmod 600 tools/run.sh")"#,
        r#"sh("rm -r tools notes/a.md; echo > tools; mkdir notes/a.md; echo > notes/a.md/b")"#,
        r#"sh("ln -sfn other tools/link; chmod 755 tools/deep"), sh("git status")"#,
        // What was ignored is not taken for new, nor what is ignored now for gone.
        r#"sh("echo notes > .gitignore; echo 1 >> notes/a.md")"#,
    ] {
        let site = project();
        let before = tree(&site.path("repo"));
        let world = work_in(site, calls).await;
        assert_ne!(tree(&world.path("repo")), before);
        assert_eq!(correct(&world).await, None, "{calls}");
        assert_eq!(tree(&world.path("repo")), before, "{calls}");
    }
}

#[tokio::test]
async fn a_cache_and_what_others_add_stay() {
    let calls = r#"sh("mkdir target; : > target/CACHEDIR.TAG; echo 1 > target/built"), act("write", "repo/new/a", content="")"#;
    let world = work_in(project(), calls).await;
    world.put("repo/new/b", "the owner's");
    assert_eq!(correct(&world).await, None);
    assert_eq!(world.get("repo/target/built").unwrap(), "1\n");
    assert_eq!(
        (world.get("repo/new/a"), world.get("repo/new/b")),
        (None, Some("the owner's".into()))
    );
}

#[tokio::test]
async fn a_later_change_by_somebody_else_is_never_overwritten() {
    for (calls, edited) in [
        (r#"act("write", "repo/notes/a.md", content="1")"#, "repo/notes/a.md"),
        (r#"act("write", "repo/new", content="1")"#, "repo/new"),
        (r#"act("delete", "repo/tools")"#, "repo/tools/run.sh"),
        (r#"move("repo/notes/a.md", "repo/b.md")"#, "repo/b.md"),
        (r#"move("repo/notes/a.md", "repo/b.md")"#, "repo/notes/a.md"),
        (r#"sh("echo 1 > notes/a.md; echo 1 > z")"#, "repo/z"),
    ] {
        let world = work_in(project(), calls).await;
        world.put(edited, "the owner's");
        let before = tree(&world.path("repo"));
        assert_has(correct(&world).await.unwrap(), "somebody has changed repo/");
        assert_eq!(tree(&world.path("repo")), before, "{calls}");
    }
}

#[tokio::test]
async fn what_cannot_be_undone_is_put_to_the_principal_with_its_cause() {
    for (calls, cause) in [
        (r#"sh("git init -q tools")"#, "it made or removed a Git repository"),
        (r#"sh("rm large")"#, "what repo/large held was too large to keep"),
        (r#"act("delete", "repo/large")"#, "what repo/large held was too large to keep"),
    ] {
        let site = project();
        if calls.contains("large") {
            fs::File::create(site.path("repo/large")).unwrap().set_len(17 << 20).unwrap();
        }
        let world = work_in(site, calls).await;
        assert_has(correct(&world).await.unwrap(), cause);
        world.host.principal().answer(world.pending().await.id, "go on").await.unwrap();
        assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["afresh"]);
    }
}

#[tokio::test]
async fn a_record_cannot_make_undo_reach_what_no_grant_does() {
    let site = Site::with_store("repo/state");
    for path in ["../new", "/tmp/../new", "state/new", ".git/hooks/new", ""] {
        let before = json!({"link": {"target": "x"}});
        let kept = json!({"changes": [{"path": path, "before": before, "after": "absent"}]});
        let all = tree(site.folder.path());
        assert!(site.directory().undo(&kept, &Lease::default()).await.is_err(), "{path}");
        assert_eq!(tree(site.folder.path()), all);
    }
    assert_has(
        site.directory().undo(&json!({"other": 1}), &Lease::default()).await.unwrap_err(),
        "cannot be read",
    );
}

#[tokio::test]
async fn a_failing_check_sends_the_result_back_and_the_edit_is_made_once() {
    let site = project();
    site.put("repo/check.py", "text = open('notes/a.md').read()\nassert 'good' in text, text");
    let world = site.open().await;
    let script = r#"
word = "good" if "AssertionError: a bad" in "".join(job.get("feedback", [])) else "bad"
old = act("read", "repo/notes/a.md")["output"]
act("write", "repo/notes/a.md", content=f"{old} {word}")
sh("echo ran >> runs")
finish(word)
"#;
    world.hire_python_with("worker", script, |card| card.resume = Some(Resume::Replay)).await;
    let order = order("worker-job", "worker").checked_by("python3 check.py");
    world.host.steward().submit((order, all())).await.unwrap();
    assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["good"]);
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a good");
    assert_eq!(world.get("repo/runs").unwrap(), "ran\n");
}

#[tokio::test]
async fn a_command_that_ran_in_place_is_not_undone_over_the_owners_edit() {
    let mut site = Site::new().without_namespaces();
    (site.card.writable, site.card.cache) = (texts(&["notes"]), texts(&["sync"]));
    let world = site.open().await;
    let (it, save) = (world.under(all()).await, || world.put("repo/notes/a.md", "the owner's"));
    let action = interrupted(&world, &it, ": > notes/new; PAUSE", save).await.unwrap().evidence;
    it.fail("it is over").await.unwrap();
    let steps = world.host.principal().undo(action).await.unwrap();
    assert_has(steps[0].result.to_string(), "not undone: it ran in place");
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "the owner's");
}
