//! Running an order's checks when its result is reported.

use std::sync::Arc;

use serde_json::Value;

use super::attempt::Attempt;
use super::permit::ActError;
use crate::Report;
use crate::artifacts::ResultStatus;
use crate::engine::State;
use crate::engine::gate::Exit;
use crate::engine::work::{CheckFault, Checked};
use crate::error::{Error, ensure};

/// How many bytes from the end of each of a check's two streams go back with the result.
const OUTPUT: usize = 3_500;

impl Attempt {
    /// A report with what the order's checks made of the final state. Each is cited as evidence.
    pub(crate) async fn checked(&self, mut report: Report) -> Result<Checked, Error> {
        if self.line.is_replaying() {
            self.line.depart().await?;
        }
        let fault = match report.status {
            // Boxed, since every attempt would otherwise carry this large future.
            ResultStatus::Completed if !self.order().checks.is_empty() => {
                Box::pin(self.run_checks(&mut report.evidence_refs)).await?
            }
            _ => None,
        };
        Ok(Checked { report: Arc::new(report), fault })
    }

    async fn run_checks(&self, evidence: &mut Vec<String>) -> Result<Option<CheckFault>, Error> {
        let (gate, mut checks) = (self.gate(), Vec::new());
        let not_run = |check: &str, error: ActError| {
            Some(CheckFault::NotRun(format!("its check `{check}` could not run: {error}")))
        };
        let (actor, count) = (self.line.live.actor.clone(), self.order().checks.len());
        let requests = move |state: &State, _| {
            let request = |index| state.check_request(state.attempt(&actor)?.0, index);
            (0..).take(count).map(request).collect::<Vec<_>>()
        };
        let requests =
            self.line.noting_outage(self.line.shared.journal.view(false, requests).await)?;
        for ((index, check), request) in (0..).zip(&self.order().checks).zip(requests) {
            let request = match request {
                Ok(request) => request,
                Err(refusal) => return Ok(not_run(check, ActError::Denied(refusal.message))),
            };
            // Another host may be able to run it, so the result is not spent on this one.
            let here = request.resources.iter().all(|it| self.line.shared.runner(it).is_some());
            ensure!(here, NoRoute, "this host has no runner for the check `{check}`");
            checks.push((index, check, request));
        }
        // All are approved before the first runs, since a break would have that one approved again.
        for (index, _, request) in checks.iter().filter(|_| checks.len() > 1) {
            if !gate.approve_check(request.clone(), *index).await? {
                break;
            }
        }
        for (index, check, request) in checks {
            let done = match gate.run_check(request, index).await {
                Ok(done) => done,
                Err(error) => return Ok(not_run(check, error)),
            };
            evidence.push(done.evidence);
            if let Some(told) = failure(check, &done.output) {
                return Ok(Some(CheckFault::Failed(told)));
            }
        }
        Ok(None)
    }
}

/// What the producer is told of a check, if that failed.
fn failure(check: &str, output: &Value) -> Option<String> {
    if Exit::of(output).is_some_and(|exit| exit.success) {
        return None;
    }
    let mut told = format!("the check `{check}` failed");
    told.extend(output["summary"].as_str().map(|summary| format!(" ({summary})")));
    for stream in ["stdout", "stderr"].map(|name| output[name].as_str().unwrap_or_default().trim())
    {
        let end = &stream[stream.ceil_char_boundary(stream.len().saturating_sub(OUTPUT))..];
        told.extend((!end.is_empty()).then(|| format!("\n{end}")));
    }
    Some(told)
}
