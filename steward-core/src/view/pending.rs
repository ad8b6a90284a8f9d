//! What waits for the Principal.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::plain::Plain;
use crate::artifacts::{
    EscalationRequest, GoalId, Id, InterruptPolicy, ParticipantId, ResultEnvelope, Timestamp,
    WorkOrderId,
};
use crate::engine::State;
use crate::engine::approval::{Approval, Stage, Subject};
use crate::engine::gate::Call;
use crate::engine::ids::Serial;

/// One thing that only the Principal can settle, in full.
///
/// It prints as text that is safe for a terminal, with all that would be approved. The
/// [`summary`](Self::summary) alone leaves out parameters, such as the body of a letter.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// The id to approve, reject or answer.
    pub id: Id,
    /// The goal that it holds up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal_contract_id: Option<GoalId>,
    /// The order that it holds up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_order_id: Option<WorkOrderId>,
    /// Who asks, as the handle showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_by: Option<ParticipantId>,
    /// What is asked, in a line.
    pub summary: String,
    /// Whether the relationship's `interrupt_policy` wants the Principal told at once.
    pub interrupts: bool,
    /// The particulars.
    #[serde(flatten)]
    pub matter: Matter,
}

/// The kinds of thing that wait for the Principal.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Matter {
    /// To approve or reject.
    Approval {
        /// Exactly what would be approved.
        subject: Arc<Subject>,
        /// Why it needs approval.
        reason: Arc<str>,
        /// When it lapses.
        expires_at: Timestamp,
    },
    /// To answer.
    Escalation {
        /// The question. Its `recommended_default` is advice, and never applies itself.
        escalation: Arc<EscalationRequest>,
    },
    /// An action that may or may not have happened, to answer with `done` or `not-done`.
    UnknownOutcome {
        /// The action.
        request: Arc<Call>,
        /// The key that its runner was given.
        idempotency_key: Option<String>,
    },
    /// A result that needs a verification which no participant can give. Approving it finds its
    /// criteria met, and rejecting it sends it back.
    Verification {
        /// The result.
        result: Arc<ResultEnvelope>,
        /// What it has to meet.
        success_criteria: Vec<String>,
    },
}

impl Pending {
    pub(super) fn headline(&self) -> String {
        let by = self.asked_by.as_ref().map(|by| format!("  (from {by})")).unwrap_or_default();
        format!("{}  {}{by}", self.id, Plain(&self.summary))
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        let particulars = serde_json::to_string_pretty(&self.matter).map_err(|_| fmt::Error)?;
        particulars.lines().try_for_each(|line| write!(f, "\n  {}", Plain(line)))
    }
}

impl State {
    /// What waits for the Principal at `now`, oldest first.
    pub fn pending(&self, now: Timestamp) -> Vec<Pending> {
        let data = &self.data;
        let Ok(policy) =
            self.policy().map(|it| it.document.interaction_preferences.interrupt_policy)
        else {
            return Vec::new();
        };
        let entry = |seq, id, owner: Option<&str>, asked_by, summary, matter| {
            let material = match &matter {
                Matter::Escalation { escalation } => escalation.reason.is_material(),
                Matter::Approval { .. }
                | Matter::UnknownOutcome { .. }
                | Matter::Verification { .. } => true,
            };
            let interrupts = match policy {
                InterruptPolicy::Always => true,
                InterruptPolicy::MaterialOnly => material,
                InterruptPolicy::OnRequest => false,
            };
            let goal_contract_id =
                owner.and_then(|it| self.goal_of(it)).map(|goal| goal.id().clone());
            let work_order_id =
                owner.and_then(|it| data.orders.get(it)).map(|order| order.id().clone());
            (
                seq,
                Pending {
                    id,
                    goal_contract_id,
                    work_order_id,
                    asked_by,
                    summary,
                    interrupts,
                    matter,
                },
            )
        };

        let approvals = data.approvals.iter().filter(|(_, it)| it.is(&Stage::Pending, now));
        let approvals = approvals.filter_map(|(&seq, it)| {
            let Approval { subject, reason, expires_at, asked_by, .. } = it.clone();
            let summary = match &*subject {
                Subject::Action { request, .. } => request.to_string(),
                Subject::Initiative { project, proposal } => {
                    format!("initiative for {project} ({} risk): {}", proposal.risk, proposal.title)
                }
                Subject::Project { project, change } => {
                    format!("set the project {project}: {change}")
                }
                Subject::Grant { .. } | Subject::File { .. } => reason.to_string(),
            };
            let matter = Matter::Approval { subject, reason, expires_at };
            Some(entry(
                seq,
                Serial::Approval.id(seq).ok()?,
                it.subject.owner(),
                asked_by,
                summary,
                matter,
            ))
        });
        let escalations =
            data.escalations.values().filter(|it| it.answer.is_none()).filter_map(|it| {
                let goal = self
                    .open_goal(&it.document.goal_contract_id)
                    .ok()
                    .filter(|goal| !goal.revoked)?;
                let owner = it.order.as_ref().map_or(goal.id().as_str(), |order| order.as_str());
                let (id, matter) = (
                    it.document.escalation_id.clone(),
                    Matter::Escalation { escalation: it.document.clone() },
                );
                Some(entry(
                    it.seq,
                    id.into(),
                    Some(owner),
                    it.raised_by.clone(),
                    it.summary(),
                    matter,
                ))
            });
        let unknown = data.unknown.keys().filter_map(|&seq| {
            let action = data.actions.get(&seq)?;
            let idempotency_key = action.effect.map(|effect| self.idempotency_key(&effect));
            let summary = format!("outcome unknown: did {} happen?", action.call);
            let matter = Matter::UnknownOutcome { request: action.call.clone(), idempotency_key };
            Some(entry(
                seq,
                Serial::Action.id(seq).ok()?,
                Some(action.order.as_str()),
                None,
                summary,
                matter,
            ))
        });
        let unverified =
            self.reported_orders().filter(|order| self.open_verifications(order.id()).is_empty());
        let unverified = unverified.filter_map(|order| {
            let (seq, result) = (order.reported()?, self.result_of(order)?);
            let summary = format!("verify the result of {} ({} risk)", order.id(), order.risk);
            let (id, producer) = (result.result_id.clone().into(), Some(result.producer.clone()));
            let matter = Matter::Verification {
                result,
                success_criteria: order.document.success_criteria.clone(),
            };
            Some(entry(seq, id, Some(order.id().as_str()), producer, summary, matter))
        });

        let mut all: Vec<_> =
            approvals.chain(escalations).chain(unknown).chain(unverified).collect();
        all.sort_unstable_by_key(|(seq, _)| *seq);
        all.into_iter().map(|(_, pending)| pending).collect()
    }
}
