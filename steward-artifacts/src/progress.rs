//! Word from a participant at work.

use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{EventId, ParticipantId, WorkOrderId};

record! {
    /// What a participant says of work in hand (§10.5). It completes nothing.
    pub struct ProgressEvent {
        /// The event's id.
        pub event_id: EventId,
        /// The order that it is about.
        pub work_order_id: WorkOrderId,
        /// Who says so.
        pub participant_id: ParticipantId,
        ..
        /// How the work is going.
        pub status: ProgressStatus,
        /// What can be observed, briefly.
        pub summary: String,
        /// Recorded actions that show it.
        pub evidence_refs: Vec<String>,
        /// What the participant lacks.
        pub needs: Vec<String>,
    }
}

impl Form for ProgressEvent {
    const LENIENT: bool = true;
}

vocabulary! {
    /// How work in hand is going, in its participant's view.
    #[derive(Default)]
    pub enum ProgressStatus as "progress status" {
        /// It goes on.
        #[default]
        InProgress = "in_progress",
        /// It cannot go on without something.
        Blocked = "blocked",
        /// It is done, and a result follows.
        Completed = "completed",
        /// It went wrong.
        Failed = "failed",
    }
}
