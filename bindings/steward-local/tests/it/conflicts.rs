//! A change does not replace what its order has not seen.

use std::fs;

use steward_core::{ActError, Attempt, Matter, Passage, Request, Runner};

use crate::support::*;

async fn assert_conflict(attempt: &Attempt, request: Request) {
    assert_has(failed(attempt, request).await, "conflict");
}

#[tokio::test]
async fn no_change_replaces_an_edit_made_since_the_read() {
    // The first is read from the kernel's cache, and the second the long way.
    for old in ["a".to_owned(), "a".repeat(200_000)] {
        for change in [
            write("repo/notes/a.md", "mine"),
            write("repo/alias/a.md", "mine"),
            delete("repo/notes/a.md"),
            delete("repo/notes"),
            rename("repo/notes/a.md", "repo/new/b.md"),
            rename("repo/notes", "repo/moved"),
            rename("repo/other", "repo/notes/a.md"),
        ] {
            let world = World::new().await;
            world.put("repo/notes/a.md", &old);
            world.put("repo/other", "other");
            world.link("repo/alias", "notes");
            let it = world.under(all()).await;
            output(&it, read("repo/notes/a.md")).await;
            world.put("repo/notes/a.md", "the owner's");
            assert_conflict(&it, change.clone()).await;
            assert_eq!(world.get("repo/notes/a.md").unwrap(), "the owner's");
            assert!(!world.path("repo/new").exists());
            assert_eq!(fs::read_dir(world.path("repo/notes")).unwrap().count(), 1);

            output(&it, read("repo/alias/a.md")).await;
            output(&it, change).await;
        }
    }
}

#[tokio::test]
async fn to_appear_or_to_go_is_a_change() {
    let world = World::new().await;
    let it = world.under(all()).await;
    failed(&it, read("repo/new")).await;
    world.put("repo/new", "the owner's");
    assert_conflict(&it, write("repo/new", "mine")).await;

    output(&it, read("repo/notes/a.md")).await;
    fs::remove_dir_all(world.path("repo/notes")).unwrap();
    assert_conflict(&it, write("repo/notes/a.md", "mine")).await;
    assert!(!world.path("repo/notes").exists());
}

#[tokio::test]
async fn a_file_that_became_a_link_can_be_written_once_it_is_read_again() {
    let world = World::new().await;
    world.put("repo/file", "1");
    let it = world.under(all()).await;
    output(&it, read("repo/file")).await;
    fs::remove_file(world.path("repo/file")).unwrap();
    world.link("repo/file", "notes/a.md");
    assert_conflict(&it, write("repo/file", "2")).await;
    output(&it, read("repo/file")).await;
    output(&it, write("repo/file", "2")).await;
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "2");
}

#[tokio::test]
async fn an_orders_own_changes_are_no_conflict() {
    let mut site = Site::new();
    site.card.writable = texts(&["."]);
    let world = site.open().await;
    let it = world.under(all()).await;
    for missing in ["repo/new", "repo/new/a.md", "repo/deep"] {
        failed(&it, read(missing)).await;
    }
    for request in [
        read("repo/notes/a.md"),
        write("repo/notes/a.md", "1"),
        write("repo/notes/a.md", "2"),
        exec("sh", &["-c", "echo formatted > notes/a.md"]),
        write("repo/notes/a.md", "3"),
        exec("sh", &["-c", "sed -i s/3/formatted/ */*"]),
        write("repo/notes/a.md", "3"),
        rename("repo/notes", "repo/new"),
        write("repo/new/a.md", "4"),
        write("repo/notes/a.md", "5"),
        delete("repo/new"),
        write("repo/new/a.md", "6"),
        rename("repo/new", "repo/deep/er"),
        delete("repo/deep"),
    ] {
        output(&it, request).await;
    }
    // Nor is the same content under new times.
    world.put("repo/notes/a.md", "5");
    output(&it, write("repo/notes/a.md", "7")).await;
}

