//! Working time, which stands still while everything under an order or goal waits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text::is_default;
use crate::artifacts::{Span, Timestamp};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stopwatch {
    /// How many attempts are at work, and since when there has been one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    busy: Option<(u32, Timestamp)>,
    #[serde(default, skip_serializing_if = "is_default")]
    millis: u64,
}

impl Stopwatch {
    pub(crate) fn start(&mut self, at: Timestamp) {
        self.busy.get_or_insert((0, at)).0 += 1;
    }

    pub(crate) fn stop(&mut self, at: Timestamp) {
        self.busy = match self.busy {
            Some((count @ 2.., since)) => Some((count - 1, since)),
            Some((_, since)) => {
                let span = at.saturating_duration_since(since).as_millis();
                self.millis = self.millis.saturating_add(span.try_into().unwrap_or(u64::MAX));
                None
            }
            None => None,
        };
    }

    /// Whether it has reached a limit, running or not.
    pub(crate) fn is_up(mut self, limit: Option<Span>, now: Timestamp) -> bool {
        self.start(now);
        limit.and_then(|limit| self.due(limit.as_duration())).is_some_and(|due| due <= now)
    }

    /// When it will reach `limit`, if it is running.
    pub(crate) fn due(&self, limit: Duration) -> Option<Timestamp> {
        let (_, since) = self.busy?;
        Some(since.saturating_add(limit.saturating_sub(Duration::from_millis(self.millis))))
    }
}
