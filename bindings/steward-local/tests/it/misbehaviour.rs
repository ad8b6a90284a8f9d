//! A command participant that goes wrong fails its own attempt, and nothing else.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use steward_core::Participant;
use steward_core::artifacts::{Health, OrderStatus};

use crate::support::*;

const RESULT: &str = r#"echo '{"result": {"status": "completed"}}'"#;

/// Runs a command beside a participant that behaves, and returns why it failed.
async fn reason_in(world: &World, command: &[&str]) -> String {
    world.hire("good", &["sh", "-c", RESULT]).await;
    world.hire("bad", command).await;
    world.host.steward().submit(order("good-job", "good")).await.unwrap();
    let digest = world.employ("bad", all()).await;
    assert_eq!(work(&digest, "good").status, OrderStatus::Completed);
    assert_eq!(work(&digest, "bad").status, OrderStatus::Failed);
    work(&digest, "bad").reason.clone().unwrap()
}

async fn reason(script: &str) -> String {
    reason_in(&World::new().await, &["sh", "-c", script]).await
}

#[tokio::test]
async fn an_early_end_is_told_with_the_tail_of_standard_error() {
    let why = reason("seq 100000 >&2; echo out of luck >&2; exit 3").await;
    assert_has(&why, "exited with code 3 before giving a result");
    assert!(why.ends_with("100000\nout of luck") && why.len() < 2_200, "{why}");
    assert_has(reason("true").await, "exited with code 0");
    assert_has(reason("kill -9 $$").await, "signal 9");
    assert_has(reason("exec >&-; sleep 600").await, "closed its standard output");
}

#[tokio::test]
async fn nonsense_is_told_with_its_line() {
    for (script, cause) in [
        ("echo; echo Starting up", "line 2 is not of the protocol"),
        ("echo '[1]'", "exactly one of the keys"),
        (r#"echo '{"approve": {}}'"#, "exactly one of the keys"),
        (r#"echo '{"act": {}, "result": {}}'"#, "exactly one of the keys"),
        (r#"echo '{"act": {"action": "read"}}'"#, "missing field `resource`"),
        (r#"echo '{"act": {"action": "read", "resource": 1}}'"#, "a list of paths"),
        (r#"echo '{"result": {"status": "great"}}'"#, "`result` on its line 1"),
        (r#"echo '{"delegate": {"work_order": {}, "grants": {}}}'"#, "not \"grants\""),
        (r"printf '\377\n'", "not UTF-8"),
        ("yes [ | head -n 100000 | tr -d '\\n'", "recursion limit"),
    ] {
        assert_has(reason(script).await, cause);
    }
}

#[tokio::test]
async fn a_flood_is_cut_short() {
    assert_has(reason("cat /dev/zero").await, "longer than 48 MiB");
    assert_has(reason("cat /dev/zero >&2").await, "64 MiB to its standard error");
    assert_has(reason("yes ''").await, "blank lines");
    assert_has(reason(r#"yes '{"progress": {}}'"#).await, "progress");
}

#[tokio::test]
async fn asking_without_reading_the_replies_is_cut_short() {
    let world = World::new().await;
    world.put("repo/big", "x".repeat(8 << 20));
    let asking = r#"{"act": {"action": "read", "resource": "repo/big"}}"#;
    assert_has(reason_in(&world, &["yes", asking]).await, "does not read its standard input");
}

#[tokio::test]
async fn an_order_larger_than_a_pipe_blocks_nothing_if_it_is_never_read() {
    let world = World::new().await;
    world.hire("deaf", &["sh", "-c", &format!("{RESULT}; sleep 600")]).await;
    let mut long = order("long", "deaf");
    long.context_refs = vec!["some context ".repeat(100); 200];
    world.host.steward().submit(long).await.unwrap();
    assert_eq!(work(&world.host.run().await.unwrap(), "long").status, OrderStatus::Completed);
}

#[tokio::test]
async fn a_hang_ends_at_the_deadline_or_when_patience_runs_out() {
    let world = World::new().await;
    let (card, soon) = (command_card("hangs", &["sleep", "600"]), Duration::from_millis(100));
    let participant = world.local.participant(&card).unwrap().patience(soon);
    world.host.add_participant(card, participant).await.unwrap();
    world.hire("late", &["sleep", "600"]).await;
    world.host.steward().submit(order("late-job", "late").within(soon)).await.unwrap();
    let digest = world.employ("hangs", all()).await;
    assert_has(work(&digest, "hangs").reason.as_ref().unwrap(), "sent nothing for 100ms");
    assert_eq!(work(&digest, "late").status, OrderStatus::Failed);
}

#[tokio::test]
async fn a_grandchild_that_holds_the_pipe_is_killed() {
    let sleeper = sleeper();
    let why =
        reason(&format!("{sleeper} & until grep -q ^sleep /proc/$!/cmdline; do :; done")).await;
    assert_has(&why, "exited with code 0");
    until_running(&sleeper, 0).await;
}

#[tokio::test]
async fn a_program_that_cannot_start_says_why() {
    let world = World::new().await;
    let missing = world.local.participant(&command_card("gone", &["no-such-program"])).unwrap();
    assert_eq!(missing.probe().await, Health::Unavailable);
    assert_has(reason_in(&world, &["no-such-program"]).await, "on the host's PATH");

    let world = World::new().await;
    world.put("tool", "#!/no/such/interpreter\n");
    std::fs::set_permissions(world.path("tool"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_has(reason_in(&world, &["./tool"]).await, "cannot start");
    assert_has(world.local.participant(&command_card("x", &[])).unwrap_err().cause, "`command`");
}
