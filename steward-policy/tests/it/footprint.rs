use serde_json::{Value, json};
use steward_policy::Footprint;

use crate::support::*;

fn writing(scope: &[&str]) -> Footprint {
    authority(json!({"allowed_actions": "write", "resource_scope": scope})).footprint()
}

fn prefixes(parent: Value, child: Value) -> Vec<String> {
    authority(parent).narrow(&grant(child)).unwrap().footprint().prefixes().to_vec()
}

#[test]
fn prefixes_are_folded_literal_and_not_nested() {
    assert_eq!(
        writing(&["p/Src/a*/b", "p/src/lib", "p/src-old", "p/src.bak/**/x", "q"]).prefixes(),
        ["p/src", "p/src-old", "p/src.bak", "q"]
    );
    assert_eq!(writing(&["p", "*/src"]).prefixes(), [""]);
}

#[test]
fn reading_leaves_no_footprint() {
    let reader = authority(json!({"allowed_actions": ["read_scoped_project_files", "list.deep"]}))
        .footprint();
    assert!(reader.prefixes().is_empty() && !reader.overlaps(&writing(&["**"])));
}

#[test]
fn a_footprint_is_as_tight_as_the_chain_makes_it() {
    let anywhere = json!({"allowed_actions": "*"});
    assert_eq!(
        prefixes(
            json!({"rules": [{"allow": "read"}, {"confirm": "git.push", "resources": "p/out"}]}),
            anywhere.clone()
        ),
        ["p/out"]
    );
    assert_eq!(
        prefixes(
            json!({"allowed_actions": "*", "resource_scope": "p"}),
            json!({"rules": [{"allow": "*", "resources": ["*/src", "q"]}]})
        ),
        ["p/src"]
    );
    assert!(
        prefixes(json!({"allowed_actions": "write"}), json!({"allowed_actions": "delete"}))
            .is_empty()
    );
    let forbids = json!([{"allow": "*"}, {"forbid": "write", "resources": "A"}, {"forbid": "write", "where": {"force": true}}, {"confirm": "*"}]);
    assert_eq!(
        prefixes(
            json!({"rules": forbids}),
            json!({"allowed_actions": "write", "resource_scope": ["p/a", "p/b"]})
        ),
        ["p/b"]
    );
}

#[test]
fn footprints_overlap_only_where_both_could_reach() {
    for (a, b, overlap) in [
        ("p/*.rs", "p/*.md", false),
        ("p/a*", "p/b*", false),
        ("p/*.rs", "p/a.md", false),
        ("p/app", "p/app2", false),
        ("p/*/a", "p/*/b", false),
        ("p/*.rs", "p/lib*", true),
        ("p/ab*", "p/a*", true),
        ("p/*.rs", "p/A.RS/x", true),
        ("p", "p/a", true),
        ("p/**/a", "p/b/c/d", true),
    ] {
        assert_eq!(
            [writing(&[a]).overlaps(&writing(&[b])), writing(&[b]).overlaps(&writing(&[a]))],
            [overlap; 2],
            "{a} and {b}"
        );
    }
}
