//! The proof that an action is permitted and on record.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::line::Line;
use super::ordinal::Ordinal;
use crate::artifacts::{Id, ResourceCard, Timestamp};
use crate::driver::bindings::Shared;
use crate::driver::live::OpenCall;
use crate::engine::{Actor, Ask, Outcome, Permitted, Settle};
use crate::policy::Verdict;
use crate::{Error, Repeat, Request, Touch};

/// An action that happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Done {
    /// The reference by which a [`Report`](crate::Report) cites it.
    pub evidence: String,
    /// What it returned.
    pub output: Value,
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
}

impl From<Error> for ActError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::Denied(refusal.message),
            Error::Store(error) => Self::Failed(error.to_string()),
        }
    }
}

/// Leave to carry out one request, once. It exists only after its record is durable.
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
/// One that is dropped without being [settled](Permit::settle) leaves its outcome unknown.
#[must_use = "a permit that is not settled leaves its action's outcome unknown"]
pub struct Permit {
    shared: Arc<Shared>,
    ask: Ask,
    terms: Permitted,
    issued_at: Timestamp,
    /// Each reference on the resource's card, and its secret. Empty unless a runner holds this.
    credentials: Vec<(String, String)>,
    settled: bool,
    /// `None` for a project's check, which its cycle settles.
    attempt: Option<(OpenCall, Arc<Line>)>,
    ordinal: Option<Ordinal>,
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
        terms: Permitted,
    ) -> Self {
        let (issued_at, settled) = (shared.journal.inner.now(), attempt.is_none());
        let (credentials, ordinal) = (Vec::new(), None);
        Self { shared, ask, terms, issued_at, credentials, settled, attempt, ordinal }
    }

    /// Has the host resolve the references on the card, for the runner that this goes to.
    pub(super) fn unlock(&mut self) {
        let Some((resolve, card)) = self.shared.credentials.as_ref().zip(self.card()) else {
            return;
        };
        let references = card.credential_ref.iter().chain(card.credentials.values());
        self.credentials = references.filter_map(|it| Some((it.clone(), resolve(it)?))).collect();
    }

    /// The request, as it was made.
    pub fn request(&self) -> &Request {
        self.ask.request()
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
        let params = self.ask.resolution().params.as_ref().unwrap_or(&self.request().params);
        self.terms.authority.check(action, resource, params, self.issued_at).verdict()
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
        let params = self.ask.resolution().params.as_ref().unwrap_or(&self.request().params);
        let (authority, params, at) =
            (self.terms.authority.clone(), params.clone(), self.issued_at);
        move |Touch { action, resource, unlisted }| match unlisted {
            true => authority.check_unlisted(action, resource, &params, at).verdict(),
            false => authority.check(action, resource, &params, at).verdict(),
        }
    }

    /// Records what became of the action, and hands the outcome back with its evidence.
    pub async fn settle(mut self, mut outcome: Result<Value, ActError>) -> Result<Done, ActError> {
        self.withhold_credentials(&mut outcome);
        let read_only = self.ask.resolution().repeat == Repeat::ReadOnly;
        let recorded = match &outcome {
            Ok(_) if read_only => Outcome::done(&Value::Null),
            Ok(output) => Outcome::done(output),
            Err(ActError::Unknown(why)) if !read_only => Outcome::unknown(why),
            Err(ActError::Denied(why) | ActError::Failed(why) | ActError::Unknown(why)) => {
                Outcome::failed(why)
            }
        };
        let settle = Settle { action: self.terms.id.clone(), outcome: recorded };
        self.settled = true;
        if read_only {
            // Losing this in a crash loses nothing, so it shares the next sync, ahead of any result.
            self.shared.journal.post(Actor::Kernel, settle);
        } else if let Some((_, line)) = &self.attempt {
            // A refusal means that the Principal or a runner has said what happened already.
            line.insist(Actor::Kernel, Arc::new(settle)).await.ok();
        }
        self.ordinal.take_if(|_| outcome.is_ok()).into_iter().for_each(Ordinal::keep);
        outcome.map(|output| Done { evidence: self.terms.id.to_string(), output })
    }
}

const WITHHELD: &str = "[credential]";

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
        if self.settled {
            return;
        }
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
