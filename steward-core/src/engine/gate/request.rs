//! A request, and what it really touches.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::ids::Fingerprint;
use crate::engine::text::is_default;
use crate::policy::{Params, only_reads};

/// What a participant wants done, as it typed it.
///
/// ```
/// # use steward_core::Request;
/// let write = Request::new("write", "repo/notes/index.md").param("content", "# Notes");
/// let rename = Request::new("move", "repo/a.md").and("repo/b.md");
/// let refund = Request::new("refund", "shop").param("amount", 80).key("order-1042");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// A dotted name, such as `read` or `git.push`.
    pub action: String,
    /// Paths whose first segment is a managed resource's id.
    pub resources: Vec<String>,
    /// What else the action takes.
    pub params: Params,
    /// See [`key`](Request::key).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// See [`call_id`](Request::call_id).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// See [`again`](Request::again).
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: bool,
}

impl Request {
    /// An action on one resource.
    pub fn new(action: impl Into<String>, resource: impl Into<String>) -> Self {
        Self { action: action.into(), resources: vec![resource.into()], ..Self::default() }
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

    /// Names the effect, as an order's number names its refund.
    ///
    /// A request with a key that any order has used for this action and resource gets the first
    /// outcome, or is denied if it differs from the first. One with a new key is never taken for a
    /// repeat. So take the key from your own data, and never from what a model wrote. It is kept
    /// for the work policy's `key_ttl`.
    #[must_use]
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Gives a framework's id for the tool call. The same request under the same id is a retry
    /// within its order, and an outward effect then gets its first outcome. A new id means nothing.
    #[must_use]
    pub fn call_id(mut self, id: impl Into<String>) -> Self {
        self.call_id = Some(id.into());
        self
    }

    /// Asks for an outward effect once more, where it would get the outcome from before a break.
    /// That needs the Principal's approval. On a local change, it says that adding the same text
    /// once more is meant.
    #[must_use]
    pub fn again(mut self) -> Self {
        self.again = true;
        self
    }

    pub(crate) fn is_exec(&self) -> bool {
        self.action.eq_ignore_ascii_case("exec")
    }

    /// A hash that is the same for the same request, whatever the sequence of its parameters.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let mut hasher = Canonical::default();
        hasher.text(&self.action.to_ascii_lowercase());
        self.resources.iter().for_each(|resource| hasher.text(resource));
        hasher.object(&self.params);
        self.key.iter().for_each(|key| hasher.text(key));
        hasher.finish()
    }
}

/// Whether these are the parameters of an `exec` whose program lives until its attempt ends.
pub(crate) fn is_background(params: &Params) -> bool {
    params.get("background") == Some(&Value::Bool(true))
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

    pub(super) fn text(&mut self, text: &str) {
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
    /// It changes nothing.
    ReadOnly,
    /// It changes something, and twice is the same as once. It may be repeated if its outcome is
    /// unknown.
    Safe,
    /// Twice may be worse than once. An unknown outcome is reconciled or put to the Principal.
    #[default]
    Unsafe,
}

/// What a request would really do, as its [`Runner`](crate::Runner) sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    /// All that it would touch. The call gets the lowest verdict of any of them.
    pub touches: Vec<Touch>,
    /// The parameters that rules see, if they are not the request's own.
    pub params: Option<Params>,
    /// What doing it twice would mean.
    pub repeat: Repeat,
    /// Whether all that it changes lies in a managed directory. Anything else that is unsafe to
    /// repeat is an *outward effect*, which happens twice only if somebody says so.
    pub local: bool,
    /// Whether nothing happens until [`Permit::propose`](crate::Permit::propose) has permitted it.
    /// If it is cut short before that, it has failed, and its outcome is never unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub atomic: bool,
    /// The [key](Request::key) that its parameters amount to, if it has none of its own.
    pub key: Option<String>,
    /// The parameters, besides one called `content`, that hold what is written to a file. Like
    /// outputs, they are left out of the log and of exports unless they are asked for.
    pub contents: Vec<String>,
}

impl Resolution {
    /// The request taken at its word: its action on each of its resources. Only `read`, `list` and
    /// `analyze` are taken to change nothing.
    pub fn literal(request: &Request) -> Self {
        let touch = |resource: &String| Touch::new(&request.action, resource);
        let repeat = if only_reads(&request.action) { Repeat::ReadOnly } else { Repeat::Unsafe };
        Self { touches: request.resources.iter().map(touch).collect(), repeat, ..Self::default() }
    }
}
