//! Taking an order up again under its own id: after it failed, or in its issuer's new words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempt::Stop;
use super::issue::{ORDER_TEXT, ensure_stated};
use super::order::{Order, Phase};
use crate::artifacts::{GrantId, Id, OrderStatus, WorkOrder, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::grant::Standing;
use crate::engine::note::NoteKind;
use crate::engine::stopwatch::Stopwatch;
use crate::error::{Refusal, ensure};

/// The Principal has a failed or cancelled order tried again. So are its failed suborders, and the
/// orders that were cancelled because one of these had ended.
#[derive(Debug)]
pub struct Retry(pub WorkOrderId);

impl Command for Retry {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.reopen_tree(&self.0, None)
    }
}

impl Tx<'_> {
    fn reopen_tree(
        &mut self,
        id: &WorkOrderId,
        words: Option<Arc<WorkOrder>>,
    ) -> Result<(), Refusal> {
        let restated = words.is_some();
        self.reopen_one(id, words)?;
        let mut reopened = vec![id.clone()];
        while let Some(id) = reopened.pop().filter(|_| !restated) {
            let order = self.order(&id)?;
            let dependents = self.data.dependents.under(order.seq).map(|(_, it)| it.clone().into());
            let related: Vec<Id> =
                self.hanging_below(id.as_str()).into_iter().chain(dependents).collect();
            for other in related {
                let Some(other) = self.data.orders.get(other.as_str()) else { continue };
                let Some(ending) = other.ending().filter(|_| other.verifies.is_none()) else {
                    continue;
                };
                let failed =
                    ending.status == OrderStatus::Failed && other.parent.as_ref() == Some(&id);
                // One that also needs another order which has failed stays as it is.
                let (other, follows) = (other.id().clone(), failed || ending.with.is_some());
                if follows && self.atomically(|tx| tx.reopen_one(&other, None)).is_ok() {
                    reopened.push(other);
                }
            }
        }
        Ok(())
    }

    fn reopen_one(
        &mut self,
        id: &WorkOrderId,
        words: Option<Arc<WorkOrder>>,
    ) -> Result<(), Refusal> {
        self.emit(OrderReopened { order: id.clone(), words })?;
        // Its budget is reserved again, and others may have taken that meanwhile.
        self.ensure_affordable(&id.clone().into(), [])?;
        let order = self.order(id)?;
        let chains = [order.grant.as_ref(), order.document.verifier_grant_id.as_ref()];
        let grants =
            chains.into_iter().flat_map(|grant| self.chain(grant).map(|it| it.id().clone()));
        grants.collect::<Vec<_>>().iter().try_for_each(|grant| self.ask_for_grant(grant))
    }

    /// An attempt gives one of its suborders new words. Unless it was `corrected` itself, they most
    /// likely mean the same, so what the suborder has had approved stays approved.
    pub(crate) fn restate(
        &mut self,
        words: &Arc<WorkOrder>,
        corrected: bool,
    ) -> Result<(), Refusal> {
        const RESTATED: &str = "its issuer gave it new words";
        let id = &words.work_order_id;
        if self.order(id)?.reported().is_some() {
            self.reopen(id, RESTATED)?;
        }
        self.stop_attempt(id, Stop::Redirected)?;
        if corrected {
            self.withdraw_approvals(id, RESTATED)?;
        }
        self.reopen_tree(id, Some(words.clone()))
    }
}

/// An order that has the terms of `old`, and says what `new` says is to be done.
pub(crate) fn with_words_of(old: &WorkOrder, new: &WorkOrder) -> WorkOrder {
    let WorkOrder { task, context_refs, success_criteria, non_goals, checks, .. } = new.clone();
    WorkOrder { task, context_refs, success_criteria, non_goals, checks, ..old.clone() }
}

impl State {
    /// Puts a grant that ended with its order in force again. One that went beyond the standing
    /// policy was approved for that once, and is proposed anew.
    fn revive_grant(&mut self, id: &GrantId) {
        let Some(grant) = self.data.grants.get_mut(id).filter(|it| it.standing == Standing::Ended)
        else {
            return;
        };
        grant.standing = if grant.beyond { Standing::Proposed } else { Standing::Live };
        let (parent, document) = (grant.parent.clone(), grant.terms.document.clone());
        parent.iter().for_each(|parent| self.revive_grant(parent));
        self.use_grant(parent.as_ref(), true);
        self.set_limits(&id.clone().into(), &document.budget);
    }

