//! A request, read without looking at the disk.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use steward_core::policy::normalize_resource;
use steward_core::{ActError, Repeat, Request};

use super::place::resource;

/// The most bytes that are read from a file, or given as the `content` of one.
pub(super) const MAX_CONTENT: usize = 16 << 20;
/// The longest name that file systems hold, in bytes.
const MAX_NAME: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Read,
    List,
    Write,
    Delete,
    Move,
    Exec,
}

/// Each action, and the parameters that it takes.
const ACTIONS: [(&str, Verb, &[&str]); 6] = [
    ("read", Verb::Read, &["encoding"]),
    ("list", Verb::List, &[]),
    ("write", Verb::Write, &["content", "encoding"]),
    ("delete", Verb::Delete, &[]),
    ("move", Verb::Move, &[]),
    ("exec", Verb::Exec, &["program", "args", "timeout", "background"]),
];

impl Verb {
    pub fn repeat(self) -> Repeat {
        match self {
            Self::Read | Self::List => Repeat::ReadOnly,
            Self::Write => Repeat::Safe,
            // Done again, a deletion or a move would take whatever has come in the meantime.
            Self::Delete | Self::Move | Self::Exec => Repeat::Unsafe,
        }
    }
}

/// How a file's bytes stand in a request or an output.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    Base64,
}

impl Encoding {
    pub fn encode(self, bytes: Vec<u8>, resource: &str) -> Result<Value, ActError> {
        let binary = |_| format!("{resource} is not UTF-8 text; read it with `encoding: base64`");
        match self {
            Self::Utf8 => String::from_utf8(bytes).map(Value::from).map_err(binary),
            Self::Base64 => Ok(STANDARD.encode(bytes).into()),
        }
        .map_err(ActError::Failed)
    }

    pub fn decode(self, content: &str) -> Result<Vec<u8>, ActError> {
        match self {
            Self::Utf8 => Ok(content.into()),
            Self::Base64 => STANDARD.decode(content),
        }
        .map_err(|_| ActError::Failed("`content` is not base64".to_owned()))
    }
}

#[derive(Clone)]
pub(super) struct Job {
    pub verb: Verb,
    /// The path below the root, as it was typed.
    pub path: PathBuf,
    /// Where a move goes.
    pub target: Option<PathBuf>,
    pub encoding: Encoding,
}

impl Job {
    pub fn parse(id: &str, request: &Request) -> Result<Self, String> {
        let action = &request.action;
        let known = ACTIONS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(action));
        let (action, verb, takes) = *known.ok_or_else(|| {
            format!("{id} offers read, list, write, delete, move and exec, but not {action:?}")
        })?;
        if let Some(name) = request.params.keys().find(|name| !takes.contains(&name.as_str())) {
            let takes = if takes.is_empty() { "none".to_owned() } else { takes.join(", ") };
            return Err(format!("{action} has no parameter {name:?}; it takes {takes}"));
        }
        let (path, target) = match (verb, &request.resources[..]) {
            (Verb::Move, [from, to]) => (below(id, from)?, Some(below(id, to)?)),
            (Verb::Move, _) => return Err("move takes two resources: from and to".to_owned()),
            (_, [path]) => (below(id, path)?, None),
            _ => return Err(format!("{action} takes one resource")),
        };
        if verb == Verb::Write {
            content(request)?;
        }
        let encoding = match request.params.get("encoding").map(Value::as_str) {
            None | Some(Some("utf-8")) => Encoding::Utf8,
            Some(Some("base64")) => Encoding::Base64,
            Some(_) => return Err("`encoding` is utf-8 or base64".to_owned()),
        };
        Ok(Self { verb, path, target, encoding })
    }

    pub fn resource(&self, id: &str) -> String {
        resource(id, &self.path)
    }
}

pub(super) fn content(request: &Request) -> Result<&str, String> {
    match request.params.get("content").and_then(Value::as_str) {
        Some(content) if content.len() <= MAX_CONTENT => Ok(content),
        Some(_) => Err(format!("`content` is longer than {} MiB", MAX_CONTENT >> 20)),
        None => Err("write needs the parameter `content`, as text".to_owned()),
    }
}

/// The part of a resource that follows its id, in the Unicode form in which it was typed.
pub(super) fn below(id: &str, resource: &str) -> Result<PathBuf, String> {
    normalize_resource(resource).map_err(|error| error.to_string())?;
    if resource.split('/').any(|name| name.len() > MAX_NAME) {
        return Err(format!("a name in the path is longer than {MAX_NAME} bytes"));
    }
    let mut segments = resource.split('/').filter(|segment| !matches!(*segment, "" | "."));
    match segments.next() == Some(id) {
        true => Ok(segments.collect()),
        false => Err(format!("{resource} is not in {id}")),
    }
}
