//! `steward status`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::views;

/// Show the digest: what is done, what waits, and who claims what
#[derive(clap::Args)]
pub struct Args {
    /// One goal, however long ago it was closed [default: all that are open]
    goal: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let reader = context.reader().await?;
        let digest = match self.goal {
            Some(goal) => reader.digest_of(goal).await?,
            None => reader.digest().await?,
        };
        context.print(&digest, || views::digest(&digest))
    }
}
