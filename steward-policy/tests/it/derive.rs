use serde_json::{Value, json};
use steward_policy::Verdict::{Allow, Confirm, Deny};
use steward_policy::{Authority, DeriveError};

use crate::support::*;

fn derive(parent: Value, child: Value) -> Result<Authority, DeriveError> {
    authority(parent).derive(&grant(child))
}

#[test]
fn restrictions_are_inherited_without_being_restated() {
    let parent = json!({"allowed_actions": "list", "resource_scope": "site", "rules": [{"forbid": "list", "resources": ".ssh"}]});
    let child =
        derive(parent, json!({"allowed_actions": "list", "resource_scope": "site/web"})).unwrap();
    assert_eq!(
        ["site/web/a", "site/web/.ssh", "site/db"].map(|path| verdict(&child, "list", path)),
        [Allow, Deny, Deny]
    );
}

#[test]
fn an_omitted_scope_and_expiry_are_the_parents() {
    let parent = authority(
        json!({"allowed_actions": ["list", "exec"], "resource_scope": "site", "expires_at": "2030-01-01T00:00:00Z"}),
    );
    let child = parent.derive(&grant(json!({"allowed_actions": "list"}))).unwrap();
    assert_eq!(
        [
            verdict(&child, "list", "site"),
            verdict(&child, "list", "mail"),
            verdict(&child, "exec", "site")
        ],
        [Allow, Deny, Deny]
    );
    assert_eq!(child.expires_at(), parent.expires_at());
}

#[test]
fn a_parents_confirm_rule_binds_the_child_but_gives_it_nothing() {
    let parent = json!({"rules": [{"confirm": ["delete", "publish"]}]});
    let child = derive(parent, json!({"allowed_actions": "delete"})).unwrap();
    assert_eq!([verdict(&child, "delete", "p"), verdict(&child, "publish", "p")], [Confirm, Deny]);
}

#[test]
fn a_wider_scope_is_refused_with_a_witness_and_can_be_approved() {
    let parent = authority(json!({"allowed_actions": "list", "resource_scope": "site/web"}));
    let wider = grant(json!({"allowed_actions": "list", "resource_scope": "site"}));
    let refusal = parent.derive(&wider).unwrap_err();
    assert!(refusal.exceeds_parent());
    assert_eq!(judge(&parent, refusal.witness().unwrap()), Deny);
    assert_eq!(judge(&parent.beyond(&wider).unwrap(), refusal.witness().unwrap()), Allow);
}

#[test]
fn a_child_may_rest_on_several_rules_of_its_parent() {
    let parent = json!({"rules": [{"allow": "bid", "where": {"n": {"max": 5}}}, {"allow": "bid", "where": {"n": {"above": 5, "below": 9}}}]});
    let asking = |range: Value| {
        derive(parent.clone(), json!({"rules": [{"allow": "bid", "where": {"n": range}}]}))
    };
    assert!(asking(json!({"min": 2, "below": 9})).is_ok());
    assert_eq!(asking(json!({"min": 6, "max": 9})).unwrap_err().witness().unwrap().params["n"], 9);
}

#[test]
fn a_child_is_held_to_each_bound_of_its_parents_condition() {
    let under = |condition: Value| json!({"rules": [{"allow": "bid", "where": {"n": condition}}]});
    for (parent, child) in [
        (json!({"above": 1}), json!({"min": 1})),
        (json!({"below": 1}), json!({"max": 1})),
        (json!({"min": 1, "max": 5}), json!({"min": 0, "max": 5})),
        (json!({"min": 1, "max": 5}), json!({"min": 1, "max": 6})),
        (json!(true), json!(false)),
        (json!(true), json!("true")),
        (json!(["a", "b*c"]), json!(["a", "b*"])),
    ] {
        assert!(
            derive(under(parent), under(child.clone())).unwrap_err().exceeds_parent(),
            "{child}"
        );
    }
    assert!(
        derive(under(json!(true)), json!({"rules": [{"allow": "bid", "where": {"m": true}}]}))
            .is_err()
    );
}

#[test]
fn one_segment_of_the_parent_does_not_cover_any_number_in_the_child() {
    let over = |scope: &str| json!({"allowed_actions": "read", "resource_scope": scope});
    assert!(derive(over("p/*/a"), over("p/**/a")).unwrap_err().exceeds_parent());
    assert!(derive(over("p/**/a"), over("p/*/a")).is_ok());
}

#[test]
fn a_scope_with_stacked_accents_is_seen_to_be_outside() {
    let over = |scope: &str| json!({"allowed_actions": "read", "resource_scope": scope});
    let stacked = "s\u{33f}\u{301}/a";
    assert_eq!(derive(over("p"), over(stacked)).unwrap_err().witness().unwrap().resource, stacked);
}

#[test]
fn a_child_is_held_against_every_grant_of_a_long_chain() {
    let only = |path: &str| json!({"rules": [{"allow": "read", "resources": ["p", path]}], "resource_scope": ["p", "q", "r"]});
    for narrow_at in 0..5 {
        let links = (0..5).map(|at| authority(only(if at == narrow_at { "r" } else { "q*" })));
        let chain = links.flat_map(|link| [rules(json!([{"allow": "*", "where": {"n": {"max": 0}}}, {"allow": "*", "where": {"n": {"min": 0}}}])), link]);
        let chain = chain.reduce(|a, b| a.meet(&b)).unwrap();
        let child = json!({"rules": [{"allow": "read", "where": {"n": {"min": -1}}}], "resource_scope": ["p", "q"]});
        assert_eq!(chain.derive(&grant(child)).unwrap_err().witness().unwrap().resource, "q");
    }
}

