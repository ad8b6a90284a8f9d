//! What became of a permitted action, including that nobody knows.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::Repeat;
use super::seen::Version;
use crate::artifacts::{Id, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Entry, Event, Stamp};
use crate::engine::ids::Serial;
use crate::engine::note::NoteKind;
use crate::engine::text::{cut, is_default, is_too_deep, payload, remark};
use crate::engine::work::Order;
use crate::error::{Refusal, ensure, refusal};
use crate::store::{Part, Record, StoreError};

/// What became of an action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It happened, with this output. In a view it is `null`, except in the trace of that one action.
    Done(Arc<Value>),
    /// It did not happen, for this reason.
    Failed(Arc<str>),
    /// It may have happened, and is not going on any more.
    Unknown(Arc<str>),
    /// It may have happened, and whoever has its permit may still be at it.
    Abandoned,
}

impl Outcome {
    /// That an action happened.
    pub fn done(output: &Value) -> Self {
        Self::Done(Arc::new(output.clone()))
    }

    /// That an action did not happen.
    pub fn failed(reason: &str) -> Self {
        Self::Failed(cut(reason).into())
    }

    /// That an action may have happened.
    pub fn unknown(reason: &str) -> Self {
        Self::Unknown(cut(reason).into())
    }

    fn is_known(&self) -> bool {
        matches!(self, Self::Done(_) | Self::Failed(_))
    }
}

/// How a command ended, as its output says.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exit {
    pub(crate) success: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    code: Option<i64>,
}

impl Exit {
    pub(crate) fn of(output: &Value) -> Option<Self> {
        let code = output.get("exit_code").and_then(Value::as_i64);
        let success = output.get("success").and_then(Value::as_bool).or(code.map(|it| it == 0))?;
        Some(Self { success, code })
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.success, self.code) {
            (true, _) => f.write_str("succeeded"),
            (false, Some(code)) => write!(f, "failed with exit code {code}"),
            (false, None) => f.write_str("failed without an exit code"),
        }
    }
}

/// What the record of an action's outcome holds of its output.
pub(crate) enum Output {
    Kept(Value),
    /// The Principal said that the action happened, so there never was one.
    Assumed,
    /// It was too large, erased or left out of a copy. Format 1 also masked it.
    Missing {
        success: bool,
    },
}

impl Output {
    pub(crate) fn read(record: &Record) -> Result<Self, StoreError> {
        let damage = |cause: &str| StoreError::at_record(record.revision(), cause);
        let entry = Entry::read(record)?;
        let Some(ActionSettled { outcome: Outcome::Done(inline), omitted, assumed, exit, .. }) =
            entry.event()
        else {
            return Err(damage("it is not the outcome of a completed action"));
        };
        let altered =
            inline.get("omitted_bytes").is_some() || inline.to_string().contains("[masked ");
        Ok(match record.part(Part::Payload) {
            Some(json) => {
                Self::Kept(serde_json::from_str(json).map_err(|it| damage(&it.to_string()))?)
            }
            None if assumed || entry.by == Actor::Principal => Self::Assumed,
            None if omitted || altered || record.lacks(Part::Payload) => {
                Self::Missing { success: exit.or(Exit::of(&inline)).is_none_or(|it| it.success) }
            }
            None => Self::Kept(Arc::unwrap_or_clone(inline)),
        })
    }
}

/// The output in the record that a [`Ruling::Replayed`](super::Ruling::Replayed) names, or `None`
/// if that record does not hold it.
///
/// # Errors
///
/// If it is not the record of a completed action's outcome.
pub fn recorded_output(record: &Record) -> Result<Option<Value>, StoreError> {
    Ok(if let Output::Kept(output) = Output::read(record)? { Some(output) } else { None })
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
        let action = self.action.clone();
        match &self.outcome {
            Outcome::Done(output) => ActionSettled::done(action, output).decide(tx),
            outcome => ActionSettled::new(action, outcome.clone()).decide(tx),
        }
    }
}

/// The same from somebody who looked into a doubt. It is refused if the outcome is known by now,
/// since what was found may be the work of a later try.
pub(crate) struct SettleDoubt(pub(crate) Settle);

