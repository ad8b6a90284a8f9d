//! No slip of the pen drops a restriction, whichever format reads it.

use serde_json::Value;
use steward_artifacts::*;

use crate::{example_values, read, refusal};

/// The pointer of every value within `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => {
            map.iter().map(|(key, child)| (format!("{at}/{key}"), child)).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().map(|(n, child)| (format!("{at}/{n}"), child)).collect()
        }
        _ => Vec::new(),
    };
    children
        .iter()
        .flat_map(|(at, child)| [vec![at.clone()], pointers(child, at)].concat())
        .collect()
}

#[test]
fn no_key_of_a_binding_artifact_may_lack_its_value() {
    let mut tried = 0;
    for example in example_values() {
        let kind = Artifact::kind(&serde_json::from_value(example.clone()).unwrap());
        if !["relationship", "participant", "resource", "goal", "grant", "order"].contains(&kind) {
            continue;
        }
        for pointer in pointers(&example, "") {
            let mut broken = example.clone();
            *broken.pointer_mut(&pointer).unwrap() = Value::Null;
            let yaml = serde_yaml::to_string(&broken).unwrap().replace(" null", "");
            assert!(refusal(&yaml).contains("has no value"), "{pointer}: {}", refusal(&yaml));
            assert!(serde_json::from_value::<Artifact>(broken).is_err(), "{pointer}");
            match kind {
                "grant" => assert!(serde_yaml::from_str::<AuthorityGrant>(&yaml).is_err()),
                "relationship" => {
                    assert!(serde_yaml::from_str::<StewardRelationship>(&yaml).is_err())
                }
                _ => {}
            }
            tried += 1;
        }
    }
    assert!(tried > 150, "{tried}");
}

#[test]
fn a_doubtful_grant_is_refused_by_every_reader() {
    for (keys, cause) in [
        (r#""forbiden_actions": ["a"]"#, "did you mean `forbidden_actions`?"),
        (r#""rules": [], "rules": []"#, "`rules` is repeated"),
        (r#""budget": {"cost": 1, "cost": 9}"#, "`cost` is repeated"),
        (r#""budget": {"cost": -1}"#, "not negative"),
        (r#""budget": {"cost": 1.5}"#, "whole number"),
        (r#""delegate_only": "yes""#, "`true` or `false`"),
        (r#""expires_at": "2030-01-01T12:00:00""#, "with an offset"),
        (r#""rules": [{}]"#, "exactly one of"),
        (r#""rules": [{"allow": "a", "forbid": "b"}]"#, "exactly one of"),
        (r#""rules": [{"forbid": []}]"#, "empty list of actions"),
        (r#""rules": [{"allow": "a", "resources": []}]"#, "empty list of `resources`"),
        (r#""rules": [{"allow": "a", "resource": "b"}]"#, "did you mean `resources`?"),
        (r#""rules": [{"allow": "a", "where": {}}]"#, "empty `where`"),
        (r#""rules": [{"allow": "a", "where": {"n": {}}}]"#, "a range needs"),
        (r#""rules": [{"allow": "a", "where": {"n": []}}]"#, "empty list"),
        (r#""rules": [{"allow": "a", "where": {"n": {"mx": 1}}}]"#, "did you mean `max`?"),
        (r#""rules": [{"allow": "a", "where": {"n": 1, "n": 2}}]"#, "`n` is repeated"),
        (r#""rules": [{"allow": "a", "where": {"n": 9007199254740993}}]"#, "too many digits"),
    ] {
        let text = format!(r#"{{"authority_grant_id": "a", {keys}}}"#);
        assert!(refusal(&text).contains(cause), "{text}: {}", refusal(&text));
        assert!(serde_json::from_str::<AuthorityGrant>(&text).is_err(), "{text}");
        assert!(serde_json::from_str::<Artifact>(&text).is_err(), "{text}");
        assert!(serde_yaml::from_str::<AuthorityGrant>(&text).is_err(), "{text}");
    }
}

#[test]
fn a_bound_that_is_not_finite_is_refused() {
    for bound in [".nan", ".inf", "1e999", "{max: .nan}", "{min: -.inf}"] {
        let text = format!("authority_grant_id: a\nrules: {{allow: a, where: {{n: {bound}}}}}");
        assert!(refusal(&text).contains("out of range"), "{}", refusal(&text));
    }
    assert!(serde_yaml::from_str::<Condition>(".nan").is_err());
}

#[test]
fn an_empty_scope_stays_apart_from_an_omitted_one() {
    let [Artifact::Grant(grant)] = &read("authority_grant_id: a\nresource_scope: []")[..] else {
        panic!()
    };
    assert_eq!((&grant.resource_scope, &grant.allowed_actions), (&Some(vec![]), &None));
    let written = serde_json::to_string(grant).unwrap();
    assert_eq!(written, r#"{"authority_grant_id":"a","resource_scope":[]}"#);
    assert_eq!(&AuthorityGrant::new("a").unwrap().scope([""; 0]), grant);
}

#[test]
fn what_could_not_be_read_back_cannot_be_written() {
    let grant = |rule| Artifact::from(AuthorityGrant::new("a").unwrap().rule(rule));
    let mut idle = StewardRelationship::new("r", "p", "s").unwrap();
    idle.work_policy.max_parallel = 0;
    let mut order = WorkOrder::new("w", "g", "t").unwrap();
    order.budget.amounts.insert("time".into(), 5);
    for artifact in [
        grant(Rule::allow([""; 0])),
        grant(Rule::allow(["a"]).on([""; 0])),
        grant(Rule::allow(["a"]).when("n", Condition::at_most(f64::NAN))),
        grant(Rule::allow(["a"]).when("n", Condition::Range(Range::default()))),
        grant(Rule::allow(["a"]).when("n", Condition::Texts(vec![]))),
        idle.into(),
        order.into(),
    ] {
        assert!(artifact.validate().is_err(), "{artifact:?}");
        assert!(serde_json::to_string(&artifact).is_err(), "{artifact:?}");
        assert!(
            serde_json::from_value::<Artifact>(artifact.normal_form()).is_err(),
            "{artifact:?}"
        );
    }
    assert_eq!(grant(Rule::allow(["a"])).validate(), Ok(()));
}
