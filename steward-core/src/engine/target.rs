//! What an id that the Principal names stands for, and all that rests on it.

use super::State;
use super::gate::resource_id;
use super::ids::STANDING_POLICY;
use super::work::Order;
use crate::artifacts::{Id, WorkOrderId};
use crate::error::{Refusal, ensure, refusal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Relationship,
    Policy,
    Goal,
    Order,
    Grant,
    Participant,
    Resource,
}

impl State {
    pub(super) fn target(&self, id: &Id) -> Result<Target, Refusal> {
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
    pub(super) fn reach(&self, id: &Id, target: Target) -> Vec<Id> {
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

    pub(super) fn ensure_work(&self, id: &Id) -> Result<Target, Refusal> {
        self.ensure_in_force()?;
        let target = self.target(id)?;
        match target {
            Target::Relationship | Target::Goal => {}
            Target::Order => drop(self.open_order(&id.clone().into())?),
            _ => return Err(refusal!(Invalid, "{id} is not a goal or a work order")),
        }
        Ok(target)
    }

    pub(super) fn open_orders_under(&self, id: &Id) -> Result<Vec<WorkOrderId>, Refusal> {
        Ok(self.still_open(self.reach(id, self.target(id)?)))
    }
}
