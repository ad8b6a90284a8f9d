//! Steps and checkpoints, by which a participant that does not repeat itself can be resumed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::answers::as_json;
use super::attempt::Attempt;
use super::line::Line;
use crate::Failure;
use crate::debug::debug;
use crate::driver::live::OpenCall;
use crate::engine::event::MAX_PAYLOAD;
use crate::engine::ids::Fingerprint;
use crate::engine::resume::{CheckpointSaved, Flush};
use crate::engine::text::{MAX_NESTING, is_too_deep, payload};
use crate::error::{Code, Error, ensure, refusal};

/// How many steps and checkpoints one attempt may record.
const MAX_STEPS: u32 = 100_000;

/// The answer to [`Attempt::begin_step`].
#[derive(Debug)]
#[must_use]
pub enum Step {
    /// An earlier attempt took this step, with this result or this error. Do not take it again.
    Recorded(Result<Value, String>),
    /// Take the step, and then finish it.
    Live(OpenStep),
}

/// A step that is being taken. If it is dropped, nothing is recorded.
#[must_use]
pub struct OpenStep {
    line: Arc<Line>,
    call: Fingerprint,
    _open: OpenCall,
}

debug!(OpenStep);

impl OpenStep {
    /// Records the step's result, and returns once that is durable.
    pub async fn finish(self, result: &Value) -> Result<(), Error> {
        let line = &self.line;
        if line.unsaved.is_none() {
            return Ok(());
        }
        let fits = !is_too_deep(result) && as_json(&Ok(result)).is_some();
        ensure!(fits, TooLarge, "{}", too_large("a step's result"));
        line.keep(|| self.call, None, true, Ok(result));
        line.save_answers();
        line.submit(Flush).await
    }

    /// Notes that the step failed. A later attempt is told so again only if this one goes on to
    /// change something; otherwise it takes the step anew.
    pub fn fail(self, reason: &str) {
        self.line.keep(|| self.call, None, false, Err((Code::Failed, reason.to_owned())));
    }
}

fn too_large(what: &str) -> String {
    format!("{what} has at most {MAX_PAYLOAD} bytes and {MAX_NESTING} levels")
}

impl Attempt {
    /// Runs `work` and records its result, so that a later attempt gets that result in its place.
    ///
    /// Use it for whatever would come out differently a second time: a model's answer, the time, a
    /// random id. Steps of one name are told apart by their sequence. `work` makes no call of this
    /// attempt but [`spend`](Attempt::spend), and has no effect that matters, since a crash before
    /// its result is recorded runs it again.
    ///
    /// ```
    /// # use steward_core::{Attempt, Failure, Report, Request};
    /// # async fn ask_model(_: &str) -> Result<String, Failure> { Ok(String::new()) }
    /// async fn writer(attempt: Attempt) -> Result<Report, Failure> {
    ///     let letter = attempt.step("draft", || ask_model("Write the letter.")).await?;
    ///     let sent = attempt.act(Request::new("mail", "smtp").param("body", letter)).await?;
    ///     Ok(Report::completed().evidence(sent.evidence))
    /// }
    /// ```
    pub async fn step<T, F>(&self, name: &str, work: impl FnOnce() -> F) -> Result<T, Failure>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, Failure>>,
    {
        let step = match self.begin_step(name).await? {
            Step::Recorded(result) => return Ok(serde_json::from_value(result?)?),
            Step::Live(step) => step,
        };
        let result = match work().await {
            Ok(result) => serde_json::to_value(result)?,
            Err(failure) => {
                step.fail(&failure.to_string());
                return Err(failure);
            }
        };
        step.finish(&result).await?;
        // The first run gets what every later one will.
        Ok(serde_json::from_value(result)?)
    }

    /// The same in two halves, for a framework that calls back before and after its model.
    pub async fn begin_step(&self, name: &str) -> Result<Step, Error> {
        let (line, call) = (self.line.clone(), Fingerprint::of(&("step", name)));
        if let Some(recorded) = line.replayed(|| call, line.replays_effects_only()).await? {
            return Ok(Step::Recorded(recorded.value().map_err(|(_, reason)| reason)));
        }
        self.count_step()?;
        Ok(Step::Live(OpenStep { _open: line.live.call(), line, call }))
    }

    /// Saves where the work stands, in place of the last checkpoint. Later attempts find it in
    /// [`Assignment::checkpoint`](crate::Assignment::checkpoint), and go on from there. If a local
    /// change came after it, they replay the calls that followed it.
    pub async fn checkpoint(&self, value: &impl Serialize) -> Result<(), Error> {
        let value = serde_json::to_value(value).map_err(|it| refusal!(Invalid, "{it}"))?;
        if self.is_replaying() && self.assignment.checkpoint.as_ref() == Some(&value) {
            return Ok(());
        }
        let value = (!is_too_deep(&value)).then(|| payload(&value)).flatten();
        ensure!(value.is_some(), TooLarge, "{}", too_large("a checkpoint"));
        self.line.replayed(|| Fingerprint::of(&"checkpoint"), false).await?;
        self.count_step()?;
        self.line.submit(CheckpointSaved { value }).await?;
        self.line.drop_answers();
        Ok(())
    }

    fn count_step(&self) -> Result<(), Error> {
        let live = &self.line.live;
        ensure!(!live.is_over(), StaleAttempt, "attempt {} is over", live.number);
        let more = |steps: u32| (steps < MAX_STEPS).then_some(steps + 1);
        let counted = live.steps.fetch_update(Relaxed, Relaxed, more).is_ok();
        ensure!(counted, TooLarge, "an attempt has at most {MAX_STEPS} steps and checkpoints");
        Ok(())
    }
}
