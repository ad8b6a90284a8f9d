//! The grant judges what a command changed, and that lands whole or not at all.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use steward_core::artifacts::Rule;
use steward_core::{Matter, Subject, UndoResult};

use crate::support::*;

fn project() -> Site {
    let site = Site::new();
    for file in ["src/main.c", "src/deep/er/lib.c", "tests/a.t", "tool"] {
        site.put(&format!("repo/{file}"), file);
    }
    site.put("repo/.gitignore", "build/\n*.o\n.env\n");
    site.link("repo/src/link", "main.c");
    fs::create_dir(site.path("repo/empty")).unwrap();
    site
}

const RENAME: &str = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'";

/// Runs a script plainly in one copy of the project and as a command in another, and then undoes it.
async fn compare_with_plain(script: &str) {
    let (plain, world) = (project(), project().open().await);
    let ran =
        Command::new("sh").args(["-c", script]).current_dir(plain.path("repo")).output().unwrap();
    let (it, before) = (world.under(all()).await, tree(&world.path("repo")));
    let confined = sh(&it, script).await;
    assert_eq!(
        (confined.success, confined.stdout.as_bytes()),
        (ran.status.success(), &ran.stdout[..]),
        "{script}: {confined:#?}"
    );
    assert_eq!(tree(&world.path("repo")), tree(&plain.path("repo")), "{script}");

    let order = it.order().work_order_id.clone();
    it.fail("it is over").await.unwrap();
    let steps = world.host.principal().undo(order).await.unwrap();
    assert!(steps.iter().all(|it| it.result == UndoResult::Undone), "{script}: {steps:?}");
    assert_eq!(tree(&world.path("repo")), before, "{script}");
}

#[tokio::test]
async fn each_kind_of_change_lands_as_it_would_unconfined_and_can_be_undone() {
    for script in [
        "sed -i s/main/start/ src/main.c; echo more >> tool; echo new > new; rm tests/a.t; exit 3",
        "chmod 755 tool; chmod 700 src/deep; mkdir -p a/b/c; rmdir empty",
        "ln -s /nowhere gone; ln -sf deep src/link; ln tool twin",
        "rm -r src; echo file > src; rm tool; mkdir tool; echo 1 > tool/in",
        "rm -r src; mkdir -p src/deep; echo again > src/deep/new.c",
        "rm -r src; ln -s tests src",
        "rm src/link; mkdir src/link; echo 1 > src/link/main.c",
        "mv src/deep moved; mv tests src/deep",
        &format!("{RENAME} src lib; {RENAME} tests empty; cat lib/deep/er/lib.c"),
        "mkdir closed; echo 1 > closed/file; chmod 400 closed/file",
        "mkdir -p kept/in; echo 1 > kept/in/a; chmod 0 tool",
        "chmod 555 src/deep/er; mv src lib; chmod 755 lib/deep/er",
        "mkdir -p m/__pycache__; : > m/__pycache__/a; echo b > b; ln b c; chmod 400 b",
        "cp tool copy; mv tool a; ln a b; rm copy",
        "touch src/CACHEDIR.TAG; rm src/main.c",
        "mv tool \"$(printf 'caf\\351')\"; ln -s \"$(printf '\\377')\" odd",
        "mkdir build; echo 1 > build/out; echo 2 > main.o",
        "echo 1 > 'a b'; echo 2 > \"$(printf 'line\\nbreak')\"; echo 3 > 'back\\slash'; echo 4 > -é",
        "head -c 300000 /dev/zero > large; for n in $(seq 40); do mkdir d$n; echo $n > d$n/f; done",
    ] {
        compare_with_plain(script).await;
    }
}

#[tokio::test]
async fn random_scripts_land_as_they_would_unconfined() {
    let places = [
        "src",
        "src/deep",
        "src/deep/er",
        "src/main.c",
        "src/link",
        "tool",
        "empty",
        "new",
        "new/in",
    ];
    let steps = [
        "rm -rf A",
        "mkdir -p A",
        "echo A >> B",
        "mv -T A B",
        "cp -aT A B",
        "ln -sfT A B",
        "chmod 750 A",
    ];
    let mut seed = 0x5eed_u64;
    let mut pick = |count: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % count
    };
    for _ in 0..40 {
        let step = |_| {
            steps[pick(steps.len())]
                .replace('A', places[pick(places.len())])
                .replace('B', places[pick(places.len())])
        };
        compare_with_plain(&Vec::from_iter((0..8).map(step)).join("; ")).await;
    }
}

