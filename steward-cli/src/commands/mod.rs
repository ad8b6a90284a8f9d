//! The subcommands. Each is a module with `Args`, whose comment is its help, and `Args::run`.

use steward_core::Reader;

use crate::context::Context;
use crate::exit::{Failure, Outcome};

mod answer;
mod approve;
mod authority;
mod bypass;
mod close;
mod completions;
mod conformance;
mod erase;
mod exec;
mod export;
mod import;
mod inbox;
mod init;
mod interrupt;
mod log;
mod mcp;
mod orders;
mod pending;
mod project;
mod redirect;
mod reject;
mod report;
mod resume;
mod retry;
mod revoke;
mod run;
mod show;
mod status;
mod takeover;
mod undo;
mod validate;
mod verify;
mod why;

macro_rules! commands {
    ($($variant:ident => $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($module::Args),)+
        }

        impl Command {
            pub async fn run(self, context: &Context) -> Outcome {
                match self {
                    $(Self::$variant(args) => Box::pin(args.run(context)).await,)+
                }
            }
        }
    };
}

// The help lists them in this order.
commands! {
    Init => init,
    Validate => validate,
    Run => run,
    Exec => exec,
    Status => status,
    Pending => pending,
    Approve => approve,
    Reject => reject,
    Answer => answer,
    Retry => retry,
    Undo => undo,
    Revoke => revoke,
    Redirect => redirect,
    Inbox => inbox,
    Interrupt => interrupt,
    Resume => resume,
    Bypass => bypass,
    Close => close,
    Erase => erase,
    Show => show,
    Why => why,
    Log => log,
    Verify => verify,
    Report => report,
    Conformance => conformance,
    Export => export,
    Import => import,
    Takeover => takeover,
    Project => project,
    Mcp => mcp,
    Authority => authority,
    Completions => completions,
}

/// The id that was given, or else the relationship's.
async fn or_relationship(id: Option<String>, reader: &Reader) -> Result<String, Failure> {
    let whole = reader.relationship().await?.map(|it| it.relationship_id.to_string());
    id.or(whole).ok_or_else(|| Failure::failed("the store holds no relationship"))
}
