//! What machines do to processes: kill them, freeze them, cut them off, and move their clocks.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Facet;
use crate::oracle::{Ruling, require};
use crate::simulation::generate::pick;
use crate::simulation::sim::Sim;

#[derive(Default)]
pub struct Machines;

impl Facet for Machines {
    fn weight(&self) -> u32 {
        4
    }

    fn stir(&mut self, sim: &mut Sim) {
        let place = sim.rng.usize(0..sim.processes.len());
        match sim.rng.u8(0..7) {
            0..=2 => sim.restart(place),
            3 | 4 => {
                let until = sim.now().saturating_add(Duration::from_millis(sim.rng.u64(0..4000)));
                sim.processes[place].frozen_until.set(until);
            }
            5 => {
                let outage = Duration::from_millis(sim.rng.u64(0..3000));
                sim.world.facts().down_until = sim.now().saturating_add(outage);
            }
            _ => {
                let jump = pick(&mut sim.rng, &[-86_400_000, -3_000, -100, 100, 3_000, 60_000]);
                sim.processes[place].skew.fetch_add(jump, Ordering::Relaxed);
            }
        }
    }

    fn calm(&mut self, sim: &mut Sim) -> Ruling {
        let mut runs = sim.processes.iter().filter_map(|process| process.running_since.get());
        let stuck = runs.any(|since| since.saturating_add(Duration::from_millis(300)) < sim.now());
        require!(!stuck, "a call to `run` has not returned");
        Ok(())
    }
}
