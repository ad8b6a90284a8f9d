//! `steward interrupt`.

use crate::context::Context;
use crate::exit::Outcome;

/// Stop work and hold it until `steward resume`
#[derive(clap::Args)]
pub struct Args {
    /// An order or a goal [default: the whole relationship]
    id: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let principal = context.principal().await?;
        let id = super::or_relationship(self.id, &principal).await?;
        principal.interrupt(&id).await?;
        context.done("interrupted", &id)
    }
}