/// This is what keeps a check as quick at the end of a chain as at its root.
#[test]
fn a_plainly_narrower_child_replaces_its_parents_allow_rules() {
    let exec = |n: usize, on: &str, depth: Value| json!({"allow": "exec", "resources": on, "where": {"program": format!("p{n}"), "depth": depth, "dry": true}});
    let held: Vec<_> = (0..30)
        .map(|n| exec(n, "p*", json!({"min": 0, "below": 9})))
        .chain([json!({"allow": "read", "resources": ["p", "q"]})])
        .collect();
    let asked = [
        exec(29, "p/a", json!({"min": 0, "below": 9})),
        exec(28, "p", json!({"above": 1, "max": 2})),
        json!({"allow": "read"}),
    ];
    let parent = json!({"authority_grant_id": "root", "rules": held, "resource_scope": ["p", "q"]});
    for (child, kept) in
        [(json!({"rules": asked, "resource_scope": "q/a"}), 0), (json!({"rules": asked}), 1)]
    {
        let child = authority(parent.clone()).narrow(&grant(child)).unwrap();
        assert_eq!(child.to_string().matches("grant root").count(), kept, "{child}");
    }
}

#[test]
fn what_a_child_forbids_itself_is_not_asked_for() {
    let parent = json!({"rules": [{"allow": "read"}, {"allow": "write", "resources": "p"}]});
    let child = json!({"allowed_actions": ["read", "write"], "resource_scope": ["p", "q"], "rules": [{"forbid": "write", "resources": "q"}]});
    assert_eq!(verdict(&derive(parent, child).unwrap(), "write", "q"), Deny);
}

#[test]
fn an_action_of_which_nothing_is_left_is_refused_for_good() {
    let parent =
        json!({"allowed_actions": ["list", "exec"], "forbidden_actions": ["exec", "publish"]});
    for (asked, exceeds) in [(["list", "exec"], false), (["deploy", "publish"], true)] {
        let refusal = derive(parent.clone(), json!({"allowed_actions": asked})).unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains(&format!("`{}`, of which nothing would be left", asked[1])),
            "{refusal}"
        );
        assert_eq!((refusal.exceeds_parent(), refusal.witness().is_some()), (false, exceeds));
    }
    assert!(
        derive(
            json!({"allowed_actions": "*", "forbidden_actions": "exec"}),
            json!({"allowed_actions": ["list", "exec"]})
        )
        .is_err()
    );
    assert!(
        derive(
            json!({"allowed_actions": "*"}),
            json!({"allowed_actions": "list", "resource_scope": []})
        )
        .is_err()
    );
}

#[test]
fn an_action_of_which_a_part_is_left_is_derived() {
    let parent = json!({"allowed_actions": "*", "forbidden_actions": "git.push", "rules": [{"forbid": "*", "resources": ["x", "*.rs"]}]});
    assert!(derive(parent, json!({"allowed_actions": ["git", "*"]})).is_ok());
}

#[test]
fn a_limit_above_the_parents_is_refused_and_cannot_be_approved() {
    let parent = json!({"allowed_actions": "list", "expires_at": "2040-06-01T00:00:00Z", "budget": {"cost": 10}, "delegation_depth": 2});
    let asking = |field: &str, value: Value| {
        derive(parent.clone(), json!({"allowed_actions": "list", field: value}))
    };
    for (field, most, too_much, reason) in [
        (
            "expires_at",
            json!("2040-06-01T00:00:00Z"),
            json!("2040-06-01T00:00:01Z"),
            "expires at 2040-06-01T00:00:01Z, later than",
        ),
        (
            "budget",
            json!({"cost": 10, "calls": 99}),
            json!({"cost": 11}),
            "asks for 11 of the budget \"cost\", but its parent has 10",
        ),
        (
            "delegation_depth",
            json!(1),
            json!(2),
            "delegation_depth of 2, which is not below its parent's 2",
        ),
        ("revocable", json!(true), json!(false), "every grant can be revoked"),
    ] {
        assert!(asking(field, most).is_ok(), "{field}");
        assert!(
            asking(field, too_much.clone()).unwrap_err().to_string().contains(reason),
            "{field}"
        );
        assert!(
            !derive(parent.clone(), json!({"allowed_actions": "exec", field: too_much}))
                .unwrap_err()
                .exceeds_parent()
        );
    }
}

#[test]
fn the_child_of_a_coordinator_may_act() {
    let coordinator =
        json!({"allowed_actions": "write", "delegate_only": true, "delegation_depth": 1});
    let worker = derive(coordinator, json!({"allowed_actions": "write"})).unwrap();
    assert_eq!((worker.delegate_only(), worker.delegation_depth()), (false, 0));
}

#[test]
fn narrowing_takes_a_greedy_grant_and_gives_it_no_more() {
    let parent =
        authority(json!({"allowed_actions": "read", "budget": {"cost": 1}, "delegation_depth": 2}));
    let child = parent
        .narrow(&grant(
            json!({"allowed_actions": "*", "budget": {"cost": 9}, "delegation_depth": 9}),
        ))
        .unwrap();
    assert_eq!(child.compare(&parent).unwrap().to_string(), "equal\ndelegation_depth: from 2 to 1");
}

#[test]
fn a_deep_wildcard_is_no_way_past_a_forbid_on_every_entry() {
    let parent = rules(json!([{"allow": "write"}, {"forbid": "write", "resources": "repo/*"}]));
    let child = |pattern| grant(json!({"rules": [{"allow": "write", "resources": pattern}]}));
    parent.derive(&child("repo/**/x")).unwrap_err();
    parent.derive(&child("other/**/x")).unwrap();
}
