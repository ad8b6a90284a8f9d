//! The Principal's hand on the work: revoke, interrupt, redirect and bypass (§13, §15).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use super::actor::Roles;
use super::command::{Command, Tx};
use super::event::{Event, Stamp};
use super::gate::resource_id;
use super::grant::Standing;
use super::ids::{STANDING_POLICY, Serial};
use super::note::NoteKind;
use super::text::{masked, remark};
use super::work::{Order, Stop};
use crate::artifacts::{Health, Id, OrderStatus, WorkOrderId};
use crate::error::{Refusal, ensure, refusal};

/// What an id that the Principal names stands for.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Relationship,
    Policy,
    Goal,
    Order,
    Grant,
    Participant,
    Resource,
}

impl State {
    fn target(&self, id: &Id) -> Result<Target, Refusal> {
        let (data, name) = (&self.data, id.as_str());
        if let Some(goal) = self.goal_of(name) {
            self.open_goal(goal.id())?;
        }
        ensure!(self.retired.get(name).is_none(), Ended, "{id} is part of a closed goal");
        [
            (self.root().as_ref() == Some(id), Target::Relationship),
            (name == STANDING_POLICY, Target::Policy),
            (data.goals.contains_key(name), Target::Goal),
            (data.orders.contains_key(name), Target::Order),
            (data.grants.contains_key(name), Target::Grant),
            (data.participants.contains_key(name), Target::Participant),
            (data.resources.contains_key(name), Target::Resource),
        ]
        .into_iter()
        .find_map(|(is, target)| is.then_some(target))
        .ok_or_else(|| {
            refusal!(NotFound, "{id} names no goal, order, grant, participant or resource")
        })
    }

    /// The orders and grants at or under a target, oldest first.
    fn reach(&self, id: &Id, target: Target) -> Vec<Id> {
        let mut reached = match target {
            Target::Goal => {
                return self.goal_of(id.as_str()).map(|it| self.members(it)).unwrap_or_default();
            }
            Target::Relationship | Target::Policy => return self.all_members(),
            Target::Order | Target::Grant => vec![id.clone()],
            Target::Participant | Target::Resource => {
                let mut all = self.all_members();
                all.retain(|member| {
                    self.data.orders.get(member.as_str()).is_some_and(|it| self.rests_on(it, id))
                });
                all
            }
        };
        let (mut next, mut seen) =
            (0, reached.iter().cloned().collect::<std::collections::HashSet<_>>());
        while let Some(below) = reached.get(next).map(|it| self.hanging_below(it.as_str())) {
            reached.extend(below.into_iter().filter(|it| seen.insert(it.clone())));
            next += 1;
        }
        reached
    }

    fn all_members(&self) -> Vec<Id> {
        self.data.members.values().cloned().collect()
    }

    /// Whether an open order is done by this participant, or is acting on this resource or has no other.
    fn rests_on(&self, order: &Order, id: &Id) -> bool {
        let within = |path: &str| resource_id(path) == id.as_str();
        let mut scopes =
            self.chain(order.grant.as_ref()).filter_map(|it| it.document().resource_scope.as_ref());
        let mut acting = self
            .data
            .unsettled
            .under(order.seq)
            .filter_map(|(seq, ())| self.data.actions.get(&seq));
        order.ending().is_none()
            && (order.assignee == *id.as_str()
                || scopes.any(|scope| !scope.is_empty() && scope.iter().all(|path| within(path)))
                || acting.any(|action| action.call.touched().any(|(_, path, _)| within(path))))
    }

    fn ensure_work(&self, id: &Id) -> Result<Target, Refusal> {
        self.ensure_in_force()?;
        let target = self.target(id)?;
        match target {
            Target::Relationship | Target::Goal => {}
            Target::Order => drop(self.open_order(&id.clone().into())?),
            _ => return Err(refusal!(Invalid, "{id} is not a goal or a work order")),
        }
        Ok(target)
    }

    fn open_orders_under(&self, id: &Id) -> Result<Vec<WorkOrderId>, Refusal> {
        Ok(self.still_open(self.reach(id, self.target(id)?)))
    }
}

