//! `validate`, `authority`, and what reaches a terminal.

use serde_json::{Value, json};

use crate::support::{Running, Site, assert_has, order};

fn grants() -> Site {
    let site = Site::empty();
    site.write(
        "lead",
        "authority_grant_id: lead\nallowed_actions: [read, write]\ndelegation_depth: 1\n\
         expires_at: 2100-01-01T00:00:00Z\nrules:\n- {confirm: write, resources: ci}\n\
         - {allow: buy, where: {amount: {max: 9}}}\n",
    );
    site.write(
        "reader",
        "authority_grant_id: reader\nallowed_actions: read\nresource_scope: repo\n",
    );
    site.write("greedy", "authority_grant_id: greedy\nallowed_actions: delete\n");
    site
}

#[test]
fn check_exits_by_its_verdict() {
    let site = grants();
    for (arguments, exit, verdict) in [
        ("--action write --resource repo/a", 0, "allow"),
        ("--action write --resource repo/a --resource repo/ci/a", 3, "confirm"),
        ("reader --action write --resource repo/a", 1, "deny"),
        ("--action buy --resource shop --param amount=9", 0, "allow"),
        ("--action buy --resource shop --param amount=nine", 1, "deny"),
        ("--action read --resource repo --at 2100-01-01T00:00:00Z", 1, "deny"),
    ] {
        assert_eq!(
            site.json(exit, &format!("authority check lead {arguments}"))["verdict"],
            verdict
        );
    }
}

#[test]
fn check_judges_a_file_of_requests_line_by_line() {
    let site = grants();
    let request = |resource: Value| json!({"action": "write", "resource": resource});
    let [a, b, c] = [json!("repo/a"), json!(["repo/a", "repo/ci"]), json!([])].map(request);
    site.write("requests", &format!("\u{feff}{a}\r\n\r\n{b}\r\n{c}"));
    let out = site.expect(0, "authority check lead --requests requests --json").out;
    let verdicts =
        out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["verdict"].clone());
    assert_eq!(verdicts.collect::<Vec<_>>(), ["allow", "confirm", "deny"]);
    site.write("requests", &format!("{a}\n{{\"action\": \"read\"}}\n"));
    assert_has(&site.error(2, "authority check lead --requests requests"), &["requests: line 2"]);
}

#[test]
fn compare_and_derive_give_witnesses() {
    let site = grants();
    let comparison = site.json(0, "authority compare greedy reader");
    assert_eq!(comparison["relation"], "incomparable");
    assert_eq!(comparison["broader_at"]["action"], "delete");
    assert_eq!(comparison["narrower_at"]["action"], "read");
    assert_eq!(site.json(0, "authority derive lead reader")["expires_at"], "2100-01-01T00:00:00Z");
    assert_eq!(site.json(1, "authority derive lead greedy")["witness"]["action"], "delete");
}

#[test]
fn validate_gives_a_normal_form_that_reads_back_the_same() {
    let site = Site::new(&order("a", &[]));
    let form = site.json(0, "validate run.yaml");
    assert_eq!(form.as_array().unwrap().len(), 6);
    site.write("run.json", &form.to_string());
    assert_eq!(site.json(0, "validate run.json"), form);
    assert!(!site.has("store"));
}

#[test]
fn validate_refuses_what_no_store_could_mend_and_warns_of_the_rest() {
    for (work, exit, cause) in [
        (
            "---\nauthority_grant_id: g\nresource_scope: ['repo/?']\n".to_owned(),
            2,
            "resource_scope",
        ),
        ("---\nauthority_grant_id: g\ndelegation_depth: 7\n".to_owned(), 2, "delegation_depth"),
        (order("a", &[]) + "dependencies: a\n", 2, "circle"),
        (order("a", &[]).replace("to: worker", "to: wroker"), 0, "wroker"),
    ] {
        assert_has(&Site::new(&work).expect(exit, "validate run.yaml").err, &["line 23", cause]);
    }
    Site::empty().error(2, "validate missing.yaml");
}

#[test]
fn a_participants_text_never_reaches_a_terminal_as_control_sequences() {
    let hostile = "\u{1b}[2J\u{9b}31m\u{202e}\u{7f}\u{e0041}\r";
    let site = Site::new(&order("a", &["say TEXT"]));
    site.append(&order("b", &["exec repo TEXT"]));
    site.write(
        "run.yaml",
        &site.read("run.yaml").replace("TEXT", r"\e[2J\x9b31m\u202e\x7f\U000e0041\r"),
    );
    for (exit, line) in [
        (3, "run run.yaml"),
        (0, "status"),
        (0, "pending"),
        (0, "log"),
        (0, "why a"),
        (0, "show a"),
        (0, "validate run.yaml"),
    ] {
        for format in ["", "--json"] {
            // Without colour, escape sequences would be stripped whoever wrote them.
            let mut command = site.command(&format!("{line} {format}"));
            let out = Running::of(command.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"))
                .expect(exit)
                .out;
            let raw = ["\u{1b}[2J", "\u{9b}", "\u{202e}", "\u{7f}", "\u{e0041}", "\r"];
            assert!(!raw.iter().any(|it| out.contains(it)), "{line} {format}: {out:?}");
        }
    }
    assert_eq!(site.json(0, "status")["completed"][0]["results"][0]["claims"][1], hostile);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_status() {
    let site = Site::parked();
    for (exit, line) in [(0, "log"), (0, "status"), (0, "completions bash"), (1, "export")] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Running::of(site.command(line).stdout(writer)).expect(exit).err, "");
    }
}

#[test]
fn a_pasted_file_reads_the_same_or_gets_its_cause() {
    let site = grants();
    let (text, form) = (site.read("lead"), site.json(0, "validate lead"));
    site.write("lead", &text.replace("00:00:00Z", "01:00:00+0100").replace('\n', "\r\n"));
    assert_eq!(site.json(0, "validate lead"), form);
    for (pasted, cause) in
        [(format!("```yaml\n{text}```\n"), "code fence"), (text.replace(": ", ":\u{a0}"), "U+00A0")]
    {
        site.write("lead", &pasted);
        assert_has(&site.error(2, "validate lead"), &["line 1", cause]);
    }
}

#[test]
fn why_never_says_that_something_on_record_is_not() {
    let site = Site::parked();
    assert_has(&site.expect(0, "why intent").out, &["Tidy up."]);
    assert_has(&site.error(1, "why repo"), &["steward show repo"]);
    assert_has(&site.error(1, "why nothing"), &["on record"]);
}
