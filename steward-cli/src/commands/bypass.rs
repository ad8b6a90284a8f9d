//! `steward bypass`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::words::Words;

/// Record work that you did directly
#[derive(clap::Args)]
pub struct Args {
    /// The resource, participant, order or goal; words alone are about the whole relationship
    id: String,
    #[command(flatten)]
    summary: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let (principal, summary) = (context.principal().await?, self.summary.text());
        let (id, summary) = if summary.is_empty() && self.id.contains(' ') {
            (super::or_relationship(None, &principal).await?, self.id)
        } else {
            // A path stands for the resource that it lies in, and stays in the record.
            match self.id.split_once('/').filter(|_| !summary.is_empty()) {
                Some((resource, _)) => (resource.to_owned(), format!("{}: {summary}", self.id)),
                None => (self.id, summary),
            }
        };
        principal.bypass(&id, &summary).await?;
        context.done("bypassed", &id)
    }
}
