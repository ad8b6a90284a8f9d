//! The gate by itself, for frameworks that run their own tools.

use std::sync::Arc;

use futures_util::future::pending;
use serde_json::Value;

use super::line::Line;
use super::permit::{ActError, Done, Permit};
use super::ruling::Mode;
use crate::artifacts::{AuthorityGrant, Id};
use crate::debug::debug;
use crate::engine::State;
use crate::engine::gate::resource_id;
use crate::policy::Authority;
use crate::sync::guarded;
use crate::{Error, Request, Runner};

/// Judges an attempt's requests and records them, and leaves carrying them out to the caller.
///
/// [`run`](Gate::run) does it all in one call. [`pass`](Gate::pass) is for a framework that calls
/// back before and after its tools.
#[derive(Clone)]
pub struct Gate(pub(super) Arc<Line>);

debug!(Gate);

/// The gate's answer to a request.
#[derive(Debug)]
#[must_use]
pub enum Passage {
    /// Go ahead, and then settle the permit.
    Permit(Permit),
    /// The answer is on record, for the reason in [`Done::from_record`]. Do not make the call.
    AlreadyDone(Done),
    /// The Principal has to decide this first. Only [`Gate::check`] answers so.
    Pending(Id),
    /// No, for a reason that names the grant and the rule.
    Denied(String),
}

/// What came of [`Attempt::act_unless`](crate::Attempt::act_unless).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Acted {
    /// It happened.
    Done(Done),
    /// Nothing happened, and this still waits for the Principal. The same request takes it up again.
    Pending(Id),
}

impl Gate {
    /// Calls `tool` if the gate permits the request, and records what came of it. If the
    /// answer is on record, `tool` is not called.
    pub async fn run<F: Future<Output = Result<Value, ActError>>>(
        &self,
        request: Request,
        tool: impl FnOnce() -> F,
    ) -> Result<Done, ActError> {
        match self.pass(request).await? {
            Passage::Permit(permit) => permit.settle(tool().await).await,
            Passage::AlreadyDone(done) => Ok(done),
            Passage::Denied(reason) => Err(ActError::Denied(reason)),
            Passage::Pending(id) => Err(ActError::undecided(&id)),
        }
    }

    /// Judges a request, and waits for the Principal if it needs approval.
    ///
    /// If the resource has a [`Runner`], that works out what the request really touches. If not,
    /// the request is [taken at its word](crate::Resolution::literal).
    ///
    /// Settle a permit with what the tool really returned, also for a read, since replay gives that
    /// back. A replayed call that had failed is an error here, which converts to its [`ActError`].
    ///
    /// ```
    /// # use steward_core::{ActError, Gate, Passage, Request};
    /// # async fn send() -> Result<serde_json::Value, ActError> { Ok(().into()) }
    /// # async fn tool_call(gate: Gate) -> Result<String, steward_core::Failure> {
    /// let request = Request::new("mail", "smtp").param("to", "team@example.com");
    /// let done = match gate.pass(request).await? {
    ///     Passage::Permit(permit) => permit.settle(send().await).await?,
    ///     Passage::AlreadyDone(done) => done,
    ///     Passage::Denied(reason) => return Ok(format!("not allowed: {reason}")),
    ///     Passage::Pending(id) => return Ok(format!("waiting for {id}")),
    /// };
    /// # Ok(done.evidence) }
    /// ```
    pub async fn pass(&self, request: Request) -> Result<Passage, Error> {
        self.rule(request, None, Mode::Pass, pending()).await
    }

    /// The same without waiting for the Principal. Once the pending matter is decided, the same
    /// request gets its answer.
    pub async fn check(&self, request: Request) -> Result<Passage, Error> {
        self.rule(request, None, Mode::Check, pending()).await
    }

    /// As [`pass`](Gate::pass), with `resolver` to say what the request really touches, for a tool
    /// whose arguments reach several resources. It is asked again after every wait, and is never
    /// asked to run anything.
    pub async fn pass_with(
        &self,
        request: Request,
        resolver: &dyn Runner,
    ) -> Result<Passage, Error> {
        self.rule(request, Some(resolver), Mode::Pass, pending()).await
    }

    /// Whether the attempt's grants could let any request with this action through, on or below a
    /// resource, now or by approval. Use it to leave out tools that can never be used.
    pub async fn could_allow(&self, action: &str, resource: &str) -> Result<bool, Error> {
        let bound = AuthorityGrant::new("bound")?.allow(["*"]).scope([resource]);
        let Ok(bound) = Authority::new(&bound) else { return Ok(false) };
        let (actor, action) = (self.0.live.actor.clone(), action.to_owned());
        let ever = move |state: &State, _| {
            let (order, _) = state.attempt(&actor)?;
            let barred = state.only_delegates(order)
                || (order.read_only && !crate::policy::only_reads(&action));
            let held = &state.authority(order.grant.as_ref())?.authority;
            Ok(!barred && held.meet(&bound).may_ever(&action))
        };
        self.0.shared.journal.view(false, ever).await?
    }

    pub(super) async fn act(
        &self,
        request: Request,
        stop: impl Future<Output = ()>,
    ) -> Result<Acted, ActError> {
        self.carry_out(request, Mode::Act, stop).await
    }

    pub(super) async fn run_check(&self, request: Request, index: u32) -> Result<Done, ActError> {
        match self.carry_out(request, Mode::OrderCheck(index), pending()).await? {
            Acted::Done(done) => Ok(done),
            Acted::Pending(id) => Err(ActError::undecided(&id)),
        }
    }

    /// Waits for any approval that the same needs, and tells whether it would be permitted now.
    pub(super) async fn approve_check(&self, request: Request, index: u32) -> Result<bool, Error> {
        let passage = self.rule(request, None, Mode::CheckApproval(index), pending()).await?;
        Ok(!matches!(passage, Passage::Denied(_)))
    }

    /// Has the runner carry out a request. If that holds its effects, the request is ruled on again.
    async fn carry_out(
        &self,
        mut request: Request,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Acted, ActError> {
        let mut stop = std::pin::pin!(stop);
        let runner = request.resources.first().and_then(|path| self.0.shared.runner(path));
        loop {
            let mut permit = match self.rule(request, runner.as_deref(), mode, &mut stop).await? {
                Passage::Permit(permit) => permit,
                Passage::AlreadyDone(done) => return Ok(Acted::Done(done)),
                Passage::Denied(reason) => return Err(ActError::Denied(reason)),
                Passage::Pending(id) => return Ok(Acted::Pending(id)),
            };
            let outcome = run(runner.as_deref(), &mut permit).await;
            if permit.set_aside.get().is_none() {
                return permit.settle(outcome).await.map(Acted::Done);
            }
            request = permit.request().clone();
        }
    }
}

pub(super) async fn run(
    runner: Option<&dyn Runner>,
    permit: &mut Permit,
) -> Result<Value, ActError> {
    let Some(runner) = runner else {
        let id = permit.request().resources.first().map_or("", |path| resource_id(path));
        return Err(ActError::Failed(format!("this host has no runner for {id}")));
    };
    permit.unlock();
    permit.ensure_nothing_withheld()?;
    guarded(runner.run(permit)).await.unwrap_or_else(|panic| Err(ActError::Unknown(panic)))
}
