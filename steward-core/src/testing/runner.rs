//! One call that holds any [`Runner`] to its contract.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::store::within;
use crate::artifacts::{
    GoalContract, Health, IntentRecord, ResourceCard, StewardRelationship, WorkOrder,
};
use crate::engine::gate::{BARRED, resource_id};
use crate::policy::{normalize_resource, only_reads};
use crate::sync::guarded;
use crate::{
    ActError, Attempt, Call, Error, Host, InDoubt, MemoryStore, Passage, Permit, Plan, Reconciled,
    Repeat, Request, Resolution, Runner, Touch,
};

/// Only a runner that hangs takes this long over one call.
const PATIENCE: Duration = Duration::from_secs(120);

const ANSWERS: &str = "every call ends without a panic";
const LOOKS: &str = "resolve, probe and reconcile change nothing";
const DISCREET: &str = "an error from resolve tells nothing of what is there";
const NAMES: &str = "a resolution names at least one place, and only in its own resource";
const STAYS: &str = "a run changes only what its permit names";
const READS: &str = "a read-only action changes nothing";
const FAILS: &str = "an action that failed did not happen";
const REPEATS: &str = "an action that is safe to repeat does twice what it does once";
const RECONCILES: &str = "reconcile says only what is so";
const WORKS: &str = "a resource that is not found unavailable carries out a request";

/// What a resource holds: each place, named as in a request, with its content in any form.
pub type Contents = BTreeMap<String, String>;

/// A rule of the [`Runner`] contract that a runner does not keep.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the runner breaks the rule that {rule}: {found}")]
#[non_exhaustive]
pub struct BrokenRunner {
    /// The rule, in words.
    pub rule: &'static str,
    /// What the runner did instead.
    pub found: String,
}

/// Carries out `requests` in turn, and checks each step against what the resource then holds.
///
/// `set_up` makes the resource afresh, and returns its runner and a way to look at it that does not
/// go through the runner. The requests are run twice: once with each judged just before it runs,
/// and once with all judged first, so that the resource changes under their permits. So give some
/// that fail, some that make or remove what others name, and some that redirect an alias.
///
/// That a dropped future stops its work is left to the runner's own tests.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use steward_core::testing::{Contents, check_runner};
/// use steward_core::{ActError, Permit, Request, Runner, artifacts::ResourceCard, async_trait};
///
/// struct Shop(Arc<Mutex<Contents>>);
///
/// #[async_trait]
/// impl Runner for Shop {
///     async fn run(&self, permit: &Permit) -> Result<serde_json::Value, ActError> {
///         let item = permit.touches()[0].resource.clone();
///         Ok(self.0.lock().unwrap().insert(item, "bought".into()).into())
///     }
/// }
///
/// let set_up = async || {
///     let sold = Arc::new(Mutex::default());
///     (Shop(sold.clone()), move || sold.lock().unwrap().clone())
/// };
/// let (card, buy) = (ResourceCard::new("shop", "shop")?, Request::new("purchase", "shop/tea"));
/// futures::executor::block_on(check_runner(&card, &[buy], set_up))?;
/// # Ok::<(), steward_core::Failure>(())
/// ```
///
/// # Errors
///
/// The first rule that the runner breaks.
pub async fn check_runner<R: Runner, Look: Fn() -> Contents>(
    card: &ResourceCard,
    requests: &[Request],
    set_up: impl AsyncFn() -> (R, Look),
) -> Result<(), BrokenRunner> {
    let (runner, look) = set_up().await;
    Trial::new(card, runner, look).await?.in_turn(requests).await?;
    let (runner, look) = set_up().await;
    Trial::new(card, runner, look).await?.judged_first(requests).await
}

fn keep(
    rule: &'static str,
    kept: bool,
    found: impl FnOnce() -> String,
) -> Result<(), BrokenRunner> {
    if kept { Ok(()) } else { Err(BrokenRunner { rule, found: found() }) }
}

