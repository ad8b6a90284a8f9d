//! What a program can say. A line is an object, and one of its keys is a verb.
//!
//! To add a verb, write a module with `pub(super) async fn run(&Attempt, Body) -> Said`, where
//! `Body` is any type that deserializes, and name the module in `verbs!`. Keys that a body does not
//! know are ignored, and who speaks is known from the `Attempt` alone.

use std::pin::Pin;

use serde::Serialize;
use serde_json::{Map, Value, json};
use steward_core::{Attempt, Error, Report};

/// What follows a line.
pub(super) enum Step {
    Reply(Value),
    Quiet,
    Finish(Report),
}

/// An error fails the attempt.
type Said = Result<Step, Box<dyn std::error::Error + Send + Sync>>;

type Verb = for<'a> fn(&'a Attempt, Value) -> Pin<Box<dyn Future<Output = Said> + Send + 'a>>;

macro_rules! verbs {
    ($($name:ident),* $(,)?) => {
        const VERBS: &[(&str, Verb)] = &[$((stringify!($name), |attempt, body| {
            Box::pin(async move { $name::run(attempt, serde_json::from_value(body)?).await })
        })),*];
    };
}

mod act;
mod artifacts;
mod cancel;
mod delegate;
mod escalate;
mod inbox;
mod progress;
mod result;
mod spend;
mod verify;
mod wait;

verbs![act, artifacts, cancel, delegate, escalate, inbox, progress, result, spend, verify, wait];

/// The one verb of a line, by name, and its body.
pub(super) fn find(mut line: Value) -> Result<(&'static str, Verb, Value), String> {
    let mut said = VERBS.iter().filter(|(name, _)| line.get(name).is_some());
    match (said.next(), said.next()) {
        (Some(&(name, verb)), None) => Ok((name, verb, line[name].take())),
        _ => {
            let names: Vec<_> = VERBS.iter().map(|(name, _)| *name).collect();
            Err(format!("it needs exactly one of the keys {}", names.join(", ")))
        }
    }
}

/// Tells the program what the engine made of its command. A refusal is an answer, not a fault.
fn reply(outcome: Result<impl Serialize, Error>) -> Said {
    Ok(Step::Reply(match outcome {
        Ok(output) => json!({"outcome": "done", "output": output}),
        Err(error) => {
            let outcome = if matches!(error, Error::Refused(_)) { "denied" } else { "failed" };
            json!({"outcome": outcome, "reason": error.to_string(), "code": error.code()})
        }
    }))
}

/// Reads an artifact that belongs to the attempt's own goal unless it names one.
fn in_goal<T: serde::de::DeserializeOwned>(
    attempt: &Attempt,
    mut artifact: Map<String, Value>,
) -> Result<T, serde_json::Error> {
    artifact.entry("goal_contract_id").or_insert_with(|| json!(attempt.order().goal_contract_id));
    serde_json::from_value(artifact.into())
}
