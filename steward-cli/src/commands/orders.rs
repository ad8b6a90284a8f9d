//! Taking up an order for somebody outside this process: an MCP client, or a shell.

use std::time::Duration;

use steward_core::artifacts::{Artifact, ParticipantId, WorkOrderId};
use steward_core::{Attempt, Host, Reader, Work};
use tokio::time::timeout;

use crate::exit::Failure;

/// How long an order may take to start. Meanwhile its caller waits for a first answer.
const STARTING: Duration = Duration::from_secs(10);

/// Why an order did not start in time.
pub struct NotStarted {
    pub reason: String,
    /// Whether it waits for a decision of the Principal's.
    pub waits: bool,
}

/// A participant's next open order, if it has one.
pub async fn next_of(
    reader: &Reader,
    participant: &ParticipantId,
) -> Result<Option<WorkOrderId>, Failure> {
    reader.show(participant).await?;
    find(reader, |work| work.assigned_to == *participant).await
}

/// The first open order that is `wanted`. It is an error if its participant has a command.
pub async fn find(
    reader: &Reader,
    wanted: impl Fn(&Work) -> bool,
) -> Result<Option<WorkOrderId>, Failure> {
    let digest = reader.digest().await?;
    let mut open = digest.in_progress.iter().chain(&digest.blocked);
    let Some(work) = open.find(|work| wanted(work)) else { return Ok(None) };
    let (order, assignee) = (&work.work_order_id, &work.assigned_to);
    if let Ok(Artifact::Participant(card)) = reader.show(assignee).await
        && !card.command.is_empty()
    {
        return Err(Failure::failed(format_args!(
            "{order} is assigned to {assignee}, which has a command of its own"
        )));
    }
    Ok(Some(order.clone()))
}

/// Starts an attempt at an order, if that is possible soon.
pub async fn begin(
    host: &Host,
    order: &WorkOrderId,
) -> Result<Result<Attempt, NotStarted>, Failure> {
    if let Ok(attempt) = timeout(STARTING, host.begin(order)).await {
        return Ok(Ok(attempt?));
    }
    let digest = host.reader().digest().await?;
    let work = digest.work().find(|work| work.work_order_id == *order);
    let reason = work.and_then(|work| work.reason.as_deref()).unwrap_or("another has it");
    Ok(Err(NotStarted {
        reason: format!("{order} cannot start yet: {reason}"),
        waits: digest.decisions_needed.iter().any(|it| it.work_order_id.as_ref() == Some(order)),
    }))
}
