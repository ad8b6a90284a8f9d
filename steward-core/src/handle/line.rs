//! An attempt's line to the journal, and how it waits on it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::answers::Unsaved;
use super::ordinal::Ordinals;
use super::replay::Replay;
use super::services::Services;
use super::texts::Texts;
use crate::driver::bindings::Shared;
use crate::driver::follow::Follower;
use crate::driver::live::Live;
use crate::engine::work::Resumption;
use crate::engine::{Actor, Command, GiveUp, Park, Resume, Wait};
use crate::error::{Code, Error, Refusal, ensure};

pub(crate) struct Line {
    pub(crate) shared: Arc<Shared>,
    pub(crate) live: Arc<Live>,
    pub(super) ordinals: Ordinals,
    pub(super) replay: Option<Replay>,
    /// `None` if no later attempt will replay this one.
    pub(super) unsaved: Option<Mutex<Unsaved>>,
    pub(super) texts: Texts,
    pub(super) services: Services,
    /// Whether the log has a refusal of this attempt as stale. One is enough.
    pub(super) told: std::sync::atomic::AtomicBool,
}

impl Line {
    pub(crate) fn new(shared: Arc<Shared>, live: Arc<Live>, past: &Resumption) -> Arc<Self> {
        let replay = past.tape.clone().map(Replay::new);
        let unsaved = past.taped.then(|| Unsaved::new(past.changes).into());
        let (ordinals, texts) = (Ordinals::default(), Texts::new(past.taped && past.changes));
        for (request, nth) in past.tape.iter().flat_map(|tape| &tape.skipped) {
            ordinals.take(*request, *nth);
        }
        let (services, told) = (Services::default(), false.into());
        Arc::new(Self { shared, live, ordinals, replay, unsaved, texts, services, told })
    }

    /// Gives a command in the attempt's name.
    pub(crate) async fn submit<C: Command>(&self, command: C) -> Result<C::Reply, Error> {
        let known = self.live.is_over() && self.told.swap(true, Ordering::Relaxed);
        ensure!(!known, StaleAttempt, "attempt {} is over", self.live.number);
        self.noting_outage(self.shared.journal.submit(self.live.actor.clone(), command).await)
    }

    /// Passes on a reply from the store. If that was away, the attempt is not to blame for failing.
    pub(super) fn noting_outage<T>(&self, reply: Result<T, Error>) -> Result<T, Error> {
        if reply.as_ref().is_err_and(|error| error.code() == Code::Unavailable) {
            self.live.outage.store(true, Ordering::Relaxed);
        }
        reply
    }

    /// Records something that has happened. If the store is away, it is recorded when that is back.
    pub(crate) async fn insist<C: Command<Reply = ()>>(
        &self,
        by: Actor,
        command: Arc<C>,
    ) -> Result<(), Refusal> {
        match self.shared.journal.insist(by, command).await {
            Ok(()) | Err(Error::Store(_)) => Ok(()),
            Err(Error::Refused(refusal)) => Err(refusal),
        }
    }

    /// Gives the command that `ask` makes until its wait is over.
    pub(crate) async fn until<T, C: Command<Reply = Wait<T>>>(
        &self,
        ask: Arc<C>,
    ) -> Result<T, Error> {
        let (_call, mut waiter) = (self.live.call(), Waiter::new(self));
        loop {
            let turn = waiter.turn();
            match waiter.submit(ask.clone()).await? {
                Wait::Over(value) => return Ok(waiter.done(value)),
                Wait::Blocked => waiter.wait(turn, true).await?,
                Wait::Queued => waiter.wait(turn, false).await?,
            }
        }
    }
}

impl Drop for Line {
    /// An attempt that nobody can use any more gives its order back.
    fn drop(&mut self) {
        if !self.live.is_over() {
            self.shared.journal.post(self.live.actor.clone(), GiveUp::Released);
        }
        drop(self.live.take_hooks(false));
    }
}

/// One call of an attempt that may have to wait for its order to change.
pub(super) struct Waiter<'a> {
    line: &'a Line,
    follower: Follower,
    waited: bool,
}

/// What a call knew before it asked, so that no change can slip between the reply and the wait.
pub(super) struct Turn<F>(u64, F);

impl<'a> Waiter<'a> {
    pub(super) fn new(line: &'a Line) -> Self {
        Self { line, follower: Follower::default(), waited: false }
    }

    /// Asks, for the first time or again. To wake and find the attempt over is no overreach, and
    /// leaves no refusal on record.
    pub(super) async fn submit<C: Command>(&mut self, command: C) -> Result<C::Reply, Error> {
        let live = &self.line.live;
        ensure!(!(self.waited && live.is_over()), StaleAttempt, "attempt {} is over", live.number);
        self.line.submit(command).await
    }

    pub(super) fn turn(&self) -> Turn<impl Future<Output = ()> + Send + Unpin + use<>> {
        let changed = self.line.live.changed.listen();
        Turn(self.line.live.generation(), changed)
    }

    /// Waits for the order to change. If the call is `blocked` and so are all others, it parks.
    pub(super) async fn wait(
        &mut self,
        turn: Turn<impl Future<Output = ()> + Unpin>,
        blocked: bool,
    ) -> Result<(), Error> {
        let (Turn(generation, mut changed), live, journal) =
            (turn, &self.line.live, &self.line.shared.journal);
        self.waited = true;
        if blocked && live.wait(generation) {
            self.line.submit(Park).await?;
            journal.inner.changed.notify();
        }
        if live.hosted {
            changed.await;
            return Ok(());
        }
        // Nothing else in this process need be following the log.
        while live.generation() == generation {
            self.follower.next(journal, &mut changed).await?;
        }
        Ok(())
    }

    pub(super) fn done<T>(mut self, value: T) -> T {
        self.waited = false;
        value
    }
}

impl Drop for Waiter<'_> {
    /// A wait that was given up must not leave the attempt parked, with its clock stopped.
    fn drop(&mut self) {
        let live = &self.line.live;
        if self.waited && !live.is_over() {
            live.poke();
            self.line.shared.journal.post(live.actor.clone(), Resume);
        }
    }
}
