#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod files;
mod forms;
mod restrictions;
mod schemas;
mod secrets;
mod values;

use proptest::test_runner::{Config, RngSeed};
use serde::Deserialize;
use steward_artifacts::{Artifact, read_artifacts};

const EXAMPLES: &str = include_str!("examples.yaml");

fn read(text: &str) -> Vec<Artifact> {
    let read =
        read_artifacts(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text:.200}"));
    read.into_iter().map(|located| located.artifact).collect()
}

fn refusal(text: &str) -> String {
    read_artifacts(text.as_bytes()).expect_err(text).to_string()
}

/// The examples as an independent parser sees them.
fn example_values() -> Vec<serde_json::Value> {
    let documents = serde_yaml::Deserializer::from_str(EXAMPLES);
    documents.map(|document| Deserialize::deserialize(document).unwrap()).collect()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
