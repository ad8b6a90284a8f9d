//! The one thread that looks after every store which somebody is waiting on.
//!
//! It polls. A kernel notification would wake it for each of the process's own appends, and would
//! come before the sync, when there is nothing to read yet.

use std::io;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(3);
/// With very many stores, each look at one buys this much rest, which bounds the CPU that is used.
const REST_FOR_EACH: Duration = Duration::from_micros(100);

static LIST: Mutex<List> = Mutex::new(List { watched: Vec::new(), running: false });

struct List {
    watched: Vec<Weak<dyn Watched>>,
    running: bool,
}

pub(crate) trait Watched: Send + Sync + 'static {
    /// Set while it is on the list.
    fn listed(&self) -> &AtomicBool;
    /// Does what is due, and says whether to look again.
    fn look(&self) -> bool;
}

/// Has `watched` looked at, soon and for as long as it asks to be.
pub(crate) fn watch<W: Watched>(watched: &Arc<W>) -> io::Result<()> {
    if watched.listed().swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let mut list = list();
    if !list.running {
        let spawned = thread::Builder::new().name("steward-fs-watch".to_owned()).spawn(run);
        spawned.inspect_err(|_| watched.listed().store(false, Ordering::SeqCst))?;
        list.running = true;
    }
    list.watched.push(Arc::<W>::downgrade(watched));
    Ok(())
}

fn run() {
    let mut count = 0;
    loop {
        thread::sleep(PERIOD.max(REST_FOR_EACH * count));
        let mut due = {
            let mut list = list();
            if list.watched.is_empty() {
                list.running = false;
                return;
            }
            mem::take(&mut list.watched)
        };
        count = due.len() as u32;
        due.retain(|watched| {
            watched.upgrade().is_some_and(|watched| {
                // Cleared first, so that whoever starts to wait after the look lists it anew.
                watched.listed().store(false, Ordering::SeqCst);
                watched.look() && !watched.listed().swap(true, Ordering::SeqCst)
            })
        });
        list().watched.append(&mut due);
    }
}

fn list() -> MutexGuard<'static, List> {
    LIST.lock().unwrap_or_else(PoisonError::into_inner)
}
