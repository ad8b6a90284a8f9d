//! `run` on a terminal.

use crate::screen::Screen;
use crate::support::{Running, Site, assert_has, granted, order, until};

fn run_on_terminal(site: &Site) -> (Running, Screen) {
    let screen = Screen::new();
    (Running::of(site.command("run run.yaml").stdin(screen.end()).stderr(screen.end())), screen)
}

#[test]
fn the_changes_of_a_command_are_asked_about_as_a_diff() {
    let site = Site::new(&order("a", &["exec repo echo new > made; rm draft"]));
    site.edit(
        "write]\n  always_confirm: [delete, exec]",
        "write, exec]\n  always_confirm: [delete]",
    );
    let (running, mut screen) = run_on_terminal(&site);
    assert_has(&screen.upto("Approve?"), &["delete repo/draft", "| -draft", "| +new"]);
    assert!(!site.has("project/made"));
    screen.enter("y");
    running.expect(0);
    assert!(site.has("project/made") && !site.has("project/draft"));
}

#[test]
fn a_request_is_asked_in_full_while_other_work_goes_on() {
    let other = granted("b", "write", &["sleep 0.3", "write repo/b x"]);
    let site = Site::new(&(order("a", &["exec repo true --in-full"]) + &other));
    let (running, mut screen) = run_on_terminal(&site);
    assert_has(&screen.upto("Approve?"), &["exec repo", "true --in-full"]);
    until(|| site.has("project/b"));
    screen.enter("maybe");
    screen.upto("Approve?");
    screen.enter("y");
    running.expect(0);
}

#[test]
fn enter_leaves_a_request_pending_and_no_rejects_it() {
    let site = Site::new(&order("a", &["delete repo/draft"]));
    for (answer, exit) in [("", 3), ("n", 1)] {
        let (running, mut screen) = run_on_terminal(&site);
        screen.upto("Approve?");
        screen.enter(answer);
        running.expect(exit);
    }
    assert!(site.has("project/draft"));
}

#[test]
fn a_late_yes_does_not_approve_the_next_request() {
    let site = Site::new(&order("a", &["delete repo/draft", "delete repo/precious"]));
    site.write("project/precious", "");
    let (running, mut screen) = run_on_terminal(&site);
    screen.upto("Approve?");
    site.approve();
    screen.upto("Press Enter");
    screen.enter("y");
    screen.upto("Approve?");
    screen.enter("");
    running.expect(3);
    assert!(site.has("project/precious"));
}

#[test]
fn a_possible_repeat_takes_only_a_whole_word() {
    let site = Site::repeating();
    let (running, mut screen) = run_on_terminal(&site);
    assert_has(&screen.upto("Type same"), &["echo first", "echo second"]);
    for unclear in ["n", "y"] {
        screen.enter(unclear);
        screen.upto("Type same");
    }
    screen.enter("same");
    running.expect(0);
    assert_eq!(site.read("bank/ledger"), "first\n");
}

#[test]
fn an_action_whose_program_has_stopped_is_asked_about_again() {
    let (site, _frozen) = Site::still_paying();
    let (running, mut screen) = run_on_terminal(&site);
    screen.upto("`stopped` if");
    screen.enter("n");
    assert_has(&screen.upto("`stopped` if"), &["warning:", "may still be running"]);
    screen.enter("stopped");
    screen.upto("[n]o");
    screen.enter("y");
    running.expect(3);
    assert_eq!(site.pending().len(), 0);
}
