//! Running a cycle: each check gets a permit, goes to the project's runner, and is recorded.

use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use serde_json::Value;

use super::Reader;
use super::permit::{ActError, Permit};
use crate::artifacts::ResourceId;
use crate::engine::project::{AskCheck, CheckEnded, EndCycle, Start, StartCycle};
use crate::engine::text::{masked, remark};
use crate::engine::{Actor, Ask, State, WorkerId};
use crate::error::{Error, refusal};
use crate::project::{Check, CheckOutcome, Cycled, Reading, Settings};
use crate::store::Lock;
use crate::sync::{guarded, lock};
use crate::{Request, Runner};

/// A check that ends sooner than this is not worth following the log for.
const BRIEF: Duration = Duration::from_millis(100);
/// How long past its deadline a runner has to say so itself, with what the check had printed.
const OVERTIME: Duration = Duration::from_secs(5);

/// A cycle that this process is running.
struct Cycle<'a> {
    reader: &'a Reader,
    runner: Result<Box<dyn Runner>, String>,
    by: Actor,
    project: ResourceId,
    seq: u64,
    settings: Arc<Settings>,
}

impl Reader {
    pub(super) async fn cycle_as(
        &self,
        by: Actor,
        project: ResourceId,
        trigger: Option<&str>,
    ) -> Result<Cycled, Error> {
        let (journal, store) = (self.journal(), &self.journal().inner.store);
        let checker = lock(&self.0.checker).clone();
        let checker = checker.ok_or_else(|| refusal!(NoRoute, "this host runs no checks"))?;
        // The lock ends with this call or its process, and so tells others that the cycle has.
        let worker = WorkerId::new(RandomState::new().hash_one(std::process::id()));
        let _presence = store.try_lock(worker.as_str()).await?;
        let mut dead = None;
        let (seq, settings, card) = loop {
            match self.start_cycle(&by, &project, trigger, &worker, dead).await? {
                Start::Started(seq, settings, card) => break (seq, settings, card),
                Start::Repeated => {
                    return Ok(Cycled { ran: false, project: self.project(project).await? });
                }
                Start::Busy(other) => match store.try_lock(other.as_str()).await? {
                    Lock::Acquired(_) => dead = Some(other),
                    Lock::Held | Lock::Unsupported => {
                        return Err(
                            refusal!(NotReady, "a cycle of {project} is already running").into()
                        );
                    }
                },
            }
        };
        let cycle = Cycle { reader: self, runner: checker(&card), by, project, seq, settings };
        for check in &cycle.settings.checks {
            let reading = cycle.measure(check).await?;
            // It shares a sync with the next record, which cannot be made without it.
            let ended = CheckEnded { project: cycle.project.clone(), cycle: seq, reading };
            journal.post(Actor::Kernel, ended);
        }
        let project =
            journal.submit(cycle.by, EndCycle { project: cycle.project, cycle: seq }).await?;
        Ok(Cycled { ran: true, project })
    }

    async fn start_cycle(
        &self,
        by: &Actor,
        project: &ResourceId,
        trigger: Option<&str>,
        worker: &WorkerId,
        dead: Option<WorkerId>,
    ) -> Result<Start, Error> {
        let (by, project, worker) = (by.clone(), project.clone(), worker.clone());
        match trigger.map(str::to_owned) {
            None => {
                self.journal()
                    .submit(by, StartCycle::<false> { project, trigger: None, worker, dead })
                    .await
            }
            trigger => {
                self.journal()
                    .submit(by, StartCycle::<true> { project, trigger, worker, dead })
                    .await
            }
        }
    }
}

