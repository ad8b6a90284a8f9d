//! A participant's verbs.

use std::future::ready;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_core::artifacts::{
    CriterionCheck, DecisionRecord, EscalationRequest, ProgressStatus, ResultStatus, mask_value,
};
use steward_core::{Attempt, Failure, FromRecord, Progress, Report, Step};

use super::arguments::{CANCEL, Cancel, DELEGATE, Delegate, VERIFY, Verify, Wait};
use super::reply::marked;
use crate::{NoArguments, Tools};

const ISSUED: &str = "This order is from the record: it was issued before a break, and no second \
    one was issued. If you gave it other words than those under `earlier`, it starts again with \
    them, unless the Principal has called them the same. Use wait for its result, or a new id for \
    further work.";
const REPORTED_FOR_CHECKS: &str = "reported, which does not mean accepted: if one of the order's \
    checks failed, its output is in the feedback of the next attempt";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Checkpoint {
    /// What is done, what is left, and all else that you would need in order to go on.
    state: String,
}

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
    /// A participant's verbs in one attempt: `assignment`, `progress`, `checkpoint`, `escalate` and
    /// `report`.
    pub fn participant(attempt: &Attempt) -> Self {
        Self::new()
            .with(
                "assignment",
                "Shows your work order, the results that it builds on, and any corrections. After \
                 a break it also shows what is already_done, your suborders, your checkpoint, and \
                 your approvals that are still unused. Call it first.",
                attempt,
                |attempt, NoArguments {}| async move { Ok(assignment(&attempt)) },
            )
            .with(
                "progress",
                "Records how your work is getting on.",
                attempt,
                |attempt, Update { summary, status, needs }| async move {
                    let from_record = replayed(&attempt);
                    attempt.progress(Progress { status, needs, ..summary.into() }).await?;
                    Ok(marked(json!("recorded"), from_record))
                },
            )
            .with(
                "checkpoint",
                "Saves where your work stands, in place of your last checkpoint. If you are \
                 interrupted, assignment shows it to whoever takes the order up.",
                attempt,
                |attempt, Checkpoint { state }| async move {
                    attempt.checkpoint(&state).await?;
                    Ok("saved")
                },
            )
            .with(
                "escalate",
                "Puts a question to the Principal and waits for the answer. If the call times out, \
                 make the same call again.",
                attempt,
                |attempt, escalation: EscalationRequest| async move {
                    let from_record = replayed(&attempt);
                    Ok(marked(json!({"answer": attempt.escalate(escalation).await?}), from_record))
                },
            )
            .with(
                "report",
                "Ends your work on the order with its result. Cite evidence for what you claim.",
                attempt,
                |attempt, ending: Ending| async move {
                    let checked = ending.status == ResultStatus::Completed
                        && !attempt.order().checks.is_empty();
                    attempt.report(ending.into()).await?;
                    Ok(if checked { REPORTED_FOR_CHECKS } else { "reported" })
                },
            )
    }

    /// The further verbs of a participant whose grant has a `delegation_depth`: `delegate`, `wait`,
    /// `verify` and `cancel`.
    pub fn delegation(attempt: &Attempt) -> Self {
        Self::new()
            .with("delegate", DELEGATE, attempt, delegate)
            .with(
                "wait",
                "Waits for an order that you issued to end, and returns its result.",
                attempt,
                wait,
            )
            .with("verify", VERIFY, attempt, |attempt, it: Verify| async move {
                let from_record = replayed(&attempt);
                attempt.verify(&it.work_order_id, it.checks).await?;
                Ok(marked(json!({"checked": it.work_order_id}), from_record))
            })
            .with("cancel", CANCEL, attempt, |attempt, it: Cancel| async move {
                let from_record = replayed(&attempt);
                attempt.cancel(&it.work_order_id, &it.reason).await?;
                Ok(marked(json!({"cancelled": it.work_order_id}), from_record))
            })
    }
}

/// Whether the answer to the attempt's next call will come from the record.
fn replayed(attempt: &Attempt) -> Option<FromRecord> {
    attempt.is_replaying().then_some(FromRecord::Replayed)
}

/// The order's own requests are exact. Those of its suborders are other participants'.
fn assignment(attempt: &Attempt) -> Value {
    let mut told = json!(attempt.assignment());
    let deeds = told.get_mut("already_done").and_then(Value::as_array_mut).into_iter().flatten();
    let own = attempt.order().work_order_id.as_str();
    deeds.filter(|deed| deed["work_order_id"] != own).for_each(mask_value);
    told
}

async fn delegate(attempt: Attempt, it: Delegate) -> Result<Value, Failure> {
    let (id, from_record) = (it.order.work_order_id.clone(), replayed(&attempt));
    attempt.delegate(it).await?;
    let known = attempt.assignment().suborders.iter().find(|it| it.work_order_id == id);
    let Some(known) = known.filter(|_| from_record.is_none()) else {
        return Ok(marked(json!({"issued": id}), from_record));
    };
    let from_record = FromRecord::Repeated;
    Ok(json!({"issued": id, "from_record": from_record, "note": ISSUED, "earlier": known}))
}

/// Whether a wait runs out of time depends on the clock, so that is recorded as a step. The step
/// is taken after the wait, since an open one would keep the attempt from giving up its slot.
async fn wait(attempt: Attempt, wait: Wait) -> Result<Value, Failure> {
    let (step, waiting) = (format!("wait for {}", wait.id), json!({"status": "waiting"}));
    let from_record = replayed(&attempt);
    let mut timed = wait.seconds.is_some();
    if timed
        && from_record.is_some()
        && let Step::Recorded(ended) = attempt.begin_step(&step).await?
    {
        if ended? != true {
            return Ok(marked(waiting, from_record));
        }
        timed = false;
    }
    let concluded = if timed {
        let concluded = wait.within(attempt.wait(&wait.id)).await;
        let ended = concluded.is_some();
        attempt.step(&step, || ready(Ok(ended))).await?;
        let Some(concluded) = concluded else { return Ok(waiting) };
        concluded?
    } else {
        attempt.wait(&wait.id).await?
    };
    let from_record = from_record.or(concluded.from_record.then_some(FromRecord::Repeated));
    Ok(marked(json!(concluded), from_record))
}
