//! The outcome that an intent calls for.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, GoalBudget, GoalId, IntentId};

record! {
    /// An outcome, how to tell that it was reached, and its bounds (§10.2).
    pub struct GoalContract {
        /// The goal's id.
        pub goal_contract_id: GoalId,
        /// The intent that it serves.
        pub intent_id: IntentId,
        /// The outcome.
        pub goal: String,
        ..
        /// The question to settle, where the goal is a decision.
        pub question: Option<String>,
        /// What has to be true at the end.
        pub success_criteria: Vec<String>,
        /// What has to be respected on the way.
        pub constraints: Vec<String>,
        /// What is deliberately left out.
        pub non_goals: Vec<String>,
        /// Who has the last word.
        pub decision_owner: Option<String>,
        /// How much checking its results need.
        pub risk_level: RiskLevel,
        /// How far ahead the outcome matters, in words.
        pub time_horizon: Option<String>,
        /// The sources to work from.
        pub evidence_set: Vec<String>,
        /// What is known not to be known.
        pub unknowns: Vec<String>,
        /// What the whole goal may take.
        pub budget: GoalBudget,
    }
}

impl Form for GoalContract {}

impl GoalContract {
    /// A low-risk goal with no criteria yet.
    ///
    /// # Errors
    ///
    /// If `id` or `intent` is not an id.
    pub fn new(
        id: impl AsRef<str>,
        intent: impl AsRef<str>,
        goal: impl Into<String>,
    ) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(GoalId::new(id)?, IntentId::new(intent)?, goal.into()))
    }

    /// Adds a success criterion.
    #[must_use]
    pub fn criterion(mut self, text: impl Into<String>) -> Self {
        self.success_criteria.push(text.into());
        self
    }

    /// Sets the risk.
    #[must_use]
    pub fn risk(mut self, level: RiskLevel) -> Self {
        self.risk_level = level;
        self
    }
}

vocabulary! {
    /// How much harm a wrong result could do, from the least up.
    #[derive(Default)]
    pub enum RiskLevel as "risk level" {
        /// A result may complete unverified.
        #[default]
        Low = "low",
        /// A result needs a verification.
        Medium = "medium",
        /// A result needs one from someone other than its producer and the Steward.
        High = "high",
    }
}
