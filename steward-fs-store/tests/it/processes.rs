//! Real processes and threads on one journal.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use futures::FutureExt;
use futures::executor::block_on;
use steward_core::testing::records;
use steward_core::{Lock, Record, Store, StoreError};
use steward_fs_store::FsStore;

use crate::{filled, journal, open, read_all};

const BATCH: usize = 3;

/// Appends one batch after whatever is there, and returns its last record and the tries it took.
fn append_one(store: &FsStore, last: &mut Option<Record>, text: &str) -> (Record, u32) {
    let after = |last: &Option<Record>| last.as_ref().map_or(0, Record::revision);
    for tries in 1.. {
        *last = block_on(store.read(after(last), usize::MAX)).unwrap().pop().or(last.take());
        let batch = records(last.as_ref(), BATCH, text);
        match block_on(store.append(after(last), &batch)) {
            Err(StoreError::Conflict) => {}
            outcome => return outcome.map(|()| (batch[BATCH - 1].clone(), tries)).unwrap(),
        }
    }
    unreachable!()
}

/// A process that holds the lock `name` and appends `count` batches, printing each one's head.
struct Writer(Child);

impl Writer {
    fn start(dir: impl AsRef<Path>, name: &str, count: u32) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "processes::writer", "--ignored", "--nocapture"]);
        command.env("WRITER", format!("{name} {count} {}", dir.as_ref().display()));
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn acknowledged(&mut self) -> impl Iterator<Item = String> + use<> {
        let lines = BufReader::new(self.0.stdout.take().unwrap()).lines();
        lines.filter_map(|line| Some(line.unwrap().split_once("acknowledged ")?.1.to_owned()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "not a test: the other process of the tests in this module"]
fn writer() {
    let Ok(orders) = env::var("WRITER") else { return };
    let [name, count, dir] = orders.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!() };
    let (store, mut last) = (open(dir).unwrap(), None);
    let _lock = block_on(store.try_lock(name)).unwrap();
    for _ in 0..count.parse::<u32>().unwrap() {
        println!("acknowledged {}", append_one(&store, &mut last, name).0.head());
    }
}

#[track_caller]
fn assert_all_kept(dir: impl AsRef<Path>, acknowledged: &[String]) -> usize {
    let log = read_all(dir).unwrap();
    assert_eq!(log.len() % BATCH, 0);
    let heads: Vec<_> = log.iter().map(|record| record.head().to_string()).collect();
    assert!(acknowledged.iter().all(|head| heads.contains(head)));
    log.len() / BATCH
}

#[test]
fn processes_that_race_from_an_empty_directory_lose_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("new");
    let mut writers = ["a", "b", "c", "d"].map(|name| Writer::start(&root, name, 50));
    let acknowledged: Vec<_> = writers.iter_mut().flat_map(Writer::acknowledged).collect();
    assert_eq!((acknowledged.len(), assert_all_kept(root, &acknowledged)), (200, 200));
}

#[test]
fn a_killed_writer_loses_nothing_that_it_acknowledged_and_frees_its_lock() {
    let dir = tempfile::tempdir().unwrap();
    let (store, mut acknowledged) = (open(&dir).unwrap(), Vec::new());
    for round in 1..12 {
        let mut writer = Writer::start(&dir, "worker", u32::MAX);
        let mut heads = writer.acknowledged();
        acknowledged.extend(heads.by_ref().take(round));
        assert!(matches!(block_on(store.try_lock("worker")), Ok(Lock::Held)));
        drop(writer);
        acknowledged.extend(heads);
        assert!(matches!(block_on(store.try_lock("worker")), Ok(Lock::Acquired(_))));
        assert_all_kept(&dir, &acknowledged);
    }
}

#[test]
fn a_wait_ends_when_another_process_creates_the_journal() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&dir).unwrap();
    let mut wait = store.wait(0);
    assert!((&mut wait).now_or_never().is_none());
    let _writer = Writer::start(&dir, "a", 1);
    block_on(wait).unwrap();
    assert_eq!(block_on(store.read(0, 9)).unwrap().len(), BATCH);
}

#[test]
fn a_slow_writer_gets_its_turn_beside_one_that_never_rests() {
    let dir = tempfile::tempdir().unwrap();
    let stop = AtomicBool::new(false);
    let tries = thread::scope(|scope| {
        scope.spawn(|| {
            let (store, mut last) = (open(&dir).unwrap(), None);
            while !stop.load(Ordering::SeqCst) {
                append_one(&store, &mut last, "busy");
            }
        });
        let (store, mut last) = (open(&dir).unwrap(), None::<Record>);
        let tries = (1..30).find(|_| {
            let after = last.as_ref().map_or(0, Record::revision);
            last = block_on(store.read(after, usize::MAX)).unwrap().pop().or(last.take());
            thread::sleep(std::time::Duration::from_millis(20));
            let after = last.as_ref().map_or(0, Record::revision);
            block_on(store.append(after, &records(last.as_ref(), 1, "revoked"))).is_ok()
        });
        stop.store(true, Ordering::SeqCst);
        tries
    });
    assert!(tries.is_some());
}

#[test]
fn a_writer_paused_before_its_sync_hides_its_records_and_hangs_nobody() {
    let (dir, log) = filled();
    let (store, unsynced) = (open(&dir).unwrap(), records(log.last(), 1, "unsynced"));
    let turn = File::open(dir.path().join("rel-1")).unwrap();
    let mut writing = fs::OpenOptions::new().append(true).open(journal(&dir)).unwrap();
    turn.lock().and_then(|()| writing.lock()).unwrap();
    writeln!(writing, "{}", unsynced[0].as_str()).unwrap();

    assert_eq!(read_all(&dir).unwrap(), log);
    let error = block_on(store.append(6, &records(log.last(), 1, "other"))).unwrap_err();
    assert!(error.to_string().contains("another process keeps the journal locked"), "{error}");

    writing.unlock().and_then(|()| turn.unlock()).unwrap();
    block_on(store.wait(6)).unwrap();
    assert_eq!(block_on(store.read(6, 9)).unwrap(), unsynced);
}

#[test]
fn a_lock_never_has_two_holders_however_fast_it_changes_hands() {
    let (dir, _) = filled();
    let taken = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let store = open(&dir).unwrap();
                for _ in 0..3_000 {
                    if let Lock::Acquired(_guard) = block_on(store.try_lock("one")).unwrap() {
                        assert!(!taken.swap(true, Ordering::SeqCst));
                        thread::yield_now();
                        taken.store(false, Ordering::SeqCst);
                    }
                }
            });
        }
    });
}

#[test]
fn a_loser_with_nothing_left_to_add_gives_its_turn_back() {
    let (dir, log) = filled();
    let store = open(&dir).unwrap();
    assert_eq!(block_on(store.append(5, &log[5..])), Err(StoreError::Conflict));
    block_on(store.append(6, &[])).unwrap();
    File::open(dir.path().join("rel-1")).unwrap().try_lock().unwrap();
}
