//! The committed schemas. `UPDATE_SCHEMAS=1 cargo test -p steward-artifacts schemas` rewrites them.

use std::path::Path;

use serde_json::{Value, json};
use steward_artifacts::{Artifact, schemas};

use crate::{EXAMPLES, read};

#[test]
fn the_committed_schemas_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../schemas");
    for (kind, schema) in schemas() {
        let path = folder.join(format!("{kind}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, serde_json::to_string_pretty(&schema).unwrap() + "\n").unwrap();
        }
        let committed: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        assert!(schema == committed, "{path:?} is stale: run this test with UPDATE_SCHEMAS=1");
    }
    assert_eq!(folder.read_dir().unwrap().count(), schemas().len());
}

fn validator(kind: &str) -> impl Fn(&Value) -> bool + use<> {
    let (_, schema) = schemas().into_iter().find(|(name, _)| *name == kind).unwrap();
    let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:schema", schema.into()).unwrap();
    let index = compiler.compile("urn:schema", &mut compiled).unwrap();
    move |value| compiled.validate(value, index).is_ok()
}

#[test]
fn the_schemas_accept_every_example_in_both_forms() {
    let any = validator("artifact");
    for artifact in read(EXAMPLES) {
        let own = validator(artifact.kind());
        for form in [artifact.normal_form(), serde_json::to_value(&artifact).unwrap()] {
            assert!(own(&form) && any(&form), "{form}");
        }
    }
}

#[test]
fn the_schema_of_a_grant_agrees_with_its_reader() {
    let accepts = validator("grant");
    for (key, value, good) in [
        ("resource_scope", json!("repo"), true),
        ("resource_scope", json!([]), true),
        ("rules", json!({"forbid": "a", "where": {"n": 1, "t": "x"}}), true),
        ("resource_scope", json!(null), false),
        ("scope", json!([]), false),
        ("granted_by", json!("a b"), false),
        ("budget", json!({"cost": -1}), false),
        ("rules", json!([{"forbid": []}]), false),
        ("rules", json!([{"forbid": "a", "allow": "b"}]), false),
        ("rules", json!([{"allow": "a", "where": {"n": {}}}]), false),
    ] {
        let grant = json!({"authority_grant_id": "a", key: value});
        assert_eq!(accepts(&grant), good, "{grant}");
        assert_eq!(serde_json::from_value::<Artifact>(grant).is_ok(), good);
    }
}
