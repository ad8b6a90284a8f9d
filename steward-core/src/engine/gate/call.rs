//! The form in which a request, and what it really touches, are recorded.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::{Repeat, Request, Resolution, Touch};
use super::seen::Versions;
use crate::artifacts::{mask_secrets, mask_value};
use crate::engine::content::ERASED;
use crate::engine::ids::Fingerprint;
use crate::engine::text::{cut_at, is_default, is_too_deep, masked};
use crate::policy::Params;

/// The longest parameter that the state holds whole, in bytes.
const MAX_PARAM: usize = 1 << 10;
/// A denial records this many resources and parameters, and this many bytes of each name.
const DENIED_PARTS: usize = 8;
const DENIED_NAME: usize = 256;
/// The parameter that holds what is written to a file.
pub(crate) const CONTENT: &str = "content";
const OMITTED: &str = "omitted_bytes";

/// A request as it is recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The action that was asked for.
    pub action: String,
    /// The resources as they were typed.
    pub resources: Vec<String>,
    /// The parameters that rules saw. A long one, or a file's content, stands as
    /// `{"blake3", "omitted_bytes"}`, except where the Principal decides on it.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// What it really touches, if that is not just its action on its resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub touches: Vec<Touch>,
    /// What doing it twice would mean.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeat: Repeat,
    /// Whether all that it changes lies in a managed directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub local: bool,
    /// Whether nothing happens until [`Permit::propose`](crate::Permit::propose) has permitted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub atomic: bool,
    /// The parameters that were shortened. An empty name says that a secret in a resource or in a
    /// name was masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<String>,
}

/// A request with nothing left out, as a record's payload.
#[derive(Serialize, Deserialize)]
pub(crate) struct Whole<'a> {
    pub(crate) request: Cow<'a, Request>,
    pub(crate) resolution: Cow<'a, Resolution>,
    /// For an approval, the versions of what the request depends on.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    pub(crate) versions: Cow<'a, Versions>,
}

impl Whole<'_> {
    pub(crate) fn call(&self) -> Call {
        Call::exact(&self.request, &self.resolution)
    }
}

/// The size and hash of a parameter, if it has more than `limit` bytes or nests too deeply.
fn shortened(value: &Value, limit: usize) -> Option<Value> {
    let json;
    let bytes = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => return None,
        Value::String(text) => text.as_bytes(),
        Value::Array(_) | Value::Object(_) => {
            json = value.to_string();
            json.as_bytes()
        }
    };
    (bytes.len() > limit || is_too_deep(value))
        .then(|| json!({"blake3": Fingerprint::of_bytes(bytes), OMITTED: bytes.len()}))
}

impl Call {
    fn new(request: &Request, resolution: &Resolution, params: Params) -> Self {
        let plain = |(touch, resource): (&Touch, &String)| {
            touch.action == request.action && touch.resource == *resource && !touch.unlisted
        };
        let literal = resolution.touches.len() == request.resources.len()
            && resolution.touches.iter().zip(&request.resources).all(plain);
        Self {
            action: request.action.clone(),
            resources: request.resources.clone(),
            params,
            touches: if literal { Vec::new() } else { resolution.touches.clone() },
            repeat: resolution.repeat,
            local: resolution.local && resolution.repeat != Repeat::ReadOnly,
            atomic: resolution.atomic,
            altered: Vec::new(),
        }
    }

    /// A request with every byte of it.
    pub(crate) fn exact(request: &Request, resolution: &Resolution) -> Self {
        Self::new(
            request,
            resolution,
            resolution.params.as_ref().unwrap_or(&request.params).clone(),
        )
    }

    /// A request as the state holds it. Its names are part of the chain, so they hold no secret.
    pub(crate) fn record(request: &Request, resolution: &Resolution) -> Self {
        let mut call = Self::new(request, resolution, Params::new());
        let mut has_secret = call.mask_places();
        for (name, value) in resolution.params.as_ref().unwrap_or(&request.params) {
            let is_content = name == CONTENT || resolution.contents.contains(name);
            let short = shortened(value, if is_content { 0 } else { MAX_PARAM });
            let shown = masked(name);
            has_secret |= shown != *name;
            call.altered.extend(short.is_some().then(|| shown.clone()));
            call.params.insert(shown, short.unwrap_or_else(|| value.clone()));
        }
        call.altered.extend(has_secret.then(String::new));
        call
    }

