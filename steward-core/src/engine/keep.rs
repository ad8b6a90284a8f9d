//! Which of a goal's outcomes go to Memory when it closes (§14).

use serde::{Deserialize, Serialize};

use super::State;
use super::actor::Roles;
use super::command::{Command, Tx};
use super::event::{Event, Stamp};
use crate::artifacts::{GoalId, OrderStatus, WorkOrderId};
use crate::error::{Refusal, ensure};

/// Chooses the accepted results that Memory receives, in place of any earlier choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Keep {
    /// A goal whose orders have all ended.
    pub goal: GoalId,
    /// One of the `allowed_scopes` of the relationship's `memory_policy`.
    pub scope: String,
    /// The completed orders whose results are worth keeping.
    pub orders: Vec<WorkOrderId>,
}

impl Command for Keep {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if tx.open_goal(&self.goal)?.kept.as_deref() != Some(self) {
            tx.emit(self.clone())?;
        }
        Ok(())
    }

    fn goal(&self) -> Option<&GoalId> {
        Some(&self.goal)
    }
}

impl State {
    pub(crate) fn memory_scopes(&self) -> &[String] {
        self.policy().map_or(&[], |it| &it.document.memory_policy.allowed_scopes)
    }
}

impl Event for Keep {
    const BY: Roles = Roles::PLANNERS;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let goal = &self.goal;
        ensure!(state.open_goal(goal)?.open_orders == 0, NotReady, "{goal} has unfinished orders");
        ensure!(
            state.memory_scopes().contains(&self.scope),
            Forbidden,
            "that scope is not among the allowed_scopes of the memory_policy"
        );
        for id in &self.orders {
            let order = state.order(id)?;
            let accepted = order.goal() == goal && order.status() == OrderStatus::Completed;
            ensure!(accepted, Invalid, "{id} has no accepted result in {goal}");
        }
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        state.update_goal(&self.goal.clone(), |goal| goal.kept = Some(self.into()));
    }
}