impl Cycle<'_> {
    async fn measure(&self, check: &Check) -> Result<Reading, Error> {
        let (shared, timeout) = (&self.reader.0, self.settings.timeout);
        let unmeasured = |outcome, reason: &str| Reading {
            name: check.name().to_owned(),
            command: check.command().to_owned(),
            severe: check.is_severe(),
            outcome,
            exit_code: None,
            reason: Some(remark(reason)),
            evidence: String::new(),
        };
        let request = Request::new("exec", self.project.as_str())
            .param("program", check.program())
            .param("args", check.args())
            .param("timeout", timeout.as_duration().as_secs_f64());
        let runner = match &self.runner {
            Ok(runner) => runner,
            Err(reason) => return Ok(unmeasured(CheckOutcome::CouldNotRun, reason)),
        };
        let resolution = match guarded(runner.resolve(&request)).await.and_then(|it| it) {
            Ok(resolution) => resolution,
            Err(reason) => return Ok(unmeasured(CheckOutcome::CouldNotRun, &reason)),
        };
        let ask = Ask::new(Arc::new(request), Ok(resolution), false);
        let asked = AskCheck { project: self.project.clone(), cycle: self.seq, ask: ask.clone() };
        let permit = match shared.journal.submit(self.by.clone(), asked).await? {
            Ok(terms) => Permit::for_check(shared.clone(), ask, terms),
            Err(reason) => return Ok(unmeasured(CheckOutcome::NotAllowed, &reason)),
        };

        let clock = &shared.journal.inner.clock;
        let late = clock.sleep(timeout.as_duration() + OVERTIME);
        let (run, stopped) = (pin!(guarded(runner.run(&permit))), pin!(self.stopped()));
        let overdue = format!("it was still running after {timeout}");
        let mut outcome = match select(run, select(stopped, late)).await {
            Either::Left((ran, _)) => ran.unwrap_or_else(|panic| Err(ActError::Unknown(panic))),
            Either::Right((Either::Left((error, _)), _)) => return Err(error),
            Either::Right(_) => return Ok(unmeasured(CheckOutcome::TimedOut, &overdue)),
        };
        permit.withhold_credentials(&mut outcome);
        let output = match outcome {
            Ok(output) => output,
            Err(ActError::Denied(why) | ActError::Failed(why) | ActError::Unknown(why)) => {
                return Ok(unmeasured(CheckOutcome::CouldNotRun, &why));
            }
        };
        let (exit_code, signal) = (output["exit_code"].as_i64(), &output["signal"]);
        let (outcome, reason) = match exit_code {
            _ if output["ending"] == "timed_out" => (CheckOutcome::TimedOut, Some(overdue)),
            Some(0) => (CheckOutcome::Passed, None),
            Some(_) => (CheckOutcome::Failed, None),
            None if signal.is_null() => {
                (CheckOutcome::CouldNotRun, Some("its runner gave no exit status".to_owned()))
            }
            None => {
                (CheckOutcome::Failed, Some(remark(&format!("it was ended by signal {signal}"))))
            }
        };
        let evidence = evidence(&output, self.settings.evidence_chars as usize);
        let exit_code = exit_code.filter(|_| outcome.is_measured());
        Ok(Reading { exit_code, reason, evidence, ..unmeasured(outcome, "") })
    }

    /// Completes, with the reason, when the cycle may not go on.
    async fn stopped(&self) -> Error {
        let journal = self.reader.journal();
        let look = || {
            let (project, seq) = (self.project.clone(), self.seq);
            journal.view(false, move |state: &State, _| {
                state.ensure_cycle_goes_on(&project, seq).err()
            })
        };
        loop {
            journal.inner.clock.sleep(BRIEF).await;
            // A store that is away stops nothing; it may be back before the check ends.
            if let Ok(refusal) = self.reader.watch(look).await {
                return refusal.into();
            }
        }
    }
}

/// At most `limit` characters of both streams. Neither can crowd the other out.
fn evidence(output: &Value, limit: usize) -> String {
    // Masking comes first, since half a secret no longer looks like one.
    let [out, err] =
        ["stdout", "stderr"].map(|it| masked(output[it].as_str().unwrap_or_default().trim()));
    if out.is_empty() || err.is_empty() || limit == 0 {
        return excerpt(&(out + &err), limit);
    }
    let room = limit - 1;
    let out = excerpt(&out, room.saturating_sub(err.chars().count()).max(room / 2));
    format!("{out}\n{}", excerpt(&err, room - out.chars().count()))
}

/// The start and the end of a text that is too long, as a tool's conclusion is at one or the other.
fn excerpt(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit || limit == 0 {
        return text.chars().take(limit).collect();
    }
    let (head, tail) = (limit / 2, (limit - 1) / 2);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}
