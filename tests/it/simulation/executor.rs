//! Runs the tasks of every simulated process on one thread, in an order that the seed chooses.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use futures::future::{BoxFuture, LocalBoxFuture};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Task {
    process: usize,
    woken: Arc<Woken>,
    future: LocalBoxFuture<'static, ()>,
}

/// A task that a host has handed to its spawner, with the number of its process.
type Spawned = (usize, BoxFuture<'static, ()>);

#[derive(Default)]
pub struct Executor {
    tasks: Vec<Task>,
    pub spawned: Arc<Mutex<Vec<Spawned>>>,
}

impl Executor {
    pub fn spawn(&mut self, process: usize, future: impl Future<Output = ()> + 'static) {
        let woken = Arc::new(Woken(true.into()));
        self.tasks.push(Task { process, woken, future: Box::pin(future) });
    }

    /// Polls one woken task of a process that `runs`, and tells whether there was one.
    pub fn step(&mut self, rng: &mut fastrand::Rng, runs: impl Fn(usize) -> bool) -> bool {
        let ready = |place: &usize| {
            let task = &self.tasks[*place];
            task.woken.0.load(Ordering::Relaxed) && runs(task.process)
        };
        let ready: Vec<_> = (0..self.tasks.len()).filter(ready).collect();
        let Some(place) = rng.choice(ready) else { return false };
        let task = &mut self.tasks[place];
        task.woken.0.store(false, Ordering::Relaxed);
        let waker = Waker::from(task.woken.clone());
        if task.future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            drop(self.tasks.remove(place));
        }
        let spawned = std::mem::take(&mut *self.spawned.lock().unwrap());
        spawned.into_iter().for_each(|(process, future)| self.spawn(process, future));
        true
    }

    pub fn kill(&mut self, process: usize) {
        self.tasks.retain(|task| task.process != process);
    }
}
