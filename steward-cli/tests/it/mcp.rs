//! `steward mcp`, between the official client and servers, or a plain client and a mock server.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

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

/// A client that speaks JSON-RPC line by line. Dropping it kills the command.
struct Client {
    server: Running,
    input: ChildStdin,
    lines: Lines<BufReader<ChildStdout>>,
    last_id: u32,
}

impl Client {
    fn of(site: &Site, line: &str) -> Self {
        Self::able_to(json!({}), site, line)
    }

    fn able_to(capabilities: Value, site: &Site, line: &str) -> Self {
        let mut server = Running::of(site.command(line).stdin(Stdio::piped()));
        let input = server.child().stdin.take().unwrap();
        let lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
        let mut client = Self { server, input, lines, last_id: 0 };
        let info = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": info});
        client.ask("initialize", hello);
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        writeln!(client.input, "{ready}").unwrap();
        client
    }

    fn ask(&mut self, method: &str, params: Value) -> String {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        writeln!(self.input, "{request}").unwrap();
        self.lines.next().unwrap().unwrap()
    }

    fn call(&mut self, name: &str, arguments: Value) -> String {
        self.ask("tools/call", json!({"name": name, "arguments": arguments}))
    }

    fn close(self) {
        drop(self.input);
        self.server.expect(0);
    }
}

/// The order `job` of `client` may also use the directory `repo`, and pay through the server `bank`.
fn with_a_bank() -> Site {
    let site = Site::new(
        "---\nresource_id: bank\nkind: mcp\nmapping: bank.yaml\npath: bank\n\
         command: [python3, bank.py]\n---\nparticipant_id: client\n---\n\
         work_order_id: job\ngoal_contract_id: goal\nassigned_to: client\ntask: Pay.\n\
         success_criteria: [done]\n",
    );
    site.edit(
        "write]\n  always_confirm: [delete, exec]",
        "write, exec, pay]\n  always_confirm: [delete]",
    );
    site.edit("max_attempts: 1", "max_attempts: 3");
    site.write("bank.py", include_str!("mcp_bank.py"));
    site.write("bank/ledger", "");
    site.write(
        "bank.yaml",
        "tools:\n  pay: {actions: pay, arguments: {reason: param}}\n  \
         refund: {actions: pay, arguments: {order_id: param}, key: [order_id]}\n",
    );
    site
}

const JOB: &str = "mcp run.yaml --order job --patience 0";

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
    let mut client = Client::of(&site, "mcp");
    let replies = [
        client.call("project_bind", json!({"project": "absent"})),
        client.call("project_bind", json!({"project": "app"})),
        client.call("project_open", json!({"project": "app", "autonomy": "planner"})),
        client.call("portfolio", json!({})),
        client.call("show", json!({"id": "absent"})),
        client.call("project_bind", json!({})),
    ];
    client.close();
    assert_has(&replies[0], &[r#""isError":true"#]);
    assert_has(&replies[1], &["project app: autonomy builder"]);
    for reply in &replies[3..5] {
        assert_has(reply, &["project app: autonomy planner"]);
    }
    assert!(!replies[5].contains("autonomy"), "{}", replies[5]);
}

#[test]
fn a_trusted_prompt_shows_the_diff_of_a_commands_changes() {
    let site = with_a_bank();
    let line = "mcp run.yaml --order job --trust-prompts";
    let mut client = Client::able_to(json!({"elicitation": {}}), &site, line);
    let params = json!({"program": "sh", "args": ["-c", "echo new > made; rm draft"]});
    let question =
        client.call("act", json!({"action": "exec", "resource": "repo", "params": params}));
    let question: Value = serde_json::from_str(&question).unwrap();
    let shown = question["params"]["message"].as_str().unwrap();
    assert_has(shown, &["Approve ", "\ndelete repo/draft\n", "\n| -draft", "\n| +new"]);
    assert!(!site.has("project/made"));

    let yes = json!({"action": "accept", "content": {"approve": true}});
    writeln!(client.input, "{}", json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}))
        .unwrap();
    assert_has(&client.lines.next().unwrap().unwrap(), &["evidence: act-"]);
    assert!(site.has("project/made") && !site.has("project/draft"));
    client.close();
}

