//! `steward takeover`.

use steward_core::artifacts::ParticipantId;

use crate::context::Context;
use crate::exit::Outcome;

/// Appoint a new Steward: fence the old one, and void approvals that were not used
#[derive(clap::Args)]
pub struct Args {
    /// The new Steward's name [default: the old name]
    name: Option<ParticipantId>,
    /// The same, as an option
    #[arg(long, alias = "as", value_name = "NAME", conflicts_with = "name")]
    steward: Option<ParticipantId>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let steward = context.principal().await?.take_over(self.name.or(self.steward)).await?;
        let name = steward.relationship().await?.map(|it| it.steward_identity.to_string());
        context.done("appointed", &name.unwrap_or_default())
    }
}
