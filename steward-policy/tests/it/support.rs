//! Short ways to write grants and ask about them.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use serde_json::{Value, json};
use steward_artifacts::{AuthorityGrant, StewardRelationship, Timestamp};
use steward_policy::{Authority, Params, Verdict, Witness};

pub const NOW: Timestamp = Timestamp::EPOCH;

/// A grant from its JSON form, with the id `g` unless it has one.
pub fn grant(mut fields: Value) -> AuthorityGrant {
    fields.as_object_mut().unwrap().entry("authority_grant_id").or_insert("g".into());
    serde_json::from_value(fields).unwrap()
}

pub fn authority(fields: Value) -> Authority {
    Authority::new(&grant(fields)).unwrap()
}

pub fn rules(rules: Value) -> Authority {
    authority(json!({"rules": rules}))
}

pub fn relationship(policy: Value, classes: Value) -> StewardRelationship {
    let fields = json!({
        "relationship_id": "rel", "principal_id": "owner", "steward_identity": "steward",
        "standing_authority": policy, "action_classes": classes,
    });
    serde_json::from_value(fields).unwrap()
}

pub fn standing(policy: Value) -> Authority {
    Authority::standing(&relationship(policy, json!({}))).unwrap()
}

pub fn params(fields: Value) -> Params {
    serde_json::from_value(fields).unwrap()
}

pub fn verdict(authority: &Authority, action: &str, resource: &str) -> Verdict {
    authority.check(action, resource, &Params::new(), NOW).verdict()
}

pub fn verdict_with(authority: &Authority, action: &str, fields: Value) -> Verdict {
    authority.check(action, "p", &params(fields), NOW).verdict()
}

pub fn judge(authority: &Authority, request: &Witness) -> Verdict {
    authority.check(&request.action, &request.resource, &request.params, NOW).verdict()
}

/// Runs a property from a fixed seed. `STEWARD_EFFORT` multiplies the cases and changes the seed.
pub fn for_all<S: Strategy>(
    cases: u32,
    strategy: S,
    property: impl Fn(S::Value) -> TestCaseResult,
) {
    let effort: u32 = std::env::var("STEWARD_EFFORT").map_or(1, |effort| effort.parse().unwrap());
    let rng_seed = RngSeed::Fixed(effort.into());
    let config =
        Config { cases: cases * effort, rng_seed, failure_persistence: None, ..Config::default() };
    if let Err(failure) = TestRunner::new(config).run(&strategy, property) {
        panic!("{failure}");
    }
}
