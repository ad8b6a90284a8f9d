//! `{"delegate": {"work_order", "grant"}}`

use serde::Deserialize;
use serde_json::{Map, Value};
use steward_core::artifacts::AuthorityGrant;
use steward_core::{Attempt, Plan};

use super::{Said, in_goal, reply};

// A misspelt `grant` would hand the order all of its issuer's authority.
#[derive(Deserialize)]
pub(super) struct Body {
    work_order: Map<String, Value>,
    grant: Option<AuthorityGrant>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

pub(super) async fn run(attempt: &Attempt, body: Body) -> Said {
    if let Some((key, _)) = body.others.iter().find(|(_, value)| value.is_object()) {
        return Err(format!("it takes `work_order` and `grant`, but not {key:?}").into());
    }
    let order = in_goal(attempt, body.work_order)?;
    let plan = match body.grant {
        Some(grant) => Plan::new().order_under(order, grant),
        None => Plan::new().order(order),
    };
    reply(attempt.delegate(plan).await)
}
