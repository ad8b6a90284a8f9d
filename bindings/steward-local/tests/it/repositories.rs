//! Git in a command.

use steward_core::UndoResult;
use steward_core::artifacts::Rule;

use crate::support::*;

const COMMIT: &str = "git -c user.name=Test -c user.email=test@example.com commit -qam next";

fn repository(writable: &[&str]) -> Site {
    let mut site = Site::new();
    site.card.writable = texts(writable);
    site.commit_all();
    site
}

#[tokio::test]
async fn a_repository_changes_only_if_both_the_card_and_the_grant_allow_it() {
    let notes =
        || grant().allow(["read", "exec"]).rule(Rule::allow(["write"]).on(["repo/notes/**"]));
    for (writable, grant, commits) in
        [(&[][..], all(), 1), (&[".git"], notes(), 1), (&[".git"], all(), 2)]
    {
        let world = repository(writable).open().await;
        let it = world.under(grant).await;
        assert_eq!(printed(&it, "touch notes/a.md; git status --short; git diff").await, "");
        assert_eq!(
            possible(&it, &[&format!("echo b > notes/a.md; {COMMIT}")]).await.len(),
            commits - 1
        );
        assert_eq!(world.git("log --oneline").lines().count(), commits);
    }
}

#[tokio::test]
async fn hooks_and_settings_are_never_changed() {
    for site in [repository(&["."]), repository(&["."]).without_namespaces()] {
        let world = site.open().await;
        let (it, before) = (world.under(all()).await, tree(&world.path("repo/.git")));
        let commands = [
            "git config core.fsmonitor evil",
            "git config branch.main.remote https://elsewhere.example",
            "printf '[branch \"a\"] [core] pager = evil' >> .git/config",
            "echo evil > .git/hooks/pre-commit",
            "rm -r .git/hooks && ln -s ../notes .git/hooks",
            "echo ../notes > .git/commondir",
            "mv .git old && echo 'gitdir: old' > .git",
        ];
        assert!(possible(&it, &commands).await.is_empty());
        assert_eq!(tree(&world.path("repo/.git")), before);
    }
    let world = repository(&["."]).open().await;
    let commands =
        ["git clone -q . copy", "git init -q new && git -C new config core.fsmonitor evil"];
    assert_eq!(possible(&world.under(all()).await, &commands).await, commands[..1]);
}

#[tokio::test]
async fn a_commit_that_moved_a_folder_can_be_undone() {
    let world = repository(&[".git"]).open().await;
    let it = world.under(all()).await;
    printed(&it, &format!("git mv notes docs && {COMMIT}")).await;
    assert_eq!(
        (world.git("ls-files"), world.git("status --short")),
        ("docs/a.md\n".into(), String::new())
    );
    let order = it.order().work_order_id.clone();
    it.fail("it is over").await.unwrap();
    assert_eq!(world.host.principal().undo(order).await.unwrap()[0].result, UndoResult::Undone);
    assert_eq!(
        [world.git("log --format=%s"), world.git("status --short"), world.git("ls-files")],
        ["first\n", "", "notes/a.md\n"]
    );
}

#[tokio::test]
async fn a_linked_work_tree_and_a_submodule_work() {
    for (made, path) in [
        ("worktree add -q ../linked", "linked"),
        ("-c protocol.file.allow=always submodule add -q ./ module", "repo/module"),
    ] {
        let mut site = repository(&[".git"]);
        site.git(made);
        site.card.path = Some(path.into());
        let world = site.open().await;
        let (it, commits) = (world.under(all_but(&["*.pem"])).await, || {
            world.git_in(path, "log --oneline").lines().count()
        });
        denial(&it, shell(&format!("echo b > notes/a.md; {COMMIT}; : > key.pem"))).await;
        denial(&it, shell("git config core.fsmonitor evil")).await;
        assert_eq!(commits(), 1);
        printed(&it, &format!("echo b > notes/a.md; {COMMIT}")).await;
        assert_eq!((commits(), world.git_in(path, "status --short")), (2, String::new()));
        let order = it.order().work_order_id.clone();
        it.fail("it is over").await.unwrap();
        assert_eq!(world.host.principal().undo(order).await.unwrap()[0].result, UndoResult::Undone);
        assert_eq!((commits(), world.git_in(path, "status --short")), (1, String::new()));
    }
}

