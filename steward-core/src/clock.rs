//! Where the driver gets the time.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::artifacts::Timestamp;

/// The source of time for a [`Host`](crate::Host).
///
/// # Contract
///
/// [`sleep`](Clock::sleep) ends once that much time has passed. [`now`](Clock::now) may jump: time
/// in the log never goes back, and goes on from where it was.
#[async_trait]
pub trait Clock: Send + Sync + 'static {
    /// The time of day.
    fn now(&self) -> Timestamp;

    /// Waits for `duration`.
    async fn sleep(&self, duration: Duration);
}

/// The machine's clock. It sleeps on a thread of its own, so it works under any executor.
pub(crate) struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    async fn sleep(&self, duration: Duration) {
        futures_timer::Delay::new(duration).await;
    }
}
