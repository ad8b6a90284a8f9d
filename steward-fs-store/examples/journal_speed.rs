//! Measures the file store alone, in the system's temporary directory:
//! `cargo run --release -p steward-fs-store --example journal_speed`.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::executor::block_on;
use steward_core::testing::records;
use steward_core::{Record, Store};
use steward_fs_store::FsStore;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A journal that grows by records of about 400 bytes.
struct Growing {
    store: FsStore,
    last: Option<Record>,
}

impl Growing {
    fn revision(&self) -> u64 {
        self.last.as_ref().map_or(0, Record::revision)
    }

    /// Returns how long the append took.
    fn grow(&mut self, count: usize) -> Outcome<Duration> {
        let mut batch = records(self.last.as_ref(), count, &"text ".repeat(60));
        let began = Instant::now();
        block_on(self.store.append(self.revision(), &batch))?;
        self.last = batch.pop();
        Ok(began.elapsed())
    }
}

fn open(dir: &Path) -> Outcome<FsStore> {
    Ok(FsStore::open(dir, &"rel-1".parse()?)?)
}

fn timed<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<Duration> {
    let began = Instant::now();
    work().map(|_| began.elapsed())
}

fn report(what: &str, samples: usize, sample: impl FnMut(usize) -> Outcome<Duration>) -> Outcome {
    let mut times = (0..samples).map(sample).collect::<Outcome<Vec<_>>>()?;
    times.sort();
    let mean = times.iter().sum::<Duration>() / samples as u32;
    println!("{what}: median {:.1?}, mean {mean:.1?} of {samples}", times[samples / 2]);
    Ok(())
}

fn main() -> Outcome {
    let dir = tempfile::tempdir()?;
    let dir = dir.path();
    let mut bare = File::create(dir.join("bare"))?;
    report("a bare write and sync", 3_000, |_| {
        timed(|| Ok(bare.write_all(&[b'x'; 1_200]).and_then(|()| bare.sync_data())?))
    })?;
    let mut journal = Growing { store: open(dir)?, last: None };
    report("an append of 3 records", 3_000, |_| journal.grow(3))?;
    for batches in [0, 200] {
        if batches > 0 {
            report("an append of 5,000 records", batches, |_| journal.grow(5_000))?;
        }
        let last = journal.revision();
        report(&format!("opening {last} records and reading the last 100"), 200, |_| {
            timed(|| Ok(block_on(open(dir)?.read(last - 100, 100))?))
        })?;
    }

    let (reader, last) = (open(dir)?, journal.revision());
    report("a read that finds nothing", 9_999, |_| timed(|| Ok(block_on(reader.read(last, 9))?)))?;
    report("a wait that is dropped", 9_999, |_| timed(|| Ok(reader.wait(last).now_or_never())))?;
    report("noticing another's append", 200, |sample| {
        let (reader, after) = (reader.clone(), journal.revision());
        let waiter = thread::spawn(move || block_on(reader.wait(after)).map(|()| Instant::now()));
        thread::sleep(Duration::from_micros(1_000 + 37 * sample as u64));
        journal.grow(1)?;
        let appended = Instant::now();
        Ok(waiter.join().map_err(|_| "the waiter panicked")?? - appended)
    })
}
