//! A clock that moves only when it is told to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures_channel::oneshot;

use crate::Clock;
use crate::artifacts::Timestamp;
use crate::sync::lock;

/// A [`Clock`] for tests, which stands still until it is moved. Clones are the same clock.
///
/// ```
/// # use std::time::Duration;
/// # use steward_core::{Clock, artifacts::Timestamp, testing::ManualClock};
/// use futures::FutureExt;
///
/// let clock = ManualClock::new(Timestamp::EPOCH);
/// let mut nap = clock.sleep(Duration::from_secs(60));
/// assert!(nap.as_mut().now_or_never().is_none());
///
/// clock.advance(Duration::from_secs(20));
/// assert_eq!(clock.next_sleeper(), Some(Duration::from_secs(40)));
/// clock.set(Timestamp::EPOCH);
/// assert!(clock.wake_next());
/// assert!(nap.now_or_never().is_some());
/// assert_eq!(clock.now().to_string(), "1970-01-01T00:00:40Z");
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Dial>>);

#[derive(Debug)]
struct Dial {
    /// The time of day when it was last set, and how much had passed by then.
    set: (Timestamp, Duration),
    passed: Duration,
    /// Dropping a sender ends its sleep.
    sleepers: BTreeMap<Duration, Vec<oneshot::Sender<()>>>,
}

impl ManualClock {
    /// A clock that shows `now`.
    pub fn new(now: Timestamp) -> Self {
        let (passed, sleepers) = (Duration::ZERO, BTreeMap::new());
        Self(Arc::new(Mutex::new(Dial { set: (now, passed), passed, sleepers })))
    }

    /// Lets time pass, and ends every sleep that is then over.
    pub fn advance(&self, duration: Duration) {
        let mut dial = lock(&self.0);
        let passed = dial.passed.saturating_add(duration);
        dial.passed = passed;
        let over: Vec<_> = dial.sleepers.extract_if(..=passed, |_, _| true).collect();
        // A waker may look at the clock.
        drop(dial);
        drop(over);
    }

    /// Makes the time of day jump, forward or back. No time passes, so no sleep ends.
    pub fn set(&self, now: Timestamp) {
        let mut dial = lock(&self.0);
        dial.set = (now, dial.passed);
    }

    /// How long it is until the first sleep ends, if anything sleeps.
    pub fn next_sleeper(&self) -> Option<Duration> {
        let mut dial = lock(&self.0);
        let passed = dial.passed;
        while let Some(first) = dial.sleepers.first_entry() {
            if !first.get().iter().all(oneshot::Sender::is_canceled) {
                return Some(*first.key() - passed);
            }
            first.remove();
        }
        None
    }

    /// Lets time pass until the first sleep ends, and tells whether anything slept.
    pub fn wake_next(&self) -> bool {
        self.next_sleeper().map(|wait| self.advance(wait)).is_some()
    }
}

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        let dial = lock(&self.0);
        dial.set.0.saturating_add(dial.passed - dial.set.1)
    }

    async fn sleep(&self, duration: Duration) {
        if duration.is_zero() {
            return;
        }
        let (sender, over) = oneshot::channel();
        {
            let mut dial = lock(&self.0);
            let end = dial.passed.saturating_add(duration);
            dial.sleepers.entry(end).or_default().push(sender);
        }
        over.await.ok();
    }
}
