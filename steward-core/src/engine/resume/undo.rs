//! Taking back an order's local changes, before a program that starts from the top starts afresh.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::artifacts::{Id, Resume};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::{Call, Repeat};
use crate::engine::note::NoteKind;
use crate::engine::text::is_default;
use crate::engine::work::Order;
use crate::error::{Refusal, ensure};

/// A local change that has to be taken back.
#[derive(Clone, Debug)]
pub(crate) struct Undo {
    pub(crate) action: u64,
    pub(crate) request: Arc<Call>,
    /// The record that holds what its runner kept for this.
    pub(crate) kept: Option<u64>,
}

impl State {
    /// Whether an order's participant has its local changes undone before it starts afresh.
    pub(crate) fn undoes_changes(&self, order: &Order) -> bool {
        let card = self.data.participants.get(&order.assignee);
        card.is_some_and(|card| card.document.resume == Some(Resume::Replay))
    }

    /// The local changes of an order's earlier passes that came after its last checkpoint and
    /// still stand, newest first.
    pub(crate) fn to_undo(&self, order: &Order) -> Vec<Undo> {
        if !self.undoes_changes(order) || order.past.tape == 0 {
            return Vec::new();
        }
        let due = order.past.checkpoint.unwrap_or(0)..order.past.tape;
        let own = self.local_deeds(order).into_iter().filter(|seq| due.contains(seq));
        let undo = |seq| {
            let action = self.data.actions.get(&seq).filter(|it| it.order == *order.id())?;
            let kept = action.change.as_ref()?.undo;
            // A runner keeps what it needs before it writes, so this write never began.
            let idle = kept.is_none() && action.doubted && action.call.repeat == Repeat::Safe;
            // What an order has delivered stands, if it is reopened after all.
            let delivered = kept.is_some() && seq < order.past.delivered;
            let harmless = kept.is_none() && action.left_files_alone();
            (!idle && !delivered && !harmless).then(|| Undo {
                action: seq,
                request: action.call.clone(),
                kept,
            })
        };
        own.rev().filter_map(undo).collect()
    }
}

/// A runner keeps what it needs to take an action back, in place of what it kept before. That stays
/// on record until its goal is erased.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UndoKept {
    pub(crate) action: Id,
    #[serde(skip)]
    pub(crate) value: Option<Arc<RawValue>>,
}

impl Command for UndoKept {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone()).map(drop)
    }
}

impl Event for UndoKept {
    const BY: Roles = Roles::KERNEL;

    fn about(&self) -> Option<&str> {
        Some(self.action.as_str())
    }

    fn payload(&self) -> Option<&RawValue> {
        self.value.as_deref()
    }

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let (seq, action) = state.action(self.action.as_str())?;
        // It can come just ahead of a late outcome, and is taken whenever that would be.
        let closed = state.goal_of(action.order.as_str()).is_some_and(|goal| !goal.is_open());
        let open = !action.is_done() && !action.has_failed();
        let open = open && (!closed || state.data.unknown.contains_key(&seq));
        ensure!(open, Ended, "{} is settled", self.action);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((seq, _)) = state.action(self.action.as_str()) else { return };
        state.update_change(seq, |change| change.undo = Some(stamp.seq));
    }
}

/// An attempt has taken back a local change of its order, or the Principal lets it stand.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionUndone {
    pub(crate) action: Id,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stands: bool,
}

impl Command for ActionUndone {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone()).map(drop)
    }
}

impl Event for ActionUndone {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (_, action) = state.action(self.action.as_str())?;
        let own = action.call.local && stamp.by.order() == Some(&action.order);
        ensure!(own, Forbidden, "{} is no local change of this order", self.action);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((seq, action)) = state.action(self.action.as_str()) else { return };
        let (id, call) = (action.order.clone(), action.call.clone());
        state.index_deed(seq, false);
        state.forget_versions_of(&id, &call);
        state.update_change(seq, |change| change.undone = !self.stands);
        if self.stands {
            // The Principal has put things right by hand, so no later edit is taken to repeat it.
            state.leave_pass(seq);
            let text = format!("{} ({call}) could not be undone, and stands", self.action);
            state.note(id.as_str(), NoteKind::PathChange, stamp, &text);
        }
    }
}
