//! The changes that were made under an order, of which its later attempts are told.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::artifacts::WorkOrderId;
use crate::engine::State;
use crate::engine::ids::Serial;
use crate::engine::work::Order;

/// How many deeds of each kind an attempt is told of.
const TOLD: usize = 100;

/// An action that changed something, by an earlier attempt or by a suborder.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deed {
    /// The reference by which a [`Report`](crate::Report) cites it.
    pub evidence: String,
    /// The order that did it.
    pub work_order_id: WorkOrderId,
    /// The request, as it was recorded.
    pub request: Arc<Call>,
    /// How it ended, in words.
    pub ended: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeedKind {
    /// A change to a file, or another that is safe to repeat.
    Change,
    Command,
    Outward,
}

impl DeedKind {
    pub(crate) const ALL: [Self; 3] = [Self::Change, Self::Command, Self::Outward];
}

impl State {
    /// Enters an action under its order and each order above that, or takes it out.
    pub(crate) fn index_deed(&mut self, seq: u64, present: bool) {
        let action = self.data.actions.get(&seq);
        let Some(action) = action.filter(|it| it.change.as_ref().is_some_and(|it| !it.check))
        else {
            return;
        };
        let kind = match &action.call {
            call if call.is_command() => DeedKind::Command,
            call if call.is_outward() => DeedKind::Outward,
            _ => DeedKind::Change,
        };
        let known = action.files_changed() > 0;
        let changing = known || (kind == DeedKind::Command && !action.call.atomic);
        let mut next = Some(&action.order);
        while let Some(order) = next.and_then(|id| self.data.orders.get(id)) {
            match present {
                true => self.data.deeds.insert((order.seq, kind, seq), ()),
                false => self.data.deeds.remove(&(order.seq, kind, seq)),
            }
            match present {
                true if changing => self.data.changing_commands.insert((order.seq, known, seq), ()),
                true => {}
                false => [true, false].into_iter().for_each(|known| {
                    self.data.changing_commands.remove(&(order.seq, known, seq));
                }),
            }
            next = order.parent.as_ref();
        }
    }

    /// The deeds of one kind under an order that were permitted after the record `after`.
    pub(crate) fn deeds_after(
        &self,
        order: &Order,
        kind: DeedKind,
        after: u64,
    ) -> impl DoubleEndedIterator<Item = u64> {
        let all = self.data.deeds.range((order.seq, kind, after + 1)..=(order.seq, kind, u64::MAX));
        all.map(|(&(.., seq), ())| seq)
    }

    /// The local changes under an order, oldest first.
    pub(crate) fn local_deeds(&self, order: &Order) -> Vec<u64> {
        let kinds = [DeedKind::Change, DeedKind::Command].into_iter();
        let mut all: Vec<_> = kinds.flat_map(|kind| self.deeds_after(order, kind, 0)).collect();
        all.retain(|seq| self.data.actions.get(seq).is_some_and(|action| action.call.local));
        all.sort_unstable();
        all
    }

    pub(crate) fn deed(&self, seq: u64) -> Option<Deed> {
        let action = self.data.actions.get(&seq)?;
        Some(Deed {
            evidence: Serial::Action.text(seq),
            work_order_id: action.order.clone(),
            request: action.call.clone(),
            ended: action.ending(),
        })
    }

    /// The latest deeds under an order that are known to have happened, oldest first.
    pub(crate) fn deeds_of(&self, order: &Order) -> Vec<Deed> {
        let done = |seq: &u64| self.data.actions.get(seq).is_some_and(|action| action.is_done());
        let latest = |kind| self.deeds_after(order, kind, 0).rev().filter(done).take(TOLD);
        let mut seqs: Vec<_> = DeedKind::ALL.into_iter().flat_map(latest).collect();
        seqs.sort_unstable();
        seqs.into_iter().filter_map(|seq| self.deed(seq)).collect()
    }
}
