//! The update that the Principal reads.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::field::plain_field;
use crate::vocabulary::vocabulary;

/// The state of the work, for the Principal (§10.8), in the form that any Steward can exchange.
///
/// Stewards differ in how much they say, so its entries are free-form and it keeps unknown keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StewardDigest {
    /// Where the goal stands.
    pub goal_status: GoalStatus,
    /// What is done.
    #[serde(default, deserialize_with = "entries")]
    pub completed: Vec<Value>,
    /// What is being done.
    #[serde(default, deserialize_with = "entries")]
    pub in_progress: Vec<Value>,
    /// What cannot go on.
    #[serde(default, deserialize_with = "entries")]
    pub blocked: Vec<Value>,
    /// What waits for the Principal.
    #[serde(default, deserialize_with = "entries")]
    pub decisions_needed: Vec<Value>,
    /// What could change the outcome.
    #[serde(default, deserialize_with = "entries")]
    pub material_risks: Vec<Value>,
    /// Who is doing what, or how to find out.
    #[serde(default)]
    pub participant_details: Value,
    /// The condition or time of the next update.
    #[serde(default)]
    pub next_checkpoint: Value,
    /// Every other key.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

plain_field!(StewardDigest);

fn entries<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Value>, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::Null => Vec::new(),
        Value::Array(entries) => entries,
        entry => vec![entry],
    })
}

vocabulary! {
    /// Where a goal stands.
    #[derive(Default)]
    pub enum GoalStatus as "goal status" {
        /// There is no work.
        #[default]
        Idle = "idle",
        /// Work goes on.
        InProgress = "in_progress",
        /// All that is left waits for something.
        Blocked = "blocked",
        /// It was reached.
        Completed = "completed",
        /// Part of it was reached.
        Partial = "partial",
        /// It was not reached.
        Failed = "failed",
        /// It is no longer wanted.
        Cancelled = "cancelled",
        /// Its authority was taken away.
        Revoked = "revoked",
    }
}
