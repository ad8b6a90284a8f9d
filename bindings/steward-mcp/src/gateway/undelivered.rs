//! Effects whose result the client never got, because it gave the call up too late to stop them.
//!
//! Such a client calls again. It then gets that result, and neither a second effect nor a second
//! request for approval.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use steward_core::{Done, Request};
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Undelivered(Mutex<Vec<Arc<Effect>>>);

struct Effect {
    request: Request,
    caller: RequestContext<RoleServer>,
    /// Closed with no value if the call ended without an effect.
    done: watch::Receiver<Option<Done>>,
}

/// A call that may change something, while it is under way.
pub(super) struct Delivery<'a> {
    list: &'a Undelivered,
    effect: Arc<Effect>,
    done: watch::Sender<Option<Done>>,
    earlier: Option<Arc<Effect>>,
}

impl Undelivered {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Effect>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(
        &self,
        request: &Request,
        caller: &RequestContext<RoleServer>,
    ) -> Delivery<'_> {
        let (sender, done) = watch::channel(None);
        let effect = Arc::new(Effect { request: request.clone(), caller: caller.clone(), done });
        let mut list = self.lock();
        // Any other change may undo what a call did, so only the very next one can be its retry.
        let given_up: Vec<_> = list.extract_if(.., |it| it.caller.ct.is_cancelled()).collect();
        let earlier = given_up.into_iter().rfind(|it| it.request == *request);
        list.push(effect.clone());
        Delivery { list: self, effect, done: sender, earlier }
    }
}

impl Delivery<'_> {
    /// What the same call did before it was given up, once that has ended.
    pub(super) async fn earlier(&mut self) -> Option<Done> {
        let mut done = self.earlier.take()?.done.clone();
        done.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub(super) fn finish(self, done: &Done) {
        if self.effect.caller.ct.is_cancelled() {
            self.done.send_replace(Some(done.clone()));
        }
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        if self.done.borrow().is_none() {
            self.list.lock().retain(|it| !Arc::ptr_eq(it, &self.effect));
        }
    }
}
