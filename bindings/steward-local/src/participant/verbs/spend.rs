//! `{"spend": {"name", "amount"}}`

use serde::Deserialize;
use steward_core::Attempt;

use super::{Said, reply};

#[derive(Deserialize)]
pub(super) struct Body {
    name: String,
    amount: u64,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    reply(attempt.spend(&body.name, body.amount).await)
}
