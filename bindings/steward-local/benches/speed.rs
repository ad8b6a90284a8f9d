//! What a call through the gate costs beside the same call made directly.
//!
//! `cargo bench -p steward-local`. The direct call and the two gated ones take turns, so that all
//! meet the same load, and each figure is a median.

mod support;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use steward_core::{Attempt, Failure, MemoryStore, Request};
use steward_fs_store::FsStore;

use self::support::begin;

/// A write as atomic and as durable as the runner's.
fn replace(path: &Path, content: &str) -> std::io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = fs::File::create(&draft)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}

async fn row<T>(
    name: &str,
    rounds: usize,
    attempts: &[Attempt; 2],
    request: impl Fn() -> Request,
    direct: impl Fn() -> std::io::Result<T>,
) -> Result<(), Failure> {
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..rounds {
        let start = Instant::now();
        std::hint::black_box(direct()?);
        times[0].push(start.elapsed());
        for (attempt, times) in attempts.iter().zip(&mut times[1..]) {
            let (request, start) = (request(), Instant::now());
            attempt.act(request).await?;
            times.push(start.elapsed());
        }
    }
    let [direct, memory, file] = times.map(|mut times| {
        times.sort_unstable();
        times[rounds / 2].as_secs_f64() * 1e6
    });
    println!("{name:<34}{direct:>10.1}{:>+16.1}{:>+14.1}", memory - direct, file - direct);
    Ok(())
}

async fn measure() -> Result<(), Failure> {
    let base = tempfile::tempdir()?;
    let (base, repo) = (base.path(), base.path().join("repo"));
    fs::create_dir_all(repo.join("src"))?;
    let (_memory, in_memory) = begin(MemoryStore::new(), base, &[]).await?;
    let store = FsStore::open(base.join("store"), &"rel".parse()?)?;
    let (_file, in_file) = begin(store, base, &[]).await?;
    let attempts = [in_memory, in_file];

    let sizes = [("1 KB", 1_000, 1_000), ("1 MB", 1_000_000, 100)];
    for (name, size, rounds) in sizes {
        // A file of its own, since another's write to one that an order has read is a conflict.
        let (resource, content) =
            (format!("repo/src/file-{size}"), "some text\n".repeat(size / 10));
        let path = base.join(&resource);
        let write = || Request::new("write", &resource).param("content", content.as_str());
        let direct = || replace(&path, &content);
        row(&format!("write {name}"), rounds, &attempts, write, direct).await?;
        let (read, direct) = (|| Request::new("read", &resource), || fs::read_to_string(&path));
        row(&format!("read {name}"), rounds, &attempts, read, direct).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    println!("{:<34}{:>10}{:>16}{:>14}", "microseconds", "direct", "memory store", "file store");
    measure().await
}