impl Command for SettleDoubt {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = &self.0.action;
        let known = tx.action(id.as_str())?.1.outcome.as_ref().is_some_and(Outcome::is_known);
        ensure!(!known, Ended, "the outcome of {id} is not in question");
        self.0.decide(tx)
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
            let outcome = match self.data.actions.get(&seq) {
                Some(it) if it.call.repeat == Repeat::ReadOnly || it.has_not_begun() => {
                    Outcome::failed("its attempt ended first")
                }
                _ if running => Outcome::Abandoned,
                _ => Outcome::unknown("its process died before the outcome was recorded"),
            };
            self.follow(ActionSettled::new(Serial::Action.id(seq)?, outcome))?;
        }
        Ok(())
    }

    /// The Principal says whether an action of unknown outcome happened.
    pub(crate) fn resolve_unknown(&mut self, id: &Id, choice: &str) -> Result<(), Refusal> {
        let running = self.action(id.as_str())?.1.outcome == Some(Outcome::Abandoned);
        let outcome = match choice.to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "done" => Outcome::done(&Value::Null),
            "not-done" | "failed" if running => {
                return Err(refusal!(
                    NotReady,
                    "the program that was doing {id} may still be running, and could yet do it; \
                     let it finish or end it, or answer `stopped` once you know that it is gone"
                ));
            }
            "not-done" | "failed" => Outcome::failed("the Principal says that it did not happen"),
            "stopped" if running => Outcome::unknown("the Principal says that its program is gone"),
            _ => return Err(refusal!(Invalid, "say done or not-done of {id}")),
        };
        self.emit(ActionSettled::new(id.clone(), outcome)).map(drop)
    }
}

impl State {
    pub(crate) fn ensure_settled(&self, order: &Order) -> Result<(), Refusal> {
        let open = self.data.unsettled.under(order.seq).next();
        ensure!(open.is_none(), NotReady, "{} has an action that is not settled", order.id());
        Ok(())
    }

    /// In a copy of a log, this store's locks say nothing of the workers of the original.
    pub(crate) fn lose_sight_of_workers(&mut self) {
        let unsettled = self.data.unsettled.keys().map(|(_, seq)| *seq);
        for seq in unsettled.chain(self.data.unknown.keys().copied()).collect::<Vec<_>>() {
            self.update_change(seq, |change| change.worker = None);
        }
    }

    /// Counts an effect as having happened, or gives back all that it took because it has not.
    fn count_effect(&mut self, seq: u64, happened: bool) {
        let Some(action) = self.data.actions.get(&seq) else { return };
        let charges = action.change.iter().flat_map(|change| change.charges.clone());
        let (payer, charges) = (action.order.clone().into(), charges.collect::<Vec<_>>());
        for (name, amount) in charges {
            let count = if happened { Self::spend } else { Self::refund };
            count(self, &payer, &name, amount);
        }
        self.index_deed(seq, happened);
        self.index_outward(seq, happened);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionSettled {
    action: Id,
    /// Only in format 1 does it hold the output.
    outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exit: Option<Exit>,
    /// Whether the output was too large or too deep to keep.
    #[serde(default, skip_serializing_if = "is_default")]
    omitted: bool,
    /// Whether it rests on the Principal's word, although another has recorded it.
    #[serde(default, skip_serializing_if = "is_default")]
    assumed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) versions: Vec<Version>,
    /// The resource that somebody else had changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) conflict: Option<Arc<str>>,
    /// Whether it is a command that added to the end of a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) appended: bool,
    #[serde(skip)]
    output: Option<Arc<RawValue>>,
}

impl ActionSettled {
    pub(crate) fn new(action: Id, outcome: Outcome) -> Self {
        let versions = Vec::new();
        Self {
            action,
            outcome,
            exit: None,
            omitted: false,
            assumed: false,
            versions,
            conflict: None,
            appended: false,
            output: None,
        }
    }

    /// That an action happened, as follows from what the Principal has said of another.
    pub(super) fn assumed(action: Id) -> Self {
        Self { assumed: true, ..Self::new(action, Outcome::done(&Value::Null)) }
    }

