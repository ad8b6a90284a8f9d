//! Group commit. Commands queue up; whichever caller gets there first decides them all and appends
//! their records at once, so that concurrent callers share a sync and no task has to be spawned.

use std::mem::take;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::crew::Crew;
use super::doubt::Doubts;
use super::job::{Job, Needs, Steps};
use super::replica::{READING, Replica, WRITING};
use crate::artifacts::Timestamp;
use crate::clock::Clock;
use crate::engine::takeover::MarkImported;
use crate::engine::{Actor, Command, State};
use crate::error::{Error, Refusal};
use crate::store::{Record, Store, StoreError};
use crate::sync::{Signal, lock, yield_now};

pub(crate) struct Journal {
    pub(crate) inner: Arc<Inner>,
    /// The flush under way. Any caller can drive it, so it does not matter which of them leaves.
    flush: Mutex<Option<Shared<BoxFuture<'static, ()>>>>,
}

pub(crate) struct Inner {
    pub(crate) store: Box<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) crew: Crew,
    /// Fires when the log has grown.
    pub(crate) changed: Signal,
    outlook: Mutex<Outlook>,
    queue: Mutex<Vec<Box<dyn Job>>>,
    replica: futures_util::lock::Mutex<Replica>,
    time: Mutex<Time>,
}

/// What the last flush left, for those who wait.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outlook {
    pub(crate) revision: u64,
    pub(crate) deadline: Option<Timestamp>,
    /// How many attempts, of any worker, hold a slot or wait for one.
    pub(crate) busy: usize,
    /// Whether an order that this process hosts waits to be tried again.
    pub(crate) retrying: bool,
}

/// Time that never goes back, and that keeps passing while the clock is behind the log.
#[derive(Default)]
struct Time {
    latest: Timestamp,
    lead: Duration,
}

impl Journal {
    pub(crate) async fn open(
        store: Box<dyn Store>,
        clock: Arc<dyn Clock>,
        crew: Crew,
    ) -> Result<Self, Error> {
        let mut replica = Replica::open(&*store).await?;
        replica.save_if_due(&*store, READING).await;
        replica.touched = Vec::new();
        crew.adopt_term(replica.state.term());
        let inner = Inner {
            store,
            clock,
            crew,
            changed: Signal::default(),
            outlook: Mutex::new(Outlook {
                revision: replica.state.revision(),
                ..Outlook::default()
            }),
            queue: Mutex::default(),
            replica: replica.into(),
            time: Mutex::default(),
        };
        Ok(Self { inner: Arc::new(inner), flush: Mutex::new(None) })
    }

    /// Decides a command, and returns once its records are durable.
    pub(crate) async fn submit<C: Command>(
        &self,
        by: Actor,
        command: C,
    ) -> Result<C::Reply, Error> {
        self.submit_then(by, command, |reply, _| reply).await
    }

    /// The same, with a step that runs before any later command is decided.
    pub(crate) async fn submit_then<C: Command, T: Send + 'static>(
        &self,
        by: Actor,
        command: C,
        then: impl FnOnce(C::Reply, &Crew) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let needs = Needs { fresh_state: false, history: C::READS_HISTORY, retry: false };
        self.call(needs, deciding(by, command), then).await
    }

    /// Like [`submit`](Self::submit), but if the store fails the command stays queued, and goes with
    /// the next flush that succeeds.
    pub(crate) async fn insist<C: Command>(
        &self,
        by: Actor,
        command: C,
    ) -> Result<C::Reply, Error> {
        let needs = Needs { fresh_state: false, history: C::READS_HISTORY, retry: true };
        self.call(needs, deciding(by, command), |reply, _| reply).await
    }

    /// Queues a command that nobody waits for. It goes with the next flush that succeeds.
    pub(crate) fn post<C: Command>(&self, by: Actor, command: C) {
        self.inner.post(by, command);
    }

    /// Reads the state once it has caught up with the store.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        history: bool,
        read: impl Fn(&State, Timestamp) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let run = move |state: &mut State, now, _: &mut Vec<Record>| Ok(read(state, now));
        self.call(Needs { fresh_state: true, history, retry: false }, run, |reply, _| reply).await
    }

    /// Catches up with the store, and writes whatever is queued or due.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        self.view(false, |_, _| ()).await
    }

    /// Puts a snapshot of the state as it is now in place of the last.
    pub(super) async fn save_snapshot(&self) -> Result<(), StoreError> {
        let mut replica = self.inner.replica.lock().await;
        replica.state.rollback();
        replica.save(&*self.inner.store).await
    }

    async fn call<Reply: Send + 'static, T: Send + 'static>(
        &self,
        needs: Needs,
        run: impl FnMut(&mut State, Timestamp, &mut Vec<Record>) -> Result<Reply, Refusal>
        + Send
        + 'static,
        then: impl FnOnce(Reply, &Crew) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (caller, mut reply) = oneshot::channel();
        lock(&self.inner.queue).push(Box::new(Steps {
            needs,
            run,
            then,
            reply: None,
            caller: Some(caller),
        }));
        // Let everything else that is ready join this batch.
        yield_now().await;
        loop {
            match reply.try_recv() {
                Ok(Some(reply)) => return reply,
                Ok(None) => self.flush().await,
                Err(oneshot::Canceled) => {
                    return Err(StoreError::Unavailable("the store panicked".into()).into());
                }
            }
        }
    }

    fn flush(&self) -> Shared<BoxFuture<'static, ()>> {
        let mut flush = lock(&self.flush);
        flush.take_if(|flush| flush.peek().is_some());
        let start = || {
            let flush = std::panic::AssertUnwindSafe(self.inner.clone().flush());
            flush.catch_unwind().map(drop).boxed().shared()
        };
        flush.get_or_insert_with(start).clone()
    }
}

