//! `compare` and `derive` say no false yes and no false no: a witness shows what it claims under the
//! reference, and where there is none, a full search of a small universe finds none either.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use steward_artifacts::{AuthorityGrant, Condition, Effect, Rule};
use steward_policy::{Relation, Verdict, normalize_resource, strategy};

use crate::laws::{compile, with_rules};
use crate::reference::{self, lowest, names, segments};
use crate::support::{for_all, rules};
use crate::universe::{USUAL, Universe, joined};

fn compares_exactly(
    a: &[AuthorityGrant],
    b: &[AuthorityGrant],
    universe: &Universe,
) -> Result<(), TestCaseError> {
    let comparison = compile(a).compare(&compile(b)).unwrap();
    let (a, b) = (reference::chain(a), reference::chain(b));
    for (witness, high, low) in
        [(&comparison.broader_at, &a, &b), (&comparison.narrower_at, &b, &a)]
    {
        if let Some(witness) = witness {
            prop_assert!(
                reference::verdict(high, witness) > reference::verdict(low, witness),
                "{}",
                witness
            );
            prop_assert_eq!(&normalize_resource(&witness.resource).unwrap(), &witness.resource);
        } else {
            let missed = universe.find(a.iter().chain(&b), |action, path, params| {
                let high = lowest(high, action, path, params);
                high > Verdict::Deny && high > lowest(low, action, path, params)
            });
            prop_assert_eq!(missed, None);
        }
    }
    let relations =
        [[Relation::Equal, Relation::Narrower], [Relation::Broader, Relation::Incomparable]];
    let relation = relations[usize::from(comparison.broader_at.is_some())]
        [usize::from(comparison.narrower_at.is_some())];
    prop_assert_eq!(comparison.relation, relation);
    Ok(())
}

/// Two grants that share most of their rules, so that what sets them apart is hard to find.
fn neighbours(
    rule: impl Strategy<Value = Rule> + Clone,
) -> impl Strategy<Value = [AuthorityGrant; 2]> {
    (vec(rule.clone(), 1..5), vec(rule.clone(), 0..2), vec(rule, 1..3))
        .prop_map(|(shared, a, b)| [a, b].map(|own| with_rules([own, shared.clone()].concat())))
}

fn word(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> + Clone {
    vec(select(pieces), 1..=most).prop_map(|pieces| pieces.concat())
}

fn effect() -> impl Strategy<Value = Effect> + Clone {
    select(&[Effect::Allow, Effect::Allow, Effect::Confirm, Effect::Forbid][..])
}

fn path_rule(pieces: &'static [&'static str]) -> impl Strategy<Value = Rule> + Clone {
    let pattern = word(pieces, 4).prop_filter("the pattern is valid", |pattern| {
        segments(pattern).is_some()
            && pattern.split('/').all(|segment| segment == "**" || !segment.contains("**"))
    });
    (effect(), pattern).prop_map(|(effect, pattern)| Rule::new(effect, ["*"]).on([pattern]))
}

#[test]
fn chains_compare_exactly() {
    let chain = || vec(strategy::grant(), 1..3);
    for_all(60, (chain(), chain()), |(a, b)| compares_exactly(&a, &b, &USUAL));
}

#[test]
fn grants_that_differ_little_compare_exactly() {
    for_all(80, neighbours(strategy::rule()), |[a, b]| compares_exactly(&[a], &[b], &USUAL));
}

#[test]
fn wildcards_and_dots_compare_exactly() {
    let universe = Universe::new(joined(&["a", "A", ".", "z", "/"], 4, ""), Vec::new());
    let rule = path_rule(&["a", "A", ".", "*", "*", "/", "/**/"]);
    for_all(200, neighbours(rule), |[a, b]| compares_exactly(&[a], &[b], &universe));
}

#[test]
fn letters_that_fold_or_combine_compare_exactly() {
    let universe = Universe::new(
        joined(&["s", "S", "ß", "ſ", "\u{301}", "\u{323}", "\u{33f}", "0"], 3, ""),
        Vec::new(),
    );
    let rule = path_rule(&["s", "S", "ß", "\u{301}", "\u{323}", "\u{33f}", "*", "*"]);
    for_all(150, neighbours(rule), |[a, b]| compares_exactly(&[a], &[b], &universe));
}

#[test]
fn texts_compare_exactly() {
    let universe = Universe::new(["p".to_owned()], joined(&["a", "A", "/", "z"], 3, ""));
    let rule = (effect(), vec(word(&["a", "A", "/", "*", "*"], 3), 1..3))
        .prop_map(|(effect, texts)| Rule::new(effect, ["*"]).when("to", Condition::Texts(texts)));
    for_all(150, neighbours(rule), |[a, b]| compares_exactly(&[a], &[b], &universe));
}

#[test]
fn conditions_on_several_parameters_compare_exactly() {
    let rule = (
        effect(),
        proptest::option::weighted(0.3, select(&["p", "p/a", "q"][..])),
        vec(strategy::condition(), 1..4),
    );
    let rule = rule.prop_map(|(effect, on, conditions)| Rule {
        resources: on.map(|on| vec![on.to_owned()]),
        conditions: conditions.into_iter().collect(),
        ..Rule::new(effect, ["*"])
    });
    for_all(100, neighbours(rule), |[a, b]| compares_exactly(&[a], &[b], &USUAL));
}

