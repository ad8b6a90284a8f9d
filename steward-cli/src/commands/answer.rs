//! `steward answer`.

use crate::context::Context;
use crate::exit::Outcome;

/// Answer an escalation, or say what became of an action whose outcome is unknown
#[derive(clap::Args)]
pub struct Args {
    /// The id that `steward pending` shows
    id: String,
    /// One of the escalation's options; for an action, `done` or `not-done`
    #[arg(required = true, allow_negative_numbers = true)]
    choice: Vec<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        context.principal().await?.answer(&self.id, &self.choice.join(" ")).await?;
        context.done("answered", &self.id)
    }
}
