//! The calls of an order that its next attempt can replay.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Marks;
use super::answers::Answer;
use crate::artifacts::{Resume, WorkOrderId};
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::erase::Erasure;
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::{Action, Call, DeedKind, Outcome};
use crate::engine::ids::Fingerprint;
use crate::engine::note::NoteKind;
use crate::engine::work::Order;
use crate::engine::{Spent, State};
use crate::error::{Refusal, ensure};

/// What one record adds to a tape.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Taped {
    /// The permit of the action with this record.
    Permit,
    /// A request that was answered with this action, whose outcome is in the record `settled`.
    Recall { call: Fingerprint, action: u64, settled: u64, resent: bool },
    /// Answers that are in this record itself.
    Answers(Arc<[Answer]>),
}

/// A tape as the driver replays it.
#[derive(Debug, Default)]
pub(crate) struct Tape {
    /// In the order in which they were made.
    pub(crate) calls: Vec<TapedCall>,
    pub(crate) spending: Vec<(Arc<str>, u64)>,
    /// Whether it starts at a checkpoint, and not at the top.
    pub(crate) from_checkpoint: bool,
    /// The effects that the pass had before its last checkpoint, and which time it asked for each.
    pub(crate) skipped: Vec<(Fingerprint, u32)>,
    /// The requests whose outcome is unknown.
    pub(crate) unsure: HashSet<Fingerprint>,
    /// Whether several calls were ever under way at once.
    pub(crate) parallel: bool,
    /// For a tape of effects only, the order and revision that its calls were hashed with.
    pub(crate) effects_only: Option<(WorkOrderId, u32)>,
}

#[derive(Debug)]
pub(crate) struct TapedCall {
    pub(crate) call: Fingerprint,
    /// The revisions at which it was made and answered.
    pub(crate) during: (u64, u64),
    /// What it did, if it went through the gate.
    pub(crate) request: Option<Arc<Call>>,
    /// For an effect, which time its pass made this request.
    pub(crate) nth: Option<u32>,
    pub(crate) source: Source,
}

/// Where an answer is on record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Effect { action: u64, settled: u64, repeated: bool },
    Kept { record: u64, index: usize, action: Option<u64> },
}

impl State {
    /// Starts or takes up the pass of an attempt that starts at `seq`. `None` is for format 1.
    pub(crate) fn begin_pass(&mut self, id: &WorkOrderId, resume: Option<Resume>, seq: u64) {
        let Some(order) = self.data.orders.get(id) else { return };
        let (owner, old, saved) = (order.seq, order.past.tape, order.past.checkpoint.is_some());
        if order.counts.attempts > 0 {
            self.mark_broken(id);
        }
        // An undo whose outcome never reached the record may have happened.
        let first_taped = self.data.tapes.under(owner).next().map_or(u64::MAX, |(seq, _)| seq);
        let undoing = self.data.undoing.range(first_taped..).any(|(_, order)| order == id);
        match resume {
            _ if undoing => self.clear_tape(id),
            Some(Resume::Replay) => drop(self.trim_tape(id, |_| false)),
            Some(Resume::Continue) => self.clear_tape(id),
            None => {}
        }
        // From a checkpoint, there is something to replay only if continuing would edit twice.
        let empty = match saved {
            true => !self.has_taped_edit(owner),
            false => self.data.tapes.under(owner).next().is_none(),
        };
        if empty {
            self.clear_tape(id);
        }
        let head = self.head();
        self.update_order(id, |Order { past, .. }| {
            if past.nonce == 0 {
                past.nonce = Fingerprint::of(&head).short();
            }
            past.tape = match resume {
                Some(Resume::Continue) => 0,
                _ if empty => seq,
                _ => old,
            };
            // Format 1 answered a repeated request from the record, whatever attempt made it.
            past.pass = if resume.is_none() { past.tape } else { seq };
            past.marks.effects_only |= resume.is_none();
            (past.marks.conflict, past.marks.failing) = (None, false);
        });
    }

    fn has_taped_edit(&self, owner: u64) -> bool {
        let is_local = |(seq, _)| self.data.actions.get(&seq).is_some_and(|it| it.call.local);
        self.data.tapes.under(owner).any(is_local)
    }

    /// The order is to do something else from the record `seq` on, so nothing is replayed.
    pub(crate) fn change_instructions(&mut self, id: &WorkOrderId, seq: u64) {
        self.clear_tape(id);
        self.update_order(id, |order| order.past.instructed = seq);
    }

    /// Ends replaying of an order's last pass, so that its next attempt continues.
    pub(crate) fn clear_tape(&mut self, id: &WorkOrderId) {
        let Some(order) = self.data.orders.get(id).filter(|it| it.past.tape != 0) else { return };
        let owner = order.seq;
        for (record, _) in self.data.tapes.take_under(owner) {
            self.drop_content(owner, record);
        }
        self.data.taped_spending.take_under(owner);
        self.update_order(id, |it| (it.past.tape, it.past.marks) = (0, Marks::default()));
    }

