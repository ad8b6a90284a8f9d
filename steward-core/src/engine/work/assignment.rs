//! What an attempt is told when it starts.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::order::Order;
use crate::artifacts::{
    Health, Id, OrderStatus, ParticipantId, ResultEnvelope, Resume, RiskLevel, Timestamp,
    WorkOrder, WorkOrderId,
};
use crate::engine::State;
use crate::engine::approval::Stage;
use crate::engine::gate::{Call, Deed, Evidence};
use crate::engine::ids::Serial;
use crate::engine::resume::{Tape, Undo};
use crate::error::Refusal;

/// All that an attempt is told: its order, the results that the order depends on, and what earlier
/// attempts have left.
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
    /// After a break, whether its calls are first answered from the record, or are all live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    /// What earlier attempts and suborders did, oldest first: the last 100 outward effects, the
    /// last 100 commands and the last 100 other changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub already_done: Vec<Deed>,
    /// The orders that earlier attempts issued.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suborders: Vec<Suborder>,
    /// The requests of earlier attempts that wait for the Principal or are approved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Asked>,
    /// What an earlier attempt last gave to [`checkpoint`](crate::Attempt::checkpoint).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Value>,
    /// What the evidence of `inputs` and `verifies` shows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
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
    #[serde(skip)]
    pub(crate) resumption: Resumption,
}

/// An order that an earlier attempt issued.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Suborder {
    /// The id by which to wait for it.
    pub work_order_id: WorkOrderId,
    /// Who has it.
    pub assigned_to: ParticipantId,
    /// What it is to deliver.
    pub task: String,
    /// Where it stands.
    pub status: OrderStatus,
}

/// A request of an earlier attempt that has not been carried out, because it needed approval.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Asked {
    /// The id that [`Attempt::approved`](crate::Attempt::approved) takes.
    pub approval: Id,
    /// Whether the Principal has approved it. If not, it still waits.
    pub approved: bool,
    /// The request, as it was recorded.
    pub request: Arc<Call>,
}

/// What the driver needs to take an order up again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resumption {
    /// Whether the attempt's calls are kept for a later one.
    pub(crate) taped: bool,
    /// Whether it can change anything, so that what it reads may have to be replayed.
    pub(crate) changes: bool,
    pub(crate) tape: Option<Arc<Tape>>,
    pub(crate) undo: Vec<Undo>,
    /// The record of the order's checkpoint.
    pub(crate) checkpoint: Option<u64>,
}

impl State {
    fn suborders_of(&self, order: &Order) -> Vec<Suborder> {
        let below = self.data.below.under(order.seq);
        let below = below.filter_map(|(_, id)| self.data.orders.get(id.as_str()));
        let suborder = |it: &Order| Suborder {
            work_order_id: it.id().clone(),
            assigned_to: it.assignee.clone(),
            task: it.document.task.clone(),
            status: it.status(),
        };
        below.filter(|it| it.verifies.is_none()).map(suborder).collect()
    }

    fn asked_by(&self, order: &Order) -> Vec<Asked> {
        let asked = |(seq, ()): (u64, &())| {
            let it = self.data.approvals.get(&seq)?;
            let (_, request) = it.subject.request()?;
            let (approval, approved) =
                (Serial::Approval.id(seq).ok()?, it.stage == Stage::Approved);
            Some(Asked { approval, approved, request: request.clone() })
        };
        self.data.unspent.under(order.seq).filter_map(asked).collect()
    }

    fn resumption(&self, order: &Order) -> Resumption {
        let checkpoint = order.past.checkpoint;
        let Some(run) = order.run() else {
            return Resumption { checkpoint, ..Resumption::default() };
        };
        Resumption {
            taped: order.past.tape != 0,
            changes: !run.claims.is_empty(),
            tape: order.past.is_replaying().then(|| Arc::new(self.tape_of(order))),
            undo: self.to_undo(order),
            checkpoint,
        }
    }

    /// What an order's present or next attempt is told, apart from its queued requests.
    pub(crate) fn assignment(&self, order: &Order, now: Timestamp) -> Result<Assignment, Refusal> {
        let mut work_order = order.document.clone();
        if work_order.assigned_to.as_ref() != Some(&order.assignee) {
            Arc::make_mut(&mut work_order).assigned_to = Some(order.assignee.clone());
        }
        let result = |id| self.result_of(self.data.orders.get(id)?);
        let corrections = &self.open_goal(order.goal())?.corrections;
        let card = self.data.participants.get(&order.assignee);
        let inputs: Vec<_> = work_order.dependencies.iter().filter_map(result).collect();
        let (verifies, resumption) =
            (order.verifies.as_ref().and_then(result), self.resumption(order));
        let attempt = order.counts.attempts + u32::from(order.run().is_none());
        let resume = if resumption.tape.is_some() { Resume::Replay } else { Resume::Continue };
        let undone: HashSet<_> =
            resumption.undo.iter().map(|it| Serial::Action.text(it.action)).collect();
        let mut already_done = self.deeds_of(order);
        already_done.retain(|deed| !undone.contains(&deed.evidence));
        Ok(Assignment {
            evidence: inputs.iter().chain(&verifies).flat_map(|it| self.evidence_of(it)).collect(),
            inputs,
            verifies,
            work_order,
            attempt,
            revision: order.counts.revision,
            feedback: corrections.iter().chain(&order.feedback).cloned().collect(),
            resume: (attempt > 1 && order.run().is_some()).then_some(resume),
            already_done,
            suborders: self.suborders_of(order),
            approvals: self.asked_by(order),
            checkpoint: None,
            resumption,
            requests: Vec::new(),
            participant: order.assignee.clone(),
            needs_probe: card.is_some_and(|it| {
                let elsewhere = it.document.binding.is_some() || !it.document.profile.is_empty();
                let doubtful = self.is_stale(it, now) || it.health == Health::Unavailable;
                (order.risk == RiskLevel::High || elsewhere) && doubtful
            }),
        })
    }
}
