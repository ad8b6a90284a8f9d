//! The Principal takes an action's changes back, while its goal is open or after it has closed.
//!
//! A closed goal may have left the state. So for one of those, these events read only its ids, and
//! change only tables that outlast it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use super::actor::Roles;
use super::command::{Command, Tx};
use super::event::{Event, Stamp};
use super::gate::{Action, Call};
use super::ids::{Fingerprint, Serial};
use super::note::NoteKind;
use super::text::is_default;
use super::work::{Order, Stop};
use crate::artifacts::{Id, WorkOrderId};
use crate::error::{Refusal, ensure};

/// An action that the Principal has asked to undo, as the state knows it.
pub(crate) struct Undoable {
    pub(crate) target: UndoTarget,
    pub(crate) request: Arc<Call>,
    pub(crate) standing: UndoStanding,
}

pub(crate) enum UndoStanding {
    /// This record holds what its runner kept.
    Kept(u64),
    NothingKept,
    NothingChanged,
    AlreadyUndone,
    /// Somebody has yet to say whether it happened.
    InDoubt,
}

/// The action that is undone.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UndoTarget {
    pub(crate) order: WorkOrderId,
    pub(crate) action: Id,
    /// Whether it also reached outside its directory. Then only its files are put back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) outward: bool,
    /// The key of a local change, which can be used again afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Fingerprint>,
}

impl State {
    /// Whether the Principal has undone the files of an action, and whether that was all that it did.
    pub(crate) fn undone_by_principal(&self, action: u64) -> Option<bool> {
        self.data.undone.get(&action).copied()
    }

    fn undoable(&self, seq: u64, action: &Action) -> Result<Undoable, Refusal> {
        let change = action.change.as_deref().filter(|_| !action.has_failed());
        let standing = match change {
            None => UndoStanding::NothingChanged,
            Some(it) if it.undone || self.data.undone.contains_key(&seq) => {
                UndoStanding::AlreadyUndone
            }
            Some(_) if action.left_files_alone() && action.call.local => {
                UndoStanding::NothingChanged
            }
            Some(_) if action.left_files_alone() => UndoStanding::NothingKept,
            Some(it) => match it.undo {
                Some(_) if self.data.unknown.contains_key(&seq) => UndoStanding::InDoubt,
                Some(record) => UndoStanding::Kept(record),
                None => UndoStanding::NothingKept,
            },
        };
        let target = UndoTarget {
            order: action.order.clone(),
            action: Serial::Action.id(seq)?,
            outward: !action.call.local,
            key: change.and_then(|it| it.key).filter(|_| action.call.local),
        };
        Ok(Undoable { target, request: action.call.clone(), standing })
    }

    /// Whether an action has changed something that is not undone. `None` if it is not in the state.
    pub(crate) fn change_stands(&self, id: &str) -> Option<bool> {
        let (seq, action) = self.action(id).ok()?;
        let standing = self.undoable(seq, action).ok()?.standing;
        Some(!matches!(standing, UndoStanding::NothingChanged | UndoStanding::AlreadyUndone))
    }

    /// One action, or the changes of an order and those below it, newest first. `None` if the state
    /// has neither under this id.
    pub(crate) fn to_undo_for_principal(&self, id: &str) -> Option<Result<Vec<Undoable>, Refusal>> {
        if let Ok((seq, action)) = self.action(id) {
            let idle = self.order(&action.order).and_then(ensure_idle);
            return Some(idle.and_then(|()| Ok(vec![self.undoable(seq, action)?])));
        }
        let top = self.data.orders.get(id)?;
        let is_below = |id: &WorkOrderId| {
            self.order(id).is_ok_and(|order| self.lineage(order).any(|it| it.seq == top.seq))
        };
        let mut running = self.data.running.values().filter(|id| is_below(id));
        let idle = running.try_for_each(|id| ensure_idle(self.order(id)?));
        let actions =
            self.data.actions.range(top.seq..).rev().filter(|(_, it)| is_below(&it.order));
        let all = actions.map(|(seq, action)| self.undoable(*seq, action));
        let changed = |it: &Result<Undoable, _>| {
            !matches!(it, Ok(Undoable { standing: UndoStanding::NothingChanged, .. }))
        };
        Some(idle.and_then(|()| all.filter(changed).collect()))
    }

