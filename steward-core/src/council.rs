//! A council whose seats are ordinary participants (§12.4).

use async_trait::async_trait;

use crate::artifacts::{
    DecisionRecord, OrderStatus, ParticipantCard, RejectedArtifact, ResultEnvelope, ResultStatus,
    WorkOrder,
};
use crate::engine::State;
use crate::engine::council::{choice, quorum};
use crate::{Attempt, Code, Failure, Participant, Report};

/// What each seat is held to.
const CRITERION: &str = "the first claim is the chosen path alone, and later claims give reasons";

/// Puts its order's task to each of the `seats` on its card, and returns a
/// [`DecisionRecord`] in [`Concluded::decision`](crate::Concluded).
///
/// Each seat gets an order of its own and sees no other's view, so the council's order needs a
/// grant with a `delegation_depth`. A seat's first claim is its choice. Short of the card's
/// `quorum`, the record keeps every view and decides nothing, and the result is partial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Council;

#[async_trait]
impl Participant for Council {
    async fn work(&self, attempt: Attempt) -> Result<Report, Failure> {
        let (question, assignment) = (attempt.order(), attempt.assignment());
        let id = assignment.participant.clone();
        let card =
            move |state: &State, _| state.participant(id.as_str()).map(|it| it.document.clone());
        let card = attempt.line.shared.journal.view(false, card).await??;
        if card.seats.is_empty() {
            return Err(format!("the card of {} names no seats", card.participant_id).into());
        }

        // A correction makes it another question, which the seats are asked afresh.
        let round = format!("{}.{}", question.work_order_id, assignment.feedback.len());
        let corrections = assignment.feedback.iter().map(|it| format!("\nCorrection: {it}"));
        let task: String = [question.task.clone()].into_iter().chain(corrections).collect();
        let (mut orders, mut views, mut silent) = (Vec::new(), Vec::new(), Vec::new());
        for (number, seat) in card.seats.iter().enumerate() {
            let id = format!("{round}.seat-{}", number + 1);
            let mut order = WorkOrder::new(&id, &question.goal_contract_id, &task)?;
            order.context_refs.clone_from(&question.context_refs);
            order.dependencies.clone_from(&question.dependencies);
            match attempt.delegate(order.criterion(CRITERION).assign(seat)?).await {
                Ok(()) => orders.push((seat, id)),
                // An empty seat counts against the quorum, and does not stop the others.
                Err(gone) if matches!(gone.code(), Code::NotFound | Code::Revoked) => {
                    silent.push(format!("{seat} gave no view: {gone}"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        for (seat, order) in orders {
            let ended = attempt.wait(order).await?;
            match ended.result.filter(|_| ended.status == OrderStatus::Completed) {
                Some(view) => views.push(ResultEnvelope::clone(&view)),
                None => silent.push(format!("{seat} gave no view: its order is {}", ended.status)),
            }
        }
        let record = DecisionRecord::new(format!("{round}.decision"), &question.goal_contract_id)?;
        let record = tally(&card, &views, record);
        let mut report = match &record.decision {
            Some(decision) => Report::completed().claim(decision),
            None => Report::new(ResultStatus::Partial).uncertain("no path reached the quorum"),
        };
        report.uncertainties.extend(silent);
        Ok(report.decided(record))
    }
}

fn tally(
    card: &ParticipantCard,
    views: &[ResultEnvelope],
    mut record: DecisionRecord,
) -> DecisionRecord {
    let backing = |view| views.iter().filter(|other| choice(other) == choice(view)).count();
    let winner = views.iter().find(|view| choice(view).is_some() && backing(view) >= quorum(card));
    for view in views {
        let (name, who) = (view.result_id.to_string(), &view.producer);
        if winner.is_some_and(|winner| choice(winner) == choice(view)) {
            record.incorporated.push(name);
            record.grounded_in.extend(view.evidence_refs.iter().cloned());
        } else {
            record.unresolved_dissent.push(format!("{who}: {}", view.claims.join("; ")));
            let reason = format!("the quorum chose another path than {who}");
            record.rejected.extend(winner.map(|_| RejectedArtifact { artifact: name, reason }));
        }
        record
            .unresolved_dissent
            .extend(view.unresolved_dissent.iter().map(|it| format!("{who}: {it}")));
        record.reversal_signals.extend(view.uncertainties.iter().map(|it| format!("{who}: {it}")));
    }
    if let Some(winner) = winner {
        record.selected_path = winner.claims.first().map(|path| path.trim().to_owned());
        record.decision = Some(winner.claims.join("; "));
        record.confidence_scheme = Some("seats_agreeing".to_owned());
        record.confidence = Some(format!("{}/{}", backing(winner), card.seats.len()).into());
    }
    record.decision_owner = Some(card.participant_id.to_string());
    record
}
