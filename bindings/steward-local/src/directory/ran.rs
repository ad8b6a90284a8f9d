//! What came of a program that was run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

/// The output of `exec`: a program that started, however it ended.
///
/// One that could not start is [`ActError::Failed`](steward_core::ActError::Failed) instead, since
/// then nothing happened.
///
/// ```
/// use steward_local::{Ending, Ran};
///
/// # let output = serde_json::json!({"success": false, "ending": "exited", "exit_code": 3,
/// #     "summary": "", "stdout": "", "stderr": ""});
/// let ran: Ran = serde_json::from_value(output)?;
/// assert_eq!(ran.ending, Ending::Exited { exit_code: 3 });
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ran {
    /// Whether it exited with code 0.
    pub success: bool,
    /// How it ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// The same in words, such as `cargo failed with exit code 101`.
    pub summary: String,
    /// Its standard output: the first and the last 32 KiB.
    pub stdout: String,
    /// Its standard error, bounded likewise.
    pub stderr: String,
    /// The first 20 of its changes to the directory, such as `write repo/a.txt`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// How many changes there are in all. A command that [ran in place](crate::Local::notices) lists none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub changed: u64,
    /// Sentences on what was kept from it or left out, and on what to change about that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub enum Ending {
    /// By itself.
    Exited {
        /// Its exit code.
        exit_code: i32,
    },
    /// By a signal that was not the host's.
    Killed {
        /// The signal's number.
        signal: i32,
    },
    /// It was still running at its `timeout`.
    TimedOut,
}

impl Ending {
    pub(crate) fn of(status: ExitStatus) -> Self {
        let killed = || Self::Killed { signal: status.signal().unwrap_or_default() };
        status.code().map_or_else(killed, |exit_code| Self::Exited { exit_code })
    }
}

impl Ran {
    pub(super) fn new(program: &str, ending: Ending, stdout: String, stderr: String) -> Self {
        let success = ending == Ending::Exited { exit_code: 0 };
        let summary = match ending {
            _ if success => format!("{program} succeeded"),
            Ending::Exited { exit_code } => format!("{program} failed with exit code {exit_code}"),
            Ending::Killed { signal } => format!("{program} failed: signal {signal} killed it"),
            Ending::TimedOut => format!("{program} failed: it timed out, and was killed"),
        };
        Self {
            success,
            ending,
            summary,
            stdout,
            stderr,
            changes: Vec::new(),
            changed: 0,
            notes: Vec::new(),
        }
    }

    /// Stands in for an output that is not on record.
    pub(super) fn stand_in(program: &str, success: bool) -> Self {
        let summary = match success {
            true => format!("{program} is taken to have succeeded; its real output is not known"),
            false => format!("{program} failed; its real output is not known"),
        };
        // A program that reads the exit code finds one that agrees with `success`.
        let ending = Ending::Exited { exit_code: i32::from(!success) };
        Self { summary, ..Self::new(program, ending, String::new(), String::new()) }
    }
}
