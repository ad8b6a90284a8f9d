//! The goal and the order that a command has to itself, in the relationship of its folder.

use std::time::Duration;

use steward_core::artifacts::{
    Artifact, AuthorityGrant, GoalContract, GrantId, IntentRecord, OrderStatus, ParticipantCard,
    ParticipantKind, RelationshipId, ResultStatus, StewardRelationship, WorkOrder, WorkOrderId,
    mask_secrets,
};
use steward_core::{Attempt, Error, Host, Principal, Report, Request, RunFile, Work};

use super::WEEK;
use super::ending::End;
use super::policy::Policy;
use crate::exit::Failure;

/// The participant that every command is assigned to.
const SHELL: &str = "shell";
const INTENT: &str = "intent-exec";
/// How many characters of a command its order's task shows.
const SHOWN: usize = 200;

/// The order in which the same command waits under the same policy, or else a new one.
pub async fn open(
    host: &Host,
    relationship: RelationshipId,
    policy: &Policy,
    request: &Request,
    words: &[String],
) -> Result<WorkOrderId, Failure> {
    let principal = host.principal();
    principal.establish(terms(relationship)?).await?;
    let shell = ParticipantCard { kind: ParticipantKind::Tool, ..ParticipantCard::new(SHELL)? };
    principal.register(shell).await?;
    principal.register(policy.directory.clone()).await?;

    let asked = serde_json::to_vec(&(request, &policy.directory, &policy.grants));
    let mark = format!("blake3:{:.32}", blake3::hash(&asked.map_err(Failure::failed)?).to_hex());
    host.notice_crashes().await?;
    if let Some(order) = take_up(&principal, &mark).await? {
        return Ok(order);
    }

    let number = format!("{}-{}", principal.revision().await?, std::process::id());
    let (order, goal) = (format!("exec-{number}"), format!("goal-{number}"));
    let task = format!("Run `{:.SHOWN$}`", mask_secrets(&words.join(" ")));
    let grants = chain(&policy.grants, &number)?;
    let order = WorkOrder {
        authority_grant_id: grants.last().map(|grant| grant.authority_grant_id.clone()),
        context_refs: vec![mark],
        ..WorkOrder::new(order, &goal, &task)?.criterion("it exits with status 0").assign(SHELL)?
    };
    let id = order.work_order_id.clone();
    let intent = IntentRecord::new(INTENT, "Run the commands that I give to `steward exec`.")?;
    let plan = [intent.into(), GoalContract::new(goal, INTENT, task)?.into(), order.into()];
    let plan = plan.into_iter().chain(grants.into_iter().map(Artifact::from));
    let mut file = RunFile::new(plan).map_err(Error::from)?;
    if let Some((folder, path)) = &policy.source {
        // On record as a run file, it is out of every command's reach.
        file = file.at(path, folder);
    }
    principal.admit(file).await.map_err(|error| match &policy.source {
        Some((_, path)) => Failure::from(error).at(path),
        None => error.into(),
    })?;
    Ok(id)
}

/// Ends the order and closes its goal.
pub async fn close(host: &Host, attempt: Attempt, end: &End) -> Result<(), Error> {
    let (goal, summary) = (attempt.order().goal_contract_id.clone(), end.summary());
    match end {
        End::Ran(action, ran) => {
            let status = if ran.success { ResultStatus::Completed } else { ResultStatus::Failed };
            let report = Report::new(status).claim(mask_secrets(&summary)).evidence(action);
            attempt.report(report).await?;
        }
        _ => attempt.fail(&summary).await?,
    }
    host.principal().close(goal, "", &[]).await.map(drop)
}

/// The relationship of a folder. Each command's own grants and card set its bounds.
fn terms(id: RelationshipId) -> Result<StewardRelationship, Failure> {
    let mut relationship = StewardRelationship::new(id, "owner", "steward")?.allow(["*"]);
    let work = &mut relationship.work_policy;
    // The commands of a pipeline run at once, and none is tried again unless it is typed again.
    (work.exclusive_writes, work.max_parallel, work.max_attempts) = (false, 1024, 1);
    work.attempt_timeout = (Duration::from_secs(WEEK.into()) * 2).into();
    Ok(relationship)
}

/// A policy's grants under ids of their own, each derived from the one before it.
fn chain(grants: &[AuthorityGrant], number: &str) -> Result<Vec<AuthorityGrant>, Failure> {
    let mut chain: Vec<AuthorityGrant> = Vec::new();
    for (grant, depth) in grants.iter().zip((0..grants.len() as u32).rev()) {
        let name = grant.authority_grant_id.as_str();
        chain.push(AuthorityGrant {
            authority_grant_id: GrantId::new(format!("{name:.80}@{number}"))?,
            derived_from: chain.last().map(|above| above.authority_grant_id.clone().into()),
            delegation_depth: depth,
            granted_by: None,
            goal_contract_id: None,
            ..grant.clone()
        });
    }
    Ok(chain)
}

/// Finds the order with this mark whose command waits or is approved. On the way, it closes what
/// other commands left open when they were killed or rejected.
async fn take_up(principal: &Principal, mark: &str) -> Result<Option<WorkOrderId>, Failure> {
    let digest = principal.digest().await?;
    let is_idle = |work: &&Work| {
        let started = work.assigned_to.as_str() == SHELL && work.attempts > 0;
        started && work.status != OrderStatus::InProgress
    };
    let open = digest.in_progress.iter().chain(&digest.blocked);
    for Work { work_order_id: order, status, .. } in open.filter(is_idle) {
        // Another command may be closing it.
        let Ok(next) = principal.assignment(order).await else { continue };
        if next.approvals.is_empty() && *status == OrderStatus::Assigned {
            principal.revoke(order, "its command has ended").await.ok();
            principal.close(&next.work_order.goal_contract_id, "", &[]).await.ok();
        } else if !next.approvals.is_empty() && next.work_order.context_refs == [mark] {
            return Ok(Some(order.clone()));
        }
    }
    Ok(None)
}
