//! The relationship and its cards.

use steward_core::Plan;
use steward_core::artifacts::{IntentRecord, ParticipantCard, ResourceCard};
use steward_core::engine::{Actor, Command, Establish, Register, State};

use super::Facet;
use crate::simulation::generate::{self, PARTICIPANTS, RESOURCES, one_in};
use crate::simulation::sim::Sim;

#[derive(Default)]
pub struct Founding(State);

impl Founding {
    fn record(&mut self, sim: &Sim, command: impl Command) {
        let mut records = Vec::new();
        self.0.decide(&Actor::Principal, &command, sim.now(), &mut records).map(drop).unwrap();
        self.0.commit();
        sim.world.facts().append(&records);
    }
}

impl Facet for Founding {
    fn begin(&mut self, sim: &mut Sim) {
        let relationship = generate::relationship(&mut sim.rng);
        self.record(sim, Establish(relationship));
        for id in PARTICIPANTS {
            let verifies = one_in(&mut sim.rng, 2).then_some("verification");
            let card = ParticipantCard::new(id).unwrap().can(["work"]).can(verifies);
            self.record(sim, Register::from(card));
        }
        for id in RESOURCES {
            self.record(sim, Register::from(ResourceCard::new(id, "outside").unwrap()));
        }
        self.record(sim, Plan::from(IntentRecord::new("intent", "Get it done.").unwrap()));
        // A history that is nearly due for a snapshot, so that one falls in the midst of the work.
        if one_in(&mut sim.rng, 25) {
            for number in 0..sim.rng.u32(780..980) {
                self.record(sim, Register::from(ResourceCard::new("spare", number.to_string()).unwrap()));
            }
        }
    }
}
