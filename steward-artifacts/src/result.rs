//! What comes back from an order.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, ParticipantId, ResultId, WorkOrderId};

record! {
    /// What a participant reports (§10.6). It is a claim until its evidence resolves and its
    /// criteria are verified.
    pub struct ResultEnvelope {
        /// The result's id.
        pub result_id: ResultId,
        /// The order that it answers.
        pub work_order_id: WorkOrderId,
        /// Who made it.
        pub producer: ParticipantId,
        /// How far the producer says that it got.
        pub status: ResultStatus,
        ..
        /// What the producer says is so.
        pub claims: Vec<String>,
        /// Recorded actions that support the claims.
        pub evidence_refs: Vec<String>,
        /// What was made.
        pub artifacts: Vec<String>,
        /// What the producer is unsure of.
        pub uncertainties: Vec<String>,
        /// Disagreement that was not settled.
        pub unresolved_dissent: Vec<String>,
        /// The criteria that were checked.
        pub verification: Vec<CriterionCheck>,
    }
}

impl Form for ResultEnvelope {
    const LENIENT: bool = true;
    // An empty `unresolved_dissent` says something.
    const SPELT_OUT: bool = true;
}

impl ResultEnvelope {
    /// A result that claims nothing yet.
    ///
    /// # Errors
    ///
    /// If `id`, `order` or `producer` is not an id.
    pub fn new(
        id: impl AsRef<str>,
        order: impl AsRef<str>,
        producer: impl AsRef<str>,
        status: ResultStatus,
    ) -> Result<Self, ArtifactError> {
        let (order, producer) = (WorkOrderId::new(order)?, ParticipantId::new(producer)?);
        Ok(Self::with_defaults(ResultId::new(id)?, order, producer, status))
    }
}

vocabulary! {
    /// How far a producer says that it got.
    pub enum ResultStatus as "result status" {
        /// All the way.
        Completed = "completed",
        /// Part of the way.
        Partial = "partial",
        /// It cannot go on without something.
        Blocked = "blocked",
        /// It went wrong.
        Failed = "failed",
    }
}

record! {
    /// What a check of one success criterion found.
    pub struct CriterionCheck {
        /// The criterion, as the order words it.
        pub criterion: String,
        /// Whether it is met.
        pub finding: Finding,
        ..
        /// Why.
        pub note: Option<String>,
        /// Who checked.
        pub verifier: Option<ParticipantId>,
    }
}

impl Form for CriterionCheck {
    const LENIENT: bool = true;
}

impl CriterionCheck {
    /// A finding without a note.
    pub fn new(criterion: impl Into<String>, finding: Finding) -> Self {
        Self::with_defaults(criterion.into(), finding)
    }
}

vocabulary! {
    /// Whether a success criterion is met.
    pub enum Finding as "finding" {
        /// It is.
        Met = "met",
        /// It is not.
        NotMet = "not-met",
        /// The check could not tell.
        Undetermined = "undetermined",
    }
}
