//! How `steward exec` ends: its exit status, and its last words on standard error.

use std::fmt::Display;

use steward_core::{ActError, Done, Host, Pending};
use steward_local::{Ending, Ran};

use crate::commands::orders::NotStarted;
use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, FAINT, Painted};
use crate::secrets::Masked;
use crate::views;

pub const HELP: &str = "\
With neither --as nor --policy, the command can read and change the current project, and has no \
network.

Exit status: the command's own, or 128 plus the signal that killed it; 123 waiting for your \
decision; 124 timed out; 125 steward failed; 126 the command or its changes were denied; 127 the \
program could not start.";

const WAITING: Exit = Exit::Other(123);
const TIMED_OUT: Exit = Exit::Other(124);
pub const FAILED: Exit = Exit::Other(125);
const DENIED: Exit = Exit::Other(126);
const NO_PROGRAM: Exit = Exit::Other(127);

/// How many changes the closing line names.
const NAMED: usize = 3;

/// What became of the command.
pub enum End {
    /// It ran as this action, and its changes are applied.
    Ran(String, Ran),
    Denied(String),
    Failed(ActError),
    Waits(Box<Pending>),
    NotStarted(NotStarted),
    /// Its attempt was ended from elsewhere.
    Cancelled,
    /// This process got the signal with this number.
    Stopped(i32),
}

impl End {
    pub fn of(done: Done) -> Result<Self, Failure> {
        Ok(Self::Ran(done.evidence, serde_json::from_value(done.output).map_err(Failure::failed)?))
    }

    /// The same in a few words, for the record.
    pub fn summary(&self) -> String {
        match self {
            Self::Ran(_, ran) => ran.summary.clone(),
            Self::Denied(reason) => format!("denied: {reason}"),
            Self::Failed(error) => error.to_string(),
            Self::Waits(matter) => format!("{} waits for you", matter.id),
            Self::NotStarted(delay) => delay.reason.clone(),
            Self::Cancelled => {
                "stopped: its order was revoked, interrupted or changed meanwhile".to_owned()
            }
            Self::Stopped(signal) => format!("stopped by signal {signal}"),
        }
    }

    /// Says what the command's own output does not, and gives the exit status.
    pub async fn tell(&self, host: &Host, context: &Context) -> Outcome {
        let exit = match self {
            Self::Ran(action, ran) => return tell_of_run(action, ran, host, context).await,
            Self::Waits(matter) => {
                let (steward, id) = (context.invocation(&host.reader()).await, &matter.id);
                say(format_args!("{id} waits for you: {}", matter.summary));
                say(format_args!("see it in full: {steward} pending"));
                say(format_args!("decide: {}", views::remedy(matter).replace("steward", &steward)));
                say("then run the same command again");
                return Ok(WAITING);
            }
            Self::NotStarted(delay) if delay.waits => WAITING,
            Self::Denied(_) => DENIED,
            Self::Failed(ActError::Failed(why)) if is_about_program(why) => NO_PROGRAM,
            Self::Failed(_) | Self::NotStarted(_) | Self::Cancelled => FAILED,
            Self::Stopped(signal) => killed_by(*signal),
        };
        say(self.summary());
        Ok(exit)
    }
}

async fn tell_of_run(action: &str, ran: &Ran, host: &Host, context: &Context) -> Outcome {
    ran.notes.iter().for_each(say);
    let exit = match ran.ending {
        Ending::Exited { exit_code } => u8::try_from(exit_code).map_or(FAILED, Exit::Other),
        Ending::Killed { signal } => killed_by(signal),
        Ending::TimedOut => {
            say(&ran.summary);
            TIMED_OUT
        }
    };
    if ran.changed > 0 {
        let mut named = Vec::from_iter(ran.changes.iter().take(NAMED).cloned());
        let more = ran.changed.saturating_sub(named.len() as u64);
        named.extend((more > 0).then(|| format!("{more} more")));
        let mut line = format!("{action}: {}", named.join(", "));
        if !ran.notes.iter().any(|note| note.contains("cannot be undone")) {
            let steward = context.invocation(&host.reader()).await;
            line += &format!(" (`{steward} undo {action}` reverts)");
        }
        say(line);
    }
    Ok(exit)
}

/// Whether a directory's reason for a failure is that the program is missing or cannot be run.
fn is_about_program(reason: &str) -> bool {
    ["cannot start ", "there is no program ", "that can be run"]
        .iter()
        .any(|words| reason.contains(words))
}

fn killed_by(signal: i32) -> Exit {
    u8::try_from(128 + signal).map_or(FAILED, Exit::Other)
}

/// A line that is marked as not being the command's own.
fn say(text: impl Display) {
    output::remark(format_args!("{} {}", Painted(FAINT, "steward:"), Masked(text)));
}
