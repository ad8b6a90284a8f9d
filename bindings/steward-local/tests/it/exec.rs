//! How a program is started, and what is told of its end.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use steward_core::artifacts::{Condition, Confinement, Rule};
use steward_core::{Attempt, Failure, Report, Request};
use steward_local::Ending;

use crate::support::*;

#[tokio::test]
async fn each_way_of_ending_is_told_apart() {
    let world = World::new().await;
    let it = world.under(all()).await;
    let exited = sh(&it, "echo out; echo err >&2; exit 127").await;
    assert_eq!((exited.success, exited.ending), (false, Ending::Exited { exit_code: 127 }));
    assert_eq!([exited.stdout, exited.stderr], ["out\n", "err\n"]);
    assert_eq!(exited.summary, "sh failed with exit code 127");
    assert_eq!(sh(&it, "kill -9 $$").await.ending, Ending::Killed { signal: 9 });
    let late = ran(&it, exec("sleep", &["600"]).param("timeout", 0.05)).await;
    assert_eq!((late.success, late.ending), (false, Ending::TimedOut));
    assert_has(failed(&it, exec("no-such-program", &[])).await, "on the host's PATH");
    assert_has(failed(&it, exec("echo", &["\0"])).await, "cannot start");
}

#[tokio::test]
async fn it_runs_in_the_named_folder_with_no_input() {
    let world = World::new().await;
    let in_notes = Request::new("exec", "repo/notes").param("program", "cat");
    let done = ran(&world.under(all()).await, in_notes.param("args", ["-", "a.md"])).await;
    assert_eq!((done.success, done.stdout.as_str()), (true, "a"));
}