    pub(crate) fn done(action: Id, output: &Value) -> Self {
        let kept = (!output.is_null() && !is_too_deep(output)).then(|| payload(output)).flatten();
        Self {
            exit: Exit::of(output),
            omitted: kept.is_none() && !output.is_null(),
            output: kept,
            ..Self::new(action, Outcome::done(&Value::Null))
        }
    }
}

impl Command for ActionSettled {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let (action, mut settled) = (tx.action(self.action.as_str())?.1, self.clone());
        if let Outcome::Unknown(why) = &self.outcome
            && action.has_not_begun()
        {
            settled.outcome = Outcome::Failed(why.clone());
        }
        // A retry after a lost reply finds its own record.
        if action.outcome.as_ref() != Some(&settled.outcome) {
            tx.emit(settled)?;
        }
        Ok(())
    }
}

impl Event for ActionSettled {
    const BY: Roles = Roles::KERNEL.or(Roles::PRINCIPAL);
    const TEXT: &'static [&'static str] = &["failed", "unknown", "version"];

    fn about(&self) -> Option<&str> {
        Some(self.action.as_str())
    }

    fn payload(&self) -> Option<&RawValue> {
        self.output.as_deref()
    }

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
        let (known, was_doubted, belied) =
            (self.outcome.is_known(), action.doubted, action.has_failed());
        let (outcome, exit) = match &self.outcome {
            Outcome::Done(inline) if !inline.is_null() => {
                (Outcome::done(&Value::Null), Exit::of(inline))
            }
            outcome => (outcome.clone(), self.exit),
        };
        (action.outcome, action.settled) = (Some(outcome), stamp.seq);
        action.doubted |= !known;
        if let Some(change) = &mut action.change {
            change.exit = exit.filter(|_| action.call.is_command());
            change.assumed = self.assumed || *stamp.by == Actor::Principal;
            change.appended |= self.appended;
            change.untold |= !known;
            change.conflict |= self.conflict.is_some() && !known;
            change.worker.take_if(|_| self.outcome != Outcome::Abandoned);
        }
        let (id, call) = (action.order.clone(), action.call.clone());
        let (failed, needs_outcome) = (action.has_failed(), action.needs_outcome());

        if let Some(order) = state.data.orders.get(&id).map(|order| order.seq) {
            state.data.unsettled.remove(&(order, seq));
        }
        let read = call.repeat == Repeat::ReadOnly;
        state.see(&id, self.versions, read, if read { stamp.seq } else { seq });
        if let Some(resource) = self.conflict.filter(|_| failed) {
            state.update_order(&id, |order| order.past.note_conflict(resource));
        }
        if failed != belied {
            state.count_effect(seq, belied);
        }
        state.index_key(seq, stamp.at);
        state.index_edit(seq);
        if !known && !was_doubted && needs_outcome {
            state.mark_broken(&id);
            state.question_effect(seq, &id);
        }
        if was_doubted && known && !failed && needs_outcome {
            state.forget_versions_of(&id, &call);
        }
        let what = match (&self.outcome, was_doubted) {
            (Outcome::Done(_), true) => Some("turned out to have happened"),
            (Outcome::Failed(_), true) => Some("turned out not to have happened"),
            (Outcome::Unknown(_) | Outcome::Abandoned, false) => Some("has an unknown outcome"),
            // A late conflict can show that it is not safe to repeat after all.
            (Outcome::Unknown(_) | Outcome::Abandoned, true) => None,
            (Outcome::Done(_) | Outcome::Failed(_), false) => return,
        };
        if let Some(what) = what {
            let text = format!("{} ({}) {what}", self.action, remark(&call.to_string()));
            state.note(id.as_str(), NoteKind::PathChange, stamp, &text);
            if belied {
                state.violate_integrity(
                    &call,
                    &format!("{text}, though the record said it had not"),
                );
            }
        }
        if needs_outcome {
            let was_open = state.data.unknown.contains_key(&seq).then_some(seq);
            state.data.unknown.shift(was_open, (!known).then_some(seq), || ());
            state.set_ask(&id, seq, (!known).then_some(self.action));
        }
        if known {
            for (_, waiting) in state.data.awaiting.take_under(seq) {
                state.set_ask(&waiting, seq, None);
            }
        }
    }
}
