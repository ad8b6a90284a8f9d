//! A run file that comes back changed.

use crate::support::{Site, assert_has, granted, order};

#[test]
fn a_change_that_matters_holds_the_whole_file_until_it_is_approved() {
    let site = Site::parked();
    site.write("other/draft", "");
    let original = site.read("run.yaml") + &order("new", &["write repo/new x"]);
    let command = "command: [python3, worker.py]";
    for (from, to, shown) in [
        ("list, write]", "list, write, publish]", "publish on"),
        ("[write, delete]", "[write, delete, read]", "read on repo"),
        ("[write, delete]", "[write, delete, publish]", "beyond the standing policy"),
        ("work_policy", "action_classes: {write: [publish]}\nwork_policy", "publish on"),
        ("lease: 10m", "lease: 10m, exclusive_writes: false", "exclusive_writes"),
        ("path: project", "path: other", "/other"),
        (command, "command: [python3, -u, worker.py]", "-u"),
        (command, &format!("{command}\nnetwork: true"), "network"),
        (command, &format!("{command}\nconfinement: none"), "confinement"),
        (command, &format!("{command}\nenv: [HOME]"), "HOME"),
        (command, &format!("{command}\ncredentials: {{KEY: KEY}}"), "credentials.KEY"),
        (command, &format!("{command}\nwritable: [other]"), "writable"),
        ("authority_grant_id: auth-a\n---", "---", "its authority: gives more"),
    ] {
        site.write("run.yaml", &original);
        site.edit(from, to);
        assert_has(&site.expect(3, "run run.yaml").err, &[shown]);
        assert_has(&site.expect(0, "pending").out, &[shown]);
        assert_eq!(site.pending().len(), 2, "each version takes the place of the last");
    }
    assert_eq!((site.count("order_issued"), site.count("attempt_started")), (1, 1));
    site.approve();
    site.expect(3, "run run.yaml");
    assert!(site.has("project/new"));
    site.expect(0, "verify");
}

#[test]
fn an_approval_is_for_that_content_and_one_use() {
    let site = Site::new("");
    let (narrow, broad) = ("list, write]", "list, write, publish]");
    site.expect(0, "run run.yaml");
    site.edit(narrow, broad);
    site.expect(3, "run run.yaml");
    site.approve();
    site.edit("It is tidy.", "It is neat.");
    site.expect(3, "run run.yaml");
    site.approve();
    site.expect(0, "run run.yaml");
    site.edit(broad, narrow);
    site.expect(0, "run run.yaml");
    site.edit(narrow, broad);
    site.expect(3, "run run.yaml");
    site.expect(0, &format!("reject {}", site.newest()));
    assert_has(&site.error(1, "run run.yaml"), &["rejected"]);
    site.expect(3, "run run.yaml --ask-again");
}

#[test]
fn wait_stays_for_the_approval_of_a_change() {
    let site = Site::new("");
    site.expect(0, "run run.yaml");
    site.edit("list, write]", "list, write, publish]");
    site.append(&order("a", &["write repo/a x"]));
    let running = site.start("run run.yaml --wait");
    site.await_event("approval_asked", 1);
    site.approve();
    running.expect(0);
    assert!(site.has("project/a"));
}

#[test]
fn narrowing_a_grant_binds_at_once_the_grants_below_it_and_an_approved_action() {
    let site = Site::new(&granted("a", "delete", &["delete repo/draft"]));
    site.append("derived_from: top\n---\nauthority_grant_id: top\nallowed_actions: delete\ndelegation_depth: 1\n");
    site.expect(3, "run run.yaml");
    site.approve();
    site.append("rules: [{forbid: delete, resources: draft}]\n");
    assert_has(&site.expect(1, "run run.yaml").err, &["top: gives less"]);
    assert!(site.has("project/draft"));
    site.expect(0, "verify");
}

#[test]
fn a_class_that_broadens_only_a_grant_waits() {
    let site = Site::new(&granted("a", "chores", &["delete repo/draft"]));
    site.edit("list, write]", "list, write, chores]");
    site.edit("work_policy", "action_classes: {chores: [delete]}\nwork_policy");
    site.expect(3, "run run.yaml");
    site.edit("chores: [delete]", "chores: [delete, write]");
    assert_has(&site.expect(3, "run run.yaml").err, &["auth-a: gives more, such as write"]);
    assert_eq!(site.pending()[1]["subject"]["kind"], "file");
}

#[test]
fn raising_risk_applies_to_unfinished_orders_and_lowering_it_waits() {
    let site = Site::parked();
    site.approve();
    site.edit("It is tidy.", "It is tidy.\nrisk_level: high");
    site.expect(3, "run run.yaml");
    assert_eq!(site.pending()[0]["kind"], "verification");
    site.edit("risk_level: high", "risk_level: low");
    site.expect(3, "run run.yaml");
    assert_eq!(site.pending()[1]["subject"]["changes"][0]["fields"][0]["name"], "risk_level");
}

#[test]
fn the_same_text_in_another_folder_is_a_change_and_voids_what_was_approved() {
    let site = Site::parked();
    site.approve();
    for name in ["run.yaml", "worker.py", "project/draft"] {
        site.write(&format!("copy/{name}"), &site.read(name));
    }
    assert_has(&site.expect(3, "run copy/run.yaml").err, &["path: ", "folder: "]);
    site.approve();
    site.expect(3, "run copy/run.yaml");
    assert!(site.has("copy/project/draft"));
    site.approve();
    site.expect(0, "run copy/run.yaml");
    assert!(site.has("project/draft") && !site.has("copy/project/draft"));
}

