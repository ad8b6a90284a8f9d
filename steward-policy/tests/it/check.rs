use serde_json::{Value, json};
use steward_artifacts::Timestamp;
use steward_policy::Verdict::{Allow, Confirm, Deny};
use steward_policy::{Authority, Params, only_reads};

use crate::support::*;

#[test]
fn a_scope_covers_whole_segments_in_their_own_letter_case() {
    let web = authority(json!({"allowed_actions": ["list"], "resource_scope": ["site/web"]}));
    for inside in ["site/web", "site/web/a/b", "/site///web/./css/"] {
        assert_eq!(verdict(&web, "list", inside), Allow, "{inside}");
    }
    for outside in
        ["site/webby/a", "site/Web/a", "site/web/../db", "site/web/..", "site", "x/site/web"]
    {
        assert_eq!(verdict(&web, "list", outside), Deny, "{outside}");
    }
    assert_eq!(
        ["site/web/a", "site/db"].map(|path| verdict(&web, "list", path)).into_iter().min(),
        Some(Deny)
    );
}

#[test]
fn one_wrong_byte_anywhere_is_no_match() {
    for name in (1..34).map(|length| "a".repeat(length)) {
        let exact = rules(
            json!([{"allow": name, "resources": name, "where": {"to": format!("{name}*{name}")}}]),
        );
        let ask = |action: &str, path: &str, to: String| {
            exact.check(action, path, &params(json!({"to": to})), NOW).verdict()
        };
        assert_eq!(ask(&name, &name, name.repeat(2)), Allow);
        for near in (0..name.len()).map(|at| format!("{}b{}", &name[..at], &name[at + 1..])) {
            assert_eq!(
                [ask(&near, &name, name.repeat(2)), ask(&name, &near, name.repeat(2))],
                [Deny; 2],
                "{near}"
            );
            assert_eq!(
                [format!("{near}{name}"), format!("{name}{near}")].map(|to| ask(&name, &name, to)),
                [Deny; 2],
                "{near}"
            );
        }
    }
}

#[test]
fn an_action_covers_those_below_it_in_any_letter_case() {
    for written in ["db", "DB.*"] {
        let db = authority(json!({"allowed_actions": [written]}));
        assert_eq!(
            ["db", "DB", "db.Drop.all-2_x", "dbx", "d"].map(|action| verdict(&db, action, "p")),
            [Allow, Allow, Allow, Deny, Deny]
        );
    }
}

#[test]
fn a_long_list_of_actions_means_the_same_as_a_short_one() {
    let tools = |more: &str| {
        let names: Vec<_> = (0..40).map(|n| format!("mcp.t{n}")).chain([more.to_owned()]).collect();
        authority(json!({"allowed_actions": names}))
    };
    assert_eq!(
        ["mcp.t7", "mcp.t39.x", "z.y", "mcp", "mcp.t77"].map(|a| verdict(&tools("z"), a, "p")),
        [Allow, Allow, Allow, Deny, Deny]
    );
    assert_eq!(verdict(&tools("*"), "mcp", "p"), Allow);
}

#[test]
fn an_invalid_request_is_denied_even_by_a_grant_of_everything() {
    let all = authority(json!({"allowed_actions": ["*"]}));
    for action in ["", "*", ".a", "a.", "a..b", "a b", "a/b", "é", &"a".repeat(257)] {
        assert_eq!(verdict(&all, action, "p"), Deny, "{action}");
    }
    for resource in
        ["", "/", "./.", "..", "p\\q", "p/\n", "p/\u{9b}", &"a".repeat(8193), &"/".repeat(40_000)]
    {
        assert_eq!(verdict(&all, "read", resource), Deny, "{resource}");
    }
    assert_eq!(verdict(&all, &"A".repeat(256), &"A".repeat(8192)), Allow);
    assert_eq!(verdict(&all, "read", &"e\u{301}".repeat(4096)), Allow);
}

