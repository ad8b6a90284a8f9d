//! Effects whose result the client never got, because it gave the call up too late to stop them.
//!
//! The gate cannot know this. It has handed the outcome over, and with no break in between it takes
//! the same request for a second effect. So the client's next such call gets that result from here.
//!
//! A client may also time out and say nothing, so a slow call counts as one that it may have given up.
//! If it then asks in other words, the gate is told that the outcome may not have arrived, and its
//! repeat guard takes over.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rmcp::RoleServer;
use rmcp::model::RequestId;
use rmcp::service::RequestContext;
use steward_core::{ActError, Attempt, Done, Request};
use tokio::sync::watch;

use super::catalogue::Nature;
use super::handler::Call;

/// How many results that were sent are kept, in case a cancellation crosses one on its way.
const SENT: usize = 16;
/// The same for the results of slow outward calls.
const SENT_SLOWLY: usize = 1024;

/// Calls that a client makes at once arrive within this time of each other.
const AT_ONCE: Duration = Duration::from_millis(200);
/// After a call that took this long, the very same one may be a retry.
const SLOW: Duration = Duration::from_secs(1);
/// After one that took this long, so may any call of the same tool. Many clients give up at a minute.
const VERY_SLOW: Duration = Duration::from_secs(55);

#[derive(Default)]
pub(super) struct Undelivered(Mutex<Vec<Arc<Effect>>>);

struct Effect {
    request: Request,
    nature: Nature,
    /// The id by which the client had it carried out.
    approval: Option<String>,
    caller: RequestContext<RoleServer>,
    began: Instant,
    took: OnceLock<Duration>,
    needs_approval: AtomicBool,
    cancelled: AtomicBool,
    /// Whether the gate has been told that its result may not have arrived.
    doubted: AtomicBool,
    /// Whether a call for another change came after it.
    overtaken: AtomicBool,
    /// Closed with no value if the call ended without an effect.
    done: watch::Receiver<Option<Done>>,
}

impl Effect {
    fn has_ended(&self) -> bool {
        self.done.borrow().is_some()
    }

    /// Sending a result cancels the caller's token too, so that tells only until then.
    fn is_given_up(&self) -> bool {
        self.cancelled.load(Relaxed) || (self.caller.ct.is_cancelled() && !self.has_ended())
    }

    fn waited(&self) -> Duration {
        self.took.get().copied().unwrap_or_else(|| self.began.elapsed())
    }

    /// Whether a client that makes the very same call may have timed out on this one.
    fn may_have_timed_out(&self) -> bool {
        let enough = match self.nature {
            Nature::Read | Nature::Change | Nature::Outward { keyed: true } => return false,
            // The later call takes the wait over.
            _ if !self.has_ended() && self.needs_approval.load(Relaxed) => return false,
            Nature::Outward { .. } if !self.has_ended() => AT_ONCE,
            Nature::Outward { .. } => SLOW,
            // Commands are often slow, and are run again on purpose after a change.
            Nature::Command if self.overtaken.load(Relaxed) => return false,
            Nature::Command if !self.has_ended() => AT_ONCE,
            Nature::Command => VERY_SLOW,
        };
        self.waited() >= enough
    }

    /// Whether a call is this one again, and so gets its result.
    fn is_retried_by(&self, request: &Request, call: &Call<'_>) -> bool {
        // An approval serves once. A second effect that needs one is the Principal's to tell apart.
        let same_approval = call.approval.is_some() && call.approval == self.approval;
        let timed_out = self.may_have_timed_out() && !self.needs_approval.load(Relaxed);
        self.request == *request
            && (self.is_given_up() || timed_out || (same_approval && self.waited() >= SLOW))
    }

    /// Whether any other request may come of the client's having missed this result.
    fn may_be_missed_by(&self, request: &Request) -> bool {
        let same = (&self.request.resources, &self.request.params)
            == (&request.resources, &request.params);
        // A client that still waited for a slow call would seldom make the next.
        let enough = if self.has_ended() { VERY_SLOW } else { SLOW };
        let unheard = self.nature == Nature::Outward { keyed: false }
            && (self.is_given_up() || self.waited() >= enough)
            && (self.has_ended() || !self.needs_approval.load(Relaxed));
        !self.doubted.load(Relaxed)
            && self.request.action == request.action
            && (unheard || (same && self.may_have_timed_out()))
    }

    /// Its result, once it has ended with one.
    async fn result(&self) -> Option<Done> {
        self.done.clone().wait_for(Option::is_some).await.ok()?.clone()
    }
}

