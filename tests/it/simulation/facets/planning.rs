//! The Steward: it opens goals, issues graphs of orders, does some itself, verifies and closes.

use std::pin::pin;

use futures::future::{Either, select};
use steward_core::artifacts::{CriterionCheck, Finding, WorkOrder};
use steward_core::{Participant, Plan};

use super::Facet;
use crate::oracle::{Ruling, require};
use crate::simulation::generate::{self, one_in, pick};
use crate::simulation::participant::Agent;
use crate::simulation::sim::Sim;

#[derive(Default)]
pub struct Planning {
    goals: Vec<Plan>,
    /// Each plan, with the ids of its orders.
    plans: Vec<(Plan, Vec<String>)>,
}

impl Planning {
    fn plan(&mut self, sim: &mut Sim) {
        if self.goals.is_empty() || one_in(&mut sim.rng, 3) {
            let id = format!("goal{}", self.goals.len());
            self.goals.push(generate::goal(&mut sim.rng, &id).into());
        }
        let mut plan = self.goals.last().unwrap().clone();
        let (goal, mut ids) = (format!("goal{}", self.goals.len() - 1), Vec::new());
        let mut earlier = orders(sim, |it| it.document.goal_contract_id == *goal && it.ended.is_none());
        for number in 0..sim.rng.u8(1..4) {
            let id = format!("o{}-{number}", self.plans.len());
            let mut order = WorkOrder::new(&id, &goal, "Do it.").unwrap();
            for input in earlier.iter().filter(|_| one_in(&mut sim.rng, 5)) {
                order = order.after(input).unwrap();
            }
            plan = generate::order(&mut sim.rng, plan, order, 3, true);
            earlier.push(id.clone());
            ids.push(id);
        }
        self.plans.push((plan.clone(), ids));
        submit(sim, plan);
    }
}

fn submit(sim: &mut Sim, plan: Plan) {
    sim.on_a_host(|host, _| async move { host.steward().submit(plan).await });
}

fn orders(sim: &Sim, wanted: impl Fn(&crate::oracle::Order) -> bool) -> Vec<String> {
    let facts = sim.world.facts();
    facts.oracle.orders.iter().filter(|(_, it)| wanted(it)).map(|(id, _)| id.clone()).collect()
}

/// Takes up the Steward's own orders, unless they cannot start soon.
fn work_directly(sim: &mut Sim) {
    for id in orders(sim, |it| it.assignee == "steward" && it.ended.is_none() && it.attempt.is_none()) {
        sim.on_a_host(|host, world| async move {
            let steward = host.steward();
            let attempt = match select(pin!(steward.begin(id)), pin!(world.sleep(300))).await {
                Either::Left((attempt, _)) => attempt?,
                Either::Right(_) => return Ok(()),
            };
            let work = std::panic::AssertUnwindSafe(async { Agent(world).work(attempt.clone()).await });
            match futures::FutureExt::catch_unwind(work).await {
                Ok(Ok(report)) => attempt.report(report).await,
                Ok(Err(_)) | Err(_) => attempt.fail("it went wrong").await,
            }
        });
    }
}

impl Facet for Planning {
    fn weight(&self) -> u32 {
        12
    }

    fn stir(&mut self, sim: &mut Sim) {
        let open = orders(sim, |it| it.ended.is_none());
        let Some(id) = sim.rng.choice(open.iter().cloned()) else { return self.plan(sim) };
        match sim.rng.u8(0..12) {
            0..=3 if open.len() < 8 => self.plan(sim),
            4 => sim.on_a_host(|host, _| async move { host.steward().cancel(id, "no need").await }),
            5 | 6 => {
                let finding = pick(&mut sim.rng, &[Finding::Met, Finding::Met, Finding::NotMet]);
                let checks = vec![CriterionCheck::new("it is done", finding)];
                sim.on_a_host(|host, _| async move { host.steward().verify(id, checks).await });
            }
            7..=9 => {
                let recent = self.goals.len().saturating_sub(3)..self.goals.len();
                let goal = format!("goal{}", sim.rng.usize(recent));
                sim.on_a_host(|host, _| async move { host.steward().close(goal, "Done.", &[]).await });
            }
            _ => work_directly(sim),
        }
    }

    fn calm(&mut self, sim: &mut Sim) -> Ruling {
        if self.plans.is_empty() {
            self.plan(sim);
        }
        let open = orders(sim, |it| it.ended.is_none());
        // A program states its plan again, which asks anew for a grant whose approval has lapsed.
        for (plan, _) in self.plans.iter().filter(|(_, ids)| ids.iter().any(|it| open.contains(it))) {
            submit(sim, plan.clone());
        }
        work_directly(sim);
        require!(open.is_empty(), "{open:?} are open");
        Ok(())
    }
}