#[tokio::test]
async fn a_command_does_not_hide_somebody_elses_edit() {
    let world = World::new().await;
    let it = world.under(all()).await;
    output(&it, read("repo/notes/a.md")).await;
    world.put("repo/notes/a.md", "the owner's");
    printed(&it, "echo formatted >> notes/a.md").await;
    assert_conflict(&it, write("repo/notes/a.md", "2")).await;
}

#[tokio::test]
async fn an_edit_while_a_command_runs_is_not_taken_for_the_commands_own() {
    for mut site in [Site::new(), Site::new().without_namespaces()] {
        (site.card.writable, site.card.cache) = (texts(&["."]), texts(&["sync"]));
        let world = site.open().await;
        let it = world.under(all()).await;
        output(&it, read("repo/notes/a.md")).await;
        let save = || world.put("repo/notes/a.md", "the owner's");
        interrupted(&world, &it, "cat notes/a.md; PAUSE", save).await.unwrap();
        assert_conflict(&it, write("repo/notes/a.md", "2")).await;
    }
}

#[tokio::test]
async fn a_command_lands_nothing_if_somebody_changed_one_of_its_files_meanwhile() {
    for (script, saved) in [
        ("echo more >> notes/a.md", "repo/notes/a.md"),
        ("sed -i s/a/b/ notes/a.md", "repo/notes/a.md"),
        ("rm notes/a.md", "repo/notes/a.md"),
        ("rm -r notes", "repo/notes/b.md"),
        ("mv notes old", "repo/notes/b.md"),
        ("echo mine > notes/b.md", "repo/notes/b.md"),
    ] {
        let world = world_with(|card| card.cache = texts(&["sync"])).await;
        let (it, script) =
            (world.under(all()).await, format!("echo 1 > other; {script}; sleep 0.02; PAUSE"));
        let why =
            failure(interrupted(&world, &it, &script, || world.put(saved, "the owner's")).await);
        assert_has(why, &format!("conflict: somebody else changed {saved}"));
        assert_eq!(
            (world.get(saved).unwrap(), world.get("repo/other")),
            ("the owner's".into(), None)
        );
    }
}

#[tokio::test]
async fn the_write_of_an_attempt_that_was_replaced_does_not_land() {
    let world = World::new().await;
    let stalled = world.under(all()).await;
    let Ok(Passage::Permit(permit)) = stalled.gate().pass(write("repo/out", "old")).await else {
        panic!()
    };
    let id = stalled.order().work_order_id.clone();
    world.host.principal().redirect(&id, "Write something new.").await.unwrap();
    output(&world.host.steward().begin(&id).await.unwrap(), write("repo/out", "new")).await;
    assert_has(failure(world.directory().run(&permit).await), "nothing was changed");
    assert_eq!(world.get("repo/out").unwrap(), "new");
    let left = std::fs::read_dir(world.path("repo")).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.filter(|name| name.to_string_lossy().contains("draft")).count(), 0);
}

