//! What the clones of one store share.

use std::sync::{Arc, Once};

use steward_core::StoreError;
use tokio::sync::{Mutex, watch};

use crate::database::Database;
use crate::failure::Failure;
use crate::listener::Listener;

pub(crate) struct Relationship {
    pub(crate) database: Arc<Database>,
    pub(crate) id: String,
    pub(crate) seen: Arc<Seen>,
    /// Tells this store from the relationship's other writers.
    pub(crate) writer: i64,
    /// How many appends in a row have lost. It is held during an append, so that a relationship
    /// whose row is locked takes one connection and not all.
    pub(crate) losses: Mutex<u32>,
    followed: Once,
}

impl Relationship {
    pub(crate) fn new(database: Arc<Database>, id: String) -> Self {
        let (seen, losses) = (Arc::new(Seen(watch::Sender::new(0))), Mutex::new(0));
        Self { database, id, seen, writer: rand::random(), losses, followed: Once::new() }
    }

    pub(crate) async fn wait(&self, after: u64) {
        self.followed.call_once(|| Listener::follow(&self.database, &self.id, &self.seen));
        // The sender is ours, so it is never gone.
        let _ = self.seen.0.subscribe().wait_for(|revision| *revision > after).await;
    }

    /// Takes note of the last revision that the server gave. `before` is the highest that had been
    /// seen when it was asked, and a restored backup or a lagging standby gives a lower one.
    pub(crate) fn observe(&self, before: u64, last: u64) -> Result<(), Failure> {
        if last < before {
            let cause = format!("the database has lost the records up to {before}");
            return Err(self.damaged(last + 1, cause));
        }
        self.seen.raise(last);
        Ok(())
    }

    pub(crate) fn damaged(&self, revision: u64, cause: impl ToString) -> Failure {
        let place = format!("{}, record {revision} of {}", self.database.settings.name, self.id);
        StoreError::Damaged { place, cause: cause.to_string() }.into()
    }
}

/// The highest revision that is known to be committed.
pub(crate) struct Seen(watch::Sender<u64>);

impl Seen {
    pub(crate) fn revision(&self) -> u64 {
        *self.0.borrow()
    }

    pub(crate) fn raise(&self, revision: u64) {
        self.0.send_if_modified(|seen| std::mem::replace(seen, revision.max(*seen)) < revision);
    }
}

/// A revision as the server's `bigint`. One that does not fit lies beyond any record either way.
pub(crate) fn bigint(revision: u64) -> i64 {
    revision.min(1 << 62).cast_signed()
}
