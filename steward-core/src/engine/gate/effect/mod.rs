//! What an action really does, as its runner learns it while the permit is open.
//!
//! The runner proposes effects, and they are permitted, denied, or held for the Principal. The lists
//! can be long, so they stay in their records, and the state keeps only counts and hashes.

mod approved;
mod hold;
mod propose;
mod record;
mod resume;
mod rules;

use serde::{Deserialize, Serialize};

pub(crate) use approved::ApprovedEffects;
pub(crate) use hold::{Held, HeldChanges, Hold};
pub use propose::Proposed;
pub(crate) use propose::{Proposal, Propose};
pub(crate) use record::{EffectTally, EffectsPermitted};
pub(super) use resume::AfterHold;
pub(crate) use rules::{EarlierRun, EffectRules, EffectVerdict};

use super::request::resource_id;
use crate::engine::text::{is_default, masked};
use crate::policy::only_reads;

/// One thing that an action turns out to do, such as writing a file or reaching a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The action, as grants name it.
    pub action: String,
    /// A path in a managed resource, `web/HOST[:PORT]` or `outside/ABSOLUTE/PATH`.
    pub resource: String,
    /// A hash of what it leaves there. A file can be adopted if this is at least the first 40
    /// hexadecimal digits of the BLAKE3 hash of its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether the resource's card allows it, so that it needs no allow rule. Forbid and confirm
    /// rules still hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_card: bool,
    /// Whether it alters an existing file in a way that a second run could double. That needs
    /// approval if the same command changed files before a break, unless a new edit came first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds_on_old: bool,
    /// Whether it adds to the start or the end of a file that matters. That needs the same approval,
    /// even after a new edit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub appends: bool,
}

impl Effect {
    /// An action on exactly this resource.
    pub fn new(action: impl Into<String>, resource: impl Into<String>) -> Self {
        Self {
            action: action.into(),
            resource: resource.into(),
            version: None,
            by_card: false,
            builds_on_old: false,
            appends: false,
        }
    }

    pub(crate) fn changes_file(&self) -> bool {
        changes_file(&self.action, &self.resource)
    }

    /// The same with the secrets in its names masked.
    pub(crate) fn masked(&self) -> Self {
        Self { action: masked(&self.action), resource: masked(&self.resource), ..self.clone() }
    }
}

/// Its action and resource, with nothing masked.
impl std::fmt::Display for Effect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.action, self.resource)
    }
}

/// Whether an effect changes something in a managed resource.
fn changes_file(action: &str, resource: &str) -> bool {
    !only_reads(action) && !matches!(resource_id(resource), "web" | "outside")
}
