//! Clearing up: dead or silent workers, actions whose outcome is unknown, and content that has to go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::bindings::Shared;
use super::sweep::{Retained, Retention};
use crate::artifacts::{Id, Timestamp};
use crate::engine::gate::SettleDoubt;
use crate::engine::ids::Serial;
use crate::engine::work::Pace;
use crate::engine::{Actor, DeclareLost, Outcome, Settle, State, WorkerId};
use crate::error::{Error, Refusal};
use crate::store::{Lock, StoreError};
use crate::{InDoubt, Reconciled};

#[derive(Default)]
pub(crate) struct Watch {
    /// The lock by which others see that this process is alive, once it has been asked for.
    presence: Option<Option<Box<dyn Send + Sync>>>,
    /// For each other worker, its last sign of life and when this process first saw that.
    silence: HashMap<WorkerId, (Timestamp, Timestamp)>,
    /// The actions that a runner was asked about, and whether they might still have been going on.
    asked: HashSet<(Id, bool)>,
    retention: Retention,
}

/// An action, whether it may still be going on, and the record of what its runner kept.
type Doubt = (Id, bool, InDoubt, Option<u64>);

struct Survey {
    duty: Result<(), Refusal>,
    lease: Duration,
    /// Each other worker with attempts: its last sign of life, and whether it should be at work.
    others: BTreeMap<WorkerId, (Timestamp, bool)>,
    /// The same workers by their oldest order. Their names are random, and must decide nothing.
    rota: Vec<WorkerId>,
    doubts: Vec<Doubt>,
    /// The actions that another worker may still be carrying out, for an attempt that is over.
    abandoned: Vec<(Id, WorkerId)>,
    erasures: bool,
    retained: Option<Retained>,
}

fn survey(state: &State, own: &WorkerId, by: &Actor) -> Survey {
    let data = &state.data;
    let (mut others, mut rota) = (BTreeMap::new(), Vec::new());
    for order in data.running.values().filter_map(|id| data.orders.get(id)) {
        let Some(run) = order.run().filter(|run| run.worker != *own) else { continue };
        let seen = data.workers.get(&run.worker).copied().unwrap_or_default();
        rota.extend((!others.contains_key(&run.worker)).then(|| run.worker.clone()));
        others.entry(run.worker.clone()).or_insert((seen, false)).1 |=
            run.pace != Pace::Parked || state.is_moving(order);
    }
    let doubts = data.unknown.keys().filter_map(|seq| {
        // A write that met a conflict has left no trace for its runner to find.
        let action = data.actions.get(seq).filter(|it| it.is_reconciled())?;
        let doubt = InDoubt {
            request: action.call.clone(),
            idempotency_key: state.idempotency_key(action)?,
            kept: None,
        };
        let running = action.outcome == Some(Outcome::Abandoned);
        Some((Serial::Action.id(*seq).ok()?, running, doubt, action.change.as_ref()?.undo))
    });
    let lease = state.work_policy().map(|policy| policy.lease.as_duration()).unwrap_or_default();
    let abandoned = data.unknown.keys().filter_map(|seq| {
        let worker =
            data.actions.get(seq)?.change.as_ref()?.worker.clone().filter(|it| it != own)?;
        Some((Serial::Action.id(*seq).ok()?, worker))
    });
    Survey {
        duty: state.admit(by),
        lease,
        others,
        rota,
        doubts: doubts.collect(),
        abandoned: abandoned.collect(),
        erasures: !data.erasures.is_empty(),
        retained: Retained::of(state),
    }
}

impl Shared {
    /// Makes this process a worker, if it is not yet, and makes one round. Returns whether more may
    /// come of its own accord: something was cleared up, or another worker is at work.
    pub(crate) async fn patrol(&self) -> Result<bool, Error> {
        let mut watch = self.watch.lock().await;
        // While the store is away, nobody can be heard from.
        self.round(&mut watch).await.inspect_err(|_| watch.silence.clear())
    }

    /// Ends the attempts that were at work in processes which are known to be dead.
    pub(crate) async fn notice_crashes(&self) -> Result<(), Error> {
        let found = self.survey().await?;
        let at_work = |worker: &WorkerId| found.others.get(worker).is_some_and(|(_, it)| *it);
        for worker in found.rota.iter().filter(|it| at_work(it)) {
            found.duty.clone()?;
            if self.is_dead(worker).await? {
                let lost = DeclareLost { worker: worker.clone(), silent_since: None };
                self.journal.submit(self.journal.inner.crew.actor(), lost).await?;
            }
        }
        self.notice_stopped(&found.abandoned).await.map(drop)
    }

