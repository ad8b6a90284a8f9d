//! An order that may do anything in a directory.

use std::path::Path;

use steward_core::artifacts::{
    GoalContract, IntentRecord, ResourceCard, Rule, StewardRelationship, WorkOrder,
};
use steward_core::{Attempt, Failure, Host, Plan, Store};
use steward_local::Local;

/// The directory is `repo` in `base`, and has `target` as its cache.
pub async fn begin(
    store: impl Store,
    base: &Path,
    forbidden: &[&str],
) -> Result<(Host, Attempt), Failure> {
    let host = Host::open(store).await?;
    let mut relationship = StewardRelationship::new("rel", "owner", "steward")?.allow(["*"]);
    if !forbidden.is_empty() {
        relationship = relationship.rule(Rule::forbid(["*"]).on(forbidden));
    }
    host.principal().establish(relationship).await?;
    let mut card = ResourceCard::new("repo", "directory")?;
    (card.path, card.cache) = (Some("repo".into()), vec!["target".into()]);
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
