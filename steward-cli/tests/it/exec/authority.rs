//! What a policy file or a participant's grant lets a command do.

use super::{CAREFUL, POLICY, id_in, site};
use crate::screen::Screen;
use crate::support::{Running, SETTING, Site, assert_has, assert_lacks, granted};

/// A site in which `worker` has no command, and an open order with a grant for these actions.
fn with_order(actions: &str, card: &str) -> Site {
    let site = site();
    site.write("run.yaml", &format!("{SETTING}{}", granted("a", actions, &[])));
    site.edit("command: [python3, worker.py]\n", "");
    site.edit(
        "write]\n  always_confirm: [delete, exec]",
        "write, exec]\n  always_confirm: [delete]",
    );
    site.edit("path: project", &format!("path: project\n{card}"));
    site.edit("resource_scope: [repo]", "");
    site.expect(1, "run run.yaml");
    site
}

#[test]
fn one_forbidden_change_discards_them_all() {
    let site = site();
    site.write("project/.env", "private");
    let ran = site.exec(126, CAREFUL, "cat .env; touch made locked");
    assert_has(&ran.err, &["denied", "write project/locked", "careful"]);
    assert_lacks(&ran.out, &["private"]);
    assert!(!site.has("project/made") && !site.has("project/locked"));
}

#[test]
fn the_default_card_adds_nothing_to_a_grant() {
    let site = site();
    site.write("policy.yaml", &POLICY.replace(", write", ""));
    assert_has(&site.exec(126, CAREFUL, "touch made").err, &["write project/made"]);
}

#[test]
fn a_command_that_the_policy_does_not_allow_never_starts() {
    let site = site();
    site.write("policy.yaml", &POLICY.replace("exec, ", ""));
    let ran = site.exec(126, CAREFUL, "echo started");
    assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("", 1));
}

#[test]
fn a_file_can_hold_a_standing_policy_a_grant_below_it_and_a_card() {
    let site = site();
    let policy = "relationship_id: house\nprincipal_id: me\nsteward_identity: steward\n\
                  standing_authority:\n  allowed_without_confirmation: [exec, read, list, write]\n  \
                  rules: [{forbid: [write], resources: [repo/locked]}]\n---\n\
                  authority_grant_id: narrow\nallowed_actions: [exec, read, list, write]\n\
                  rules: [{forbid: [write], resources: [repo/draft]}]\n---\n\
                  resource_id: repo\nkind: directory\npath: project\n";
    site.write("policy.yaml", policy);
    assert_has(&site.exec(126, CAREFUL, "touch locked").err, &["house"]);
    assert_has(&site.exec(126, CAREFUL, "echo more >> draft").err, &["narrow"]);
    assert_has(&site.exec(0, CAREFUL, "touch made").err, &["write repo/made"]);
    site.exec(0, "", "touch locked");
    site.here(0, "undo");
    site.here(0, "undo");
    assert!(!site.has("project/made") && !site.has("project/locked"));

    site.write("policy.yaml", SETTING);
    assert_has(&site.exec(125, CAREFUL, "true").err, &["policy.yaml: line", "--as"]);
}

#[test]
fn a_command_cannot_change_its_own_policy() {
    let site = site();
    site.write("project/rules.yaml", POLICY);
    let ran = site.script("--policy rules.yaml", "echo > rules.yaml").output().unwrap();
    assert!(!ran.status.success());
    assert_eq!(site.read("project/rules.yaml"), POLICY);
}

#[test]
fn approved_changes_are_applied_by_the_same_command_which_does_not_run_again() {
    let site = site();
    let script = "echo ran; echo new > made; rm draft";
    let first = site.exec(123, CAREFUL, script);
    assert_has(&first.err, &["steward pending", "steward approve approval-", "again"]);
    assert_has(&site.here(0, "pending").out, &["delete project/draft", "| -draft", "| +new"]);
    let (id, second) = (id_in(&first.err, "approval-"), site.exec(123, CAREFUL, script));
    assert_eq!((id_in(&second.err, "approval-"), second.out.as_str()), (id, ""));
    assert!(site.has("project/draft") && !site.has("project/made"));

    site.here(0, &format!("approve {id}"));
    site.exec(0, "", "touch meanwhile");
    assert_eq!(site.exec(0, CAREFUL, script).out, "");
    assert!(site.has("project/made") && !site.has("project/draft"));
    site.here(0, "verify");
}

#[test]
fn an_approval_does_not_outlast_the_policy_that_asked_for_it() {
    let site = site();
    let asked = site.exec(123, CAREFUL, "rm draft").err;
    site.here(0, &format!("approve {}", id_in(&asked, "approval-")));
    site.write("policy.yaml", &POLICY.replace("confirm:", "forbid:"));
    site.exec(126, CAREFUL, "rm draft");
    assert!(site.has("project/draft"));
}

