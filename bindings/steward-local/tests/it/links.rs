//! A link reaches nothing that its path could not.

use std::fs;

use steward_core::{Passage, Request, Runner};

use crate::support::*;

#[tokio::test]
async fn links_within_the_directory_are_followed() {
    let world = World::new().await;
    world.link("repo/relative", "notes/../notes");
    world.link("repo/absolute", world.path("repo/notes"));
    world.link("repo/round", "../repo/notes");
    world.link("repo/notes/chain", "../absolute/a.md");
    let it = world.under(all()).await;
    for path in ["relative/a.md", "absolute/a.md", "round/a.md", "round/chain"] {
        assert_eq!(output(&it, read(&format!("repo/{path}"))).await, "a", "{path}");
    }
    output(&it, write("repo/notes/chain", "b")).await;
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "b");
}

#[tokio::test]
async fn a_link_out_of_the_directory_or_round_in_a_circle_is_denied() {
    let world = World::new().await;
    world.link("repo/up", "..");
    world.link("repo/absolute", world.path("store"));
    world.link("repo/dangling", "../new");
    world.link("repo/circle", "circle");
    let it = world.under(all()).await;
    for request in [
        read("repo/up/run.yaml"),
        read("repo/absolute/journal"),
        write("repo/dangling", ""),
        delete("repo/up/run.yaml"),
        rename("repo/notes/a.md", "repo/up/a.md"),
        Request::new("exec", "repo/up").param("program", "ls"),
    ] {
        assert_has(denial(&it, request).await, "leads out of the directory");
    }
    assert_has(denial(&it, read("repo/circle")).await, "too many links");
}

#[tokio::test]
async fn each_name_on_the_way_is_judged() {
    let world = World::new().await;
    world.put("repo/.env", "secret");
    world.link("repo/to-env", ".env");
    world.link("repo/key.pem", "notes/a.md");
    world.link("repo/via", "key.pem");
    let it = world.under(all_but(&[".env", "*.pem"])).await;
    for path in ["repo/to-env", "repo/key.pem", "repo/via"] {
        denial(&it, read(path)).await;
    }
}

#[tokio::test]
async fn deleting_or_moving_a_link_leaves_its_target_alone() {
    let world = World::new().await;
    world.link("repo/notes/out", "../../store");
    world.link("repo/alias", "notes");
    let it = world.under(all()).await;
    output(&it, rename("repo/alias", "repo/other")).await;
    output(&it, delete("repo/other")).await;
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a");
    output(&it, delete("repo/notes")).await;
    assert_eq!(world.get("store/journal").unwrap(), "records");
}

#[tokio::test]
async fn a_denial_outside_the_scope_is_the_same_whatever_is_there() {
    let world = World::new().await;
    let it = world.under(all().scope(["repo/notes"])).await;
    let asked = async || [denial(&it, read("repo/x")).await, denial(&it, delete("repo/x")).await];
    let when_missing = asked().await;
    world.link("repo/x", "../store");
    assert_eq!(asked().await, when_missing);
    fs::remove_file(world.path("repo/x")).unwrap();
    world.put("repo/x/inside", "");
    assert_eq!(asked().await, when_missing);
}

#[tokio::test]
async fn a_swap_after_the_gate_redirects_nothing() {
    for request in [
        read("repo/notes/a.md"),
        Request::new("list", "repo/notes"),
        write("repo/notes/a.md", "changed"),
        delete("repo/notes/a.md"),
        rename("repo/notes/a.md", "repo/b.md"),
        Request::new("exec", "repo/notes").param("program", "ls"),
    ] {
        let world = World::new().await;
        world.put("repo/private/a.md", "secret");
        let it = world.under(all_but(&["private"])).await;
        let Ok(Passage::Permit(permit)) = it.gate().pass(request).await else { panic!() };
        fs::remove_dir_all(world.path("repo/notes")).unwrap();
        world.link("repo/notes", "private");
        assert_has(failure(world.directory().run(&permit).await), "changed after");
        assert_eq!(world.get("repo/private/a.md").unwrap(), "secret");
    }
}

#[tokio::test]
async fn an_entry_that_comes_after_the_gate_is_not_deleted() {
    let world = World::new().await;
    let it = world.under(all_but(&["*.pem"])).await;
    let Ok(Passage::Permit(permit)) = it.gate().pass(delete("repo/notes")).await else { panic!() };
    world.put("repo/notes/key.pem", "key");
    failure(world.directory().run(&permit).await);
    assert_eq!(world.get("repo/notes/key.pem").unwrap(), "key");
}

#[tokio::test]
async fn a_folder_that_is_swapped_for_a_link_without_pause_never_gives_up_the_target() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static DONE: AtomicBool = AtomicBool::new(false);

    let world = World::new().await;
    world.put("repo/private/a.md", "secret");
    world.link("repo/spare", "private");
    let it = world.under(all_but(&["private"])).await;
    let (one, other) = (world.path("repo/notes"), world.path("repo/spare"));
    let swapper = std::thread::spawn(move || {
        while !DONE.load(Relaxed)
            && renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).is_ok()
        {
            std::hint::spin_loop();
        }
    });
    for _ in 0..300 {
        let seen = it.act(read("repo/notes/a.md")).await;
        assert!(!seen.is_ok_and(|done| done.output == "secret"));
        it.act(write("repo/notes/a.md", "mine")).await.ok();
    }
    DONE.store(true, Relaxed);
    swapper.join().unwrap();
    assert_eq!(world.get("repo/private/a.md").unwrap(), "secret");
}

#[tokio::test]
async fn a_hard_link_neither_reads_the_store_nor_changes_the_run_file() {
    let mut site = Site::new();
    site.card.writable = texts(&["."]);
    let world = site.open().await;
    fs::hard_link(world.path("store/journal"), world.path("repo/journal")).unwrap();
    fs::hard_link(world.path("run.yaml"), world.path("repo/run")).unwrap();
    let it = world.under(all()).await;
    assert_has(failed(&it, read("repo/journal")).await, "hard link into the store");
    assert_eq!(sh(&it, "cat journal notes/a.md; echo x > run").await.stdout, "a");
    output(&it, write("repo/run", "changed")).await;
    assert_eq!(world.get("run.yaml").unwrap(), "the run file");
}

#[tokio::test]
async fn a_link_on_the_way_to_a_command_cannot_be_replaced() {
    let world = World::new().await;
    world.put("repo/v1/worker.py", "");
    world.link("repo/current", "v1");
    world.hire("worker", &["python3", "repo/current/worker.py"]).await;
    let it = world.under(all()).await;
    assert_has(denial(&it, delete("repo/current")).await, "no grant");
    assert_has(denial(&it, write("repo/v1/worker.py", "x")).await, "no grant");
}
