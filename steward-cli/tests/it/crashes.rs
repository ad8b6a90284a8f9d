//! `kill -9`. Leases here last ten minutes, so a test that waited one out would fail.

use std::time::Duration;

use crate::support::{Site, granted, order, until};

#[test]
fn a_run_killed_at_any_point_resumes_to_the_same_end() {
    let link = |n: usize| {
        let after =
            n.checked_sub(1).map(|m| format!("dependencies: o{m}\ntask")).unwrap_or("task".into());
        granted(&format!("o{n}"), "write", &[&format!("write repo/{n} {n}")])
            .replacen("task", &after, 1)
    };
    let site = Site::new(&(0..12).map(link).collect::<String>());
    let journal = || site.read("store/rel/journal.jsonl").len();
    // Each run is killed once it has written something, a little later each time.
    for round in 0..20 {
        let (before, mut running) = (journal(), site.start("run run.yaml"));
        until(|| journal() > before || running.child().try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_millis(round % 10 * 7));
        running.kill();
    }
    let digest = site.json(0, "run run.yaml");
    assert_eq!(digest["completed"].as_array().unwrap().len(), 12);
    assert!((0..12).all(|n| site.read(&format!("project/{n}")) == n.to_string()));
    assert_eq!((site.count("order_issued"), site.count("result_reported")), (12, 12));
    assert!(site.records().iter().any(|it| it["data"]["cause"] == "died"));
    site.expect(0, "verify");
}

/// Kills a run after an approved payment and before its record.
fn paid_and_killed() -> Site {
    let pay = "exec repo echo paid >> ../bank/ledger; test -e quick || sleep 600";
    let site = Site::new(&order("pay", &[pay]));
    site.edit("path: project", "path: project\nwritable: [../bank]");
    site.write("bank/ledger", "");
    site.expect(3, "run run.yaml");
    site.approve();
    let running = site.start("run run.yaml");
    until(|| site.read("bank/ledger") == "paid\n");
    assert_eq!(site.pending().len(), 0, "the run is alive");
    running.kill();
    assert_eq!(site.pending()[0]["kind"], "unknown_outcome");
    for _ in 0..2 {
        site.expect(3, "run run.yaml");
        assert_eq!(site.pending()[0]["kind"], "unknown_outcome");
    }
    assert_eq!(site.read("bank/ledger"), "paid\n");
    site
}

#[test]
fn an_effect_that_the_principal_says_happened_is_not_repeated() {
    let site = paid_and_killed();
    assert!(site.pending()[0]["summary"].as_str().unwrap().contains("sh -c echo paid"));
    site.error(2, &format!("approve {}", site.newest()));
    site.expect(0, &format!("answer {} done", site.newest()));
    site.expect(0, "run run.yaml");
    assert_eq!(site.read("bank/ledger"), "paid\n");
}

#[test]
fn an_effect_that_the_principal_says_did_not_happen_is_approved_anew() {
    let site = paid_and_killed();
    site.write("project/quick", "");
    site.expect(0, &format!("answer {} not-done", site.newest()));
    site.expect(3, "run run.yaml");
    site.approve();
    site.expect(0, "run run.yaml");
    assert_eq!(site.read("bank/ledger"), "paid\npaid\n");
}

#[test]
fn a_command_that_stays_in_its_directory_leaves_nothing_and_runs_again_unasked() {
    let step = "exec repo echo once >> log; touch build/started; test -e quick || sleep 600";
    let site = Site::with_bank(&order("a", &[step]));
    site.edit("writable: [../bank]", "cache: [build]");
    let running = site.start("run run.yaml");
    until(|| site.has("project/build/started"));
    running.kill();
    assert_eq!((site.pending().len(), site.has("project/log")), (0, false));
    site.write("project/quick", "");
    site.expect(0, "run run.yaml");
    assert_eq!(site.read("project/log"), "once\n");
}

#[test]
fn a_question_survives_the_kill_of_the_run_that_asked_it() {
    let site = Site::new(&order("a", &["delete repo/draft"]));
    let running = site.start("run run.yaml --wait");
    site.await_event("approval_asked", 1);
    running.kill();
    site.approve();
    site.expect(0, "run run.yaml");
    assert_eq!(site.count("approval_asked"), 1);
}
