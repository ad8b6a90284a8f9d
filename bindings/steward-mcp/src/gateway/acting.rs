//! A client's call on its way through the gate.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Mutex, PoisonError};

use rmcp::model::{InputRequiredResult, ProgressNotificationParam};
use steward_core::artifacts::Id;
use steward_core::{ActError, Acted, Attempt, Done, Error, Request};
use steward_tools::Tools;
use tokio::sync::oneshot;

use super::approvals::Approvals;
use super::briefing::Briefing;
use super::catalogue::{Catalogue, Nature};
use super::handler::Call;
use super::prompt::Prompted;
use super::undelivered::{Earlier, Undelivered};
use crate::McpResource;

pub(super) struct Acting {
    pub(super) attempt: Attempt,
    pub(super) catalogue: Catalogue,
    pub(super) undelivered: Undelivered,
    pub(super) briefing: Option<Briefing>,
    approvals: Approvals,
    /// The one call that waits for each decision. Dropping its sender sends it away.
    waiting: Mutex<HashMap<Id, oneshot::Sender<()>>>,
}

/// The outcome that a call gets.
pub(super) struct Answer {
    pub(super) done: Done,
    /// Whether it is that of the same call, which the client gave up.
    pub(super) undelivered: bool,
    /// Whether it is that, and may no longer tell how things are.
    pub(super) outdated: bool,
}

/// Why a call has no result.
pub(super) enum Stopped {
    Error(ActError),
    /// It waits for the Principal, and this tells the client what to do.
    Waiting(String),
    Asking(InputRequiredResult),
}

impl From<ActError> for Stopped {
    fn from(error: ActError) -> Self {
        Self::Error(error)
    }
}

impl Acting {
    pub(super) fn new(attempt: Attempt, verbs: &Tools, servers: Vec<McpResource>) -> Self {
        Self {
            catalogue: Catalogue::new(verbs, servers),
            undelivered: Undelivered::default(),
            briefing: Briefing::of(attempt.assignment()),
            approvals: Approvals::new(&attempt),
            waiting: Mutex::default(),
            attempt,
        }
    }

    /// The request that an approval is for.
    pub(super) async fn approved(&self, approval: &str) -> Result<Request, Error> {
        match self.undelivered.request_of(approval) {
            Some(request) => Ok(request),
            None => self.attempt.approved(approval).await,
        }
    }

    pub(super) async fn act(
        &self,
        request: Request,
        nature: Nature,
        call: &Call<'_>,
    ) -> Result<Answer, Stopped> {
        let live = |done| Answer { done, undelivered: false, outdated: false };
        let acted = async {
            if nature == Nature::Read {
                let given_up = ActError::Failed("the client gave the call up".into());
                let read =
                    call.context.ct.run_until_cancelled(self.pass(request, call, || ())).await;
                return read.unwrap_or(Err(given_up.into())).map(live);
            }
            // An effect that has begun is seen through, since cutting it short would leave its
            // outcome unknown.
            let mut delivery = self.undelivered.begin(&request, nature, call);
            let answer = match delivery.earlier().await {
                Some(Earlier { done, outdated }) => Answer { done, undelivered: true, outdated },
                None => {
                    delivery.doubt_missed(&self.attempt).await?;
                    let again = request.again || delivery.follows_approved();
                    let waits = || delivery.wait_for_approval();
                    live(self.pass(Request { again, ..request }, call, waits).await?)
                }
            };
            delivery.finish(&answer.done);
            Ok(answer)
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

    /// Calls `waits` if the request has to wait for the Principal.
    async fn pass(
        &self,
        request: Request,
        call: &Call<'_>,
        waits: impl FnOnce(),
    ) -> Result<Done, Stopped> {
        let id = match self.attempt.act_unless(request.clone(), ready(())).await? {
            Acted::Done(done) => return Ok(done),
            Acted::Pending(id) => id,
        };
        waits();
        // A client that timed out may not have said so. The approval must go to the call that it
        // still listens to, which is the latest.
        let (latest, superseded) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.retain(|_, call| !call.is_closed());
            waiting.insert(id.clone(), latest);
        }
        let (mut asking, awaited) = (None, self.approvals.awaited(&id, &request).await);
        let wait = async {
            match call.prompt(Some(&id)).await {
                Prompted::Asking(question) => asking = Some(question),
                Prompted::Dismissed => {}
                Prompted::No if awaited.urgent => {}
                Prompted::Decided | Prompted::No => {
                    call.tell(&awaited.brief).await;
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
            acted = self.attempt.act_unless(request.clone(), async { stopped.await.unwrap_or(()) }) => acted?,
        };
        match (acted, asking) {
            (Acted::Done(done), _) => Ok(done),
            (Acted::Pending(_), Some(question)) => Err(Stopped::Asking(question)),
            (Acted::Pending(last), None) if last == id => Err(Stopped::Waiting(awaited.advice)),
            (Acted::Pending(last), None) => {
                Err(Stopped::Waiting(self.approvals.awaited(&last, &request).await.advice))
            }
        }
    }
}

impl Call<'_> {
    /// Tells a client that follows the call's progress what it waits for.
    async fn tell(&self, message: &str) {
        if let Some(token) = self.context.meta.get_progress_token() {
            let note = ProgressNotificationParam::new(token, 0.0).with_message(message);
            // A client that is gone needs no telling.
            self.context.peer.notify_progress(note).await.ok();
        }
    }
}
