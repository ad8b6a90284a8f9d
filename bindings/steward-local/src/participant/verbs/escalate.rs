//! `{"escalate": {"escalation_id", "reason", "question", "options"}}`

use serde_json::{Map, Value};
use steward_core::Attempt;

use super::{Said, in_goal, reply};

pub(super) async fn run(attempt: &Attempt, body: Map<String, Value>) -> Said {
    reply(attempt.escalate(in_goal(attempt, body)?).await)
}
