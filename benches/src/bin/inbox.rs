//! What settled requests cost: opening the file store, its snapshot, and reading an inbox.

use std::time::Instant;

use futures::executor::block_on;
use steward_core::artifacts::{
    GoalContract, IntentRecord, ParticipantCard, StewardRelationship, WorkOrder,
};
use steward_core::conversation::{Decision, Fate, Handoff, Scope, Ticket};
use steward_core::{Failure, Host, MemoryStore, Plan, Store};
use steward_fs_store::FsStore;

/// A log with this many settled requests and then three open ones. None is accepted, so the most
/// that can stay in the state does.
async fn history(settled: usize) -> Result<MemoryStore, Failure> {
    let store = MemoryStore::new();
    let host = Host::open(store.clone()).await?;
    let (principal, inbox) = (host.principal(), host.inbox("ann")?);
    principal.establish(StewardRelationship::new("rel", "owner", "steward")?).await?;
    principal.register(ParticipantCard::new("ann")?).await?;
    let order = WorkOrder::new("work", "goal", "Work.")?.criterion("done").assign("ann")?;
    let plan = Plan::new().intent(IntentRecord::new("intent", "Work.")?);
    principal.submit(plan.goal(GoalContract::new("goal", "intent", "Work.")?).order(order)).await?;
    let chat = principal.converse("chat", Scope::Portfolio).await?;
    for number in 0..settled + 3 {
        let turn = chat.say("Please use metric units throughout.").await?;
        let request = turn.hand_off(Handoff::new("goal", "ann", "Change the units.")?).await?;
        inbox.read(None).await?;
        if number < settled {
            inbox.acknowledge(&request, Decision::Adopt, "").await?;
            inbox.report(&request, "They are metric now.").await?;
            chat.deliver(&|_: &Ticket| Fate::Sent).await?;
        }
    }
    Ok(store)
}

/// The median of 101 runs, in microseconds.
async fn median<T>(run: impl AsyncFn() -> Result<T, Failure>) -> Result<f64, Failure> {
    let mut times = Vec::new();
    for _ in 0..101 {
        let started = Instant::now();
        run().await?;
        times.push(started.elapsed());
    }
    times.sort_unstable();
    Ok(times[50].as_secs_f64() * 1e6)
}

async fn measure(settled: usize) -> Result<(), Failure> {
    let (folder, history) = (tempfile::tempdir()?, history(settled).await?);
    let store = || Ok::<_, Failure>(FsStore::open(folder.path(), &"rel".parse()?)?);
    let (copy, mut records) = (store()?, 0);
    while let page @ [_, ..] = &history.read(records, 10_000).await?[..] {
        copy.append(records, page).await?;
        records += page.len() as u64;
    }
    // A host takes a snapshot only every 1,024 records, and replays the rest on opening.
    let snapshot = history.load_cache("snapshot").await?.unwrap_or_default();
    copy.save_cache("snapshot", snapshot.clone()).await?;

    let open = median(async || Ok(Host::open(store()?).await?)).await?;
    let inbox = Host::open(store()?).await?.inbox("ann")?;
    let read = median(async || Ok(inbox.read(None).await?)).await?;
    println!(
        "{settled:>7} settled, {records:>6} records: open {open:6.0} µs, snapshot {:>6} bytes, \
         read {} requests {read:5.1} µs",
        snapshot.len(),
        inbox.read(None).await?.len(),
    );
    Ok(())
}

fn main() -> Result<(), Failure> {
    [100, 1_000, 100_000].into_iter().try_for_each(|settled| block_on(measure(settled)))
}
