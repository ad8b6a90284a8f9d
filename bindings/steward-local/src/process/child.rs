//! A running program.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::{ChildStdin, ChildStdout};

use super::output::{Capture, Secrets};
use super::warden::Warden;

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
    pub(super) warden: Warden,
    pub(super) child: tokio::process::Child,
    pub(super) scratch: Option<TempDir>,
    /// What the starter calls itself when it complains. The program never sees it.
    pub(super) starter: String,
    pub(crate) stderr: Capture,
    pub(crate) secrets: Secrets,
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
        let status = self.child.wait().await;
        self.warden.kill();
        status
    }

    /// Kills the program and all that it started.
    pub fn kill(&mut self) {
        self.warden.kill();
        // An unconfined program may have left its group. One that has ended needs no signal.
        self.child.start_kill().ok();
    }

    /// The last 2,000 bytes of its standard error so far, without its credentials.
    pub fn stderr_tail(&self) -> String {
        let text = self.stderr.text().replace(&self.starter, "sh");
        let text = text.trim();
        text[text.ceil_char_boundary(text.len().saturating_sub(2_000))..].to_owned()
    }

    /// Once it has ended: whether the kernel refused to run it at all.
    pub(crate) fn never_ran(&self) -> bool {
        self.stderr.text().contains(&self.starter)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // The folder may be large.
        if let (Some(scratch), Ok(runtime)) =
            (self.scratch.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(move || drop(scratch));
        }
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process").field("id", &self.child.id()).finish_non_exhaustive()
    }
}
