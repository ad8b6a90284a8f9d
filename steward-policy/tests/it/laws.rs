//! Properties of verdicts, held against the reference.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use steward_artifacts::{AuthorityGrant, Condition, Effect, Rule, Timestamp};
use steward_policy::{
    Authority, Params, Relation, Verdict, Witness, normalize_resource, only_reads, strategy,
};

use crate::reference::{self, Grant};
use crate::support::{NOW, for_all, judge};

pub fn compile(chain: &[AuthorityGrant]) -> Authority {
    chain[1..]
        .iter()
        .fold(Authority::new(&chain[0]).unwrap(), |parent, grant| parent.narrow(grant).unwrap())
}

fn requests() -> impl Strategy<Value = Vec<Witness>> {
    vec(strategy::request(), 30)
}

pub fn with_rules(rules: Vec<Rule>) -> AuthorityGrant {
    AuthorityGrant { rules, ..AuthorityGrant::new("g").unwrap() }
}

fn agree(chain: &[AuthorityGrant], requests: &[Witness]) -> Result<(), TestCaseError> {
    let (slow, narrowed) = (reference::chain(chain), compile(chain));
    let met =
        chain.iter().map(|grant| Authority::new(grant).unwrap()).reduce(|a, b| a.meet(&b)).unwrap();
    for request in requests {
        let wanted = reference::verdict(&slow, request);
        prop_assert_eq!(
            (judge(&narrowed, request), judge(&met, request)),
            (wanted, wanted),
            "{}",
            request
        );
    }
    Ok(())
}

#[test]
fn a_chain_gives_the_verdicts_of_the_reference() {
    for_all(500, (vec(strategy::grant(), 1..4), requests()), |(chain, requests)| {
        agree(&chain, &requests)
    });
}

#[test]
fn a_chain_is_denied_from_its_earliest_expiry_on() {
    for_all(
        200,
        (vec(strategy::grant(), 1..3), strategy::request(), 0..5i64),
        |(chain, request, now)| {
            let (authority, now) = (compile(&chain), Timestamp::from_millis(now));
            let expired = chain.iter().any(|grant| grant.expires_at.is_some_and(|at| now >= at));
            let verdict =
                authority.check(&request.action, &request.resource, &request.params, now).verdict();
            prop_assert_eq!(
                verdict,
                if expired { Verdict::Deny } else { judge(&authority, &request) }
            );
            Ok(())
        },
    );
}

#[test]
fn several_rules_together_cover_a_list_as_in_the_reference() {
    let rule = vec(strategy::condition(), 1..3).prop_map(|conditions| Rule {
        conditions: conditions.into_iter().collect(),
        ..Rule::allow(["*"])
    });
    for_all(200, (vec(rule, 2..9), requests()), |(rules, requests)| {
        agree(&[with_rules(rules)], &requests)
    });
}

/// Many rules on few keys, so that every way of filing a pattern gets used; each request is made
/// from one rule, which is often the only one to match it.
#[test]
fn a_large_grant_gives_the_verdicts_of_the_reference() {
    let piece = select(&["a", "B", "cd", "É", "long-name", ".md", "*", "*"][..]);
    let segment = prop_oneof![9 => vec(piece, 1..4).prop_map(|all| all.concat().replace("**", "*").replace("**", "*")), 1 => Just("**".into())];
    let pattern = prop_oneof![2 => vec(segment, 1..4).prop_map(|all| all.join("/")), 1 => Just("p/q".into()), 1 => Just("**".into())];
    let texts = proptest::option::of(vec(0..9u8, 1..3));
    let rule = (vec(0..30u8, 1..16), 1..16usize, vec(pattern, 1..3), texts).prop_map(
        |(actions, most, patterns, texts)| {
            let most = if most < 12 { 1 } else { most };
            let rule =
                Rule::allow(actions.iter().take(most).map(|n| format!("t{}.u{}", n % 3, n / 3)))
                    .on(patterns);
            texts.into_iter().fold(rule, |rule, texts| {
                rule.when("to", Condition::texts(texts.iter().map(|n| format!("Té{n}"))))
            })
        },
    );
    let filling = select(&["", "x", "Quite-a-long-filling"][..]);
    for_all(
        60,
        (vec(rule, 5..70), filling, select(Effect::ALL), 0..4u8),
        |(mut rules, filling, effect, twist)| {
            let requests = rules.iter().map(|rule| {
                let resource =
                    rule.resources.as_ref().unwrap()[0].replace("**", "y/z").replace('*', filling);
                let mut params = Params::new();
                if let Some(Condition::Texts(texts)) = rule.conditions.get("to") {
                    let text = texts.last().unwrap();
                    let twisted = [
                        text.as_str().into(),
                        text.to_uppercase().replace('É', "E\u{301}").into(),
                        texts.clone().into(),
                        7.into(),
                    ];
                    params.insert(
                        "to".into(),
                        <[serde_json::Value; 4]>::into_iter(twisted).nth(twist.into()).unwrap(),
                    );
                }
                let resource = if twist == 1 {
                    format!("top/{}/leaf", resource.to_uppercase())
                } else {
                    resource
                };
                Witness {
                    action: format!("{}.below", rule.actions.last().unwrap()),
                    resource,
                    params,
                }
            });
            let requests: Vec<_> = requests.collect();
            rules.iter_mut().for_each(|rule| rule.effect = effect);
            if effect == Effect::Allow {
                return agree(&[with_rules(rules)], &requests);
            }
            agree(
                &rules
                    .chunks(40)
                    .map(|rules| with_rules(rules.to_vec()).allow(["*"]))
                    .collect::<Vec<_>>(),
                &requests,
            )
        },
    );
}

