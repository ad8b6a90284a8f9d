//! Reviews a source tree, with no model, key or server.
//!
//! ```text
//! cargo run --release --example review -- PATH
//! ```
//!
//! Three reviewers read their parts of the tree in parallel, through the gate, and an auditor
//! recomputes what each claims. One reviewer tries to write into the tree, and is denied. An editor
//! then publishes the report, if you approve. Nothing in PATH changes.

mod tally;
mod team;
#[cfg(test)]
mod tests;

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, RiskLevel, Rule,
    StewardRelationship, WorkOrder,
};
use steward_core::{Digest, Failure, Host, MemoryStore, Pending, Plain, Plan};
use steward_local::Local;

use crate::tally::Part;

/// What the Principal allows at all, who can work, and what on.
async fn set_up(path: &str) -> Result<Host, Failure> {
    let spawn = |attempt| drop(tokio::spawn(attempt));
    let host = Host::builder(MemoryStore::new()).spawner(spawn).open().await?;

    let private = [".env", "*.pem", ".git", "node_modules", "target"];
    let relationship = StewardRelationship::new("review", "you", "steward")?
        .allow(["read", "list"])
        .confirm(["publish"])
        .rule(Rule::forbid(["*"]).on(private));
    host.principal().establish(relationship).await?;

    let mut tree = ResourceCard::new("tree", "directory")?;
    tree.path = Some(path.to_owned());
    host.add_resource(tree.clone(), Local::new(".").directory(&tree)?).await?;
    host.add_resource(ResourceCard::new("screen", "display")?, team::Screen).await?;

    for part in Part::ALL {
        let card = ParticipantCard::new(format!("{part}-reviewer"))?.can([part.to_string()]);
        host.add_participant(card, team::reviewer).await?;
    }
    host.add_participant(ParticipantCard::new("auditor")?, team::auditor).await?;
    host.add_participant(ParticipantCard::new("editor")?, team::editor).await?;
    Ok(host)
}

/// The Steward's plan. Each order has a grant of its own, narrower than the standing policy.
fn plan() -> Result<Plan, Failure> {
    let mut plan = Plan::new().goal(GoalContract::new("goal", "intent", "The tree is reviewed.")?);
    let reading = |id: String| Ok::<_, Failure>(AuthorityGrant::new(id)?.allow(["read", "list"]));
    let mut publish = WorkOrder::new("publish", "goal", "Publish the findings.")?
        .criterion("the report is published")
        .assign("editor")?;

    for part in Part::ALL {
        let review = WorkOrder::new(part.order(), "goal", format!("Review the {part} files."))?
            .criterion(team::CRITERION)
            .needs([part.to_string()])
            .risk(RiskLevel::Medium)
            .verified_by("auditor")?;
        plan = plan.order_under(review, reading(format!("read-{part}"))?.scope(["tree"]));
        publish = publish.after(part.order())?;
    }
    let publishing = AuthorityGrant::new("publishing")?.confirm(["publish"]).scope(["screen"]);
    Ok(plan.order_under(publish, publishing))
}

/// Runs the review. `decide` speaks for the Principal, and `None` leaves a matter pending.
async fn review(path: &str, decide: impl Fn(&Pending) -> Option<bool>) -> Result<Digest, Failure> {
    let host = set_up(path).await?;
    let (principal, steward) = (host.principal(), host.steward());
    principal.submit(IntentRecord::new("intent", "Review this tree, and change nothing.")?).await?;
    steward.submit(plan()?).await?;

    loop {
        let digest = host.run().await?;
        let Some(pending) = digest.decisions_needed.first() else {
            return Ok(steward.close("goal", "The review has ended.", &[]).await?);
        };
        match decide(pending) {
            Some(true) => principal.approve(&pending.id).await?,
            Some(false) => principal.reject(&pending.id, "not now").await?,
            None => return Ok(digest),
        }
    }
}

fn ask_on_terminal(pending: &Pending) -> Option<bool> {
    if !stdin().is_terminal() {
        return None;
    }
    let in_full = serde_json::to_string_pretty(&pending.matter).ok()?;
    in_full.lines().for_each(|line| eprintln!("{}", Plain(line)));
    eprint!("{}\nApprove? [y/N] ", Plain(&pending.summary));
    let answer = stdin().lines().next()?.ok()?;
    Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

#[tokio::main]
async fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.into_string()).collect();
    let [Ok(path)] = &args[..] else {
        eprintln!("usage: review PATH");
        return ExitCode::from(2);
    };
    match review(path, ask_on_terminal).await {
        Ok(digest) => {
            println!("{digest}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{}", Plain(error));
            ExitCode::FAILURE
        }
    }
}
