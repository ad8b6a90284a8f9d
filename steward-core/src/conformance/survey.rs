//! One pass over the log, noting what each record bears out or breaks.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use crate::artifacts::{OrderStatus, ParticipantId, ParticipantKind, WorkOrderId};
use crate::engine::event::Entry;
use crate::engine::work::{AttemptEnded, OrderEnded, OrderIssued, Stop};
use crate::engine::{Actor, State};
use crate::store::{Record, StoreError};

/// How many records are cited for one finding.
const CITED: usize = 5;

/// Something that a record can show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    Relationship,
    GoalFromIntent,
    Dispatched,
    Card,
    Delegated,
    Bounded,
    Gated,
    Inspectable,
    Reported,
    Accepted,
    Intervention,
    Knowledge,
    Direct,
    Resumed,
    TakenOver,
    Heterogeneous,
    Independent,
}

impl Sign {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Relationship => "a relationship that the Principal established",
            Self::GoalFromIntent => "a goal that cites an intent on record",
            Self::Dispatched => "an order that a host started by itself",
            Self::Card => "a card with capabilities for each participant that got an order",
            Self::Delegated => {
                "an order to a participant, with criteria and under the standing policy"
            }
            Self::Bounded => "a grant or an action that was held against the Principal's policy",
            Self::Gated => "a ruling of the gate",
            Self::Inspectable => {
                "progress, spending, a failure or a result under its producer's name"
            }
            Self::Reported => "a result made of claims and references",
            Self::Accepted => "a result accepted on recorded actions and verifications alone",
            Self::Intervention => "an interruption, correction, bypass, revocation or takeover",
            Self::Knowledge => "knowledge noted under its kind, or an intent marked as relayed",
            Self::Direct => "an order that the Steward did itself",
            Self::Resumed => "an order taken up again after its worker was lost or replaced",
            Self::TakenOver => "a takeover",
            Self::Heterogeneous => "work by participants of different kinds or independence groups",
            Self::Independent => "a verification by a participant independent of the producer",
        }
    }
}

#[derive(Default)]
pub(super) struct Survey {
    seen: BTreeMap<Sign, Vec<u64>>,
    /// For each item, the first records that break it, and why the very first does.
    pub(super) breaches: BTreeMap<usize, (Vec<u64>, String)>,
    /// Those who got an order while their card named no capability.
    undescribed: BTreeSet<ParticipantId>,
    /// The orders whose attempt was lost, and that have not started again.
    lost: HashSet<WorkOrderId>,
    first_sort: Option<(ParticipantKind, Option<String>)>,
}

/// The members that several events have.
#[derive(Deserialize)]
struct About {
    order: WorkOrderId,
}

impl Survey {
    /// The records that show a sign, or what is lacking.
    pub(super) fn found(&self, sign: Sign) -> Result<&[u64], String> {
        if let Some(who) = self.undescribed.first().filter(|_| sign == Sign::Card) {
            return Err(format!("{}, which {who} lacked", sign.describe()));
        }
        self.seen.get(&sign).map(Vec::as_slice).ok_or_else(|| sign.describe().to_owned())
    }

    /// Takes a record, the state after it, and the rule that it broke.
    pub(super) fn take(
        &mut self,
        record: &Record,
        state: &State,
        breach: Option<StoreError>,
    ) -> Result<(), StoreError> {
        let entry = Entry::read(record)?;
        if let Some(breach) = breach {
            let cause = if let StoreError::Damaged { cause, .. } = breach {
                cause
            } else {
                breach.to_string()
            };
            for item in items_served_by(&entry) {
                let reason = || (Vec::new(), format!("{}: {cause}", entry.event));
                cite(&mut self.breaches.entry(*item).or_insert_with(reason).0, entry.rev);
            }
            return Ok(());
        }
        for sign in self.signs(&entry, state) {
            cite(self.seen.entry(sign).or_default(), entry.rev);
        }
        Ok(())
    }