/// What the same call did before it was given up.
pub(super) struct Earlier {
    pub(super) done: Done,
    /// Whether it may no longer tell how things are.
    pub(super) outdated: bool,
}

/// A call that may change something, while it is under way.
pub(super) struct Delivery<'a> {
    list: &'a Undelivered,
    effect: Arc<Effect>,
    done: watch::Sender<Option<Done>>,
    earlier: Option<(Arc<Effect>, bool)>,
    /// The calls whose result its client may have missed.
    missed: Vec<Arc<Effect>>,
}

impl Undelivered {
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Effect>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self, request: &Request, nature: Nature, call: &Call<'_>) -> Delivery<'_> {
        let mut list = self.lock();
        let place = list.iter().position(|it| it.is_retried_by(request, call));
        let earlier = place.map(|place| list.remove(place)).map(|it| {
            let outdated = match nature {
                Nature::Outward { .. } => false,
                Nature::Command => it.overtaken.load(Relaxed) || it.has_ended(),
                Nature::Read | Nature::Change => it.overtaken.load(Relaxed),
            };
            (it, outdated)
        });
        let missed = |it: &&Arc<Effect>| earlier.is_none() && it.may_be_missed_by(request);
        let missed = list.iter().filter(missed).cloned().collect();
        list.iter().for_each(|it| it.overtaken.store(true, Relaxed));
        for (slow, kept) in [(false, SENT), (true, SENT_SLOWLY)] {
            let sent = |it: &Arc<Effect>| {
                it.has_ended() && !it.is_given_up() && it.may_have_timed_out() == slow
            };
            let excess = list.iter().filter(|it| sent(it)).count().saturating_sub(kept);
            list.extract_if(.., |it| sent(it)).take(excess).for_each(drop);
        }

        let (sender, done) = watch::channel(None);
        let effect = Arc::new(Effect {
            request: request.clone(),
            nature,
            approval: call.approval.clone(),
            caller: call.context.clone(),
            // A retry that joins a call under way has its client waiting since the first.
            began: earlier
                .iter()
                .find(|(it, _)| !it.has_ended())
                .map_or_else(Instant::now, |it| it.0.began),
            took: OnceLock::new(),
            needs_approval: false.into(),
            cancelled: false.into(),
            doubted: false.into(),
            overtaken: earlier.as_ref().is_some_and(|(_, outdated)| *outdated).into(),
            done,
        });
        list.push(effect.clone());
        Delivery { list: self, effect, done: sender, earlier, missed }
    }

    /// The client has given a call up, perhaps after its result was sent.
    pub(super) fn cancel(&self, id: &RequestId) {
        if let Some(effect) = self.lock().iter().rfind(|it| it.caller.id == *id) {
            effect.cancelled.store(true, Relaxed);
        }
    }

    /// The request of an approval that a call has used, if the client may have given that call up.
    pub(super) fn request_of(&self, approval: &str) -> Option<Request> {
        let list = self.lock();
        let used = |it: &&Arc<Effect>| {
            it.approval.as_deref() == Some(approval) && (it.is_given_up() || it.waited() >= SLOW)
        };
        list.iter().find(used).map(|it| it.request.clone())
    }
}

impl Delivery<'_> {
    /// What the same call did before it was given up, once that has ended.
    pub(super) async fn earlier(&mut self) -> Option<Earlier> {
        let (effect, outdated) = self.earlier.take()?;
        Some(Earlier { done: effect.result().await?, outdated })
    }

    /// Tells the gate of each result that the client may have missed, once its call has ended.
    pub(super) async fn doubt_missed(&self, attempt: &Attempt) -> Result<(), ActError> {
        for effect in &self.missed {
            if let Some(done) = effect.result().await.filter(|it| it.from_record.is_none()) {
                attempt.doubt_delivery(&done).await?;
            }
            effect.doubted.store(true, Relaxed);
        }
        Ok(())
    }

    /// Whether it may repeat a call that needed approval. The Principal then decides on this one too.
    pub(super) fn follows_approved(&self) -> bool {
        self.missed.iter().any(|it| it.needs_approval.load(Relaxed))
    }

    pub(super) fn wait_for_approval(&self) {
        self.effect.needs_approval.store(true, Relaxed);
    }

    pub(super) fn finish(self, done: &Done) {
        self.effect.cancelled.fetch_or(self.effect.caller.ct.is_cancelled(), Relaxed);
        self.effect.took.get_or_init(|| self.effect.began.elapsed());
        self.done.send_replace(Some(done.clone()));
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        if !self.effect.has_ended() {
            self.list.lock().retain(|it| !Arc::ptr_eq(it, &self.effect));
        }
    }
}
