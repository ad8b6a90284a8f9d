//! Holding a program and all that it starts to its card's limits.
//!
//! Control groups are seldom given to a user, so the host looks from time to time.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use steward_core::artifacts::Limits;
use steward_sandbox::{Running, Usage};
use tokio::task::AbortHandle;

use crate::guard::entries;
use crate::local::off_executor;

/// The time between two looks. If looking is slow, it is so many times as long as that took.
const PAUSE: Duration = Duration::from_millis(250);
const SLOWER: u32 = 50;

pub(super) struct Limited {
    pub running: Running,
    /// The key of the limit for which it was killed, and that limit.
    pub passed: Arc<OnceLock<(&'static str, u32)>>,
    watch: AbortHandle,
}

impl Limited {
    pub fn new(running: Running, limits: Limits, measured: Vec<PathBuf>) -> Self {
        let (usage, passed) = (running.usage(), Arc::new(OnceLock::new()));
        let (memory, disk) = (u64::from(limits.memory_mb) << 20, u64::from(limits.disk_mb) << 20);
        let in_memory = move |usage: Usage| match () {
            () if usage.processes() > limits.processes.into() => {
                Some(("processes", limits.processes))
            }
            () => usage.exceeds_memory(memory).then_some(("memory_mb", limits.memory_mb)),
        };
        let on_disk = move |_| (size(&measured) > disk).then_some(("disk_mb", limits.disk_mb));
        let found = passed.clone();
        let watch = tokio::spawn(async move {
            let limit = tokio::select! {
                limit = until_passed(&usage, in_memory) => limit,
                limit = until_passed(&usage, on_disk) => limit,
            };
            found.set(limit).ok();
            usage.kill();
        });
        Self { running, passed, watch: watch.abort_handle() }
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

async fn until_passed<T: Send + 'static>(
    usage: &Usage,
    look: impl Fn(Usage) -> Option<T> + Clone + Send + 'static,
) -> T {
    let mut pause = PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let (usage, look, start) = (usage.clone(), look.clone(), Instant::now());
        if let Ok(Some(limit)) = off_executor(move || look(usage)).await {
            return limit;
        }
        pause = PAUSE.max(start.elapsed() * SLOWER).min(PAUSE * SLOWER);
    }
}

/// The bytes on disk of all that is in some folders.
fn size(folders: &[PathBuf]) -> u64 {
    let (mut total, mut open) = (0, folders.to_vec());
    while let Some(path) = open.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        total += found.blocks() * 512 / if found.is_dir() { 1 } else { found.nlink().max(1) };
        open.extend(found.is_dir().then(|| entries(&path)).into_iter().flatten());
    }
    total
}
