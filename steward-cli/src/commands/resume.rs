//! `steward resume`.

use crate::context::Context;
use crate::exit::Outcome;

/// Let interrupted work start again
#[derive(clap::Args)]
pub struct Args {
    /// An order or a goal [default: the whole relationship]
    id: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let principal = context.principal().await?;
        let id = super::or_relationship(self.id, &principal).await?;
        principal.resume(&id).await?;
        context.done("resumed", &id)
    }
}
