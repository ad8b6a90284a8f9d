//! The end of an order, and of everything that rested on it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::order::{Ending, Order, Phase};
use super::pace::Wait;
use crate::artifacts::{GoalId, Id, OrderStatus, ResultEnvelope, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::Evidence;
use crate::engine::text::{is_default, masked, remark};
use crate::error::{Refusal, ensure, refusal};

impl State {
    /// Whether an order has ended in a way that lets those that depend on it start.
    pub(crate) fn satisfies(&self, order: &Order) -> bool {
        match order.ending().map(|ending| ending.status) {
            Some(OrderStatus::Completed) => true,
            Some(OrderStatus::Partial) => self.takes_partial(),
            _ => false,
        }
    }

    /// The open orders among `ids`.
    pub(crate) fn still_open(&self, ids: Vec<Id>) -> Vec<WorkOrderId> {
        let orders = ids.iter().filter_map(|id| self.data.orders.get(id.as_str()));
        orders.filter(|order| order.ending().is_none()).map(|order| order.id().clone()).collect()
    }

    /// Ends the grants that an order derived, and those derived from them.
    fn end_grants_below(&mut self, owner: &str) {
        for id in self.hanging_below(owner) {
            if self.data.grants.get(id.as_str()).is_some_and(|grant| !grant.is_over()) {
                self.end_grants_below(id.as_str());
                self.end_grant(&id.into());
            }
        }
    }
}

impl Tx<'_> {
    /// Ends an order, the orders below it and, unless it gave a result, those that depend on it.
    pub(crate) fn end_order(
        &mut self,
        id: &WorkOrderId,
        status: OrderStatus,
        reason: Option<&str>,
    ) -> Result<(), Refusal> {
        self.end_orders(std::slice::from_ref(id), status, reason)
    }

    /// The same for several, each of which gets this status even if another depends on it.
    pub(crate) fn end_orders(
        &mut self,
        ids: &[WorkOrderId],
        status: OrderStatus,
        reason: Option<&str>,
    ) -> Result<(), Refusal> {
        let mut stranded = Vec::new();
        for id in ids {
            self.end_tree(id, status, reason, None, &mut stranded)?;
        }
        // A chain of dependencies can be far longer than the stack is deep.
        while let Some((id, missing)) = stranded.pop() {
            let reason = format!("it depends on {missing}, which gave no result");
            self.end_tree(
                &id,
                OrderStatus::Cancelled,
                Some(&reason),
                Some(&missing),
                &mut stranded,
            )?;
        }
        Ok(())
    }

    fn end_tree(
        &mut self,
        id: &WorkOrderId,
        status: OrderStatus,
        reason: Option<&str>,
        with: Option<&WorkOrderId>,
        stranded: &mut Vec<(WorkOrderId, WorkOrderId)>,
    ) -> Result<(), Refusal> {
        if self.order(id)?.ending().is_some() {
            return Ok(());
        }
        for child in self.still_open(self.hanging_below(id.as_str())) {
            if status == OrderStatus::Revoked {
                self.end_tree(&child, status, reason, None, stranded)?;
            } else {
                self.end_tree(
                    &child,
                    OrderStatus::Cancelled,
                    Some(&format!("{id} ended first")),
                    Some(id),
                    stranded,
                )?;
            }
        }
        self.abandon_actions(id, true)?;
        self.withdraw_approvals(id, "its order ended")?;
        let (reason, with) = (reason.map(|it| masked(it).into()), with.cloned());
        self.follow(OrderEnded { order: id.clone(), status, reason, with })?;
        let member = self.order(id)?.assignee.clone();
        self.lapse_queue(&member)?;
        let order = self.order(id)?;
        if !self.satisfies(order) {
            let dependents = self.data.dependents.under(order.seq).rev();
            stranded.extend(dependents.map(|(_, dependent)| (dependent.clone(), id.clone())));
        }
        Ok(())
    }

    pub(crate) fn end_goal_work(
        &mut self,
        id: &GoalId,
        status: OrderStatus,
        reason: &str,
    ) -> Result<(), Refusal> {
        let open = self.still_open(self.members(self.open_goal(id)?));
        self.end_orders(&open, status, Some(reason))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OrderEnded {
    pub(crate) order: WorkOrderId,
    pub(crate) status: OrderStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<Arc<str>>,
    /// The order whose end this one follows from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    with: Option<WorkOrderId>,
}

impl Event for OrderEnded {
    const BY: Roles = Roles::KERNEL;
    const TEXT: &'static [&'static str] = &["reason"];

    fn about(&self) -> Option<&str> {
        Some(self.order.as_str())
    }

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let (id, order) = (&self.order, state.open_order(&self.order)?);
        state.ensure_settled(order)?;
        let below = state.still_open(state.hanging_below(id.as_str()));
        ensure!(below.is_empty(), NotReady, "{id} cannot end before the orders below it");
        match self.status {
            OrderStatus::Completed => state.ensure_acceptable(order),
            OrderStatus::Partial
            | OrderStatus::Failed
            | OrderStatus::Cancelled
            | OrderStatus::Revoked => Ok(()),
            open @ (OrderStatus::Assigned
            | OrderStatus::InProgress
            | OrderStatus::Blocked
            | OrderStatus::Reported) => Err(refusal!(Invalid, "an order does not end as {open}")),
        }
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let id = &self.order;
        let Some(order) = state.data.orders.get(id) else { return };
        let (seq, document, parent) = (order.seq, order.document.clone(), order.parent.clone());
        let grant = order.grant.clone().filter(|_| order.holds_grant);
        let gives = matches!(self.status, OrderStatus::Completed | OrderStatus::Partial);
        let result = order.reported().filter(|_| gives && state.ensure_evidence(order).is_ok());
        let Self { status, reason, with, .. } = self;
        let ending = Ending { status, reason, result, record: stamp.seq, with };
        state.repace(id, stamp.at, |order| order.phase = Phase::Ended(ending));
        state.update_goal(&document.goal_contract_id, |goal| {
            goal.open_orders = goal.open_orders.saturating_sub(1);
        });
        // One that can be tried again keeps its tape until its goal closes.
        if !matches!(status, OrderStatus::Failed | OrderStatus::Cancelled) {
            state.drop_scratch(id);
            state.update_order(id, |order| order.past.delivered = stamp.seq);
        }
        if status != OrderStatus::Completed && parent.is_some() {
            state.mark_broken(id);
        }
        state.note_setback(id.as_str(), stamp.seq);
        state.end_grants_below(id.as_str());
        state.release(&id.clone().into());
        state.use_grant(grant.as_ref(), false);
        state.use_grant(document.verifier_grant_id.as_ref(), false);
        if state.data.orders.get(id).is_some_and(|order| state.satisfies(order)) {
            state.unblock_dependents(seq);
        }
        if let Some(parent) = parent {
            state.touch(&parent);
        }
    }
}