#[tokio::test]
async fn two_orders_that_add_the_same_line_are_not_merged() {
    let world = World::new().await;
    let (first, second) = (world.under(all()).await, world.under(all()).await);
    output(&first, read("repo/notes/a.md")).await;
    output(&second, read("repo/notes/a.md")).await;
    output(&first, write("repo/notes/a.md", "a+1")).await;
    assert_conflict(&second, write("repo/notes/a.md", "a+1")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn orders_that_count_at_once_lose_nothing() {
    let world = World::new().await;
    world.put("repo/count", "0");
    let mut counters = tokio::task::JoinSet::new();
    for _ in 0..4 {
        let it = world.under(all()).await;
        counters.spawn(async move {
            let mut added = 0;
            while added < 10 {
                let old = output(&it, read("repo/count")).await;
                let new = old.as_str().unwrap().parse::<u32>().unwrap() + 1;
                added += u32::from(it.act(write("repo/count", &new.to_string())).await.is_ok());
            }
        });
    }
    counters.join_all().await;
    assert_eq!(world.get("repo/count").unwrap(), "40");
}

/// Reads a file, and writes it without the outcome being recorded.
async fn write_unrecorded(world: &World, request: &Request) -> Attempt {
    let it = world.under(all()).await;
    output(&it, read("repo/notes/a.md")).await;
    let Ok(Passage::Permit(permit)) = it.gate().pass(request.clone()).await else { panic!() };
    world.directory().run(&permit).await.unwrap();
    it
}

#[tokio::test]
async fn the_redo_of_a_write_may_find_its_own_content() {
    let (world, request) = (World::new().await, write("repo/notes/a.md", "a+1"));
    let it = write_unrecorded(&world, &request).await;
    output(&it, request).await;
    output(&it, write("repo/notes/a.md", "a+2")).await;
}

#[tokio::test]
async fn a_write_that_may_have_been_changed_since_is_not_called_undone() {
    for later in [Some("a+1 and the owner's"), None] {
        let (world, request) = (World::new().await, write("repo/notes/a.md", "a+1"));
        let it = write_unrecorded(&world, &request).await;
        match later {
            Some(content) => world.put("repo/notes/a.md", content),
            None => fs::remove_file(world.path("repo/notes/a.md")).unwrap(),
        }
        assert!(matches!(it.act(request).await, Err(ActError::Unknown(_))));
        it.fail("it cannot tell").await.unwrap();
        world.host.run().await.unwrap();
        assert!(matches!(world.pending().await.matter, Matter::UnknownOutcome { .. }));
        assert_eq!(world.get("repo/notes/a.md").as_deref(), later);
    }
}

#[tokio::test]
async fn a_command_does_not_take_back_what_somebody_removed_moved_or_closed_meanwhile() {
    for (script, owners) in [
        ("echo more >> notes/a.md", "rm notes/a.md"),
        ("sed -i s/a/b/ notes/a.md", "rm notes/a.md"),
        ("echo more >> notes/a.md", "mv notes docs"),
        (": > notes/b.md", "rm -r notes"),
        (": > notes/b.md", "chmod 700 notes; : > notes/private"),
    ] {
        let world = world_with(|card| card.cache = texts(&["sync"])).await;
        let (it, script, mut left) =
            (world.under(all()).await, format!("{script}; sleep 0.02; PAUSE"), None);
        let meanwhile = || {
            std::process::Command::new("sh")
                .args(["-c", owners])
                .current_dir(world.path("repo"))
                .status()
                .unwrap();
            left = Some(tree(&world.path("repo")));
        };
        assert_has(failure(interrupted(&world, &it, &script, meanwhile).await), "conflict");
        let mut left = left.unwrap();
        left.remove(std::path::Path::new("sync/paused"));
        assert_eq!(tree(&world.path("repo")), left, "{owners}");
    }
}

#[tokio::test]
async fn work_beside_a_command_in_the_same_folder_is_no_conflict() {
    let mut site = Site::new();
    (site.card.cache, site.card.writable) = (texts(&["sync"]), texts(&[".git"]));
    site.put("repo/docs/deep/b.md", "b");
    site.put("repo/kept", "");
    site.commit_all();
    let world = site.open().await;
    let script = "git mv notes/a.md notes/moved.md; mv docs manual; echo new > notes/new.md; sleep 0.02; PAUSE";
    let meanwhile = || {
        ["repo/notes/.swap", "repo/.swap", "repo/kept"]
            .into_iter()
            .for_each(|it| world.put(it, ""));
        world.git("update-index --force-write-index --refresh");
    };
    interrupted(&world, &world.under(all()).await, script, meanwhile).await.unwrap();
    assert_eq!(world.git("ls-files"), "docs/deep/b.md\nkept\nnotes/moved.md\n");
}
