//! The trusted program around a relationship.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use futures_util::future::{BoxFuture, Either, join_all, select};

use super::attempt::Attempt;
use super::principal::Principal;
use super::reader::Reader;
use super::steward::Steward;
use crate::artifacts::{ParticipantCard, ParticipantId, ResourceCard, ResourceId};
use crate::clock::{Clock, SystemClock};
use crate::conversation::Memory;
use crate::debug::debug;
use crate::driver::bindings::{Credentials, Shared};
use crate::driver::crew::Crew;
use crate::driver::journal::Journal;
use crate::driver::task::{Spawner, Tasks};
use crate::engine::GiveUp;
use crate::sync::{lock, unless};
use crate::{Digest, Error, Participant, Runner, Store};

/// Opens a relationship's store, hands out its handles, and runs its participants.
///
/// The host is trusted: whoever has it has the Principal's handle. Any number of hosts, in any
/// number of processes, can share one store. It needs no particular async runtime and spawns
/// nothing; handles work at any time, and orders run while [`run`](Host::run) is awaited.
pub struct Host {
    shared: Arc<Shared>,
    tasks: futures_util::lock::Mutex<Tasks>,
}

debug!(Host);

/// Sets up a [`Host`] that needs more than a store.
#[must_use]
pub struct HostBuilder {
    store: Box<dyn Store>,
    clock: Arc<dyn Clock>,
    spawner: Option<Box<Spawner>>,
    credentials: Option<Box<Credentials>>,
    memory: Option<Box<dyn Memory>>,
    capacity: Option<usize>,
}

debug!(HostBuilder);

impl HostBuilder {
    /// Uses this clock and not the machine's.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// Runs each attempt as a task of its own, such as `|task| drop(tokio::spawn(task))`. Without
    /// one, attempts take turns inside [`Host::run`]: enough for those that mostly wait, but one
    /// that computes or blocks holds up the rest.
    pub fn spawner(
        mut self,
        spawn: impl Fn(BoxFuture<'static, ()>) + Send + Sync + 'static,
    ) -> Self {
        self.spawner = Some(Box::new(spawn));
        self
    }

    /// Starts no order while this many run here, which leaves the rest of the relationship's
    /// `max_parallel` to other hosts. Without it, the first host takes every order that it can.
    pub fn capacity(mut self, attempts: NonZeroUsize) -> Self {
        self.capacity = Some(attempts.get());
        self
    }

    /// Resolves the credential references on resources' cards. A secret goes to the resource's
    /// runner alone, through [`Permit::credential`](crate::Permit::credential), and is struck from
    /// whatever that returns.
    pub fn credentials(
        mut self,
        resolve: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.credentials = Some(Box::new(resolve));
        self
    }

    /// Attaches a [`Memory`]. Without one, each context says that there is none.
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.memory = Some(Box::new(memory));
        self
    }

    /// Reads the store. This adds no record.
    pub async fn open(self) -> Result<Host, Error> {
        let (crew, launched) = Crew::new(self.capacity);
        let shared = Shared {
            journal: Journal::open(self.store, self.clock, crew).await?,
            participants: Mutex::default(),
            runners: Mutex::default(),
            checker: Mutex::default(),
            credentials: self.credentials,
            memory: self.memory,
            watch: Default::default(),
        };
        let tasks = Tasks { launched, running: Default::default(), spawner: self.spawner };
        Ok(Host { shared: Arc::new(shared), tasks: tasks.into() })
    }
}

impl Host {
    /// Reads a store, empty or not. This adds no record.
    pub async fn open(store: impl Store) -> Result<Self, Error> {
        Self::builder(store).open().await
    }

    /// The same, with a clock, a spawner or credentials to set first.
    pub fn builder(store: impl Store) -> HostBuilder {
        HostBuilder {
            store: Box::new(store),
            clock: Arc::new(SystemClock),
            spawner: None,
            credentials: None,
            memory: None,
            capacity: None,
        }
    }

    /// The Principal's handle.
    pub fn principal(&self) -> Principal {
        Principal(self.reader())
    }

    /// The handle of the Steward who was in office when this host was opened, or whom its
    /// Principal handle has appointed since.
    pub fn steward(&self) -> Steward {
        Steward { reader: self.reader(), term: self.shared.journal.inner.crew.term() }
    }

