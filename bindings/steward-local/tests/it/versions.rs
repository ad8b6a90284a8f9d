//! What an approval is bound to, held against the real Git.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use steward_core::{Request, Runner, Versions};

use crate::support::*;

fn outward() -> Site {
    let mut site = Site::with_store("repo/state");
    site.card.network = true;
    site
}

async fn versions(site: &Site, request: &Request) -> Versions {
    site.directory().versions(request).await.unwrap()
}

async fn files(site: &Site) -> BTreeSet<String> {
    let all = versions(site, &exec("git", &["push"])).await;
    all.keys().filter_map(|name| Some(name.strip_prefix("repo/")?.to_owned())).collect()
}

/// The names whose versions differ after a change.
async fn changed(site: &Site, request: &Request, change: impl FnOnce()) -> Vec<String> {
    let directory = site.directory();
    let old = directory.versions(request).await.unwrap();
    change();
    let new = directory.versions(request).await.unwrap();
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    names.into_iter().filter(|it| old.get(*it) != new.get(*it)).cloned().collect()
}

#[tokio::test]
async fn the_files_are_those_that_git_does_not_ignore() {
    for (init, index) in [
        ("init", "update-index --index-version 2"),
        ("init", "add -f -N build/later.o"),
        ("init", "update-index --index-version 4"),
        ("init", "update-index --split-index"),
        ("init --object-format=sha256", "update-index --index-version 4"),
    ] {
        let site = outward();
        site.git(init);
        site.put("repo/.gitignore", "/state\n*.log\n!keep.log\nbuild/\n/top\n{a,b}.txt\nd/**/x\n");
        site.put("repo/notes/.gitignore", "!*.log\r\nprivate\r\n");
        site.put("repo/.git/info/exclude", "mine\nkeep.log\n");
        let long = format!("build/{}/tracked", "long".repeat(50));
        let names = "x.log keep.log forced.log notes/n.log notes/private notes/top top mine a.txt \
                     {a,b}.txt build/keep.log build/later.o build/z d/e/f/x d/y .hidden é";
        names.split(' ').chain([&*long]).for_each(|it| site.put(&format!("repo/{it}"), it));
        site.link("repo/link", "/etc");
        site.git(&format!("add -f forced.log build/z {long} notes/a.md"));
        site.git(index);
        let listed = site.git("ls-files -z --cached --others --exclude-standard");
        let listed = BTreeSet::from_iter(listed.split_terminator('\0').map(str::to_owned));
        assert!(listed.contains("build/z") && !listed.contains("x.log"));
        assert_eq!(files(&site).await, listed, "after {init} and {index}");
    }
}

#[tokio::test]
async fn without_a_repository_every_file_counts_but_the_store() {
    let site = outward();
    site.put("repo/.gitignore", "*.md");
    assert_eq!(Vec::from_iter(files(&site).await), [".gitignore", "notes/a.md"]);
}

#[tokio::test]
async fn an_outward_command_depends_on_what_git_would_send() {
    let (site, push) = (outward(), exec("git", &["push"]));
    site.put("repo/.gitignore", "/state\ntarget");
    site.commit_all();
    let after = async |line: &str| changed(&site, &push, || drop(site.git(line))).await;
    assert_eq!(after("commit --allow-empty -m more").await, ["Git's refs/heads/main in repo"]);
    assert_eq!(after("tag -a v1 -m v1").await, ["Git's refs/tags/v1 in repo"]);
    assert_eq!(after("checkout --detach").await, ["Git's HEAD in repo"]);
    assert_eq!(after("remote add origin ../elsewhere").await, ["Git's config in repo"]);
    assert_eq!(after("rm --cached notes/a.md").await, ["Git's index in repo"]);
    let edit = || site.put("repo/notes/a.md", "b");
    assert_eq!(changed(&site, &push, edit).await, ["repo/notes/a.md"]);
    let runnable = || {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(site.path("repo/notes/a.md"), mode).unwrap();
    };
    assert_eq!(changed(&site, &push, runnable).await, ["repo/notes/a.md"]);
    let hook = || site.put("repo/.git/hooks/pre-push", "exit 0");
    assert_eq!(changed(&site, &push, hook).await, ["Git's hooks in repo"]);

    let harmless = || {
        site.put("repo/target/built", "");
        site.put("repo/state/journal", "more records");
        site.put("repo/.gitignore", "/state\ntarget");
        site.git("status");
        site.git("gc");
    };
    assert_eq!(changed(&site, &push, harmless).await, [""; 0]);
}