/// The Steward, or the attempt that issued it, calls off an order that is no longer wanted.
#[derive(Debug)]
pub struct Cancel {
    /// The order.
    pub order: WorkOrderId,
    /// Why.
    pub reason: String,
}

impl Command for Cancel {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = &self.order;
        tx.ensure_in_force()?;
        tx.ensure_issuer(id)?;
        ensure!(
            tx.open_order(id)?.verifies.is_none(),
            Forbidden,
            "{id} is a verification, which nobody calls off"
        );
        let who = tx
            .name_of(tx.by)
            .ok_or_else(|| refusal!(Forbidden, "only an order's issuer cancels it"))?;
        let reason = format!("cancelled by {who}: {}", remark(&self.reason));
        tx.end_order(id, OrderStatus::Cancelled, Some(&reason))
    }
}

impl Tx<'_> {
    /// An attempt deals only with the orders that it issued, and learns of no other.
    pub(crate) fn ensure_issuer(&self, id: &WorkOrderId) -> Result<(), Refusal> {
        let Some(own) = self.by.order() else { return Ok(()) };
        let issued =
            self.data.orders.get(id).is_some_and(|order| order.parent.as_ref() == Some(own));
        ensure!(issued, Forbidden, "{own} did not issue {id}");
        Ok(())
    }
}

/// How an order ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Concluded {
    /// `completed` only if its result was accepted.
    pub status: OrderStatus,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
    /// Its result, if it is completed or partial, with any verification.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Arc<ResultEnvelope>>,
    /// The record that came with a council's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Arc<crate::artifacts::DecisionRecord>>,
    /// What its result's evidence shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Evidence>,
    /// Whether it had ended before the attempt that asks began, so that nothing was done again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_record: bool,
}

impl State {
    /// How an order has ended, as `by` is told it.
    pub(crate) fn concluded(&self, order: &Order, by: &Actor) -> Option<Concluded> {
        let ending = order.ending()?;
        Some(Concluded {
            reason: ending.reason.clone(),
            from_record: self.attempt(by).is_ok_and(|(_, run)| ending.record < run.since),
            ..self.as_it_stands(order)
        })
    }

    pub(super) fn as_it_stands(&self, order: &Order) -> Concluded {
        let result = self.result_of(order);
        Concluded {
            status: order.status(),
            reason: None,
            evidence: result.iter().flat_map(|result| self.evidence_of(result)).collect(),
            result,
            decision: self.claim_of(order).and_then(|claim| claim.decision.clone()),
            from_record: false,
        }
    }
}

/// An attempt asks how an order that it issued has ended.
#[derive(Debug)]
pub struct AwaitOrder(pub WorkOrderId);

impl Command for AwaitOrder {
    type Reply = Wait<Concluded>;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        tx.ensure_issuer(&self.0)?;
        match tx.concluded(tx.order(&self.0)?, tx.by) {
            Some(concluded) => tx.wait_over(concluded),
            None => Ok(Wait::Blocked),
        }
    }
}