#[test]
fn restrictions_match_at_any_depth_and_in_any_letter_case() {
    let guarded = authority(
        json!({"allowed_actions": ["*"], "resource_scope": ["site"], "rules": [
            {"forbid": ["list"], "resources": [".ssh", "site/vault", ".hg/store", "Café"]}, {"confirm": ["db.drop"]},
        ]}),
    );
    let long = format!("site/{}/.SSH", "d/".repeat(300));
    for hidden in [
        "site/x/y/.ssh",
        "site/VAULT/k",
        "site/.hg/store/data",
        "site/.ßh",
        "site/CAFE\u{301}",
        &long,
    ] {
        assert_eq!(verdict(&guarded, "list", hidden), Deny, "{hidden}");
    }
    assert_eq!(verdict(&guarded, "list", "site/x/.sshd"), Allow);
    assert_eq!(verdict(&guarded, "write", "site/.ssh"), Allow);
    assert_eq!(verdict(&guarded, "db.drop.table", "site"), Confirm);
    assert_eq!(verdict(&guarded, "db.query", "site"), Allow);
}

#[test]
fn a_forbid_is_found_whichever_part_of_it_is_literal() {
    for pattern in [
        "my-secret.txt",
        "my*",
        "my-secret*",
        "*xt",
        "*secret.txt",
        "*secret*",
        "*se*",
        "m*cre*t",
        "*/*",
    ] {
        let guarded = rules(json!([{"allow": "*"}, {"forbid": "*", "resources": pattern}]));
        assert_eq!(
            ["p/My-Secret.txt", "my-secret.txt/a", "p"].map(|path| verdict(&guarded, "read", path)),
            [Deny, Deny, Allow],
            "{pattern}"
        );
    }
}

#[test]
fn a_star_stays_in_its_segment_and_two_cross_any_number() {
    let docs = rules(json!([{"allow": "read", "resources": ["p/*.md", "q/**/src/*"]}]));
    for inside in
        ["p/.md", "p/.hidden.md", "p/a.md/b", "p/**.md", "q/src/a", "q/src/src/x/src/a", "q/src/**"]
    {
        assert_eq!(verdict(&docs, "read", inside), Allow, "{inside}");
    }
    for outside in ["p/a/b.md", "p/a.mdx", "q/a/src", "q"] {
        assert_eq!(verdict(&docs, "read", outside), Deny, "{outside}");
    }
}

#[test]
fn an_empty_list_covers_nothing() {
    for empty in [
        json!({"allowed_actions": ["list"], "resource_scope": []}),
        json!({"allowed_actions": []}),
        json!({}),
    ] {
        assert_eq!(verdict(&authority(empty), "list", "site"), Deny);
    }
}

#[test]
fn a_forbid_beats_an_allow_and_a_confirm() {
    assert_eq!(
        verdict(
            &authority(json!({"allowed_actions": ["exec"], "forbidden_actions": ["exec"]})),
            "exec",
            "p"
        ),
        Deny
    );
    assert_eq!(
        verdict(
            &rules(json!([{"confirm": "exec"}, {"forbid": "exec"}, {"confirm": "*"}])),
            "exec",
            "p"
        ),
        Deny
    );
}

#[test]
fn a_child_cannot_shed_what_its_parent_restricts() {
    let parent = authority(
        json!({"allowed_actions": ["list", "exec"], "rules": [{"confirm": "exec"}, {"forbid": "*", "resources": "*.key"}]}),
    );
    let child = parent
        .narrow(&grant(
            json!({"allowed_actions": ["list", "exec", "publish"], "resource_scope": ["site"]}),
        ))
        .unwrap();
    assert_eq!(verdict(&child, "exec", "site/bin"), Confirm);
    assert_eq!(verdict(&child, "list", "site/tls/host.key"), Deny);
    assert_eq!(verdict(&child, "publish", "site/bin"), Deny);
}

#[test]
fn a_range_gives_only_for_a_number_inside_it() {
    let refunds = rules(json!([
        {"allow": "refund", "where": {"sum": {"min": 0, "max": 900}}},
        {"confirm": "refund", "where": {"sum": {"above": 20, "max": 900}}},
    ]));
    let sums =
        [json!(20), json!(20.01), json!(901), json!(-0.1), json!("5"), json!([]), json!(null)];
    assert_eq!(
        sums.map(|sum| verdict_with(&refunds, "refund", json!({"sum": sum}))),
        [Allow, Confirm, Deny, Deny, Deny, Deny, Deny]
    );
    assert_eq!(verdict(&refunds, "refund", "p"), Deny);
}

