//! `steward approve`.

use crate::context::Context;
use crate::exit::Outcome;

/// Approve one pending request, for one use
#[derive(clap::Args)]
pub struct Args {
    /// The id that `steward pending` shows
    id: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        context.principal().await?.approve(&self.id).await?;
        context.done("approved", &self.id)
    }
}
