//! What became of a permitted action, including that nobody knows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Repeat;
use crate::artifacts::{Id, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::Serial;
use crate::engine::note::NoteKind;
use crate::engine::text::{abridged, remark};
use crate::engine::work::Order;
use crate::error::{Refusal, ensure, refusal};

/// The longest output of an effect that is recorded, and so replayed, whole.
const RECORDED_OUTPUT: usize = 1 << 20;

/// What became of an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It happened, with this output. That of an action that changes nothing is not kept.
    Done(Arc<Value>),
    /// It did not happen, for this reason.
    Failed(Arc<str>),
    /// It may have happened, and is not going on any more.
    Unknown(Arc<str>),
    /// It may have happened, and whoever has its permit may still be at it.
    Abandoned,
}

impl Outcome {
    /// That an action happened. The output is masked, and shortened past 1 MiB.
    pub fn done(output: &Value) -> Self {
        Self::Done(Arc::new(abridged(output, RECORDED_OUTPUT)))
    }

    /// That an action did not happen.
    pub fn failed(reason: &str) -> Self {
        Self::Failed(remark(reason).into())
    }

    /// That an action may have happened.
    pub fn unknown(reason: &str) -> Self {
        Self::Unknown(remark(reason).into())
    }

    fn is_known(&self) -> bool {
        matches!(self, Self::Done(_) | Self::Failed(_))
    }
}

/// Records what became of an action. The truth is taken even from an attempt that is over, so
/// [`Actor::Kernel`] gives this command.
#[derive(Clone, Debug)]
pub struct Settle {
    /// The action.
    pub action: Id,
    /// What became of it.
    pub outcome: Outcome,
}

impl Command for Settle {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        // A retry after a lost reply finds its own record.
        if tx.action(self.action.as_str())?.1.outcome.as_ref() != Some(&self.outcome) {
            tx.emit(ActionSettled { action: self.action.clone(), outcome: self.outcome.clone() })?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Settles what an ending attempt left open. `running` says that its process may be alive.
    pub(crate) fn abandon_actions(
        &mut self,
        id: &WorkOrderId,
        running: bool,
    ) -> Result<(), Refusal> {
        let open: Vec<_> =
            self.data.unsettled.under(self.order(id)?.seq).map(|(seq, ())| seq).collect();
        for seq in open {
            let outcome = match self.data.actions.get(&seq).map(|action| action.call.repeat) {
                Some(Repeat::ReadOnly) => Outcome::failed("its attempt ended first"),
                _ if running => Outcome::Abandoned,
                _ => Outcome::unknown("its process died before the outcome was recorded"),
            };
            self.follow(ActionSettled { action: Serial::Action.id(seq)?, outcome })?;
        }
        Ok(())
    }

    /// The Principal says whether an action of unknown outcome happened.
    pub(crate) fn resolve_unknown(&mut self, id: &Id, choice: &str) -> Result<(), Refusal> {
        let outcome = match choice.to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "done" => Outcome::done(&Value::Null),
            "not-done" | "failed" => Outcome::failed("the Principal says that it did not happen"),
            _ => return Err(refusal!(Invalid, "say done or not-done of {id}")),
        };
        self.emit(ActionSettled { action: id.clone(), outcome }).map(drop)
    }
}

impl State {
    pub(crate) fn ensure_settled(&self, order: &Order) -> Result<(), Refusal> {
        let open = self.data.unsettled.under(order.seq).next();
        ensure!(open.is_none(), NotReady, "{} has an action that is not settled", order.id());
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ActionSettled {
    pub(crate) action: Id,
    pub(crate) outcome: Outcome,
}

impl Event for ActionSettled {
    const BY: Roles = Roles::KERNEL.or(Roles::PRINCIPAL);

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, (seq, action)) = (&self.action, state.action(self.action.as_str())?);
        let open = match &action.outcome {
            _ if *stamp.by == Actor::Principal => state.data.unknown.contains_key(&seq),
            None | Some(Outcome::Abandoned) => true,
            Some(Outcome::Unknown(_)) => self.outcome.is_known(),
            // Somebody concluded that it had not happened, and its runner now says that it has.
            Some(Outcome::Failed(_)) => action.doubted && matches!(self.outcome, Outcome::Done(_)),
            Some(Outcome::Done(_)) => false,
        };
        // Other processes may have dropped a closed goal, unless it has an action in doubt.
        let closed = state.goal_of(action.order.as_str()).is_some_and(|goal| !goal.is_open());
        let open = open && (!closed || state.data.unknown.contains_key(&seq));
        ensure!(open, Ended, "the outcome of {id} is not in question");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(seq) = Serial::Action.revision(self.action.as_str()) else { return };
        let Some(action) = state.data.actions.get_mut(&seq) else { return };
        let (known, was_doubted) = (self.outcome.is_known(), action.doubted);
        let belied = matches!(action.outcome, Some(Outcome::Failed(_)));
        action.doubted |= !known;
        action.outcome = Some(self.outcome.clone());
        let (id, call, effect, attempt) =
            (action.order.clone(), action.call.clone(), action.effect, action.attempt);
        // No attempt has heard of an outcome that was in doubt, so its next try is answered with it.
        if action.doubted {
            action.attempt = 0;
        }
        let heard = !action.doubted && matches!(self.outcome, Outcome::Done(_));

        if let Some(order) = state.data.orders.get(&id).map(|order| order.seq) {
            state.data.unsettled.remove(&(order, seq));
            if call.repeat == Repeat::Unsafe && matches!(self.outcome, Outcome::Done(_)) {
                state.add_deed(order, &call, seq);
            }
        }
        if let Some(effect) = effect.filter(|_| !heard) {
            state.search_from(effect, attempt, false);
        }
        let what = match (&self.outcome, was_doubted) {
            (Outcome::Done(_), true) => "turned out to have happened",
            (Outcome::Failed(_), true) => "turned out not to have happened",
            (Outcome::Unknown(_) | Outcome::Abandoned, false) => "has an unknown outcome",
            (Outcome::Done(_) | Outcome::Failed(_), false)
            | (Outcome::Unknown(_) | Outcome::Abandoned, true) => return,
        };
        let text = format!("{} ({}) {what}", self.action, remark(&call.to_string()));
        state.note(id.as_str(), NoteKind::PathChange, stamp, &text);
        if belied {
            state.violate_integrity(&call, &format!("{text}, though the record said it had not"));
        }
        if call.repeat == Repeat::Unsafe {
            let was_open = state.data.unknown.contains_key(&seq).then_some(seq);
            state.data.unknown.shift(was_open, (!known).then_some(seq), || ());
            state.set_ask(&id, seq, (!known).then_some(self.action));
        }
    }
}
