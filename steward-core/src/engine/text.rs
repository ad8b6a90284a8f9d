//! Keeping secrets and bulk out of the records.

use serde::Serialize;
use serde_json::{Value, json};

use super::ids::Fingerprint;
use crate::artifacts::{mask_secrets, mask_value, secret_in};
use crate::error::{Refusal, refusal};

/// The longest reason or summary that is recorded whole, in bytes.
const MAX_REMARK: usize = 8 << 10;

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

/// `value` with its secrets masked or, if it is longer than `limit` bytes, its size and hash.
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
    if bytes.len() > limit {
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
