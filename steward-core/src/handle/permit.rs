//! The proof that an action is permitted and on record.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use serde_json::value::RawValue;

use super::lease::Lease;
use super::line::Line;
use super::ordinal::Ordinal;
use super::seen::Seen;
use crate::artifacts::{Id, ResourceCard, Timestamp};
use crate::driver::bindings::Shared;
use crate::driver::end_hook::EndHook;
use crate::driver::live::OpenCall;
use crate::engine::gate::{ActionSettled, ApprovedEffects};
use crate::engine::ids::Serial;
use crate::engine::resume::UndoKept;
use crate::engine::text::payload;
use crate::engine::{Actor, Ask, Outcome, Permitted, Settle};
use crate::policy::{Authority, Params, Verdict};
use crate::sync::lock;
use crate::{Code, Error, Repeat, Request, Touch};

/// An action that happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Done {
    /// The reference by which a [`Report`](crate::Report) cites it.
    pub evidence: String,
    /// What it returned.
    pub output: Value,
    /// `None` if it happened just now. Otherwise, why the answer comes from the record.
    pub from_record: Option<FromRecord>,
}

/// Why a call was answered from the record. It prints as a sentence for a model to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FromRecord {
    /// The attempt is replaying, and this is the answer that it got before.
    Replayed,
    /// The effect had already happened, and this is its outcome.
    Repeated,
    /// The Principal says that the effect happened. The output only stands in for the real one.
    Assumed,
    /// The effect had already happened, and its output is gone. The output only stands in for it.
    OutputLost,
}

impl fmt::Display for FromRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Replayed => "This answer is from the record. The call was made before a break, and was not made again.",
            Self::Repeated => "This answer is from the record. This was already done, and was not done again.",
            Self::Assumed => "The Principal says that this was already done. It was not done again, and its real output is not known.",
            Self::OutputLost => "This was already done, and was not done again. Its real output is no longer on record.",
        })
    }
}

/// Why an action is not known to have happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ActError {
    /// The gate said no. The reason names the grant and the rule.
    #[error("denied: {0}")]
    Denied(String),
    /// It did not happen.
    #[error("failed: {0}")]
    Failed(String),
    /// It may have happened. Nothing will repeat it without saying so.
    #[error("outcome unknown: {0}")]
    Unknown(String),
}

impl ActError {
    pub(super) fn undecided(matter: &Id) -> Self {
        Self::Denied(format!("{matter} is not decided"))
    }

    /// The error as the tape keeps it.
    fn kept(&self) -> (Code, String) {
        match self {
            Self::Denied(why) => (Code::Forbidden, why.clone()),
            Self::Failed(why) => (Code::Failed, why.clone()),
            Self::Unknown(why) => (Code::OutcomeUnknown, why.clone()),
        }
    }
}

impl From<Error> for ActError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(it) if it.code == Code::Failed => Self::Failed(it.message),
            Error::Refused(it) if it.code == Code::OutcomeUnknown => Self::Unknown(it.message),
            Error::Refused(refusal) => Self::Denied(refusal.message),
            Error::Store(error) => Self::Failed(error.to_string()),
        }
    }
}

/// Permission to carry out one request, once. It exists only after its record is durable.
///
/// Nothing outside this crate can make, copy or read one in:
///
/// ```compile_fail,E0599
/// fn twice(permit: steward_core::Permit) {
///     let second = permit.clone();
/// }
/// ```
/// ```compile_fail,E0277
/// let forged: steward_core::Permit = serde_json::from_str("{}").unwrap();
/// ```
/// ```compile_fail,E0451
/// fn forge(permit: steward_core::Permit) -> steward_core::Permit {
///     steward_core::Permit { settled: false, ..permit }
/// }
/// ```
///
/// One that is dropped without being [settled](Permit::settle) leaves its outcome unknown, unless
/// it is [atomic](crate::Resolution::atomic) and has had no effect permitted.
#[must_use = "a permit that is not settled leaves its action's outcome unknown"]
pub struct Permit {
    pub(super) shared: Arc<Shared>,
    pub(super) ask: Box<Ask>,
    pub(super) terms: Box<Permitted>,
    pub(super) issued_at: Timestamp,
    /// Each reference on the resource's card, and its secret. Empty unless a runner holds this.
    credentials: Vec<(String, String)>,
    settled: bool,
    /// `None` for a project's check, which its cycle settles.
    attempt: Option<(OpenCall, Arc<Line>)>,
    ordinal: Option<Ordinal>,
    seen: Box<Seen>,
    /// The effects that its approval covers, and what its runner held with them.
    pub(super) approved: Arc<ApprovedEffects>,
    pub(super) held: Option<Value>,
    /// The approval that it asked for by holding its effects. That has settled it.
    pub(super) set_aside: OnceLock<Id>,
    /// How many of its proposals were permitted, or may have been.
    pub(super) proposals: AtomicU32,
    /// What was kept for undoing, and goes on record with the outcome.
    pub(super) unrecorded_undo: Mutex<Option<Arc<RawValue>>>,
    /// For a project's check, what runs when this is dropped.
    hooks: Mutex<Vec<EndHook>>,
}

