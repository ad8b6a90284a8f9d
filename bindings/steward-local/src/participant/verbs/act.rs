//! `{"act": {"action", "resource", "params", "key", "call_id", "again"}}` and
//! `{"act": {"approval"}}`

use serde::Deserialize;
use serde_json::{Map, Value, json};
use steward_core::policy::Params;
use steward_core::{ActError, FromRecord, Request};

use super::{Next, Said, Talk, from_record, reply};

#[derive(Deserialize)]
struct Spelled {
    action: String,
    resource: Resources,
    params: Option<Params>,
    key: Option<String>,
    call_id: Option<String>,
    again: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`resource` is a path or a list of paths")]
enum Resources {
    One(String),
    Several(Vec<String>),
}

impl From<Spelled> for Request {
    fn from(Spelled { action, resource, params, key, call_id, again }: Spelled) -> Self {
        let resources = match resource {
            Resources::One(path) => vec![path],
            Resources::Several(paths) => paths,
        };
        let (params, again) = (params.unwrap_or_default(), again.unwrap_or_default());
        Self { action, resources, params, key, call_id, again }
    }
}

pub(super) async fn run(talk: &mut Talk, mut body: Map<String, Value>) -> Said {
    body.retain(|_, value| !value.is_null());
    let request = match body.remove("approval") {
        None => serde_json::from_value::<Spelled>(body.into())?.into(),
        Some(Value::String(id)) if body.is_empty() => match talk.attempt.approved(id).await {
            Ok(request) => request,
            Err(error) => return reply(Err::<(), _>(error)),
        },
        Some(_) => return Err("`approval` is an id, and takes nothing beside it".into()),
    };
    let before = talk.attempt.replayed_calls();
    let (outcome, reason) = match talk.attempt.act(request).await {
        Ok(done) => {
            let mut reply = json!({"outcome": "done", "evidence": done.evidence});
            reply["output"] = done.output;
            return Ok(Next::Counted(from_record(reply, done.from_record)));
        }
        Err(ActError::Denied(reason)) => ("denied", reason),
        Err(ActError::Failed(reason)) => ("failed", reason),
        Err(ActError::Unknown(reason)) => ("unknown", reason),
    };
    let replayed = (talk.attempt.replayed_calls() > before).then_some(FromRecord::Replayed);
    Ok(Next::Counted(from_record(json!({"outcome": outcome, "reason": reason}), replayed)))
}