#[test]
fn an_unfinished_order_is_amended_and_a_finished_one_never_runs_again() {
    let site = Site::parked();
    site.edit("delete repo/draft", "write repo/first x");
    site.expect(0, "run run.yaml");
    assert!(site.has("project/first") && site.pending().is_empty());
    site.edit("repo/first", "repo/second");
    assert_has(&site.expect(0, "run run.yaml").err, &["a has changed, to no effect"]);
    assert!(!site.has("project/second"));
    site.expect(0, "verify");
}

#[test]
fn amended_dependencies_are_waited_for_and_cannot_close_a_circle() {
    let site =
        Site::new(&(order("a", &["delete repo/draft"]) + &order("b", &[]) + "dependencies: [a]\n"));
    site.expect(3, "run run.yaml");
    site.write("circle.yaml", &(order("a", &["delete repo/draft"]) + "dependencies: [b]\n"));
    assert_has(&site.error(2, "run circle.yaml"), &["depends on it"]);
    site.edit("dependencies: [a]\n", "");
    site.edit("task: Do a.", "task: Do a.\ndependencies: [b]");
    site.expect(3, "run run.yaml");
    site.approve();
    assert_eq!(site.json(3, "run run.yaml")["completed"][0]["work_order_id"], "b");
    site.approve();
    site.expect(0, "run run.yaml");
    site.expect(0, "verify");
}

#[test]
fn an_order_takes_its_grant_to_another_participant_once_that_is_approved() {
    let site = Site::parked();
    site.edit("assigned_to: worker", "assigned_to: second");
    site.append("---\nparticipant_id: second\ncommand: [python3, worker.py]\n");
    for _change_then_deletion in 0..2 {
        site.expect(3, "run run.yaml");
        site.approve();
    }
    assert_eq!(site.json(0, "run run.yaml")["completed"][0]["assigned_to"], "second");
    site.expect(0, "verify");
}

#[test]
fn a_proposed_grant_that_is_cut_down_to_the_policy_needs_no_approval() {
    let site = Site::new(&granted("a", "write, publish", &["write repo/a x"]));
    site.expect(3, "run run.yaml");
    site.edit("[write, publish]", "[write]");
    site.expect(0, "run run.yaml");
    assert!(site.has("project/a"));
}

#[test]
fn broadening_an_ended_grant_is_asked_once_and_rewrites_nothing() {
    let site = Site::new(&granted("a", "write", &[]));
    site.expect(0, "run run.yaml");
    site.edit("[write]", "[write, read]");
    site.expect(3, "run run.yaml");
    site.approve();
    site.expect(0, "run run.yaml");
    site.expect(0, "run run.yaml");
    assert_eq!(site.json(0, "show auth-a")["allowed_actions"], serde_json::json!(["write"]));
}

#[test]
fn an_intents_words_are_never_rewritten() {
    let site = Site::parked();
    let records = site.records();
    site.edit("Tidy up.", "Delete it all.");
    site.edit("list, write]", "list]");
    assert_has(&site.error(2, "run run.yaml"), &["line 16", "new intent_id"]);
    assert_eq!(site.records(), records);
}

#[test]
fn what_is_revoked_stays_revoked_when_the_file_changes() {
    for (id, from, to, exit) in [
        ("auth-a", "[write, delete]", "[delete]", 1),
        ("worker", "worker.py]", "worker.py, x]", 1),
        ("standing-policy", "lease: 10m", "lease: 9m", 1),
        ("standing-policy", "list, write]", "write]", 3),
    ] {
        let site = Site::parked();
        site.expect(0, &format!("revoke {id}"));
        site.edit(from, to);
        site.expect(exit, "run run.yaml");
        site.write("more.yaml", &(order("b", &[]) + "authority_grant_id: auth-a\n"));
        site.error(1, "run more.yaml");
        assert_eq!(site.count("attempt_started"), 1, "{id}");
    }
}

#[test]
fn a_raised_budget_waits_and_is_drawn_from_what_is_left() {
    let site = Site::new(&granted("a", "write, delete", &["delete repo/draft", "write repo/a x"]));
    site.append("budget: {calls: 1}\n");
    site.edit("  always_confirm", "  budget: {calls: 3}\n  always_confirm");
    site.append(&(order("b", &["delete repo/other"]) + "budget: {calls: 1}\n"));
    site.expect(3, "run run.yaml");
    site.approve();
    site.edit("{calls: 1}", "{calls: 3}");
    assert_has(&site.error(2, "run run.yaml"), &["takes 2 of calls", "1 left"]);
    site.edit("[repo]\nbudget: {calls: 3}", "[repo]\nbudget: {calls: 2}");
    assert_has(&site.expect(3, "run run.yaml").err, &["budget calls: from 1 to 2"]);
    for _ in site.pending() {
        site.approve();
    }
    site.expect(1, "run run.yaml");
    assert!(site.has("project/a"));
    site.expect(0, "verify");
}

#[test]
fn a_run_that_waits_gives_way_to_a_newer_version_of_its_file() {
    let site = Site::new("");
    site.expect(0, "run run.yaml");
    site.edit("list, write]", "list, write, publish]");
    let running = site.start("run run.yaml --wait");
    site.await_event("approval_asked", 1);
    site.edit("publish]", "purchase]");
    site.expect(3, "run run.yaml");
    assert_has(&running.expect(1).err, &["edited"]);
    assert_eq!(site.pending()[0]["subject"]["changes"][0]["witness"]["action"], "purchase");
}