impl Permit {
    pub(super) fn new(line: Arc<Line>, ask: Ask, terms: Permitted, nth: Option<Ordinal>) -> Self {
        let mut permit =
            Self::issue(line.shared.clone(), Some((line.live.enter(), line)), ask, terms);
        permit.ordinal = nth;
        permit
    }

    pub(super) fn for_check(shared: Arc<Shared>, ask: Ask, terms: Permitted) -> Self {
        let mut permit = Self::issue(shared, None, ask, terms);
        permit.unlock();
        permit
    }

    fn issue(
        shared: Arc<Shared>,
        attempt: Option<(OpenCall, Arc<Line>)>,
        ask: Ask,
        mut terms: Permitted,
    ) -> Self {
        let (issued_at, settled) = (shared.journal.inner.now(), attempt.is_none());
        let seen = Seen::new(terms.expected.take(), terms.unsure, terms.may_rerun);
        let (credentials, ordinal) = (Vec::new(), None);
        Self {
            shared,
            ask: ask.into(),
            terms: terms.into(),
            issued_at,
            credentials,
            settled,
            attempt,
            ordinal,
            seen: seen.into(),
            approved: Arc::default(),
            held: None,
            set_aside: OnceLock::new(),
            proposals: AtomicU32::new(0),
            unrecorded_undo: Mutex::default(),
            hooks: Mutex::default(),
        }
    }

    /// `None` for a project's check.
    pub(super) fn line(&self) -> Option<&Arc<Line>> {
        self.attempt.as_ref().map(|(_, line)| line)
    }

    /// Has the host resolve the references on the card, for the runner that this goes to.
    pub(super) fn unlock(&mut self) {
        let Some((resolve, card)) = self.shared.credentials.as_ref().zip(self.card()) else {
            return;
        };
        let references = card.credential_ref.iter().chain(card.credentials.values());
        self.credentials = references.filter_map(|it| Some((it.clone(), resolve(it)?))).collect();
    }

    /// Refuses a change that would put the mark of a struck credential in place of a file's text.
    pub(super) fn ensure_nothing_withheld(&self) -> Result<(), ActError> {
        let marked = || self.request().params.values().any(has_withheld);
        if !self.credentials.is_empty() && self.ask.is_file_change() && marked() {
            return Err(ActError::Failed(format!(
                "nothing was written: {WITHHELD} stands for a credential of this resource that was \
                 struck from its output, and writing it would lose the real text"
            )));
        }
        Ok(())
    }

    /// The request, as it was made.
    pub fn request(&self) -> &Request {
        self.ask.request()
    }

    /// The parameters that the rules saw.
    pub fn params(&self) -> &Params {
        self.ask.params()
    }

    /// The grants that it was issued under, within the bounds of the resource's project. An order's
    /// permits have the [same](Authority::is) one until the policy, a grant or that project changes.
    pub fn authority(&self) -> &Authority {
        &self.terms.authority
    }

    /// 32 hexadecimal digits that are the same for every attempt at its order, in any process, and
    /// differ for any other order or log. A project's checks share one.
    pub fn scope(&self) -> String {
        format!("{:.32}", self.terms.scope)
    }

