//! The guard on local changes: a program that starts afresh does not make its edits twice unasked.
//!
//! Starting afresh, it reads what it wrote before and asks for something new, so its request shows
//! nothing. The engine finds the earlier change that a request could double, and the runner, which
//! sees the content, finds out whether it does.

use super::action::Action;
use super::call::Call;
use super::deed::DeedKind;
use super::repeat::Twin;
use crate::engine::State;
use crate::engine::ids::Fingerprint;
use crate::engine::work::Order;
use crate::policy::only_reads;

/// A command is known by its whole request, and any other change by the places that it changes.
fn hashes(call: &Call, identity: Fingerprint) -> Vec<u64> {
    let places = call.touched().filter(|(action, ..)| !call.is_command() && !only_reads(action));
    let places = places.map(|(_, resource, _)| Fingerprint::of_bytes(resource.as_bytes()));
    places.chain(call.is_command().then_some(identity)).map(Fingerprint::short).collect()
}

impl Action {
    /// Whether it is a local change that was made, or may have been, and was not taken back.
    fn is_standing_edit(&self) -> bool {
        let made = self.is_done() || (!self.stands() && !self.has_failed());
        let kept = self.change.as_ref().is_some_and(|it| !it.undone && !it.check);
        // A command that ended in an error is meant to be tried again.
        self.call.local && made && kept && !self.ended_in_error()
    }
}

impl State {
    /// Enters a settled action as the latest edit of its kind by its pass. One that is in doubt has a
    /// place of its own, until the same request is known to be done.
    pub(super) fn index_edit(&mut self, seq: u64) {
        let Some(action) = self.data.actions.get(&seq).filter(|it| it.is_standing_edit()) else {
            return;
        };
        let order = self.data.orders.get(&action.order);
        let Some((order, identity)) = order.zip(action.identity()) else { return };
        let (family, pass) = (self.topmost(order).seq, action.pass());
        let done = action.is_done();
        for hash in hashes(&action.call, identity) {
            let (known, doubted) = ((family, hash, pass), (family, hash, !pass));
            let tried = self.data.edits.get(&doubted).and_then(|it| self.data.actions.get(it));
            if done && tried.and_then(Action::identity) == Some(identity) {
                self.data.edits.remove(&doubted);
            }
            self.data.edits.insert(if done { known } else { doubted }, seq);
        }
    }

    /// The latest edit from before a break that a request could make twice.
    pub(super) fn earlier_edit(
        &self,
        order: &Order,
        call: &Call,
        identity: Fingerprint,
    ) -> Option<Twin> {
        let top = self.topmost(order);
        // An attempt that is not taped keeps its own place.
        if !call.local || order.past.tape == 0 || !top.past.broken {
            return None;
        }
        let in_question = |seq: &u64| {
            self.data.actions.get(seq).is_some_and(|it| {
                let saved = it.order == *order.id() && Some(*seq) < order.past.checkpoint;
                let unheard = !it.is_done() || self.is_cut_off(order, &it.order, it.pass());
                it.is_standing_edit() && !saved && unheard
            })
        };
        let latest = hashes(call, identity)
            .into_iter()
            .flat_map(|hash| self.data.edits.range((top.seq, hash, 0)..=(top.seq, hash, u64::MAX)));
        let latest = latest.map(|(_, seq)| *seq).filter(|seq| *seq > order.past.all_new_edits);
        let is_done = |seq: &u64| self.data.actions.get(seq).is_some_and(Action::is_done);
        let action = latest.filter(in_question).max_by_key(|seq| (is_done(seq), *seq))?;
        Some(Twin { action, answers: false, newest: action })
    }

    /// Whether a request deletes or moves what `earlier` already has. Its pass has made nothing that
    /// could be there in its place, so it would fail, or take somebody else's.
    pub(super) fn removes_again(&self, order: &Order, identity: Fingerprint, earlier: u64) -> bool {
        let Some(action) = self.data.actions.get(&earlier) else { return false };
        let (call, pass) = (&action.call, order.past.pass);
        let removes = ["delete", "move"].iter().any(|it| call.action.eq_ignore_ascii_case(it));
        let touched = |seq: u64| self.data.actions.get(&seq).is_some_and(|it| it.call.meets(call));
        removes
            && action.identity() == Some(identity)
            && self.deeds_after(order, DeedKind::Command, pass).next().is_none()
            && !self.deeds_after(order, DeedKind::Change, pass).rev().any(touched)
    }
}

impl Call {
    /// Whether it touches the first resource of `other`, or something below that.
    fn meets(&self, other: &Self) -> bool {
        let Some((_, place, _)) = other.touched().next() else { return false };
        let below = |rest: &str| rest.is_empty() || rest.starts_with('/');
        self.touched().any(|(_, resource, _)| resource.strip_prefix(place).is_some_and(below))
    }
}
