//! A coordinator delivers a trail guide in two cycles, with no model, key or server.
//!
//! ```text
//! cargo run --example coordinators
//! ```
//!
//! It delegates to a Python program, which delegates to an in-process helper. After the first cycle
//! the Principal corrects it from the goal's conversation. Its process is killed in the second
//! cycle, another takes over, and the answer arrives once, in the conversation that asked.

mod team;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, StewardRelationship,
    WorkOrder,
};
use steward_core::conversation::{Fate, Handoff, Scope, Ticket};
use steward_core::{Digest, Failure, Host, Plain, Plan};
use steward_fs_store::FsStore;
use steward_local::Local;

/// Set for the process that is going to be killed, to the folder that it works in.
const DOOMED: &str = "COORDINATORS_FOLDER";
/// The file by which that process shows that it is in the middle of the second cycle.
const MIDWAY: &str = "midway";

async fn open(folder: &Path) -> Result<Host, Failure> {
    let store = FsStore::open(folder.join("state"), &"guides".parse()?)?;
    Ok(Host::builder(store).spawner(|attempt| drop(tokio::spawn(attempt))).open().await?)
}

/// Registers the team and runs it here. A `doomed` coordinator stands still midway.
async fn staff(host: &Host, folder: &Path, doomed: bool) -> Result<(), Failure> {
    let local = Local::new(folder.join("team")).protect(folder.join("state"));
    let mut guide = ResourceCard::new("guide", "directory")?;
    guide.path = Some("../guide".into());
    host.add_resource(guide.clone(), local.directory(&guide)?).await?;

    let mut surveyor = ParticipantCard::new("surveyor")?;
    surveyor.command = vec!["python3".into(), "surveyor.py".into()];
    host.add_participant(surveyor.clone(), local.participant(&surveyor)?).await?;
    host.add_participant(ParticipantCard::new("gauge")?, team::gauge).await?;

    let mark = folder.join(MIDWAY);
    let lead = move |attempt| {
        let mark = mark.clone();
        team::coordinator(attempt, async move {
            if doomed && fs::write(mark, "").is_ok() {
                std::future::pending::<()>().await;
            }
        })
    };
    Ok(host.add_participant(ParticipantCard::new("lead")?, lead).await?)
}

/// An order whose grant has a `delegation_depth` is all that makes `lead` a coordinator.
fn plan() -> Result<Plan, Failure> {
    let order = WorkOrder::new("deliver", "trail", "Deliver the guide.")?
        .criterion("guide.md gives the trail's length")
        .assign("lead")?;
    let mut grant = AuthorityGrant::new("for-lead")?.allow(["read", "write"]).scope(["guide"]);
    grant.delegation_depth = 2;
    Ok(Plan::new()
        .intent(IntentRecord::new("intent", "I need a guide to the ridge trail.")?)
        .goal(GoalContract::new("trail", "intent", "The ridge trail has a guide.")?)
        .order_under(order, grant))
}

/// The life of the first process.
async fn doomed(folder: &Path) -> Result<(), Failure> {
    let host = open(folder).await?;
    staff(&host, folder, true).await?;
    host.steward().submit(plan()?).await?;
    let reader = host.reader();
    host.run_until(tokio::time::timeout(Duration::from_secs(120), reader.wait("deliver")))
        .await???;
    Ok(())
}

/// Kills its process when dropped.
struct Doomed(std::process::Child);

impl Drop for Doomed {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Doomed {
    async fn until(
        &mut self,
        reached: impl AsyncFn() -> Result<bool, Failure>,
    ) -> Result<(), Failure> {
        while !reached().await? {
            if let Some(status) = self.0.try_wait()? {
                return Err(format!("the first process ended early, with {status}").into());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

/// What came of a run: each answer with the conversation that it arrived in, and the final digest.
struct Ending {
    arrivals: Vec<(&'static str, Ticket)>,
    digest: Digest,
}

/// Plays the Principal. `first` starts the process that runs [`doomed`].
async fn story(folder: &Path, mut first: Command) -> Result<Ending, Failure> {
    fs::create_dir(folder.join("guide"))?;
    fs::create_dir(folder.join("team"))?;
    fs::write(folder.join("guide/legs.txt"), "3.5\n4.0\n2.5\n")?;
    fs::write(folder.join("team/surveyor.py"), include_str!("surveyor.py"))?;
    let host = open(folder).await?;
    let (principal, steward) = (host.principal(), host.steward());
    principal
        .establish(StewardRelationship::new("guides", "you", "steward")?.allow(["read", "write"]))
        .await?;

    let mut first = Doomed(first.env(DOOMED, folder).stdout(Stdio::null()).spawn()?);
    let waits = |digest: Digest| {
        digest.work().any(|it| it.reason.as_deref() == Some("waits for a message"))
    };
    first.until(async || Ok(waits(principal.digest().await?))).await?;
    println!("cycle 1: {}", fs::read_to_string(folder.join("guide/survey-1.md"))?.trim());

    let general = principal.converse("general", Scope::Portfolio).await?;
    let chat = principal.converse("trail-chat", Scope::Goal("trail".parse()?)).await?;
    let turn = chat.say("Our readers walk in kilometres, so please use those.").await?;
    let request = turn.hand_off(Handoff::new("trail", "lead", "Change the guide's unit.")?).await?;
    println!("you, in trail-chat: {} ({request})", turn.message().text);

    first.until(async || Ok(folder.join(MIDWAY).exists())).await?;
    drop(first);
    println!("cycle 2: the coordinator's process is killed, with {request} unanswered");
    staff(&host, folder, false).await?;
    host.run().await?;
    println!("cycle 2, resumed: {}", fs::read_to_string(folder.join("guide/guide.md"))?.trim());

    let arrivals = Mutex::new(Vec::new());
    for (name, conversation) in
        [("general", &general), ("trail-chat", &chat), ("trail-chat", &chat)]
    {
        let screen = |answer: &Ticket| match arrivals.lock() {
            Ok(mut arrivals) => {
                arrivals.push((name, answer.clone()));
                Fate::Sent
            }
            Err(_) => Fate::NotSent,
        };
        conversation.deliver(&screen).await?;
    }
    chat.accept(&request).await?;
    let digest = steward.close("trail", "The guide is ready.", &[]).await?;
    Ok(Ending { arrivals: arrivals.into_inner()?, digest })
}

async fn run() -> Result<(), Failure> {
    if let Some(folder) = std::env::var_os(DOOMED) {
        return doomed(folder.as_ref()).await;
    }
    let folder = tempfile::tempdir()?;
    let ending = story(folder.path(), Command::new(std::env::current_exe()?)).await?;
    for (conversation, answer) in &ending.arrivals {
        let conclusion = Plain(answer.conclusion.as_deref().unwrap_or_default());
        println!("{}, in {conversation}: {conclusion}", answer.handoff.to);
    }
    println!("\n{}", ending.digest);
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    run().await.map_or_else(
        |error| {
            eprintln!("{}", Plain(error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