#[test]
fn of_two_bounds_on_one_side_the_tighter_holds() {
    let open = rules(
        json!([{"allow": "pay", "where": {"n": {"min": 1, "above": 1, "max": 3, "below": 3}}}]),
    );
    let closed = rules(
        json!([{"allow": "pay", "where": {"n": {"min": 1, "above": 0, "max": 3, "below": 4}}}]),
    );
    assert_eq!([1, 2, 3].map(|n| verdict_with(&open, "pay", json!({"n": n}))), [Deny, Allow, Deny]);
    assert_eq!(
        [0.5, 1.0, 3.0, 3.5].map(|n| verdict_with(&closed, "pay", json!({"n": n}))),
        [Deny, Allow, Allow, Deny]
    );
}

#[test]
fn a_large_integer_is_not_rounded_into_a_range() {
    let edge = 1i64 << 53;
    let bounded = rules(json!([{"allow": "pay", "where": {"n": {"min": -edge, "max": edge}}}]));
    assert_eq!(
        [edge, edge + 1, -edge, -edge - 1].map(|n| verdict_with(&bounded, "pay", json!({"n": n}))),
        [Allow, Deny, Allow, Deny]
    );
}

#[test]
fn a_restriction_that_cannot_be_evaluated_applies() {
    let careful = rules(
        json!([{"allow": "push"}, {"forbid": "push", "where": {"force": true, "branch": "Main*"}}]),
    );
    let ask = |force: Value, branch: Value| {
        verdict_with(&careful, "push", json!({"force": force, "branch": branch}))
    };
    assert_eq!(ask(json!(false), json!("main")), Allow);
    assert_eq!(ask(json!(true), json!("topic")), Allow);
    assert_eq!(ask(json!("false"), json!(3)), Deny);
    assert_eq!(
        ask(json!([false, true]), json!(["topic", format!("mAIN{}", "x".repeat(300))])),
        Deny
    );
    assert_eq!(verdict(&careful, "push", "p"), Deny);
}

#[test]
fn a_list_gets_the_lowest_verdict_of_its_elements() {
    let post = rules(
        json!([{"allow": "send", "where": {"cc": "*@ours.test"}}, {"confirm": "send", "where": {"cc": "*@partner.test"}}]),
    );
    let send = |cc: [&str; 2]| verdict_with(&post, "send", json!({"cc": cc}));
    assert_eq!(send(["x@ours.test", "y@ours.test"]), Allow);
    assert_eq!(send(["x@ours.test", "y@partner.test"]), Confirm);
    assert_eq!(send(["x@ours.test", "y@else.test"]), Deny);
}

#[test]
fn a_built_in_class_covers_its_members() {
    let policy = standing(json!({
        "allowed_without_confirmation": ["read_scoped_project_files", "run_reversible_diagnostics"],
        "always_confirm": ["spend_money", "publish_external_content", "destructive_or_irreversible_action"],
    }));
    assert_eq!(
        ["read", "list", "analyze", "diagnostics.disk"].map(|action| verdict(&policy, action, "p")),
        [Allow; 4]
    );
    assert_eq!(
        ["purchase", "publish", "delete", "spend_money"]
            .map(|action| verdict(&policy, action, "p")),
        [Confirm; 4]
    );
    assert_eq!(verdict(&policy, "write", "p"), Deny);
}

#[test]
fn a_relationships_classes_hold_for_every_grant_below_it() {
    let classes = json!({"Spend_Money": ["rent"], "risky": ["spend_money", "db.drop", "risky"]});
    let policy =
        Authority::standing(&relationship(json!({"allowed_without_confirmation": "*"}), classes))
            .unwrap();
    let timid = grant(json!({"allowed_actions": "*", "forbidden_actions": "risky"}));
    let joined = authority(json!({"allowed_actions": "*"})).meet(&policy);
    for child in [
        policy.derive(&timid).unwrap(),
        policy.beyond(&timid).unwrap(),
        joined.narrow(&timid).unwrap(),
    ] {
        assert_eq!(
            ["rent", "purchase", "db.drop.x", "db"].map(|action| verdict(&child, action, "p")),
            [Deny, Deny, Deny, Allow]
        );
    }
}

