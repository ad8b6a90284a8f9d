//! The way back from anything to the Principal's intent (§6).

use std::sync::Arc;

use serde::Serialize;

use super::show::GrantSummary;
use super::work::Work;
use crate::artifacts::{GoalContract, Id, IntentRecord, RelationshipId, WorkOrder};
use crate::engine::State;
use crate::engine::gate::{Action, Call, Effect, Outcome};
use crate::engine::ids::Serial;
use crate::engine::text::{is_default, masked, masked_artifact};

/// The five things that the protocol traces every action to: an intent, a goal and its orders, a
/// chain of grants, a participant, and an outcome.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// The Principal's words.
    pub intent: Arc<IntentRecord>,
    /// Whether the Steward, and not the Principal, put them on record.
    pub intent_relayed: bool,
    /// The goal that was made of them.
    pub goal: Arc<GoalContract>,
    /// The orders, from the one that the Steward issued down to the one in question.
    pub orders: Vec<WorkOrder>,
    /// The relationship whose standing policy the grants narrow.
    pub standing_policy: RelationshipId,
    /// The grants, from the widest down.
    pub grants: Vec<GrantSummary>,
    /// Who had the last of those orders, and what came of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// The action in question, or all the permitted actions of the order in question.
    pub actions: Vec<ActionSummary>,
}

/// An action that was permitted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ActionSummary {
    /// Its id, by which a result cites it.
    pub id: String,
    /// What was asked.
    pub request: Arc<Call>,
    /// The grant and rule that decided.
    pub basis: Arc<str>,
    /// The approval that it used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Id>,
    /// Whether the participant ran its own tool, so that the outcome rests on its host's word.
    pub own_tool: bool,
    /// What became of it, or `None` while it is going on.
    pub outcome: Option<Outcome>,
    /// The effects that its runner had permitted. The trace of an order has only the first 20 of each
    /// action, and that of the action has all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    /// How many there are in all.
    #[serde(skip_serializing_if = "is_default")]
    pub effect_count: u64,
    /// Whether its changes to files have been taken back.
    #[serde(skip_serializing_if = "is_default")]
    pub undone: bool,
    #[serde(skip)]
    pub(crate) settled: u64,
    #[serde(skip)]
    pub(crate) effect_records: Vec<u64>,
}

/// A trace that lacks only its intent, which may have to be read from the log.
pub(crate) type Unfinished = Box<dyn FnOnce(Arc<IntentRecord>) -> Trace + Send>;

impl State {
    /// The trace of an action, result, approval, escalation, order, grant or goal.
    pub(crate) fn trace(&self, id: &str) -> Option<(Arc<GoalContract>, Unfinished)> {
        let data = &self.data;
        let action = self.action(id).ok();
        let escalation = data.escalations.get(id).map(|it| {
            it.order.as_ref().map_or(it.document.goal_contract_id.as_str(), |order| order.as_str())
        });
        let owner = (action.map(|(_, action)| action.order.as_str()))
            .or_else(|| self.find_result(id).map(|(order, _)| order.id().as_str()))
            .or_else(|| self.approval(id).ok()?.1.subject.owner())
            .or(escalation)
            .unwrap_or(id);
        let (goal, order) = (self.goal_of(owner)?, data.orders.get(owner));

        let lineage = order.into_iter().flat_map(|order| self.lineage(order));
        let mut orders: Vec<_> = lineage.map(|order| self.order_document(order)).collect();
        let grant =
            order.map_or(data.grants.get(owner).map(|it| it.id()), |order| order.grant.as_ref());
        let mut grants: Vec<_> = self.chain(grant).map(|grant| self.grant_summary(grant)).collect();
        orders.reverse();
        grants.reverse();
        let work = order.map(|order| {
            let notes = data.notes.under(goal.seq).map(|(_, note)| note);
            self.work(
                order,
                notes.filter(|it| it.work_order_id.as_ref() == Some(order.id())).cloned().collect(),
            )
        });
        let summary = |(seq, action): (u64, &Action)| ActionSummary {
            id: Serial::Action.text(seq),
            request: action.call.masked().into(),
            basis: action.basis.clone(),
            approval: action.approval.clone(),
            own_tool: action.own_tool,
            outcome: action.outcome.as_ref().map(|outcome| match outcome {
                Outcome::Failed(why) => Outcome::Failed(masked(why).into()),
                Outcome::Unknown(why) => Outcome::Unknown(masked(why).into()),
                Outcome::Done(_) | Outcome::Abandoned => outcome.clone(),
            }),
            effects: Vec::new(),
            effect_count: action.effects.as_ref().map_or(0, |it| it.count),
            undone: action.change.as_ref().is_some_and(|it| it.undone)
                || self.undone_by_principal(seq).is_some(),
            settled: action.settled,
            effect_records: action.effects.iter().flat_map(|it| it.records.clone()).collect(),
        };
        let actions = match (action, order) {
            (Some(action), _) => vec![summary(action)],
            (None, Some(order)) => {
                let later = data.actions.range(order.seq..).map(|(seq, action)| (*seq, action));
                later.filter(|(_, action)| action.order == *order.id()).map(summary).collect()
            }
            (None, None) => Vec::new(),
        };
        let standing_policy = self.policy().ok()?.document.relationship_id.clone();
        let (goal, intent_relayed) = (goal.document.clone(), goal.relayed);
        let contract = goal.clone();
        let finish = move |intent| Trace {
            intent: masked_artifact(&intent),
            intent_relayed,
            goal,
            orders,
            standing_policy,
            grants,
            work,
            actions,
        };
        Some((contract, Box::new(finish)))
    }
}
