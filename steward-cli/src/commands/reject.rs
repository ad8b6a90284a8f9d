//! `steward reject`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::words::Words;

/// Reject a pending request, or send a result back
#[derive(clap::Args)]
pub struct Args {
    /// The id that `steward pending` shows
    id: String,
    #[command(flatten)]
    reason: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        context.principal().await?.reject(&self.id, &self.reason.text()).await?;
        context.done("rejected", &self.id)
    }
}
