//! What a guard adds to a tool call, with the in-memory store: `cargo bench -p steward-rig`.
//!
//! A scripted model makes several calls in one turn. Runs with and without the guard alternate, and
//! the figures are medians of wall time. A run is short, so that few are interrupted.

use std::time::Instant;

use rig_agent::AgentBuilder;
use rig_agent::test_utils::{MockCompletionModel, MockTurn};
use rig_agent::tool::{DynamicTool, ToolOutput};
use rig_core::message::{AssistantContent, ToolName};
use serde_json::{Value, json};
use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, Rule,
    StewardRelationship, WorkOrder,
};
use steward_core::{Failure, Host, MemoryStore, Plan};
use steward_local::Local;
use steward_rig::{Guard, Mapping};

const MAPPING: &str = "tools:
  look: {actions: read, arguments: {name: name}}
  put: {actions: write, arguments: {name: name, content: param}}
  open: {actions: read, arguments: {name: path}}";

struct Case {
    title: &'static str,
    tool: &'static str,
    sent: usize,
    returned: usize,
}

const CASES: [Case; 5] = [
    Case { title: "read by name, 100 B", tool: "look", sent: 0, returned: 100 },
    Case { title: "read by path, 100 B", tool: "open", sent: 0, returned: 100 },
    Case { title: "write by name, 100 B", tool: "put", sent: 100, returned: 2 },
    Case { title: "read by name, 1 MB", tool: "look", sent: 0, returned: 1_000_000 },
    Case { title: "write by name, 1 MB", tool: "put", sent: 1_000_000, returned: 2 },
];

fn text(bytes: usize) -> String {
    "a line of some notes\n".chars().cycle().take(bytes).collect()
}

async fn guard(folder: &std::path::Path) -> Result<(Host, Guard), Failure> {
    let host = Host::open(MemoryStore::new()).await?;
    let principal = host.principal();
    let relationship = StewardRelationship::new("rel", "owner", "steward")?;
    principal.establish(relationship.allow(["read", "write"])).await?;
    let card = ResourceCard { path: Some(".".into()), ..ResourceCard::new("repo", "directory")? };
    principal.register(card.clone()).await?;
    principal.register(ParticipantCard::new("agent")?).await?;
    let grant = AuthorityGrant::new("grant")?.allow(["read", "write"]).scope(["repo/notes"]);
    let order = WorkOrder::new("work", "goal", "Work.")?.criterion("done").assign("agent")?;
    let plan = Plan::new()
        .intent(IntentRecord::new("intent", "Work.")?)
        .goal(GoalContract::new("goal", "intent", "Work.")?)
        .order_under(order, grant.rule(Rule::forbid(["*"]).on([".env", "*.pem"])));
    principal.submit(plan).await?;
    let mapped =
        Mapping::read(MAPPING)?.on_directory("repo", Local::new(folder).directory(&card)?)?;
    let guard = Guard::new(&host.begin("work").await?, mapped);
    Ok((host, guard))
}

/// Microseconds a call.
async fn time(case: &Case, calls: usize, guard: Option<&Guard>) -> Result<f64, Failure> {
    let (name, output) = (ToolName::new(case.tool)?, text(case.returned));
    let call = |nth| {
        let mut arguments = json!({"name": format!("notes/{nth}.md")});
        if case.sent > 0 {
            arguments["content"] = Value::from(text(case.sent));
        }
        AssistantContent::tool_call(format!("call-{nth}"), name.clone(), arguments)
    };
    let turns = [MockTurn::from_contents((0..calls).map(call)), MockTurn::text("Done.")];
    let tool = DynamicTool::new(name, "A tool.", json!({"type": "object"}), move |_| {
        Box::pin(std::future::ready(Ok(ToolOutput::text(output.clone()))))
    });
    let agent =
        AgentBuilder::new(MockCompletionModel::from_turns(turns)).dynamic_tool(tool).build();
    let (prompt, started) = (agent.prompt("Work.").max_turns(2), Instant::now());
    match guard {
        Some(guard) => guard.run(prompt).await?,
        None => prompt.await?,
    };
    let taken = started.elapsed().as_secs_f64() * 1e6 / calls as f64;
    match guard.is_none_or(|guard| guard.evidence().len() == calls) {
        true => Ok(taken),
        false => Err("a call was denied".into()),
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let folder = tempfile::tempdir()?;
    std::fs::create_dir(folder.path().join("notes"))?;
    (0..50)
        .try_for_each(|nth| std::fs::write(folder.path().join(format!("notes/{nth}.md")), ""))?;
    let only = std::env::args().skip(1).find(|it| !it.starts_with('-')).unwrap_or_default();
    println!("{:<22} {:>10} {:>10} {:>10}", "µs a call", "direct", "guarded", "added");
    for case in CASES.iter().filter(|case| case.title.contains(&only)) {
        let (calls, rounds) = if case.sent + case.returned > 1_000 { (2, 61) } else { (10, 2_001) };
        let (mut direct, mut guarded) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            let (_host, guard) = guard(folder.path()).await?;
            direct.push(time(case, calls, None).await?);
            guarded.push(time(case, calls, Some(&guard)).await?);
        }
        let (direct, guarded) = (median(direct), median(guarded));
        println!("{:<22} {direct:>10.1} {guarded:>10.1} {:>10.1}", case.title, guarded - direct);
    }
    Ok(())
}