    fn signs(&mut self, entry: &Entry, state: &State) -> Vec<Sign> {
        use Sign::*;
        let order =
            || state.data.orders.get(&serde_json::from_str::<About>(&entry.data).ok()?.order);
        let when = |holds: bool, sign| Vec::from_iter(holds.then_some(sign));
        match entry.event {
            "relationship_set" => vec![Relationship],
            "goal_opened" => vec![GoalFromIntent],
            "participant_registered" | "resource_registered" => vec![Card],
            "grant_issued" | "refused" => vec![Bounded],
            "action_permitted" | "action_denied" => vec![Bounded, Gated],
            "progress_reported" | "spent" | "result_rejected" => vec![Inspectable],
            "result_reported" => vec![Inspectable, Reported],
            "interrupted" | "redirected" | "bypassed" | "revoked" => vec![Intervention],
            "taken_over" => vec![Intervention, TakenOver],
            "knowledge_noted" => vec![Knowledge],
            "intent_recorded" => when(entry.by != Actor::Principal, Knowledge),
            "order_ended" => when(
                entry.event::<OrderEnded>().is_some_and(|it| it.status == OrderStatus::Completed),
                Accepted,
            ),
            "order_issued" => {
                let issued = entry
                    .event::<OrderIssued>()
                    .and_then(|it| state.data.orders.get(&it.order.work_order_id));
                let card = issued.and_then(|order| state.data.participants.get(&order.assignee));
                let bare = card.filter(|card| card.document.capabilities.is_empty());
                self.undescribed.extend(bare.map(|card| card.document.participant_id.clone()));
                when(card.is_some(), Delegated)
            }
            "attempt_ended" => {
                let lost = |it: &AttemptEnded| {
                    matches!(it.cause, Stop::Died | Stop::LeaseExpired | Stop::TakenOver)
                };
                self.lost.extend(entry.event().filter(lost).map(|it| it.order));
                vec![Inspectable]
            }
            "attempt_started" => {
                let Some(order) = order() else { return Vec::new() };
                let card = state.data.participants.get(&order.assignee).map(|card| &card.document);
                let sort = card.map(|card| (card.kind, card.independence_group.clone()));
                let unlike =
                    sort.is_some_and(|sort| *self.first_sort.get_or_insert(sort.clone()) != sort);
                let who = vec![if card.is_some() { Dispatched } else { Direct }];
                [who, when(unlike, Heterogeneous), when(self.lost.remove(order.id()), Resumed)]
                    .concat()
            }
            "result_verified" => {
                let last = order().and_then(|order| state.claim_of(order)?.verifications.last());
                when(
                    entry.by == Actor::Kernel && last.is_some_and(|it| it.correlated.is_none()),
                    Independent,
                )
            }
            _ => Vec::new(),
        }
    }
}

fn cite(records: &mut Vec<u64>, revision: u64) {
    if records.len() < CITED {
        records.push(revision);
    }
}

/// The items that a record violates by breaking the rules of its event.
fn items_served_by(entry: &Entry) -> &'static [usize] {
    match entry.event {
        "relationship_set" => &[1, 6],
        "intent_recorded" | "intent_amended" | "goal_opened" | "goal_amended" => &[2],
        "participant_registered" | "resource_registered" | "probed" => &[4],
        "grant_issued" | "grant_amended" | "approval_asked" | "approval_decided" => &[6],
        "file_approved" | "escalation_answered" | "project_set" => &[6],
        "action_permitted" | "effects_permitted" | "check_permitted" => &[5, 6],
        "order_issued" | "order_amended" | "attempt_started" | "attempt_resumed" => &[5],
        "order_ended" | "result_verified" | "verification_ordered" | "goal_closed" => &[8],
        "interrupted" | "redirected" | "bypassed" | "revoked" | "taken_over" | "imported" => &[9],
        "undo_started" | "undo_ended" => &[9],
        "knowledge_noted" | "knowledge_forgotten" => &[10],
        "attempt_ended" | "order_recovered" | "action_replayed" | "lease_renewed" => &[7, 12],
        // Whatever else breaks a rule makes the record untrue to inspect.
        _ => &[7],
    }
}
