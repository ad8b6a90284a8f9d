//! What a Council returns.

use serde_json::Value;

use crate::record::{Form, record};
use crate::{ArtifactError, DecisionId, GoalId};

record! {
    /// A Council's answer to one bounded question, with the views that lost.
    pub struct DecisionRecord {
        /// The decision's id.
        pub decision_id: DecisionId,
        /// The goal that asked.
        pub goal_contract_id: GoalId,
        ..
        /// The option that was chosen, if one was.
        pub selected_path: Option<String>,
        /// What was decided. Omitted while the question is unresolved.
        pub decision: Option<String>,
        /// The evidence that it rests on.
        pub grounded_in: Vec<String>,
        /// The contributions that it takes up.
        pub incorporated: Vec<String>,
        /// The contributions that it turns down.
        pub rejected: Vec<RejectedArtifact>,
        /// Disagreement that was not settled.
        pub unresolved_dissent: Vec<String>,
        /// What should be done next.
        pub actions: Vec<String>,
        /// When to stop.
        pub stop_loss_conditions: Vec<String>,
        /// What would show the decision to be wrong.
        pub reversal_signals: Vec<String>,
        /// The scale that `confidence` is on.
        pub confidence_scheme: Option<String>,
        /// A word or a number, as the scheme has it.
        pub confidence: Option<Value>,
        /// Who has the last word.
        pub decision_owner: Option<String>,
    }
}

impl Form for DecisionRecord {
    const LENIENT: bool = true;
}

impl DecisionRecord {
    /// A record in which nothing is decided yet.
    ///
    /// # Errors
    ///
    /// If `id` or `goal` is not an id.
    pub fn new(id: impl AsRef<str>, goal: impl AsRef<str>) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(DecisionId::new(id)?, GoalId::new(goal)?))
    }
}

record! {
    /// A contribution that a decision turns down.
    pub struct RejectedArtifact {
        /// The contribution.
        pub artifact: String,
        /// Why it was turned down.
        pub reason: String,
        ..
    }
}

impl Form for RejectedArtifact {}
