//! What came of a call, as a tool's result.

use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, MetaObject};
use serde_json::{Value, json};
use steward_core::Done;

use super::acting::Answer;
use super::catalogue::Nature;

/// The keys in a result's `_meta`.
const EVIDENCE: &str = "steward/evidence";
const FROM_RECORD: &str = "steward/from_record";

const GIVEN_UP: &str = "This answer is from the record. You made this call before and may have \
    given it up, but it was carried out. It was not done again. If you mean it to happen once more, \
    call again.";
const OUTDATED: &str = "Nothing was done now. The output above is from the record: you gave this \
    call up before, but it was carried out. Things may have changed since. Make the same call again \
    only if you want it done once more.";

pub(super) fn plain(reply: Value) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(match reply {
        Value::String(text) => text,
        reply => reply.to_string(),
    })])
}

pub(super) fn failed(why: String) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(why)]).into()
}

/// A server's result, from its runner or from the record.
pub(super) fn served(mut output: Value) -> CallToolResult {
    let content = output.get("content").and_then(|it| serde_json::from_value(it.clone()).ok());
    let Some(content) = content else { return plain(output) };
    let mut result = CallToolResult::success(content);
    result.structured_content = output.get_mut("structuredContent").map(Value::take);
    result
}

/// The result of an action, with its evidence last. `again` is the argument that asks for a repeat.
pub(super) fn cited(
    Answer { done, undelivered, outdated }: Answer,
    shape: fn(Value) -> CallToolResult,
    nature: Nature,
    again: &str,
) -> CallToolResponse {
    let Done { evidence, output, from_record, .. } = done;
    let (mut result, mut meta) = (shape(output), MetaObject::new());
    let recorded = match from_record {
        _ if outdated => Some((json!("undelivered"), OUTDATED.to_owned())),
        None if undelivered => Some((json!("undelivered"), GIVEN_UP.to_owned())),
        None => None,
        Some(why) if nature == (Nature::Outward { keyed: false }) => Some((
            json!(why),
            format!("{why} To have it happen once more, add `{again}: true`; that needs approval."),
        )),
        Some(why) => Some((json!(why), why.to_string())),
    };
    if let Some((why, words)) = recorded {
        meta.insert(FROM_RECORD.into(), why);
        result.content.push(ContentBlock::text(words));
    }
    result.content.push(ContentBlock::text(format!("evidence: {evidence}")));
    meta.insert(EVIDENCE.into(), evidence.into());
    (result.meta, result.is_error) = (Some(meta), Some(outdated));
    result.into()
}

/// A verb's reply, which says for itself if it is from the record.
pub(super) fn of_verb(reply: Value) -> CallToolResponse {
    let why = reply.get("from_record").cloned();
    let mut result = plain(reply);
    if let Some(why) = why {
        result.meta.get_or_insert_with(MetaObject::new).insert(FROM_RECORD.into(), why);
    }
    result.into()
}

/// Adds words to a result, before its evidence.
pub(super) fn remark(result: &mut CallToolResult, words: &str) {
    let cited = result.meta.as_ref().is_some_and(|meta| meta.contains_key(EVIDENCE));
    let place = result.content.len().saturating_sub(cited.into());
    result.content.insert(place, ContentBlock::text(words));
}
