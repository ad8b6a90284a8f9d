//! `steward verify`.

use steward_core::Head;

use crate::context::Context;
use crate::exit::Outcome;
use crate::output::{GOOD, Painted, count};

/// Check the whole journal, and replay it against the engine's rules
#[derive(clap::Args)]
pub struct Args {
    /// The head that the journal must end in, as an earlier `verify` or `export` gave it
    #[arg(long, value_name = "HEAD")]
    expect: Option<Head>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let audited = steward_core::verify(&context.store().await?, self.expect).await?;
        context.print(&audited, || {
            let records = count(audited.records, "record");
            format!("{} {records}, head {}", Painted(GOOD, "sound:"), audited.head)
        })
    }
}
