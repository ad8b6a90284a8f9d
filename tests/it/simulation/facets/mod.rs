//! The parts of the product that a run exercises. A new one is a file here, named in the list below.

use super::sim::Sim;
use crate::oracle::{Entry, Ruling};

macro_rules! facets {
    ($($module:ident::$facet:ident),+ $(,)?) => {
        $(mod $module;)+

        pub fn all() -> Vec<Box<dyn Facet>> {
            vec![$(Box::new($module::$facet::default())),+]
        }
    };
}

facets! {
    founding::Founding,
    planning::Planning,
    deciding::Deciding,
    steering::Steering,
    conversing::Conversing,
    machines::Machines,
    copies::Copies,
}

/// A source of commands or faults, with the promises that go with them.
///
/// All randomness comes from `sim.rng` or the world, and all time from the world's clock, so that
/// a seed always gives the same run. Commands go through [`Sim::on_a_host`], and may be refused.
pub trait Facet {
    /// About how many times in 2,000 steps of the storm it is stirred.
    fn weight(&self) -> u32 {
        0
    }

    /// Prepares the log, before any process has started.
    fn begin(&mut self, _: &mut Sim) {}

    /// Does one random thing in the storm.
    fn stir(&mut self, _: &mut Sim) {}

    /// Judges the next durable record.
    fn check(&mut self, _: &Entry) -> Ruling {
        Ok(())
    }

    /// Does its part in a round of the calm, and says what has not ended yet.
    fn calm(&mut self, _: &mut Sim) -> Ruling {
        Ok(())
    }

    /// Judges the state in which everything has ended.
    fn end(&mut self, _: &mut Sim) -> Ruling {
        Ok(())
    }
}
