//! `steward mcp`, between the official Python client and the official filesystem server.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const MODES: [(&str, &str); 2] = [("auto", "2026-07-28"), ("legacy", "2025-11-25")];

fn installed(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/mcp");
    root.canonicalize().expect("run `.ci/mcp install` first").join(path)
}

/// `files` is served by `server`, and the order `job` of `client` may do `actions` in `files/notes`.
fn site(server: &Path, actions: &str) -> Site {
    let site = Site::new(&format!(
        "---\nresource_id: files\nkind: mcp\nmapping: filesystem\npath: served\n\
         command: [{server:?}, served]\n---\nparticipant_id: client\n---\n\
         work_order_id: job\ngoal_contract_id: goal\nassigned_to: client\ntask: Sort the notes.\n\
         success_criteria: [done]\nauthority_grant_id: auth\n---\n\
         authority_grant_id: auth\nallowed_actions: [{actions}]\nresource_scope: [files/notes]\n"
    ));
    site.write("served/notes/a.md", "alpha");
    site.write("served/other.md", "other");
    site
}

fn served(actions: &str) -> Site {
    site(&installed("filesystem/node_modules/.bin/mcp-server-filesystem"), actions)
}

fn session(site: &Site, options: &str, mode: &str, steps: Value) -> String {
    let steward = site.command(&format!("mcp run.yaml {options}"));
    let words = [steward.get_program()].into_iter().chain(steward.get_args());
    let words: Vec<_> = words.map(|word| word.to_str().unwrap()).collect();
    let plan = json!({"command": words, "mode": mode, "steps": steps}).to_string();
    let mut client = Command::new(installed("client/bin/python"));
    client.args(["-c", include_str!("mcp_client.py"), &plan]).current_dir(site.path(""));
    let ran = Ran::from(client.env("STEWARD_STORE", &site.store).output().unwrap());
    assert_eq!(ran.code, Some(0), "{}\n{}", ran.out, ran.err);
    ran.out
}

