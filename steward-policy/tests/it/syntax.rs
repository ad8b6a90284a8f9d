use serde_json::{Value, json};
use steward_artifacts::{Condition, Rule};
use steward_policy::Verdict::{Allow, Deny};
use steward_policy::{Authority, unmatched_pattern};

use crate::laws::with_rules;
use crate::support::*;

fn error(fields: Value) -> String {
    Authority::new(&grant(fields)).unwrap_err().to_string()
}

#[test]
fn a_pattern_of_another_dialect_is_an_error() {
    for (pattern, cause) in [
        ("p/a?", "`?` is not a wildcard"),
        ("p/[ab]", "`[` is not a wildcard"),
        ("p/*.{rs,md}", "`{` is not a wildcard"),
        ("!p/a", "`!` is not a wildcard"),
        ("p/**.rs", "stand alone"),
        ("p/***", "stand alone"),
        ("p\\keys", "backslash"),
        ("keys\\*", "backslash"),
        ("p\\", "backslash"),
        ("p/../q", "`..`"),
        ("/./", "no segment"),
        ("p/\u{1b}[0m", "`[` is not a wildcard"),
        ("p/\t", "control"),
        (&"a".repeat(4097), "at most 4096 bytes"),
        (&"a/".repeat(257), "256 segments"),
    ] {
        let message =
            error(json!({"rules": [{"allow": "*"}, {"forbid": "*", "resources": [pattern]}]}));
        assert!(
            message.starts_with("grant g, rule 2: in \"") && message.contains(cause),
            "{message}"
        );
        assert!(message.len() < 300 && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn a_pattern_may_be_as_long_as_the_limits_say() {
    for longest in ["a".repeat(4096), ["abc"; 256].join("/")] {
        assert_eq!(
            verdict(&rules(json!([{"allow": "*", "resources": longest}])), "read", &longest),
            Allow
        );
    }
}

#[test]
fn an_escaped_character_stands_for_itself() {
    let pages = authority(
        json!({"allowed_actions": "read", "resource_scope": ["p/\\[id\\]/\\{a}\\?", "\\!q", "p/wow!"]}),
    );
    assert_eq!(
        ["p/[id]/{a}?", "!q", "p/wow!", "p/i/{a}?"].map(|path| verdict(&pages, "read", path)),
        [Allow, Allow, Allow, Deny]
    );
}

#[test]
fn a_bad_name_is_an_error_that_says_where() {
    assert!(
        error(json!({"forbidden_actions": "git*"}))
            .starts_with("grant g, forbidden_actions: \"git*\" is not an action")
    );
    assert!(
        error(json!({"resource_scope": "a?"})).starts_with("grant g, resource_scope: in \"a?\"")
    );
    for (policy, classes, place) in [
        (json!({}), json!({"a b": "read"}), "action_classes"),
        (json!({}), json!({"a": "re ad"}), "action_classes"),
        (json!({}), json!({"a": []}), "action_classes"),
        (json!({"charges": {"a b": {"cost": 1}}}), json!({}), "charges"),
        (json!({"always_confirm": "*.push"}), json!({}), "always_confirm"),
    ] {
        let message = Authority::standing(&relationship(policy, classes)).unwrap_err().to_string();
        assert!(message.starts_with(&format!("standing policy rel, {place}: ")), "{message}");
    }
}

#[test]
fn a_rule_that_could_never_match_is_an_error() {
    let none: [&str; 0] = [];
    let when = |condition| Rule::forbid(["*"]).when("n", condition);
    let range = |range| when(serde_json::from_value(range).unwrap());
    for rule in [
        Rule::forbid(none),
        Rule::forbid(["*"]).on(none),
        when(Condition::texts(none)),
        when(Condition::texts(["a".repeat(4097)])),
        when(Condition::at_most(f64::NAN)),
        when(Condition::between(2.0, 1.0)),
        range(json!({"above": 1, "max": 1})),
        range(json!({"min": 1, "below": 1})),
    ] {
        assert!(Authority::new(&with_rules(vec![rule.clone()])).is_err(), "{rule:?}");
    }
    assert!(Authority::new(&with_rules(vec![when(Condition::between(1.0, 1.0))])).is_ok());
}

#[test]
fn a_pattern_that_starts_at_no_resource_gets_a_suggestion() {
    let suggest = |pattern: &str| {
        unmatched_pattern(&grant(json!({"resource_scope": ["repo", pattern]})), &["repo", "shop"])
            .map(|found| found.suggestion.unwrap())
    };
    assert_eq!(
        ["*.md", "./src/*.rs", "Shop/a", "docs"].map(|p| suggest(p).unwrap()),
        ["repo/**/*.md", "repo/src/*.rs", "shop/a", "repo/docs"]
    );
    assert_eq!(["shop", "/repo/a", "s*/a", "**", "**/a"].map(suggest), [const { None }; 5]);
    let rules = grant(
        json!({"rules": [{"forbid": "*", "resources": ".env"}, {"confirm": "*", "resources": "ci"}, {"allow": "*", "resources": "*.md"}]}),
    );
    assert!(
        unmatched_pattern(&rules, &["repo"])
            .unwrap()
            .to_string()
            .ends_with("it probably means \"repo/**/*.md\"")
    );
    assert!(
        unmatched_pattern(&rules, &[]).unwrap().to_string().ends_with("register a resource first")
    );
}

#[test]
fn a_path_of_control_characters_alone_or_of_too_much_padding_is_no_path() {
    use steward_policy::{PathError, normalize_resource};
    for length in 1..20 {
        assert_eq!(normalize_resource(&"\u{1}".repeat(length)), Err(PathError::Control));
    }
    let padded = |length: usize| normalize_resource(&format!("{:/<length$}", "a")).map(drop);
    let too_long = Err(PathError::TooLong);
    assert_eq!([32_768, 32_769, 40_000].map(padded), [Ok(()), too_long, too_long]);
}
