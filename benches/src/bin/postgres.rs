//! Times work on the PostgreSQL store, in a database that has never held `NAME`.
//!
//! - `postgres shape URL NAME SHAPE` times one shape, after one run to warm up.
//! - `postgres workers URL NAME WORKERS RELATIONSHIPS MILLISECONDS` times worker processes that all
//!   serve all relationships, on chains of five orders that each take that long.

use std::io::{BufRead, BufReader, stdin};
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures_timer::Delay;
use serde_json::json;
use steward_benches::{Shape, prepare};
use steward_core::{Attempt, Failure, Host, Report};
use steward_pg_store::PgStore;

const ORDERS: usize = 5_000;
const GOAL: Shape = Shape { goals: 1, orders: 5, chained: true };
/// How many orders a worker runs at once, shared out among its relationships.
const CAPACITY: usize = 100;

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    futures::executor::block_on(async {
        match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["shape", url, name, shape] => time_shape(url, name, shape.parse()?).await,
            ["workers", url, name, workers, relationships, milliseconds] => {
                time_workers(url, name, workers.parse()?, relationships.parse()?, milliseconds)
                    .await
            }
            ["worker", url, name, relationships, milliseconds] => {
                let pause = Duration::from_millis(milliseconds.parse()?);
                work(url, name, relationships.parse()?, pause).await
            }
            _ => Err("run benches/compare postgres".into()),
        }
    })
}

async fn connect(url: &str, name: &str, number: usize) -> Result<(PgStore, String), Failure> {
    let id = format!("{name}-{number}");
    Ok((PgStore::connect(url, &id.parse()?).await?, id))
}

async fn time_shape(url: &str, name: &str, shape: Shape) -> Result<(), Failure> {
    let ((warm_up, first), (timed, second)) =
        (connect(url, name, 0).await?, connect(url, name, 1).await?);
    shape.run(warm_up, &first).await?;
    println!("{}", serde_json::to_string(&shape.run(timed, &second).await?)?);
    Ok(())
}

/// The time runs from when the orders are on record and the workers have opened their stores.
async fn time_workers(
    url: &str,
    name: &str,
    workers: usize,
    relationships: usize,
    milliseconds: &str,
) -> Result<(), Failure> {
    let mut readers = Vec::new();
    for number in 0..relationships {
        let (store, id) = connect(url, name, number).await?;
        let steward = prepare(store, &id).await?.steward();
        let plans = (0..ORDERS / GOAL.orders / relationships).map(|goal| GOAL.plan(goal));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        try_join_all(plans.into_iter().map(|plan| steward.submit(plan))).await?;
        readers.push(steward);
    }
    let mut processes = Vec::new();
    for _ in 0..workers {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["worker", url, name, &relationships.to_string(), milliseconds]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines();
        lines.next().ok_or("a worker did not start")??;
        processes.push((child, lines));
    }

    let start = Instant::now();
    processes.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
    let mut shares = Vec::new();
    for (_, lines) in &mut processes {
        shares.push(lines.next().ok_or("a worker did not finish")??.parse::<usize>()?);
    }
    let seconds = start.elapsed().as_secs_f64();

    processes.iter_mut().try_for_each(|(child, _)| child.wait().map(drop))?;
    let digests = try_join_all(readers.iter().map(|reader| reader.digest())).await?;
    let steps: usize = digests.iter().map(|digest| digest.completed.len()).sum();
    if steps != ORDERS || shares.iter().sum::<usize>() != ORDERS {
        return Err(format!("{steps} orders were completed, in attempts {shares:?}").into());
    }
    println!("{}", json!({ "steps": steps, "seconds": seconds, "shares": shares }));
    Ok(())
}

/// Says when it is ready, starts when its input is closed, and prints how many orders it ran.
async fn work(url: &str, name: &str, relationships: usize, pause: Duration) -> Result<(), Failure> {
    let capacity = NonZeroUsize::new(CAPACITY / relationships).ok_or("too many relationships")?;
    let (ran, mut hosts) = (Arc::new(AtomicUsize::new(0)), Vec::new());
    for number in 0..relationships {
        let (store, ran) = (connect(url, name, number).await?.0, ran.clone());
        let host = Host::builder(store).capacity(capacity).open().await?;
        host.attach_participant("worker".parse()?, move |_: Attempt| {
            ran.fetch_add(1, Ordering::Relaxed);
            async move {
                if !pause.is_zero() {
                    Delay::new(pause).await;
                }
                Ok(Report::completed())
            }
        });
        hosts.push(host);
    }
    println!("ready");
    stdin().read_line(&mut String::new())?;
    try_join_all(hosts.iter().map(Host::run)).await?;
    println!("{}", ran.load(Ordering::Relaxed));
    Ok(())
}
