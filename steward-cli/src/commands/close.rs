//! `steward close`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::views;
use crate::words::Words;

/// Close a goal whose orders have all ended, and show its final digest
#[derive(clap::Args)]
pub struct Args {
    /// The goal
    goal: String,
    #[command(flatten)]
    answer: Words,
    /// Something that is left to do; repeat it for more
    #[arg(long, value_name = "TEXT")]
    follow_up: Vec<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let follow_ups: Vec<_> = self.follow_up.iter().map(String::as_str).collect();
        let principal = context.principal().await?;
        let digest = principal.close(&self.goal, &self.answer.text(), &follow_ups).await?;
        context.print(&digest, || views::digest(&digest))
    }
}
