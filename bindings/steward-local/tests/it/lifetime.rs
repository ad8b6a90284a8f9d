//! Nothing that a program starts outlives it, its deadline, its grant or the host.

use std::process::{Command, Stdio};

use steward_local::{Ending, Local};

use crate::support::*;

/// Leaves one grandchild in the background and one that tries for a session of its own.
fn brood(sleeper: &str) -> String {
    format!("{sleeper} & (setsid {sleeper} || exec {sleeper}) &")
}

/// With namespaces and without.
async fn worlds() -> [World; 2] {
    let open = async |mut site: Site| {
        site.card.cache = texts(&["sync"]);
        site.open().await
    };
    [open(Site::new()).await, open(Site::new().without_namespaces()).await]
}

#[tokio::test]
async fn grandchildren_end_with_their_program() {
    for world in worlds().await {
        let (it, sleeper) = (world.under(all()).await, sleeper());
        let script = format!("{} until [ -e sync/go ]; do sleep 0.01; done", brood(&sleeper));
        let release = async {
            until_running(&sleeper, 2).await;
            world.put("repo/sync/go", "");
        };
        assert!(tokio::join!(sh(&it, &script), release).0.success);
        until_running(&sleeper, 0).await;
    }
}

#[tokio::test]
async fn the_timeout_kills_the_whole_tree() {
    for world in worlds().await {
        let (it, sleeper) = (world.under(all()).await, sleeper());
        let script = shell(&format!("trap '' TERM; {} wait", brood(&sleeper))).param("timeout", 3);
        let (done, ()) = tokio::join!(ran(&it, script), until_running(&sleeper, 2));
        assert_eq!(done.ending, Ending::TimedOut);
        until_running(&sleeper, 0).await;
    }
}

#[tokio::test]
async fn a_revocation_kills_the_participant_and_what_it_runs() {
    for world in worlds().await {
        let sleeper = sleeper();
        let script = format!(
            "import subprocess\nsubprocess.Popen({sleeper:?}.split())\nsh('{} wait')",
            brood(&sleeper)
        );
        world.hire_python("worker", &script).await;
        world.host.steward().submit((order("work", "worker"), all())).await.unwrap();
        let revoke = async {
            until_running(&sleeper, 3).await;
            world.host.principal().revoke("work", "stop").await.unwrap();
            until_running(&sleeper, 0).await;
        };
        world.host.run_until(revoke).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "the host that another test kills"]
async fn doomed_host() {
    let Ok(sleeper) = std::env::var("DOOMED_HOST") else { return };
    let card = command_card("worker", &["sh", "-c", &format!("{} wait", brood(&sleeper))]);
    let mut isolated = Local::new("/").spawn(&card).await.unwrap();
    let _restricted = Local::new("/").without_namespaces().spawn(&card).await.unwrap();
    isolated.process.wait().await.unwrap();
}

#[tokio::test]
async fn children_die_when_the_host_is_killed() {
    let (folder, sleeper) = (tempfile::tempdir().unwrap(), sleeper());
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(["--ignored", "doomed_host"])
        .env("DOOMED_HOST", &sleeper)
        .env("TMPDIR", folder.path());
    let mut host = host.stdout(Stdio::null()).spawn().unwrap();
    until_running(&sleeper, 4).await;
    host.kill().unwrap();
    host.wait().unwrap();
    until_running(&sleeper, 0).await;
}

#[tokio::test]
async fn timeout_stops_its_own_program_and_not_the_script() {
    for world in worlds().await {
        assert_eq!(
            printed(&world.under(all()).await, "timeout 0.05 sleep 60; echo $?").await,
            "124\n"
        );
    }
}
