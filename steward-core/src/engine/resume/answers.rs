//! The answers that only replay needs: reads, denials, failures, waits and steps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::tape::Taped;
use crate::artifacts::{EscalationRequest, GoalId, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::Fingerprint;
use crate::engine::text::is_default;
use crate::error::{Refusal, ensure};

/// What the state knows of one answer. The answer itself is in its record's payload.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) call: Fingerprint,
    /// The last revision that the attempt had seen when it got the answer.
    pub(crate) at: u64,
    /// The record of its permit, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) action: Option<u64>,
    /// Whether replay has to reach it: it is a step, or changed the order's suborders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) changes: bool,
}

/// The driver puts answers on an attempt's tape. If that attempt is over, nothing changes.
pub(crate) struct KeepAnswers {
    pub(crate) attempt: Actor,
    pub(crate) answers: Arc<[Answer]>,
    /// A list with the answer to each.
    pub(crate) payload: Option<Arc<RawValue>>,
    pub(crate) parallel: bool,
    /// Whether a live call has failed after the attempt replayed.
    pub(crate) failing: bool,
}

impl Command for KeepAnswers {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let Some((order, _)) = tx.attempt(&self.attempt).ok().filter(|(it, _)| it.past.tape != 0)
        else {
            return Ok(());
        };
        let Self { parallel, failing, .. } = *self;
        let (answers, payload) = (self.answers.clone(), self.payload.clone());
        let (order, kept) = (order.id().clone(), payload.is_some());
        tx.follow(AnswersKept { order, answers, kept, parallel, failing, payload }).map(drop)
    }
}

/// Does nothing, so that its reply shows the commands that were queued ahead of it to be durable.
pub(crate) struct Flush;

impl Command for Flush {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, _: &mut Tx) -> Result<(), Refusal> {
        Ok(())
    }
}

/// An attempt's command that replay answers with plain success. It goes on the tape in the same
/// append, so that no crash can come between the two.
pub(crate) struct Recording<C> {
    pub(crate) command: C,
    pub(crate) call: Fingerprint,
}

/// What came of such a command.
pub(crate) enum Given {
    Yes,
    /// Nothing. Give it again once the log has grown.
    Later,
    /// Nothing. Give it again once the Principal has answered this.
    Asks(Box<EscalationRequest>),
}

impl From<()> for Given {
    fn from((): ()) -> Self {
        Self::Yes
    }
}

impl<C: Command<Reply: Into<Given>>> Command for Recording<C> {
    type Reply = Given;

    fn decide(&self, tx: &mut Tx) -> Result<Given, Refusal> {
        let given = self.command.decide(tx)?.into();
        if !matches!(given, Given::Yes) {
            return Ok(given);
        }
        let answer = Answer { call: self.call, at: tx.revision(), action: None, changes: true };
        let (attempt, answers) = (tx.by.clone(), [answer].into());
        KeepAnswers { attempt, answers, payload: None, parallel: false, failing: false }
            .decide(tx)?;
        Ok(given)
    }

    fn goal(&self) -> Option<&GoalId> {
        self.command.goal()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AnswersKept {
    order: WorkOrderId,
    answers: Arc<[Answer]>,
    /// Whether the answers are in the payload. If not, each was plain success.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) kept: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    parallel: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    failing: bool,
    #[serde(skip)]
    payload: Option<Arc<RawValue>>,
}

impl Event for AnswersKept {
    const BY: Roles = Roles::KERNEL;
    const TEXT: &'static [&'static str] = &["call"];

    fn about(&self) -> Option<&str> {
        Some(self.order.as_str())
    }

    fn payload(&self) -> Option<&RawValue> {
        self.payload.as_deref()
    }

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let id = &self.order;
        ensure!(state.order(id)?.run().is_some(), NotReady, "{id} has no attempt");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(order) = state.data.orders.get(&self.order) else { return };
        if self.kept {
            state.data.scratch.insert((order.seq, stamp.seq), ());
        }
        let step = self.kept && self.answers.iter().any(|answer| answer.changes);
        state.update_order(&self.order, |order| {
            order.past.marks.parallel |= self.parallel;
            order.past.marks.failing |= self.failing;
            order.past.marks.has_steps |= step;
        });
        if !self.answers.is_empty() {
            state.add_to_tape(&self.order, stamp.seq, Taped::Answers(self.answers));
        }
    }
}
