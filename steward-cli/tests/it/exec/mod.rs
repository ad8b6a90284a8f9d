//! `exec`.

mod authority;
mod streams;

use std::process::Command;

use crate::support::{Ran, Running, SETTING, Site, assert_has, assert_lacks};

/// Commands may change the project, but deleting needs approval and `.env` is out of bounds.
const POLICY: &str = "\
authority_grant_id: careful
allowed_actions: [exec, read, list, write]
rules:
  - confirm: [delete]
  - forbid: ['*']
    resources: [.env, locked]
";

const CAREFUL: &str = "--policy ../policy.yaml";

/// A site with a project and a policy file, and nothing in its store.
fn site() -> Site {
    let mut site = Site::empty();
    site.store = site.path("store").to_str().unwrap().to_owned();
    site.write("project/draft", "draft\n");
    site.write("policy.yaml", POLICY);
    site
}

impl Site {
    /// `steward`, typed in the project.
    fn typed(&self, line: &str) -> Command {
        let mut command = self.command(line);
        command.current_dir(self.path("project"));
        command
    }

    /// `steward exec` of a script.
    fn script(&self, options: &str, script: &str) -> Command {
        let mut command = self.typed(&format!("exec {options} -- sh -c"));
        command.arg(script);
        command
    }

    #[track_caller]
    fn exec(&self, code: i32, options: &str, script: &str) -> Ran {
        Running::of(&mut self.script(options, script)).expect(code)
    }

    #[track_caller]
    fn here(&self, code: i32, line: &str) -> Ran {
        Running::of(&mut self.typed(line)).expect(code)
    }
}

/// The first id of this kind in a message.
#[track_caller]
fn id_in<'a>(text: &'a str, kind: &str) -> &'a str {
    text.split([' ', ':', '`']).find(|word| word.starts_with(kind)).unwrap()
}

#[test]
fn with_no_setup_a_command_is_recorded_and_can_be_undone() {
    let site = site();
    let ran = site.exec(0, "", "echo new > made; rm draft");
    assert_has(&ran.err, &["write project/made", "delete project/draft", "`steward undo act-"]);
    assert_eq!((ran.err.lines().count(), site.read("project/made")), (1, "new\n".into()));
    let why = site.here(0, &format!("why {}", id_in(&ran.err, "act-"))).out;
    assert_has(&why, &["steward exec", "effect: delete project/draft"]);
    assert_has(&site.here(0, "log").out, &["effects_permitted"]);

    assert_eq!(site.exec(0, "", "cat made").err, "");
    site.here(0, "undo");
    assert_eq!((site.read("project/draft"), site.has("project/made")), ("draft\n".into(), false));
    site.here(0, "verify");
}

#[test]
fn the_project_is_the_work_tree_and_the_command_starts_in_the_current_folder() {
    let site = site();
    site.write("project/src/a", "");
    site.write("beside", "private");
    let git = Command::new("git").args(["init", "-q"]).current_dir(site.path("project")).status();
    assert!(git.unwrap().success());
    let mut command = site.script("", "cat ../draft > copy; git add copy; ! cat ../../beside");
    let ran = Running::of(command.current_dir(site.path("project/src"))).expect(0);
    assert_lacks(&ran.out, &["private"]);
    assert_eq!(site.read("project/src/copy"), "draft\n");
    assert_eq!(site.exec(0, "", "git ls-files").out, "src/copy\n");
    site.here(0, "undo");
    assert_eq!(site.exec(0, "", "git ls-files; ls src").out, "a\n");
}

#[test]
fn no_undo_is_promised_for_what_was_too_large_to_keep() {
    let site = site();
    site.write("project/big", &"x".repeat(40 << 20));
    let told = site.exec(0, "", "rm big").err;
    assert_has(&told, &["cannot be undone", "delete project/big"]);
    assert_lacks(&told, &["steward undo"]);
    assert_has(&site.here(1, "undo").out, &["not undone"]);
}

#[test]
fn the_home_directory_is_no_project() {
    let site = site();
    let ran = Running::of(site.script("", "touch made").env("HOME", site.path("project")));
    assert_has(&ran.expect(125).err, &["all your files", "--policy"]);
    assert!(!site.has("project/made") && !site.has("store"));
}

#[test]
fn the_exit_status_is_the_commands_or_one_that_commands_hardly_use() {
    let site = site();
    site.exec(3, "", "echo kept > made; exit 3");
    assert_eq!(site.read("project/made"), "kept\n");
    site.exec(128 + 9, "", "kill -9 $$");
    assert_has(&site.exec(124, "--timeout 1", "sleep 600").err, &["timed out"]);
    assert_has(&site.here(127, "exec -- no-such-program").err, &["no-such-program"]);
    site.exec(125, "--policy missing.yaml", "true");
    site.exec(125, "--json", "true");
    assert_lacks(&site.here(0, "status").out, &["in progress"]);
}

#[test]
fn a_folders_relationship_is_picked_only_there_and_never_for_other_work() {
    let site = site();
    site.exec(0, "", "touch made");
    assert_has(&site.error(1, "log"), &["holds no relationship"]);
    assert_has(&site.here(1, "mcp").err, &["holds no relationship"]);

    let elsewhere = SETTING.replace("path: project", "path: .");
    site.write("other/run.yaml", &elsewhere);
    site.expect(0, "run other/run.yaml");
    assert_has(&site.expect(0, "status").out, &["It is tidy"]);
    assert_has(&site.here(0, "status").out, &["touch made"]);

    site.write("run.yaml", &SETTING.replace("id: rel", "id: second"));
    site.expect(0, "run run.yaml");
    assert_has(&site.here(2, "undo").err, &["--relationship", "exec:project-", "second"]);
    let told = site.exec(0, "", "touch more").err;
    site.here(0, told.split('`').nth(1).unwrap().strip_prefix("steward").unwrap());
    assert!(site.has("project/made") && !site.has("project/more"));
}

#[test]
fn any_subcommand_finishes_changes_that_a_kill_left_half_applied() {
    let (site, files) = (site(), 1000..2500);
    files.clone().for_each(|n| site.write(&format!("project/d/{n}"), "old"));
    let mut running = Running::of(&mut site.script("", "for f in d/*; do printf new > $f; done"));
    while site.read("project/d/1000") == "old" && running.child().try_wait().unwrap().is_none() {}
    running.child().kill().unwrap();
    running.child().wait().unwrap();
    let all_are = |text| files.clone().all(|n| site.read(&format!("project/d/{n}")) == text);
    assert_has(&site.here(0, "pending").out, &["nothing waits"]);
    assert!(all_are("new") && !site.has("project/.steward-draft-commands"));
    site.here(0, "undo");
    assert!(all_are("old"));
}

#[test]
fn a_build_folder_is_a_cache_unless_git_tracks_it() {
    let site = site();
    ["Cargo.toml", "target/kept"]
        .into_iter()
        .for_each(|it| site.write(&format!("project/{it}"), ""));
    assert_eq!(site.exec(0, "", "echo 1 > target/kept").err, "");
    site.exec(0, "", "git init -q && git add .");
    assert_has(&site.exec(0, "", "echo 2 > target/kept").err, &["write project/target/kept"]);
}