#[test]
fn a_client_that_reconnects_finds_files_and_commands_as_they_are_now() {
    let site = with_a_bank();
    let write =
        |text| json!({"action": "write", "resource": "repo/state", "params": {"content": text}});
    let test = json!({"action": "exec", "resource": "repo", "params": {"program": "grep", "args": ["A", "state"]}});
    let mut client = Client::of(&site, JOB);
    client.call("act", write("A"));
    assert_has(&client.call("act", test.clone()), &[r#"success\":true"#]);
    client.call("act", write("B"));
    client.close();

    let mut client = Client::of(&site, JOB);
    let replies = [client.call("act", test), client.call("act", write("A"))];
    assert_has(&replies[0], &[r#"success\":false"#, "changes already done: 3"]);
    assert!(!replies.concat().contains("from_record"), "{replies:?}");
    assert_eq!(site.read("project/state"), "A");
}

#[test]
fn a_client_that_was_killed_pays_twice_only_if_a_person_says_so() {
    let site = with_a_bank();
    let payments = || site.read("bank/ledger").lines().count();
    let mut client = Client::of(&site, JOB);
    assert_has(&client.call("pay", json!({"reason": "rent"})), &["payment 1"]);
    assert_has(&client.call("refund", json!({"order_id": 1042})), &["payment 2"]);
    drop(client);

    let mut client = Client::of(&site, JOB);
    let equal = client.call("pay", json!({"reason": "rent"}));
    assert_has(&equal, &["payment 1", r#""steward/from_record":"repeated""#, "from the record"]);
    assert_has(&client.call("refund", json!({"order_id": "1042"})), &["used its key", "payment 2"]);
    assert_has(&client.call("pay", json!({"reason": "the rent"})), &["not done yet"]);
    client.close();
    let id = site.newest();
    site.expect(0, &format!("answer {id} new"));
    assert_eq!(payments(), 2);

    let mut client = Client::of(&site, JOB);
    assert_has(&client.call("assignment", json!({})), &[&id, "already_done"]);
    assert_has(&client.call("carry_out", json!({"approval": id})), &["payment 3"]);
    client.close();
    assert_eq!(payments(), 3);
    site.expect(0, "verify");
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_trusted_prompt_settles_a_possible_repeat_in_either_era() {
    for (mode, _) in MODES {
        let site = with_a_bank();
        session(&site, "--as client", mode, json!([["pay", {"reason": "rent"}]]));
        let steps = json!(["list", ["pay", {"reason": "the rent"}]]);
        let out = session(&site, "--as client --trust-prompts", mode, steps);
        let beside = r#"reason: earlier \"rent\", now \"the rent\""#;
        assert_has(&out, &[beside, "pay ok: [\"payment 1\", \"This answer is from the record"]);
        assert_eq!(site.read("bank/ledger").lines().count(), 1);
    }
}

#[test]
#[ignore = "needs the official MCP servers and client: run .ci/mcp"]
fn a_write_after_a_reconnect_is_live_and_leaves_a_persons_edit_alone() {
    let site = served("read, write");
    let write = |text| json!(["write_file", {"path": "notes/a.md", "content": text}]);
    let read = json!(["read_text_file", {"path": "notes/a.md"}]);
    session(&site, "--as client", "auto", json!([read, write("A"), write("B")]));
    session(&site, "--as client", "auto", json!([write("A")]));
    assert_eq!(site.read("served/notes/a.md"), "A");

    site.write("served/notes/a.md", "by a person");
    let out = session(&site, "--as client", "auto", json!([write("C")]));
    assert_has(&out, &["write_file error: [\"failed: conflict: files/notes/a.md"]);
    assert_eq!(site.read("served/notes/a.md"), "by a person");
}