    /// An order, if its goal is still open.
    fn order_of_open_goal(&self, id: &WorkOrderId) -> Option<&Order> {
        self.data.orders.get(id).filter(|order| self.open_goal(order.goal()).is_ok())
    }
}

fn ensure_idle(order: &Order) -> Result<(), Refusal> {
    let id = order.id();
    ensure!(order.run().is_none(), NotReady, "an attempt at {id} is running; interrupt it first");
    Ok(())
}

impl UndoTarget {
    fn seq(&self) -> u64 {
        Serial::Action.revision(self.action.as_str()).unwrap_or_default()
    }

    fn check(&self, state: &State) -> Result<(), Refusal> {
        let Self { order, action: id, outward, .. } = self;
        ensure!(!state.data.undone.contains_key(&self.seq()), Ended, "{id} is already undone");
        if state.order_of_open_goal(order).is_none() {
            let known = state.order(order).is_ok() || state.retired.get(order.as_str()).is_some();
            ensure!(known, NotFound, "there is no order {order}");
            return Ok(());
        }
        let (_, action) = state.action(id.as_str())?;
        let kept = action.change.as_ref().is_some_and(|change| change.undo.is_some());
        let fits = action.order == *order && action.call.local != *outward && kept;
        ensure!(fits, Invalid, "{id} is no change of {order} that can be undone");
        Ok(())
    }
}

/// A runner is about to take an action's changes back.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct UndoStarted(pub(crate) UndoTarget);

impl Command for UndoStarted {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone()).map(drop)
    }
}

impl Event for UndoStarted {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let copy = "this store is a copy whose original may be at work, and needs a takeover first";
        ensure!(!state.data.meta.imported, NeedsTakeover, "{copy}");
        self.0.check(state)?;
        state.order_of_open_goal(&self.0.order).map_or(Ok(()), ensure_idle)
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        state.data.undoing.insert(self.0.seq(), self.0.order);
    }
}

/// The runner has taken an action's changes back, or has refused to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UndoEnded {
    #[serde(flatten)]
    pub(crate) target: UndoTarget,
    pub(crate) undone: bool,
}

impl Command for UndoEnded {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone())?;
        if !self.undone {
            return Ok(());
        }
        let (id, reason) =
            (&self.target.order, format!("the Principal undid {}", self.target.action));
        let own = tx.order_of_open_goal(id).into_iter().flat_map(|order| tx.lineage(order));
        let own: Vec<_> = own.map(|order| order.seq).collect();
        // A result that waits to be verified was reported of files that are gone.
        let stale = |it: &&Order| own.contains(&it.seq) || tx.ensure_evidence(it).is_err();
        let stale: Vec<_> = tx.reported_orders().filter(stale).map(|it| it.id().clone()).collect();
        for order in stale {
            if tx.order(&order)?.reported().is_some() {
                tx.reopen(&order, &reason)?;
            }
        }
        // Another process may have started an attempt meanwhile.
        if own.is_empty() { Ok(()) } else { tx.stop_attempt(id, Stop::Redirected) }
    }
}

impl Event for UndoEnded {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let UndoTarget { order, action, .. } = &self.target;
        self.target.check(state)?;
        let started = state.data.undoing.get(&self.target.seq()) == Some(order);
        ensure!(started, NotReady, "nobody has started to undo {action}");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let (seq, UndoTarget { order, action, outward, key }) = (self.target.seq(), self.target);
        state.data.undoing.remove(&seq);
        if !self.undone {
            return;
        }
        state.data.undone.insert(seq, !outward);
        if !outward {
            state.data.recalled.take_under(seq);
            state.free_key(key, seq);
        }
        let what = if outward { "the changes to files of " } else { "" };
        let text = format!("the Principal undid {what}{action} of {order}");
        if state.order_of_open_goal(&order).is_none() {
            return state.note("", NoteKind::Intervention, stamp, &text);
        }
        state.note(order.as_str(), NoteKind::Intervention, stamp, &text);
        state.clear_tape(&order);
        if let Some(call) = state.data.actions.get(&seq).map(|it| it.call.clone()) {
            state.forget_versions_of(&order, &call);
        }
        if !outward {
            state.index_deed(seq, false);
            state.update_change(seq, |change| change.undone = true);
        }
    }
}