    fn revive_order(&mut self, mut order: Order, seq: u64) {
        let (id, document) = (order.id().clone(), order.document.clone());
        let own = order.grant.iter().filter(|_| order.holds_grant);
        for grant in own.chain(&document.verifier_grant_id) {
            self.revive_grant(grant);
            self.use_grant(Some(grant), true);
        }
        // A later attempt finds the grants that it derived and has yet to hand out.
        for grant in self.hanging_below(id.as_str()).into_iter().map(GrantId::from) {
            if self.data.grants.get(&grant).is_some_and(|it| it.holder.is_none()) {
                self.revive_grant(&grant);
            }
        }
        if self.satisfies(&order) {
            for (_, dependent) in self.data.dependents.take_under(order.seq) {
                let Some(waiting) = self.data.orders.get(&dependent).map(|it| it.seq) else {
                    continue;
                };
                self.data.dependents.insert((order.seq, waiting), dependent.clone());
                self.update_order(&dependent, |it| it.counts.unmet += 1);
            }
        }
        if order.status() == OrderStatus::Failed {
            // Its issuer may have had the work done in another way since.
            order.past.issued_in = seq;
        }
        (order.phase, order.clock) = (Phase::Waiting(None), Stopwatch::default());
        (order.counts.failures, order.counts.forgiven) = (0, order.counts.revision);
        let goal = self.data.goals.get(order.goal());
        let parent = order.parent.as_ref().and_then(|id| self.data.orders.get(id));
        order.held = goal.is_some_and(|it| it.held) || parent.is_some_and(|it| it.held);
        order.paused = goal.is_some_and(|it| self.paused_project(it).is_some());
        for awaited in self.awaited_by(&order) {
            self.data.dependents.remove(&(awaited, order.seq));
        }
        order.counts.unmet = 0;
        self.await_needs(&mut order);
        self.update_order(&id, |known| *known = order);
        self.update_goal(&document.goal_contract_id, |goal| goal.open_orders += 1);
        self.set_limits(&id.into(), &document.budget.amounts);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OrderReopened {
    order: WorkOrderId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    words: Option<Arc<WorkOrder>>,
}

impl Event for OrderReopened {
    const BY: Roles = Roles::PRINCIPAL.or(Roles::ATTEMPT);
    const TEXT: &'static [&'static str] = ORDER_TEXT;

    fn about(&self) -> Option<&str> {
        Some(self.order.as_str())
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, order) = (&self.order, state.order(&self.order)?);
        state.ensure_may_plan(stamp.by, order.goal())?;
        state.ensure_project_spawns(order.goal(), stamp)?;
        let status = order.status();
        ensure!(status != OrderStatus::Revoked, Revoked, "the Principal revoked {id}");
        ensure!(
            order.verifies.is_none(),
            Forbidden,
            "{id} is a verification, which the engine orders"
        );
        if let Some(words) = &self.words {
            let own = order.parent.is_some() && order.parent.as_ref() == stamp.by.order();
            ensure!(own, Forbidden, "only its issuer gives {id} new words");
            ensure!(
                with_words_of(&order.document, words) == **words,
                IdTaken,
                "only the words of {id} can change"
            );
            ensure!(
                order.run().is_none() && order.reported().is_none(),
                NotReady,
                "{id} is at work"
            );
            state.ensure_no_secret(id.as_str(), words)?;
            ensure_stated(words)?;
            state.ensure_checks(words)?;
        } else {
            ensure!(
                *stamp.by == Actor::Principal,
                Forbidden,
                "only the Principal retries an order"
            );
            let over = matches!(status, OrderStatus::Failed | OrderStatus::Cancelled);
            ensure!(
                over,
                NotReady,
                "{id} is {status}; only a failed or cancelled order is tried again"
            );
        }
        if let Some(parent) = &order.parent {
            let open = state.open_order(parent).is_ok_and(|it| it.reported().is_none());
            ensure!(open, Ended, "{id} is part of {parent}, which is over; retry that instead");
        }
        for needed in order.document.dependencies.iter().filter_map(|it| state.data.orders.get(it))
        {
            let failed = needed.ending().is_some() && !state.satisfies(needed);
            ensure!(
                !failed,
                Ended,
                "{id} depends on {}, which gave no result; retry that instead",
                needed.id()
            );
        }
        let goal = state.open_goal(order.goal())?;
        let late = goal.clock.is_up(goal.document.budget.max_time, stamp.at);
        ensure!(!late, OverBudget, "the max_time of {} has run out", goal.id());
        if !state.is_direct(order) {
            state.participant(order.assignee.as_str())?;
        }
        state.authority(None)?;
        let chains = [order.grant.as_ref(), order.document.verifier_grant_id.as_ref()];
        for grant in chains.into_iter().flat_map(|grant| state.chain(grant)) {
            ensure!(
                grant.standing != Standing::Revoked,
                Revoked,
                "the Principal revoked {}",
                grant.id()
            );
        }
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let id = &self.order;
        let Some(order) = state.data.orders.get(id).cloned() else { return };
        let narrowed = order.is_narrowed();
        if order.ending().is_some() {
            state.revive_order(order, stamp.seq);
        }
        state.mark_broken(id);
        let text = if self.words.is_some() { "reopened with new words" } else { "tried again" };
        state.note(id.as_str(), NoteKind::PathChange, stamp, text);
        if self.words.is_some() || narrowed {
            state.change_instructions(id, stamp.seq);
        }
        state.update_order(id, |order| {
            order.lane = order.seq;
            if self.words.is_none() {
                order.past.retried = stamp.seq;
            }
            match self.words {
                Some(words) => order.document = words,
                None if narrowed => {
                    order.read_only = false;
                    order
                        .feedback
                        .push("the Principal has it tried again, with all its authority".into());
                }
                None => {}
            }
        });
        state.stirred += 1;
    }
}
