//! What is left in the directory when its host is killed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use steward_core::artifacts::{GoalContract, IntentRecord, ResourceCard, StewardRelationship};
use steward_core::{Host, Passage, Plan, Runner};
use steward_fs_store::FsStore;
use steward_local::Local;

use crate::support::*;

const FILES: usize = 300;
const SCRIPT: &str = "sed -i s/old/new/ edited/*; rm -r removed; cp -r edited made";

async fn host_in(folder: &Path) -> Host {
    let host = Host::open(FsStore::open(folder.join("state"), &"rel".parse().unwrap()).unwrap())
        .await
        .unwrap();
    host.principal()
        .establish(StewardRelationship::new("rel", "owner", "steward").unwrap().allow(["*"]))
        .await
        .unwrap();
    let mut card = ResourceCard::new("repo", "directory").unwrap();
    card.path = Some("repo".into());
    host.add_resource(card.clone(), Local::new(folder).directory(&card).unwrap()).await.unwrap();
    host
}

#[tokio::test]
#[ignore = "the host that another test kills"]
async fn applying_host() {
    let Some(folder) = std::env::var_os("APPLYING_HOST") else { return };
    let host = host_in(folder.as_ref()).await;
    let goal = GoalContract::new("goal", "intent", "It is done.").unwrap();
    let plan = Plan::new().intent(IntentRecord::new("intent", "Please.").unwrap()).goal(goal);
    host.principal().submit(plan.order(order("work", "steward"))).await.unwrap();
    printed(&host.steward().begin("work").await.unwrap(), SCRIPT).await;
    std::future::pending::<()>().await;
}

#[tokio::test]
async fn a_kill_at_any_step_of_applying_leaves_all_changes_or_none() {
    let staged = |site: &Site, name: &str| {
        let mut all =
            site.path("repo/.steward-draft-commands").read_dir().into_iter().flatten().flatten();
        all.any(|it| it.path().join(name).exists())
    };
    type Sign<'a> = &'a dyn Fn(&Site) -> bool;
    let signs: [Sign; 6] = [
        &|site| staged(site, "layer"),
        &|site| staged(site, "draft"),
        &|site| staged(site, "plan"),
        &|site| !site.path("repo/removed").exists(),
        &|site| site.get("repo/edited/150").as_deref() == Some("new"),
        &|site| site.path("repo/made/150").exists(),
    ];
    let project = || {
        let site = Site::new();
        (0..FILES).for_each(|n| {
            ["edited", "removed"]
                .into_iter()
                .for_each(|it| site.put(&format!("repo/{it}/{n}"), "old"))
        });
        site
    };
    let plain = project();
    let before = tree(&plain.path("repo"));
    assert!(
        Command::new("sh")
            .args(["-c", SCRIPT])
            .current_dir(plain.path("repo"))
            .status()
            .unwrap()
            .success()
    );
    let after = tree(&plain.path("repo"));
    for sign in signs {
        let site = project();
        let mut host = Command::new(std::env::current_exe().unwrap());
        host.args(["--ignored", "applying_host"])
            .env("APPLYING_HOST", site.folder.path())
            .env("TMPDIR", site.folder.path());
        let (mut host, start) =
            (host.stdout(Stdio::null()).spawn().unwrap(), std::time::Instant::now());
        while !sign(&site) && !site.path("repo/made/99").exists() {
            assert!(start.elapsed() < Duration::from_secs(60));
        }
        host.kill().unwrap();
        host.wait().unwrap();

        let digest = host_in(site.folder.path()).await.run().await.unwrap();
        let found = tree(&site.path("repo"));
        assert!(found == before || found == after);
        assert!(digest.decisions_needed.is_empty(), "{digest}");
        assert_eq!(
            digest.to_string().contains("turned out not to have happened"),
            found == before,
            "{digest}"
        );
    }
}

