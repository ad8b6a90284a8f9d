//! Run files, through the handles.

use super::principal::Principal;
use super::reader::Reader;
use crate::{Admission, Error, Pending, RunFile, Setup};

impl Principal {
    /// Admits a run file, whole or not at all. The same file again changes nothing.
    ///
    /// A known id with other content amends the record at once if that only narrows or is harmless.
    /// If it broadens authority, alters what a card runs or reaches, or lowers a safeguard, the whole
    /// file [waits](Admission::waits_for); admit it again once that is approved. What has ended or
    /// is revoked stays as it is, and an intent's words are never rewritten.
    ///
    /// The file's goals stay open. Finished goals that it does not name are closed, oldest first,
    /// while there are more than 20, or several with more than 2,000 orders between them.
    pub async fn admit(
        &self,
        file: impl Into<std::sync::Arc<RunFile>>,
    ) -> Result<Admission, Error> {
        self.command(file.into()).await
    }
}

impl Reader {
    /// The cards as they were registered, with what run files said of their places.
    pub async fn setup(&self) -> Result<Setup, Error> {
        self.journal().view(false, |state, _| state.setup()).await
    }

    /// The revision of the last record, after which [`Store::wait`](crate::Store::wait) finds news.
    pub async fn revision(&self) -> Result<u64, Error> {
        self.journal().view(false, |state, _| state.revision()).await
    }

    /// Waits until a matter is no longer [pending](Self::pending): it is decided, void or expired.
    pub async fn settled(&self, matter: impl AsRef<str>) -> Result<(), Error> {
        let gone = |all: Vec<Pending>| all.iter().all(|it| it.id != *matter.as_ref()).then_some(());
        self.watch(|| async { self.pending().await.map(gone) }).await
    }
}
