//! The start and the end of one attempt at an order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::assignment::Assignment;
use super::order::{Order, Pace, Phase, Run};
use crate::artifacts::{ParticipantKind, Resume, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::WorkerId;
use crate::engine::note::NoteKind;
use crate::engine::stopwatch::Stopwatch;
use crate::engine::text::remark;
use crate::error::{Refusal, ensure};

impl Tx<'_> {
    /// Starts the next attempt at an order. One that is `live` neither replays nor is replayed.
    pub(super) fn start(
        &mut self,
        id: &WorkOrderId,
        worker: &WorkerId,
        live: bool,
    ) -> Result<Assignment, Refusal> {
        let order = self.order(id)?;
        let (attempt, claims) = (order.counts.attempts + 1, self.claims_of(order)?);
        let stated = self.data.participants.get(&order.assignee).and_then(|it| it.document.resume);
        let live = live || stated == Some(Resume::Continue);
        let (worker, resume) =
            (worker.clone(), Some(if live { Resume::Continue } else { Resume::Replay }));
        self.emit(AttemptStarted { order: id.clone(), attempt, worker, claims, resume })?;
        let requests = self.take_queue(id)?;
        Ok(Assignment { requests, ..self.assignment(self.order(id)?, self.at)? })
    }

    /// Ends an order's attempt, if it has one. The order then waits for another.
    pub(crate) fn stop_attempt(&mut self, id: &WorkOrderId, cause: Stop) -> Result<(), Refusal> {
        let Some(attempt) = self.order(id)?.run().map(|run| run.number) else { return Ok(()) };
        self.abandon_actions(id, cause != Stop::Died)?;
        self.follow(AttemptEnded { order: id.clone(), attempt, cause }).map(drop)
    }

    /// Fails an order's attempt, and recovers as the policy says.
    pub(crate) fn fail_attempt(&mut self, id: &WorkOrderId, reason: &str) -> Result<(), Refusal> {
        let reason = remark(reason);
        self.stop_attempt(id, Stop::Failed(reason.clone()))?;
        self.recover(id, &reason, true)
    }
}

/// Starts an attempt at one order, for a caller that does the work itself. The Steward can begin
/// only an order that is assigned to it. The reply is `None` while the order has to wait.
#[derive(Debug)]
pub struct Begin {
    /// The order.
    pub order: WorkOrderId,
    /// The process that does it.
    pub worker: WorkerId,
}

impl Command for Begin {
    type Reply = Option<Assignment>;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        self.start(tx, false)
    }
}

impl Begin {
    fn start(&self, tx: &mut Tx, live: bool) -> Result<Option<Assignment>, Refusal> {
        match tx.start(&self.order, &self.worker, live) {
            Err(refusal) if refusal.code == crate::Code::NotReady => Ok(None),
            started => started.map(Some),
        }
    }
}

/// The same, for a client that does not start from the top if `live` is set.
pub(crate) struct BeginLive {
    pub(crate) begin: Begin,
    pub(crate) live: bool,
}

impl Command for BeginLive {
    type Reply = Option<Assignment>;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        self.begin.start(tx, self.live)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptStarted {
    order: WorkOrderId,
    attempt: u32,
    worker: WorkerId,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    claims: Arc<[Arc<str>]>,
    /// Whether it replays its order's tape and adds to it. Format 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resume: Option<Resume>,
}

impl Event for AttemptStarted {
    const BY: Roles = Roles::WORKER.or(Roles::STEWARD);

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, order) = (&self.order, state.open_order(&self.order)?);
        ensure!(
            !matches!(stamp.by, Actor::Steward(_)) || state.is_direct(order),
            Forbidden,
            "{id} is assigned to {}, not to the Steward",
            order.assignee
        );
        let rested = !matches!(order.phase, Phase::Waiting(Some(until)) if stamp.at < until);
        ensure!(order.is_ready() && rested, NotReady, "{id} is not ready for an attempt");
        ensure!(
            self.attempt == order.counts.attempts + 1,
            Invalid,
            "attempts at {id} are out of order"
        );
        let card = state.data.participants.get(&order.assignee);
        if card.is_some_and(|card| card.document.binding.is_some()) {
            let mut runs = state.running_for(&order.assignee).filter_map(Order::run);
            let alone = runs.all(|run| run.worker == self.worker);
            ensure!(alone, NotReady, "another worker drives the binding of {}", order.assignee);
        }
        ensure!(
            state.has_room_for(order, &self.claims),
            NotReady,
            "{id} waits for a slot or its paths"
        );
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(order) = state.data.orders.get(&self.order) else { return };
        let card = state.data.participants.get(&order.assignee);
        let human = card.is_some_and(|card| card.document.kind == ParticipantKind::Human);
        let bounded = human || order.document.budget.time.is_some();
        let run = Run {
            number: self.attempt,
            since: stamp.seq,
            worker: self.worker.clone(),
            term: state.term(),
            pace: Pace::Parked,
            claims: self.claims,
            clock: Stopwatch::default(),
            timeout: state.work_policy().ok().map(|it| it.attempt_timeout).filter(|_| !bounded),
            denials: 0,
            reports: 0,
            listening: false,
        };
        state.data.workers.insert(self.worker, stamp.at);
        state.begin_pass(&self.order, self.resume, stamp.seq);
        state.repace(&self.order, stamp.at, |order| {
            order.counts.attempts = self.attempt;
            order.phase = Phase::Running(Run { pace: Pace::Active, ..run });
        });
    }
}

