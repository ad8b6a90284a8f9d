//! Keys, by which a caller says that two requests are one effect, or that they are not.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::repeat::targets;
use super::settle::Exit;
use crate::artifacts::Timestamp;
use crate::engine::State;
use crate::engine::ids::Fingerprint;
use crate::engine::work::Order;

/// The use of a key. It outlasts its goal, so it holds no content.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct KeyUse {
    pub(super) action: u64,
    pub(super) identity: Fingerprint,
    /// Once the action is done, the record of its outcome and when the key is forgotten.
    pub(super) done: Option<(u64, Timestamp)>,
    /// For a command, how it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) exit: Option<Exit>,
}

impl KeyUse {
    fn is_kept_at(&self, now: Timestamp) -> bool {
        self.done.is_none_or(|(_, until)| now < until)
    }
}

/// Stands for a key that is used for a call's action and resource.
pub(super) fn scoped(key: &str, call: &Call) -> Fingerprint {
    Fingerprint::of(&("key", targets(call), key))
}

impl State {
    /// The use of a key that binds an order. One under its own top-level order does not expire.
    pub(super) fn key_use(&self, key: &Fingerprint, by: &Order, now: Timestamp) -> Option<&KeyUse> {
        self.data.keys.get(key).filter(|it| it.is_kept_at(now) || self.is_kin(by, it.action))
    }

    /// Whether a key was used for a command that ended in an error, before a break in `order`'s
    /// work. Only the Principal can say whether that had its effect.
    pub(super) fn is_disputed(&self, used: &KeyUse, order: &Order) -> bool {
        used.exit.is_some_and(|exit| !exit.success)
            && self.is_kin(order, used.action)
            && self.is_in_question(order, used.action)
    }

    pub(crate) fn forget_keys(&mut self) {
        let data = &mut self.data;
        data.keys
            .prune(|_, it| it.is_kept_at(data.tip.at) || data.actions.contains_key(&it.action));
    }

    /// Lets a key be used again, if this action used it last.
    pub(crate) fn free_key(&mut self, key: Option<Fingerprint>, action: u64) {
        let is_own =
            |key: &Fingerprint| self.data.keys.get(key).is_some_and(|it| it.action == action);
        if let Some(key) = key.filter(is_own) {
            self.data.keys.remove(&key);
        }
    }

    /// Brings an action's key into line with its outcome. One that did not happen frees it.
    pub(super) fn index_key(&mut self, seq: u64, now: Timestamp) {
        let Some(action) = self.data.actions.get(&seq) else { return };
        let Some(change) = action.change.as_ref() else { return };
        let Some((key, identity)) = change.key.zip(change.identity) else { return };
        if self.data.keys.get(&key).is_some_and(|it| it.action != seq) {
            return;
        }
        if !action.stands() {
            return self.data.keys.remove(&key);
        }
        let ttl = self.work_policy().map(|it| it.key_ttl.as_duration()).unwrap_or_default();
        let done = action.is_done().then(|| (action.settled, now.saturating_add(ttl)));
        self.data.keys.insert(key, KeyUse { action: seq, identity, done, exit: change.exit });
    }
}
