#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// The next call of whichever agent asks, going by its tools and the results that it has had.
fn next_call(request: &Value) -> Option<(&'static str, Value)> {
    let order = json!({
        "work_order_id": "work", "goal_contract_id": "goal", "assigned_to": "writer",
        "task": "Write.", "success_criteria": ["written"],
    });
    let script = if request["tools"].to_string().contains("open_goal") {
        vec![
            ("record_intent", json!({"intent_id": "intent", "principal_statement": "Write."})),
            ("open_goal", json!({"goal_contract_id": "goal", "intent_id": "intent", "goal": "A."})),
            ("delegate", json!({"order": order})),
            ("wait", json!({"id": "work"})),
        ]
    } else {
        vec![("write_file", json!({"path": "a.md", "content": "alpha"}))]
    };
    let messages = request["messages"].as_array().unwrap();
    script.into_iter().nth(messages.iter().filter(|it| it["role"] == "tool").count())
}

fn answer(nth: usize, mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let head = (&mut reader).lines().map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let request = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    let (message, reason) = match next_call(&request) {
        Some((name, arguments)) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call =
                json!({"id": format!("call_{nth}"), "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"role": "assistant", "content": "All done."}), "stop"),
    };
    let body = json!({
        "id": "reply", "object": "chat.completion", "created": 0, "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
    })
    .to_string();
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/json";
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
}

#[test]
fn the_program_works_against_an_openai_compatible_endpoint() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        listener.incoming().enumerate().for_each(|(nth, stream)| answer(nth, stream.unwrap()));
    });
    let folder = tempfile::tempdir().unwrap();
    let mut program = Command::new(env!("CARGO_BIN_EXE_model-steward"));
    program.args(["mock", ".", "Write."]).current_dir(&folder).stdin(Stdio::null()).env_clear();
    let ran = program.env("OPENAI_BASE_URL", url).env("OPENAI_API_KEY", "none").output().unwrap();

    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && said.starts_with("All done."), "{ran:?}");
    assert!(said.contains("42"), "the writer's two calls are charged: {said}");
    assert_eq!(std::fs::read_to_string(folder.path().join("a.md")).unwrap(), "alpha");
}
