//! A question for the Principal.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, EscalationId, GoalId, Timestamp};

record! {
    /// A question that only the Principal can settle (§10.7).
    pub struct EscalationRequest {
        /// The escalation's id.
        pub escalation_id: EscalationId,
        /// The goal that it is about.
        pub goal_contract_id: GoalId,
        /// Why the Principal is asked.
        pub reason: EscalationReason,
        ..
        /// What is asked.
        pub question: Option<String>,
        /// The answers to choose from.
        pub options: Vec<String>,
        /// What speaks for and against them.
        pub tradeoffs: Vec<String>,
        /// What the asker would choose. It never applies itself.
        pub recommended_default: Option<String>,
        /// When an answer is needed.
        pub deadline: Option<Timestamp>,
    }
}

impl Form for EscalationRequest {
    const LENIENT: bool = true;
}

impl EscalationRequest {
    /// An escalation with no question or options yet.
    ///
    /// # Errors
    ///
    /// If `id` or `goal` is not an id.
    pub fn new(
        id: impl AsRef<str>,
        goal: impl AsRef<str>,
        reason: EscalationReason,
    ) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(EscalationId::new(id)?, GoalId::new(goal)?, reason))
    }

    /// Sets what is asked.
    #[must_use]
    pub fn question(mut self, question: impl Into<String>) -> Self {
        self.question = Some(question.into());
        self
    }

    /// Adds answers to choose from.
    #[must_use]
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }
}

vocabulary! {
    /// Why the Principal is asked.
    pub enum EscalationReason as "escalation reason" {
        /// The choice depends on what the Principal values.
        ValueChoiceRequired = "value_choice_required",
        /// The work needs authority that nobody holds.
        AuthorityRequired = "authority_required",
        /// Something unknown could change the outcome.
        MaterialUncertainty = "material_uncertainty",
        /// Going on means accepting a risk.
        RiskAcceptance = "risk_acceptance",
        /// A budget has run out.
        BudgetExhausted = "budget_exhausted",
        /// An answer would help.
        Clarification = "clarification",
        /// The Principal may want to know.
        Information = "information",
    }
}

impl EscalationReason {
    /// Whether it interrupts a Principal who asked to hear only of material matters.
    pub const fn is_material(self) -> bool {
        !matches!(self, Self::Clarification | Self::Information)
    }
}