    /// Records which abandoned actions can no longer be going on, and tells whether there are any.
    async fn notice_stopped(&self, abandoned: &[(Id, WorkerId)]) -> Result<bool, Error> {
        let mut any = false;
        for (action, worker) in abandoned {
            if self.is_dead(worker).await? {
                let outcome = Outcome::unknown("its process died before the outcome was recorded");
                any |= self.settle(action, outcome).await?;
            }
        }
        Ok(any)
    }

    /// Returns false if somebody else has settled the action meanwhile.
    async fn settle(&self, action: &Id, outcome: Outcome) -> Result<bool, StoreError> {
        let settle = SettleDoubt(Settle { action: action.clone(), outcome });
        match self.journal.submit(Actor::Kernel, settle).await {
            Err(Error::Store(error)) => Err(error),
            settled => Ok(settled.is_ok()),
        }
    }

    /// Asks an action's runner what became of it, and tells whether that has settled it. `None` if
    /// this host has no runner for it.
    async fn reconcile(
        &self,
        (action, running, mut doubt, kept): Doubt,
    ) -> Result<Option<bool>, Error> {
        let runner = doubt.request.resources.first().and_then(|path| self.runner(path));
        let Some(runner) = runner else { return Ok(None) };
        if let Some(record) = kept {
            doubt.kept = self.journal.payload(record).await?;
        }
        let outcome = match self.inquire(runner.reconcile(&doubt)).await {
            Some(Reconciled::Done(output)) => Outcome::done(&output),
            Some(Reconciled::NotDone) if !running => {
                Outcome::failed("its runner found that it did not happen")
            }
            Some(Reconciled::NotDone | Reconciled::Unknown) | None => return Ok(Some(false)),
        };
        self.settle(&action, outcome).await?;
        Ok(Some(true))
    }

    /// Has the runners finish the commands that a crash cut short while their changes were applied.
    /// Returns whether each of those has a runner here.
    pub(crate) async fn finish_commands(&self) -> Result<bool, Error> {
        let mut all = true;
        for doubt in self.survey().await?.doubts {
            if doubt.2.request.atomic && doubt.3.is_some() {
                all &= self.reconcile(doubt).await?.is_some();
            }
        }
        Ok(all)
    }

    async fn survey(&self) -> Result<Survey, Error> {
        let crew = &self.journal.inner.crew;
        let (own, by) = (crew.worker.clone(), crew.actor());
        self.journal.view(false, move |state, _| survey(state, &own, &by)).await
    }

    async fn is_dead(&self, worker: &WorkerId) -> Result<bool, Error> {
        Ok(matches!(self.journal.inner.store.try_lock(worker.as_str()).await?, Lock::Acquired(_)))
    }

    async fn round(&self, watch: &mut Watch) -> Result<bool, Error> {
        let (journal, inner) = (&self.journal, &self.journal.inner);
        let found = self.survey().await?;
        found.duty?;
        if watch.presence.is_none() {
            let lock = inner.store.try_lock(inner.crew.worker.as_str()).await?;
            watch.presence =
                Some(if let Lock::Acquired(guard) = lock { Some(guard) } else { None });
        }

        let (mut more, now) = (false, inner.now());
        watch.silence.retain(|worker, (seen, _)| found.others.get(worker) == Some(&(*seen, true)));
        for worker in found.rota {
            let Some(&(seen, at_work)) = found.others.get(&worker) else { continue };
            more |= at_work;
            let dead = self.is_dead(&worker).await?;
            let since =
                at_work.then(|| watch.silence.entry(worker.clone()).or_insert((seen, now)).1);
            if dead
                || since.is_some_and(|since| now.saturating_duration_since(since) >= found.lease)
            {
                let lost = DeclareLost { worker, silent_since: (!dead).then_some(seen) };
                journal.submit(inner.crew.actor(), lost).await?;
                more = true;
            }
        }
        inner.crew.enlist();
        more |= self.notice_stopped(&found.abandoned).await?;

        let open: HashSet<_> = found.doubts.iter().map(|(id, ..)| id).collect();
        watch.asked.retain(|(id, _)| open.contains(id));
        for doubt in found.doubts {
            let asked = (doubt.0.clone(), doubt.1);
            if !watch.asked.contains(&asked)
                && let Some(settled) = self.reconcile(doubt).await?
            {
                more |= settled;
                watch.asked.insert(asked);
            }
        }
        if let Some(rule) = found.retained {
            journal.retain(&mut watch.retention, rule).await?;
        }
        if found.erasures {
            journal.sweep().await?;
        }
        Ok(more)
    }
}
