//! Waiting for a result in order to verify it.

use super::ending::Concluded;
use super::pace::Wait;
use crate::artifacts::{OrderStatus, WorkOrderId};
use crate::engine::command::{Command, Tx};
use crate::error::Refusal;

/// An attempt asks for the result of an order that it issued, accepted or not.
#[derive(Debug)]
pub struct AwaitReport(pub WorkOrderId);

impl Command for AwaitReport {
    type Reply = Wait<Concluded>;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        tx.ensure_issuer(&self.0)?;
        let order = tx.order(&self.0)?;
        let reported = order.reported().map(|_| Concluded {
            status: OrderStatus::Reported,
            reason: None,
            result: tx.result_of(order),
            decision: tx.claim_of(order).and_then(|claim| claim.decision.clone()),
        });
        match tx.concluded(order).or(reported) {
            Some(concluded) => tx.wait_over(concluded),
            None => Ok(Wait::Blocked),
        }
    }
}
