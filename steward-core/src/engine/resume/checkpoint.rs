//! A participant's own note of where it is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::artifacts::WorkOrderId;
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::error::Refusal;

/// An attempt saves a value, in place of its order's last. Later attempts start from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckpointSaved {
    #[serde(skip)]
    pub(crate) value: Option<Arc<RawValue>>,
}

impl State {
    pub(crate) fn drop_checkpoint(&mut self, id: &WorkOrderId) {
        let order = self.data.orders.get(id);
        if let Some((owner, record)) = order.and_then(|it| Some((it.seq, it.past.checkpoint?))) {
            self.drop_content(owner, record);
            self.update_order(id, |order| order.past.checkpoint = None);
        }
    }
}

impl Command for CheckpointSaved {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone()).map(drop)
    }
}

impl Event for CheckpointSaved {
    const BY: Roles = Roles::ATTEMPT;

    fn payload(&self) -> Option<&RawValue> {
        self.value.as_deref()
    }

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((order, _)) = state.attempt(stamp.by) else { return };
        let (id, owner, taped) = (order.id().clone(), order.seq, order.past.tape != 0);
        state.clear_tape(&id);
        state.drop_checkpoint(&id);
        state.data.scratch.insert((owner, stamp.seq), ());
        state.update_order(&id, |order| {
            order.past.checkpoint = Some(stamp.seq);
            order.past.tape = if taped { order.past.pass } else { 0 };
        });
    }
}
