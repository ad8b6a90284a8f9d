//! Leases. An attempt holds its order for as long as its worker is taken to be alive.
//!
//! Only a record ends a lease, and the log has one order, so two workers never hold one order
//! however their clocks differ.

use serde::{Deserialize, Serialize};

use super::attempt::Stop;
use crate::artifacts::Timestamp;
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::WorkerId;
use crate::error::Refusal;

/// A worker shows that it is alive, which renews the lease of all its attempts.
#[derive(Debug)]
pub struct RenewLease(pub WorkerId);

impl Command for RenewLease {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(LeaseRenewed { worker: self.0.clone() }).map(drop)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LeaseRenewed {
    worker: WorkerId,
}

impl Event for LeaseRenewed {
    const BY: Roles = Roles::WORKER;

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        state.data.workers.insert(self.worker, stamp.at);
    }
}

/// A worker ends the attempts of another, so that their orders can be taken up again.
#[derive(Debug)]
pub struct DeclareLost {
    /// The other worker.
    pub worker: WorkerId,
    /// `None` if its process is known to be dead. Otherwise its last sign of life, after which
    /// the caller has waited a whole lease by its own clock; a newer sign voids the command.
    pub silent_since: Option<Timestamp>,
}

impl Command for DeclareLost {
    type Reply = ();

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let cause = match self.silent_since {
            None => Stop::Died,
            Some(since) if tx.data.workers.get(&self.worker) == Some(&since) => Stop::LeaseExpired,
            Some(_) => return Ok(()),
        };
        let orders = tx.data.running.values().filter_map(|id| tx.data.orders.get(id));
        let its = orders.filter(|order| order.run().is_some_and(|run| run.worker == self.worker));
        for order in its.map(|order| order.id().clone()).collect::<Vec<_>>() {
            tx.stop_attempt(&order, cause.clone())?;
        }
        Ok(())
    }
}
