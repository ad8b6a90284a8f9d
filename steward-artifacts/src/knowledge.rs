//! What a relationship knows, with its kinds kept apart.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, GoalId, Id};

vocabulary! {
    /// Where a piece of knowledge comes from, and so how far it can be relied on (§8).
    pub enum KnowledgeKind as "kind of knowledge" {
        /// The Principal said so.
        Statement = "statement",
        /// Seen repeatedly, and never confirmed.
        Preference = "preference",
        /// The Steward concluded it.
        Inference = "inference",
        /// It holds within one project.
        Convention = "convention",
        /// It holds for one task, for now.
        Constraint = "constraint",
    }
}

record! {
    /// One thing that a relationship knows. It never gives authority.
    pub struct Knowledge {
        /// Its id.
        pub knowledge_id: Id,
        /// Where it comes from.
        pub kind: KnowledgeKind,
        /// What is known.
        pub text: String,
        ..
        /// The goal that it is limited to.
        pub goal_contract_id: Option<GoalId>,
    }
}

impl Form for Knowledge {}

impl Knowledge {
    /// Knowledge that is not limited to a goal.
    ///
    /// # Errors
    ///
    /// If `id` is not an id.
    pub fn new(
        id: impl AsRef<str>,
        kind: KnowledgeKind,
        text: impl Into<String>,
    ) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(Id::new(id)?, kind, text.into()))
    }
}
