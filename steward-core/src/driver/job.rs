//! What waits in the journal's queue: a command or a view, and who wants its reply.

use futures_channel::oneshot;

use super::crew::Crew;
use crate::artifacts::Timestamp;
use crate::engine::State;
use crate::error::{Error, Refusal};
use crate::store::{Record, StoreError};

/// What a job needs before it can run.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// A view writes nothing, so no conflict would tell it that the state is behind.
    pub(super) fresh_state: bool,
    pub(super) history: bool,
    /// It must be recorded even if the store is away just now.
    pub(super) retry: bool,
}

pub(super) trait Job: Send {
    fn needs(&self) -> Needs;

    /// Runs against a state that may yet be rolled back, so it can be called more than once.
    fn run(&mut self, state: &mut State, now: Timestamp, records: &mut Vec<Record>);

    /// The last run is durable.
    fn finish(self: Box<Self>, crew: &Crew);

    /// The store failed. The caller is told, and a job that needs a retry comes back.
    fn fail(self: Box<Self>, error: &StoreError) -> Option<Box<dyn Job>>;
}

/// A job made of two steps: `run` decides, and `then` acts on the reply once that is durable.
pub(super) struct Steps<Run, Then, Reply, Output> {
    pub(super) needs: Needs,
    pub(super) run: Run,
    pub(super) then: Then,
    pub(super) reply: Option<Result<Reply, Refusal>>,
    pub(super) caller: Option<oneshot::Sender<Result<Output, Error>>>,
}

impl<Run, Then, Reply, Output> Job for Steps<Run, Then, Reply, Output>
where
    Run: FnMut(&mut State, Timestamp, &mut Vec<Record>) -> Result<Reply, Refusal> + Send + 'static,
    Then: FnOnce(Reply, &Crew) -> Output + Send + 'static,
    Reply: Send + 'static,
    Output: Send + 'static,
{
    fn needs(&self) -> Needs {
        self.needs
    }

    fn run(&mut self, state: &mut State, now: Timestamp, records: &mut Vec<Record>) {
        self.reply = Some((self.run)(state, now, records));
    }

    fn finish(self: Box<Self>, crew: &Crew) {
        let Self { then, reply: Some(reply), caller: Some(caller), .. } = *self else { return };
        // A caller who has gone does not need the reply.
        caller.send(reply.map(|reply| then(reply, crew)).map_err(Error::from)).ok();
    }

    fn fail(mut self: Box<Self>, error: &StoreError) -> Option<Box<dyn Job>> {
        if let Some(caller) = self.caller.take() {
            caller.send(Err(error.clone().into())).ok();
        }
        if self.needs.retry { Some(self) } else { None }
    }
}
