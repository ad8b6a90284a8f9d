//! Finding and masking text that looks like a secret (§9).

mod shape;

use std::borrow::Cow;
use std::io;

use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter};
use serde_json::{Map, Value};

/// The kind of the first secret in `text`, such as `private key`; never the secret itself.
///
/// It knows private key blocks, the token shapes of well-known services and passwords in URLs. A
/// secret with no such shape is not found.
pub fn find_secret(text: &str) -> Option<&'static str> {
    shape::first(text.as_bytes()).map(|(_, kind)| kind)
}

/// Replaces all that [`find_secret`] would find. Text without a secret is not copied.
///
/// ```
/// let masked = steward_artifacts::mask_secrets("see postgres://app:hunter2@db/main");
/// assert_eq!(masked, "see postgres://[masked password in a URL]@db/main");
/// ```
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some((secret, kind)) = shape::first(rest.as_bytes()) {
        masked.extend([&rest[..secret.start], "[masked ", kind, "]"]);
        rest = &rest[secret.end..];
    }
    if masked.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(masked + rest) }
}

/// Masks the secrets in every text and key of a value. Keys that become equal are numbered, so that
/// no entry is lost.
pub fn mask_value(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask_secrets(text) {
                *text = masked;
            }
        }
        Value::Array(entries) => entries.iter_mut().for_each(mask_value),
        Value::Object(map) => {
            map.values_mut().for_each(mask_value);
            if map.keys().any(|key| find_secret(key).is_some()) {
                mask_keys(map);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn mask_keys(map: &mut Map<String, Value>) {
    let (secret, plain): (Map<_, _>, Map<_, _>) =
        std::mem::take(map).into_iter().partition(|(key, _)| find_secret(key).is_some());
    *map = plain;
    let mut number = 1;
    for (key, value) in secret {
        let masked = mask_secrets(&key);
        let mut key = masked.to_string();
        while map.contains_key(&key) {
            number += 1;
            key = format!("{masked} {number}");
        }
        map.insert(key, value);
    }
}

/// The kind of the first secret in any text or key that `value` writes as JSON.
pub fn secret_in(value: &(impl Serialize + ?Sized)) -> Option<&'static str> {
    let mut found = None;
    let scanner = Scanner { found: &mut found, after_backslash: false };
    // A value that cannot be written as JSON cannot be recorded either, and fails where that is tried.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(io::sink(), scanner));
    found
}

/// Sees each text in the pieces between its escapes. What gives a secret away never spans one.
struct Scanner<'a> {
    found: &'a mut Option<&'static str>,
    after_backslash: bool,
}

impl Formatter for Scanner<'_> {
    fn write_string_fragment<W: ?Sized>(&mut self, _: &mut W, piece: &str) -> io::Result<()> {
        *self.found = self.found.or_else(|| match self.after_backslash {
            true => find_secret(&format!("\\{piece}")),
            false => find_secret(piece),
        });
        self.after_backslash = false;
        Ok(())
    }

    fn write_char_escape<W: ?Sized>(&mut self, _: &mut W, escape: CharEscape) -> io::Result<()> {
        self.after_backslash = matches!(escape, CharEscape::ReverseSolidus);
        Ok(())
    }

    fn write_raw_fragment<W: ?Sized>(&mut self, _: &mut W, json: &str) -> io::Result<()> {
        *self.found = self.found.or_else(|| find_secret(json));
        Ok(())
    }
}