#[tokio::test]
async fn a_repository_is_found_above_below_and_through_a_work_tree() {
    let (above, push) = (outward(), exec("git", &["push"]));
    above.put(".gitignore", "*.md");
    above.put("repo/code", "");
    above.git_in("", "init -b main");
    assert_eq!(Vec::from_iter(files(&above).await), ["code"]);
    let commit = |site: &Site, folder| drop(site.git_in(folder, "commit --allow-empty -m more"));
    let main = ["Git's refs/heads/main in repo"];
    assert_eq!(changed(&above, &push, || commit(&above, "")).await, main);
    // A directory that the repository around it ignores is no part of that.
    above.put(".gitignore", "repo");
    assert_eq!(Vec::from_iter(files(&above).await), ["code", "notes/a.md"]);

    let below = outward();
    below.git_in("repo/notes", "init -b main");
    let found = changed(&below, &push, || commit(&below, "repo/notes")).await;
    assert_eq!(found, ["Git's refs/heads/main in repo/notes"]);

    let mut linked = outward();
    linked.commit_all();
    linked.git("worktree add -b side ../side");
    linked.card.path = Some("side".into());
    let found = changed(&linked, &push, || commit(&linked, "side")).await;
    assert_eq!(found, ["Git's refs/heads/side in repo"]);
}

#[tokio::test]
async fn a_repositorys_settings_run_nothing() {
    let site = outward();
    site.commit_all();
    let config = format!("[core]\nfsmonitor = touch {}\n", site.path("ran").display());
    site.put("repo/.git/config", config);
    assert!(files(&site).await.contains("notes/a.md"));
    assert_eq!(site.get("ran"), None);
    site.git("status");
    assert!(site.get("ran").is_some());
}

#[tokio::test]
async fn a_local_request_depends_on_the_files_that_it_names() {
    let site = Site::new();
    site.put("repo/notes/run.sh", "1");
    site.link("repo/alias.sh", "notes/run.sh");
    let absolute = site.path("repo/notes/run.sh").display().to_string();
    let within = Request { resources: texts(&["repo/notes"]), ..exec("sh", &["../notes/run.sh"]) };
    for (round, request) in (2..).zip([
        exec("sh", &["notes/run.sh"]),
        exec("sh", &["./alias.sh", "", "../run.yaml", "/etc/passwd"]),
        exec("sh", &[&absolute]),
        exec("make", &["--file=notes/run.sh"]),
        exec("rm", &["-r", "notes"]),
        within,
        write("repo/alias.sh", ""),
        delete("repo/notes"),
        rename("repo/other", "repo/notes/run.sh"),
    ]) {
        let edit = || {
            site.put("repo/notes/run.sh", round.to_string());
            site.put("repo/unrelated", round.to_string());
            site.put("run.yaml", round.to_string());
        };
        assert_eq!(changed(&site, &request, edit).await, ["repo/notes/run.sh"], "{request:?}");
    }
}

#[tokio::test]
async fn a_large_tree_has_few_names_and_misses_no_change() {
    let site = outward();
    for n in 0..5_100 {
        site.put(&format!("repo/data/{}/{n}", n % 10), "1");
    }
    for request in [exec("git", &["push"]), delete("repo/data")] {
        assert!(versions(&site, &request).await.len() < 30);
        let edit = || site.put("repo/data/3/13", &request.action);
        assert_eq!(changed(&site, &request, edit).await, ["repo/data/3/"]);
    }
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_seen() {
    let site = Site::new();
    fs::File::create(site.path("repo/notes/large")).unwrap().set_len(65 << 20).unwrap();
    // Only the hash of a file that has been left alone for a while is remembered.
    tokio::time::sleep(Duration::from_millis(3_100)).await;
    let edit = || {
        for name in ["repo/notes/a.md", "repo/notes/large"] {
            let mut file = fs::File::options().write(true).open(site.path(name)).unwrap();
            let time = file.metadata().unwrap().modified().unwrap();
            std::io::Write::write_all(&mut file, b"b").unwrap();
            file.set_modified(time).unwrap();
        }
    };
    let found = changed(&site, &delete("repo/notes"), edit).await;
    assert_eq!(found, ["repo/notes/a.md", "repo/notes/large"]);
}

#[tokio::test]
async fn without_versions_a_change_is_known_by_its_time() {
    let (site, push) = (outward(), exec("git", &["push"]));
    site.put("repo/.gitignore", "/state");
    site.commit_all();
    // A file's times come from a clock that can lag by some milliseconds.
    let pause = || tokio::time::sleep(std::time::Duration::from_millis(30));
    pause().await;
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let asked = steward_core::artifacts::Timestamp::from_millis(now.try_into().unwrap());
    pause().await;
    let changed = async || {
        let mut changed = Vec::new();
        for name in versions(&site, &push).await.into_keys() {
            if site.directory().changed_since(&name, asked).await {
                changed.push(name);
            }
        }
        changed
    };
    assert_eq!(changed().await, [""; 0]);
    site.put("repo/notes/a.md", "b");
    assert_eq!(changed().await, ["repo/notes/a.md"]);
    site.git("commit --allow-empty -m more");
    assert!(changed().await.contains(&"Git's refs/heads/main in repo".to_owned()));
}