#[tokio::test]
async fn a_program_in_the_working_folder_is_never_taken() {
    let world = World::new().await;
    for name in ["repo/echo", "repo/own-tool"] {
        world.put(name, "#!/bin/sh\necho planted");
        fs::set_permissions(world.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let it = world.under(all()).await;
    assert_eq!(ran(&it, exec("echo", &["real"])).await.stdout, "real\n");
    failed(&it, exec("own-tool", &[])).await;
}

#[tokio::test]
async fn rules_see_arguments_by_position() {
    let world = World::new().await;
    let rule = Rule::allow(["exec"]).when("arg1", Condition::texts(["status", "log"]));
    let it = world.under(grant().rule(rule)).await;
    assert!(ran(&it, exec("echo", &["log", "push"])).await.success);
    denial(&it, exec("echo", &["push", "log"])).await;
}

#[tokio::test]
async fn the_environment_holds_only_what_the_card_names() {
    let mut site = Site::new();
    site.card.env = texts(&["CARGO_PKG_NAME", "NOT_SET_ANYWHERE"]);
    site.card.credentials.insert("KEY".into(), "vault:key".into());
    let world = site.open().await;
    let listed = ran(&world.under(all()).await, exec("env", &[])).await.stdout;
    let usual = [
        "CARGO_HOME=",
        "GIT_CONFIG_SYSTEM=",
        "GOPATH=",
        "HOME=",
        "LANG=",
        "PATH=",
        "PWD=",
        "RUSTUP_HOME=",
        "TMPDIR=",
    ];
    let mut others: Vec<_> =
        listed.lines().filter(|line| !usual.iter().any(|it| line.starts_with(it))).collect();
    others.sort_unstable();
    assert_eq!(others, ["CARGO_PKG_NAME=steward-local", "KEY=[credential]"]);
}

#[tokio::test]
async fn a_missing_credential_stops_the_start() {
    let mut site = Site::new();
    site.card.credentials.insert("KEY".into(), "vault:other".into());
    let world = site.open().await;
    assert_has(failed(&world.under(all()).await, exec("true", &[])).await, "vault:other");
}

#[tokio::test]
async fn output_is_bounded_and_keeps_both_ends() {
    let world = World::new().await;
    let it = world.under(all()).await;
    let long =
        sh(&it, "echo first; head -c 5000000 /dev/zero | tr '\\0' x; echo last").await.stdout;
    assert!(long.starts_with("first\n") && long.ends_with("xlast\n") && long.len() < 66_000);
    assert_has(long, "[4934475 bytes left out]");
    let endless = ran(&it, exec("yes", &[]).param("timeout", 0.2)).await;
    assert!(endless.ending == Ending::TimedOut && endless.stdout.len() < 66_000);
}

#[tokio::test]
async fn no_part_of_a_credential_survives_at_a_cut() {
    let mut site = Site::new();
    site.card.credentials.insert("KEY".into(), "vault:key".into());
    let world = site.open().await;
    let cut = sh(&world.under(all()).await, "yes $KEY | head -n 9999").await.stdout;
    assert!(!cut.contains("open") && !cut.contains("e42"), "{cut}");
}

#[tokio::test]
async fn an_orders_commands_share_a_home_and_each_has_its_own_temporary_folder() {
    let world = World::new().await;
    let it = world.under(all()).await;
    printed(&it, "echo 1 > ~/kept; echo 2 > /tmp/passing; echo 3 > /dev/shm/passing").await;
    let reads = ["cat ~/kept", "cat /tmp/passing", "cat /dev/shm/passing"];
    assert_eq!(possible(&it, &reads).await, reads[..1]);
    assert!(possible(&world.under(all()).await, &reads).await.is_empty());
}

#[tokio::test]
async fn rules_tell_the_projects_own_program_from_the_systems() {
    let world = World::new().await;
    for name in ["repo/node_modules/.bin/lint", "repo/.venv/bin/echo", "repo/build"] {
        world.put(name, "#!/bin/sh\necho own");
        fs::set_permissions(world.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let only = async |names: &[&str]| {
        let rule = Rule::allow(["exec"]).when("program", Condition::texts(names.iter().copied()));
        world.under(grant().allow(["read"]).rule(rule)).await
    };
    let (system, own) = (
        only(&["echo", "lint", "build"]).await,
        only(&[".venv/bin/echo", "node_modules/.bin/lint", "./build"]).await,
    );
    for program in ["lint", ".venv/bin/echo", "notes/../build"] {
        assert_eq!(ran(&own, exec(program, &[])).await.stdout, "own\n");
        denial(&system, exec(program, &[])).await;
    }
    for program in ["echo", "/bin/echo"] {
        assert_eq!(ran(&system, exec(program, &["system"])).await.stdout, "system\n");
        denial(&own, exec(program, &[])).await;
    }
    assert_has(
        denial(&system, exec("/opt/echo", &[])).await,
        "neither in repo nor on the host's PATH",
    );
}

#[tokio::test]
async fn a_run_that_failed_is_answered_from_the_record_if_a_change_followed_it() {
    let mut site = Site::new();
    site.card.writable = texts(&["notes"]);
    let world = site.open().await;
    let mut relationship = world.host.reader().relationship().await.unwrap().unwrap();
    relationship.work_policy.max_attempts = 2;
    world.host.principal().establish(relationship).await.unwrap();
    let worker = async |attempt: Attempt| -> Result<Report, Failure> {
        let summary = sh(&attempt, "echo ran >> notes/log; exit 1").await.summary;
        output(&attempt, write("repo/summary", &summary)).await;
        let first = attempt.assignment().attempt == 1;
        if first { Err("crash".into()) } else { Ok(Report::completed().claim(summary)) }
    };
    world.host.add_participant(command_card("worker", &[]), worker).await.unwrap();
    let digest = world.employ("worker", all()).await;
    assert_eq!(claims(&digest, "worker"), ["sh failed with exit code 1"]);
    assert_eq!(world.get("repo/notes/log").unwrap(), "ran\n");
}

#[tokio::test]
async fn without_confinement_a_program_is_trusted_and_the_digest_says_so() {
    let mut site = Site::new();
    site.card.confinement = Confinement::None;
    let world = site.open().await;
    assert_eq!(sh(&world.under(all()).await, "cat ../store/journal").await.stdout, "records");
    assert_has(world.host.reader().digest().await.unwrap().to_string(), "confinement: none");
}

#[tokio::test(flavor = "multi_thread")]
async fn programs_start_while_other_threads_start_theirs() {
    let (site, mut starts) = (Site::new(), tokio::task::JoinSet::new());
    for _ in 0..8 {
        let local = site.local.clone();
        starts.spawn(async move {
            for _ in 0..40 {
                let mut child = local.spawn(&command_card("quick", &["true"])).await.unwrap();
                assert!(child.process.wait().await.unwrap().success());
            }
        });
    }
    starts.join_all().await;
}