    /// Masks its action and resources, and tells whether they held a secret.
    fn mask_places(&mut self) -> bool {
        let touched = self.touches.iter_mut().flat_map(|it| [&mut it.action, &mut it.resource]);
        let mut found = false;
        for text in touched.chain(&mut self.resources).chain([&mut self.action]) {
            if let Cow::Owned(masked) = mask_secrets(text) {
                (*text, found) = (masked, true);
            }
        }
        found
    }

    /// The same with its secrets masked, for a view in which nobody decides on it.
    pub(crate) fn masked(&self) -> Self {
        let (mut call, mut params) = (self.clone(), Value::Object(self.params.clone()));
        call.mask_places();
        mask_value(&mut params);
        if let Value::Object(params) = params {
            call.params = params;
        }
        call
    }

    /// As much of it as a denial records, however large it was.
    pub(super) fn bounded(&self) -> Self {
        let name = |text: &String| cut_at(text, DENIED_NAME);
        let params = self.params.iter().take(DENIED_PARTS);
        Self {
            action: name(&self.action),
            resources: self.resources.iter().take(DENIED_PARTS).map(name).collect(),
            params: params.map(|(key, value)| (name(key), value.clone())).collect(),
            touches: Vec::new(),
            altered: self.altered.iter().take(DENIED_PARTS).map(name).collect(),
            ..*self
        }
    }

    /// Whether the record itself shows that this member of `altered` was masked or shortened.
    pub(super) fn shows_altered(&self, name: &str) -> bool {
        let masked = |text: &str| text.contains("[masked ");
        let mut touched = self.touched().flat_map(|(action, resource, _)| [action, resource]);
        let mut typed = self.resources.iter().chain([&self.action]).chain(self.params.keys());
        let param = |it: &Value| it.get(OMITTED).is_some() || masked(&it.to_string());
        self.params.get(name).is_some_and(param)
            || (name.is_empty() && (touched.any(masked) || typed.any(|it| masked(it))))
    }

    /// Whether this and `other` can be records of one request, of which either may lack parts.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let masked = self.altered.iter().any(String::is_empty);
        let same = |(name, own): (&String, &Value)| match other.params.get(name) {
            Some(theirs) if own == theirs || own == ERASED || theirs == ERASED => true,
            // Format 1 masked a parameter that held a secret, and hashed a long one unmasked.
            Some(theirs) if theirs.to_string().contains("[masked ") => self.altered.contains(name),
            Some(theirs) => shortened(theirs, 0).as_ref() == Some(own),
            None => masked,
        };
        (self.touched().eq(other.touched()) || (masked && other.altered.is_empty()))
            && self.params.len() == other.params.len()
            && self.params.iter().all(same)
    }

    /// Each action, resource and whether it is unlisted.
    pub(crate) fn touched(&self) -> impl Iterator<Item = (&str, &str, bool)> + Clone {
        let literal = self.resources.iter().filter(|_| self.touches.is_empty());
        let literal = literal.map(|resource| (self.action.as_str(), resource.as_str(), false));
        literal.chain(touched(&self.touches))
    }

    /// Whether it runs a program, whose output tells of the moment at which it ran.
    pub(crate) fn is_command(&self) -> bool {
        self.touched().any(|(action, ..)| action.eq_ignore_ascii_case("exec"))
    }

    pub(crate) fn is_outward(&self) -> bool {
        self.repeat == Repeat::Unsafe && !self.local
    }
}

pub(super) fn touched(touches: &[Touch]) -> impl Iterator<Item = (&str, &str, bool)> + Clone {
    touches.iter().map(|touch| (touch.action.as_str(), touch.resource.as_str(), touch.unlisted))
}

/// One line, with secrets masked.
impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", masked(&self.action), masked(&self.resources.join(" ")))?;
        // The folder alone does not tell one program's run from another's.
        let Some(program) = self.params.get("program").and_then(Value::as_str) else {
            return Ok(());
        };
        let args = self.params.get("args").and_then(Value::as_array).into_iter().flatten();
        let words: Vec<&str> =
            [program].into_iter().chain(args.filter_map(Value::as_str)).collect();
        let line = masked(&words.join(" "));
        let whole = line.chars().count() <= 100 && !self.altered.iter().any(|it| it == "args");
        write!(f, " ({line:.100}{})", if whole { "" } else { " ..." })
    }
}