#[test]
fn authority_ends_at_the_moment_of_expiry() {
    let policy = standing(
        json!({"allowed_without_confirmation": "read", "expires_at": "1970-01-01T00:00:01Z"}),
    );
    let child = policy
        .beyond(&grant(json!({"allowed_actions": "read", "expires_at": "2000-01-01T00:00:00Z"})))
        .unwrap();
    assert_eq!(
        [999, 1000].map(|ms| child
            .check("read", "p", &Params::new(), Timestamp::from_millis(ms))
            .verdict()),
        [Allow, Deny]
    );
}

#[test]
fn in_an_unlisted_folder_every_restriction_on_the_action_matches() {
    let guarded = authority(json!({"allowed_actions": "*", "resource_scope": "p", "rules": [
        {"confirm": ["delete", "write"], "resources": "*.lock"}, {"forbid": "delete", "resources": ".git"},
    ]}));
    let unlisted =
        |action, resource| guarded.check_unlisted(action, resource, &Params::new(), NOW).verdict();
    assert_eq!(
        [
            unlisted("delete", "p/a"),
            unlisted("write", "p/a"),
            unlisted("read", "p/a"),
            unlisted("write", "q")
        ],
        [Deny, Confirm, Allow, Deny]
    );
}

#[test]
fn an_action_may_be_used_if_any_request_with_it_is_not_denied() {
    let chain = authority(json!({"resource_scope": "p", "rules": [
        {"allow": ["read", "write", "git.push"]}, {"confirm": "pay", "where": {"n": {"max": 5}}},
        {"allow": "exec", "resources": "q"}, {"forbid": "write", "resources": "P"},
    ]}));
    assert_eq!(["READ", "pay", "git.push.force"].map(|action| chain.may_ever(action)), [true; 3]);
    assert_eq!(
        ["write", "exec", "git", "delete", "*"].map(|action| chain.may_ever(action)),
        [false; 5]
    );
}

#[test]
fn the_parameters_that_a_chain_reads_are_known() {
    let policy = standing(
        json!({"rules": [{"allow": "*", "where": {"a": true}}], "charges": {"pay": {"cost": "b"}}}),
    );
    let chain =
        policy.narrow(&grant(json!({"rules": [{"forbid": "*", "where": {"c": true}}]}))).unwrap();
    let chain = rules(json!([{"allow": "*", "where": {"d": 1}}])).meet(&chain);
    assert_eq!(
        ["a", "b", "c", "d", "cost"].map(|name| chain.reads_param(name)),
        [true, true, true, true, false]
    );
    assert!(!policy.reads_param("c"));
}

#[test]
fn only_reading_listing_and_analyzing_change_nothing() {
    assert_eq!(["read", "List.deep", "analyze"].map(only_reads), [true; 3]);
    assert_eq!(["reader", "write", "*", "", "read."].map(only_reads), [false; 5]);
}

#[test]
fn restrictions_alone_speak_of_an_action_that_no_rule_gives() {
    let chain = rules(json!([
        {"allow": "read"}, {"forbid": "move", "resources": "*.pem"}, {"confirm": "move_file"},
        {"forbid": "*", "resources": "vault"},
    ]));
    let said = |action, resource| {
        let decision = chain.check_restrictions(action, resource, &Params::new(), Timestamp::EPOCH);
        decision.map(|it| it.verdict())
    };
    assert_eq!(said("Move", "repo/key.pem"), Some(Deny));
    assert_eq!(said("move", "repo/a.md"), None);
    assert_eq!(said("move_file", "repo/a.md"), Some(Confirm));
    assert_eq!(said("move_file", "vault/a.md"), Some(Deny));
    assert_eq!(said("move", "repo/../a.md"), Some(Deny));
    assert_eq!(said("files/move", "repo/key.pem"), None);
}

#[test]
fn an_action_is_valid_exactly_when_none_of_its_parts_is_empty() {
    let all = authority(json!({"allowed_actions": "*"}));
    for (length, dots) in (1..9).flat_map(|length| (0..1 << length).map(move |dots| (length, dots)))
    {
        let action: String = (0..length).map(|at| ['a', '.'][dots >> at & 1]).collect();
        let expected = if action.split('.').any(str::is_empty) { Deny } else { Allow };
        assert_eq!(verdict(&all, &action, "p"), expected, "{action}");
    }
}
