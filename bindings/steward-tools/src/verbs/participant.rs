//! A participant's verbs.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use steward_core::artifacts::{
    CriterionCheck, DecisionRecord, EscalationRequest, ProgressStatus, ResultStatus,
};
use steward_core::{Attempt, Progress, Report};

use super::arguments::{CANCEL, Cancel, DELEGATE, Delegate, VERIFY, Verify, Wait};
use crate::{NoArguments, Tools};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    /// What can be observed now, in a line.
    summary: String,
    #[serde(default)]
    status: ProgressStatus,
    /// What you lack.
    #[serde(default)]
    needs: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ending {
    status: ResultStatus,
    /// What you say is so.
    claims: Vec<String>,
    /// The evidence references that came with your tool calls' results, such as act-17.
    #[serde(default)]
    evidence_refs: Vec<String>,
    /// What you made.
    #[serde(default)]
    artifacts: Vec<String>,
    /// What you are not sure of.
    #[serde(default)]
    uncertainties: Vec<String>,
    /// Where you disagree.
    #[serde(default)]
    unresolved_dissent: Vec<String>,
    /// Only if your order is to verify a result: a finding on each of its success criteria.
    #[serde(default)]
    verification: Vec<CriterionCheck>,
    /// Only if you are a council: your decision, with the views that lost.
    decision: Option<DecisionRecord>,
}

impl From<Ending> for Report {
    fn from(it: Ending) -> Self {
        Self {
            status: it.status,
            claims: it.claims,
            evidence_refs: it.evidence_refs,
            artifacts: it.artifacts,
            uncertainties: it.uncertainties,
            unresolved_dissent: it.unresolved_dissent,
            verification: it.verification,
            decision: it.decision.map(Into::into),
        }
    }
}

impl Tools {
    /// A participant's verbs in one attempt: `assignment`, `progress`, `escalate` and `report`.
    pub fn participant(attempt: &Attempt) -> Self {
        Self::new()
            .with(
                "assignment",
                "Shows your work order, the results that it builds on, and any corrections.",
                attempt,
                |attempt, NoArguments {}| async move { Ok(attempt.assignment().clone()) },
            )
            .with(
                "progress",
                "Records how your work is getting on.",
                attempt,
                |attempt, Update { summary, status, needs }| async move {
                    attempt.progress(Progress { status, needs, ..summary.into() }).await?;
                    Ok("recorded")
                },
            )
            .with(
                "escalate",
                "Puts a question to the Principal and waits for the answer. If the call times out, \
                 make the same call again.",
                attempt,
                |attempt, escalation: EscalationRequest| async move {
                    Ok(json!({"answer": attempt.escalate(escalation).await?}))
                },
            )
            .with(
                "report",
                "Ends your work on the order with its result. Cite evidence for what you claim.",
                attempt,
                |attempt, ending: Ending| async move {
                    attempt.report(ending.into()).await?;
                    Ok("reported")
                },
            )
    }

    /// The further verbs of a participant whose grant has a `delegation_depth`: `delegate`, `wait`,
    /// `verify` and `cancel`.
    pub fn delegation(attempt: &Attempt) -> Self {
        Self::new()
            .with("delegate", DELEGATE, attempt, |attempt, it: Delegate| async move {
                let reply = json!({"issued": it.order.work_order_id});
                Ok(attempt.delegate(it).await.map(|()| reply)?)
            })
            .with(
                "wait",
                "Waits for an order that you issued to end, and returns its result.",
                attempt,
                |attempt, wait: Wait| async move {
                    Ok(match wait.within(attempt.wait(&wait.id)).await {
                        Some(concluded) => json!(concluded?),
                        None => json!({"status": "waiting"}),
                    })
                },
            )
            .with("verify", VERIFY, attempt, |attempt, it: Verify| async move {
                attempt.verify(&it.work_order_id, it.checks).await?;
                Ok(json!({"checked": it.work_order_id}))
            })
            .with("cancel", CANCEL, attempt, |attempt, it: Cancel| async move {
                attempt.cancel(&it.work_order_id, &it.reason).await?;
                Ok(json!({"cancelled": it.work_order_id}))
            })
    }
}
