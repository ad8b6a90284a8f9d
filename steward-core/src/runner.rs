//! The port that operates a managed resource.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::artifacts::{Health, Timestamp};
use crate::{ActError, Call, Lease, Permit, Request, Resolution, Versions};

/// Operates one managed resource: a directory, a server, a shop.
///
/// # Contract
///
/// - [`resolve`](Runner::resolve) changes nothing and names all that the request would really
///   touch, with links and aliases followed. It runs before the gate, so its errors must not tell
///   what is or is not there: a missing file resolves like any other, and fails in `run`.
/// - [`run`](Runner::run) touches only what its [`Permit`] names, even if the resource has changed
///   since. It returns [`ActError::Failed`] only if the effect did not happen, and
///   [`ActError::Unknown`] if it may have.
/// - A future that is dropped stops its work as soon as it can. That is how a revocation or a
///   deadline reaches it, and the action's outcome is then unknown.
/// - If others can change what it reads and writes, it keeps [`Permit::seen`] informed, and gives
///   [`versions`](Runner::versions).
/// - Before a change that is safe to repeat lands, it makes sure of the [`Permit::lease`].
/// - If it learns only by running what a request does, it [proposes](Permit::propose) those effects
///   before they happen. They are then part of what its permit names.
/// - It decides nothing about authority, and keeps credentials out of what it returns.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Works out what a request would really do. An error denies the request, with that reason.
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        Ok(Resolution::literal(request))
    }

    /// Carries out a request that is on record as permitted, and returns its output.
    async fn run(&self, permit: &Permit) -> Result<Value, ActError>;

    /// Finds out whether the resource is usable. It is asked before a high-risk action if the card
    /// is stale (§16.11); while the answer is `Unknown`, the Principal has to approve instead.
    async fn probe(&self) -> Health {
        Health::Unknown
    }

    /// Finds out what became of an action whose outcome was never recorded. Whatever stays unknown
    /// is put to the Principal.
    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        let _ = action;
        Reconciled::Unknown
    }

    /// Gives the present version of each thing that a request depends on, and changes nothing. It is
    /// asked when a request is put to the Principal and again when the approval is used, which
    /// holds only if the two agree. An error denies the request, with that reason.
    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        let _ = request;
        Ok(Versions::new())
    }

    /// Whether one of those things, or a resource of the request, may have changed at this time or
    /// later. It is asked only about an approval in record format 1, which has no versions. If so,
    /// the Principal is asked again.
    async fn changed_since(&self, resource: &str, time: Timestamp) -> bool {
        let _ = (resource, time);
        true
    }

    /// Gives an output of the usual shape for a request that happened and has none on record, as
    /// when the Principal says so. `success` is false for a command that is known to have failed.
    fn stand_in(&self, request: &Request, success: bool) -> Value {
        let _ = (request, success);
        Value::Null
    }

    /// Takes a local change back, from what [`Permit::keep_for_undo`] was given. Doing so twice, or
    /// for a change that never happened, does nothing. If somebody else has changed the same thing
    /// since, it leaves that alone and says so in the error, and the Principal decides.
    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        let _ = (kept, lease);
        Err("its runner cannot undo changes".to_owned())
    }
}

#[async_trait]
impl<R: Runner + ?Sized> Runner for Arc<R> {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        (**self).resolve(request).await
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        (**self).run(permit).await
    }

    async fn probe(&self) -> Health {
        (**self).probe().await
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        (**self).reconcile(action).await
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        (**self).versions(request).await
    }

    async fn changed_since(&self, resource: &str, time: Timestamp) -> bool {
        (**self).changed_since(resource, time).await
    }

    fn stand_in(&self, request: &Request, success: bool) -> Value {
        (**self).stand_in(request, success)
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        (**self).undo(kept, lease).await
    }
}

/// An action that was permitted and may or may not have happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InDoubt {
    /// The request as it was recorded.
    pub request: Arc<Call>,
    /// The [`Permit::idempotency_key`] that it was carried out with.
    pub idempotency_key: String,
    /// The last value on record that was kept for it, by [`Permit::propose`] or
    /// [`Permit::keep_for_undo`].
    pub kept: Option<Value>,
}

/// What a runner found out about an action [`InDoubt`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reconciled {
    /// It happened, with this output.
    Done(Value),
    /// It did not happen. This is believed only once its process can no longer be at it.
    NotDone,
    /// There is no telling.
    Unknown,
}
