//! A request, what it really touches, and the form in which the two are recorded.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::artifacts::mask_secrets;
use crate::engine::ids::Fingerprint;
use crate::engine::text::{abridged, is_default, masked};
use crate::policy::{Params, only_reads};

/// What a participant wants done, as it typed it.
///
/// ```
/// # use steward_core::Request;
/// let write = Request::new("write", "repo/notes/index.md").param("content", "# Notes");
/// let rename = Request::new("move", "repo/a.md").and("repo/b.md");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// A dotted name, such as `read` or `git.push`.
    pub action: String,
    /// Paths whose first segment is a managed resource's id.
    pub resources: Vec<String>,
    /// What else the action takes.
    pub params: Params,
}

impl Request {
    /// An action on one resource.
    pub fn new(action: impl Into<String>, resource: impl Into<String>) -> Self {
        Self { action: action.into(), resources: vec![resource.into()], params: Params::new() }
    }

    /// Adds a further resource.
    #[must_use]
    pub fn and(mut self, resource: impl Into<String>) -> Self {
        self.resources.push(resource.into());
        self
    }

    /// Sets a parameter.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// A hash that is the same for the same request, whatever the sequence of its keys.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let mut hasher = Canonical::default();
        hasher.text(&self.action.to_ascii_lowercase());
        self.resources.iter().for_each(|resource| hasher.text(resource));
        hasher.object(&self.params);
        hasher.finish()
    }
}

/// The id of the managed resource that a path lies in.
pub(crate) fn resource_id(path: &str) -> &str {
    path.split('/').find(|segment| !matches!(*segment, "" | ".")).unwrap_or_default()
}

/// Hashes values so that no two give the same bytes, without writing long texts out as JSON.
#[derive(Default)]
pub(super) struct Canonical(blake3::Hasher);

impl Canonical {
    fn part(&mut self, tag: u8, length: usize) {
        self.0.update(&[tag]).update(&(length as u64).to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.part(b's', text.len());
        self.0.update(text.as_bytes());
    }

    pub(super) fn object(&mut self, members: &Params) {
        self.part(b'o', members.len());
        let mut members: Vec<_> = members.iter().collect();
        members.sort_unstable_by_key(|(name, _)| *name);
        for (name, value) in members {
            self.text(name);
            self.value(value);
        }
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Object(members) => self.object(members),
            Value::Array(items) => {
                self.part(b'a', items.len());
                items.iter().for_each(|item| self.value(item));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {
                self.part(b'v', 0);
                self.text(&value.to_string());
            }
        }
    }

    pub(super) fn finish(&self) -> Fingerprint {
        self.0.finalize().into()
    }
}

/// The action of a [barred](Touch::barred) touch. It is no valid name, so no rule can allow it.
pub(crate) const BARRED: &str = "(barred)";

/// One action on one real resource: the unit that a grant judges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    /// The action, as grants name it.
    pub action: String,
    /// The real path, with links resolved.
    pub resource: String,
    /// Whether the action reaches entries below it that could not be listed. Every restriction on
    /// the action is then taken to match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlisted: bool,
}

impl Touch {
    /// An action on exactly this resource.
    pub fn new(action: impl Into<String>, resource: impl Into<String>) -> Self {
        Self { action: action.into(), resource: resource.into(), unlisted: false }
    }

    /// Something that no grant can allow, such as a link out of the resource. The call is denied
    /// for this reason, unless a touch before it is: put last, it tells a caller what is there only
    /// if the caller may know.
    pub fn barred(reason: impl Into<String>) -> Self {
        Self::new(BARRED, reason)
    }
}

/// What doing an action twice would mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    /// It changes nothing. A later attempt simply does it again, and its output is not recorded.
    ReadOnly,
    /// It changes something, and twice is the same as once. It may be repeated if its outcome is
    /// unknown.
    Safe,
    /// Twice may be worse than once. An unknown outcome is reconciled or put to the Principal.
    #[default]
    Unsafe,
}

/// What a request would really do, as its [`Runner`](crate::Runner) sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    /// All that it would touch. The call gets the lowest verdict of any of them.
    pub touches: Vec<Touch>,
    /// The parameters that rules see, if they are not the request's own.
    pub params: Option<Params>,
    /// What doing it twice would mean.
    pub repeat: Repeat,
}

