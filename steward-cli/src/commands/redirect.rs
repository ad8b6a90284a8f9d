//! `steward redirect`.

use crate::context::Context;
use crate::exit::Outcome;
use crate::words::Words;

/// Correct a goal or an order, whose attempts start again and are told the correction
#[derive(clap::Args)]
pub struct Args {
    /// The goal or order
    id: String,
    #[command(flatten)]
    correction: Words,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        context.principal().await?.redirect(&self.id, &self.correction.text()).await?;
        context.done("redirected", &self.id)
    }
}