    /// Drops all that was kept only to resume an order.
    pub(crate) fn drop_scratch(&mut self, id: &WorkOrderId) {
        self.clear_tape(id);
        self.drop_checkpoint(id);
        let Some(owner) = self.data.orders.get(id).map(|order| order.seq) else { return };
        for (record, ()) in self.data.scratch.take_under(owner) {
            self.data.erasures.insert(record, Erasure::Record);
        }
    }

    /// Has the content of one of an order's records removed, if it was only for resuming.
    pub(super) fn drop_content(&mut self, owner: u64, record: u64) {
        if self.data.scratch.contains_key(&(owner, record)) {
            self.data.scratch.remove(&(owner, record));
            self.data.erasures.insert(record, Erasure::Record);
        }
    }

    pub(crate) fn add_to_tape(&mut self, id: &WorkOrderId, seq: u64, taped: Taped) {
        if let Some(order) = self.data.orders.get(id).filter(|it| it.past.tape != 0) {
            self.data.tapes.insert((order.seq, seq), taped);
        }
    }

    /// Takes a permit off the tape, since its caller is never told of it.
    pub(crate) fn take_off_tape(&mut self, id: &WorkOrderId, seq: u64) {
        if let Some(order) = self.data.orders.get(id) {
            self.data.tapes.remove(&(order.seq, seq));
        }
    }

    pub(crate) fn tape_spending(&mut self, spent: &Spent, seq: u64) {
        if let Some(order) = self.data.orders.get(&spent.order).filter(|it| it.past.tape != 0) {
            let entry = (spent.name.as_str().into(), spent.amount);
            self.data.taped_spending.insert((order.seq, seq), entry);
        }
    }

    /// Cuts a tape back to its last change or step, and tells whether a call that failed was cut.
    /// A command that ended in an error counts as such a call if `counts` says so.
    fn trim_tape(&mut self, id: &WorkOrderId, counts: impl Fn(&Call) -> bool) -> bool {
        let Some(order) = self.data.orders.get(id).filter(|it| it.past.tape != 0) else {
            return false;
        };
        let (owner, mut cut_failure) = (order.seq, false);
        let last = |state: &Self| {
            state.data.tapes.under(owner).next_back().map(|(record, it)| (record, it.clone()))
        };
        while let Some((record, taped)) = last(self) {
            let seq = if let Taped::Recall { action, .. } = taped { action } else { record };
            let action = self.data.actions.get(&seq);
            let errored = action.is_some_and(|it| it.ended_in_error() && counts(&it.call));
            let failed = errored || action.is_some_and(Action::has_failed);
            let stays = match taped {
                Taped::Permit | Taped::Recall { .. } => !failed,
                Taped::Answers(answers) => answers.iter().any(|it| it.changes),
            };
            if stays {
                self.forget_versions_after(id, record);
                break;
            }
            cut_failure |= failed;
            self.leave_pass(record);
            if errored {
                self.question_effect(seq, id);
            }
            self.data.tapes.remove(&(owner, record));
            self.drop_content(owner, record);
        }
        cut_failure
    }

    /// Decides whether the next attempt can still replay, now that one has failed.
    pub(crate) fn tape_after_failure(&mut self, id: &WorkOrderId, stamp: &Stamp) {
        let read_at = |it: &Order| self.seen_at(it, it.past.marks.conflict.as_ref()?);
        let read_at = self.data.orders.get(id).and_then(read_at);
        let mut failed_live = self.trim_tape(id, |call| call.local);
        let Some(order) = self.data.orders.get(id) else { return };
        let (owner, marks) = (order.seq, order.past.marks.clone());
        let last = |state: &Self| state.data.tapes.under(owner).next_back().map(|(seq, _)| seq);
        // Replay would give it the same outdated content again.
        let outdated = read_at.zip(last(self)).is_some_and(|(read_at, last)| read_at <= last);
        let twice = marks.failed_at == last(self);
        let would_double = !self.undoes_changes(order) && self.has_taped_edit(owner);
        // If a live call keeps failing, the record is not the cause, and starting afresh would only
        // make its local changes twice. An outward command that failed is then asked about instead.
        failed_live |= marks.failing || (twice && would_double && self.trim_tape(id, |_| true));
        if !outdated && (!twice || (would_double && failed_live)) {
            let last = last(self);
            return self.update_order(id, |order| order.past.marks.failed_at = last);
        }
        self.clear_tape(id);
        if would_double {
            let text = "its next attempt starts afresh, and its earlier changes to files stand";
            self.note(id.as_str(), NoteKind::PathChange, stamp, text);
        }
    }

