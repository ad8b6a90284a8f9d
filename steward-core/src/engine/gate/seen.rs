//! The versions of what an order has read, by which a write can tell that somebody came between.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::request::{Repeat, resource_id};
use crate::artifacts::WorkOrderId;
use crate::engine::State;
use crate::engine::work::Order;

/// For each of some resources, a text that is different whenever its content is.
pub type Versions = BTreeMap<String, String>;

/// The version in which an action found a resource, or left it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) resource: Arc<str>,
    pub(crate) version: Arc<str>,
}

type Key = (u64, Arc<str>, u64);

impl State {
    /// The version in which an order last saw a resource.
    pub(crate) fn seen(&self, order: &Order, resource: &str) -> Option<&Arc<str>> {
        let at = |record| (order.seq, Arc::from(resource), record);
        self.data.seen.range(at(0)..=at(u64::MAX)).next_back().map(|(_, version)| version)
    }

    /// The record in which an order last saw a resource, as far as replay can tell the difference.
    pub(crate) fn seen_at(&self, order: &Order, resource: &Arc<str>) -> Option<u64> {
        let at = |record| (order.seq, resource.clone(), record);
        self.data.seen.range(at(0)..=at(u64::MAX)).next_back().map(|((.., record), _)| *record)
    }

    /// All that an order has seen under a name that starts with `prefix`, oldest version first.
    fn seen_from<'a>(
        &'a self,
        owner: u64,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<str>)> {
        let all = self.data.seen.range((owner, Arc::from(prefix), 0)..);
        all.take_while(move |((of, resource, _), _)| *of == owner && resource.starts_with(prefix))
    }

    /// What an order has seen of all that a call could change. A command could change anything.
    fn seen_by_call(&self, order: &Order, call: &Call) -> Vec<(Key, Arc<str>)> {
        if call.repeat == Repeat::ReadOnly || self.seen_from(order.seq, "").next().is_none() {
            return Vec::new();
        }
        let (mut found, command) = (Vec::new(), call.is_command());
        for (_, resource, unlisted) in call.touched() {
            let place = if command { resource_id(resource) } else { resource };
            let below = |name: &str| (command || unlisted) && name[place.len()..].starts_with('/');
            let all = self.seen_from(order.seq, place);
            let all = all.take_while(|((_, name, _), _)| command || unlisted || **name == *place);
            let all = all.filter(|((_, name, _), _)| **name == *place || below(name));
            found.extend(all.map(|(key, version)| (key.clone(), version.clone())));
        }
        found
    }

    /// The versions that a call's runner should find.
    pub(super) fn expected_by(&self, order: &Order, call: &Call) -> Versions {
        let seen = self.seen_by_call(order, call).into_iter();
        seen.map(|((_, resource, _), version)| (resource.to_string(), version.to_string()))
            .collect()
    }

    /// Takes in what an action saw. A change counts only for what the order has read.
    pub(super) fn see(&mut self, id: &WorkOrderId, versions: Vec<Version>, read: bool, at: u64) {
        for Version { resource, version } in versions {
            let Some(order) = self.data.orders.get(id) else { return };
            // A read after the end of the tape is made again live, which decides what a conflict means.
            let taped = self.data.tapes.under(order.seq).next_back().map(|(record, _)| record);
            let again = read && taped.is_some() && self.seen_at(order, &resource) <= taped;
            let resolved = read && order.past.has_conflict_on(&resource);
            // Versions can be erased, so only a read that changes no decision depends on them.
            let last = self.seen(order, &resource);
            if again || last.map_or(read, |last| !read || *last != version) {
                self.data.seen.insert((order.seq, resource, at), version);
            }
            if resolved {
                self.update_order(id, |order| order.past.end_conflict());
            }
        }
    }

    /// Whether an order had seen a resource by this record.
    fn had_seen(&self, order: &Order, resource: &Arc<str>, record: u64) -> bool {
        let at = |record| (order.seq, resource.clone(), record);
        self.data.seen.range(at(0)..=at(record)).next().is_some()
    }

    /// Replay will give the order what it saw up to this record, and not what it has seen since.
    pub(crate) fn forget_versions_after(&mut self, id: &WorkOrderId, record: u64) {
        let Some(order) = self.data.orders.get(id) else { return };
        let later = self.seen_from(order.seq, "").map(|(key, _)| key);
        let later = later.filter(|(_, it, at)| *at > record && self.had_seen(order, it, record));
        for key in later.cloned().collect::<Vec<_>>() {
            self.data.seen.remove(&key);
        }
    }

    /// A write of an order was taken for an earlier one, so the file does not hold what the order
    /// sent. Its next write there is a conflict, until it has read the file again.
    pub(super) fn outdate_edited(&mut self, id: &WorkOrderId, earlier: u64, at: u64) {
        let call = self.data.actions.get(&earlier).map(|it| it.call.clone());
        let call = call.filter(|it| it.local && it.repeat == Repeat::Safe);
        let Some((owner, call)) = self.data.orders.get(id).map(|it| it.seq).zip(call) else {
            return;
        };
        for (_, resource, _) in call.touched() {
            self.data.seen.insert((owner, resource.into(), at), "not as it was sent".into());
        }
    }

    /// The order has changed what a call touches, and nothing says into what.
    pub(crate) fn forget_versions_of(&mut self, id: &WorkOrderId, call: &Call) {
        let Some(order) = self.data.orders.get(id) else { return };
        for (key, _) in self.seen_by_call(order, call) {
            self.data.seen.remove(&key);
        }
    }
}
