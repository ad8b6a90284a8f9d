//! This process as a worker: what it adds to each batch, and the attempts that it has going.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use futures_channel::mpsc;

use super::end_hook::EndHook;
use super::journal::Inner;
use super::live::Live;
use crate::Assignment;
use crate::artifacts::{ParticipantId, Timestamp, WorkOrderId};
use crate::engine::work::Order;
use crate::engine::{Actor, Dispatch, GiveUp, RenewLease, State, Tick, WorkerId};
use crate::store::Record;
use crate::sync::lock;

pub(crate) type Launch = (Assignment, Arc<Live>);

pub(crate) struct Crew {
    pub(crate) worker: WorkerId,
    capacity: Option<usize>,
    launches: mpsc::UnboundedSender<Launch>,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    term: u32,
    /// Whether it has looked for dead workers, which must come before it ends anything as late.
    enlisted: bool,
    /// The participants whose orders it starts. Empty unless the host is running.
    hosts: Arc<HashSet<ParticipantId>>,
    lives: HashMap<WorkOrderId, Arc<Live>>,
    /// Hosted attempts whose futures exist or are about to.
    tasks: usize,
    /// The state's `stirred` at the last dispatch.
    dispatched: Option<u64>,
}

impl Crew {
    pub(crate) fn new(capacity: Option<usize>) -> (Self, mpsc::UnboundedReceiver<Launch>) {
        let (launches, launched) = mpsc::unbounded();
        let worker = WorkerId::new(RandomState::new().hash_one(std::process::id()));
        (Self { worker, capacity, launches, roster: Mutex::default() }, launched)
    }

    pub(crate) fn term(&self) -> u32 {
        lock(&self.roster).term
    }

    pub(crate) fn actor(&self) -> Actor {
        Actor::Worker(self.term())
    }

    pub(crate) fn adopt_term(&self, term: u32) {
        let mut roster = lock(&self.roster);
        (roster.term, roster.dispatched) = (term, None);
    }

    pub(crate) fn enlist(&self) {
        lock(&self.roster).enlisted = true;
    }

    pub(crate) fn host(&self, participants: HashSet<ParticipantId>) {
        let mut roster = lock(&self.roster);
        (roster.hosts, roster.dispatched) = (Arc::new(participants), None);
    }

    pub(super) fn is_on_duty(&self, state: &State) -> bool {
        let roster = lock(&self.roster);
        roster.enlisted && state.admit(&Actor::Worker(roster.term)).is_ok()
    }

    pub(super) fn is_retrying(&self, state: &State) -> bool {
        let hosts = &lock(&self.roster).hosts;
        let mut orders = state.data.retries.values().filter_map(|id| state.data.orders.get(id));
        orders.any(|order| hosts.contains(&order.assignee))
    }

    /// Adds what is due to a batch, so that one order's end and the next one's start share a sync.
    pub(super) fn upkeep(
        &self,
        state: &mut State,
        now: Timestamp,
        records: &mut Vec<Record>,
    ) -> Vec<Assignment> {
        if !self.is_on_duty(state) {
            return Vec::new();
        }
        let mut roster = lock(&self.roster);
        let (by, worker) = (Actor::Worker(roster.term), self.worker.clone());
        // None of these can be refused to a worker on duty; if one were, the next batch tries again.
        if state.data.timers.keys().next().is_some_and(|(due, _)| *due <= now) {
            state.decide(&by, &Tick, now, records).ok();
        }
        let renewal =
            state.work_policy().map(|policy| policy.lease.as_duration() / 3).unwrap_or_default();
        let silent =
            state.data.workers.get(&worker).is_some_and(|seen| seen.saturating_add(renewal) <= now);
        if silent && roster.lives.values().any(|live| !live.only_waits() || !is_parked(state, live))
        {
            state.decide(&by, &RenewLease(worker.clone()), now, records).ok();
        }
        let retry_due = state.data.retries.keys().next().is_some_and(|(due, _)| *due <= now);
        if roster.dispatched == Some(state.stirred) && !retry_due {
            return Vec::new();
        }
        let started = state.decide(
            &by,
            &Dispatch { worker, hosts: roster.hosts.clone(), capacity: self.capacity },
            now,
            records,
        );
        roster.dispatched = Some(state.stirred);
        started.unwrap_or_default()
    }

    pub(super) fn launch(&self, started: Vec<Assignment>) {
        for assignment in started {
            let live = self.register(&assignment, true);
            self.launches.unbounded_send((assignment, live)).ok();
        }
    }

    pub(crate) fn register(&self, assignment: &Assignment, hosted: bool) -> Arc<Live> {
        let (order, number) = (&assignment.work_order.work_order_id, assignment.attempt);
        let live = Live::new(Actor::Attempt(order.clone(), number), number, hosted);
        let mut roster = lock(&self.roster);
        roster.tasks += usize::from(hosted);
        let replaced = roster.lives.insert(order.clone(), live.clone());
        drop(roster);
        drop(replaced.map(|replaced| replaced.end(false)));
        live
    }

    pub(crate) fn task_ended(&self) {
        lock(&self.roster).tasks -= 1;
    }

    /// Cancels or wakes the attempts whose orders have changed. Returns the hooks of those that ended.
    pub(super) fn observe(
        &self,
        journal: &Inner,
        state: &State,
        touched: Vec<WorkOrderId>,
    ) -> Vec<EndHook> {
        let (mut roster, mut hooks) = (lock(&self.roster), Vec::new());
        for id in touched {
            let run = state
                .data
                .orders
                .get(&id)
                .and_then(Order::run)
                .filter(|run| run.worker == self.worker);
            let number = run.map(|run| run.number);
            match roster.lives.get(&id) {
                Some(live) if Some(live.number) == number => live.poke(),
                _ => {
                    if let Some(live) = roster.lives.remove(&id) {
                        let order = state.data.orders.get(&id);
                        hooks.extend(live.end(order.is_none_or(|it| it.ending().is_some())));
                    }
                    // The store took a batch that it reported as failed, so nothing runs this attempt.
                    if let Some(number) = number {
                        journal.post(Actor::Attempt(id, number), GiveUp::Released);
                    }
                }
            }
        }
        hooks
    }

    pub(crate) fn lives(&self) -> Vec<Arc<Live>> {
        lock(&self.roster).lives.values().cloned().collect()
    }

    /// Whether every hosted attempt only waits, given that `busy` attempts hold or want a slot.
    pub(crate) fn is_idle(&self, busy: usize) -> bool {
        let roster = lock(&self.roster);
        if busy > roster.lives.len().saturating_sub(roster.tasks) {
            return false;
        }
        let hosted = || roster.lives.values().filter(|live| live.hosted);
        hosted().all(|live| live.only_waits()) && hosted().count() == roster.tasks
    }
}

fn is_parked(state: &State, live: &Live) -> bool {
    state.attempt(&live.actor).is_ok_and(|(_, run)| run.pace == crate::engine::work::Pace::Parked)
}
