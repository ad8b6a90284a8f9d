//! `{"wait": {"work_order_id"}}`

use serde::Deserialize;
use steward_core::Attempt;

use super::{Said, reply};

#[derive(Deserialize)]
pub(super) struct Body {
    work_order_id: String,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    reply(attempt.wait(body.work_order_id).await)
}
