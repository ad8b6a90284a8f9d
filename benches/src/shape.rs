//! Graphs of no-op work orders, each with its own derived grant to write its own path.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, StewardRelationship,
    WorkOrder,
};
use steward_core::{Attempt, Failure, Host, Plan, Report, Store};

use crate::Counting;

/// A work graph.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many goals there are.
    pub goals: usize,
    /// How many orders each has.
    pub orders: usize,
    /// Whether each order of a goal depends on the one before.
    pub chained: bool,
}

impl FromStr for Shape {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "chain" => Ok(Self { goals: 1, orders: 200, chained: true }),
            "fanout" => Ok(Self { goals: 1, orders: 1_000, chained: false }),
            "many" => Ok(Self { goals: 200, orders: 5, chained: true }),
            _ => Err("the shapes are chain, fanout and many"),
        }
    }
}

/// What one run of a shape took.
#[derive(Debug, Serialize)]
pub struct Timing {
    /// How many orders were accepted.
    pub steps: usize,
    /// From building the first order to holding the digest.
    pub seconds: f64,
    /// How many times the store synced meanwhile.
    pub syncs: u64,
    /// How many bytes of records it took.
    pub bytes: u64,
}

/// Opens a host with a policy, a resource, an intent and a participant that does nothing.
pub async fn prepare(store: impl Store, relationship: &str) -> Result<Host, Failure> {
    let host = Host::open(store).await?;
    let mut relationship =
        StewardRelationship::new(relationship, "owner", "steward")?.allow(["read", "write"]);
    relationship.work_policy.max_parallel = 1_000;
    host.principal().establish(relationship).await?;
    host.principal().register(ResourceCard::new("repo", "directory")?).await?;
    let idle = |_: Attempt| async { Ok(Report::completed()) };
    host.add_participant(ParticipantCard::new("worker")?, idle).await?;
    host.principal().submit(IntentRecord::new("intent", "Do the work.")?).await?;
    Ok(host)
}

/// The goal with this number.
pub fn goal(goal: usize) -> Result<GoalContract, Failure> {
    Ok(GoalContract::new(format!("goal-{goal}"), "intent", "The work is done.")?)
}

/// An order of that goal, and its grant.
pub fn order(goal: usize, step: usize) -> Result<(WorkOrder, AuthorityGrant), Failure> {
    let grant = AuthorityGrant::new(format!("auth-{goal}-{step}"))?;
    let order =
        WorkOrder::new(format!("work-{goal}-{step}"), format!("goal-{goal}"), "Do nothing.")?;
    let grant = grant.allow(["write"]).scope([format!("repo/{goal}/{step}")]);
    Ok((order.criterion("nothing was done").assign("worker")?, grant))
}

impl Shape {
    /// The plan of the goal with this number.
    pub fn plan(self, number: usize) -> Result<Plan, Failure> {
        let mut plan = Plan::new().goal(goal(number)?);
        for step in 0..self.orders {
            let (mut order, grant) = order(number, step)?;
            if self.chained && step > 0 {
                order = order.after(format!("work-{number}-{}", step - 1))?;
            }
            plan = plan.order_under(order, grant);
        }
        Ok(plan)
    }

    /// Submits each goal as a plan of its own and runs them all, on a store that is empty.
    pub async fn run(self, store: impl Store, relationship: &str) -> Result<Timing, Failure> {
        let store = Arc::new(Counting::new(store));
        let host = prepare(store.clone(), relationship).await?;
        let (steward, (syncs, bytes), start) = (host.steward(), store.counts(), Instant::now());

        let plans = (0..self.goals).map(|goal| self.plan(goal)).collect::<Result<Vec<_>, _>>()?;
        futures::future::try_join_all(plans.into_iter().map(|plan| steward.submit(plan))).await?;
        let digest = host.run().await?;

        let (seconds, steps, after) =
            (start.elapsed().as_secs_f64(), digest.completed.len(), store.counts());
        if steps != self.goals * self.orders {
            return Err(format!("only {steps} orders were completed").into());
        }
        Ok(Timing { steps, seconds, syncs: after.0 - syncs, bytes: after.1 - bytes })
    }
}
