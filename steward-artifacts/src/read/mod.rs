//! Reading YAML and JSON files as people really write and save them.

mod cursor;
mod error;
mod node;

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde_saphyr::{Budget, NonFiniteFloatPolicy, Options};

use self::cursor::Cursor;
use self::error::Fault;
pub use self::error::ReadError;
use self::node::{Node, Value};
use crate::Artifact;
use crate::artifact::{KIND_KEYS, kind_key};
use crate::error::nearest;
use crate::field::unknown_key;

/// The size of the largest file that is read: 64 MiB. Load one byte more, and no further, to have a
/// larger one refused.
pub const MAX_FILE_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 32;
const MAX_DOCUMENTS: usize = 1_000_000;
const MAX_VALUES: usize = 10_000_000;

/// An artifact, and where it starts in its file.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// The artifact.
    pub artifact: Artifact,
    /// Its first line, from 1.
    pub line: usize,
}

/// Reads every artifact in a UTF-8 file of YAML documents or JSON, in order.
///
/// A document is one artifact or a list of them. A byte-order mark, CRLF, comments and empty
/// documents make no difference, and a number or date typed where text is expected stays that text.
///
/// ```
/// use steward_artifacts::read_artifacts;
///
/// let read = read_artifacts(b"participant_id: worker\ncommand: [sleep, 5]\n")?;
/// assert_eq!(read[0].artifact.kind(), "participant");
///
/// let error = read_artifacts(b"participant_id: worker\nhelth: degraded\n").unwrap_err();
/// assert_eq!(error.to_string(), "line 2, column 1: unknown key `helth`; did you mean `health`?");
/// # Ok::<(), steward_artifacts::ReadError>(())
/// ```
///
/// # Errors
///
/// At the first fault, or past 64 MiB, 32 levels of nesting, a million documents or ten million
/// values. Aliases count as all that they stand for.
pub fn read_artifacts(bytes: &[u8]) -> Result<Vec<Located>, ReadError> {
    let source = &*decode(bytes)?;
    all_artifacts(source).map_err(|error| error.explained(source))
}

fn all_artifacts(source: &str) -> Result<Vec<Located>, ReadError> {
    let mut artifacts = Vec::new();
    for document in documents(source) {
        let document = document?;
        let nodes = match &document.value {
            Value::List(nodes) => nodes,
            _ => std::slice::from_ref(&document),
        };
        for node in nodes {
            let artifact = artifact(Cursor { node, source }).map_err(|fault| fault.at(node))?;
            artifacts.push(Located { artifact, line: node.line as usize });
        }
    }
    Ok(artifacts)
}

/// Reads a file that holds one document of any type, as [`read_artifacts`] does and within its
/// limits.
///
/// # Errors
///
/// At the first fault, and if the file has no document or more than one.
pub fn read_document<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ReadError> {
    let source = &*decode(bytes)?;
    only_document(source).map_err(|error| error.explained(source))
}

fn only_document<T: DeserializeOwned>(source: &str) -> Result<T, ReadError> {
    let mut documents = documents(source);
    let node = documents.next().ok_or_else(|| ReadError::new(1, 1, "the file is empty"))??;
    if let Some(second) = documents.next() {
        return Err(Fault::custom("expected one document, found another").at(&second?).into());
    }
    Ok(Cursor { node: &node, source }.read(PhantomData)?)
}

fn artifact(cursor: Cursor) -> Result<Artifact, Fault> {
    let Value::Map(pairs) = &cursor.node.value else {
        return Err(Fault::custom("not an artifact: expected a map of keys to values"));
    };
    let keys = pairs.iter().filter_map(|(key, _)| cursor.to(key).text());
    let kind = kind_key(keys).map_err(Fault::custom)?;
    Artifact::read_as(kind, cursor).map_err(|fault| {
        // With its own id misspelt, an order is taken for the goal that it names, and the complaint
        // about that goal would only mislead.
        let earlier = KIND_KEYS.split(|key| *key == kind).next().unwrap_or_default();
        let misspelt = pairs.iter().find_map(|(node, _)| {
            let key = cursor.to(node).text().filter(|key| !KIND_KEYS.contains(key))?;
            nearest(key, earlier).map(|_| unknown_key::<Fault>(key, earlier).at(node))
        });
        misspelt.unwrap_or(fault)
    })
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ReadError::new(1, 1, "the file is larger than 64 MiB"));
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let before = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        ReadError::new(
            before.split('\n').count(),
            column,
            "the file is not UTF-8: save it as UTF-8",
        )
    })?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains("\n\u{feff}") {
        // Files that were joined keep a byte-order mark each.
        text.replace("\n\u{feff}", "\n").into()
    } else if text.contains(is_json_only) && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        escape_json_only(text).into()
    } else {
        text.into()
    })
}

/// JSON writers leave these as they are in a string, and the YAML parser takes them only escaped.
fn is_json_only(c: char) -> bool {
    matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}')
}

fn escape_json_only(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_json_only(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn documents(source: &str) -> impl Iterator<Item = Result<Node, ReadError>> {
    serde_saphyr::iter_from_str_with_options(source, options(source.len()))
        .map(|document| document.map_err(|error| ReadError::from_yaml(&error)))
}

/// Only aliases give a file more values than bytes. So the budget follows the file's size, and a
/// small file cannot cost what a large one may.
fn options(file_bytes: usize) -> Options {
    let values = (100_000 + 4 * file_bytes).min(MAX_VALUES);
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_documents = MAX_DOCUMENTS;
    budget.max_nodes = values;
    budget.max_aliases = values;
    budget.max_anchors = values;
    budget.max_merge_keys = values;
    budget.max_events = 2 * (values + MAX_DOCUMENTS);
    budget.max_total_scalar_bytes = ((16 << 20) + 16 * file_bytes).min(2 * MAX_FILE_BYTES);
    // One list of criteria shared by a thousand orders is ordinary.
    budget.enforce_alias_anchor_ratio = false;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = 2 * values;
    options.with_snippet = false;
    options.strict_booleans = true;
    // Unquoted, the pattern `!secret` is a tag, and would vanish.
    options.reject_unsupported_tags = true;
    options.leading_zero_numbers_as_strings = true;
    // The commit `123e4567` overflows as a number, but is good as a text.
    options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
    options
}