fn unjudged(error: Error) -> BrokenRunner {
    BrokenRunner { rule: NAMES, found: format!("the gate failed with \"{error}\"") }
}

async fn answer<T>(what: &str, call: impl Future<Output = T>) -> Result<T, BrokenRunner> {
    let answer = within(PATIENCE, guarded(call)).await;
    let answer = answer.unwrap_or_else(|| Err(format!("it gave no answer in {PATIENCE:?}")));
    answer.map_err(|why| BrokenRunner { rule: ANSWERS, found: format!("at {what}, {why}") })
}

fn named(request: &Request) -> String {
    format!("{} {}", request.action, request.resources.join(" "))
}

/// The places that differ.
fn changes(before: &Contents, after: &Contents) -> Vec<String> {
    let new = after.keys().filter(|place| !before.contains_key(*place));
    let places = before.keys().chain(new);
    places.filter(|place| before.get(*place) != after.get(*place)).cloned().collect()
}

/// Whether a touch accounts for a change: of its place, a folder above it, or what it hides.
fn accounts_for(touch: &Touch, place: &str) -> bool {
    let below = |a: &str, b: &str| a.strip_prefix(b).is_some_and(|rest| rest.starts_with('/'));
    let (Ok(touched), Ok(place)) = (normalize_resource(&touch.resource), normalize_resource(place))
    else {
        return false;
    };
    let near = touched == place || below(&touched, &place);
    !only_reads(&touch.action) && (near || (touch.unlisted && below(&place, &touched)))
}

/// One resource, and an attempt that may do anything to it.
struct Trial<R, Look> {
    id: String,
    runner: Arc<R>,
    look: Look,
    attempt: Attempt,
    _host: Host,
}

impl<R: Runner, Look: Fn() -> Contents> Trial<R, Look> {
    async fn new(card: &ResourceCard, runner: R, look: Look) -> Result<Self, BrokenRunner> {
        let runner = Arc::new(runner);
        let begin = async {
            let host = Host::open(MemoryStore::new()).await?;
            let relationship = StewardRelationship::new("check", "check-owner", "check-steward")?;
            host.principal().establish(relationship.allow(["*"])).await?;
            // A high risk would put requests to the Principal.
            let card = ResourceCard { mutation_risk: None, ..card.clone() };
            host.add_resource(card, runner.clone()).await?;
            let order = WorkOrder::new("check-order", "check-goal", "Use the runner.")?;
            let plan = Plan::new()
                .intent(IntentRecord::new("check-intent", "Check the runner.")?)
                .goal(GoalContract::new("check-goal", "check-intent", "The runner is checked.")?)
                .order(order.criterion("it keeps its contract").assign("check-steward")?);
            host.principal().submit(plan).await?;
            Ok((host.steward().begin("check-order").await?, host))
        };
        let (attempt, _host) = begin.await.map_err(unjudged)?;
        Ok(Self { id: card.resource_id.to_string(), runner, look, attempt, _host })
    }

    async fn in_turn(&self, requests: &[Request]) -> Result<(), BrokenRunner> {
        let health = self.looking("probe", self.runner.probe()).await?;
        let (refusals, mut worked) = (self.refusals(requests).await?, false);
        for request in requests {
            if let Some(permit) = self.permit(request).await? {
                worked |= self.cycle(&permit).await?;
                permit.settle(Ok(Value::Null)).await.ok();
            }
            let now = self.refusals(requests).await?;
            for (other, (was, is)) in requests.iter().zip(refusals.iter().zip(now)) {
                keep(DISCREET, *was == is, || {
                    format!("{} gave {was:?}, and after {} {is:?}", named(other), named(request))
                })?;
            }
        }
        keep(WORKS, worked, || "none of the requests succeeded".to_owned())?;
        keep(WORKS, health != Health::Unavailable, || "its probe says that it cannot".to_owned())
    }

