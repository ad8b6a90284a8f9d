//! A running program.

use std::fs::File;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{ChildStdin, ChildStdout};

use super::group::Group;
use super::hints::Bounds;
use super::output::{Capture, Secrets};

/// A program that [`Local::spawn`](crate::Local::spawn) started, and the pipes to it.
#[derive(Debug)]
pub struct Child {
    /// Its standard input.
    pub stdin: ChildStdin,
    /// Its standard output.
    pub stdout: ChildStdout,
    /// Keep this for as long as the program is to live.
    pub process: Process,
}

/// A program and all that it starts. They are killed when this is dropped or the host dies.
pub struct Process {
    pub(super) family: Family,
    pub(crate) stderr: Capture,
    pub(crate) secrets: Secrets,
    /// Where its standard output is to be shown as it comes.
    pub(crate) echo: Option<File>,
    /// `None` if it is not confined.
    pub(super) bounds: Option<Bounds>,
}

/// What holds a program's processes together.
pub(super) enum Family {
    #[cfg(target_os = "linux")]
    Isolated(super::limits::Limited),
    Group(Box<Group>),
}

impl Process {
    /// How long a pipe may stay open after the kill. Only an unconfined program can hold it so.
    pub(crate) const LINGER: Duration = Duration::from_secs(2);

    /// Waits for the program to end, and kills whatever it left behind.
    ///
    /// # Errors
    ///
    /// If the operating system cannot tell how it ended.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.exit().await;
        tokio::time::timeout(Self::LINGER, self.stderr.ended()).await.ok();
        status
    }

    /// The same, without waiting for the last of its standard error.
    pub(crate) async fn exit(&mut self) -> io::Result<ExitStatus> {
        let status = match &mut self.family {
            #[cfg(target_os = "linux")]
            Family::Isolated(it) => it.running.wait().await,
            Family::Group(it) => it.program.wait().await,
        };
        self.kill();
        status
    }

    /// Kills the program and all that it started.
    pub fn kill(&mut self) {
        match &mut self.family {
            #[cfg(target_os = "linux")]
            Family::Isolated(it) => it.running.kill(),
            Family::Group(it) => it.kill(),
        }
    }

    /// The last 2,000 bytes of its standard error so far, without its credentials. If a limit or its
    /// confinement is the likely cause of a failure, the last lines say so.
    pub fn stderr_tail(&self) -> String {
        let mut text = self.stderr.text();
        text = self.starter().map(|starter| text.replace(starter, "sh")).unwrap_or(text);
        text.truncate(text.trim_end().len());
        let hints = self.hints(&text).into_iter().chain(self.overrun());
        text.extend(hints.map(|words| format!("\n{words}")));
        let text = text.trim();
        text[text.ceil_char_boundary(text.len().saturating_sub(2_000))..].to_owned()
    }

    /// Says which of the complaints in its output its confinement explains, and what to change.
    pub(crate) fn hints(&self, output: &str) -> Vec<String> {
        self.bounds.iter().flat_map(|bounds| bounds.hints(output)).collect()
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn has_ended(&self) -> bool {
        matches!(&self.family, Family::Isolated(it) if it.running.has_ended())
    }

    /// Makes an overlay that it sees show what has changed below that.
    #[cfg(target_os = "linux")]
    pub(crate) fn refresh(
        &self,
        network: &steward_sandbox::Network,
        place: &std::path::Path,
    ) -> io::Result<()> {
        match &self.family {
            Family::Isolated(it) => it.running.refresh(network.namespaces(), place),
            Family::Group(_) => Ok(()),
        }
    }

    /// Says which limit it was killed for passing.
    pub(crate) fn overrun(&self) -> Option<String> {
        let (key, limit): (&str, u32) = match &self.family {
            #[cfg(target_os = "linux")]
            Family::Isolated(it) => it.passed.get().copied(),
            Family::Group(_) => None,
        }?;
        Some(format!(
            "it was killed for passing its limit of {limit}; raise `limits.{key}` on the card"
        ))
    }

    /// Once it has ended: whether the kernel refused to run it at all.
    pub(crate) fn never_ran(&self) -> bool {
        self.starter().is_some_and(|starter| self.stderr.text().contains(starter))
    }

    fn starter(&self) -> Option<&str> {
        match &self.family {
            #[cfg(target_os = "linux")]
            Family::Isolated(_) => None,
            Family::Group(it) => Some(&it.starter),
        }
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}
