//! What waits for the Principal.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::plain::Plain;
use super::print::shown;
use crate::artifacts::{
    EscalationRequest, GoalId, Id, InterruptPolicy, ParticipantId, ResultEnvelope, Timestamp,
    WorkOrderId,
};
use crate::engine::State;
use crate::engine::approval::{Approval, Stage, Subject};
use crate::engine::gate::{Call, Deed, Evidence, Outcome};
use crate::engine::ids::Serial;
use crate::engine::text::{is_default, masked, masked_artifact};

/// One thing that only the Principal can settle, in full.
///
/// It prints as text that is safe for a terminal, with all that would be approved, secrets included. The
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
    /// A request that may repeat an effect from before a break. Answer `same` to give it that
    /// effect's outcome, `new` to approve it, or `all-new` if none of its order's requests repeats
    /// an effect so far. Approving it is `new`, and rejecting it denies it.
    PossibleRepeat {
        /// The request.
        request: Arc<Call>,
        /// The effect or the edit that it is most like.
        earlier: Deed,
        /// Why it waits, and any other reason that it needs approval.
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
        /// Whether its program may still be running. Until that has ended, or the Principal answers
        /// that it has `stopped`, the action cannot be called `not-done`.
        #[serde(skip_serializing_if = "is_default")]
        running: bool,
    },
    /// A result that needs a verification which no participant can give. Approving it finds its
    /// criteria met, and rejecting it sends it back.
    Verification {
        /// The result.
        result: Arc<ResultEnvelope>,
        /// What it has to meet.
        success_criteria: Vec<String>,
        /// What its evidence shows.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        evidence: Vec<Evidence>,
    },
}

impl Pending {
    /// The same with secrets of a known shape masked, for a report, a notification or a model.
    /// Masking can hide what would be done, so never decide on this.
    #[must_use]
    pub fn masked(&self) -> Self {
        let mut shown = self.clone();
        let mask = |call: &mut Arc<Call>| *call = call.masked().into();
        match &mut shown.matter {
            Matter::Approval { subject, .. } => match Arc::make_mut(subject) {
                Subject::Action { request, .. } => mask(request),
                Subject::Changes { request, effects, diff, .. } => {
                    mask(request);
                    effects.iter_mut().for_each(|effect| *effect = effect.masked());
                    *diff = masked(diff);
                }
                Subject::File { .. } | Subject::Grant { .. } => {}
                Subject::Initiative { .. } | Subject::Project { .. } => {}
            },
            Matter::PossibleRepeat { request, earlier, .. } => {
                [request, &mut earlier.request].into_iter().for_each(mask);
            }
            Matter::Escalation { escalation } => *escalation = masked_artifact(escalation),
            Matter::UnknownOutcome { request, .. } => mask(request),
            Matter::Verification { result, .. } => *result = masked_artifact(result),
        }
        shown
    }

    /// All that would be decided on, as lines that are safe for a terminal.
    pub fn particulars(&self) -> Vec<String> {
        let (mut matter, mut changes) = (self.matter.clone(), Vec::new());
        if let Matter::Approval { subject, .. } = &mut matter
            && let Subject::Changes { order, request, .. } = &**subject
        {
            changes = subject.change_lines();
            let (order, request) = (order.clone(), request.clone());
            let (effects, diff) = Default::default();
            *subject = Subject::Changes { order, request, effects, diff }.into();
        }
        let json = serde_json::to_string_pretty(&matter).unwrap_or_default();
        json.lines().map(|line| Plain(line).to_string()).chain(changes).collect()
    }

    pub(super) fn headline(&self) -> String {
        let by = self.asked_by.as_ref().map(|by| format!("  (from {by})")).unwrap_or_default();
        format!("{}  {}{by}", self.id, shown(&self.summary))
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.particulars().iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl Subject {
    /// For [`Changes`](Subject::Changes), a line for each effect and then the lines of the diff, all
    /// safe for a terminal and with nothing masked. Any other subject has none.
    pub fn change_lines(&self) -> Vec<String> {
        let Self::Changes { effects, diff, .. } = self else { return Vec::new() };
        let effects = effects.iter().map(|effect| Plain(effect).to_string());
        // A tab cannot hide anything, and source code that is full of `\t` is hard to read.
        let line = |line: &str| {
            Vec::from_iter(line.split('\t').map(|part| Plain(part).to_string())).join("\t")
        };
        // The margin keeps a line of the diff from passing for an effect.
        let diff = diff.split_terminator('\n').map(|it| format!("| {}", line(it)));
        effects.chain(diff).collect()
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
                | Matter::PossibleRepeat { .. }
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
                Subject::Changes { request, .. } => match it.held.as_ref().map(|it| it.count) {
                    Some(1) => format!("1 effect of {request}"),
                    count => format!("{} effects of {request}", count.unwrap_or(0)),
                },
                Subject::Initiative { project, proposal } => {
                    format!("initiative for {project} ({} risk): {}", proposal.risk, proposal.title)
                }
                Subject::Project { project, change } => {
                    format!("set the project {project}: {change}")
                }
                Subject::Grant { .. } | Subject::File { .. } => reason.to_string(),
            };
            let (summary, matter) = match (&*subject, it.earlier.and_then(|seq| self.deed(seq))) {
                (Subject::Action { request, .. }, Some(earlier)) => {
                    let summary = format!(
                        "is {summary} the same as {} ({})?",
                        earlier.evidence, earlier.ended
                    );
                    let request = request.clone();
                    (summary, Matter::PossibleRepeat { request, earlier, reason, expires_at })
                }
                _ => (summary, Matter::Approval { subject, reason, expires_at }),
            };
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
            let (request, idempotency_key) = (action.call.clone(), self.idempotency_key(action));
            let running = action.outcome == Some(Outcome::Abandoned);
            let warning = if running { " It may still be running." } else { "" };
            let summary = format!("outcome unknown: did {request} happen?{warning}");
            let matter = Matter::UnknownOutcome { request, idempotency_key, running };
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
                evidence: self.evidence_of(&result),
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