#[tokio::test]
async fn a_read_only_folder_that_a_command_opens_and_closes_again_is_changed() {
    let world = project().open().await;
    let it = world.under(all()).await;
    printed(&it, "mkdir -p kept/in; echo 1 > kept/in/a; chmod 0 kept/in/a; chmod 555 kept/in kept")
        .await;
    printed(&it, "chmod u+w kept/in; echo 2 > kept/in/b; chmod u-w kept/in").await;
    let mode = |path| world.path(path).metadata().unwrap().mode() & 0o777;
    assert_eq!((mode("repo/kept/in"), mode("repo/kept/in/a")), (0o555, 0));
    assert_eq!(world.get("repo/kept/in/b").unwrap(), "2\n");
    printed(&it, "chmod u+w kept/in; rm -f kept/in/a; chmod u-w kept/in").await;
    printed(&it, "mkdir top; chmod u+w kept; mv kept top; chmod u-w top/kept").await;
    assert_eq!((mode("repo/top/kept/in"), world.path("repo/kept").exists()), (0o555, false));
    printed(&it, "chmod -R u+w top").await;
}

#[tokio::test]
async fn one_denied_change_discards_them_all_and_is_named() {
    let world = project().open().await;
    let tests = grant().allow(["read", "exec"]).rule(Rule::allow(["write"]).on(["repo/tests/**"]));
    let (it, before) = (world.under(tests).await, tree(&world.path("repo")));
    for (script, effect) in [
        ("echo x > src/main.c", "write repo/src/main.c"),
        ("chmod +x tool", "write repo/tool"),
        ("ln -s tool link", "write repo/link"),
        ("mkdir made", "write repo/made"),
        ("rm tests/a.t", "delete repo/tests/a.t"),
        ("rm tests/a.t; mkdir tests/a.t", "delete repo/tests/a.t"),
    ] {
        let why =
            denial(&it, shell(&format!("echo 1 > tests/new.t; {script}; echo finished"))).await;
        [effect, "discarded", "finished"].into_iter().for_each(|part| assert_has(&why, part));
        assert_eq!(tree(&world.path("repo")), before);
    }
    let done = sh(&it, "mkdir tests/more; echo 1 > tests/more/new.t").await;
    assert_eq!((done.changes, done.changed), (texts(&["write repo/tests/more/new.t"]), 1));
}

#[tokio::test]
async fn what_ends_up_as_it_was_is_no_change() {
    let world = project().open().await;
    let script =
        "cp tool copy; mv copy tool; : >> src/main.c; touch -d @7 tests/a.t; mv src x; mv x src";
    let modified = || world.path("repo/tests/a.t").metadata().unwrap().mtime();
    let done = sh(&world.under(grant().allow(["read", "exec"])).await, script).await;
    assert!(done.success && done.changed == 0 && modified() != 7, "{done:?}");
    // A build relies on `touch`.
    assert_eq!((sh(&world.under(all()).await, script).await.changed, modified()), (0, 7));
}

#[tokio::test]
async fn writable_needs_no_allow_rule_but_restrictions_hold_there() {
    let mut site = project();
    site.card.writable = texts(&["tests"]);
    let world = site.open().await;
    let it = world.under(grant().allow(["read", "exec"]).forbid(["delete"])).await;
    let commands = ["echo 1 > tests/new.t", "rm tests/a.t", "echo 1 > new"];
    assert_eq!(possible(&it, &commands).await, commands[..1]);
    assert!(world.get("repo/tests/new.t").is_some() && world.get("repo/tests/a.t").is_some());
}

