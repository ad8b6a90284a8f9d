//! Keeping secrets and bulk out of the records.

use serde::Serialize;
use serde_json::{Value, json};

use super::ids::Fingerprint;
use crate::artifacts::{mask_secrets, mask_value, secret_in};
use crate::error::{Refusal, ensure, refusal};

/// The longest reason or summary that is recorded whole, in bytes.
const MAX_REMARK: usize = 8 << 10;

/// The longest message, brief or conclusion, in bytes of JSON.
const MAX_MESSAGE: usize = 64 << 10;

/// Refuses words that could not be recorded whole, since they are never cut or masked.
pub(crate) fn ensure_whole(what: &str, words: &impl Serialize) -> Result<(), Refusal> {
    let size = serde_json::to_vec(words).map_or(usize::MAX, |json| json.len());
    ensure!(size <= MAX_MESSAGE, TooLarge, "{what} has {size} bytes; the limit is {MAX_MESSAGE}");
    ensure_no_secret(what, words)
}

/// How deeply a parameter or an output may nest.
pub(crate) const MAX_NESTING: usize = 64;

/// Refuses a document that holds something like a secret (§9).
pub(crate) fn ensure_no_secret(id: &str, document: &impl Serialize) -> Result<(), Refusal> {
    secret_in(document).map_or(Ok(()), |kind| {
        let id = mask_secrets(id);
        Err(refusal!(Secret, "{id} holds what looks like a secret ({kind}); use a credential_ref"))
    })
}

pub(crate) fn masked(text: &str) -> String {
    mask_secrets(text).into_owned()
}

pub(crate) fn all_masked(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| masked(text)).collect()
}

/// A reason from outside, such as an error's text: masked, then cut to a length.
pub(crate) fn remark(text: &str) -> String {
    let mut text = masked(text);
    if text.len() > MAX_REMARK {
        let cut = text.len() - text.floor_char_boundary(MAX_REMARK);
        text.truncate(text.len() - cut);
        text.push_str(&format!(" [{cut} more bytes]"));
    }
    text
}

/// Whether a value nests so deeply that a record holding it might not be read back.
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn deeper(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(_) | Value::Object(_) if levels == 0 => true,
            Value::Array(items) => items.iter().any(|item| deeper(item, levels - 1)),
            Value::Object(members) => members.values().any(|member| deeper(member, levels - 1)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
        }
    }
    deeper(value, MAX_NESTING)
}

/// `value` with its secrets masked or, if it is too deep or over `limit` bytes, its size and hash.
pub(crate) fn abridged(value: &Value, limit: usize) -> Value {
    let json;
    let bytes = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => return value.clone(),
        Value::String(text) => text.as_bytes(),
        Value::Array(_) | Value::Object(_) => {
            json = value.to_string();
            json.as_bytes()
        }
    };
    if bytes.len() > limit || is_too_deep(value) {
        return json!({"blake3": Fingerprint::of_bytes(bytes), "omitted_bytes": bytes.len()});
    }
    let mut value = value.clone();
    mask_value(&mut value);
    value
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
