//! Why an operation on the journal stopped.

use std::io;
use std::path::Path;

use steward_core::StoreError;

#[derive(Debug)]
pub(crate) enum Fault {
    /// Another process holds a latch. Nothing was done; try again shortly.
    Busy,
    /// The next step may block for long. Nothing was done; try again off the executor.
    Slow,
    Io(io::Error),
    Store(StoreError),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Fault {
    /// What the caller is told when trying again is over.
    pub(crate) fn report(self, journal: &Path) -> StoreError {
        match self {
            Self::Busy | Self::Slow => StoreError::Unavailable(format!(
                "{}: another process keeps the journal locked; if it is stopped, continue or end it",
                journal.display()
            )),
            Self::Io(error) => unavailable(journal, &error),
            Self::Store(error) => error,
        }
    }
}

pub(crate) fn unavailable(path: &Path, error: &io::Error) -> StoreError {
    StoreError::Unavailable(format!("{}: {}", path.display(), error.to_string().to_lowercase()))
}

pub(crate) fn damaged(journal: &Path, line: u64, cause: impl ToString) -> StoreError {
    StoreError::Damaged { place: format!("{}:{line}", journal.display()), cause: cause.to_string() }
}
