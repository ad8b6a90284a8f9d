//! The repeat guard: after a break, an outward effect happens twice only if somebody says so.
//!
//! Each outward effect is held by the one pass that knows of it. To any pass that is not that one,
//! or does not come from it, the effect is *in question*: a request that is like it may be a repeat.
//! A pass that was only answered with it gets no second answer, and a request like it is still asked
//! about.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::call::Call;
use crate::artifacts::{OrderStatus, WorkOrderId};
use crate::engine::State;
use crate::engine::ids::Fingerprint;
use crate::engine::work::Order;
use crate::policy::{normalize_resource, only_reads};

/// Who knows of an outward effect.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Holder {
    pub(super) order: WorkOrderId,
    /// The pass that made it or was answered with it, or 0 if its outcome never reached anybody.
    pub(super) pass: u64,
    /// Whether that pass was answered with it.
    pub(super) recalled: bool,
}

/// An effect that a request may repeat.
#[derive(Clone, Copy)]
pub(super) struct Twin {
    pub(super) action: u64,
    /// Whether the request is the very same, and gets its outcome without anybody being asked.
    pub(super) answers: bool,
    /// The latest of all the effects that it may repeat.
    pub(super) newest: u64,
}

/// Each action of a call that changes something, and its resource, in the form that is compared.
pub(super) fn targets(call: &Call) -> BTreeSet<(String, String)> {
    let only_reading = call.touched().all(|(action, ..)| only_reads(action));
    let changing = call.touched().filter(|(action, ..)| only_reading || !only_reads(action));
    let compared = |(action, resource, _): (&str, &str, bool)| {
        let resource = normalize_resource(resource).unwrap_or(resource.into());
        (action.to_ascii_lowercase(), resource.to_lowercase())
    };
    changing.map(compared).collect()
}

fn likenesses(call: &Call) -> impl Iterator<Item = u64> + use<> {
    targets(call).into_iter().map(|target| Fingerprint::of(&target).short())
}

/// Where an effect with this likeness is entered as well, once it has answered a request.
fn among_recalled(likeness: u64) -> (u64, u64) {
    (!likeness, 0)
}

impl Action {
    fn holder(&self) -> Option<&Holder> {
        self.change.as_ref()?.holder.as_ref()
    }

    pub(crate) fn is_unheard(&self) -> bool {
        self.holder().is_some_and(|holder| holder.pass == 0)
    }
}

impl State {
    /// The top-level order that an order is or lies below.
    pub(crate) fn topmost<'a>(&'a self, order: &'a Order) -> &'a Order {
        self.lineage(order).last().unwrap_or(order)
    }

    /// Notes a break. Until there is one, the guard has nothing to look for.
    pub(crate) fn mark_broken(&mut self, id: &WorkOrderId) {
        let top = self.data.orders.get(id).map(|order| self.topmost(order));
        if let Some(id) = top.filter(|top| !top.past.broken).map(|top| top.id().clone()) {
            self.update_order(&id, |top| top.past.broken = true);
        }
    }

    /// Enters an outward effect under its holder, or takes it out.
    pub(super) fn index_outward(&mut self, seq: u64, present: bool) {
        let Some(action) = self.data.actions.get(&seq) else { return };
        let order = self.data.orders.get(&action.order);
        let Some((holder, order)) = action.holder().zip(order) else { return };
        let (family, pass) = (self.topmost(order).seq, holder.pass);
        let held = likenesses(&action.call).chain(action.identity().map(Fingerprint::short));
        let recalled = holder.recalled.then(|| likenesses(&action.call).map(among_recalled));
        for (hash, pass) in held.map(|hash| (hash, pass)).chain(recalled.into_iter().flatten()) {
            match present {
                true => self.data.outward.insert((family, hash, pass, seq), ()),
                false => self.data.outward.remove(&(family, hash, pass, seq)),
            }
        }
    }

