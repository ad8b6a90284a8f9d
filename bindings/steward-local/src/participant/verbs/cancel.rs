//! `{"cancel": {"work_order_id", "reason"}}`

use serde::Deserialize;
use steward_core::Attempt;

use super::{Said, reply};

#[derive(Deserialize)]
pub(super) struct Body {
    work_order_id: String,
    #[serde(default)]
    reason: String,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    reply(attempt.cancel(body.work_order_id, &body.reason).await)
}
