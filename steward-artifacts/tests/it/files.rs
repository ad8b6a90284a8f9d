//! Files as people type and save them.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;
use steward_artifacts::*;

use crate::{EXAMPLES, read, refusal};

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let clean = format!(
        "{EXAMPLES}---\nintent_id: i\nprincipal_statement: |\n  é\n  b\nassumptions: 1.10\n"
    );
    for saved in [
        format!("\u{feff}{clean}"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n---\n# nothing\n---\n{clean}...\n---\n"),
        clean.replace("---\n", "--- # next\n\n---\n"),
        clean.replace("---\n", "---\n\u{feff}"),
        clean.replace("status: in_progress", "status: In-Progress"),
        clean.replace("network: true", "network: True"),
        clean.trim_end().to_owned(),
    ] {
        assert_eq!(read(&saved), read(&clean));
    }
    assert_eq!(read("# nothing yet\n"), []);
}

#[test]
fn a_json_list_of_normal_forms_reads_back() {
    let artifacts = read(EXAMPLES);
    let forms: Vec<_> = artifacts.iter().map(Artifact::normal_form).collect();
    let pretty = serde_json::to_string_pretty(&forms).unwrap();
    assert_eq!(read(&serde_json::to_string(&forms).unwrap()), artifacts);
    assert_eq!(read(&pretty), artifacts);
    assert_eq!(read(&pretty.replace("\n  ", "\n\t")), artifacts);
}

