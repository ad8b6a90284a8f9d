//! Appends that failed and may be in the store all the same, such as one whose reply was lost.

use super::job::Job;
use crate::store::{Head, Record, Store, StoreError};

/// Keeps the jobs that are tried again after a failure from taking effect twice.
///
/// They return to the front of the queue in their order, so each failed append held the first so
/// many. All were made after one revision, and whatever follows that in the log settles them all.
#[derive(Default)]
pub(super) struct Doubts {
    after: u64,
    /// The size and the last hash of each append, and how many of the kept jobs it held.
    appends: Vec<(usize, Head, usize)>,
}

impl Doubts {
    pub(super) fn add(&mut self, after: u64, records: &[Record], jobs: &[Box<dyn Job>]) {
        let kept = jobs.iter().filter(|job| job.needs().retry).count();
        if let Some(last) = records.last().filter(|_| kept > 0) {
            self.after = after;
            self.appends.push((records.len(), last.head(), kept));
        }
    }

    /// Drops the jobs that have taken effect, if the log has reached a `revision` that shows it.
    pub(super) async fn settle(
        &mut self,
        store: &dyn Store,
        revision: u64,
        jobs: &mut Vec<Box<dyn Job>>,
    ) -> Result<(), StoreError> {
        let longest = self.appends.iter().map(|(size, ..)| *size).max();
        let Some(longest) = longest.filter(|_| revision > self.after) else { return Ok(()) };
        let found = store.read(self.after, longest).await?;
        let landed = self
            .appends
            .drain(..)
            .filter_map(|(size, head, kept)| (found.get(size - 1)?.head() == head).then_some(kept));
        jobs.drain(..landed.max().unwrap_or(0).min(jobs.len()));
        Ok(())
    }
}
