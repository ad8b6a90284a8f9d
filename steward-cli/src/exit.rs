//! Exit statuses, and the one line that explains a failure.

use std::fmt::Display;
use std::process::ExitCode;

use steward_core::artifacts::{ArtifactError, mask_secrets};
use steward_core::{Code, Error, Plain, StoreError};

use crate::output::{self, BAD, Painted};
use crate::stores::is_connection;

pub const HELP: &str = "Exit status: 0 done or allowed; 1 denied, refused, failed or damaged; \
                        2 bad usage or a bad file; 3 waiting for the Principal.";

/// How a command ends.
pub type Outcome = Result<Exit, Failure>;

/// The exit statuses, on which scripts rely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    Failed,
    BadInput,
    Waiting,
    /// By a signal, as shells count it.
    Stopped,
    /// One of `exec`, which passes its command's status on.
    Other(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::Waiting => 3,
            Exit::Stopped => 130,
            Exit::Other(status) => status,
        })
    }
}

/// Why a command did not do its job.
#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    message: String,
    /// Whether the store is away, and may come back.
    pub outage: bool,
}

impl Failure {
    /// Denied, refused, failed or damaged.
    pub fn failed(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string(), outage: false }
    }

    /// Bad usage or a bad file.
    pub fn bad_input(message: impl Display) -> Self {
        Self { exit: Exit::BadInput, message: message.to_string(), outage: false }
    }

    /// A refusal by an imported copy or a restored backup.
    pub fn needs_takeover(cause: impl Display) -> Self {
        Self::failed(format_args!(
            "{cause}; check what was done since the copy was made, then run `steward takeover`"
        ))
    }

    /// Puts a file, or a place in one, before the cause.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// The same with another exit status.
    pub fn with(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    /// Prints it as one line on standard error.
    pub fn report(self) -> Exit {
        output::remark(format_args!("{} {self}", Painted(BAD, "error:")));
        self.exit
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Plain(masked(&self.message)).fmt(f)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.code() {
            Code::Invalid | Code::Secret | Code::TooLarge => Self::bad_input(error),
            Code::NeedsTakeover => Self::needs_takeover(error),
            Code::Unavailable => Self { outage: true, ..Self::failed(error) },
            _ => Self::failed(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<ArtifactError> for Failure {
    fn from(error: ArtifactError) -> Self {
        Self::bad_input(error)
    }
}

/// Prints help, or a complaint about the arguments. That quotes them, and one may be a store's URL.
pub fn usage(error: clap::Error) -> Outcome {
    if !error.use_stderr() {
        output::print(error.render().ansi().to_string().trim_end())?;
        return Ok(Exit::Done);
    }
    masked(&error.to_string()).lines().for_each(|line| output::remark(Plain(line)));
    Ok(Exit::BadInput)
}

/// `message` without secrets, or a database's address that was given in the place of something else.
fn masked(message: &str) -> String {
    let arguments = std::env::args_os().filter_map(|it| it.into_string().ok());
    let hide = |text: String, address: String| text.replace(&address, "[a database's address]");
    mask_secrets(&arguments.filter(|it| is_connection(it)).fold(message.into(), hide)).into_owned()
}