/// The Principal revokes an order, grant, goal, participant, resource or approval, the
/// relationship, or under the id `standing-policy` the standing policy. All that rests on it ends.
#[derive(Debug)]
pub struct Revoke {
    /// What is revoked.
    pub id: Id,
    /// Why.
    pub reason: Option<String>,
}

impl Command for Revoke {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        ensure!(Roles::PRINCIPAL.include(tx.by), Forbidden, "only the Principal revokes");
        if Serial::Approval.revision(self.id.as_str()).is_some() {
            let (seq, approval) = tx.approval(self.id.as_str())?;
            ensure!(approval.is_open(), Ended, "{} is already used or void", self.id);
            return tx.lapse(seq, "the Principal revoked it");
        }
        tx.revoke(&self.id, self.reason.as_deref().unwrap_or_default())
    }
}

impl Tx<'_> {
    pub(crate) fn revoke(&mut self, id: &Id, reason: &str) -> Result<(), Refusal> {
        let (target, data, name) = (self.target(id)?, &self.data, id.as_str());
        let already = match target {
            Target::Relationship => data.meta.revoked,
            Target::Policy => data.meta.policy_revoked,
            Target::Goal => data.goals.get(name).is_some_and(|it| it.revoked),
            Target::Order => {
                data.orders.get(name).is_some_and(|it| it.status() == OrderStatus::Revoked)
            }
            Target::Grant => {
                data.grants.get(name).is_some_and(|it| it.standing == Standing::Revoked)
            }
            Target::Participant => data.participants.get(name).is_some_and(|it| it.revoked),
            Target::Resource => data.resources.get(name).is_some_and(|it| it.revoked),
        };
        if already {
            return Ok(());
        }
        let reached = self.reach(id, target);
        let proposed: Vec<_> =
            reached.iter().filter_map(|it| self.grant_approval(it.as_str())).collect();
        self.emit(Revoked { id: id.clone(), reason: remark(reason) })?;
        proposed.into_iter().try_for_each(|seq| self.lapse(seq, "its grant was revoked"))?;
        self.lapse_requests()?;
        let reason = format!("the Principal revoked {id}");
        self.end_orders(&self.still_open(reached), OrderStatus::Revoked, Some(&reason))
    }

    pub(crate) fn interrupt(&mut self, id: &Id, held: bool) -> Result<(), Refusal> {
        self.emit(Interrupted { id: id.clone(), held })?;
        let stopped = if held { self.open_orders_under(id)? } else { Vec::new() };
        stopped.iter().try_for_each(|order| self.stop_attempt(order, Stop::Interrupted))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Revoked {
    id: Id,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    reason: String,
}

impl Event for Revoked {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        if state.target(&self.id)? == Target::Order {
            state.open_order(&self.id.clone().into())?;
        }
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let id = self.id;
        let Ok(target) = state.target(&id) else { return };
        let colon = if self.reason.is_empty() { "" } else { ": " };
        state.note(
            id.as_str(),
            NoteKind::Intervention,
            stamp,
            &format!("revoked {id}{colon}{}", self.reason),
        );
        let reached = state.reach(&id, target);
        // The records that end them follow. Until then they can neither start nor act.
        for order in state.still_open(reached.clone()) {
            state.update_order(&order, |order| order.held = true);
        }
        for member in reached {
            state.finish_grant(&member.into(), Standing::Revoked);
        }
        let data = &mut state.data;
        match target {
            Target::Relationship => data.meta.get_mut().revoked = true,
            Target::Policy => data.meta.get_mut().policy_revoked = true,
            Target::Goal => state.update_goal(&id.into(), |goal| goal.revoked = true),
            Target::Participant => {
                data.participants.get_mut(&id.into()).into_iter().for_each(|it| it.revoked = true)
            }
            Target::Resource => {
                data.resources.get_mut(&id.into()).into_iter().for_each(|it| it.revoked = true)
            }
            Target::Grant => data
                .grants
                .get_mut(&id.into())
                .into_iter()
                .for_each(|it| it.standing = Standing::Revoked),
            Target::Order => {}
        }
    }
}