#[test]
fn the_order_of_a_rejected_command_is_closed_by_the_next() {
    let site = site();
    let asked = site.exec(123, CAREFUL, "rm draft").err;
    site.here(0, &format!("reject {}", id_in(&asked, "approval-")));
    site.exec(0, "", "true");
    assert_has(&site.here(0, "status --json").out, &[r#""goal_status":"completed""#]);
    assert!(site.has("project/draft"));
}

#[test]
fn on_a_terminal_the_diff_is_shown_and_decided_in_place() {
    let site = site();
    for (answer, exit) in [("n", 126), ("", 123), ("n", 126), ("", 123), ("y", 0)] {
        assert!(site.has("project/draft"));
        let mut screen = Screen::new();
        let mut command = site.script(CAREFUL, "rm draft");
        let running = Running::of(command.stdin(screen.end()).stderr(screen.end()));
        assert_has(&screen.upto("Approve?"), &["delete project/draft", "| -draft"]);
        screen.enter(answer);
        running.expect(exit);
    }
    assert!(!site.has("project/draft"));
}

#[test]
fn after_its_approval_a_command_gets_all_that_is_typed() {
    let (site, mut screen) = (site(), Screen::new());
    site.write("policy.yaml", &POLICY.replace("[delete]", "[exec]"));
    let mut command = site.script(CAREFUL, "echo ready | tr a-z A-Z; head -n 1 > made");
    let running =
        Running::of(command.stdin(screen.end()).stdout(screen.end()).stderr(screen.end()));
    screen.upto("Approve?");
    screen.enter("y");
    screen.upto("READY");
    screen.enter("all of this");
    running.expect(0);
    assert_eq!(site.read("project/made"), "all of this\n");
}

#[test]
fn a_participants_order_stays_open_and_each_command_really_runs() {
    let site = with_order("exec, read, list, write", "");
    for _ in 0..3 {
        assert_has(&site.exec(0, "--as worker", "echo x >> log").err, &["write repo/log"]);
    }
    assert_eq!(site.read("project/log"), "x\nx\nx\n");
    assert_lacks(&site.expect(0, "status").out, &["risks", "denied", "path changed"]);
    assert_has(&site.exec(126, "--as worker", "rm log").err, &["delete repo/log", "auth-a"]);
    let outside = Running::of(site.script("--as worker", "true").current_dir(site.path("")));
    assert_has(&outside.expect(125).err, &["in no directory"]);

    site.here(0, "undo a");
    assert!(!site.has("project/log"));
    site.expect(0, "revoke a");
    assert_has(&site.exec(125, "--as worker", "true").err, &["worker has no open order"]);
}

#[test]
fn an_outward_command_that_is_typed_again_is_no_possible_repeat() {
    let site = with_order("exec, read, list, write", "writable: [../bank]");
    site.write("bank/ledger", "");
    for _ in 0..2 {
        site.exec(0, "--as worker", "echo paid >> ../bank/ledger");
    }
    assert_eq!(site.read("bank/ledger"), "paid\npaid\n");
}

#[test]
fn a_participants_changes_wait_for_approval_between_two_commands() {
    let site = with_order("exec, read, list, write, delete", "");
    site.exec(123, "--as worker", "rm draft");
    assert_eq!(site.exec(123, "--as worker", "echo other").out, "");
    site.approve();
    site.exec(0, "--as worker", "rm draft");
    assert!(!site.has("project/draft"));
}

#[test]
fn revoking_the_order_stops_its_command_and_discards_the_changes() {
    let (site, screen) = (with_order("exec, read, list, write", ""), Screen::new());
    let mut command = site.script("--as worker", "touch made; echo ready; sleep 600");
    let running = Running::of(command.stdout(screen.end()));
    screen.upto("ready");
    site.expect(0, "revoke a");
    assert_has(&running.expect(125).err, &["revoked"]);
    assert!(!site.has("project/made"));
}

#[test]
fn it_starts_no_work_of_other_participants() {
    let site = with_order("exec, read, list, write", "");
    site.write("worker.py", include_str!("../worker.py"));
    let other = granted("b", "write", &["write repo/b x"]).replace("to: worker", "to: other");
    site.append(&format!("---\nparticipant_id: other\ncommand: [python3, worker.py]\n{other}"));
    site.expect(0, "interrupt");
    site.expect(3, "run run.yaml");
    site.expect(0, "resume");
    site.exec(0, "--as worker", "sleep 0.5");
    assert_eq!(site.count("attempt_started"), 1);
}