#[tokio::test]
async fn a_command_that_timed_out_leaves_nothing() {
    let world = project().open().await;
    let done =
        ran(&world.under(all()).await, shell(": > half; sleep 60").param("timeout", 0.5)).await;
    assert_eq!(
        (done.notes, world.get("repo/half")),
        (texts(&["its changes were discarded"]), None)
    );
}

#[tokio::test]
async fn the_principal_approves_the_real_diff_and_exactly_that_lands() {
    for (approved, edited) in [(true, false), (true, true), (false, false)] {
        let world = project().open_patiently().await;
        let script = r#"reply = sh("echo $(date +%N) | tee -a src/main.c; rm tool; ln -s src new")
finish(reply["outcome"], reply.get("reason") or reply["output"]["stdout"])"#;
        world.hire_python("worker", script).await;
        world.employ("worker", confirming("delete")).await;
        let (world, before) = (world.restart().await, tree(&project().path("repo")));
        let pending = world.pending().await;
        let Matter::Approval { subject, .. } = &pending.matter else { panic!("{pending}") };
        let Subject::Changes { diff, .. } = &**subject else { panic!("{pending}") };
        assert_has(
            diff,
            "=== repo/tool: was a file with mode 644, becomes nothing\n@@ -1 +0,0 @@\n-tool",
        );
        assert_eq!(tree(&world.path("repo")), before);

        edited.then(|| world.put("repo/tool", "the owner's"));
        match approved {
            true => world.host.principal().approve(pending.id.clone()).await.map(drop).unwrap(),
            false => {
                world.host.principal().reject(pending.id.clone(), "no").await.map(drop).unwrap()
            }
        }
        let digest = world.host.run().await.unwrap();
        let (told, main) = (claims(&digest, "worker"), world.get("repo/src/main.c").unwrap());
        if approved && !edited {
            assert_eq!(
                (main.clone(), world.get("repo/tool")),
                (format!("src/main.c{}", told[1]), None)
            );
            assert_has(diff, &format!("+{main}"));
            assert!(world.path("repo/new").is_symlink());
        } else {
            assert_has(&told[1], if edited { "conflict" } else { "rejected" });
            assert!(main == "src/main.c" && world.get("repo/tool").is_some());
        }
    }
}

#[tokio::test]
async fn by_products_that_the_grant_does_not_cover_stay_with_the_order() {
    let site = project();
    site.put("repo/build/old", "real");
    site.put("repo/.env", "real");
    let world = site.open().await;
    let verifier = || grant().allow(["read", "exec"]).forbid(["write", "delete"]);
    let (it, before) = (world.under(verifier()).await, tree(&world.path("repo")));
    let first = sh(&it, "echo 1 > build/out; rm build/old; echo 2 > src/main.o; mkdir src/__pycache__; : > src/__pycache__/m").await;
    assert_has(
        &first.notes[0],
        "only this order's later commands see its changes to repo/build, repo/src/__pycache__, repo/src/main.o",
    );
    printed(&it, "echo 3 >> build/out; rm -r src/__pycache__").await;
    assert_eq!(
        printed(&it, "cat build/* src/*.o; ls src").await,
        "1\n3\n2\ndeep\nlink\nmain.c\nmain.o\n"
    );
    assert_eq!(printed(&world.under(verifier()).await, "cat build/*").await, "real");
    printed(&it, "mkdir -p src/build/in; : > src/build/in/a; : > src/build/in/b").await;
    printed(&it, "rm src/build/in/a").await;
    assert_eq!(printed(&it, "ls src/build/in && rm -r src/build").await, "b\n");
    printed(&it, "rm -r build").await;
    printed(&it, "mkdir build").await;
    assert_eq!(printed(&it, "ls build").await, "");
    assert_eq!(tree(&world.path("repo")), before);

    // The owner's later file is not hidden, and a rule that names an ignored file is heard of.
    std::thread::sleep(std::time::Duration::from_millis(20));
    world.put("repo/src/main.o", "the owner's");
    assert_eq!(printed(&it, "cat src/main.o").await, "the owner's");
    let guarded = world.under(all().rule(Rule::forbid(["write"]).on([".env"]))).await;
    assert_has(denial(&guarded, shell("echo x >> .env")).await, "write repo/.env");
}

