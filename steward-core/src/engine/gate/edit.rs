//! The guard on local changes: a program that starts afresh does not make its edits twice unasked.
//!
//! It reads what it wrote before, so its write is a new request. It is known by what it adds to the
//! text that it read. A command, a deletion and a move are known by their request. An atomic command
//! runs unasked, and the question comes up only if its effects build on what is there.

use super::action::Action;
use super::call::Call;
use super::deed::DeedKind;
use super::repeat::Twin;
use crate::engine::State;
use crate::engine::ids::Fingerprint;
use crate::engine::work::Order;

impl Action {
    /// Whether it is a local change that was made, or may have been, and was not taken back.
    fn is_standing_edit(&self) -> bool {
        let made = self.is_done() || self.is_left_unknown();
        // One that has left its pass is meant to be made again, as is a command that failed.
        let kept = self.change.as_ref().is_some_and(|it| !it.undone && !it.check && it.pass != 0);
        self.call.local && made && kept && !(self.call.is_command() && self.left_files_alone())
    }
}

impl Call {
    fn removes(&self) -> bool {
        ["delete", "move"].iter().any(|it| self.action.eq_ignore_ascii_case(it))
    }

    /// Whether it touches the first resource of `other`, or something below that.
    fn meets(&self, other: &Self) -> bool {
        let Some((_, place, _)) = other.touched().next() else { return false };
        let below = |rest: &str| rest.is_empty() || rest.starts_with('/');
        self.touched().any(|(_, resource, _)| resource.strip_prefix(place).is_some_and(below))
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
        let (family, pass, done) = (self.topmost(order).seq, action.pass(), action.is_done());
        let added = action.change.as_ref().and_then(|it| it.adds);
        for hash in added.into_iter().chain([identity]).map(Fingerprint::short) {
            let (known, doubted) = ((family, hash, pass), (family, hash, !pass));
            let tried = self.data.edits.get(&doubted).and_then(|it| self.data.actions.get(it));
            if done && tried.and_then(Action::identity) == Some(identity) {
                self.data.edits.remove(&doubted);
            }
            self.data.edits.insert(if done { known } else { doubted }, seq);
        }
    }

    /// The edits under a hash that stand, and that the present pass of an order does not know of.
    fn edits_before(
        &self,
        order: &Order,
        hash: Fingerprint,
    ) -> impl Iterator<Item = (u64, &Action)> {
        let (family, hash) = (self.topmost(order).seq, hash.short());
        let all = self.data.edits.range((family, hash, 0)..=(family, hash, u64::MAX));
        all.filter_map(move |(_, &seq)| {
            let it = self.data.actions.get(&seq)?;
            let saved = it.order == *order.id() && Some(seq) < order.past.checkpoint;
            let unheard = !it.is_done() || self.is_cut_off(order, &it.order, it.pass());
            (it.is_standing_edit() && !saved && unheard).then_some((seq, it))
        })
    }

    /// The changes of one kind that the present pass of an order has made.
    fn made_in_pass(&self, order: &Order, kind: DeedKind) -> impl Iterator<Item = &Action> {
        let latest = self.deeds_after(order, kind, order.past.pass).rev();
        latest.filter_map(|seq| self.data.actions.get(&seq))
    }

    /// The edit from before a break that a request would make twice, and whether the present pass has
    /// given a reason to make it again.
    pub(super) fn earlier_edit(
        &self,
        order: &Order,
        call: &Call,
        identity: Fingerprint,
        adds: Option<Fingerprint>,
    ) -> Option<(Twin, bool)> {
        // An attempt that is not taped keeps its own place.
        if !call.local || order.past.tape == 0 || !self.topmost(order).past.broken {
            return None;
        }
        let by_request = call.is_command() || call.removes();
        let doubled = |(seq, it): &(u64, &Action)| {
            let adds_again = match it.change.as_ref() {
                _ if call.is_command() && it.files_changed() > 0 && call.atomic => true,
                Some(change) if call.is_command() => change.appended || change.assumed,
                // To write the very same content twice leaves it there once.
                _ => by_request || it.identity() != Some(identity),
            };
            adds_again && *seq > order.past.all_new_edits
        };
        let earlier = self.edits_before(order, if by_request { identity } else { adds? });
        let (action, _) = earlier.filter(doubled).max_by_key(|(seq, it)| (it.is_done(), *seq))?;
        let is_new = |it: &Action| {
            it.identity().is_none_or(|hash| self.edits_before(order, hash).next().is_none())
        };
        let mut changes = self.made_in_pass(order, DeedKind::Change);
        let has_reason = match () {
            // After new work, a command has to run again, as a test that keeps a log does.
            () if call.is_command() => {
                changes.any(|it| it.is_done() && it.call.local && is_new(it))
            }
            // What is there now may be this pass's own.
            () if call.removes() => {
                let ran = self.made_in_pass(order, DeedKind::Command).next().is_some();
                // A second move replaces what the first has saved, so a command is no excuse for it.
                (ran && !call.action.eq_ignore_ascii_case("move"))
                    || changes.any(|it| it.call.meets(call))
            }
            () => false,
        };
        Some((Twin { action, answers: false, newest: action }, has_reason))
    }
}
