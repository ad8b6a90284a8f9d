//! Strategies that generate valid grants and requests, for property tests of bindings.
//!
//! They draw on a small vocabulary, so that rules and requests often meet. Most resources start at
//! `p` or `q`, and the parameters are `amount`, `to` and `force`.
//!
//! ```
//! use proptest::prelude::*;
//! use steward_artifacts::Timestamp;
//! use steward_policy::{Authority, strategy};
//!
//! proptest!(|(parent in strategy::grant(), child in strategy::grant(), request in strategy::request())| {
//!     let verdict = |authority: &Authority| {
//!         authority.check(&request.action, &request.resource, &request.params, Timestamp::EPOCH).verdict()
//!     };
//!     let parent = Authority::new(&parent)?;
//!     prop_assert!(verdict(&parent.narrow(&child)?) <= verdict(&parent));
//! });
//! ```

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use steward_artifacts::{AuthorityGrant, Condition, Effect, Range, Rule, Timestamp};

use crate::{Params, Witness};

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    select(texts).prop_map(str::to_owned)
}

fn path(
    top: &'static [&'static str],
    below: &'static [&'static str],
) -> impl Strategy<Value = String> + Clone {
    (one_of(top), vec(one_of(below), 0..3))
        .prop_map(|(top, below)| [vec![top], below].concat().join("/"))
}

/// The action of a request.
pub fn action() -> impl Strategy<Value = String> + Clone {
    one_of(&["read", "write", "Write", "git", "git.push", "git.push.force", "github", "purchase"])
}

/// An action as a rule names it: also `*`, `git.*` and a class.
pub fn action_pattern() -> impl Strategy<Value = String> + Clone {
    one_of(&[
        "*",
        "*",
        "read",
        "write",
        "write",
        "WRITE",
        "git",
        "git.*",
        "git.push",
        "purchase",
        "spend_money",
    ])
}

/// A resource, not always in normal form.
pub fn resource() -> impl Strategy<Value = String> + Clone {
    path(
        &["p", "p", "p", "q", "P"],
        &["a", "a", "b", "A", "ab", "a.md", "b.MD", ".env", "é", "E\u{301}", ".", ""],
    )
}

/// A pattern over resources.
pub fn pattern() -> impl Strategy<Value = String> + Clone {
    path(
        &["p", "p", "p", "p", "q", "*", "**", "a", "*.md", ".env"],
        &["a", "a", "b", "A", "*", "**", "a*", "*b", "*.md", "a*b", ".env", "é"],
    )
}

/// A parameter's name and a condition on it, now and then of a type that its values seldom have.
pub fn condition() -> impl Strategy<Value = (String, Condition)> + Clone {
    let range = (0..4u8, 1..4u8, 0..3u8, 0..3u8).prop_map(|(low, width, lower, upper)| {
        let (low, high) = (f64::from(low), f64::from(low + width));
        let (min, above) = ((lower == 0).then_some(low), (lower == 1).then_some(low));
        let (max, below) =
            ((upper == 0 || lower + upper == 4).then_some(high), (upper == 1).then_some(high));
        Condition::Range(Range { min, max, above, below })
    });
    let texts = vec(one_of(&["a", "A", "b", "ab", "*", "a*", "*b", "*a*"]), 1..3)
        .prop_map(Condition::Texts);
    prop_oneof![
        (one_of(&["amount", "amount", "amount", "to"]), range),
        (one_of(&["to"]), texts),
        (one_of(&["force", "force", "amount"]), any::<bool>().prop_map(Condition::Bool)),
    ]
}

/// Parameters, with some missing, of the wrong type or lists.
pub fn params() -> impl Strategy<Value = Params> + Clone {
    fn param(
        name: &'static str,
        usual: Vec<Value>,
    ) -> impl Strategy<Value = Option<(String, Value)>> + Clone {
        let odd =
            select(vec![Value::Null, json!("1"), json!(1), json!(true), json!({}), json!([[1]])]);
        let one = prop_oneof![8 => select(usual), 1 => odd];
        let value = prop_oneof![3 => one.clone(), 1 => vec(one, 0..4).prop_map(Value::Array)];
        weighted(0.85, value.prop_map(move |value| (name.to_owned(), value)))
    }
    (
        param("amount", (-1..7).map(Value::from).chain([0.5, 2.0, 2.5].map(Value::from)).collect()),
        param("to", ["a", "A", "b", "ab", "aB", "ba", "c", ""].map(Value::from).into()),
        param("force", vec![true.into(), false.into()]),
    )
        .prop_map(|(amount, to, force)| [amount, to, force].into_iter().flatten().collect())
}

/// A request, in the same shape as a witness.
pub fn request() -> impl Strategy<Value = Witness> + Clone {
    (action(), resource(), params()).prop_map(|(action, resource, params)| Witness {
        action,
        resource,
        params,
    })
}

/// An allow, confirm or forbid rule.
pub fn rule() -> impl Strategy<Value = Rule> + Clone {
    let effect = select(&[Effect::Allow, Effect::Allow, Effect::Confirm, Effect::Forbid][..]);
    (
        effect,
        vec(action_pattern(), 1..3),
        weighted(0.75, vec(pattern(), 1..3)),
        weighted(0.4, vec(condition(), 1..3)),
    )
        .prop_map(|(effect, actions, resources, conditions)| Rule {
            effect,
            actions,
            resources,
            conditions: conditions.into_iter().flatten().collect(),
        })
}

/// A grant with up to four rules. If it expires, it does so 1 to 3 ms after the epoch.
pub fn grant() -> impl Strategy<Value = AuthorityGrant> + Clone {
    let lists = (weighted(0.6, vec(action_pattern(), 0..4)), weighted(0.1, action_pattern()));
    let limits = (weighted(0.2, 1..4i64), weighted(0.2, 0..4u64), weighted(0.2, 0..4u32));
    (0..1000u32, lists, weighted(0.4, vec(pattern(), 1..3)), vec(rule(), 0..5), limits)
        .prop_filter_map(
            "the id is valid",
            |(
                number,
                (allowed_actions, forbidden),
                resource_scope,
                rules,
                (expiry, cost, depth),
            )| {
                Some(AuthorityGrant {
                    allowed_actions,
                    forbidden_actions: forbidden.into_iter().collect(),
                    resource_scope,
                    rules,
                    expires_at: expiry.map(Timestamp::from_millis),
                    budget: cost.map(|cost| ("cost".to_owned(), cost)).into_iter().collect(),
                    delegation_depth: depth.unwrap_or(0),
                    ..AuthorityGrant::new(format!("auth-{number}")).ok()?
                })
            },
        )
}
