//! `cargo bench -p steward-artifacts` prints the best of five runs of each job.
#![allow(clippy::unwrap_used)]

use std::hint::black_box;
use std::time::Instant;

use steward_artifacts::{WorkOrder, find_secret, read_artifacts, secret_in};

/// Seconds for one call.
fn time<T>(calls: u32, job: impl Fn() -> T) -> f64 {
    let run = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(job())));
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    (0..5).map(run).fold(f64::INFINITY, f64::min)
}

fn order(n: usize) -> WorkOrder {
    let order = WorkOrder::new(format!("work-{n}"), "goal-1", "Write the index of the notes.");
    let order = order.unwrap().criterion("index.md lists every note");
    order.assign("worker").unwrap().under("auth-1").unwrap()
}

fn main() {
    let small = order(1);
    let json = serde_json::to_string(&small).unwrap();
    for (job, seconds) in [
        ("secret_in", time(20_000, || secret_in(black_box(&small)))),
        ("write", time(20_000, || serde_json::to_string(black_box(&small)))),
        ("read", time(20_000, || serde_json::from_str::<WorkOrder>(black_box(&json)))),
    ] {
        println!("{job}, an order of {} bytes: {:.0} ns", json.len(), seconds * 1e9);
    }

    let ordinary = [include_str!("../tests/it/examples.yaml"), include_str!("../src/grant.rs")];
    for (name, piece) in [
        ("ordinary text", &*ordinary.concat()),
        ("sk-", "sk-"),
        ("eyJ-", "eyJ-"),
        ("://", "://a:b"),
    ] {
        for megabytes in [1, 10] {
            let text = piece.repeat(megabytes * 1_000_000 / piece.len());
            let seconds = time(1, || assert_eq!(find_secret(black_box(&text)), None));
            println!(
                "find_secret, {megabytes} MB of {name}: {:.0} MB/s",
                megabytes as f64 / seconds
            );
        }
    }

    for count in [10_000, 100_000] {
        let orders: Vec<_> = (0..count).map(order).collect();
        let documents = orders.iter().map(|order| serde_yaml::to_string(order).unwrap());
        let yaml = documents.collect::<Vec<_>>().join("---\n");
        for (format, file) in [("YAML", yaml), ("JSON", serde_json::to_string(&orders).unwrap())] {
            let read = || assert_eq!(read_artifacts(file.as_bytes()).unwrap().len(), count);
            println!("read_artifacts, {count} orders in {format}: {:.0} ms", time(1, read) * 1e3);
        }
    }
}