impl State {
    /// Whether an order is the Steward's own to do. It stays so across a takeover.
    pub(crate) fn is_direct(&self, order: &Order) -> bool {
        !self.data.participants.contains_key(&order.assignee)
    }
}

/// Why an attempt ended without a result.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Failed(String),
    /// Its process is known to be gone.
    Died,
    /// Its process has not been heard from, and may still be at work.
    LeaseExpired,
    /// Its process let go of it.
    Released,
    /// Its caller has done what it came for, and leaves the order open.
    Left,
    TakenOver,
    Interrupted,
    Redirected,
    /// It was replaying, and asked for something else than was on record.
    Departed,
}

/// An attempt has left the record early. It is void, and the next one continues.
pub(crate) struct Depart;

impl Command for Depart {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = tx.attempt(tx.by)?.0.id().clone();
        tx.stop_attempt(&id, Stop::Departed)
    }
}

/// An attempt ends as planned, with no result.
pub(crate) struct Leave;

impl Command for Leave {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = tx.attempt(tx.by)?.0.id().clone();
        tx.stop_attempt(&id, Stop::Left)
    }
}

/// An attempt ends without a result.
#[derive(Debug)]
pub enum GiveUp {
    /// It failed for this reason, and the relationship's work policy says what follows.
    Failed(String),
    /// Its host is stopping. That is no failure, and a later attempt takes the order up again.
    Released,
}

impl Command for GiveUp {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = tx.attempt(tx.by)?.0.id().clone();
        match self {
            Self::Failed(reason) => tx.fail_attempt(&id, reason),
            Self::Released => tx.stop_attempt(&id, Stop::Released),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptEnded {
    pub(crate) order: WorkOrderId,
    attempt: u32,
    pub(crate) cause: Stop,
}

impl Event for AttemptEnded {
    const BY: Roles = Roles::KERNEL;
    const TEXT: &'static [&'static str] = &["failed"];

    fn about(&self) -> Option<&str> {
        Some(self.order.as_str())
    }

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let (order, _) = state.attempt(&Actor::Attempt(self.order.clone(), self.attempt))?;
        state.ensure_settled(order)
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(run) = state.data.orders.get(&self.order).and_then(Order::run) else { return };
        // The time that a lost worker was down for is not working time.
        let lost = matches!(self.cause, Stop::Died | Stop::LeaseExpired);
        let last_seen = state.data.workers.get(&run.worker).copied().filter(|_| lost);
        let (at, parked) = (last_seen.unwrap_or(stamp.at), run.pace == Pace::Parked);
        let what = match &self.cause {
            Stop::Failed(reason) => Some(format!("failed: {reason}")),
            // It was only waiting, so the next attempt goes on from the same place.
            Stop::Died | Stop::Released if parked => None,
            Stop::Died => Some("was lost when its process died".to_owned()),
            Stop::LeaseExpired => Some("was lost when its lease ran out".to_owned()),
            Stop::Released => Some("was stopped by its host".to_owned()),
            Stop::TakenOver => Some("was stopped by a takeover".to_owned()),
            Stop::Departed => {
                Some("did not do what was on record, so the next continues".to_owned())
            }
            Stop::Left | Stop::Interrupted | Stop::Redirected => None,
        };
        if let Some(what) = what {
            let text = format!("attempt {} {what}", self.attempt);
            state.note(self.order.as_str(), NoteKind::PathChange, stamp, &text);
        }
        match self.cause {
            Stop::Failed(_) => state.tape_after_failure(&self.order, stamp),
            Stop::Departed => state.clear_tape(&self.order),
            _ => {}
        }
        state.repace(&self.order, at, |order| {
            order.counts.failures += u32::from(matches!(self.cause, Stop::Failed(_)));
            order.phase = Phase::Waiting(None);
        });
    }
}