    fn move_effect(&mut self, seq: u64, change: impl FnOnce(&mut Holder)) {
        self.index_outward(seq, false);
        self.update_change(seq, |it| it.holder.as_mut().map_or((), change));
        self.index_outward(seq, true);
    }

    /// Puts an outward effect that an order holds in question for every pass, its own too.
    pub(crate) fn question_effect(&mut self, seq: u64, id: &WorkOrderId) {
        self.move_effect(seq, |holder| {
            if holder.order == *id {
                holder.pass = 0;
            }
        });
    }

    /// The present pass of an order has been told an effect's outcome.
    pub(crate) fn hear_of(&mut self, seq: u64, id: &WorkOrderId, recalled: bool) {
        let Some(order) = self.data.orders.get(id).filter(|it| self.is_kin(it, seq)) else {
            return;
        };
        let (order, pass) = (id.clone(), order.past.pass);
        self.update_change(seq, |change| change.untold = false);
        self.move_effect(seq, |it| {
            *it = Holder { order, pass, recalled: recalled || (it.recalled && it.pass == pass) };
        });
    }

    /// Whether an action was done under the same top-level order as `order`.
    pub(super) fn is_kin(&self, order: &Order, seq: u64) -> bool {
        let doer = self.data.actions.get(&seq).and_then(|it| self.data.orders.get(&it.order));
        doer.is_some_and(|doer| self.topmost(doer).seq == self.topmost(order).seq)
    }

    /// Whether a break lies between an outward effect and what `asker` does now.
    pub(super) fn is_in_question(&self, asker: &Order, seq: u64) -> bool {
        let holder = self.data.actions.get(&seq).and_then(Action::holder);
        holder.is_some_and(|holder| self.is_cut_off(asker, &holder.order, holder.pass))
    }

    /// Whether a break lies between a pass of an order and what `asker` does now.
    ///
    /// Both go back to passes of the lowest order that is above the two. Either those differ, or
    /// the other's branch was lost before the asker's began.
    pub(super) fn is_cut_off(&self, asker: &Order, other: &WorkOrderId, mut pass: u64) -> bool {
        let mut lost = u64::MAX;
        for above in self.data.orders.get(other).into_iter().flat_map(|it| self.lineage(it)) {
            if above.seq == asker.seq {
                return pass != asker.past.pass || lost != u64::MAX;
            }
            if let Some(branch) =
                self.lineage(asker).find(|it| it.parent.as_ref() == Some(above.id()))
            {
                return pass != branch.past.issued_in || lost < branch.seq;
            }
            let ending = above.ending().filter(|it| it.status != OrderStatus::Completed);
            (pass, lost) = (above.past.issued_in, ending.map_or(lost, |it| lost.min(it.record)));
        }
        false
    }

    /// The effects under one hash that a pass holds, and that came after the record `after`.
    fn held(
        &self,
        order: &Order,
        (hash, pass): (u64, u64),
        after: u64,
    ) -> impl Iterator<Item = u64> {
        let family = self.topmost(order).seq;
        let all = (family, hash, pass, after)..=(family, hash, pass, u64::MAX);
        self.data.outward.range(all).map(|(&(.., seq), ())| seq)
    }

    /// The effects under one hash that came after the record `after` and are in question.
    fn in_question(&self, asker: &Order, hash: u64, after: u64) -> Vec<u64> {
        let (family, index) = (self.topmost(asker).seq, &self.data.outward);
        let (mut found, mut from) = (Vec::new(), 0);
        let end = (family, hash, u64::MAX, u64::MAX);
        // All that one pass holds is in question or none is, so a long run is passed over at once.
        while let Some((&(.., pass, first), ())) = index.range((family, hash, from, 0)..=end).next()
        {
            if pass == 0 || self.is_in_question(asker, first) {
                let held = self.held(asker, (hash, pass), after);
                found.extend(held.filter(|seq| pass != 0 || self.is_in_question(asker, *seq)));
            }
            from = pass + 1;
        }
        found.retain(|seq| self.data.actions.get(seq).is_some_and(Action::stands));
        found
    }

