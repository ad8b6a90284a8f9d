//! Nothing that a program starts outlives it, its deadline, its grant or the host.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use steward_local::Local;
use tokio::io::AsyncBufReadExt;

use crate::support::*;

/// Leaves one grandchild in the background and one that tries for a session of its own.
const BROOD: &str = "sleep 600 & a=$!; setsid sleep 600 & echo $$ $a $!";

#[tokio::test]
async fn grandchildren_end_with_their_program() {
    let world = World::new().await;
    let done = sh(&world.under(all()).await, BROOD).await;
    assert!(done.success);
    assert_dead(&done.stdout).await;
}

#[tokio::test]
async fn the_timeout_kills_the_whole_tree() {
    let world = World::new().await;
    let (it, script) = (world.under(all()).await, format!("trap '' TERM; {BROOD}; wait"));
    // On a busy machine, the first deadline may come before the first line.
    for timeout in [0.3, 3.0, 30.0] {
        let done = ran(&it, exec("sh", &["-c", &script]).param("timeout", timeout)).await;
        if !done.stdout.is_empty() {
            return assert_dead(&done.stdout).await;
        }
    }
    panic!("it never started");
}

#[tokio::test]
async fn a_revocation_kills_the_participant_and_what_it_runs() {
    let mut site = Site::new();
    site.card.writable = texts(&["notes"]);
    let world = site.open().await;
    let script = format!(
        "import os
ask(act=dict(action='exec', resource='repo', params=dict(program='sh',
    args=['-c', '{BROOD} %d > notes/ids; wait' % os.getpid()])))"
    );
    world.hire_python("worker", &script).await;
    world.host.steward().submit((order("work", "worker"), all())).await.unwrap();
    let revoke = async {
        let ids = eventually(|| world.get("repo/notes/ids").filter(|it| it.ends_with('\n'))).await;
        world.host.principal().revoke("work", "stop").await.unwrap();
        assert_dead(&ids).await;
    };
    world.host.run_until(revoke).await.unwrap();
}

#[tokio::test]
#[ignore = "the host that another test kills"]
async fn doomed_host() {
    let Some(folder) = std::env::var_os("DOOMED_HOST") else { return };
    let card = command_card("worker", &["sh", "-c", &format!("{BROOD}; wait")]);
    let mut child = Local::new(folder).spawn(&card).await.unwrap();
    let ids = tokio::io::BufReader::new(child.stdout).lines().next_line().await;
    println!("\nids {}", ids.unwrap().unwrap());
    child.process.wait().await.unwrap();
}

#[tokio::test]
async fn children_die_when_the_host_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mut host = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "doomed_host"])
        .envs([("DOOMED_HOST", folder.path()), ("TMPDIR", folder.path())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines().map(Result::unwrap);
    let ids = lines.find_map(|line| line.strip_prefix("ids ").map(str::to_owned)).unwrap();
    host.kill().unwrap();
    host.wait().unwrap();
    assert_dead(&ids).await;
}