#[tokio::test]
async fn a_cache_is_changed_directly_and_never_judged() {
    let world = world_with(|card| card.cache = texts(&["target", "../downloads"])).await;
    let it = world.under(grant().allow(["read", "exec"]).forbid(["write"])).await;
    assert_eq!(sh(&it, "echo 1 > target/built; echo 2 > ../downloads/got").await.changed, 0);
    assert_eq!(
        [world.get("repo/target/built"), world.get("downloads/got")],
        [Some("1\n".into()), Some("2\n".into())]
    );

    printed(&it, "rm -r target && ! [ -e target ]").await;
    assert_eq!(sh(&world.under(all()).await, "rm -r target").await.changed, 0);
    assert!(!world.path("repo/target").exists());
    printed(
        &world.under(all()).await,
        ": > target/old; rm -r target; mkdir target; : > target/new",
    )
    .await;
    assert_eq!(printed(&it, "ls target").await, "new\n");

    let mut site = Site::new();
    site.card.cache = texts(&["."]);
    assert_has(site.local.directory(&site.card).unwrap_err().cause, "`cache`");
}

#[tokio::test]
async fn new_files_can_be_made_beside_what_may_not_be_read() {
    let site = project();
    site.put("repo/src/key.pem", "secret");
    fs::set_permissions(site.path("repo/src"), PermissionsExt::from_mode(0o750)).unwrap();
    let world = site.open().await;
    let done = sh(
        &world.under(all_but(&["*.pem"])).await,
        "sed -i s/main/x/ src/main.c && grep -r secret src; ls src",
    )
    .await;
    assert_eq!((done.stdout, done.stderr), ("deep\nlink\nmain.c\n".into(), String::new()));
    assert_eq!(done.changes, ["write repo/src/main.c"]);
}

/// Ends the attempt, and takes back all that its order did.
async fn undo(world: &World, attempt: steward_core::Attempt) {
    let order = attempt.order().work_order_id.clone();
    attempt.fail("it is over").await.unwrap();
    let steps = world.host.principal().undo(order).await.unwrap();
    assert!(steps.iter().all(|it| it.result == UndoResult::Undone), "{steps:?}");
}

#[tokio::test]
async fn a_move_of_more_than_can_be_kept_and_a_read_only_tree_are_undone() {
    let world = project().open().await;
    for name in ["a", "b"] {
        fs::File::create(world.path("repo/src").join(name)).unwrap().set_len(20 << 20).unwrap();
    }
    let it = world.under(all()).await;
    printed(&it, "mv src lib; mkdir -p kept/in; echo 1 > kept/in/a; chmod -R a-w kept").await;
    undo(&world, it).await;
    assert_eq!(
        ["src/a", "src/b"].map(|it| world.path("repo").join(it).metadata().unwrap().len()),
        [20 << 20; 2]
    );
    assert!(!world.path("repo/lib").exists() && !world.path("repo/kept").exists());
}

#[tokio::test]
async fn what_content_and_mode_do_not_show_lands_too() {
    let world = project().open().await;
    // Files that are too large to hash on each look, and differ in neither size nor time.
    let large =
        "truncate -s 70M a; cp -p a b; printf X | dd of=b conv=notrunc status=none; touch -r a b";
    assert!(
        Command::new("sh")
            .args(["-c", large])
            .current_dir(world.path("repo"))
            .status()
            .unwrap()
            .success()
    );
    let it = world.under(all()).await;
    let attribute = "python3 -c 'import os; os.setxattr(\"tests/a.t\", \"user.note\", b\"1\")'";
    printed(&it, &format!("mv b a; ln tool twin; mkdir old; touch -d @7 old; {attribute}")).await;
    let read = "head -c1 a; stat -c ' %h' tool; stat -c %Y old; python3 -c 'import os; print(os.listxattr(\"tests/a.t\"))'";
    assert_eq!(printed(&it, read).await, "X 2\n7\n['user.note']\n");
}

