//! A request to a member, and all that has become of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::record::Message;
use super::step::Step;
use crate::artifacts::{
    ArtifactError, Delivery, GoalId, Id, ParticipantId, Timestamp, WorkOrderId,
};
use crate::engine::text::is_default;

/// What the one who hands a request over makes of it. It stands beside the original message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    /// Why the member is asked. It cannot be empty.
    pub purpose: String,
    /// What the member needs to know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: String,
    /// What has to be kept to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// What to start from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<String>,
    /// What would satisfy the asker. It changes no goal's or order's success criteria.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acceptance: Vec<String>,
    /// What to send back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: String,
}

impl From<&str> for Brief {
    fn from(purpose: &str) -> Self {
        Self { purpose: purpose.to_owned(), ..Self::default() }
    }
}

/// One running attempt, which is a member's turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Aim {
    /// The order.
    pub work_order_id: WorkOrderId,
    /// The number of the attempt.
    pub attempt: u32,
}

/// Whom a request goes to, and how. It names neither its sender nor its way back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handoff {
    /// The goal that it concerns.
    pub goal_contract_id: GoalId,
    /// A participant with an unfinished order in that goal.
    pub to: ParticipantId,
    /// What is wanted.
    pub brief: Brief,
    /// When it reaches the member, whose card has to declare `queue` or `steer`.
    #[serde(default)]
    pub delivery: Delivery,
    /// For a steer, and only for one, the attempt that it is meant for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aimed_at: Option<Aim>,
}

impl Handoff {
    /// A request that waits in a member's inbox. It fails if `goal` or `to` is not an id.
    pub fn new(
        goal: impl AsRef<str>,
        to: impl AsRef<str>,
        brief: impl Into<Brief>,
    ) -> Result<Self, ArtifactError> {
        Ok(Self {
            goal_contract_id: GoalId::new(goal)?,
            to: ParticipantId::new(to)?,
            brief: brief.into(),
            delivery: Delivery::Inbox,
            aimed_at: None,
        })
    }

    /// Has it come with the member's next attempt.
    #[must_use]
    pub fn queued(self) -> Self {
        Self { delivery: Delivery::Queue, aimed_at: None, ..self }
    }

    /// Aims it at one running attempt, and no other.
    #[must_use]
    pub fn steering(self, aim: Aim) -> Self {
        Self { delivery: Delivery::Steer, aimed_at: Some(aim), ..self }
    }
}

/// Where a request came from, which is the only place that its conclusion goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Route {
    /// A turn of a conversation.
    Conversation {
        /// The conversation.
        conversation: Id,
        /// The original message, whole.
        message: Message,
    },
    /// A member who wants help. The parent's message is not passed on, and nor is any authority.
    Peer {
        /// Who asks.
        asked_by: ParticipantId,
        /// The asker's own request that this one serves.
        parent: Id,
    },
}

/// How far a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It is on record for the member, who has not seen it.
    Delivered,
    /// The member has been shown it.
    Read,
    /// The member has said what it will do.
    Decided,
    /// The member has answered.
    Concluded,
    /// The asker has accepted the answer.
    Accepted,
    /// It can no longer be answered, and the conclusion is the engine's word on why.
    Lapsed,
}

/// What a member will do about a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Take it up.
    Adopt,
    /// Not yet. This is the only decision that can be changed.
    Defer,
    /// Turn it down.
    Reject,
    /// Nothing needs to change.
    NoChange,
}

/// Where a conclusion is on its way back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Return {
    /// It waits for a deliverer, or for its conversation to be reopened.
    Waiting,
    /// One deliverer has claimed it.
    Sending,
    /// It may have arrived. It is not sent again unless a check finds that it did not.
    Unverified,
    /// It has arrived.
    Sent,
}

/// What became of one send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It arrived.
    Sent,
    /// It did not, and never will.
    NotSent,
    /// There is no telling.
    Unknown,
}