    /// A handle that can only look.
    pub fn reader(&self) -> Reader {
        Reader(self.shared.clone())
    }

    /// Registers a participant's card in the Principal's name, and runs its orders here.
    pub async fn add_participant(
        &self,
        card: ParticipantCard,
        participant: impl Participant,
    ) -> Result<(), Error> {
        let id = card.participant_id.clone();
        self.principal().register(card).await?;
        self.attach_participant(id, participant);
        Ok(())
    }

    /// Registers a resource's card in the Principal's name, and operates it here.
    pub async fn add_resource(&self, card: ResourceCard, runner: impl Runner) -> Result<(), Error> {
        let id = card.resource_id.clone();
        self.principal().register(card).await?;
        self.attach_runner(id, runner);
        Ok(())
    }

    /// Runs here the orders of a participant whose card is registered elsewhere.
    pub fn attach_participant(&self, id: ParticipantId, participant: impl Participant) {
        lock(&self.shared.participants).insert(id, Arc::new(participant));
    }

    /// Operates here a resource whose card is registered elsewhere.
    pub fn attach_runner(&self, id: ResourceId, runner: impl Runner) {
        lock(&self.shared.runners).insert(id, Arc::new(runner));
    }

    /// Starts an attempt at an order, once it can start, for a participant that the caller drives
    /// itself, such as a client on a connection. End it with [`Attempt::report`]. It never
    /// replays: after a break, its [`Assignment`](crate::Assignment) says what was done.
    pub async fn begin(&self, order: impl AsRef<str>) -> Result<Attempt, Error> {
        Attempt::begin(&self.shared, self.shared.journal.inner.crew.actor(), order.as_ref()).await
    }

    /// Records the end of each attempt that was at work in a process which the store's locks show
    /// to be dead, so that the digest tells of the crash and of every outcome that it left unknown.
    /// It starts nothing. [`run`](Host::run) does this itself; it is for a host that only looks.
    pub async fn notice_crashes(&self) -> Result<(), Error> {
        self.shared.notice_crashes().await
    }

    /// After [`notice_crashes`](Host::notice_crashes), has the runners finish or drop the changes of
    /// each [atomic](crate::Resolution::atomic) action that was being applied, and records which.
    /// Returns `false` if one of those has no runner attached. [`run`](Host::run) does this itself.
    pub async fn finish_commands(&self) -> Result<bool, Error> {
        self.shared.finish_commands().await
    }

    /// Works until nothing more can happen without the Principal, and returns the digest.
    ///
    /// It first takes up whatever a dead process left unfinished. An attempt that waits for a
    /// decision stays parked in this host, and goes on from there at the next call.
    pub async fn run(&self) -> Result<Digest, Error> {
        self.work(true).await?;
        self.reader().digest().await
    }

    /// Works, and waits for more work, until `until` completes. That is typically the Steward's or
    /// the Principal's own program. A store that is unavailable is waited for.
    pub async fn run_until<T>(&self, until: impl Future<Output = T>) -> Result<T, Error> {
        match select(std::pin::pin!(until), std::pin::pin!(self.work(false))).await {
            Either::Left((output, _)) => Ok(output),
            Either::Right((stopped, until)) => match stopped {
                Ok(()) => Ok(until.await),
                Err(error) => Err(error),
            },
        }
    }

    async fn work(&self, until_idle: bool) -> Result<(), Error> {
        let mut tasks = self.tasks.lock().await;
        let ended = unless(tasks.drive(&self.shared), self.shared.supervise(until_idle)).await;
        // Attempts that were cancelled last must not be left holding their programs and permits.
        futures_util::FutureExt::now_or_never(tasks.drive(&self.shared));
        ended.unwrap_or(Ok(()))
    }

    /// Gives back the orders of this host's attempts, so that another can take them up at once.
    /// Merely dropping a host loses nothing either: it is treated as a crash.
    pub async fn shutdown(self) -> Result<(), Error> {
        let journal = &self.shared.journal;
        let lives = journal.inner.crew.lives();
        // Each is refused only if it is over already.
        join_all(lives.iter().map(|live| journal.submit(live.actor.clone(), GiveUp::Released)))
            .await;
        drop(self.tasks);
        journal.sweep().await
    }
}
