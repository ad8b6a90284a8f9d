//! `steward inbox`, and the participants that answer through it.

use crate::support::{Site, assert_has, order};

const TEAM: &str = "\
---
participant_id: kim
kind: human
---
participant_id: lead
command: [python3, member.py]
delivery: steer
---
participant_id: peer
command: [python3, member.py]
";

/// A site whose run waits, with one order for each of `work`: its id, member and context.
fn site(work: &[(&str, &str, &[&str])], more: &str) -> Site {
    let orders = work.iter().map(|(id, who, context)| order(id, context).replace("worker", who));
    let site = Site::new(&format!("{TEAM}{}{more}", orders.collect::<String>()));
    site.write("member.py", include_str!("member.py"));
    site
}

fn send(site: &Site, line: &str) -> String {
    site.json(0, &format!("inbox send {line}"))["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_correction_is_read_decided_answered_and_collected_once() {
    let site = site(&[("k", "kim", &[])], "");
    site.expect(3, "run run.yaml");
    let id = send(&site, "kim Use \u{1b}[2Jmetres --constraint short");
    site.error(1, &format!("inbox status {id} --as peer"));
    assert_eq!(site.json(0, &format!("show {id}"))["stage"], "delivered");
    let read = site.expect(0, "inbox read --as kim").out;
    assert_has(&read, &[&id, "from the Principal", r"Use \u{1b}[2Jmetres", "short"]);

    assert_has(&site.error(1, &format!("inbox report {id} Done --as kim")), &["before reporting"]);
    site.expect(0, &format!("inbox acknowledge {id} adopt --as kim"));
    site.expect(0, &format!("inbox link {id} k --as kim"));
    for _ in 0..2 {
        site.expect(0, &format!("inbox report {id} Done --as kim"));
    }
    assert_has(
        &site.error(1, &format!("inbox report {id} Other --as kim")),
        &["another conclusion"],
    );

    assert_eq!(site.json(0, "inbox collect")["conclusion"], "Done");
    assert_eq!(site.expect(0, "inbox collect").out, "no new answer\n");
    site.expect(0, &format!("inbox accept {id}"));
    assert_eq!(site.json(0, &format!("inbox status {id}"))["stage"], "accepted");
    assert_has(&site.expect(0, &format!("show {id}")).out, &["accepted", "Done"]);
    site.expect(0, "verify");
}

#[test]
fn a_message_that_cannot_be_delivered_as_asked_is_refused() {
    let site = site(&[("k", "kim", &[])], "");
    site.expect(3, "run run.yaml");
    assert_has(&site.error(1, "inbox send peer Hello"), &["fitting unfinished order"]);
    assert_has(&site.error(1, "inbox send kim Hello --steer"), &["fitting running attempt"]);
    assert_has(&site.error(1, "inbox send kim Hello --queue"), &["does not declare"]);
    assert_has(&site.error(2, &format!("inbox send kim {}", "x".repeat(70_000))), &["the limit"]);
    site.error(2, "inbox send kim");
    assert_eq!(site.count("request_made"), 0);
}

#[test]
fn a_person_answers_an_order_and_the_run_goes_on() {
    let site = site(&[("k", "kim", &[])], "");
    assert_has(&site.expect(3, "run run.yaml").err, &["steward inbox orders --as kim"]);
    site.expect(0, "redirect k Ask nobody else");
    assert_has(&site.expect(0, "inbox orders --as kim").out, &["Do k.", "Ask nobody else"]);
    site.error(1, "inbox answer k Yes --as peer");
    site.expect(0, "inbox answer k Yes --dissent Reluctantly --as kim");
    assert_has(&site.expect(0, "run run.yaml").out, &["claims: Yes", "Reluctantly"]);
}

#[test]
fn a_steered_program_asks_a_peer_and_its_answer_comes_back() {
    let site = site(&[("l", "lead", &["asks"]), ("p", "peer", &["answers"])], "");
    let run = site.start("run run.yaml --wait");
    site.await_event("attempt_parked", 2);
    send(&site, "lead Which colour? --steer");
    run.expect(0);
    assert_eq!(site.json(0, "inbox collect --wait")["conclusion"], "peer says blue");
}

#[test]
fn a_card_with_seats_is_run_as_a_council() {
    let council = "authority_grant_id: for-q\n---\nauthority_grant_id: for-q\nallowed_actions: read\n\
                   delegation_depth: 1\n---\nparticipant_id: panel\nkind: council\nseats: [lead, peer]\n";
    let digest = site(&[("q", "panel", &[])], council).json(0, "run run.yaml");
    let decision = &digest["completed"][0]["results"][0]["decision"];
    assert_eq!(
        (&decision["selected_path"], &decision["confidence"]),
        (&"rail".into(), &"2/2".into())
    );
}

#[test]
fn people_see_the_claim_that_they_verify_and_why_theirs_came_back() {
    let people = "verifier: bob\n---\nparticipant_id: ann\nkind: human\n---\nparticipant_id: bob\nkind: human\n";
    let site = site(&[("quote", "ann", &[])], people);
    site.expect(3, "run run.yaml");
    site.expect(0, "inbox answer quote It costs 250 --as ann");
    assert_has(&site.expect(0, "inbox orders --as bob").out, &["to verify", "It costs 250"]);
    let check = &site.json(0, "inbox orders --as bob")[0]["work_order"]["work_order_id"];
    let check = check.as_str().unwrap();
    site.expect(0, &format!("inbox answer {check} too dear --finding not-met --as bob"));
    assert_has(&site.expect(0, "inbox orders --as ann").out, &["feedback", "too dear"]);
}

#[test]
fn answers_that_cannot_be_printed_fail_the_command_and_stay_to_be_collected() {
    let site = site(&[("k", "kim", &[])], "");
    site.expect(3, "run run.yaml");
    for words in ["first", "second"] {
        let id = send(&site, &format!("kim {words}"));
        site.expect(0, "inbox read --as kim");
        site.expect(0, &format!("inbox acknowledge {id} adopt --as kim"));
        site.expect(0, &format!("inbox report {id} {words} --as kim"));
    }
    let full = std::fs::File::create("/dev/full").unwrap();
    assert_eq!(site.command("inbox collect").stdout(full).output().unwrap().status.code(), Some(1));
    assert_eq!(site.json(0, "inbox collect")["conclusion"], "second");
}
