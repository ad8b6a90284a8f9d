//! Slots and paths: which attempts run at once, and how a waiting one gives up its place.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::order::{Order, Pace};
use crate::artifacts::{Timestamp, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::stopwatch::Stopwatch;
use crate::error::{Refusal, ensure};

/// The reply to a command that an attempt may have to give again once its order has changed.
#[derive(Debug)]
pub enum Wait<T> {
    /// The wait is over, and the attempt holds its slot.
    Over(T),
    /// What it waits for has not happened. It should [`Park`] unless it has other work in hand.
    Blocked,
    /// It has happened, and the attempt waits to get its slot back.
    Queued,
}

impl State {
    /// The path prefixes under which an order can change things.
    pub(crate) fn claims_of(&self, order: &Order) -> Result<Arc<[Arc<str>]>, Refusal> {
        if order.read_only || self.only_delegates(order) {
            return Ok(Arc::default());
        }
        let compiled = self.authority(order.grant.as_ref())?;
        Ok(compiled.footprint().prefixes().iter().map(|prefix| prefix.as_str().into()).collect())
    }

    pub(crate) fn only_delegates(&self, order: &Order) -> bool {
        let own = self.chain(order.grant.as_ref()).next().filter(|_| order.holds_grant);
        own.is_some_and(|grant| grant.document().delegate_only)
    }

    pub(crate) fn has_free_slot(&self) -> bool {
        self.work_policy().is_ok_and(|policy| self.data.active.len() < policy.max_parallel as usize)
    }

    /// Whether there is a slot, and no active attempt but its kin can change the same paths.
    pub(crate) fn has_room_for(&self, order: &Order, claims: &[Arc<str>]) -> bool {
        self.has_free_slot() && !self.has_rival(order, claims)
    }

    /// Makes the claims of running attempts what their grants now let them change.
    pub(crate) fn renew_claims(&mut self) {
        for id in self.data.running.values().cloned().collect::<Vec<_>>() {
            let claims = self.order(&id).and_then(|order| self.claims_of(order));
            self.update_order(&id, |order| {
                if let (Some(run), Ok(claims)) = (order.run_mut(), claims) {
                    run.claims = claims;
                }
            });
        }
    }

    fn has_rival(&self, order: &Order, claims: &[Arc<str>]) -> bool {
        let exclusive = self.work_policy().is_ok_and(|policy| policy.exclusive_writes);
        let clashes = |prefix| self.claimants(prefix).any(|other| self.clash(order, other));
        exclusive && !self.data.claims.is_empty() && claims.iter().any(clashes)
    }

    /// The active orders with a claim above, at or below `prefix`.
    fn claimants<'a>(&'a self, prefix: &'a Arc<str>) -> impl Iterator<Item = &'a Order> {
        let from = |start: &str| self.data.claims.range((Arc::from(start), 0)..);
        let ends = prefix.match_indices('/').map(|(end, _)| end).chain([0, prefix.len()]);
        let above = ends.flat_map(move |end| {
            from(&prefix[..end]).take_while(move |((claim, _), _)| **claim == prefix[..end])
        });
        let folder = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let below = from(&folder).take_while(move |((claim, _), _)| claim.starts_with(&folder));
        above.chain(below).filter_map(|(_, id)| self.data.orders.get(id))
    }

    fn clash(&self, one: &Order, other: &Order) -> bool {
        let under = |low, high: &Order| self.lineage(low).any(|order| order.seq == high.seq);
        let authority = |order: &Order| self.authority(order.grant.as_ref());
        !under(one, other)
            && !under(other, one)
            && match (authority(one), authority(other)) {
                (Ok(one), Ok(other)) => one.footprint().overlaps(other.footprint()),
                _ => true,
            }
    }

    /// Changes an order's phase or pace, and starts or stops every clock that it drives.
    pub(crate) fn repace(
        &mut self,
        id: &WorkOrderId,
        at: Timestamp,
        change: impl FnOnce(&mut Order),
    ) {
        let is_active = |order: &Order| order.run().is_some_and(|run| run.pace == Pace::Active);
        let mut turned = None;
        self.update_order(id, |order| {
            let was_active = is_active(order);
            change(order);
            if was_active != is_active(order) {
                let turn = if was_active { Stopwatch::stop } else { Stopwatch::start };
                turn(&mut order.clock, at);
                if let Some(run) = order.run_mut() {
                    turn(&mut run.clock, at);
                }
                turned = Some((turn, order.parent.clone(), order.goal().clone()));
            }
        });
        let Some((turn, mut above, goal)) = turned else { return };
        while let Some(id) = above.take() {
            self.update_order(&id, |order| {
                turn(&mut order.clock, at);
                above = order.parent.clone();
            });
        }
        self.update_goal(&goal, |goal| turn(&mut goal.clock, at));
    }

    fn set_pace(&mut self, id: Option<&WorkOrderId>, pace: Pace, at: Timestamp) {
        let Some(id) = id else { return };
        if let Some(run) = self.data.orders.get(id).and_then(Order::run) {
            let seen = self.data.workers.get(&run.worker).copied();
            // Waiting is no sign of death, so the worker's lease starts afresh.
            if pace != Pace::Parked && seen.is_some_and(|seen| seen < at) {
                self.data.workers.insert(run.worker.clone(), at);
            }
        }
        self.repace(id, at, |order| {
            if let Some(run) = order.run_mut() {
                (run.pace, run.listening) = (pace, run.listening && pace == Pace::Parked);
            }
        });
    }
}

impl Tx<'_> {
    /// Stops the younger of any two active attempts that can now change the same paths.
    pub(crate) fn part_rivals(&mut self) -> Result<(), Refusal> {
        for id in self.data.running.values().rev().cloned().collect::<Vec<_>>() {
            let order = self.order(&id)?;
            let active = order.run().filter(|run| run.pace == Pace::Active);
            if active.is_some_and(|run| self.has_rival(order, &run.claims)) {
                self.stop_attempt(&id, super::Stop::Interrupted)?;
            }
        }
        Ok(())
    }

    /// Gets the calling attempt its slot back, or puts it in line and returns false.
    pub(crate) fn regain_slot(&mut self) -> Result<bool, Refusal> {
        let (order, run) = self.attempt(self.by)?;
        match run.pace {
            Pace::Active => Ok(true),
            Pace::Parked | Pace::Queued if self.has_room_for(order, &run.claims) => {
                let order = order.id().clone();
                self.follow(AttemptResumed { order }).map(|_| true)
            }
            Pace::Parked => self.emit(AttemptQueued {}).map(|_| false),
            Pace::Queued => Ok(false),
        }
    }

    /// Ends a wait with `value`, once the calling attempt holds its slot.
    pub(crate) fn wait_over<T>(&mut self, value: T) -> Result<Wait<T>, Refusal> {
        Ok(if self.regain_slot()? { Wait::Over(value) } else { Wait::Queued })
    }
}

