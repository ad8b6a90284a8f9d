//! Standard streams that a person is at.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

/// The standard streams for the commands that `exec` runs, given to [`Local::console`](crate::Local::console).
///
/// A terminal is handed to the command as it is, and becomes its controlling terminal if no session
/// has it yet. So pass the far end of a pseudo-terminal of your own, and not the one that you run in.
/// Other output is copied there as it comes, and is recorded as usual.
#[derive(Debug)]
pub struct Console {
    pub(super) input: File,
    pub(super) output: File,
    pub(super) error: File,
}

impl Console {
    /// Standard input, output and error.
    pub fn new(input: OwnedFd, output: OwnedFd, error: OwnedFd) -> Self {
        Self { input: input.into(), output: output.into(), error: error.into() }
    }
}

/// One output stream of a program that is about to start.
pub(super) struct Stream {
    /// The program's end.
    pub written: OwnedFd,
    /// The host's end. It is empty if the program writes to a terminal.
    pub read: OwnedFd,
    /// Where the host copies that to.
    pub echo: Option<File>,
}

impl Stream {
    pub fn new(console: Option<&File>) -> io::Result<Self> {
        let (read, written) = io::pipe()?;
        let mut echo = console.map(File::try_clone).transpose()?;
        let written = echo.take_if(|it| it.is_terminal()).map_or(written.into(), OwnedFd::from);
        Ok(Self { written, read: read.into(), echo })
    }
}
