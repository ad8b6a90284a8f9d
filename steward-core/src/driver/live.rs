//! An attempt that this process is running: whether it is over, and whether it only waits.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use super::end_hook::EndHook;
use crate::engine::Actor;
use crate::engine::ids::Fingerprint;
use crate::sync::{Signal, lock};

pub(crate) struct Live {
    pub(crate) actor: Actor,
    pub(crate) number: u32,
    /// Whether the host runs it. If not, whoever began it does.
    pub(crate) hosted: bool,
    /// Fires when its order has changed.
    pub(crate) changed: Signal,
    /// Whether the store was unavailable to it, so that a failure may not be its own fault.
    pub(crate) outage: AtomicBool,
    /// The requests of which it was told that their outcome is unknown.
    pub(crate) unsure: Mutex<HashSet<Fingerprint>>,
    /// How often it has reported spending.
    pub(crate) spendings: AtomicU32,
    /// How many steps and checkpoints it has recorded.
    pub(crate) steps: AtomicU32,
    /// Whether it has had several calls under way at once.
    pub(crate) parallel: AtomicBool,
    over: AtomicBool,
    ended: Signal,
    calls: Mutex<Calls>,
    hooks: Mutex<Hooks>,
}

#[derive(Default)]
struct Hooks {
    waiting: Vec<EndHook>,
    /// Once they have been taken, whether the order had ended.
    taken: Option<bool>,
}

/// An attempt can have several calls under way. It is parked only when all of them wait.
#[derive(Default)]
struct Calls {
    open: u32,
    /// How many have found, since the order last changed, that they have to wait.
    waiting: u32,
    generation: u64,
}

impl Live {
    pub(super) fn new(actor: Actor, number: u32, hosted: bool) -> Arc<Self> {
        Arc::new(Self {
            actor,
            number,
            hosted,
            changed: Signal::default(),
            outage: AtomicBool::new(false),
            unsure: Mutex::default(),
            spendings: AtomicU32::new(0),
            steps: AtomicU32::new(0),
            parallel: AtomicBool::new(false),
            over: AtomicBool::new(false),
            ended: Signal::default(),
            calls: Mutex::default(),
            hooks: Mutex::default(),
        })
    }

    pub(crate) fn is_over(&self) -> bool {
        self.over.load(Ordering::Acquire)
    }

    pub(crate) async fn over(&self) {
        let ended = self.ended.listen();
        if !self.is_over() {
            ended.await;
        }
    }

    /// Ends it, and returns its hooks. They run when they are dropped, so do that outside any lock.
    #[must_use]
    pub(super) fn end(&self, order_ended: bool) -> Vec<EndHook> {
        let hooks = self.take_hooks(order_ended);
        self.over.store(true, Ordering::Release);
        self.ended.notify();
        self.poke();
        hooks
    }

    /// Runs a hook when the attempt is over, or at once if it is.
    pub(crate) fn on_end(&self, mut hook: EndHook) {
        let mut hooks = lock(&self.hooks);
        match hooks.taken {
            None => hooks.waiting.push(hook),
            Some(order_ended) => {
                drop(hooks);
                hook.order_ended = order_ended;
            }
        }
    }

    pub(crate) fn take_hooks(&self, order_ended: bool) -> Vec<EndHook> {
        let mut hooks = lock(&self.hooks);
        hooks.taken.get_or_insert(order_ended);
        hooks.waiting.iter_mut().for_each(|hook| hook.order_ended = order_ended);
        std::mem::take(&mut hooks.waiting)
    }

    /// Has every waiting call look again.
    pub(crate) fn poke(&self) {
        let mut calls = lock(&self.calls);
        (calls.waiting, calls.generation) = (0, calls.generation + 1);
        drop(calls);
        self.changed.notify();
    }

    pub(crate) fn generation(&self) -> u64 {
        lock(&self.calls).generation
    }

    /// Counts a call as waiting, and tells whether all of them now are.
    pub(crate) fn wait(&self, generation: u64) -> bool {
        let mut calls = lock(&self.calls);
        calls.waiting += u32::from(calls.generation == generation);
        calls.waiting == calls.open
    }

    pub(crate) fn only_waits(&self) -> bool {
        let calls = lock(&self.calls);
        calls.open > 0 && calls.waiting == calls.open
    }

    /// Counts a new call as under way until the guard is dropped.
    pub(crate) fn call(self: &Arc<Self>) -> OpenCall {
        if lock(&self.calls).open > 0 {
            self.parallel.store(true, Ordering::Relaxed);
        }
        self.enter()
    }

    /// The same for a further part of a call that is under way.
    pub(crate) fn enter(self: &Arc<Self>) -> OpenCall {
        lock(&self.calls).open += 1;
        OpenCall(self.clone())
    }
}

pub(crate) struct OpenCall(Arc<Live>);

impl Drop for OpenCall {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.calls);
        calls.open -= 1;
        let rest_wait = calls.waiting > 0 && calls.waiting >= calls.open;
        drop(calls);
        if rest_wait {
            self.0.poke();
        }
    }
}
