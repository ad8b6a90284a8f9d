//! The six levels of autonomy, each of which is a grant.

use std::str::FromStr;

use super::words;
use crate::artifacts::{AuthorityGrant, Condition, ResourceId, Rule};
use crate::error::{Refusal, refusal};

pub(super) const EXEC: &str = "exec";
pub(super) const PROPOSE: &str = "propose";
pub(super) const SPAWN: &str = "spawn";

words! {
    /// How much may be done in a project without asking. Each level adds to the one before.
    #[derive(Default)]
    pub enum Autonomy {
        /// Observes: `read`, `list` and `analyze`.
        #[default]
        Assistant = "assistant",
        /// Adds `research` and `diagnostics`.
        Investigator = "investigator",
        /// Adds `propose`, which files an initiative.
        Planner = "planner",
        /// Adds `write`, `delete` and `exec`, and so cycles.
        Builder = "builder",
        /// Adds `merge` where the parameter `risk` is `low`.
        Maintainer = "maintainer",
        /// Adds any `merge`, `publish`, `notify`, and `spawn`, which lets a participant delegate.
        Steward = "steward",
    }
}

impl Autonomy {
    /// Every level, weakest first.
    pub const ALL: [Self; 6] = [
        Self::Assistant,
        Self::Investigator,
        Self::Planner,
        Self::Builder,
        Self::Maintainer,
        Self::Steward,
    ];

    /// The actions that it gives without a condition.
    pub(crate) fn actions(self) -> impl Iterator<Item = &'static str> {
        let added = |level| -> &[&str] {
            match level {
                Self::Assistant => &["read", "list", "analyze"],
                Self::Investigator => &["research", "diagnostics"],
                Self::Planner => &[PROPOSE],
                Self::Builder => &["write", "delete", EXEC],
                Self::Maintainer => &[],
                Self::Steward => &["merge", "publish", "notify", SPAWN],
            }
        };
        Self::ALL.into_iter().filter(move |level| *level <= self).flat_map(added).copied()
    }

    pub(super) fn rules(self) -> Vec<Rule> {
        let merge = || Rule::allow(["merge"]).when("risk", Condition::texts(["low"]));
        let merge = (self == Self::Maintainer).then(merge);
        [Rule::allow(self.actions())].into_iter().chain(merge).collect()
    }

    /// The level as a grant on one project, to judge or compare with [`policy`](crate::policy).
    ///
    /// # Errors
    /// Never for a project that can be opened; an id has a limited length.
    pub fn grant(self, project: &ResourceId) -> Result<AuthorityGrant, Refusal> {
        let grant = AuthorityGrant::new(format!("{project}:{self}"))?.scope([project]);
        Ok(self.rules().into_iter().fold(grant, AuthorityGrant::rule))
    }
}

impl FromStr for Autonomy {
    type Err = Refusal;

    fn from_str(word: &str) -> Result<Self, Refusal> {
        let found = Self::ALL.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(word.trim()));
        let levels = || Self::ALL.map(Self::as_str).join(", ");
        found.ok_or_else(|| refusal!(Invalid, "{word:.40?} is not a level; they are {}", levels()))
    }
}