    /// Calls `f` once, when this permit's attempt is over in this process, or at once if it is. The
    /// argument says whether the order has ended too. For a project's check, `f` is called with
    /// `false` when the permit is dropped.
    ///
    /// `f` must be quick, and must not hold the attempt or a [`Lease`].
    pub fn on_end(&self, f: impl FnOnce(bool) + Send + 'static) {
        match self.line() {
            Some(line) => line.live.on_end(EndHook::new(f)),
            None => lock(&self.hooks).push(EndHook::new(f)),
        }
    }

    /// What was judged, and so all that may be touched.
    pub fn touches(&self) -> &[Touch] {
        &self.ask.resolution().touches
    }

    /// The card of the resource that it is for.
    pub fn card(&self) -> Option<&ResourceCard> {
        self.terms.cards.first().map(|card| &**card)
    }

    /// A key to hand to a service that can drop repeats. It is the same for every attempt at this
    /// effect and for no other. An action that changes nothing has none.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.terms.idempotency_key.as_deref()
    }

    /// The versions in which the order has seen what this touches.
    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    /// The hold that its attempt has on its order.
    pub fn lease(&self) -> Lease {
        Lease(self.line().cloned())
    }

    /// Whether this may have to be [undone](crate::Runner::undo). That is so for every local change,
    /// and for the files that a command changes, except in a project's check.
    pub fn may_be_undone(&self) -> bool {
        self.terms.undoable
    }

    /// Whether its participant's card says `resume: replay`, so that this is undone unasked before
    /// that starts afresh.
    pub fn is_undone_on_restart(&self) -> bool {
        self.terms.undone_on_restart
    }

    /// Records what [`Runner::undo`](crate::Runner::undo) needs to take this change back, in place of
    /// anything that was given before. Call it before the change if that is known by then.
    ///
    /// For a participant whose card says `resume: replay`, it is durable when this returns. For any
    /// other it shares the sync of the outcome, so a crash before that loses it.
    pub async fn keep_for_undo(&self, kept: &Value) -> Result<(), ActError> {
        let Some(value) = payload(kept).filter(|_| self.terms.undoable) else { return Ok(()) };
        if !self.terms.undone_on_restart {
            *lock(&self.unrecorded_undo) = Some(value);
            return Ok(());
        }
        let kept = UndoKept { action: self.terms.id.clone(), value: Some(value) };
        let recorded = self.shared.journal.submit(Actor::Kernel, kept).await;
        recorded.map_err(|error| ActError::Failed(error.to_string()))
    }

    /// Queues what was kept for undoing, ahead of the outcome.
    fn post_undo(&self) {
        if let Some(value) = lock(&self.unrecorded_undo).take() {
            let kept = UndoKept { action: self.terms.id.clone(), value: Some(value) };
            self.shared.journal.post(Actor::Kernel, kept);
        }
    }

    /// The secret behind a reference on the resource's card. Only a runner is ever given one.
    pub fn credential(&self, reference: &str) -> Option<&str> {
        self.credentials
            .iter()
            .find(|(known, _)| known == reference)
            .map(|(_, secret)| secret.as_str())
    }

    /// What the same grants say of something else, so that a listing can leave out what is denied.
    /// This permits nothing.
    pub fn verdict(&self, action: &str, resource: &str) -> Verdict {
        self.terms.authority.check(action, resource, self.params(), self.issued_at).verdict()
    }

    pub(super) fn withhold_credentials_in(&self, value: &mut Value) {
        let secrets = self.credentials.iter().filter(|(_, secret)| !secret.is_empty());
        secrets.for_each(|(_, secret)| withhold(value, secret));
    }

    pub(super) fn withhold_credentials(&self, outcome: &mut Result<Value, ActError>) {
        for (_, secret) in self.credentials.iter().filter(|(_, secret)| !secret.is_empty()) {
            match outcome {
                Ok(output) => withhold(output, secret),
                Err(ActError::Denied(why) | ActError::Failed(why) | ActError::Unknown(why)) => {
                    *why = why.replace(secret, WITHHELD);
                }
            }
        }
    }

    /// The same as a function that can go to another thread. If it allows an
    /// [`unlisted`](Touch::unlisted) touch, it allows all below that, so a walk can stop there.
    pub fn verdicts(&self) -> impl Fn(&Touch) -> Verdict + Send + Sync + use<> {
        let (authority, params, at) =
            (self.terms.authority.clone(), self.params().clone(), self.issued_at);
        move |Touch { action, resource, unlisted }| match unlisted {
            true => authority.check_unlisted(action, resource, &params, at).verdict(),
            false => authority.check(action, resource, &params, at).verdict(),
        }
    }

    /// Records what became of the action, and hands the outcome back with its evidence.
    pub async fn settle(mut self, mut outcome: Result<Value, ActError>) -> Result<Done, ActError> {
        if let Some(approval) = self.set_aside.get() {
            return Err(ActError::undecided(approval));
        }
        self.withhold_credentials(&mut outcome);
        if let Err(ActError::Unknown(why)) = &mut outcome
            && self.ask.resolution().atomic
            && self.proposals.load(Relaxed) == 0
        {
            outcome = Err(ActError::Failed(std::mem::take(why)));
        }
        let read_only = self.ask.resolution().repeat == Repeat::ReadOnly;
        let ((versions, conflict), id) = (self.seen.take(), self.terms.id.clone());
        if let (Err(ActError::Failed(why)), true) = (&outcome, self.terms.unsure) {
            outcome = Err(ActError::Unknown(format!("an earlier try may have been made; {why}")));
        }
        let mut settle = match &outcome {
            // The output of a read is only for replay.
            Ok(_) if read_only => ActionSettled::done(id, &Value::Null),
            Ok(output) => ActionSettled::done(id, output),
            Err(ActError::Unknown(why)) if !read_only => {
                ActionSettled::new(id, Outcome::unknown(why))
            }
            Err(ActError::Denied(why) | ActError::Failed(why) | ActError::Unknown(why)) => {
                ActionSettled::new(id, Outcome::failed(why))
            }
        };
        (settle.versions, settle.conflict) = (versions, conflict);
        settle.appended = self.seen.has_appended();
        if let Some((_, line)) = &self.attempt {
            line.texts.note(self.request(), outcome.as_ref().ok());
        }
        self.settled = true;
        if matches!(outcome, Ok(_) | Err(ActError::Unknown(_))) {
            self.post_undo();
        }
        if read_only {
            // Losing this in a crash loses nothing, so it shares the next sync, ahead of any result.
            self.shared.journal.post(Actor::Kernel, settle);
        } else if let Some((_, line)) = &self.attempt {
            // A refusal means that the Principal or a runner has said what happened already.
            line.insist(Actor::Kernel, Arc::new(settle)).await.ok();
        }
        self.ordinal.take_if(|_| outcome.is_ok()).into_iter().for_each(Ordinal::keep);
        let evidence = self.terms.id.to_string();
        if let Some((_, line)) = self.attempt.as_ref().filter(|_| !self.ask.is_by_host())
            && (read_only || outcome.is_err())
        {
            let (call, action) =
                (|| self.request().fingerprint(), Serial::Action.revision(&evidence));
            if !read_only && matches!(outcome, Err(ActError::Unknown(_))) {
                lock(&line.live.unsure).insert(call());
            }
            line.keep(call, action, false, outcome.as_ref().map_err(ActError::kept));
        }
        outcome.map(|output| Done { evidence, output, from_record: None })
    }
}

const WITHHELD: &str = "[credential]";

fn has_withheld(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(WITHHELD),
        Value::Array(items) => items.iter().any(has_withheld),
        Value::Object(members) => members.values().any(has_withheld),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn withhold(value: &mut Value, secret: &str) {
    match value {
        Value::String(text) if text.contains(secret) => *text = text.replace(secret, WITHHELD),
        Value::Array(items) => items.iter_mut().for_each(|item| withhold(item, secret)),
        Value::Object(members) => {
            let clean = |(name, mut value): (String, Value)| {
                withhold(&mut value, secret);
                (name.replace(secret, WITHHELD), value)
            };
            *members = std::mem::take(members).into_iter().map(clean).collect();
        }
        Value::String(_) | Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.settled || self.set_aside.get().is_some() {
            return;
        }
        self.post_undo();
        let why = "its permit was dropped before it was settled";
        let read_only = self.ask.resolution().repeat == Repeat::ReadOnly;
        let outcome = if read_only { Outcome::failed(why) } else { Outcome::unknown(why) };
        self.shared.journal.post(Actor::Kernel, Settle { action: self.terms.id.clone(), outcome });
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("id", &self.terms.id).finish_non_exhaustive()
    }
}
