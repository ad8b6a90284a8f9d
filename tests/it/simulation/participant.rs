//! Participants. What an order's script wants is the same at every attempt; its luck is not.

use std::pin::pin;

use fastrand::Rng;
use futures::future::{Either, join, select};
use steward_core::artifacts::{
    EscalationReason, EscalationRequest, Finding, Health, ResultStatus, WorkOrder,
};
use steward_core::{
    ActError, Attempt, Done, Failure, Participant, Passage, Plan, Report, Request, Runner,
    async_trait,
};

use super::generate::{self, one_in};
use super::runner::Outside;
use super::world::World;

#[derive(Clone)]
pub struct Agent(pub World);

impl Agent {
    /// Makes a request until it is answered, as a careful client does. It returns the evidence.
    async fn insist(&self, attempt: &Attempt, request: Request, own_tool: bool) -> Option<String> {
        for _ in 0..3 {
            let outcome = match own_tool {
                true => self.use_own_tool(attempt, request.clone()).await,
                false => attempt.act(request.clone()).await,
            };
            match outcome {
                Ok(done) => return Some(done.evidence),
                Err(ActError::Denied(_)) => break,
                Err(ActError::Failed(_) | ActError::Unknown(_)) => self.0.linger().await,
            }
        }
        None
    }

    async fn use_own_tool(&self, attempt: &Attempt, request: Request) -> Result<Done, ActError> {
        match attempt.gate().pass(request).await? {
            Passage::Permit(permit) => {
                let outcome = Outside(self.0.clone()).run(&permit).await;
                permit.settle(outcome).await
            }
            Passage::AlreadyDone(done) => Ok(done),
            Passage::Denied(reason) => Err(ActError::Denied(reason)),
            Passage::Pending(id) => Err(ActError::Denied(id.to_string())),
        }
    }

    async fn delegate(&self, attempt: &Attempt, rng: &mut Rng, name: &str) -> Vec<String> {
        let (goal, mut plan) = (&attempt.order().goal_contract_id, Plan::new());
        let ids: Vec<_> = (0..rng.u8(1..3)).map(|number| format!("{name}{number}")).collect();
        for (place, id) in ids.iter().enumerate() {
            let mut order = WorkOrder::new(id, goal, "Do a part.").unwrap();
            if place > 0 && rng.bool() {
                order = order.after(&ids[0]).unwrap();
            }
            let depth = if name.matches('.').count() == 1 && one_in(rng, 3) { 2 } else { 1 };
            plan = generate::order(rng, plan, order, depth, false);
        }
        let mut evidence = Vec::new();
        if attempt.delegate(plan).await.is_ok() {
            for id in ids.iter().filter(|_| !one_in(rng, 6)) {
                let result = attempt.wait(id).await.ok().and_then(|ended| ended.result);
                evidence.extend(result.iter().flat_map(|it| it.evidence_refs.clone()));
            }
        }
        evidence
    }

    async fn step(&self, attempt: &Attempt, name: String) -> Result<Vec<String>, Failure> {
        let (world, mut rng) = (&self.0, self.0.dice(&name));
        let [one, two] = ["a", "b"].map(|it| generate::request(&mut rng, format!("{name}{it}")));
        let evidence = match rng.u8(0..16) {
            0..=2 => return Ok(self.delegate(attempt, &mut rng, &name).await),
            3 | 4 => {
                let later = async {
                    world.sleep(world.roll(100)).await;
                    self.insist(attempt, two, false).await
                };
                let (one, two) = join(self.insist(attempt, one, false), later).await;
                return Ok(one.into_iter().chain(two).collect());
            }
            5 => {
                // It loses patience at any point of the call.
                let patience = pin!(world.sleep(world.roll(300)));
                let heard = match select(pin!(attempt.act(one.clone())), patience).await {
                    Either::Left((outcome, _)) => outcome.ok(),
                    Either::Right(_) => None,
                };
                match heard {
                    Some(done) => Some(done.evidence),
                    None if rng.bool() => self.insist(attempt, one, false).await,
                    None => None,
                }
            }
            6 => {
                attempt.spend("cost", rng.u64(0..3)).await?;
                attempt.progress("under way").await.map(|()| None)?
            }
            7 => {
                let (goal, why) =
                    (&attempt.order().goal_contract_id, EscalationReason::Information);
                let question = EscalationRequest::new(format!("ask-{name}"), goal, why)?;
                attempt.escalate(question).await.map(|_| None)?
            }
            kind => self.insist(attempt, one, kind == 8).await,
        };
        Ok(evidence.into_iter().collect())
    }
}

#[async_trait]
impl Participant for Agent {
    async fn work(&self, attempt: Attempt) -> Result<Report, Failure> {
        let (world, id) = (&self.0, attempt.order().work_order_id.to_string());
        let mut report = Report::completed().claim("It is done.");
        let most = if attempt.assignment().verifies.is_some() { 1 } else { 4 };
        for step in 0..world.dice(&id).u8(1..=most) {
            report.evidence_refs.extend(self.step(&attempt, format!("{id}.{step}")).await?);
            match () {
                () if world.fault(20) => return Err("the model gave up".into()),
                () if world.fault(8) => std::panic::resume_unwind(Box::new("the agent broke")),
                () if world.fault(5) => std::future::pending::<()>().await,
                () => world.linger().await,
            }
        }
        if world.fault(40) {
            let actions: Vec<_> = world.facts().oracle.actions.keys().copied().collect();
            let any = world.facts().rng.choice(actions).unwrap_or(1);
            report = report.evidence(format!("act-{any}"));
        }
        report.status = match () {
            () if world.fault(20) => ResultStatus::Failed,
            () if world.fault(20) => ResultStatus::Partial,
            () => ResultStatus::Completed,
        };
        let finding = match () {
            () if world.fault(80) => Finding::NotMet,
            () if world.fault(50) => Finding::Undetermined,
            () => Finding::Met,
        };
        // Producers vouch for themselves too, which must count for nothing.
        Ok(report.check("it is done", finding, ""))
    }

    async fn probe(&self) -> Health {
        if self.0.fault(30) { Health::Unknown } else { Health::Available }
    }
}
