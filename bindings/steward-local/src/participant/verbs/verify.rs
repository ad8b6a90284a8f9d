//! `{"verify": {"work_order_id", "checks"}}`

use serde::Deserialize;
use steward_core::Attempt;
use steward_core::artifacts::CriterionCheck;

use super::{Said, reply};

#[derive(Deserialize)]
pub(super) struct Body {
    work_order_id: String,
    checks: Vec<CriterionCheck>,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    reply(attempt.verify(body.work_order_id, body.checks).await)
}