#[test]
fn meet_obeys_the_lattice_laws() {
    let equal = |a: &Authority, b: &Authority| a.compare(b).unwrap().relation == Relation::Equal;
    for_all(150, vec(strategy::grant(), 3), |grants| {
        // Compiled afresh each time, so that nothing is equal merely by being shared.
        let [a, b, c] = [0, 1, 2].map(|at| {
            let grant = &grants[at];
            move || Authority::new(grant).unwrap()
        });
        prop_assert!(equal(&a().meet(&a()), &a()));
        prop_assert!(equal(&a().meet(&b()), &b().meet(&a())));
        prop_assert!(equal(&a().meet(&b()).meet(&c()), &a().meet(&b().meet(&c()))));
        let shared = a();
        prop_assert!(equal(&shared.meet(&b()).meet(&shared.meet(&c())), &compile(&grants)));
        prop_assert!(!a().meet(&b()).compare(&a()).unwrap().broadens());
        let below = a().compare(&b()).unwrap().broader_at.is_none();
        prop_assert_eq!(below, equal(&a().meet(&b()), &a()));
        Ok(())
    });
}

#[test]
fn a_grant_means_the_same_after_being_written_and_read() {
    for_all(200, strategy::grant(), |grant| {
        let again: AuthorityGrant =
            serde_json::from_str(&serde_json::to_string(&grant).unwrap()).unwrap();
        let comparison =
            Authority::new(&again).unwrap().compare(&Authority::new(&grant).unwrap()).unwrap();
        prop_assert_eq!(comparison.to_string(), "equal");
        Ok(())
    });
}

#[test]
fn rule_order_never_matters() {
    let orders = vec(strategy::rule(), 2..8)
        .prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle()));
    for_all(100, (orders, requests()), |((a, b), requests)| {
        let (a, b) = (compile(&[with_rules(a)]), compile(&[with_rules(b)]));
        prop_assert!(requests.iter().all(|request| judge(&a, request) == judge(&b, request)));
        prop_assert_eq!(a.compare(&b).unwrap().relation, Relation::Equal);
        Ok(())
    });
}

#[test]
fn going_beyond_lifts_only_what_the_parent_gives() {
    for_all(
        200,
        (strategy::grant(), strategy::grant(), requests()),
        |(parent, child, requests)| {
            let lifted = Authority::new(&parent).unwrap().beyond(&child).unwrap();
            let scope =
                child.resource_scope.is_none().then(|| parent.resource_scope.clone()).flatten();
            let open = AuthorityGrant { resource_scope: scope, ..parent }.allow(["*"]);
            let slow = [Grant::new(&open), Grant::new(&child)];
            prop_assert!(
                requests
                    .iter()
                    .all(|request| judge(&lifted, request) == reference::verdict(&slow, request))
            );
            Ok(())
        },
    );
}

#[test]
fn an_unlisted_folder_gets_no_more_than_any_entry_would() {
    for_all(
        200,
        (strategy::grant(), requests(), strategy::resource()),
        |(grant, requests, entry)| {
            let authority = Authority::new(&grant).unwrap();
            for Witness { action, resource, params } in requests {
                let inside = authority
                    .check(&action, &format!("{resource}/{entry}"), &params, NOW)
                    .verdict();
                prop_assert!(
                    authority.check_unlisted(&action, &resource, &params, NOW).verdict() <= inside
                );
            }
            Ok(())
        },
    );
}

#[test]
fn whatever_can_be_changed_lies_in_the_footprint() {
    for_all(400, (vec(strategy::grant(), 1..3), requests()), |(chain, requests)| {
        let (authority, footprint) = (compile(&chain), compile(&chain).footprint());
        for request in requests.iter().filter(|request| judge(&authority, request) != Verdict::Deny)
        {
            prop_assert!(authority.may_ever(&request.action));
            if !only_reads(&request.action) {
                let path =
                    format!("{}/", normalize_resource(&request.resource).unwrap().to_lowercase());
                let holds =
                    |prefix: &String| prefix.is_empty() || path.starts_with(&format!("{prefix}/"));
                prop_assert!(footprint.prefixes().iter().any(holds), "{}", request);
                let there = compile(&[AuthorityGrant::new("g")
                    .unwrap()
                    .allow(["write"])
                    .scope([&request.resource])]);
                prop_assert!(
                    footprint.overlaps(&there.footprint())
                        && there.footprint().overlaps(&footprint)
                );
            }
        }
        Ok(())
    });
}

#[test]
fn any_text_is_normalized_as_in_the_reference() {
    let piece = select(
        &[
            "a", "a", "bcd", "Z", "/", "/", "/", ".", ".", "\\", "\0", "\u{1f}", "\u{7f}",
            "\u{85}", " ", "~", "e\u{301}",
        ][..],
    );
    for_all(3000, (0..20usize, vec(piece, 0..6), 0..10usize), |(before, pieces, after)| {
        let text = format!(
            "{}{}{}",
            "a".repeat(before),
            pieces.concat(),
            "b".repeat(after / 2 * (after % 2))
        );
        let kept: Vec<_> = text.split('/').filter(|segment| !["", "."].contains(segment)).collect();
        let wanted = reference::segments(&text).map(|_| kept.join("/").replace("e\u{301}", "é"));
        prop_assert_eq!(normalize_resource(&text).ok().map(String::from), wanted);
        Ok(())
    });
}
