//! The outside world. It holds every effect against the log at the moment that it happens.

use serde_json::{Value, json};
use steward_core::artifacts::Health;
use steward_core::{
    ActError, InDoubt, Permit, Reconciled, Repeat, Request, Resolution, Runner, async_trait,
};

use super::world::{Facts, Sabotage, World};
use crate::oracle::{Action, Ruling, require};

#[derive(Clone)]
pub struct Outside(pub World);

impl Facts {
    /// Finds the durable permit for a request, which nobody may have acted on before.
    fn redeem(&mut self, request: &Request) -> Result<u64, String> {
        let (resources, params) = (json!(request.resources), json!(request.params));
        let fits = |it: &Value| {
            it["action"] == *request.action
                && it["resources"] == resources
                && it["params"] == params
        };
        let mut unused = self.oracle.actions.iter().filter(|(id, _)| !self.redeemed.contains(id));
        let found = unused.rfind(|(_, action)| fits(&action.request)).map(|(id, _)| *id);
        let id =
            found.ok_or_else(|| format!("{request:?} is carried out with no durable permit"))?;
        self.redeemed.insert(id);
        Ok(id)
    }

    /// No script wants an effect twice. It happens twice only where the Principal said that it had
    /// not happened or had stopped, or saw it beside an earlier one and called it new.
    fn happen(&mut self, id: u64) -> Ruling {
        let own = &self.oracle.actions[&id];
        let excused = |it: &Action| own.called_new || it.called_new;
        let same = |it: &Action| it.request == own.request && !excused(it);
        let twins = self.oracle.actions.iter().filter(|(_, it)| same(it) && it.is_unsafe());
        self.happened.insert(id);
        let counted = twins.filter(|(id, it)| self.happened.contains(id) && !it.written_off);
        let counted: Vec<_> = counted.map(|(id, _)| id).collect();
        require!(counted.len() < 2, "actions {counted:?} repeat {} unannounced", own.request);
        Ok(())
    }
}

#[async_trait]
impl Runner for Outside {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        self.0.linger().await;
        let mut resolution = Resolution::literal(request);
        if request.action == "write" {
            resolution.repeat = Repeat::Safe;
        }
        Ok(resolution)
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let world = &self.0;
        let redeemed = world.facts().redeem(permit.request());
        let id = redeemed.map_err(|broken| {
            world.facts().judge(Err(broken));
            ActError::Failed("the run is over".into())
        })?;
        world.sleep(world.roll(120)).await;
        if world.fault(40) {
            return Err(ActError::Failed("the service refused".into()));
        }
        if world.fault(30) {
            return Err(ActError::Unknown("the request timed out".into()));
        }
        {
            let mut facts = world.facts();
            let ruling = facts.happen(id);
            facts.judge(ruling);
            facts.keys.extend(permit.idempotency_key().map(str::to_owned));
        }
        world.sleep(world.roll(120)).await;
        if world.is_sabotaged(Sabotage::FalseFailure) {
            return Err(ActError::Failed("the service refused".into()));
        }
        if world.fault(15) {
            std::panic::resume_unwind(Box::new("the runner broke"));
        }
        if world.fault(50) {
            return Err(ActError::Unknown("the reply timed out".into()));
        }
        Ok(json!(id))
    }

    async fn probe(&self) -> Health {
        self.0.linger().await;
        match () {
            () if self.0.fault(60) => Health::Unavailable,
            () if self.0.fault(60) => Health::Unknown,
            () => Health::Available,
        }
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        self.0.linger().await;
        if self.0.dice("reconciles").bool() || self.0.fault(100) {
            return Reconciled::Unknown;
        }
        let happened = self.0.facts().keys.contains(&action.idempotency_key);
        // The answer may be out of date by the time that it arrives.
        self.0.linger().await;
        if happened { Reconciled::Done(Value::Null) } else { Reconciled::NotDone }
    }
}