/// The Principal stops the attempts under an order, a goal or the relationship and holds the work,
/// or lets it go on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Interrupted {
    /// The order, goal or relationship.
    pub id: Id,
    /// Whether the work is held from now on.
    pub held: bool,
}

impl Command for Interrupted {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.interrupt(&self.id, self.held)
    }
}

impl Event for Interrupted {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        state.ensure_work(&self.id).map(drop)
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let (id, held) = (self.id, self.held);
        let (Ok(target), Ok(orders)) = (state.target(&id), state.open_orders_under(&id)) else {
            return;
        };
        let verb = if held { "interrupted" } else { "resumed" };
        state.note(id.as_str(), NoteKind::Intervention, stamp, &format!("{verb} {id}"));
        for order in orders {
            state.update_order(&order, |order| order.held = held);
        }
        let goals = if target == Target::Relationship {
            state.data.meta.get_mut().held = held;
            state.data.goals.keys().cloned().collect()
        } else {
            vec![id.into()]
        };
        for goal in goals {
            state.update_goal(&goal, |goal| goal.held = held);
        }
    }
}

/// The Principal corrects a goal or an order. Its attempts start again and are told the
/// correction; what they had done stays done, and what they had asked for is void.
#[derive(Debug)]
pub struct Redirect {
    /// The goal or order.
    pub id: Id,
    /// The correction, which is kept word for word.
    pub correction: String,
}

impl Command for Redirect {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(Redirected { id: self.id.clone(), correction: masked(&self.correction).into() })?;
        for id in tx.open_orders_under(&self.id)? {
            let order = tx.order(&id)?;
            match (order.ending().is_some() || order.verifies.is_some(), order.reported()) {
                (true, _) => {}
                (false, Some(_)) => tx.reopen(&id, "the Principal redirected the work")?,
                (false, None) => {
                    tx.stop_attempt(&id, Stop::Redirected)?;
                    tx.withdraw_approvals(&id, "the Principal redirected the work")?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Redirected {
    id: Id,
    correction: Arc<str>,
}

impl Event for Redirected {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let target = state.ensure_work(&self.id)?;
        ensure!(
            target != Target::Relationship,
            Invalid,
            "{} is not a goal or a work order",
            self.id
        );
        ensure!(!self.correction.trim().is_empty(), Invalid, "a correction needs words");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let id = self.id;
        state.note(
            id.as_str(),
            NoteKind::Intervention,
            stamp,
            &format!("redirected {id}: {}", self.correction),
        );
        if state.data.goals.contains_key(id.as_str()) {
            return state.update_goal(&id.into(), |goal| goal.corrections.push(self.correction));
        }
        for order in state.open_orders_under(&id).unwrap_or_default() {
            state.update_order(&order, |order| order.feedback.push(self.correction.clone()));
        }
    }
}

/// The Principal records having dealt with something directly (§15.5). The card of a participant
/// or resource that it names is stale from then on (§16.11).
#[derive(Debug)]
pub struct Bypass {
    /// The resource, participant, order or goal.
    pub id: Id,
    /// What was done.
    pub summary: String,
}

impl Command for Bypass {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(Bypassed { id: self.id.clone(), summary: remark(&self.summary) }).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bypassed {
    id: Id,
    summary: String,
}

impl Event for Bypassed {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        ensure!(!self.summary.trim().is_empty(), Invalid, "a bypass says what was done");
        state.target(&self.id).map(drop)
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let id = self.id;
        state.note(
            id.as_str(),
            NoteKind::Intervention,
            stamp,
            &format!("bypass on {id}: {}", self.summary),
        );
        if let Some(card) = state.data.resources.get_mut(&id.clone().into()) {
            (card.verified_at, card.health) = (None, Health::Unknown);
        } else if let Some(card) = state.data.participants.get_mut(&id.into()) {
            card.verified_at = None;
        }
    }
}