#[tokio::test]
async fn a_command_that_a_crash_cut_short_has_no_unknown_outcome() {
    for happened in [false, true] {
        let world = Site::new().open_patiently().await;
        let (it, append) = (world.under(all()).await, shell("echo one >> list"));
        let Ok(Passage::Permit(permit)) = it.gate().pass(append).await else { panic!() };
        if happened {
            world.directory().run(&permit).await.unwrap();
        }
        drop(permit);
        it.fail("it crashed").await.unwrap();
        let digest = world.host.run().await.unwrap();
        assert!(digest.decisions_needed.is_empty(), "{digest}");
        assert_eq!(
            digest.to_string().contains("turned out to have happened"),
            happened,
            "{digest}"
        );
    }
}

#[tokio::test]
async fn a_plan_that_somebody_left_changes_nothing_that_they_could_not() {
    let site = Site::new();
    site.commit_all();
    for (folder, path) in [("a", ".git/hooks/pre-commit"), ("b", "../outside"), ("c", "plain")] {
        let step =
            serde_json::json!([{"path": path, "old": null, "was_folder": false, "new": "Entry"}]);
        site.put(&format!("repo/.steward-draft-commands/{folder}/plan"), step.to_string());
        site.put(&format!("repo/.steward-draft-commands/{folder}/0"), "planted");
    }
    site.put("private/key", "secret");
    let step = serde_json::json!([{"path": "key", "old": null, "was_folder": false, "new": "Entry", "in_layer": true}]);
    site.put("repo/.steward-draft-commands/d/plan", step.to_string());
    site.link("repo/.steward-draft-commands/d/layer", site.path("private"));
    site.directory();
    assert!(site.get("private/key").is_some() && site.get("repo/key").is_none());
    let found =
        ["repo/.git/hooks/pre-commit", "outside", "repo/.steward-draft-commands", "repo/plain"]
            .map(|it| site.path(it).exists());
    assert_eq!(found, [false, false, false, true]);
}

#[tokio::test]
async fn the_draft_of_a_killed_write_is_removed_and_one_in_use_is_not() {
    for request in [write("repo/notes/b.md", ""), steward_core::Request::new("list", "repo/notes")]
    {
        let world = World::new().await;
        let drafts = ["repo/notes/.steward-draft-dead", "repo/notes/.steward-draft-live"];
        drafts.into_iter().for_each(|it| world.put(it, "secret"));
        let live = fs::File::open(world.path(drafts[1])).unwrap();
        live.lock_shared().unwrap();
        output(&world.under(all()).await, request).await;
        assert_eq!(drafts.map(|it| world.path(it).exists()), [false, true]);
    }
}

#[tokio::test]
async fn a_plan_is_not_carried_on_over_what_the_owner_has_done_since() {
    let stamp = |path: std::path::PathBuf| {
        let found = path.metadata().unwrap();
        (found.ino(), found.len(), found.mtime(), found.mtime_nsec())
    };
    // The first file was in place when the host died.
    for (owners, expected) in [("true", "new new"), ("echo old > a", "old old"), ("rm b", "new")] {
        let (site, staged) = (Site::new(), "repo/.steward-draft-commands/x");
        [("repo/a", "new "), ("repo/b", "old "), (&format!("{staged}/1"), "new ")]
            .into_iter()
            .for_each(|(it, text)| site.put(it, text));
        let step = |path, old, placed| serde_json::json!({"path": path, "old": old, "was_folder": false, "new": "Entry", "placed": stamp(site.path(placed))});
        let steps = [
            step("a", (0, 0, 0, 0), "repo/a".to_owned()),
            step("b", stamp(site.path("repo/b")), format!("{staged}/1")),
        ];
        site.put(&format!("{staged}/plan"), serde_json::json!(steps).to_string());
        Command::new("sh")
            .args(["-c", &format!("sleep 0.02; {owners}")])
            .current_dir(site.path("repo"))
            .status()
            .unwrap();
        site.directory();
        let found =
            ["repo/a", "repo/b"].into_iter().filter_map(|it| Some(site.get(it)?.trim().to_owned()));
        assert_eq!(Vec::from_iter(found).join(" "), expected, "{owners}");
    }
}
