//! Starting again the background programs whose start was only replayed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::gate::{Gate, Passage, run};
use super::ruling::Mode;
use crate::artifacts::Id;
use crate::sync::lock;
use crate::{Error, Request};

/// The services that an attempt takes to be running, although they ended with an earlier one.
#[derive(Default)]
pub(super) struct Services {
    /// Each request with the action that first carried it out, oldest first.
    stopped: Mutex<VecDeque<(Arc<Request>, u64)>>,
    /// Held while they are started, so that a parallel command does not overtake them.
    starting: futures_util::lock::Mutex<()>,
}

impl Services {
    pub(super) fn note_replayed(&self, request: &Arc<Request>, action: u64) {
        lock(&self.stopped).push_back((request.clone(), action));
    }

    pub(super) fn any_stopped(&self) -> bool {
        !lock(&self.stopped).is_empty()
    }
}

impl Gate {
    /// Starts the stopped services. If `stop` completes while one waits for the Principal, this
    /// returns what it waits for.
    ///
    /// One that is denied or fails is on record as such, and is not tried again. The caller's command
    /// then finds it missing, as it would if the service had crashed.
    pub(super) async fn restart_services(
        &self,
        mut stop: impl Future<Output = ()> + Unpin,
    ) -> Result<Option<Id>, Error> {
        let services = &self.0.services;
        let _starting = services.starting.lock().await;
        loop {
            let next = lock(&services.stopped).front().cloned();
            let Some((request, action)) = next else { return Ok(None) };
            let runner = request.resources.first().and_then(|path| self.0.shared.runner(path));
            let (runner, mode) = (runner.as_deref(), Mode::Restart(action));
            match self.await_ruling(&request, runner, mode, &mut stop).await? {
                Passage::Permit(mut permit) => {
                    let outcome = run(runner, &mut permit).await;
                    if permit.set_aside.get().is_some() {
                        continue;
                    }
                    permit.settle(outcome).await.ok();
                }
                Passage::Pending(id) => return Ok(Some(id)),
                Passage::AlreadyDone(_) | Passage::Denied(_) => {}
            }
            lock(&services.stopped).pop_front();
        }
    }
}
