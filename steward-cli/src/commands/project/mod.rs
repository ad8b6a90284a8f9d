//! `steward project`.

mod open;
mod print;

use serde_json::json;
use steward_core::artifacts::{Id, RiskLevel};
use steward_core::project::{Mode, Proposal};

use crate::context::Context;
use crate::exit::Outcome;
use crate::output::{self, FAINT, Painted};
use crate::words::Words;
use crate::{attach, progress};

/// Give a project a level of autonomy, measure its health, and file initiatives
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Open(Box<open::Args>),
    /// Show one project, or the board of all
    #[command(visible_alias = "board")]
    Status {
        /// The project
        id: Option<String>,
    },
    /// Run a project's checks and record what they measure; exits 0 whatever the health
    Cycle {
        /// The project
        id: String,
        /// Run nothing if a cycle was completed for this key, such as a commit's hash
        #[arg(long, value_name = "KEY", aliases = ["trigger-key", "key"])]
        trigger: Option<String>,
    },
    /// File an initiative, for `steward approve` or `steward reject`
    Propose {
        /// The project
        id: String,
        /// What to do, in a line
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        title: String,
        /// Why
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        rationale: String,
        /// What will be true afterwards
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        outcome: String,
        /// low, medium or high
        #[arg(long, value_name = "LEVEL")]
        risk: RiskLevel,
    },
    /// Stop proposals and changes; the project is still read and measured
    Pause {
        /// The project
        id: String,
    },
    /// Stop everything in a project, cycles included
    Freeze {
        /// The project
        id: String,
    },
    /// Let a paused or frozen project go on
    Resume {
        /// The project
        id: String,
    },
    /// Say why a project is critical, which stops proposals until you clear it
    Critical {
        /// The project
        id: String,
        #[command(flatten)]
        reason: Words,
        /// It is critical no longer
        #[arg(long)]
        clear: bool,
    },
    /// Give a conversation a project's line at each request
    Bind {
        /// The project; leave it out to unbind
        id: Option<Id>,
        /// The conversation
        #[arg(long, value_name = "ID")]
        conversation: String,
    },
}

impl Verb {
    fn project(&self) -> Option<&str> {
        match self {
            Self::Open(open) => Some(open.id.as_str()),
            Self::Status { id } => id.as_deref(),
            Self::Bind { id, .. } => id.as_ref().map(Id::as_str),
            Self::Cycle { id, .. }
            | Self::Propose { id, .. }
            | Self::Pause { id }
            | Self::Freeze { id }
            | Self::Resume { id }
            | Self::Critical { id, .. } => Some(id.as_str()),
        }
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let context = &context.for_project(self.verb.project()).await?;
        match self.verb {
            Verb::Open(open) => open.run(context).await,
            Verb::Status { id: None } => board(context).await,
            Verb::Status { id: Some(id) } => {
                let status = context.reader().await?.project(id).await?;
                context.print(&status, || print::project(&status))
            }
            Verb::Cycle { id, trigger } => cycle(context, &id, trigger.as_deref()).await,
            Verb::Propose { id, title, rationale, outcome, risk } => {
                let proposal = Proposal { title, rationale, outcome, risk };
                let approval = context.principal().await?.propose(&id, proposal).await?;
                context.print(&json!({"id": approval, "project": id, "stage": "proposed"}), || {
                    let next = format!("steward approve {approval}, or steward reject {approval}");
                    format!("proposed {approval}\n  {}", Painted(FAINT, next))
                })
            }
            Verb::Pause { id } => set_mode(context, &id, Mode::Paused, "paused").await,
            Verb::Freeze { id } => set_mode(context, &id, Mode::Frozen, "froze").await,
            Verb::Resume { id } => set_mode(context, &id, Mode::Active, "resumed").await,
            Verb::Critical { id, reason, clear } => {
                let reason = (!clear).then(|| reason.text());
                context.principal().await?.set_critical(&id, reason.as_deref()).await?;
                context.done(if clear { "cleared" } else { "marked" }, &id)
            }
            Verb::Bind { id, conversation } => {
                let done = if id.is_some() { "bound" } else { "unbound" };
                context.principal().await?.conversation(&conversation).await?.bind(id).await?;
                context.done(done, &conversation)
            }
        }
    }
}

async fn board(context: &Context) -> Outcome {
    let projects = match context.chosen().await? {
        Some(_) => context.reader().await?.projects().await?,
        None => Vec::new(),
    };
    context.print(&projects, || print::board(&projects))
}

async fn cycle(context: &Context, id: &str, trigger: Option<&str>) -> Outcome {
    let host = context.host().await?;
    attach::checker(&host, &context.location()?).await?;
    let spinner = progress::spinner("measuring");
    let cycled = host.principal().cycle(id, trigger).await?;
    drop(spinner);
    if !cycled.ran {
        output::remark("nothing was run: a cycle was already completed for that trigger key");
    }
    context.print(&cycled, || print::project(&cycled.project))
}

async fn set_mode(context: &Context, id: &str, mode: Mode, done: &str) -> Outcome {
    context.principal().await?.set_mode(id, mode).await?;
    context.done(done, id)
}
