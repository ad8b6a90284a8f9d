//! The start and the end of one attempt at an order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::order::{Order, Pace, Phase, Run};
use crate::artifacts::{
    Health, ParticipantId, ParticipantKind, ResultEnvelope, RiskLevel, Timestamp, WorkOrder,
    WorkOrderId,
};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::Deed;
use crate::engine::ids::WorkerId;
use crate::engine::note::NoteKind;
use crate::engine::stopwatch::Stopwatch;
use crate::engine::text::remark;
use crate::error::{Refusal, ensure};

/// All that an attempt is told: its order, and the results that the order depends on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Assignment {
    /// The order, with `assigned_to` filled in.
    pub work_order: Arc<WorkOrder>,
    /// The number of this attempt, from 1.
    pub attempt: u32,
    /// How many of the order's results have been sent back.
    pub revision: u32,
    /// The results of its dependencies.
    pub inputs: Vec<Arc<ResultEnvelope>>,
    /// The Principal's corrections, and why earlier results were sent back, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub feedback: Vec<Arc<str>>,
    /// What earlier attempts did that is unsafe to repeat, oldest first: the last 100 such actions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub already_done: Vec<Deed>,
    /// The result to check against the order's success criteria, if this is a verification.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifies: Option<Arc<ResultEnvelope>>,
    /// The queued requests that its participant has not answered, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<crate::conversation::Ticket>,
    /// Who does it.
    #[serde(skip)]
    pub participant: ParticipantId,
    /// Whether it must be probed first: its card is stale or says that it is unavailable, and
    /// either the risk is high or the card names a profile or a binding.
    #[serde(skip)]
    pub needs_probe: bool,
}

impl Tx<'_> {
    /// Starts the next attempt at an order.
    pub(super) fn start(
        &mut self,
        id: &WorkOrderId,
        worker: &WorkerId,
    ) -> Result<Assignment, Refusal> {
        let order = self.order(id)?;
        let (attempt, claims) = (order.counts.attempts + 1, self.claims_of(order)?);
        self.emit(AttemptStarted { order: id.clone(), attempt, worker: worker.clone(), claims })?;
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
        match tx.start(&self.order, &self.worker) {
            Err(refusal) if refusal.code == crate::Code::NotReady => Ok(None),
            started => started.map(Some),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptStarted {
    order: WorkOrderId,
    attempt: u32,
    worker: WorkerId,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    claims: Arc<[Arc<str>]>,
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
        state.repace(&self.order, stamp.at, |order| {
            order.counts.attempts = self.attempt;
            order.phase = Phase::Running(Run { pace: Pace::Active, ..run });
        });
    }
}

impl State {
    /// What an order's present or next attempt is told, apart from its queued requests.
    pub(crate) fn assignment(&self, order: &Order, now: Timestamp) -> Result<Assignment, Refusal> {
        let mut work_order = order.document.clone();
        if work_order.assigned_to.as_ref() != Some(&order.assignee) {
            Arc::make_mut(&mut work_order).assigned_to = Some(order.assignee.clone());
        }
        let result = |id| self.result_of(self.data.orders.get(id)?);
        let corrections = &self.open_goal(order.goal())?.corrections;
        let card = self.data.participants.get(&order.assignee);
        Ok(Assignment {
            inputs: work_order.dependencies.iter().filter_map(result).collect(),
            verifies: order.verifies.as_ref().and_then(result),
            work_order,
            attempt: order.counts.attempts + u32::from(order.run().is_none()),
            revision: order.counts.revision,
            feedback: corrections.iter().chain(&order.feedback).cloned().collect(),
            already_done: self.deeds_of(order),
            requests: Vec::new(),
            participant: order.assignee.clone(),
            needs_probe: card.is_some_and(|it| {
                let elsewhere = it.document.binding.is_some() || !it.document.profile.is_empty();
                let doubtful = self.is_stale(it, now) || it.health == Health::Unavailable;
                (order.risk == RiskLevel::High || elsewhere) && doubtful
            }),
        })
    }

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
    TakenOver,
    Interrupted,
    Redirected,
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
            Stop::Interrupted | Stop::Redirected => None,
        };
        if let Some(what) = what {
            let text = format!("attempt {} {what}", self.attempt);
            state.note(self.order.as_str(), NoteKind::PathChange, stamp, &text);
        }
        state.repace(&self.order, at, |order| {
            order.counts.failures += u32::from(matches!(self.cause, Stop::Failed(_)));
            order.phase = Phase::Waiting(None);
        });
    }
}