/// An attempt that only waits gives up its slot and its paths, and its clock stands still.
#[derive(Debug)]
pub struct Park;

impl Command for Park {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if tx.attempt(tx.by)?.1.pace == Pace::Active {
            tx.emit(AttemptParked {})?;
        }
        Ok(())
    }
}

/// A parked attempt has stopped waiting, and takes its slot back or gets in line for it.
#[derive(Debug)]
pub struct Resume;

impl Command for Resume {
    type Reply = Wait<()>;

    fn decide(&self, tx: &mut Tx) -> Result<Wait<()>, Refusal> {
        tx.wait_over(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptParked {}

impl Event for AttemptParked {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        state.set_pace(stamp.by.order(), Pace::Parked, stamp.at);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptQueued {}

impl Event for AttemptQueued {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        state.set_pace(stamp.by.order(), Pace::Queued, stamp.at);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptResumed {
    pub(super) order: WorkOrderId,
}

impl Event for AttemptResumed {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let order = state.order(&self.order)?;
        let waiting = order.run().filter(|run| run.pace != Pace::Active);
        let has_room = waiting.is_some_and(|run| state.has_room_for(order, &run.claims));
        ensure!(has_room, NotReady, "{} waits for a slot or its paths", self.order);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        state.set_pace(Some(&self.order), Pace::Active, stamp.at);
    }
}