#[tokio::test]
async fn roots_commands_keep_and_change_owners_and_anybody_elses_respect_them() {
    if !rustix::process::geteuid().is_root() {
        // A folder that is root's, with something in it to hide.
        let mut site = Site::new();
        site.card.path = std::env::var("FOLDER_WITH_ANOTHERS").ok().or(site.card.path);
        let is_prepared = site.card.path.as_deref() != Some("repo");
        let it = site.open().await;
        let script = "echo 1 > a; echo 1 > anothers/new; echo 1 > z";
        let done = sh(&it.under(all_but(&[".env"])).await, script).await;
        assert_eq!(done.changes, ["write repo/a", "write repo/z"]);
        return assert_has(
            done.stderr,
            if is_prepared { "Permission denied" } else { "nonexistent" },
        );
    }
    let world = project().open().await;
    let owner = |path: &str| world.path("repo").join(path).metadata().unwrap().uid();
    for path in ["src", "src/deep", "src/main.c"] {
        std::os::unix::fs::chown(world.path("repo").join(path), Some(1000), None).unwrap();
    }
    let it = world.under(all()).await;
    printed(&it, "mv src lib; chown -R 7 tests; rm lib/deep/er/lib.c").await;
    assert_eq!(
        ["lib", "lib/deep", "lib/main.c", "tests", "tests/a.t"].map(owner),
        [1000, 1000, 1000, 7, 7]
    );
    printed(&it, "rm -r lib").await;
    undo(&world, it).await;
    assert_eq!(
        ["src", "src/deep", "src/main.c", "tests", "tests/a.t"].map(owner),
        [1000, 1000, 1000, 0, 0]
    );
}

#[tokio::test]
async fn an_ignored_file_is_asked_about_and_what_is_approved_keeps_its_times_and_shows_every_byte()
{
    let site = project();
    site.put("repo/main.o", "built");
    let world = site.open().await;
    let script = r#"finish(sh("rm main.o; mkdir __pycache__; : > __pycache__/m; printf ' caf\\351' >> tool; touch -d @7 tool")["outcome"])"#;
    world.hire_python("worker", script).await;
    world.employ("worker", all().confirm(["write", "delete"])).await;
    let shown = world.pending().await.to_string();
    assert!(
        shown.contains("delete repo/main.o")
            && shown.contains("xe9")
            && !shown.contains("write repo/__pycache__"),
        "{shown}"
    );
    assert_eq!(claims(&world.approve().await, "worker"), ["done"]);
    assert_eq!(
        (world.get("repo/main.o"), world.path("repo/tool").metadata().unwrap().mtime()),
        (None, 7)
    );
}

#[tokio::test]
async fn what_git_ignores_is_judged_where_the_grant_lets_the_order_write() {
    let site = project();
    site.put("repo/build/deep/old", "real");
    let world = site.open().await;
    let it = world.under(grant().allow(["read", "write", "exec"])).await;
    assert_has(denial(&it, shell("rm build/deep/old")).await, "delete repo/build/deep/old");

    let it = world
        .under(
            grant().allow(["read", "exec"]).rule(Rule::allow(["write"]).on(["repo/build/*.txt"])),
        )
        .await;
    printed(&it, "echo own > build/deep/old").await;
    std::thread::sleep(std::time::Duration::from_millis(20));
    world.put("repo/build/deep/old", "the owner's");
    assert_eq!(printed(&it, "cat build/deep/old; : > build/own.o").await, "the owner's");
    printed(&it, "echo 1 > build/report.txt").await;
    assert_eq!(
        (world.get("repo/build/report.txt").unwrap(), world.get("repo/build/own.o")),
        ("1\n".into(), None)
    );
}

#[tokio::test]
async fn a_file_that_a_running_program_writes_to_is_not_replaced() {
    let world = project().open().await;
    let (it, held) = (
        world.under(all()).await,
        fs::File::options().append(true).open(world.path("repo/tool")).unwrap(),
    );
    for script in ["echo more >> tool", "rm tool"] {
        assert_has(
            failed(&it, shell(script)).await,
            "repo/tool after the command started, or has it open",
        );
    }
    drop(held);
    assert_eq!(world.get("repo/tool").unwrap(), "tool");
}
