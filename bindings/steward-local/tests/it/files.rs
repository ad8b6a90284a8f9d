//! Reading, listing, writing, deleting and moving.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;
use steward_core::artifacts::{Health, Rule};
use steward_core::{Request, Runner};

use crate::support::*;

#[tokio::test]
async fn what_is_written_can_be_listed_read_moved_and_deleted() {
    let world = World::new().await;
    let it = world.under(all()).await;
    assert_eq!(output(&it, write("repo/new/deep/b.md", "bé")).await, json!({"bytes": 3}));
    assert_eq!(
        output(&it, Request::new("LIST", "repo//new/./deep/")).await,
        json!([{"name": "b.md", "kind": "file", "size": 3}])
    );
    output(&it, rename("repo/new", "repo/notes/old")).await;
    assert_eq!(output(&it, read("repo/notes/old/deep/b.md")).await, "bé");
    output(&it, delete("repo/notes")).await;
    assert!(names(&it, "repo").await.is_empty());
    assert_eq!(failed(&it, read("repo/notes")).await, "repo/notes: no such file or directory");
}

#[tokio::test]
async fn a_write_keeps_the_mode_and_is_never_seen_half_done() {
    let world = World::new().await;
    let (it, path) = (world.under(all()).await, world.path("repo/notes/a.md"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o4750)).unwrap();
    let opened_before = fs::File::open(&path).unwrap();
    output(&it, write("repo/notes/a.md", "new")).await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o7777, 0o750);
    assert_eq!(std::io::read_to_string(opened_before).unwrap(), "a");
    assert_eq!(world.path("repo/notes").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn bytes_that_are_not_text_travel_as_base64() {
    let world = World::new().await;
    let it = world.under(all()).await;
    output(&it, write("repo/bin", "/wA=").param("encoding", "base64")).await;
    assert_eq!(fs::read(world.path("repo/bin")).unwrap(), [0xff, 0]);
    assert_has(failed(&it, read("repo/bin")).await, "encoding: base64");
    assert_eq!(output(&it, read("repo/bin").param("encoding", "base64")).await, "/wA=");
    assert_has(failed(&it, write("repo/bin", "?").param("encoding", "base64")).await, "not base64");
}

#[tokio::test]
async fn content_past_the_limit_is_refused() {
    let world = World::new().await;
    let (it, limit) = (world.under(all()).await, 16 << 20);
    let file = fs::File::create(world.path("repo/big")).unwrap();
    file.set_len(limit).unwrap();
    assert_eq!(output(&it, read("repo/big")).await.as_str().unwrap().len() as u64, limit);
    file.set_len(1 << 36).unwrap();
    assert_has(failed(&it, read("repo/big")).await, "larger than 16 MiB");
    assert_has(denial(&it, write("repo/big", &"x".repeat(limit as usize + 1))).await, "16 MiB");
}

#[tokio::test]
async fn a_malformed_request_is_denied_with_its_cause() {
    let world = World::new().await;
    let it = world.under(all()).await;
    for (request, cause) in [
        (read("repo/notes/../../run.yaml"), "`..`"),
        (read("repo/a\\b"), "backslash"),
        (write(&format!("repo/new/{}", "x".repeat(256)), ""), "longer than 255 bytes"),
        (read("repo/a").and("repo/b"), "one resource"),
        (read("repo/a").param("content", "x"), "no parameter \"content\""),
        (read("repo/a").param("encoding", "latin1"), "utf-8 or base64"),
        (Request::new("write", "repo/a"), "`content`"),
        (Request::new("write", "repo/a").param("content", 5), "as text"),
        (Request::new("move", "repo/a"), "two resources"),
        (Request::new("read.all", "repo/a"), "offers read"),
        (exec("git", &["push"]).param("arg1", "status"), "no parameter \"arg1\""),
        (exec("git", &[]).param("args", "status"), "list of texts"),
        (exec("git", &[]).param("timeout", -1), "above 0"),
        (delete("repo"), "the managed directory itself"),
    ] {
        assert_has(denial(&it, request).await, cause);
    }
}

#[tokio::test]
async fn a_listing_leaves_out_what_is_denied() {
    let world = Site::with_store("repo/.state").open().await;
    world.put("repo/.env", "");
    world.put("repo/KEY.PEM", "");
    world.put("repo/.steward-draft-1", "the next content of .env");
    let it = world.under(all_but(&[".env", "*.pem"])).await;
    assert_eq!(names(&it, "repo").await, ["notes"]);
    denial(&it, read("repo/.steward-draft-1")).await;
}

#[tokio::test]
async fn a_folder_with_a_forbidden_entry_is_neither_deleted_nor_moved() {
    let world = World::new().await;
    world.put("repo/notes/deep/key.pem", "key");
    fs::create_dir(world.path("repo/odd")).unwrap();
    fs::write(world.path("repo/odd").join(OsStr::from_bytes(b"\xff\n.pem")), "").unwrap();
    let it = world.under(all_but(&["*.pem"])).await;
    for folder in ["repo/notes", "repo/odd"] {
        assert_has(denial(&it, delete(folder)).await, ".pem");
        assert_has(denial(&it, rename(folder, "repo/other")).await, ".pem");
    }
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a");
    output(&world.under(all()).await, delete("repo/odd")).await;
}

#[tokio::test]
async fn a_move_cannot_put_an_entry_where_writing_is_forbidden() {
    let world = World::new().await;
    world.put("repo/staged/hooks/pre-commit", "");
    let it = world.under(all().rule(Rule::forbid(["write"]).on(["tools/hooks"]))).await;
    assert_has(denial(&it, rename("repo/staged", "repo/tools")).await, "tools/hooks");
}

#[tokio::test]
async fn no_grant_changes_what_git_would_run() {
    let world = World::new().await;
    world.put("repo/.git/config", "as it was");
    world.link("repo/settings", ".git/config");
    let it = world.under(all()).await;
    for request in [
        write("repo/.git/hooks/pre-commit", "x"),
        write("repo/settings", "x"),
        write("repo/notes/.GIT/config", "x"),
        delete("repo/.git/config"),
        rename("repo/notes", "repo/other/.git"),
        rename("repo/.git", "repo/aside"),
    ] {
        assert_has(denial(&it, request).await, "git's own");
    }
    assert_eq!(output(&it, read("repo/.git/config")).await, "as it was");
    output(&it, write("repo/.gitignore", "target")).await;
}

#[tokio::test]
async fn a_restriction_on_the_name_of_a_move_holds() {
    let world = World::new().await;
    world.put("repo/b.md", "b");
    let principal = world.host.principal();
    let mut policy = principal.relationship().await.unwrap().unwrap().standing_authority;
    policy.rules.push(Rule::confirm(["move"]).on(["repo/d.md"]));
    principal.set_policy(policy).await.unwrap();
    let it = world.under(all().rule(Rule::forbid(["move"]).on(["notes"]))).await;
    assert_has(denial(&it, rename("repo/notes/a.md", "repo/a.md")).await, "forbids move");
    assert_has(denial(&it, rename("repo/b.md", "repo/notes/b.md")).await, "forbids move");
    output(&it, rename("repo/b.md", "repo/c.md")).await;
    let asked = it.act_unless(rename("repo/c.md", "repo/d.md"), async {}).await.unwrap();
    assert!(matches!(asked, steward_core::Acted::Pending(_)), "{asked:?}");
}

#[tokio::test]
async fn a_folder_too_large_to_list_meets_every_restriction() {
    let world = World::new().await;
    (0..2_001).for_each(|n| world.put(&format!("repo/many/{n}"), ""));
    denial(&world.under(all_but(&["*.pem"])).await, delete("repo/many")).await;
    output(&world.under(all()).await, delete("repo/many")).await;
    assert!(!world.path("repo/many").exists());
}

#[tokio::test]
async fn a_pipe_is_listed_but_never_opened() {
    let world = World::new().await;
    mknodat(CWD, world.path("repo/pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let it = world.under(all()).await;
    assert_has(failed(&it, read("repo/pipe")).await, "not an ordinary file");
    assert_has(failed(&it, write("repo/pipe", "x")).await, "not an ordinary file");
    assert_has(failed(&it, Request::new("list", "repo/pipe")).await, "not a directory");
    assert_has(failed(&it, read("repo/pipe/below")).await, "not a directory");
    assert_eq!(output(&it, Request::new("list", "repo")).await[1]["kind"], "other");
}

#[tokio::test]
async fn both_unicode_forms_of_a_name_are_one_file_under_one_rule() {
    let (composed, decomposed) = ("repo/caf\u{e9}/x", "repo/cafe\u{301}/x");
    for (on_disk, typed) in [(composed, decomposed), (decomposed, composed)] {
        let world = World::new().await;
        world.put(on_disk, "old");
        let it = world.under(all()).await;
        assert_eq!(output(&it, read(typed)).await, "old");
        output(&it, write(typed, "new")).await;
        assert_eq!(world.get(on_disk).unwrap(), "new");
        denial(&world.under(all_but(&[typed])).await, read(on_disk)).await;
    }
}

#[tokio::test]
async fn no_grant_reaches_the_store_or_changes_the_run_file_or_a_command() {
    let mut site = Site::with_store("state/store");
    site.card.path = Some(".".into());
    site.put("bin/worker.py", "code");
    let world = site.open().await;
    world.hire("worker", &["python3", "bin/worker.py", "--rules=later.toml", "repo"]).await;
    let it = world.under(all()).await;
    for request in [
        read("repo/state/store/journal"),
        read("repo/state/STORE/journal"),
        Request::new("list", "repo/state/store"),
        write("repo/state/store/new", ""),
        delete("repo/state"),
        rename("repo/state", "repo/open"),
        write("repo/run.yaml", ""),
        rename("repo/repo/notes/a.md", "repo/run.yaml"),
        write("repo/bin/worker.py", ""),
        write("repo/later.toml", ""),
        rename("repo/bin", "repo/old"),
    ] {
        assert_has(denial(&it, request).await, "no grant");
    }
    assert_eq!(output(&it, read("repo/run.yaml")).await, "the run file");
    output(&it, write("repo/bin/beside.txt", "")).await;
    output(&it, write("repo/repo/in-a-named-folder", "")).await;
}

#[tokio::test]
async fn a_card_that_names_no_usable_folder_is_refused_in_a_line() {
    let site = Site::new();
    for (path, cause) in [
        (None, "repo: its card has no `path`"),
        (Some("missing"), "missing: no such file or directory"),
        (Some("run.yaml"), "run.yaml: not a directory"),
        (Some("store"), "lies in the store"),
    ] {
        let mut card = site.card.clone();
        card.path = path.map(str::to_owned);
        assert_has(site.local.directory(&card).unwrap_err().to_string(), cause);
    }
}

#[tokio::test]
async fn a_probe_notices_that_the_folder_was_replaced() {
    let site = Site::new();
    let directory = site.directory();
    assert_eq!(directory.probe().await, Health::Available);
    fs::rename(site.path("repo"), site.path("old")).unwrap();
    site.put("repo/other", "");
    assert_eq!(directory.probe().await, Health::Unavailable);
}
