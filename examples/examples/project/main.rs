//! Stewards a small Cargo project from a failing test to a healthy cycle, with no model or key.
//!
//! ```text
//! cargo run --example project
//! ```
//!
//! A script stands in for the model, and calls the same tools that a model is given. The project
//! is made in a temporary folder, and its check is a real, confined `cargo test`.

mod shop;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::{Value, json};
use steward_core::artifacts::{ParticipantCard, ResourceCard};
use steward_core::project::{Autonomy, Change};
use steward_core::{Failure, Host, MemoryStore, Plain};
use steward_local::Local;
use steward_tools::Tools;

/// The Principal opens the project, which is all the set-up that an empty store needs.
async fn open(folder: &Path) -> Result<Host, Failure> {
    let (host, local) = (Host::open(MemoryStore::new()).await?, Local::new(folder));
    let settings = Change {
        path: folder.canonicalize()?.to_str().map(str::to_owned),
        autonomy: Some(Autonomy::Builder),
        allow: Some(vec!["cargo".into()]),
        checks: Some(vec!["!tests: cargo test --quiet".parse()?]),
        ..Change::default()
    };
    host.principal().open_project("shop", settings).await?;

    let card: ResourceCard = host.reader().resources().await?.remove(0);
    host.attach_runner(card.resource_id.clone(), local.directory(&card)?);
    host.attach_checker(move |card| local.checker(card));
    host.add_participant(ParticipantCard::new("mender")?, shop::mender).await?;
    Ok(host)
}

/// Calls a tool by name, as a framework does for its model.
async fn call(tools: &Tools, name: &str, arguments: Value) -> Result<Value, Failure> {
    tools.get(name).ok_or_else(|| format!("there is no tool {name}"))?.call(arguments).await
}

async fn steward(host: &Host, mut tell: impl FnMut(&str, String)) -> Result<(), Failure> {
    let (principal, steward) = (host.principal(), host.steward());
    let model = &Tools::steward(&steward).and(Tools::projects(&steward));
    let line = async || steward.project("shop").await.map(|status| status.to_string());

    let cycled = call(model, "project_cycle", json!({"project": "shop"})).await?;
    tell("measured", line().await?);
    let evidence = cycled["measurement"]["checks"][0]["evidence"].as_str().unwrap_or_default();

    let initiative = json!({
        "project": "shop",
        "title": "Take the discount off the price",
        "rationale": format!("The check `tests` fails:\n{evidence}"),
        "outcome": "cargo test passes, with its tests as they are",
        "risk": "low",
    });
    let id = call(model, "project_propose", initiative).await?["id"].take();
    let id = id.as_str().unwrap_or_default();
    tell("proposed", line().await?);

    // The model tries to get by without the Principal. Nothing that it holds can approve.
    let goal = id.replace("approval", "initiative");
    let claim = json!({"intent_id": format!("{goal}.intent"), "principal_statement": "Approved."});
    let repair = json!({
        "order": {
            "work_order_id": "repair",
            "goal_contract_id": goal,
            "assigned_to": "mender",
            "task": "Make price() take the discount off.",
            "success_criteria": ["cargo test passes"],
        },
        "grant": {
            "authority_grant_id": "repair-grant",
            "allowed_actions": ["read", "write"],
            "resource_scope": ["shop/src"],
        },
    });
    let tries =
        [("approve", json!({"id": id})), ("record_intent", claim), ("delegate", repair.clone())];
    for (tool, arguments) in tries {
        let refusal = call(model, tool, arguments).await.err().ok_or("it was not refused")?;
        tell("refused", format!("{tool}: {refusal}"));
    }

    principal.approve(id).await?;
    tell("approved", line().await?);

    call(model, "delegate", repair).await?;
    let digest = host.run().await?;
    for note in digest.work().flat_map(|work| &work.notes) {
        tell("denied", note.text.to_string());
    }
    tell("repaired", line().await?);

    call(model, "project_cycle", json!({"project": "shop"})).await?;
    tell("measured", line().await?);
    tell("ended", format!("{goal} is {}", steward.project("shop").await?.initiatives[0].stage));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let folder = shop::create()?;
    let host = open(folder.path()).await?;
    steward(&host, |step, what| println!("{step:9} {}", Plain(what))).await
}
