//! `steward revoke`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::words::Words;

/// Revoke something, and cancel all work that rests on it
#[derive(clap::Args)]
pub struct Args {
    /// An order, grant, goal, participant, resource, approval, the relationship or `standing-policy`
    id: String,
    #[command(flatten)]
    reason: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        context.principal().await?.revoke(&self.id, &self.reason.text()).await?;
        context.done("revoked", &self.id)
    }
}
