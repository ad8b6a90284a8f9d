//! Answering a request with an action that is already on record, or waiting until that can be done.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::settle::Exit;
use crate::artifacts::{Id, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::approval::Stage;
use crate::engine::command::{Command, Tx};
use crate::engine::content::PARAMS;
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::resume::Taped;
use crate::engine::text::is_default;
use crate::error::{Refusal, ensure};

/// What an order knows of another's action whose outcome it got. It outlasts that one's goal.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recalled {
    pub(crate) by: WorkOrderId,
    pub(super) request: Arc<Call>,
    pub(super) exit: Option<Exit>,
}

/// A request got the outcome of an earlier action, which was not done again.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActionReplayed {
    pub(super) action: Id,
    /// The hash of the request, which format 1 does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<Fingerprint>,
    /// The request, if the action is another order's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) request: Option<Arc<Call>>,
    /// The record of the outcome.
    #[serde(default)]
    pub(super) settled: u64,
    /// Whether the same pass made the action, and missed its outcome.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) resent: bool,
    /// The key that the two share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<Fingerprint>,
    /// The approval in which the Principal said that the two are the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) approval: Option<Id>,
}

impl Event for ActionReplayed {
    const BY: Roles = Roles::ATTEMPT;
    const TEXT: &'static [&'static str] = &[PARAMS, "call"];

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let ((order, _), id) = (state.attempt(stamp.by)?, self.action.as_str());
        let seq = Serial::Action.revision(id).unwrap_or_default();
        let known = match &self.key {
            Some(key) => {
                let used = state.key_use(key, order, stamp.at);
                used.is_some_and(|it| it.action == seq && it.done.is_some())
            }
            None => state.successful_action(id).is_some() && state.is_kin(order, seq),
        };
        ensure!(known, Forbidden, "{id} is no completed action that answers {}", order.id());
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((order, _)) = state.attempt(stamp.by) else { return };
        let (id, owner) = (order.id().clone(), order.seq);
        let Some(action) = Serial::Action.revision(self.action.as_str()) else { return };
        let Self { call, settled, resent, .. } = self;
        state.hear_of(action, &id, call.is_some() && !resent);
        if self.approval.is_some() {
            state.outdate_edited(&id, action, stamp.seq);
        }
        if let Some(request) = self.request {
            let exit = self.key.and_then(|key| state.data.keys.get(&key)?.exit);
            state.data.recalled.insert((action, owner), Recalled { by: id.clone(), request, exit });
        }
        if let Some(seq) = self.approval.and_then(|it| Serial::Approval.revision(it.as_str())) {
            state.update_approval(seq, |approval| approval.stage = Stage::Used);
        }
        if let Some(call) = call {
            state.add_to_tape(&id, stamp.seq, Taped::Recall { call, action, settled, resent });
        }
    }
}

/// An order waits to hear what became of another's action, which its own request may repeat.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActionAwaited {
    pub(super) action: Id,
}

impl Event for ActionAwaited {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let (seq, _) = state.action(self.action.as_str())?;
        let unknown = state.data.unknown.contains_key(&seq);
        ensure!(unknown, Ended, "the outcome of {} is not in question", self.action);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((order, _)) = state.attempt(stamp.by) else { return };
        let (id, owner) = (order.id().clone(), order.seq);
        let Some(seq) = Serial::Action.revision(self.action.as_str()) else { return };
        state.set_ask(&id, seq, Some(self.action));
        state.data.awaiting.insert((seq, owner), id);
    }
}

/// The outcome of an outward effect may not have reached whoever asked for it. For the repeat guard,
/// that is a break.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionUndelivered {
    pub(crate) action: Id,
}

impl Command for ActionUndelivered {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if tx.action(self.action.as_str())?.1.call.is_outward() {
            tx.emit(self.clone())?;
        }
        Ok(())
    }
}

impl Event for ActionUndelivered {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, (_, action)) = (&self.action, state.action(self.action.as_str())?);
        let own = action.is_done() && stamp.by.order() == Some(&action.order);
        ensure!(own, Forbidden, "{id} is no completed action of this order");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let seq = Serial::Action.revision(self.action.as_str());
        let Some((seq, id)) = seq.zip(stamp.by.order()) else { return };
        state.mark_broken(id);
        state.question_effect(seq, id);
    }
}