    /// What an attempt at `order` has to replay.
    pub(crate) fn tape_of(&self, order: &Order) -> Tape {
        let entries = || self.data.tapes.under(order.seq);
        let request = |seq: u64| self.data.actions.get(&seq).map(|action| action.call.clone());
        // The caller was told that these failed or that their outcome was unknown.
        let answered = entries().flat_map(|(_, taped)| match taped {
            Taped::Answers(answers) => &answers[..],
            Taped::Permit | Taped::Recall { .. } => &[],
        });
        let answered: HashSet<_> = answered.filter_map(|answer| answer.action).collect();
        let (mut calls, mut given) = (Vec::new(), HashSet::new());
        for (record, taped) in entries() {
            let (call, seq, settled) = match taped {
                Taped::Answers(answers) => {
                    calls.extend(answers.iter().enumerate().map(|(index, it)| TapedCall {
                        call: it.call,
                        during: (it.action.unwrap_or(it.at), it.action.unwrap_or(it.at)),
                        request: it.action.and_then(request),
                        nth: None,
                        source: Source::Kept { record, index, action: it.action },
                    }));
                    continue;
                }
                // A caller that asked again because it missed the answer will not miss it in replay.
                Taped::Recall { action, resent: true, .. } if given.contains(action) => continue,
                Taped::Recall { call, action, settled, resent } => {
                    // Nor did it get an answer that had to be sent once more.
                    calls.retain(|it: &TapedCall| {
                        !*resent || !matches!(it.source, Source::Effect { action: of, .. } if of == *action)
                    });
                    (*call, *action, *settled)
                }
                Taped::Permit => match self.data.actions.get(&record) {
                    Some(it @ Action { outcome: Some(Outcome::Done(_)), .. })
                        if !answered.contains(&record) && given.insert(record) =>
                    {
                        let Some(call) = it.identity() else { continue };
                        (call, record, it.settled)
                    }
                    _ => continue,
                },
            };
            let own = self.data.actions.get(&seq).filter(|it| it.pass() == order.past.tape);
            let repeated = matches!(taped, Taped::Recall { .. });
            calls.push(TapedCall {
                call,
                during: (record, settled.max(record)),
                request: request(seq),
                nth: own.and_then(|it| Some(it.effect?.1)),
                source: Source::Effect { action: seq, settled, repeated },
            });
        }
        calls.sort_by_key(|call| call.during.0);
        let marks = &order.past.marks;
        let actions = entries().filter_map(|(record, _)| self.data.actions.get(&record));
        // Spending after the last call may be for work that is done again, unless that is in steps.
        let last = entries().next_back().map_or(0, |(record, _)| record);
        let spending = self.data.taped_spending.under(order.seq);
        let spending = spending.filter(|(record, _)| marks.has_steps || *record < last);
        let is_unsure = |it: &&Action| !it.is_done() && !it.has_failed();
        let saved = order.past.checkpoint.unwrap_or(0);
        let skipped = DeedKind::ALL.into_iter().flat_map(|kind| {
            self.deeds_after(order, kind, order.past.tape).take_while(|seq| *seq < saved)
        });
        let skipped = skipped.filter_map(|seq| self.data.actions.get(&seq));
        let skipped = skipped.filter(|it| it.order == *order.id() && it.is_done());
        let skipped = skipped.filter(|it| it.pass() == order.past.tape);
        Tape {
            calls,
            from_checkpoint: saved != 0,
            skipped: skipped.filter_map(|it| Some((it.identity()?, it.effect?.1))).collect(),
            spending: spending.map(|(_, it)| it.clone()).collect(),
            unsure: actions.filter(is_unsure).filter_map(Action::identity).collect(),
            parallel: marks.parallel,
            effects_only: marks.effects_only.then(|| (order.id().clone(), order.counts.revision)),
        }
    }
}

/// The driver says that an attempt's calls are live from now on. If that attempt is over, or has
/// no tape before it, this changes nothing.
pub(crate) struct EndReplay {
    pub(crate) attempt: Actor,
    pub(crate) whole: bool,
}

impl Command for EndReplay {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.end_replay(&self.attempt, self.whole)
    }
}

impl Tx<'_> {
    pub(crate) fn end_replay(&mut self, attempt: &Actor, whole: bool) -> Result<(), Refusal> {
        match self.attempt(attempt) {
            Ok((order, _)) if order.past.is_replaying() => {
                self.follow(ReplayEnded { order: order.id().clone(), whole }).map(drop)
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReplayEnded {
    order: WorkOrderId,
    /// Whether the attempt was given every answer on the tape. If not, it was given none.
    whole: bool,
}

impl Event for ReplayEnded {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let order = state.order(&self.order)?;
        let replays = order.run().is_some() && order.past.is_replaying();
        ensure!(replays, NotReady, "no attempt at {} is replaying", self.order);
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        let id = &self.order;
        if !self.whole {
            state.clear_tape(id);
            return state.update_order(id, |order| order.past.tape = order.past.pass);
        }
        state.update_order(id, |order| order.past.pass = order.past.tape);
        let Some(order) = state.data.orders.get(id) else { return };
        // It has now heard of the effects whose outcome was in doubt when it last ran.
        for call in state.tape_of(order).calls {
            if let Source::Effect { action, .. } = call.source
                && state.data.actions.get(&action).is_some_and(Action::is_unheard)
            {
                state.hear_of(action, id, false);
            }
        }
    }
}