fn moving() -> Value {
    json!(["move_file", {"source": "notes/a.md", "destination": "notes/b.md"}])
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_client_of_either_era_works_as_a_participant() {
    for (mode, revision) in MODES {
        let site = served("read, list");
        let steps = json!([
            "list",
            ["assignment", {}],
            ["read_text_file", {"path": "notes/a.md"}],
            ["read_text_file", {"path": "other.md"}],
            ["write_file", {"path": "notes/a.md", "content": ""}],
            ["report", {"status": "completed", "claims": ["Sorted."]}],
        ]);
        let out = session(&site, "--as client", mode, steps);
        let read = "read_text_file ok: [\"alpha\", \"evidence: act-";
        let denied = ["read_text_file error: [\"denied: ", "write_file error: [\"denied: "];
        assert_has(
            &out,
            &[revision, " search_files", "Sort the notes.", read, denied[0], denied[1]],
        );
        assert!(!out.contains(" write_file") && !out.contains("roots"), "{out}");
        assert_eq!(site.json(0, "status")["completed"][0]["work_order_id"], "job");
        site.expect(0, "verify");
    }
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn an_approval_waits_for_the_command_even_across_a_restart_of_the_client() {
    let site = served("read, write, delete");
    let out = session(&site, "--order job --patience 0", "auto", json!([moving()]));
    assert!(out.contains("not done yet") && !out.contains("prompted"), "{out}");
    assert!(site.has("served/notes/a.md"));
    assert_has(&site.expect(3, "mcp --order job").err, &["job cannot start yet"]);
    site.approve();

    let back = json!(["move_file", {"source": "notes/b.md", "destination": "notes/c.md"}]);
    let steps = json!([moving(), back, "approve", back]);
    let out = session(&site, "--order job --patience 0", "auto", steps);
    assert_eq!(out.matches("move_file ok").count(), 2, "{out}");
    assert!(site.has("served/notes/c.md"));
    assert_eq!(site.count("refused"), 0);
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_trusted_prompt_approves_in_either_era() {
    for (mode, revision) in MODES {
        let site = served("read, write, delete");
        let out = session(&site, "--as client --trust-prompts", mode, json!([moving()]));
        assert_has(&out, &[revision, "prompted: \"Approve ", "files/notes/b.md", "move_file ok"]);
        assert_eq!(out.matches("prompted").count(), 1);
    }
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_client_plays_the_steward_of_a_command_participant() {
    for (mode, _) in MODES {
        let site = Site::new("");
        site.write("project/draft", "draft");
        let order = json!({
            "work_order_id": "a", "goal_contract_id": "goal", "assigned_to": "worker", "task": "Go.",
            "success_criteria": ["gone"], "context_refs": ["delete repo/draft"],
        });
        let wait = json!(["wait", {"id": "a"}]);
        let steps = json!(["list", ["delegate", {"order": order}], wait, wait]);
        let out = session(&site, "--trust-prompts", mode, steps);
        assert_has(&out, &["decisions_needed", "prompted: \"Approve ", "completed"]);
        assert!(!site.has("project/draft") && !out.contains(" approve "), "{out}");
    }
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_command_participant_reaches_a_server_under_run() {
    let site = served("write");
    let act = json!({"act": {
        "action": "write_file", "resource": "files", "params": {"path": "notes/new.md", "content": "new"},
    }});
    let result = json!({"result": {"status": "completed", "claims": ["Written."]}});
    site.write(
        "talk.sh",
        &format!("read -r order\necho '{act}'\nread -r reply\necho '{result}'\n"),
    );
    site.edit("participant_id: client\n", "participant_id: client\ncommand: [sh, talk.sh]\n");
    site.expect(0, "run run.yaml");
    assert_eq!(site.read("served/notes/new.md"), "new");
}

#[test]
fn what_cannot_be_served_is_said_in_one_line() {
    let site = site(Path::new("server"), "read");
    assert_has(&site.error(1, "mcp run.yaml --as worker"), &["worker has no open order"]);
    assert_has(&site.error(1, "mcp --order absent"), &["absent is no open order"]);
    site.expect(0, "mcp --as client");

    site.edit("mapping: filesystem", "mapping: tools.yaml");
    site.write("tools.yaml", "tools:\n  look: {action: read}\n");
    assert_has(
        &site.error(2, "mcp run.yaml"),
        &["run.yaml: line", "tools.yaml: line 2", "`actions`"],
    );
    site.write("tools.yaml", "tools:\n  look: {actions: read}\n");
    site.expect(3, "mcp run.yaml");
}

#[test]
fn a_client_that_is_bound_to_a_project_gets_its_present_line_with_each_reply() {
    let site = Site::empty();
    site.write("app/README", "");
    site.expect(0, "project open app --path app --autonomy builder");
    let mut server = site.command("mcp").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |id: u32, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let reply = lines.next().unwrap().unwrap();
        if method == "initialize" {
            let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            writeln!(input, "{ready}").unwrap();
        }
        reply
    };
    let info = json!({"name": "test", "version": "1"});
    ask(
        0,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}),
    );
    let mut call = |id, name: &str, arguments: Value| {
        ask(id, "tools/call", json!({"name": name, "arguments": arguments}))
    };
    let replies = [
        call(1, "project_bind", json!({"project": "absent"})),
        call(2, "project_bind", json!({"project": "app"})),
        call(3, "project_open", json!({"project": "app", "autonomy": "planner"})),
        call(4, "portfolio", json!({})),
        call(5, "show", json!({"id": "absent"})),
        call(6, "project_bind", json!({})),
    ];
    drop(input);
    server.wait().unwrap();
    assert_has(&replies[0], &[r#""isError":true"#]);
    assert_has(&replies[1], &["project app: autonomy builder"]);
    for reply in &replies[3..5] {
        assert_has(reply, &["project app: autonomy planner"]);
    }
    assert!(!replies[5].contains("autonomy"), "{}", replies[5]);
}
