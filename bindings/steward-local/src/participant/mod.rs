//! A program in any language as a participant.

mod prose;
mod verbs;
mod wire;

use std::time::Duration;

use serde_json::Value;
use steward_core::artifacts::Health;
use steward_core::{Attempt, Failure, Participant, Report, async_trait};

use self::verbs::{Next, Talk};
use self::wire::Wire;
use crate::local::off_executor;
use crate::process::Secrets;
use crate::{Local, Program};

/// The most lines of one attempt that are not actions, steps or checkpoints, which have their own
/// bounds. Each step earns one more, with which to report what it cost.
const MAX_OTHER_LINES: u32 = 20_000;

/// The [`Participant`] that a card's `command` starts, made by [`Local::participant`].
///
/// It speaks JSON Lines on its standard input and output, as `docs/local.md` sets out. Whatever it
/// does wrong fails its own attempt, with the end of its standard error in the reason.
#[derive(Clone, Debug)]
pub struct CommandParticipant {
    local: Local,
    program: Program,
    patience: Duration,
}

impl CommandParticipant {
    pub(crate) fn new(local: Local, program: Program) -> Self {
        Self { local, program, patience: Duration::from_secs(30 * 60) }
    }

    /// Sets how long it may go without a line before it counts as hung, which is 30 minutes unless
    /// its order's deadline comes first. Time in which it waits for a reply is not counted.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    async fn converse(
        &self,
        attempt: Attempt,
        wire: &mut Wire,
        secrets: &Secrets,
    ) -> Result<Report, String> {
        wire.send(attempt.assignment())?;
        let (mut talk, mut allowed) = (Talk::new(attempt), MAX_OTHER_LINES);
        loop {
            let line = wire.receive(self.patience).await?;
            let parsed = serde_json::from_str::<Value>(&line).map_err(|error| error.to_string());
            let (name, verb, mut body) = parsed.and_then(verbs::find).map_err(|why| {
                let line = secrets.strike_quoted(&line);
                let start = &line[..line.floor_char_boundary(120)];
                format!("its line {} is not of the protocol ({why}): {start:?}", wire.lines())
            })?;
            prose::strike(name, &mut body, secrets);
            let next = talk.hear(name, verb, body).await.map_err(|why| {
                let why = secrets.strike_quoted(&why.to_string());
                format!("`{name}` on its line {}: {why}", wire.lines())
            })?;
            let too_many = || format!("it sent over {MAX_OTHER_LINES} lines that are not actions");
            allowed = match next {
                Next::Counted(_) | Next::Finish(_) => allowed + u32::from(name == "begin_step"),
                Next::Reply(_) | Next::Quiet => allowed.checked_sub(1).ok_or_else(too_many)?,
            };
            match next {
                Next::Reply(reply) | Next::Counted(reply) => wire.send(&reply)?,
                Next::Quiet => {}
                Next::Finish(report) => return Ok(report),
            }
        }
    }
}

#[async_trait]
impl Participant for CommandParticipant {
    async fn work(&self, attempt: Attempt) -> Result<Report, Failure> {
        let child = self.local.spawn(self.program.clone()).await?;
        let (secrets, mut wire) = (child.process.secrets.clone(), Wire::new(child));
        let outcome = self.converse(attempt.clone(), &mut wire, &secrets).await;
        let stderr = wire.close().await;
        Ok(outcome.map_err(|why| match stderr.is_empty() {
            true => why,
            false => format!("{why}; its standard error ends: {stderr}"),
        })?)
    }

    async fn probe(&self) -> Health {
        let Self { local, program, .. } = self.clone();
        match off_executor(move || program.find(&local, &local.guard())).await {
            Ok(Ok(_)) => Health::Available,
            Ok(Err(_)) => Health::Unavailable,
            Err(_) => Health::Unknown,
        }
    }
}