fn deciding<C: Command>(
    by: Actor,
    command: C,
) -> impl FnMut(&mut State, Timestamp, &mut Vec<Record>) -> Result<C::Reply, Refusal> + Send + 'static
{
    move |state, now, records| state.decide(&by, &command, now, records)
}

impl Inner {
    pub(super) fn post<C: Command>(&self, by: Actor, command: C) {
        let needs = Needs { fresh_state: false, history: C::READS_HISTORY, retry: true };
        let (run, then) = (deciding(by, command), |_: C::Reply, _: &Crew| ());
        lock(&self.queue).push(Box::new(Steps { needs, run, then, reply: None, caller: None }));
    }

    pub(crate) fn outlook(&self) -> Outlook {
        *lock(&self.outlook)
    }

    pub(crate) fn has_queued(&self) -> bool {
        !lock(&self.queue).is_empty()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now_after(Timestamp::EPOCH)
    }

    fn now_after(&self, recorded: Timestamp) -> Timestamp {
        // Read under the lock: a reading that another thread overtook would pass for a step back.
        let mut time = lock(&self.time);
        let clock = self.clock.now();
        time.latest = clock.saturating_add(time.lead).max(time.latest).max(recorded);
        time.lead = time.latest.saturating_duration_since(clock);
        time.latest
    }

    async fn flush(self: Arc<Self>) {
        let mut replica = self.replica.lock().await;
        let mut jobs = take(&mut *lock(&self.queue));
        // Taken with the jobs that they count, so that a panic loses both.
        let mut doubts = take(&mut replica.doubts);
        match self.commit(&mut replica, &mut jobs, &mut doubts).await {
            Ok(()) => jobs.into_iter().for_each(|job| job.finish(&self.crew)),
            Err(error) => {
                let kept: Vec<_> = jobs.into_iter().filter_map(|job| job.fail(&error)).collect();
                lock(&self.queue).splice(..0, kept);
                replica.doubts = doubts;
            }
        }
        let touched = take(&mut replica.touched);
        let state = &replica.state;
        let hooks = self.crew.observe(&self, state, touched);
        let now = self.now();
        let outlook = Outlook {
            revision: state.revision(),
            deadline: state.next_deadline(now).filter(|_| self.crew.is_on_duty(state)),
            busy: state.data.active.len() + state.data.queued.len(),
            retrying: self.crew.is_retrying(state),
        };
        let before = std::mem::replace(&mut *lock(&self.outlook), outlook);
        if (before.revision, before.deadline) != (outlook.revision, outlook.deadline) {
            self.changed.notify();
        }
        replica.drop_erased(&*self.store).await;
        replica.save_if_due(&*self.store, WRITING).await;
        drop(replica);
        drop(hooks);
    }

    async fn commit(
        &self,
        replica: &mut Replica,
        jobs: &mut Vec<Box<dyn Job>>,
        doubts: &mut Doubts,
    ) -> Result<(), StoreError> {
        let store = &*self.store;
        // Only a panic in the store leaves anything to undo here.
        if replica.state.revision() != replica.state.committed.revision {
            replica.state.rollback();
        }
        let mut fresh = jobs.iter().any(|job| job.needs().fresh_state);
        if fresh {
            replica.catch_up(store).await?;
        }
        if jobs.iter().any(|job| job.needs().history) {
            replica.load_history(store).await?;
        }
        let (mut records, mut lost) = (Vec::new(), false);
        loop {
            let state = &mut replica.state;
            doubts.settle(store, state.revision(), jobs).await?;
            let (after, now) = (state.revision(), self.now_after(state.data.tip.at));
            // A restored log is a copy from its first change on. Those who only look see it so too.
            if replica.restored_at == Some(after) && !state.data.meta.imported {
                state
                    .decide(&Actor::Principal, &MarkImported { restored: true }, now, &mut records)
                    .ok();
            }
            let marks = records.len();
            jobs.iter_mut().for_each(|job| job.run(state, now, &mut records));
            if marks > 0 && records.len() == marks {
                state.rollback();
                return Ok(());
            }
            let started = self.crew.upkeep(state, now, &mut records);
            if records.is_empty() {
                if lost {
                    // Gives back the turn that the store may be keeping for this retry.
                    store.append(after, &[]).await.ok();
                }
                // Nothing was appended, so nothing has shown that these replies are not stale.
                if fresh || !replica.catch_up(store).await? {
                    return Ok(());
                }
            } else if let Err(error) = store.append(after, &records).await {
                state.rollback();
                if error != StoreError::Conflict {
                    doubts.add(after, &records, jobs);
                    return Err(error);
                }
                lost = true;
                if !replica.catch_up(store).await? {
                    return Err(StoreError::at_record(
                        after,
                        "the store refuses to add to it and has nothing after it",
                    ));
                }
            } else {
                replica.commit();
                self.crew.launch(started);
                return Ok(());
            }
            fresh = true;
            records.clear();
        }
    }
}
