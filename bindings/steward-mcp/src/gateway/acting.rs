//! A client's call on its way through the gate.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Mutex, PoisonError};

use rmcp::model::{InputRequiredResult, ProgressNotificationParam};
use steward_core::artifacts::Id;
use steward_core::{ActError, Acted, Attempt, Done, Request};
use steward_tools::Tools;
use tokio::sync::oneshot;

use super::catalogue::Catalogue;
use super::handler::Call;
use super::prompt::Prompted;
use super::undelivered::Undelivered;
use crate::McpResource;

pub(super) struct Acting {
    pub(super) attempt: Attempt,
    pub(super) catalogue: Catalogue,
    undelivered: Undelivered,
    /// The one call that waits for each decision. Dropping its sender sends it away.
    waiting: Mutex<HashMap<Id, oneshot::Sender<()>>>,
}

/// Why a call has no result.
pub(super) enum Stopped {
    Error(ActError),
    Waiting(Id),
    Asking(InputRequiredResult),
}

impl From<ActError> for Stopped {
    fn from(error: ActError) -> Self {
        Self::Error(error)
    }
}

impl Acting {
    pub(super) fn new(attempt: Attempt, verbs: &Tools, servers: Vec<McpResource>) -> Self {
        let catalogue = Catalogue::new(verbs, servers);
        Self { attempt, catalogue, undelivered: Undelivered::default(), waiting: Mutex::default() }
    }

    pub(super) async fn act(
        &self,
        request: Request,
        only_reads: bool,
        call: &Call<'_>,
    ) -> Result<Done, Stopped> {
        let acted = async {
            if only_reads {
                let given_up = ActError::Failed("the client gave the call up".into());
                let read = call.context.ct.run_until_cancelled(self.pass(request, call)).await;
                return read.unwrap_or(Err(given_up.into()));
            }
            // An effect that has begun is seen through, since cutting it short would leave its
            // outcome unknown.
            let mut delivery = self.undelivered.begin(&request, &call.context);
            let done = match delivery.earlier().await {
                Some(done) => done,
                None => self.pass(request, call).await?,
            };
            delivery.finish(&done);
            Ok(done)
        };
        tokio::select! {
            biased;
            acted = acted => acted,
            () = self.over() => Err(ActError::Unknown("the order ended during the call".into()).into()),
        }
    }

    /// Completes if the attempt ends during a slow call. Watching the log would slow a quick one.
    async fn over(&self) {
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        self.attempt.cancelled().await;
    }

    async fn pass(&self, request: Request, call: &Call<'_>) -> Result<Done, Stopped> {
        let id = match self.attempt.act_unless(request.clone(), ready(())).await? {
            Acted::Done(done) => return Ok(done),
            Acted::Pending(id) => id,
        };
        // A client that timed out may not have said so. The approval must go to the call that it
        // still listens to, which is the latest.
        let (latest, superseded) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.retain(|_, call| !call.is_closed());
            waiting.insert(id.clone(), latest);
        }
        let mut asking = None;
        let wait = async {
            match call.prompt(Some(&id)).await {
                Prompted::Asking(question) => asking = Some(question),
                Prompted::Dismissed => {}
                Prompted::Decided | Prompted::No => {
                    call.tell(&id).await;
                    tokio::time::sleep(call.gateway.patience).await;
                }
            }
        };
        // Driven beside the action, so that a decision of the prompt's own is seen through.
        let (stop, stopped) = oneshot::channel::<()>();
        let watch = async {
            tokio::select! {
                () = wait => {}
                _ = superseded => {}
                () = call.context.ct.cancelled() => {}
            }
            drop(stop);
            std::future::pending().await
        };
        let acted = tokio::select! {
            biased;
            never = watch => never,
            acted = self.attempt.act_unless(request, async { stopped.await.unwrap_or(()) }) => acted?,
        };
        match acted {
            Acted::Done(done) => Ok(done),
            Acted::Pending(id) => Err(asking.map_or(Stopped::Waiting(id), Stopped::Asking)),
        }
    }
}

impl Call<'_> {
    /// Tells a client that follows the call's progress what it waits for.
    async fn tell(&self, id: &Id) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let note = ProgressNotificationParam::new(token, 0.0).with_message(waiting_for(id));
            // A client that is gone needs no telling.
            self.context.peer.notify_progress(note).await.ok();
        }
    }
}

pub(super) fn waiting_for(id: &Id) -> String {
    format!("waiting for the Principal to decide {id}; `steward pending` shows it")
}
