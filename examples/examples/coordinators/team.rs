//! The coordinator, and the helper at the bottom of its tree.

use steward_core::artifacts::{AuthorityGrant, WorkOrder};
use steward_core::conversation::{Decision, Exact, Handoff};
use steward_core::{Attempt, Failure, Report, Request};

async fn read(attempt: &Attempt, path: &str) -> Result<(String, String), Failure> {
    let done = attempt.act(Request::new("read", path)).await?;
    Ok((done.output.as_str().ok_or("that is no text")?.to_owned(), done.evidence))
}

/// Adds up the trail's legs, in the unit that its order names.
pub async fn gauge(attempt: Attempt) -> Result<Report, Failure> {
    let (legs, evidence) = read(&attempt, "guide/legs.txt").await?;
    let miles: f64 = legs.lines().map(str::parse::<f64>).sum::<Result<_, _>>()?;
    let length = match attempt.order().context_refs.first().map(String::as_str) {
        Some("kilometres") => format!("{:.1} km", miles * 1.609_344),
        _ => format!("{miles:.1} miles"),
    };
    Ok(Report::completed().claim(length).evidence(evidence))
}

/// The order for one cycle's survey. Its grant lets the surveyor delegate one step further.
fn survey(cycle: u32, unit: &str) -> Result<(WorkOrder, AuthorityGrant), Failure> {
    let mut order = WorkOrder::new(format!("survey-{cycle}"), "trail", "Survey the trail.")?
        .criterion("its length is written down")
        .assign("surveyor")?;
    order.context_refs = vec![unit.to_owned(), format!("guide/survey-{cycle}.md")];
    let mut grant = AuthorityGrant::new(format!("for-survey-{cycle}"))?.allow(["read", "write"]);
    grant.delegation_depth = 1;
    Ok((order, grant))
}

/// Waits for a cycle's survey, and adopts it if the file is byte for byte what was accepted.
async fn adopt(attempt: &Attempt, cycle: u32) -> Result<String, Failure> {
    let (order, path) = (format!("survey-{cycle}"), format!("guide/survey-{cycle}.md"));
    attempt.wait(&order).await?;
    let (text, _) = read(attempt, &path).await?;
    attempt.adopt(&order, Exact::of(path, &text)).await?;
    Ok(text)
}

/// Keeps nothing of its own between attempts: each step that an earlier attempt took is found on
/// record. `midway` runs in the second cycle, while the Principal's request is still unanswered.
pub async fn coordinator(attempt: Attempt, midway: impl Future) -> Result<Report, Failure> {
    attempt.delegate(survey(1, "miles")?).await?;
    adopt(&attempt, 1).await?;

    let inbox = attempt.inbox();
    let correction = inbox.next().await?;
    let (request, message) = (&correction.request_id, correction.message().ok_or("a peer asked")?);
    inbox.acknowledge(request, Decision::Adopt, "The second cycle will follow it.").await?;
    let unit = if message.text.contains("kilometres") { "kilometres" } else { "miles" };

    // The surveyor is a member again once it has an order, and waits for this question.
    attempt.delegate(survey(2, unit)?).await?;
    inbox.link(request, "survey-2").await?;
    let question = Handoff::new("trail", "surveyor", "Does the new unit change the route?")?;
    let question = inbox.ask(request, question).await?;
    let text = adopt(&attempt, 2).await?;
    let written =
        attempt.act(Request::new("write", "guide/guide.md").param("content", &*text)).await?;
    midway.await;

    let view = inbox.wait(&question).await?.conclusion.unwrap_or_default();
    inbox.accept(&question).await?;
    inbox.report(request, &format!("The guide now uses {unit}. {view}")).await?;
    Ok(Report::completed().claim(text.trim()).artifact("guide/guide.md").evidence(written.evidence))
}