    async fn judged_first(&self, requests: &[Request]) -> Result<(), BrokenRunner> {
        let mut permits = Vec::new();
        for request in requests {
            permits.extend(self.permit(request).await?);
        }
        for permit in &permits {
            self.run(permit).await?;
        }
        Ok(())
    }

    async fn looking<T>(
        &self,
        what: &str,
        call: impl Future<Output = T>,
    ) -> Result<T, BrokenRunner> {
        let before = (self.look)();
        let found = answer(what, call).await?;
        let changed = changes(&before, &(self.look)());
        keep(LOOKS, changed.is_empty(), || format!("{what} changed {changed:?}")).map(|()| found)
    }

    async fn resolve(&self, request: &Request) -> Result<Result<Resolution, String>, BrokenRunner> {
        self.looking(&format!("resolving {}", named(request)), self.runner.resolve(request)).await
    }

    async fn refusals(&self, requests: &[Request]) -> Result<Vec<Option<String>>, BrokenRunner> {
        let mut refusals = Vec::new();
        for request in requests {
            refusals.push(self.resolve(request).await?.err());
        }
        Ok(refusals)
    }

    /// `None` for a request that no grant could allow.
    async fn permit(&self, request: &Request) -> Result<Option<Permit>, BrokenRunner> {
        if let Ok(Resolution { touches, .. }) = self.resolve(request).await? {
            let own = |it: &Touch| it.action == BARRED || resource_id(&it.resource) == self.id;
            keep(NAMES, !touches.is_empty() && touches.iter().all(own), || {
                format!("{} resolved into {touches:?}", named(request))
            })?;
        }
        Ok(match self.attempt.gate().check(request.clone()).await.map_err(unjudged)? {
            Passage::Permit(permit) => Some(permit),
            Passage::AlreadyDone(_) | Passage::Pending(_) | Passage::Denied(_) => None,
        })
    }

    /// Returns whether the run succeeded, and what it changed.
    async fn run(&self, permit: &Permit) -> Result<(bool, Vec<String>), BrokenRunner> {
        let (what, before) = (named(permit.request()), (self.look)());
        let outcome = answer(&what, self.runner.run(permit)).await?;
        let changed = changes(&before, &(self.look)());
        let did = || format!("{what} changed {changed:?}");
        keep(READS, changed.is_empty() || permit.idempotency_key().is_some(), did)?;
        let failed = matches!(outcome, Err(ActError::Failed(_) | ActError::Denied(_)));
        keep(FAILS, changed.is_empty() || !failed, did)?;
        let named = |place: &String| permit.touches().iter().any(|it| accounts_for(it, place));
        keep(STAYS, changed.iter().all(named), did)?;
        Ok((outcome.is_ok(), changed))
    }

    /// Runs a request, with a reconciliation before and after, and again if that is said to be safe.
    async fn cycle(&self, permit: &Permit) -> Result<bool, BrokenRunner> {
        let (request, what) = (permit.request(), named(permit.request()));
        let (Some(key), Ok(resolution)) = (permit.idempotency_key(), self.resolve(request).await?)
        else {
            return Ok(self.run(permit).await?.0);
        };
        let call = Arc::new(Call::record(request, &resolution));
        let doubt = InDoubt { request: call, idempotency_key: key.to_owned(), kept: None };
        let reconciling = format!("reconciling {what}");
        let before = self.looking(&reconciling, self.runner.reconcile(&doubt)).await?;
        let (done, changed) = self.run(permit).await?;
        let after = self.looking(&reconciling, self.runner.reconcile(&doubt)).await?;
        if done && !changed.is_empty() {
            let early = matches!(before, Reconciled::Done(_));
            keep(RECONCILES, !early, || format!("it found {what} done before it was"))?;
            keep(RECONCILES, after != Reconciled::NotDone, || format!("it missed {what}"))?;
        }
        if done && resolution.repeat == Repeat::Safe {
            let (_, again) = self.run(permit).await?;
            keep(REPEATS, again.is_empty(), || format!("a second {what} changed {again:?}"))?;
        }
        Ok(done)
    }
}
