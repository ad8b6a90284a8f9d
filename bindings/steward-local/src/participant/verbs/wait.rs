//! `{"wait": {"work_order_id", "until"}}`

use serde::Deserialize;
use steward_core::Attempt;

use super::{Said, reply};

#[derive(Deserialize)]
pub(super) struct Body {
    work_order_id: String,
    until: Option<Until>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Until {
    Ended,
    Reported,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    reply(match body.until {
        None | Some(Until::Ended) => attempt.wait(body.work_order_id).await,
        Some(Until::Reported) => attempt.wait_for_report(body.work_order_id).await,
    })
}