impl Resolution {
    /// The request taken at its word: its action on each of its resources. Only `read`, `list` and
    /// `analyze` are taken to change nothing.
    pub fn literal(request: &Request) -> Self {
        let touch = |resource: &String| Touch::new(&request.action, resource);
        let repeat = if only_reads(&request.action) { Repeat::ReadOnly } else { Repeat::Unsafe };
        Self { touches: request.resources.iter().map(touch).collect(), params: None, repeat }
    }
}

/// A request as it is recorded, with secrets masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The action that was asked for.
    pub action: String,
    /// The resources as they were typed.
    pub resources: Vec<String>,
    /// The parameters that rules saw. A long one stands as `{"blake3", "omitted_bytes"}`.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// What it really touches, if that is not just its action on its resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub touches: Vec<Touch>,
    /// What doing it twice would mean.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat: Repeat,
    /// The parameters that were masked or shortened. An empty name stands for a resource.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<String>,
}

impl Call {
    /// Records a request, keeping each parameter whole if it has at most `limit` bytes.
    pub(crate) fn record(request: &Request, resolution: &Resolution, limit: usize) -> Self {
        let mut altered = Vec::new();
        let mut mask = |text: &str| match mask_secrets(text) {
            Cow::Borrowed(text) => text.to_owned(),
            Cow::Owned(text) => {
                altered.resize(1, String::new());
                text
            }
        };
        let resources = request.resources.iter().map(|it| mask(it)).collect();
        let plain = |(touch, resource): (&Touch, &String)| {
            touch.action == request.action && touch.resource == *resource && !touch.unlisted
        };
        let literal = resolution.touches.len() == request.resources.len()
            && resolution.touches.iter().zip(&request.resources).all(plain);
        let touches = resolution.touches.iter().filter(|_| !literal);
        let touches = touches
            .map(|it| Touch { resource: mask(&it.resource), action: mask(&it.action), ..*it })
            .collect();
        let action = mask(&request.action);
        let mut params = Params::new();
        for (name, value) in resolution.params.as_ref().unwrap_or(&request.params) {
            let kept = abridged(value, limit);
            if kept != *value {
                altered.push(masked(name));
            }
            params.insert(masked(name), kept);
        }
        Self { action, resources, params, touches, repeat: resolution.repeat, altered }
    }

    /// Whether the record itself shows that this member of `altered` was masked or shortened.
    pub(super) fn shows_altered(&self, name: &str) -> bool {
        let masked = |text: &str| text.contains("[masked ");
        let mut touched = self.touched().flat_map(|(action, resource, _)| [action, resource]);
        let mut typed = self.resources.iter().chain([&self.action]);
        let param = |it: &Value| it.get("omitted_bytes").is_some() || masked(&it.to_string());
        self.params.get(name).is_some_and(param)
            || (name.is_empty() && (touched.any(masked) || typed.any(|it| masked(it))))
    }

    /// Each action, resource and whether it is unlisted.
    pub(crate) fn touched(&self) -> impl Iterator<Item = (&str, &str, bool)> + Clone {
        let literal = self.resources.iter().filter(|_| self.touches.is_empty());
        let literal = literal.map(|resource| (self.action.as_str(), resource.as_str(), false));
        literal.chain(touched(&self.touches))
    }
}

pub(super) fn touched(touches: &[Touch]) -> impl Iterator<Item = (&str, &str, bool)> + Clone {
    touches.iter().map(|touch| (touch.action.as_str(), touch.resource.as_str(), touch.unlisted))
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.action, self.resources.join(" "))?;
        // The folder alone does not tell one program's run from another's.
        let Some(program) = self.params.get("program").and_then(Value::as_str) else {
            return Ok(());
        };
        let args = self.params.get("args").and_then(Value::as_array).into_iter().flatten();
        let words: Vec<&str> =
            [program].into_iter().chain(args.filter_map(Value::as_str)).collect();
        let line = words.join(" ");
        let whole = line.chars().count() <= 100 && !self.altered.iter().any(|it| it == "args");
        write!(f, " ({line:.100}{})", if whole { "" } else { " ..." })
    }
}
