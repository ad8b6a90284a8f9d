use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Ran, SETTING, Site, assert_has, order, until};

/// Runs `project open app` with these options and checks.
fn open(site: &Site, options: &str, checks: &[&str]) -> Ran {
    let mut command = site.command(&format!("project open app {options}"));
    command.args(checks.iter().flat_map(|check| ["--check", check])).output().unwrap().into()
}

fn opened(allow: &str, checks: &[&str]) -> Site {
    let site = Site::empty();
    site.write("app/README", "");
    let ran = open(&site, &format!("--path app --autonomy builder --allow={allow}"), checks);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    site
}

fn cycle(site: &Site) -> (Value, Value) {
    let mut cycled = site.json(0, "project cycle app");
    (cycled["health"].take(), cycled["measurement"]["checks"].take())
}

fn propose(site: &Site, code: i32) -> Ran {
    site.expect(
        code,
        "project propose app --title Mend --rationale Red --outcome Green --risk low --json",
    )
}

/// Whether a process has this word among its arguments.
fn lives(word: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read(it.path().join("cmdline")));
    lines.into_iter().any(|line| line.split(|byte| *byte == 0).any(|arg| arg == word.as_bytes()))
}

#[test]
fn a_refused_check_does_not_run_and_an_allowed_one_builds_in_the_folder() {
    let site = opened("true", &["mark: touch made", "fine: true"]);
    let (health, checks) = cycle(&site);
    assert_eq!((health, &checks[0]["outcome"]), (json!("unknown"), &json!("not_allowed")));
    assert_eq!(checks[1]["outcome"], "passed");
    assert!(!site.has("app/made"));
    assert_has(&propose(&site, 1).err, &["unknown"]);

    site.expect(0, "project open app --allow touch --allow true");
    assert_eq!(cycle(&site).0, "healthy");
    assert!(site.has("app/made"));
    site.expect(0, "verify");
}

#[test]
fn a_check_changes_nothing_outside_its_folder_or_that_the_policy_forbids() {
    let site = Site::empty();
    site.write("app/ci/job", "");
    site.write("app/src/lib", "");
    let policy = "standing_authority: {rules: [{forbid: write, resources: app/ci}]}";
    site.write(
        "run.yaml",
        &format!("relationship_id: rel\nprincipal_id: me\nsteward_identity: it\n{policy}"),
    );
    site.expect(0, "run run.yaml");
    let checks = ["a: touch ../out", "b: touch ../store/x", "c: touch ci/x", "d: touch src/x"];
    assert_has(&open(&site, "--path app --allow touch", &checks).out, &["withheld", "read, list"]);
    let (health, checks) = cycle(&site);
    let outcomes = [0, 1, 2, 3].map(|at| checks[at]["outcome"].as_str().unwrap());
    assert_eq!(
        (health, outcomes),
        (json!("unknown"), ["failed", "failed", "could_not_run", "passed"])
    );
    assert_has(&checks[2].to_string(), &["write app/ci/x", "forbids"]);
    let made = ["out", "store/x", "app/ci/x", "app/src/x"].map(|name| site.has(name));
    assert_eq!(made, [false, false, false, true]);
}

#[test]
fn a_check_does_not_delete_where_that_is_denied_to_the_project() {
    let site = Site::empty();
    site.write("app/kept", "");
    open(&site, "--path app --allow rm --deny delete", &["clean: rm kept"]);
    assert_has(&cycle(&site).1.to_string(), &["could_not_run", "delete app/kept"]);
    assert!(site.has("app/kept"));
}

#[test]
fn each_way_for_a_check_to_end_is_told_apart() {
    let checks = ["own: ./check", "absolute: /bin/true", "lost: no-such-program", "shot: sh shot"];
    let site = opened("./check,/bin/true,no-such-program,sh", &checks);
    site.write("app/check", "#!/bin/sh\nprintf 'out\\033[2J\\n'; echo err >&2; exit 3\n");
    fs::set_permissions(site.path("app/check"), fs::Permissions::from_mode(0o755)).unwrap();
    site.write("app/shot", "kill -9 $$\n");
    let (_, checks) = cycle(&site);
    let outcomes = [0, 1, 2, 3].map(|at| checks[at]["outcome"].as_str().unwrap());
    assert_eq!(outcomes, ["failed", "passed", "could_not_run", "failed"]);
    assert_eq!(
        (&checks[0]["exit_code"], &checks[0]["evidence"]),
        (&json!(3), &json!("out\x1b[2J\nerr"))
    );
    let shown = site.expect(0, "project status app").out;
    assert!(shown.contains("exit code 3") && !shown.contains('\x1b'), "{shown}");
}

