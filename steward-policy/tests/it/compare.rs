use serde_json::{Value, json};
use steward_policy::Relation::{self, Broader, Equal, Incomparable, Narrower};
use steward_policy::{Authority, Witness};

use crate::support::*;

/// The relation, once each witness has been seen to show it.
pub fn relation(a: &Authority, b: &Authority) -> Relation {
    let comparison = a.compare(b).unwrap();
    assert!(
        comparison.broader_at.iter().all(|witness| judge(a, witness) > judge(b, witness)),
        "{comparison}"
    );
    assert!(
        comparison.narrower_at.iter().all(|witness| judge(a, witness) < judge(b, witness)),
        "{comparison}"
    );
    comparison.relation
}

fn scopes(a: &[&str], b: &[&str]) -> Relation {
    let over = |scope| authority(json!({"allowed_actions": ["list"], "resource_scope": scope}));
    relation(&over(a), &over(b))
}

fn ranges(all: Value) -> Authority {
    rules(
        all.as_array()
            .unwrap()
            .iter()
            .map(|range| json!({"allow": "bid", "where": {"price": range}}))
            .collect(),
    )
}

#[test]
fn scopes_compare_by_what_they_cover() {
    assert_eq!(scopes(&["site/web"], &["site/web", "site/db"]), Narrower);
    assert_eq!(scopes(&["site", "site/web"], &["site/**"]), Equal);
    assert_eq!(scopes(&["site/we"], &["site/w*b"]), Incomparable);
    assert_eq!(scopes(&["site/web/*.css"], &["site/**/*.css"]), Narrower);
    assert_eq!(scopes(&["site/**/*.css"], &["site/*.css", "site/*/**/*.css"]), Equal);
    assert_eq!(scopes(&["**"], &["*"]), Equal);
    assert_eq!(scopes(&["site"], &["site/*"]), Broader);
}

#[test]
fn allowing_is_broader_than_confirming() {
    assert_eq!(
        relation(
            &authority(json!({"allowed_actions": "exec"})),
            &rules(json!([{"confirm": "exec"}]))
        ),
        Broader
    );
}

#[test]
fn ranges_that_join_up_equal_the_whole() {
    let whole = ranges(json!([{"min": 1, "max": 9}]));
    assert_eq!(
        relation(&whole, &ranges(json!([{"min": 1, "max": 7}, {"min": 3, "max": 9}]))),
        Equal
    );
    assert_eq!(
        relation(&whole, &ranges(json!([{"min": 1, "below": 5}, {"min": 5, "max": 9}]))),
        Equal
    );
    assert_eq!(
        relation(&whole, &ranges(json!([{"min": 1, "below": 5}, {"above": 5, "max": 9}]))),
        Broader
    );
    assert_eq!(
        relation(&whole, &ranges(json!([{"min": 1, "max": 5}, {"min": 6, "max": 9}]))),
        Broader
    );
}

#[test]
fn the_smallest_gap_between_ranges_is_found() {
    let all = ranges(json!([{"min": 0}]));
    for (low, high) in
        [(0.1, 0.1f64.next_up().next_up()), (2f64.powi(53), 2f64.powi(53) + 2.0), (1e300, 2e300)]
    {
        assert_eq!(
            relation(&all, &ranges(json!([{"min": 0, "max": low}, {"min": high}]))),
            Broader,
            "{low}"
        );
    }
}

#[test]
fn a_witness_is_never_an_invalid_path() {
    let dots = |more: &str| {
        rules(json!([{"allow": "*", "resources": ".*"}, {"forbid": "*", "resources": more}]))
    };
    assert_eq!(relation(&dots(".*"), &rules(json!([{"allow": "*", "resources": "q"}]))), Narrower);
    assert_eq!(relation(&dots("q"), &dots("..*")), Incomparable);
}

#[test]
fn every_spelling_that_a_forbid_ignores_is_considered() {
    let with = |forbid: &str| {
        rules(
            json!([{"allow": "*", "resources": ["k", "K", "ß"]}, {"forbid": "*", "resources": forbid}]),
        )
    };
    assert_eq!(relation(&with("*s"), &with("zz")), Incomparable);
    let top = |allow: Value| rules(json!([{"allow": "*", "resources": allow}]));
    assert_eq!(relation(&top(json!(["e\u{301}"])), &top(json!(["é"]))), Equal);
}

#[test]
fn a_star_is_broader_than_any_list_of_actions() {
    let named = authority(json!({"allowed_actions": ["other", "other2", "read"]}));
    assert_eq!(relation(&authority(json!({"allowed_actions": "*"})), &named), Broader);
}