    /// The effects in question that were made by this very request.
    fn equal_effects(&self, order: &Order, identity: Fingerprint) -> Vec<u64> {
        let revisions = (0..=order.counts.revision).filter(|_| order.past.format_1);
        let in_format_1 = revisions.map(|it| Fingerprint::of(&(order.id(), it, identity)));
        let equal = |hash: Fingerprint| {
            let same = move |seq: &u64| {
                self.data.actions.get(seq).and_then(Action::identity) == Some(hash)
            };
            self.in_question(order, hash.short(), 0).into_iter().filter(same)
        };
        [identity].into_iter().chain(in_format_1).flat_map(equal).collect()
    }

    /// The effect that has answered the `nth` time that the present pass made this very request.
    pub(super) fn recalled_effect(
        &self,
        order: &Order,
        identity: Fingerprint,
        nth: u32,
    ) -> Option<u64> {
        let seq = self.held(order, (identity.short(), order.past.pass), 0).nth(nth as usize)?;
        self.data.actions.get(&seq)?.holder()?.recalled.then_some(seq)
    }

    /// The latest effect like `call` whose outcome the present pass was sent from the record.
    pub(super) fn missed(&self, order: &Order, call: &Call) -> Option<Twin> {
        let was_sent = |seq: &u64| {
            let sent = |it: &Action| it.doubted || it.holder().is_some_and(|it| it.recalled);
            self.data.actions.get(seq).is_some_and(|it| it.is_done() && sent(it))
        };
        let held = |hash| self.held(order, (hash, order.past.pass), order.past.all_new);
        let like = likenesses(call).filter(|_| call.is_outward());
        let action = like.flat_map(held).filter(was_sent).max()?;
        Some(Twin { action, answers: false, newest: action })
    }

    /// The effect that a request without a key may repeat.
    pub(super) fn twin(
        &self,
        order: &Order,
        call: &Call,
        identity: Fingerprint,
        again: bool,
    ) -> Option<Twin> {
        // Format 1 kept no reads, so a local change that it has on record may be made twice too.
        let guarded = call.is_outward() || (order.past.format_1 && order.past.tape != 0);
        if !guarded || !self.topmost(order).past.broken {
            return None;
        }
        let mut like = Vec::new();
        if call.is_outward() && identity != Fingerprint::ERASED {
            like = self.equal_effects(order, identity);
            match like.iter().min() {
                Some(&action) if !again && !call.is_command() => {
                    return Some(Twin { action, answers: true, newest: action });
                }
                _ => like.retain(|seq| again || *seq > order.past.all_new),
            }
            let unasked = order.past.all_new < order.past.pass;
            like.extend(self.recalled_effect(order, identity, 0).filter(|_| unasked));
        }
        let after = if call.is_outward() { order.past.all_new } else { order.past.all_new_edits };
        like.extend(likenesses(call).flat_map(|hash| self.in_question(order, hash, after)));
        like.extend(
            likenesses(call).flat_map(|hash| self.held(order, among_recalled(hash), after)),
        );
        let like = like.into_iter().filter_map(|seq| Some((seq, self.data.actions.get(&seq)?)));
        let in_format_1 = |it: &Action| it.change.as_ref().is_some_and(|it| it.identity.is_none());
        let like: Vec<_> = like.filter(|(_, it)| call.is_outward() || in_format_1(it)).collect();
        let closeness = |(seq, it): &&(u64, &Action)| {
            let same =
                call.params.iter().filter(|(name, value)| it.call.params.get(*name) == Some(value));
            (!it.is_done(), same.count(), *seq)
        };
        let (action, _) = like.iter().max_by_key(closeness)?;
        Some(Twin {
            action: *action,
            answers: false,
            newest: like.iter().map(|(seq, _)| *seq).max()?,
        })
    }
}