#[test]
fn a_check_that_prints_without_end_or_leaves_a_grandchild_ends_at_its_deadline() {
    let nap = format!("1000.{}1", std::process::id());
    let site = opened("yes,sh", &["flood: yes", "nest: sh nest"]);
    site.write("app/nest", &format!("(sleep {nap} &)\nsleep {nap}\n"));
    site.expect(0, "project open app --timeout 0.5");
    let (health, checks) = cycle(&site);
    assert_eq!(
        [&health, &checks[0]["outcome"], &checks[1]["outcome"]],
        ["unknown", "timed_out", "timed_out"]
    );
    assert!(checks[0]["evidence"].as_str().unwrap().chars().count() <= 400);
    until(|| !lives(&nap));
}

#[test]
fn a_killed_cycle_takes_its_check_with_it_and_blocks_nothing() {
    let nap = format!("1000.{}2", std::process::id());
    let site = opened("sh", &["wait: sh wait"]);
    site.write("app/wait", &format!("sleep {nap}\n"));
    let first = site.start("project cycle app --trigger abc");
    until(|| lives(&nap));
    assert_has(&site.error(1, "project cycle app"), &["already running"]);
    first.kill();
    until(|| !lives(&nap));

    site.write("app/wait", "echo >> runs\n");
    for ran in [true, false] {
        let cycled = site.json(0, "project cycle app --trigger abc");
        assert_eq!((&cycled["ran"], &cycled["health"]), (&json!(ran), &json!("healthy")));
    }
    assert_eq!((site.read("app/runs").len(), site.pending().len()), (1, 0));
}

#[test]
fn freezing_from_another_process_ends_a_running_check() {
    let nap = format!("1000.{}3", std::process::id());
    let site = opened("sleep", &[&format!("wait: sleep {nap}")]);
    let running = site.start("project cycle app");
    until(|| lives(&nap));
    site.expect(0, "project freeze app");
    assert_has(&running.expect(1).err, &["stopped"]);
    until(|| !lives(&nap));
    assert_has(&site.error(1, "project cycle app"), &["frozen"]);
    assert_has(&site.expect(0, "project status").out, &["app", "builder", "unknown", "frozen"]);
}

#[test]
fn a_bad_opening_gets_one_line_and_records_nothing() {
    let site = Site::empty();
    site.write("app/README", "");
    for (options, check, cause) in [
        ("--path app", "t: cargo test | tail", "no shell"),
        ("--path app", "t: sh -c 'exit 1'", "quoting"),
        ("--path app", "cargo test", "name: command"),
        ("--path nowhere", "t: true", "no such file"),
        ("--path app/README", "t: true", "not a directory"),
        ("--path .", "t: true", "keep the store outside"),
        ("", "t: true", "needs a path"),
    ] {
        let ran = open(&site, options, &[check]);
        assert_eq!((ran.code, ran.err.lines().count()), (Some(2), 1), "{ran:?}");
        assert_has(&ran.err, &[cause]);
    }
    assert_eq!(site.json(0, "project status"), json!([]));
}

#[test]
fn a_folder_that_became_a_link_is_not_measured() {
    let site = opened("touch", &["mark: touch made"]);
    fs::rename(site.path("app"), site.path("other")).unwrap();
    symlink("other", site.path("app")).unwrap();
    let (health, checks) = cycle(&site);
    assert_eq!((health, &checks[0]["outcome"]), (json!("unknown"), &json!("could_not_run")));
    assert!(!site.has("other/made"));
}

#[test]
fn an_initiative_is_approved_like_anything_else_and_a_run_file_does_its_work() {
    let site = opened("test", &["!mended: test -f mended"]);
    assert_eq!(cycle(&site).0, "degraded");
    let id = serde_json::from_str::<Value>(&propose(&site, 0).out).unwrap()["id"].take();
    assert_has(&propose(&site, 1).err, &["duplicate"]);
    assert_has(&site.expect(0, "pending").out, &[id.as_str().unwrap(), "Mend", "Red", "Green"]);
    site.approve();

    let initiative = || site.json(0, "project status app")["initiatives"][0].take();
    let goal = format!("goal_contract_id: {}", initiative()["goal_contract_id"]);
    let worker = SETTING.split("---\n").find(|it| it.starts_with("participant_id")).unwrap();
    let work = order("mend", &["write app/mended"]).replace("goal_contract_id: goal", &goal);
    site.write("run.yaml", &format!("{worker}{work}"));
    site.write("worker.py", include_str!("worker.py"));
    site.expect(0, "run run.yaml");
    assert_eq!(initiative()["stage"], "verifying");
    assert_eq!(
        (cycle(&site).0, initiative()["stage"].take()),
        (json!("healthy"), json!("completed"))
    );
    site.expect(0, "verify");
}

#[test]
fn a_project_is_found_in_a_store_of_several_relationships() {
    let site = opened("true", &["fine: true"]);
    site.write("two.yaml", "relationship_id: two\nprincipal_id: p\nsteward_identity: s\n");
    site.expect(0, "run two.yaml");
    assert_eq!(cycle(&site).0, "healthy");
    assert_eq!(site.json(0, "project status")[0]["id"], "app");
    site.expect(0, "project open app --path app --relationship two");
    assert_has(&site.error(2, "project status app"), &["--relationship"]);
}