/// A request as it stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ticket {
    /// Its id, such as `request-17`.
    pub request_id: Id,
    /// How far it has come.
    pub stage: Stage,
    /// Where it came from.
    pub route: Arc<Route>,
    /// Whom it went to, with the brief.
    pub handoff: Arc<Handoff>,
    /// What the member decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
    /// The orders and actions by which the member took it up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Id>,
    /// The answer. It is the member's word, and proves no result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<Arc<str>>,
    /// Where that answer is.
    #[serde(default, rename = "return", skip_serializing_if = "Option::is_none")]
    pub returned: Option<Return>,
}

impl Ticket {
    /// The original message, unless a peer asked.
    pub fn message(&self) -> Option<&Message> {
        if let Route::Conversation { message, .. } = &*self.route { Some(message) } else { None }
    }

    pub(crate) fn conversation(&self) -> Option<&Id> {
        match &*self.route {
            Route::Conversation { conversation, .. } => Some(conversation),
            Route::Peer { .. } => None,
        }
    }

    pub(crate) fn asker(&self) -> Option<&ParticipantId> {
        if let Route::Peer { asked_by, .. } = &*self.route { Some(asked_by) } else { None }
    }

    /// Whether it still waits for its member's next attempt.
    pub(super) fn is_queued(&self) -> bool {
        (self.handoff.delivery, self.stage) == (Delivery::Queue, Stage::Delivered)
    }

    /// Whether `step` says only what the request already shows.
    pub(crate) fn shows(&self, step: &Step) -> bool {
        match step {
            Step::Read => self.stage != Stage::Delivered,
            Step::Decided { decision, reason } => {
                self.decision == Some(*decision) && self.reason == *reason
            }
            Step::Linked(id) => self.links.contains(id),
            Step::Concluded(text) => {
                self.stage != Stage::Lapsed && self.conclusion.as_ref() == Some(text)
            }
            Step::Accepted => self.stage == Stage::Accepted,
            Step::Lapsed(_) | Step::Claimed | Step::Returned { .. } | Step::Shelved => false,
        }
    }

    pub(crate) fn take(&mut self, step: Step) {
        match step {
            Step::Read => self.stage = Stage::Read,
            Step::Decided { decision, reason } => {
                (self.stage, self.decision, self.reason) = (Stage::Decided, Some(decision), reason);
            }
            Step::Linked(id) => self.links.push(id),
            Step::Concluded(text) => self.conclude(Stage::Concluded, text),
            Step::Lapsed(text) => self.conclude(Stage::Lapsed, text),
            Step::Claimed => self.returned = Some(Return::Sending),
            Step::Returned { fate, .. } => {
                self.returned = Some(match fate {
                    Fate::Sent => Return::Sent,
                    Fate::NotSent => Return::Waiting,
                    Fate::Unknown => Return::Unverified,
                });
            }
            Step::Accepted if self.stage != Stage::Lapsed => self.stage = Stage::Accepted,
            Step::Accepted | Step::Shelved => {}
        }
    }

    /// A peer reads the answer from the log, so for a peer it has arrived.
    fn conclude(&mut self, stage: Stage, text: Arc<str>) {
        let returned = if self.asker().is_some() { Return::Sent } else { Return::Waiting };
        (self.stage, self.conclusion, self.returned) = (stage, Some(text), Some(returned));
    }
}

/// The requests made from one place: a short hash of each one's handoff, and its revision.
pub(super) type Asked = Vec<(u64, u64)>;

/// A request that is still in the state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Open {
    pub(crate) ticket: Ticket,
    /// How many requests are above it.
    pub(super) depth: u32,
    /// The requests to peers that serve it.
    pub(super) asked: Asked,
    /// The record and the time of the last claim on its return.
    pub(crate) claim: (u64, Timestamp),
    /// Its key among the returned, once it is.
    pub(super) arrived: Option<(u64, u64)>,
}
