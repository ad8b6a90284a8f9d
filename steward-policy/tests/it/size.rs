//! Large and hostile input: what is realistic gets an answer, and the rest is refused.

use proptest::collection::vec;
use proptest::prelude::Strategy;
use proptest::sample::select;
use serde_json::{Value, json};
use steward_artifacts::{Condition, Effect, Rule};
use steward_policy::Relation::{Equal, Narrower};
use steward_policy::Verdict::{Allow, Deny};
use steward_policy::{Authority, Params, strategy};

use crate::compare::relation;
use crate::laws::{compile, with_rules};
use crate::support::*;

/// 200 rules, 30 of them forbids with wildcards.
fn realistic() -> Vec<Value> {
    let actions = ["read", "write", "delete", "git.push", "exec"];
    let gives = (0..170).map(|n| match n % 5 {
        0 => json!({"allow": actions, "resources": format!("repo/team{n}/**/*.rs")}),
        1 => json!({"confirm": actions[n % 4], "resources": format!("repo/*/area{n}")}),
        2 => json!({"allow": "pay", "where": {"sum": {"min": 0, "max": n}, "to": format!("*@shop{n}.test")}}),
        _ => json!({"allow": [actions[n % 3], format!("tool{n}")], "resources": format!("repo/pkg{n}")}),
    });
    let forbids = (0..30).map(|n| {
        let pattern =
            [format!("*.key{n}"), format!("*secret{n}*"), format!("**/cache{n}/**/*.b*n")];
        json!({"forbid": "*", "resources": pattern[n % 3]})
    });
    gives.chain(forbids).collect()
}

#[test]
fn realistic_grants_always_compare() {
    let (all, mut other) = (realistic(), realistic());
    other.reverse();
    assert_eq!(relation(&rules(json!(all)), &rules(json!(other))), Equal);
    other.push(json!({"forbid": "write", "resources": "*test*/*.rs"}));
    assert_eq!(relation(&rules(json!(other)), &rules(json!(all))), Narrower);
    assert!(rules(json!(all)).derive(&grant(json!({"rules": other}))).is_ok());
}

/// Rules from so few words overlap far more than real ones do, and no one rule covers another.
#[test]
fn two_hundred_overlapping_rules_always_compare() {
    let word = || {
        select(
            &["src", "docs", "api", "web", "lib", "*", "**", "*.rs", "*.md", "test*", "*-old*"][..],
        )
    };
    let give = (strategy::rule(), vec(word(), 2..5), 0..8).prop_map(|(rule, path, kind)| {
        let effect = if kind == 0 { Effect::Confirm } else { Effect::Allow };
        Rule { effect, resources: Some(vec![format!("repo/{}", path.join("/"))]), ..rule }
    });
    let forbid =
        (strategy::rule(), word(), "(\\*\\.[a-e]{3}|\\*[a-e]{4}\\*|[a-e]{2}\\*[a-e]\\*[a-e])")
            .prop_map(|(rule, folder, name)| Rule {
                effect: Effect::Forbid,
                resources: Some(vec![format!("{folder}/{name}")]),
                ..rule
            });
    for_all(6, (vec(give, 170), vec(forbid, 30)), |(gives, forbids)| {
        let all = [gives, forbids].concat();
        // The same rules, each cut in two along a parameter that the other grant does not read.
        let cut = |rule: &Rule| {
            [true, false].map(|side| rule.clone().when("side", Condition::Bool(side)))
        };
        let whole = with_rules(cut(&Rule::allow(["*"])).into());
        let halves = compile(&[with_rules(all.iter().flat_map(cut).collect())]);
        assert_eq!(relation(&compile(&[with_rules(all.clone()), whole]), &halves), Equal);
        let fewer = compile(&[with_rules(all[5..195].to_vec())]);
        assert_ne!(relation(&compile(&[with_rules(all)]), &fewer), Equal);
        Ok(())
    });
}

/// Nine pigeons cannot have eight holes to themselves, which takes any such search very long to see.
fn pigeons() -> Value {
    let pairs = (0..9).flat_map(|a| (0..a).flat_map(move |b| (0..8).map(move |hole| (a, b, hole))));
    let clashes = pairs.map(|(a, b, hole)| json!({"allow": "*", "where": {format!("p{a}"): hole, format!("p{b}"): hole}}));
    let astray = (0..9).flat_map(|a| (0..7).map(move |hole| json!({"allow": "*", "where": {format!("p{a}"): {"above": hole, "below": hole + 1}}})));
    clashes.chain(astray).collect()
}

#[test]
fn a_pathological_pair_is_refused_and_not_guessed() {
    let holes: Params = (0..9).map(|a| (format!("p{a}"), json!({"min": 0, "max": 7}))).collect();
    let refusal = rules(pigeons())
        .derive(&grant(json!({"rules": [{"allow": "*", "where": holes}]})))
        .unwrap_err();
    assert!(
        refusal.to_string().contains("too intricate") && !refusal.exceeds_parent(),
        "{refusal}"
    );
}

