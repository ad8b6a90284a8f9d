//! What the Principal asked for.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, IntentId};

record! {
    /// What the Principal asked for, kept apart from what the Steward made of it (§10.1).
    pub struct IntentRecord {
        /// The intent's id.
        pub intent_id: IntentId,
        /// The Principal's request, word for word.
        pub principal_statement: String,
        ..
        /// How the Steward reads it.
        pub interpreted_goal: Option<String>,
        /// What the Steward took for granted.
        pub assumptions: Vec<String>,
        /// What the Principal added when asked.
        pub clarifications: Vec<String>,
        /// How far it is understood.
        pub status: IntentStatus,
    }
}

impl Form for IntentRecord {
    const LENIENT: bool = true;
}

impl IntentRecord {
    /// An intent that has not been interpreted yet.
    ///
    /// # Errors
    ///
    /// If `id` is not an id.
    pub fn new(id: impl AsRef<str>, statement: impl Into<String>) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(IntentId::new(id)?, statement.into()))
    }
}

vocabulary! {
    /// How far an intent is understood.
    #[derive(Default)]
    pub enum IntentStatus as "intent status" {
        /// It is recorded.
        #[default]
        Received = "received",
        /// The Steward has to ask about it.
        NeedsClarification = "needs_clarification",
        /// The Steward can act on it.
        Understood = "understood",
        /// A later intent replaces it.
        Superseded = "superseded",
        /// The Principal took it back.
        Withdrawn = "withdrawn",
    }
}
