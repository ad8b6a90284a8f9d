//! Closed goals leave the state, so that its cost follows open work and not history.
//!
//! Nothing in the log says when. No rule reads more of a closed goal than its ids, so processes
//! that retire it at different times still agree on every decision.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use super::approval::{Stage, Subject};
use super::content::ERASED;
use super::goal::{Goal, Intent};
use super::ids::Fingerprint;
use super::text::is_default;
use crate::artifacts::Id;

/// The digest goes on showing the last closed goal if it has at most this many orders and calls.
const SHOWN_AFTER_CLOSING: u64 = 500;

/// A closed goal or a finished intent, as far as it is remembered.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Remains {
    /// The revisions of its first and last record.
    pub(crate) span: (u64, u64),
    /// For an intent, whether it was relayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    relayed: Option<bool>,
    /// For an intent, a short hash of the Principal's words.
    #[serde(default, skip_serializing_if = "is_default")]
    words: u64,
    /// Its ids, each with a short hash of its document.
    ids: Vec<(Id, u64)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) span: (u64, u64),
    relayed: Option<bool>,
    words: u64,
    content: u64,
}

/// The ids of all that has left the state.
#[derive(Clone, Default)]
pub(crate) struct Retired(Arc<HashMap<Id, Place>>);

/// Stands for a document whose content is erased, so that any other has to be taken for it.
const UNKNOWN: u64 = u64::MAX;

fn matches(hash: u64, document: &impl Serialize) -> bool {
    hash == UNKNOWN || hash == Fingerprint::of(document).short()
}

/// A short hash of a document, whose main text is `text`.
fn hash_of(document: &impl Serialize, text: &str) -> u64 {
    if text == ERASED { UNKNOWN } else { Fingerprint::of(document).short() }
}

impl Retired {
    pub(crate) fn get(&self, id: &str) -> Option<Place> {
        self.0.get(id).copied()
    }

    /// Whether `id` was retired with this very document, if it was retired at all.
    pub(crate) fn holds(&self, id: &str, document: &impl Serialize) -> Option<bool> {
        self.get(id).map(|place| matches(place.content, document))
    }

    /// The revision of a retired intent, and whether it was relayed.
    pub(crate) fn intent(&self, id: &str) -> Option<(u64, bool)> {
        self.get(id).and_then(|place| Some((place.span.0, place.relayed?)))
    }

    /// Whether `id` is a retired intent with these very words.
    pub(crate) fn says(&self, id: &str, words: &str) -> bool {
        self.get(id).is_some_and(|place| matches(place.words, &words))
    }

    pub(crate) fn learn(&mut self, all: &[Remains]) {
        let places = Arc::make_mut(&mut self.0);
        for Remains { span, relayed, words, ids } in all {
            let place =
                |content: u64| Place { span: *span, relayed: *relayed, words: *words, content };
            places.extend(ids.iter().map(|(id, content)| (id.clone(), place(*content))));
        }
    }
}

impl State {
    /// The last closed goal, if it is small enough for the digest to go on showing it.
    pub(crate) fn last_closed(&self) -> Option<&Goal> {
        let goal = self.data.goals.get(&self.data.meta.closed.last()?.goal_contract_id)?;
        let erased = self.data.erased.contains_key(goal.id());
        (self.weight_of(goal) <= SHOWN_AFTER_CLOSING && !erased).then_some(goal)
    }

    fn weight_of(&self, goal: &Goal) -> u64 {
        let calls = self.spent_by(goal.id().as_str()).get(super::budget::CALLS).copied();
        calls.unwrap_or(0).saturating_add(u64::from(goal.orders) + 1)
    }

    /// About how many things a snapshot has to write once closed goals are retired.
    pub(crate) fn weight(&self) -> u64 {
        let open = self.data.goals.values().filter(|goal| goal.is_open());
        let most =
            (self.data.members.len() + self.data.actions.len() + self.data.goals.len()) as u64;
        open.fold(0, |sum: u64, goal| sum.saturating_add(self.weight_of(goal))).min(most)
            + (self.data.requests.len() + self.data.conversations.len() + self.data.keys.len())
                as u64
    }

    /// Drops closed goals from a committed state, and returns what must be remembered of them.
    pub(crate) fn retire(&mut self) -> Vec<Remains> {
        let data = &self.data;
        let in_doubt = data
            .unknown
            .keys()
            .filter_map(|seq| self.goal_of(data.actions.get(seq)?.order.as_str()));
        let kept: HashSet<_> = in_doubt.chain(self.last_closed()).map(|goal| goal.seq).collect();
        let (leaving, staying): (Vec<_>, Vec<_>) =
            data.goals.values().partition(|goal| !goal.is_open() && !kept.contains(&goal.seq));

        let mut remains: Vec<_> = leaving.iter().map(|goal| self.remains_of(goal)).collect();
        let needed: HashSet<_> = staying.iter().map(|goal| &goal.document.intent_id).collect();
        let finished: HashSet<_> = leaving.iter().map(|goal| &goal.document.intent_id).collect();
        remains.extend(finished.difference(&needed).filter_map(|id| data.intents.get(*id)).map(
            |Intent { document, seq, relayed, .. }| {
                let words = &document.principal_statement;
                Remains {
                    span: (*seq, *seq),
                    relayed: Some(*relayed),
                    words: hash_of(words, words),
                    ids: vec![(document.intent_id.clone().into(), hash_of(document, words))],
                }
            },
        ));
        remains.sort_unstable_by_key(|remains| remains.span);
        if !remains.is_empty() {
            self.drop_all(&remains);
            self.retired.learn(&remains);
        }
        // A run file whose approval is spent or void is asked about anew, as if it had had none.
        self.data.approvals.prune(|_, it| {
            let over = matches!(it.stage, Stage::Used | Stage::Lapsed(_));
            !(over && matches!(*it.subject, Subject::File { .. }))
        });
        self.retire_project_approvals();
        remains.extend(self.retire_triggers());
        let data = &mut self.data;
        let runs = data.running.values().filter_map(|id| data.orders.get(id)?.run());
        let at_work: HashSet<_> = runs.map(|run| &run.worker).collect();
        data.workers.prune(|worker, _| at_work.contains(worker));
        data.erased.prune(|_, _| false);
        self.forget_keys();
        remains
    }