/// A child made from its parent's own rules, changed a little, so that it is often just inside.
fn child_of(
    parent: &AuthorityGrant,
    picks: &[(Index, u8, Rule)],
    scope: Option<Vec<String>>,
) -> AuthorityGrant {
    let mut gives: Vec<_> =
        parent.rules.iter().filter(|rule| rule.effect != Effect::Forbid).cloned().collect();
    gives.extend(parent.allowed_actions.iter().flatten().map(|action| Rule::allow([action])));
    let rules = picks.iter().map(|(pick, change, other)| {
        let mut rule = if gives.is_empty() { other } else { pick.get(&gives) }.clone();
        match change {
            0 => rule.actions = other.actions.clone(),
            1 | 2 => rule.resources = other.resources.clone(),
            3 => rule.conditions.extend(other.conditions.clone()),
            4 => rule = Rule { effect: Effect::Forbid, ..other.clone() },
            _ => {}
        }
        rule
    });
    AuthorityGrant { resource_scope: scope, ..with_rules(rules.collect()) }
}

#[test]
fn a_child_is_refused_exactly_when_it_asks_too_much_and_never_outranks_an_ancestor() {
    let outcomes = [0; 3].map(Cell::new);
    let step = (
        vec((any::<Index>(), 0..8u8, strategy::rule()), 1..3),
        proptest::option::weighted(0.3, vec(strategy::pattern(), 1..3)),
    );
    for_all(120, (strategy::grant(), vec(step, 3)), |(root, steps)| {
        let (mut holder, mut grants) = (compile(std::slice::from_ref(&root)), vec![root]);
        for (picks, scope) in steps {
            let asked = child_of(grants.last().unwrap(), &picks, scope);
            let outcome = holder.derive(&asked);
            let chain = reference::chain(&[&grants[..], std::slice::from_ref(&asked)].concat());
            let (child, ancestors) = chain.split_last().unwrap();
            let exceeds = |action: &str, path: &[_], params: &_| {
                child.on(action, path, params) != Verdict::Deny
                    && (child.scope.is_some() || ancestors.iter().all(|grant| grant.in_scope(path)))
                    && !ancestors.iter().all(|grant| grant.gives(action, path, params))
            };
            if let Some(witness) = outcome.as_ref().err().and_then(|refusal| refusal.witness()) {
                prop_assert!(
                    exceeds(
                        &witness.action,
                        &segments(&witness.resource).unwrap(),
                        &witness.params
                    ),
                    "{}",
                    witness
                );
                outcomes[0].update(|count| count + 1);
                continue;
            }
            prop_assert_eq!(USUAL.find(&chain, exceeds), None);
            match outcome {
                Ok(derived) => {
                    for name in asked
                        .rules
                        .iter()
                        .filter(|rule| rule.effect != Effect::Forbid)
                        .flat_map(|rule| &rule.actions)
                    {
                        let only = AuthorityGrant::new("only").unwrap().allow([name]);
                        let left = derived
                            .narrow(&only)
                            .unwrap()
                            .compare(&compile(&[with_rules(Vec::new())]))
                            .unwrap();
                        prop_assert!(left.broader_at.is_some_and(|witness| reference::verdict(
                            &chain, &witness
                        ) != Verdict::Deny));
                    }
                    grants.push(asked);
                    for end in 1..=grants.len() {
                        let comparison = derived.compare(&compile(&grants[..end])).unwrap();
                        prop_assert!(!comparison.broadens());
                    }
                    let met = grants
                        .iter()
                        .map(|grant| compile(std::slice::from_ref(grant)))
                        .reduce(|a, b| a.meet(&b));
                    prop_assert_eq!(
                        derived.compare(&met.unwrap()).unwrap().relation,
                        Relation::Equal
                    );
                    holder = derived;
                    outcomes[1].update(|count| count + 1);
                }
                Err(refusal) => {
                    let refusal = refusal.to_string();
                    let name = refusal.split('`').nth(1).unwrap();
                    let left = |action: &str, path: &[_], params: &_| {
                        names(name, action) && lowest(&chain, action, path, params) != Verdict::Deny
                    };
                    prop_assert_eq!(USUAL.find(&chain, left), None, "{}", refusal);
                    outcomes[2].update(|count| count + 1);
                }
            }
        }
        Ok(())
    });
    assert!(
        outcomes.iter().all(|count| count.get() >= 20),
        "some outcome is hardly tested: {outcomes:?}"
    );
}

/// The search jumps back over choices that had no hand in a dead end. It takes many parameters that
/// constrain each other to tell a right jump from a wrong one.
#[test]
fn tangled_conditions_compare_as_trying_every_value_does() {
    const PARAMS: usize = 9;
    let term = || vec((0..PARAMS, proptest::bool::ANY), 2..4);
    for_all(
        400,
        (vec(term(), 1..4), vec(term(), 12..26), 0..1_000usize),
        |(ours, theirs, names)| {
            let rule = |term: &Vec<(usize, bool)>, rest: Option<Value>| {
                let condition = |param: usize| {
                    let side = term.iter().find(|(of, _)| *of == param).map(|(_, side)| *side);
                    let side = side.map(|high| json!({if high { "above" } else { "max" }: 0}));
                    Some((format!("p{}", names + param * param), side.or(rest.clone())?))
                };
                json!({"allow": "*", "where": Value::from_iter((0..PARAMS).filter_map(condition))})
            };
            let any_number = json!({"min": -1, "max": 1});
            let a = rules(ours.iter().map(|term| rule(term, Some(any_number.clone()))).collect());
            let b = rules(theirs.iter().map(|term| rule(term, None)).collect());
            let covers = |terms: &[Vec<(usize, bool)>], values: usize| {
                terms.iter().any(|term| {
                    let first = |param| term.iter().find(|(of, _)| *of == param).unwrap().1;
                    term.iter().all(|(param, _)| first(*param) == (values >> param & 1 == 1))
                })
            };
            let exceeds = (0..1 << PARAMS).any(|it| covers(&ours, it) && !covers(&theirs, it));
            prop_assert_eq!(a.compare(&b).unwrap().broader_at.is_some(), exceeds);
            Ok(())
        },
    );
}
