//! The gate by itself, for frameworks that run their own tools.

use std::sync::Arc;

use futures_util::future::{Either, pending, select};
use serde_json::Value;

use super::line::{Line, Waiter};
use super::ordinal::Ordinal;
use super::permit::{ActError, Done, Permit};
use crate::artifacts::{AuthorityGrant, Health, Id};
use crate::debug::debug;
use crate::engine::gate::resource_id;
use crate::engine::{Ask, Probed, Ruling, State};
use crate::policy::Authority;
use crate::sync::guarded;
use crate::trace::{event, in_span};
use crate::{Error, Request, Resolution, Runner};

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
    /// An earlier attempt did exactly this. Do not do it again.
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

/// How a request is taken through the gate.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Check,
    Pass,
    Act,
}

impl Gate {
    /// Calls `tool` if the gate permits the request, and records what came of it. If an earlier
    /// attempt did exactly this, `tool` is not called, and the outcome is that on record.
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
    /// the request is [taken at its word](Resolution::literal).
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
        let runner = request.resources.first().and_then(|path| self.0.shared.runner(path));
        let done = match (self.rule(request, runner.as_deref(), Mode::Act, stop).await?, runner) {
            (Passage::Permit(mut permit), Some(runner)) => {
                permit.unlock();
                let outcome = guarded(runner.run(&permit)).await;
                permit.settle(outcome.unwrap_or_else(|panic| Err(ActError::Unknown(panic)))).await
            }
            (Passage::Permit(permit), None) => {
                let id = permit.request().resources.first().map_or("", |path| resource_id(path));
                let reason = format!("this host has no runner for {id}");
                permit.settle(Err(ActError::Failed(reason))).await
            }
            (Passage::AlreadyDone(done), _) => Ok(done),
            (Passage::Denied(reason), _) => Err(ActError::Denied(reason)),
            (Passage::Pending(id), _) => return Ok(Acted::Pending(id)),
        };
        done.map(Acted::Done)
    }

    async fn rule(
        &self,
        request: Request,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let request = Arc::new(request);
        let ruling = async {
            let passage = self.await_ruling(&request, resolver, mode, stop).await;
            event!(ruling = ?passage.as_ref().map(|passage| match passage {
                Passage::Permit(_) => "permitted".to_owned(),
                Passage::AlreadyDone(done) => format!("already done as {}", done.evidence),
                Passage::Pending(id) => format!("waits for {id}"),
                Passage::Denied(reason) => format!("denied: {reason}"),
            }));
            passage
        };
        in_span!(
            ruling,
            "gate",
            action = ?crate::artifacts::mask_secrets(&request.action),
            resources = ?crate::artifacts::mask_secrets(&request.resources.join(" ")),
        )
        .await
    }

    async fn await_ruling(
        &self,
        request: &Arc<Request>,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let (line, mut stop) = (&self.0, std::pin::pin!(stop));
        let attached = request
            .resources
            .first()
            .filter(|_| resolver.is_none())
            .and_then(|path| line.shared.runner(path));
        let resolver = resolver.or(attached.as_deref());
        let (_call, mut waiter) = (line.live.enter(), Waiter::new(line));
        let (mut probed, mut awaited, mut ordinal) = (false, None, None);
        loop {
            let turn = waiter.turn();
            // A link can be moved while the Principal thinks, so each ruling resolves afresh.
            let mut ask = Ask::new(
                request.clone(),
                resolve(request, resolver, mode).await,
                mode != Mode::Act,
            );
            (ask.probed, ask.awaited) = (std::mem::take(&mut probed), awaited.clone());
            ordinal = ordinal.or_else(|| ask.effect_hash().map(|hash| line.ordinals.lend(hash)));
            ask.nth = ordinal.as_ref().map(|ordinal| ordinal.nth);
            let passage = match waiter.submit(ask.clone()).await {
                Ok(Ruling::Permitted(terms)) => {
                    Passage::Permit(Permit::new(line.clone(), ask, terms, ordinal))
                }
                Ok(Ruling::Replayed(id, output)) => {
                    ordinal.into_iter().for_each(Ordinal::keep);
                    let (evidence, output) = (id.to_string(), Value::clone(&output));
                    Passage::AlreadyDone(Done { evidence, output })
                }
                Ok(Ruling::Denied(reason)) => Passage::Denied(reason),
                Err(Error::Refused(refusal)) => Passage::Denied(refusal.message),
                Err(error @ Error::Store(_)) => return Err(error),
                Ok(Ruling::Pending(id)) if mode == Mode::Check => Passage::Pending(id),
                Ok(Ruling::Pending(id)) => {
                    // A caller who has stopped must not use a decision that came at the same time.
                    match select(&mut stop, std::pin::pin!(waiter.wait(turn, true))).await {
                        Either::Left(_) => return Ok(Passage::Pending(id)),
                        Either::Right((waited, _)) => waited?,
                    }
                    awaited = Some(id);
                    continue;
                }
                Ok(Ruling::Queued) => {
                    waiter.wait(turn, false).await?;
                    continue;
                }
                Ok(Ruling::Probe(card)) => {
                    self.probe(card.resource_id.clone().into()).await?;
                    probed = true;
                    continue;
                }
            };
            return Ok(waiter.done(passage));
        }
    }

    async fn probe(&self, id: Id) -> Result<(), Error> {
        let shared = &self.0.shared;
        let Some(runner) = shared.runner(id.as_str()) else { return Ok(()) };
        let health = shared.inquire(runner.probe()).await.unwrap_or(Health::Unknown);
        shared.journal.submit(shared.journal.inner.crew.actor(), Probed { id, health }).await
    }
}

async fn resolve(
    request: &Request,
    resolver: Option<&dyn Runner>,
    mode: Mode,
) -> Result<Resolution, String> {
    let mut ids = request.resources.iter().map(|path| resource_id(path));
    let first = ids.next();
    if mode == Mode::Act && ids.any(|id| Some(id) != first) {
        return Err("one action cannot span two managed resources".to_owned());
    }
    match resolver {
        Some(runner) => guarded(runner.resolve(request)).await?,
        None => Ok(Resolution::literal(request)),
    }
}