#[test]
fn a_comparison_is_written_with_its_witnesses_and_changes() {
    let old = standing(json!({
        "allowed_without_confirmation": "read", "resource_scope": "p", "budget": {"cost": 5},
        "rules": [{"allow": "pay", "where": {"n": {"max": 10}}}], "charges": {"pay": {"cost": "n"}},
    }));
    let new = standing(json!({
        "resource_scope": "p", "delegation_depth": 1, "expires_at": "2030-01-01T00:00:00Z",
        "rules": [{"allow": "pay", "where": {"n": {"max": 20}}}], "charges": {"pay": {"cost": 2}},
    }));
    let comparison = new.compare(&old).unwrap();
    let written = json!({
        "relation": "incomparable",
        "broader_at": {"action": "pay", "resource": "p", "params": {"n": 20}},
        "narrower_at": {"action": "read", "resource": "p", "params": {}},
        "expires_at": {"from": null, "to": "2030-01-01T00:00:00Z"},
        "budget": {"cost": {"from": 5, "to": null}},
        "delegation_depth": {"from": 3, "to": 1},
        "charges": {"pay": {"cost": {"from": ["n"], "to": [2]}}},
    });
    assert_eq!(serde_json::to_value(&comparison).unwrap(), written);
    assert_eq!(
        serde_json::from_value::<Witness>(written["broader_at"].clone()).ok(),
        comparison.broader_at
    );
    assert_eq!(
        comparison.to_string().lines().collect::<Vec<_>>(),
        [
            "incomparable",
            "gives more, such as pay on p with n = 20",
            "gives less, such as read on p",
            "expiry: from never to 2030-01-01T00:00:00Z",
            "budget cost: from 5 to no limit",
            "delegation_depth: from 3 to 1",
            "charge of pay to cost: from its n to 2",
        ]
    );
    assert_eq!(
        serde_json::to_value(old.compare(&old).unwrap()).unwrap(),
        json!({"relation": "equal"})
    );
}

#[test]
fn loosening_any_limit_broadens_and_tightening_it_does_not() {
    let grants = [
        (
            json!({"expires_at": "2031-01-01T00:00:00Z"}),
            json!({"expires_at": "2030-01-01T00:00:00Z"}),
        ),
        (json!({}), json!({"expires_at": "2030-01-01T00:00:00Z"})),
        (json!({"budget": {"cost": 2}}), json!({"budget": {"cost": 1}})),
        (json!({}), json!({"budget": {"cost": 1}})),
        (json!({"delegation_depth": 1}), json!({})),
        (json!({}), json!({"delegate_only": true})),
        (json!({"allowed_actions": "read"}), json!({})),
    ];
    let charges = [
        (json!({}), json!({"pay": {"cost": "n"}})),
        (json!({"pay": {"cost": 1}}), json!({"pay": {"cost": 2}})),
        (
            json!({"purchase": {"cost": "n"}}),
            json!({"purchase": {"cost": "n"}, "spend_money": {"cost": 1}}),
        ),
        (
            json!({"purchase": {"cost": "n"}}),
            json!({"purchase": {"cost": "n"}, "spend_money": {"cost": "n"}}),
        ),
    ];
    let charges = charges
        .map(|pair| <[Value; 2]>::from(pair).map(|charges| standing(json!({"charges": charges}))));
    for [loose, tight] in
        grants.map(|pair| <[Value; 2]>::from(pair).map(authority)).into_iter().chain(charges)
    {
        assert!(loose.compare(&tight).unwrap().broadens(), "{loose:?}");
        assert!(!tight.compare(&loose).unwrap().broadens(), "{loose:?}");
    }
}

#[test]
fn meet_takes_the_tighter_of_each_limit() {
    let a = authority(
        json!({"budget": {"cost": 1, "calls": 9}, "delegation_depth": 2, "expires_at": "2031-01-01T00:00:00Z"}),
    );
    let b = authority(
        json!({"budget": {"cost": 2, "tokens": 3}, "delegation_depth": 1, "delegate_only": true, "expires_at": "2030-01-01T00:00:00Z"}),
    );
    for both in [a.meet(&b), b.meet(&a)] {
        assert_eq!(json!(both.budget()), json!({"calls": 9, "cost": 1, "tokens": 3}));
        assert_eq!(
            (both.delegation_depth(), both.delegate_only(), both.expires_at()),
            (1, true, b.expires_at())
        );
    }
}

#[test]
fn every_action_is_more_than_those_that_witnesses_have_named() {
    let (all, mut names) = (authority(json!({"allowed_actions": "*"})), Vec::new());
    for _ in 0..4 {
        let some = authority(json!({"allowed_actions": names}));
        names.push(all.compare(&some).unwrap().broader_at.unwrap().action);
    }
}
