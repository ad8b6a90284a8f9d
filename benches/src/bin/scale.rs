//! How cost grows: `scale orders`, `scale history` and `scale latency`, all on the file store.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use futures::future::try_join_all;
use serde_json::Value;
use steward_benches::{Shape, goal, order, prepare};
use steward_core::{ActError, Failure, Host, Permit, Request, Runner, async_trait};
use steward_fs_store::FsStore;

const RELATIONSHIP: &str = "rel";

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["orders"] => orders(),
        ["history"] => history(),
        ["latency"] => [1, 64].into_iter().try_for_each(|callers| block_on(latency(callers))),
        ["open", directory] => block_on(open(directory.as_ref())),
        _ => Err("usage: scale orders|history|latency".into()),
    }
}

/// A directory on the disk that the build is on, since the usual temporary one may be in memory.
fn scratch() -> Result<tempfile::TempDir, Failure> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.parent().ok_or("the program has no folder")?)?)
}

fn store(directory: &Path) -> Result<FsStore, Failure> {
    Ok(FsStore::open(directory, &RELATIONSHIP.parse()?)?)
}

fn size(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| size(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}

fn orders() -> Result<(), Failure> {
    for chained in [false, true] {
        for orders in [1_000, 10_000, 100_000] {
            let directory = scratch()?;
            let timing = block_on(
                Shape { goals: 1, orders, chained }.run(store(directory.path())?, RELATIONSHIP),
            )?;
            let (count, shape) = (orders as u64, if chained { "in a row" } else { "at once " });
            println!(
                "{orders:>7} orders {shape}: {:6.1} µs, {} bytes of journal and {} in all an order",
                timing.seconds * 1e6 / orders as f64,
                timing.bytes / count,
                size(directory.path())? / count,
            );
        }
    }
    Ok(())
}

/// Closed goals of 100 orders up to a number of records, and then one open goal of 100.
async fn fill(directory: &Path, records: u64) -> Result<u64, Failure> {
    let (host, shape) = (
        prepare(store(directory)?, RELATIONSHIP).await?,
        Shape { goals: 1, orders: 100, chained: false },
    );
    for number in 0.. {
        host.steward().submit(shape.plan(number)?).await?;
        if !host.reader().records(records, 1).await?.is_empty() {
            break;
        }
        host.run().await?;
        host.steward().close(goal(number)?.goal_contract_id, "Done.", &[]).await?;
    }
    Ok(records + host.reader().records(records, usize::MAX).await?.len() as u64)
}

fn history() -> Result<(), Failure> {
    for records in [10_000, 1_000_000] {
        let directory = scratch()?;
        let records = block_on(fill(directory.path(), records))?;
        let mut runs = Vec::new();
        for _ in 0..21 {
            let start = Instant::now();
            let output = Command::new(std::env::current_exe()?)
                .arg("open")
                .arg(directory.path())
                .output()?;
            if !output.status.success() {
                return Err(String::from_utf8(output.stderr)?.into());
            }
            runs.push((start.elapsed(), String::from_utf8(output.stderr)?));
        }
        let first = runs[0].0;
        runs.sort();
        let (median, memory) = &runs[runs.len() / 2];
        println!(
            "{records:>8} records: {median:.2?} (first {first:.2?}) to start, open and print the digest; {}",
            memory.trim()
        );
    }
    Ok(())
}

async fn open(directory: &Path) -> Result<(), Failure> {
    println!("{}", Host::open(store(directory)?).await?.reader().digest().await?);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak memory")?;
    eprintln!("peak memory {}", peak.trim());
    Ok(())
}

struct Idle;

#[async_trait]
impl Runner for Idle {
    async fn run(&self, _: &Permit) -> Result<Value, ActError> {
        Ok(Value::Null)
    }
}

async fn latency(callers: usize) -> Result<(), Failure> {
    let directory = scratch()?;
    let host = prepare(store(directory.path())?, RELATIONSHIP).await?;
    host.attach_runner("repo".parse()?, Idle);
    host.steward().submit(Shape { goals: 1, orders: callers, chained: false }.plan(0)?).await?;
    let caller = async |step| {
        let attempt = host.begin(order(0, step)?.0.work_order_id).await?;
        let mut times = Vec::new();
        for call in 0..20_000 / callers.max(4) {
            let (request, start) =
                (Request::new("write", format!("repo/0/{step}/{call}")), Instant::now());
            attempt.act(request).await?;
            times.push(start.elapsed());
        }
        Ok::<Vec<Duration>, Failure>(times)
    };
    let start = Instant::now();
    let mut times = try_join_all((0..callers).map(caller)).await?.concat();
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let (median, tail) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!(
        "{callers:>2} callers: median {median:.0?}, 99th percentile {tail:.0?}, {rate:.0} actions/s"
    );
    Ok(())
}