#[test]
fn json_may_escape_a_character_as_a_surrogate_pair() {
    let read = read(r#"{"intent_id":"i","principal_statement":"\ud83d\ude00\/"}"#);
    assert_eq!(read, [IntentRecord::new("i", "😀/").unwrap().into()]);
}

#[test]
fn an_artifact_knows_its_first_line() {
    let text = b"# cards\nparticipant_id: a\n---\n\n- participant_id: b\n- participant_id: c\n";
    let lines: Vec<_> = read_artifacts(text).unwrap().iter().map(|it| it.line).collect();
    assert_eq!(lines, [2, 5, 6]);
}

#[test]
fn a_number_or_date_typed_for_a_text_stays_as_typed() {
    for typed in [
        "5",
        "1.10",
        "007",
        "0x1F",
        "1_000",
        "+3",
        "1e3",
        "123e4567",
        ".inf",
        "2024-05-06",
        "true",
        "no",
        "123456789012345678901234567890123456789012",
    ] {
        let text = format!(
            "# é\nparticipant_id: 12\ncommand: [&n {typed}, *n]\ntools: {typed} # one\nlatency_class: {typed}"
        );
        let mut card = ParticipantCard::new("12").unwrap();
        card.command = vec![typed.into(); 2];
        card.tools = vec![typed.into()];
        card.latency_class = Some(typed.into());
        assert_eq!(read(&text), [card.into()]);
    }
}

#[test]
fn a_fault_is_one_line_with_its_place_and_cause() {
    let order = "work_order_id: w\ngoal_contract_id: g\ntask: t\n";
    for (rest, message) in [
        (
            "status: asigned",
            "line 4, column 9: in `status`: unknown order status `asigned`; did you mean `assigned`?",
        ),
        (
            "dependancies: [a]",
            "line 4, column 1: unknown key `dependancies`; did you mean `dependencies`?",
        ),
        (
            "risk_level:\nstatus: failed",
            "line 4, column 1: `risk_level` has no value: give it one or remove the key",
        ),
        (
            "budget: {time: 10}",
            "line 4, column 16: in `time`: `10` is not a length of time: it needs a unit, as in `30s`, `10m` or `2h`",
        ),
        (
            "budget: {cost: lots}",
            "line 4, column 16: in `cost`: expected a whole number that is not negative, found a text",
        ),
        (
            "non_goals:\n  - note: none",
            "line 5, column 5: in `non_goals`: expected a text, found a map: quote a text that holds `: `",
        ),
        (
            "work_order_id: x",
            "line 4, column 1: the key `work_order_id` is repeated; is a `---` missing between two artifacts?",
        ),
        (
            "context_refs: [*.md]",
            "line 4, column 16: unknown alias: quote a text that starts with `*`",
        ),
        ("---\nintent_id: i", "line 5, column 1: the key `principal_statement` is missing"),
        (
            "---\nresorce_id: r",
            "line 5, column 1: not an artifact: `resorce_id` does not tell its kind; did you mean `resource_id`?",
        ),
        (
            "---\nwork_order: w\ngoal_contract_id: g",
            "line 5, column 1: unknown key `work_order`; did you mean `work_order_id`?",
        ),
        ("---\nhello", "line 5, column 1: not an artifact: expected a map of keys to values"),
    ] {
        assert_eq!(refusal(&format!("{order}{rest}")), message);
    }
}

#[test]
fn no_part_of_a_file_is_silently_lost() {
    for rest in
        ["\0\nforbidden_actions: a", "forbidden_actions: [!a b]", "rules: [", "\tbudget: {}"]
    {
        refusal(&format!("authority_grant_id: a\n{rest}"));
    }
    refusal(r#"{"authority_grant_id": "a"} {"authority_grant_id": "b"}"#);
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let error = read_artifacts(b"intent_id: i\nprincipal_statement: caf\xe9").unwrap_err();
    assert_eq!(error.to_string(), "line 2, column 25: the file is not UTF-8: save it as UTF-8");
    assert!(read_artifacts(b"\xff\xfea\0").unwrap_err().cause.contains("UTF-8"));
}

#[test]
fn a_message_repeats_no_secret_and_no_control_character() {
    let secret = format!("ghp_{}", "Zq7x".repeat(9));
    let padding = "x".repeat(45);
    for rest in [
        format!("health: {secret}"),
        format!("health: {padding} {secret}"),
        format!("{secret}: 1"),
        format!("{secret}: 1\n{secret}: 2"),
        format!("network: {secret}"),
        format!("kind: !{secret} a"),
        format!("kind: *{secret}"),
        format!("kind: \"{secret}"),
        format!("credentials: {{{secret}: []}}"),
        "\"\\e[2J\\n\": 1".to_owned(),
    ] {
        let message = refusal(&format!("participant_id: p\n{rest}"));
        assert!(!message.contains("Zq7x") && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let nested =
        |depth| format!("goal_status: idle\na: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read(&nested(31)).len(), 1);
    for depth in [32, 100_000] {
        assert!(
            refusal(&nested(depth)).contains("nested more than 32"),
            "{}",
            refusal(&nested(depth))
        );
    }
    let error = read_artifacts(&vec![b' '; MAX_FILE_BYTES + 1]).unwrap_err();
    assert_eq!(error.cause, "the file is larger than 64 MiB");
}

#[test]
fn aliases_count_as_all_that_they_stand_for() {
    let levels = |count| {
        let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(9));
        format!("goal_status: idle\nk0: &k0 a\n{}", (1..=count).map(level).collect::<String>())
    };
    let long =
        format!("goal_status: idle\na: &a {}\nb: [{}]", "x".repeat(50_000), "*a,".repeat(9000));
    for text in [levels(12), format!("{}---\n", levels(4)).repeat(100), long] {
        assert!(refusal(&text).contains("too many values"), "{}", refusal(&text));
    }
}

#[test]
fn many_orders_may_share_one_anchor() {
    let order = |n| format!("- {{<<: *first, work_order_id: w{n}}}\n");
    let orders: String = (1..1500).map(order).collect();
    let read =
        read(&format!("- &first {{work_order_id: w0, goal_contract_id: g, task: 1.0}}\n{orders}"));
    assert_eq!(read[1499], WorkOrder::new("w1499", "g", "1.0").unwrap().into());
}

#[test]
fn another_kind_of_file_is_read_in_the_same_way() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "lowercase")]
    enum Tool {
        Hidden,
        Mapped { actions: Vec<String> },
    }
    let read = |text: &str| read_document::<BTreeMap<String, Tool>>(text.as_bytes());
    let tools = read("\u{feff}a: hidden\r\nb: {mapped: {actions: 1.0}}\r\n---\r\n").unwrap();
    assert_eq!(
        (&tools["a"], &tools["b"]),
        (&Tool::Hidden, &Tool::Mapped { actions: vec!["1.0".into()] })
    );
    for (text, cause) in [
        ("a: hiden", "did you mean `hidden`?"),
        ("a: {mapped: {action: b}}", "did you mean `actions`?"),
        ("a: {mapped: {actions: }}", "expected a list, found no value"),
        ("a: hidden\na: hidden", "repeated"),
        ("a: hidden\n---\nb: hidden", "found another"),
        ("# nothing", "empty"),
    ] {
        assert!(read(text).unwrap_err().cause.contains(cause), "{text}: {:?}", read(text));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_survives_json(chars: Vec<char>, odd in "[\u{7f}-\u{a0}\u{2028}\u{feff}\u{fffe}\u{ffff} ]{0,4}") {
        let text = String::from_iter(chars) + &odd;
        let file = json!({"intent_id": "i", "principal_statement": text}).to_string();
        prop_assert_eq!(read(&file), [IntentRecord::new("i", text).unwrap().into()]);
    }

    #[test]
    fn a_damaged_file_reads_back_or_gives_one_line(at in 0..EXAMPLES.len(), cut in 0..9_usize, typed in "[ -~\n\t]{0,3}") {
        let text = [&EXAMPLES[..at], &typed, EXAMPLES.get(at + cut..).unwrap_or("")].concat();
        match read_artifacts(text.as_bytes()) {
            Ok(all) => for Located { artifact, .. } in all {
                prop_assert_eq!(serde_json::from_value::<Artifact>(artifact.normal_form()).unwrap(), artifact);
            },
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