#[test]
fn lists_with_too_many_combinations_are_denied() {
    let either = |n: usize| {
        [true, false].map(|value| json!({"allow": "*", "where": {format!("p{n:02}"): value}}))
    };
    let ask = |lists: usize| {
        let params: Params =
            (0..lists).map(|n| (format!("p{n:02}"), json!([true, false]))).collect();
        let authority = rules((0..lists).flat_map(either).collect());
        let decision = authority.check("read", "p", &params, NOW);
        (decision.verdict(), decision.to_string().contains("too much work"))
    };
    assert_eq!([ask(6), ask(40), ask(70)], [(Allow, false), (Deny, true), (Deny, true)]);
}

#[test]
fn a_large_text_or_list_is_judged() {
    let forbids =
        (0..20).map(|n| json!({"forbid": "*", "where": {"content": format!("*secret{n}*")}}));
    let guarded = rules(forbids.chain([json!({"allow": "*"})]).collect());
    assert_eq!(verdict_with(&guarded, "write", json!({"content": "Text ".repeat(200_000)})), Allow);
    assert_eq!(verdict_with(&guarded, "write", json!({"content": vec!["Text"; 5000]})), Allow);
}

#[test]
fn a_document_past_the_limit_is_refused() {
    let of =
        |count: usize| Authority::new(&grant(json!({})).allow((0..count).map(|n| format!("a{n}"))));
    assert!(of(100_000).is_ok());
    assert!(of(100_001).unwrap_err().to_string().contains("more than 100000"));
    let texts = Rule::allow(["*"]).when("to", Condition::texts(vec!["a"; 100_000]));
    assert!(Authority::new(&with_rules(vec![texts])).is_err());
}

#[test]
fn a_long_chain_keeps_every_forbid() {
    let link = |n: usize| {
        grant(
            json!({"allowed_actions": "read", "rules": [{"forbid": "*", "resources": format!("d{n}")}]}),
        )
    };
    let chain = (1..200)
        .fold(Authority::new(&link(0)).unwrap(), |parent, n| parent.derive(&link(n)).unwrap());
    assert!((0..200).all(|n| verdict(&chain, "read", &format!("p/d{n}")) == Deny));
    assert_eq!(verdict(&chain, "read", "p/d200"), Allow);
}

#[test]
fn rules_that_differ_only_in_a_text_are_all_found_whichever_parameter_holds_it() {
    for each in [1, 2, 3, 20] {
        let texts = |param| (0..each).map(move |n| (format!("p{param}"), format!("v{n}")));
        let cases = || (0..6).flat_map(texts);
        let rule = |(name, text): (String, String)| json!({"allow": "*", "where": {name: text}});
        let many = rules(cases().map(rule).collect());
        for (name, text) in cases() {
            assert_eq!(verdict_with(&many, "send", json!({&name: text})), Allow, "{name} {text}");
        }
    }
}

#[test]
fn several_rules_together_cover_up_to_64_lists_beside_any_number_of_single_values() {
    let ask = |lists: usize| {
        let with = |first: Value, list: Value| {
            let lists = (1..lists).map(|n| (format!("list{n}"), list.clone()));
            let single = (0..9).map(|n| (format!("single{n}"), json!(true)));
            Value::from_iter(lists.chain(single).chain([("first".to_owned(), first)]))
        };
        let either = [1, 2].map(|n| json!({"allow": "*", "where": with(n.into(), true.into())}));
        verdict_with(&rules(json!(either)), "read", with(json!([1, 2]), json!([true, true])))
    };
    assert_eq!([64, 65, 66].map(ask), [Allow, Deny, Deny]);
}

#[test]
fn any_two_kinds_of_pattern_are_found_side_by_side() {
    let kinds = [("ab*", "abx"), ("*cd", "xcd"), ("*efg*", "xefgx"), ("hi", "hi"), ("j*k", "jxk")];
    for (one, other) in kinds.iter().flat_map(|one| kinds.iter().map(move |other| (one, other))) {
        let both = rules(json!([{"allow": "*"}, {"forbid": "*", "resources": [one.0, other.0]}]));
        let verdicts =
            [one.1, other.1, "z"].map(|name| verdict(&both, "read", &format!("p/{name}")));
        assert_eq!(verdicts, [Deny, Deny, Allow], "{one:?} {other:?}");
    }
}

#[test]
fn no_witness_is_longer_than_a_path_may_be() {
    let through = |letter: &str, length| {
        rules(json!([{"allow": "read", "resources": format!("**/{}", letter.repeat(length))}]))
    };
    let witness = |last: usize| {
        let all = through("a", 3_000).meet(&through("b", 3_000)).meet(&through("c", last));
        all.compare(&rules(json!([]))).ok().map(|it| it.broader_at.unwrap().resource.len())
    };
    assert_eq!([2_190, 2_191, 2_200].map(witness), [Some(8_192), None, None]);
}
