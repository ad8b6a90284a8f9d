//! What an order's earlier attempts did. A request that is made again word for word is answered from
//! the record, but a model seldom says the same thing twice.

use std::sync::Arc;

use serde::Serialize;

use super::call::Call;
use crate::engine::State;
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::work::Order;

/// How many deeds an attempt is told of.
const TOLD: usize = 100;

/// An action that an earlier attempt completed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deed {
    /// The reference by which a [`Report`](crate::Report) cites it.
    pub evidence: String,
    /// The request, as it was recorded.
    pub request: Arc<Call>,
}

/// Stands for a call's action, resources and program, whatever its other parameters.
fn likeness(call: &Call) -> u64 {
    Fingerprint::of(&(&call.action, &call.resources, call.params.get("program"))).short()
}

impl State {
    pub(super) fn add_deed(&mut self, order: u64, call: &Call, seq: u64) {
        self.data.deeds.insert((order, likeness(call), seq), ());
    }

    pub(crate) fn deeds_of(&self, order: &Order) -> Vec<Deed> {
        let all = self.data.deeds.range((order.seq, 0, 0)..(order.seq + 1, 0, 0));
        let mut seqs: Vec<_> = all.map(|(&(.., seq), ())| seq).collect();
        seqs.sort_unstable();
        let deed = |seq: &u64| {
            let request = self.data.actions.get(seq)?.call.clone();
            Some(Deed { evidence: Serial::Action.text(*seq), request })
        };
        seqs[seqs.len().saturating_sub(TOLD)..].iter().filter_map(deed).collect()
    }

    /// An earlier attempt's deed that reads like `call`, unless the present one has been answered
    /// with it, and so knows that it asks for another.
    pub(super) fn deed_like(&self, order: &Order, call: &Call) -> Option<u64> {
        let run = order.run().filter(|run| run.number > 1)?;
        let (owner, like) = (order.seq, likeness(call));
        let (&(.., seq), ()) =
            self.data.deeds.range((owner, like, 0)..(owner, like, run.since)).next_back()?;
        (self.data.actions.get(&seq)?.attempt != run.number).then_some(seq)
    }
}
