//! Waiting until the log may say something new.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::journal::Journal;
use crate::artifacts::Timestamp;
use crate::error::Error;
use crate::sync::unless;

/// The longest that a waiting process goes without looking at its leases and its queue.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(250);

/// Follows the log for one waiter. It keeps its timer between waits, since most end early.
#[derive(Default)]
pub(crate) struct Follower {
    alarm: Option<(Timestamp, BoxFuture<'static, ()>)>,
}

impl Follower {
    /// Waits for `signal`, another process's record, a deadline or the heartbeat, and catches up
    /// if it was not `signal`. Returns whether time was the cause.
    pub(crate) async fn next(
        &mut self,
        journal: &Journal,
        signal: impl Future<Output = ()>,
    ) -> Result<bool, Error> {
        let inner = &journal.inner;
        let (outlook, now) = (inner.outlook(), inner.now());
        let due = outlook.deadline.into_iter().fold(now.saturating_add(HEARTBEAT), Timestamp::min);
        self.alarm.take_if(|(set_for, _)| due < *set_for);
        let (_, alarm) = self.alarm.get_or_insert_with(|| {
            let (clock, span) = (Arc::clone(&inner.clock), due.saturating_duration_since(now));
            (due, async move { clock.sleep(span).await }.boxed())
        });
        let written = async {
            // Whatever made the wait fail will show when the store is next read.
            if inner.store.wait(outlook.revision).await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        // The alarm is polled first, so that a busy log cannot keep it from ringing.
        let mut signalled = false;
        let news = async { signalled = unless(written, signal).await.is_some() };
        let rang = unless(news, alarm).await.is_some();
        if rang {
            self.alarm = None;
        }
        if rang || (!signalled && inner.outlook().revision == outlook.revision) {
            journal.sync().await?;
        }
        Ok(rang)
    }
}
