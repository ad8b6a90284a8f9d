//! The port that operates a managed resource.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::artifacts::Health;
use crate::{ActError, Call, Permit, Request, Resolution};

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
}

/// An action that was permitted and may or may not have happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InDoubt {
    /// The request as it was recorded.
    pub request: Arc<Call>,
    /// The [`Permit::idempotency_key`] that it was carried out with.
    pub idempotency_key: String,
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