    fn retire_triggers(&mut self) -> Option<Remains> {
        let last = *self.data.triggers.values().max()?;
        let ids = self.data.triggers.keys().map(|mark| (mark.clone(), 0)).collect();
        let remains = Remains { span: (last, last), relayed: None, words: 0, ids };
        self.data.triggers.prune(|_, _| false);
        self.retired.learn(std::slice::from_ref(&remains));
        Some(remains)
    }

    /// The revisions of a closed goal's first and last record.
    pub(crate) fn span_of(&self, goal: &Goal) -> (u64, u64) {
        let noted = self.data.notes.under(goal.seq).next_back().map(|(seq, _)| seq);
        let last = goal.closed.as_ref().map(|closed| closed.record).max(noted);
        (goal.seq, last.unwrap_or(goal.seq))
    }

    fn remains_of(&self, goal: &Goal) -> Remains {
        let data = &self.data;
        let content = |id: &str| {
            let order = data.orders.get(id).map(|it| hash_of(&it.document, &it.document.task));
            let grant = || data.grants.get(id).map(|it| Fingerprint::of(it.document()).short());
            order.or_else(grant).unwrap_or(0)
        };
        let members =
            data.members.under(goal.seq).map(|(_, id)| (id.clone(), content(id.as_str())));
        let own = (goal.id().clone().into(), hash_of(&goal.document, &goal.document.goal));
        Remains {
            span: self.span_of(goal),
            relayed: None,
            words: 0,
            ids: [own].into_iter().chain(members).collect(),
        }
    }

    fn drop_all(&mut self, remains: &[Remains]) {
        let data = &mut self.data;
        let ids: HashSet<&str> =
            remains.iter().flat_map(|it| &it.ids).map(|(id, _)| id.as_str()).collect();
        let mut seqs: HashSet<u64> = remains.iter().map(|it| it.span.0).collect();
        for goal in remains.iter().map(|it| it.span.0) {
            seqs.extend(data.members.under(goal).map(|(seq, _)| seq));
        }
        let stays = |id: &str| !ids.contains(id);
        data.intents.prune(|id, _| stays(id.as_str()));
        data.goals.prune(|id, _| stays(id.as_str()));
        data.grants.prune(|id, _| stays(id.as_str()));
        data.restated.prune(|id, _| stays(id.as_str()));
        data.orders.prune(|id, _| stays(id.as_str()));
        data.escalations.prune(|id, _| stays(id.as_str()));
        data.accounts.prune(|id, _| stays(id.as_str()));
        data.actions.prune(|_, action| stays(action.order.as_str()));
        data.approvals.prune(|_, approval| approval.subject.owner().is_none_or(stays));
        data.members.prune(|(owner, _), _| !seqs.contains(owner));
        data.notes.prune(|(owner, _), _| !seqs.contains(owner));
        data.results.prune(|(owner, _), _| !seqs.contains(owner));
        data.below.prune(|(owner, _), _| !seqs.contains(owner));
        data.dependents.prune(|(owner, _), _| !seqs.contains(owner));
        data.asks.prune(|(owner, _), _| !seqs.contains(owner));
        data.deeds.prune(|(owner, ..), _| !seqs.contains(owner));
        data.changing_commands.prune(|(owner, ..), _| !seqs.contains(owner));
        data.holds.prune(|(owner, _), _| !seqs.contains(owner));
        data.effects.prune(|_, action| data.actions.contains_key(action));
        data.outward.prune(|(owner, ..), _| !seqs.contains(owner));
        data.edits.prune(|(owner, ..), _| !seqs.contains(owner));
        data.recalled.prune(|(_, owner), _| !seqs.contains(owner));
        data.awaiting.prune(|(_, owner), _| !seqs.contains(owner));
        data.seen.prune(|(owner, ..), _| !seqs.contains(owner));
        data.checks.prune(|(owner, _), _| !seqs.contains(owner));
        data.asked.prune(|_, approval| data.approvals.contains_key(approval));
    }

    /// A state with this one's relationship and cards and no work, to [`recall`](State::recall) into.
    pub(crate) fn blank(&self) -> Self {
        let mut blank = Self::new();
        blank.data.tip = self.data.tip;
        *blank.data.meta.get_mut() = super::relationship::Meta::clone(&self.data.meta);
        blank.data.participants = self.data.participants.clone();
        blank.data.resources = self.data.resources.clone();
        blank.data.undone = self.data.undone.clone();
        blank
    }
}
