//! Projects: a folder, a level of autonomy, what its checks measured, and its initiatives.
//!
//! A cycle is no goal. It leaves nothing in the state but its project's latest measurement, so
//! neither the digest nor a snapshot grows with the number of cycles.

mod autonomy;
mod bounds;
mod check;
mod cycle;
mod health;
mod hold;
mod initiative;
mod limits;
mod open;
mod reading;
mod settings;
mod verdict;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use autonomy::Autonomy;
pub use check::Check;
pub(crate) use check::shell_syntax;
pub(crate) use cycle::{CycleEnded, CycleLost, CycleStarted, EndCycle, Start, StartCycle};
pub use health::{CheckOutcome, Health, Measurement, Reading};
pub use hold::Mode;
pub(crate) use hold::{CriticalSet, ModeSet};
pub(crate) use initiative::{InitiativeStarted, PATIENCE, Propose};
pub use initiative::{Proposal, Stage};
pub(crate) use limits::ProjectLimits;
pub(crate) use open::{Amend, Open, ProjectSet};
pub(crate) use reading::{AskCheck, CheckEnded, CheckPermitted};
pub use settings::{Change, Settings};
pub(crate) use verdict::{Charter, InitiativeJudged};

use super::State;
use super::approval::{self, Subject};
use super::text::is_default;
use crate::artifacts::ResourceId;
use crate::error::{Refusal, refusal};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Project {
    pub(crate) settings: Arc<Settings>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) mode: Mode,
    /// Why it is critical.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) critical: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) measurement: Option<Arc<Measurement>>,
    /// Whether the checks or the path have changed since that measurement.
    #[serde(default, skip_serializing_if = "is_default")]
    outdated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cycle: Option<cycle::Cycle>,
    /// Those that are open, and the latest of the others, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) initiatives: Vec<initiative::Initiative>,
}

impl State {
    /// A project whose resource is not revoked.
    pub(crate) fn project(&self, id: &ResourceId) -> Result<&Project, Refusal> {
        let project = self.data.projects.get(id);
        let project = project.ok_or_else(|| refusal!(NotFound, "there is no project {id}"))?;
        self.resource(id.as_str()).map(|_| project)
    }

    /// Whether an id has a form that is kept for trigger keys and initiatives.
    pub(crate) fn is_kept_for_projects(&self, id: &str) -> bool {
        id.starts_with(cycle::MARK) || self.is_kept_for_initiative(id)
    }

    /// Drops the approvals about projects that no rule reads any more.
    pub(crate) fn retire_project_approvals(&mut self) {
        let (data, now) = (&mut self.data, self.committed.at);
        data.approvals.prune(|_, it| {
            let ours = matches!(*it.subject, Subject::Initiative { .. } | Subject::Project { .. });
            let decided = matches!(it.stage, approval::Stage::Used | approval::Stage::Rejected(_));
            !ours || it.is_open() || (decided && now < it.expires_at)
        });
        data.asked.prune(|_, approval| data.approvals.contains_key(approval));
    }
}

/// Declares an enum of words, ordered as they are listed.
macro_rules! words {
    (
        $(#[$meta:meta])*
        pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word as it is written.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
use words;