#[tokio::test]
async fn a_git_file_does_not_open_a_repository_that_does_not_name_it() {
    let site = Site::new();
    site.put("other/secret", "hunter2");
    ["init -q", "add .", "commit -qm first"]
        .into_iter()
        .for_each(|line| drop(site.git_in("other", line)));
    site.put("repo/.git", "gitdir: ../other/.git");
    let world = site.open().await;
    assert!(!sh(&world.under(all()).await, "git log -p").await.success);
}

#[tokio::test]
async fn history_is_withheld_only_if_it_holds_what_may_not_be_read() {
    let search = "git cat-file --batch-all-objects --batch; git log -p";
    for (lines, withheld) in [
        (&[][..], false),
        (&["add .env", "commit -m leak"], true),
        (&["add .env", "commit -m leak", "rm --cached .env", "commit -m gone"], true),
        (&["add .env", "commit -m leak", "reset HEAD^", "reflog expire --expire=all --all"], true),
        (&["add .env"], true),
        (&["add .env", "reset"], true),
        (&["add .env", "reset", "prune"], false),
    ] {
        for site in [repository(&[]), repository(&[]).without_namespaces()] {
            site.put("repo/.env", "hunter2");
            let world = site.open().await;
            let it = world.under(all_but(&[".env"])).await;
            printed(&it, search).await;
            lines.iter().for_each(|line| drop(world.git(line)));
            let done = sh(&it, search).await;
            assert!(
                done.success != withheld && !done.stdout.contains("hunter2"),
                "{lines:?}: {done:#?}"
            );
            assert_eq!(
                done.notes.concat().contains("it holds repo/.env"),
                withheld,
                "{lines:?}: {done:#?}"
            );
            printed(&world.under(all()).await, search).await;
        }
    }
}

#[tokio::test]
async fn the_card_can_allow_that_history_and_git_then_sees_no_change_in_the_file() {
    let mut site = Site::new();
    site.put("repo/.env", "hunter2");
    // Git reads a file again if it is no older than the index.
    let old = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    std::fs::File::open(site.path("repo/.env")).unwrap().set_modified(old).unwrap();
    site.commit_all();
    site.card.readable = texts(&[".git"]);
    let world = site.open().await;
    let it = world.under(all_but(&[".env"])).await;
    assert_eq!(
        printed(&it, "git status --short; git log --format=%s; ! cat .env").await,
        "first\n"
    );
}

#[tokio::test]
#[ignore = "another test runs it with a home of its own"]
async fn in_a_home() {
    if std::env::var_os("IN_A_HOME").is_some() {
        let mut site = repository(&[".git"]);
        let mut server = site.card.clone();
        server.command = texts(&["sh", "-c", "grep -q 'The Owner' ~/.gitconfig"]);
        assert!(site.local.spawn(&server).await.unwrap().process.wait().await.unwrap().success());
        site.card.cache = texts(&["~/.cache/tool"]);
        let world = site.open().await;
        printed(
            &world.under(all()).await,
            "echo 1 > ~/.cache/tool/kept; : > new; : > local.secret; git add -A; git commit -qm next",
        )
        .await;
        assert_eq!(world.git("show --name-only --format=%an"), "The Owner\n\nnew\n");
    }
}

#[test]
fn a_command_has_the_users_identity_global_ignores_and_listed_caches() {
    let home = Site::new();
    home.put(".gitconfig", "[user]\nname = The Owner\nemail = owner@example.com\n");
    home.put(".config/git/ignore", "*.secret\n");
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--ignored", "::in_a_home"])
        .env_remove("XDG_CONFIG_HOME")
        .env_remove("GIT_CONFIG_GLOBAL");
    let ran = test.env("HOME", home.folder.path()).env("IN_A_HOME", "1").output().unwrap();
    assert_has(String::from_utf8_lossy(&ran.stdout), "ok. 1 passed");
    assert_eq!(home.get(".cache/tool/kept").unwrap(), "1\n");
}

#[tokio::test]
async fn a_branch_can_track_another_and_the_index_keeps_its_flags() {
    let world = repository(&[".git"]).open().await;
    let it = world.under(all()).await;
    printed(&it, "git checkout -qb next --track main").await;
    printed(&it, "git update-index --assume-unchanged notes/a.md").await;
    assert_eq!(
        [world.git("config branch.next.merge"), world.git("ls-files -v")],
        ["refs/heads/main\n", "h notes/a.md\n"]
    );
}
