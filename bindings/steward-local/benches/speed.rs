//! What a call through the gate costs beside the same call made directly.
//!
//! `cargo bench -p steward-local`. The direct call and the two gated ones take turns, so that all
//! meet the same load, and each figure is a median.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use steward_core::artifacts::{
    GoalContract, IntentRecord, ResourceCard, Rule, StewardRelationship, WorkOrder,
};
use steward_core::{Attempt, Failure, Host, MemoryStore, Plan, Request, Store};
use steward_fs_store::FsStore;
use steward_local::Local;

async fn begin(store: impl Store, base: &Path, forbid: bool) -> Result<(Host, Attempt), Failure> {
    let host = Host::open(store).await?;
    let mut relationship = StewardRelationship::new("rel", "owner", "steward")?.allow(["*"]);
    if forbid {
        relationship = relationship.rule(Rule::forbid(["*"]).on(["*.pem"]));
    }
    host.principal().establish(relationship).await?;
    let mut card = ResourceCard::new("repo", "directory")?;
    card.path = Some("repo".into());
    let local = Local::new(base).protect(base.join("store"));
    host.add_resource(card.clone(), local.directory(&card)?).await?;
    let plan = Plan::new()
        .intent(IntentRecord::new("intent", "Measure.")?)
        .goal(GoalContract::new("goal", "intent", "It is measured.")?)
        .order(WorkOrder::new("work", "goal", "Act.")?.criterion("it acted").assign("steward")?);
    host.steward().submit(plan).await?;
    let attempt = host.steward().begin("work").await?;
    Ok((host, attempt))
}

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
            let done = attempt.act(request).await?;
            times.push(start.elapsed());
            if done.output.get("success").is_some_and(|success| success == false) {
                return Err(done.output.to_string().into());
            }
        }
    }
    let [direct, memory, file] = times.map(|mut times| {
        times.sort_unstable();
        times[rounds / 2].as_secs_f64() * 1e6
    });
    println!("{name:<34}{direct:>10.1}{:>+16.1}{:>+14.1}", memory - direct, file - direct);
    Ok(())
}

async fn measure(forbid: bool) -> Result<(), Failure> {
    let base = tempfile::tempdir()?;
    let (base, repo) = (base.path(), base.path().join("repo"));
    for folder in 0..100 {
        let folder = repo.join(format!("src/{folder}"));
        fs::create_dir_all(&folder)?;
        (0..100).try_for_each(|file| fs::write(folder.join(format!("{file}.rs")), ""))?;
    }
    let (_memory, in_memory) = begin(MemoryStore::new(), base, forbid).await?;
    let store = FsStore::open(base.join("store"), &"rel".parse()?)?;
    let (_file, in_file) = begin(store, base, forbid).await?;
    let attempts = [in_memory, in_file];

    let sizes = [("1 KB", 1_000, 1_000), ("1 MB", 1_000_000, 100)];
    for (name, size, rounds) in sizes.into_iter().filter(|_| !forbid) {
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
    let name = if forbid { "exec, a forbid over 10,000 files" } else { "exec" };
    let exec = || Request::new("exec", "repo").param("program", "true");
    row(name, 100, &attempts, exec, || Command::new("true").current_dir(&repo).output()).await
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    println!("{:<34}{:>10}{:>16}{:>14}", "microseconds", "direct", "memory store", "file store");
    measure(false).await?;
    measure(true).await
}
