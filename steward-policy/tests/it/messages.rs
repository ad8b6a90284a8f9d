use serde_json::json;
use steward_artifacts::Timestamp;
use steward_policy::{Authority, Params};

use crate::support::*;

fn chain() -> Authority {
    let policy = standing(json!({
        "allowed_without_confirmation": "*", "always_confirm": "delete", "resource_scope": "repo", "budget": {"cost": 9},
        "rules": [{"forbid": "*", "resources": [".env", "*.pem"]}], "expires_at": "2030-01-01T00:00:00Z",
    }));
    let child = json!({"authority_grant_id": "auth-1", "allowed_actions": ["read", "delete"], "rules": [
        {"allow": "list"},
        {"allow": "analyze"},
        {"allow": "git.push", "resources": "repo/src", "where": {"depth": {"above": 0, "max": 3}, "force": false, "to": ["a", "b*"]}},
    ]});
    policy.derive(&grant(child)).unwrap()
}

#[test]
fn a_decision_names_the_grant_and_the_rule() {
    let push = "git.push on repo/src when depth is above 0 and at most 3, force is false, to is one of \"a\", \"b*\" (rule 3)";
    for (action, resource, by, words) in [
        ("read", "repo/a", Some("auth-1"), "grant auth-1 allows read, delete (allowed_actions)"),
        (
            "delete",
            "repo/a",
            Some("rel"),
            "standing policy rel needs confirmation for delete (always_confirm)",
        ),
        (
            "read",
            "repo/.env",
            Some("rel"),
            "standing policy rel forbids every action on .env, *.pem (rule 1)",
        ),
        (
            "read",
            "shop",
            Some("rel"),
            "the resource is outside the resource_scope of standing policy rel: repo",
        ),
        (
            "git.push",
            "repo/src",
            Some("auth-1"),
            &format!("the parameters fit no rule of grant auth-1, such as that for {push}"),
        ),
        (
            "git.pull",
            "repo",
            Some("auth-1"),
            &format!(
                "no rule of grant auth-1 covers the request; it covers {push}; read, delete (allowed_actions); list (rule 1); and 1 more"
            ),
        ),
        ("read", "repo/../a", None, "the path has a `..` segment; name the place directly"),
        (
            "re ad",
            "repo",
            None,
            "the action is not a dotted name of at most 256 letters, digits, `_` and `-`",
        ),
    ] {
        let chain = chain();
        let decision = chain.check(action, resource, &Params::new(), NOW);
        assert_eq!(
            (decision.to_string().as_str(), decision.decided_by().map(|id| id.as_str())),
            (words, by)
        );
    }
    let late = chain().check("read", "repo", &Params::new(), Timestamp::MAX).to_string();
    assert_eq!(late, "standing policy rel expired at 2030-01-01T00:00:00Z");
}

#[test]
fn a_reason_stays_one_short_line() {
    let many: Vec<_> = (0..500).map(|n| format!("p/{n}")).collect();
    let wide = rules(
        json!([{"allow": "*"}, {"forbid": "*", "resources": many, "where": {"a\nb": "\u{1b}"}}]),
    );
    let reason = wide.check("read", "p/7", &Params::new(), NOW).to_string();
    assert!(
        reason.contains("p/7 and 492 more") && reason.ends_with("counts as a match"),
        "{reason}"
    );
    assert!(reason.len() < 250 && !reason.contains(char::is_control), "{reason}");
    assert!(wide.to_string().contains("p/499"));
}

#[test]
fn an_authority_shows_all_that_it_holds() {
    let shown = chain().to_string();
    let lines: Vec<_> = shown.lines().collect();
    assert_eq!(
        lines[..2],
        [
            "standing policy rel reaches only repo (resource_scope)",
            "grant auth-1 allows read, delete (allowed_actions)"
        ]
    );
    assert_eq!(
        lines[5..],
        [
            "standing policy rel needs confirmation for delete (always_confirm)",
            "standing policy rel forbids every action on .env, *.pem (rule 1)",
            "expires at 2030-01-01T00:00:00Z",
            "budget: cost 9",
            "delegation depth: 0",
        ]
    );
}
