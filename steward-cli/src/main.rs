//! The `steward` command: the Principal's way in, independent of any live Steward.

mod attach;
mod commands;
mod context;
mod exit;
mod files;
mod folders;
mod output;
mod progress;
mod records;
mod runfile;
mod secrets;
mod stores;
mod views;
mod words;

use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Builder;
use tracing_subscriber::EnvFilter;

use crate::context::Context;
use crate::exit::{Failure, Outcome};

/// Reading a store is mostly making small values, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The variable that turns diagnostics on, as in `STEWARD_LOG=debug`.
const LOG: &str = "STEWARD_LOG";

/// Accountable delegation among AI agents
#[derive(Parser)]
#[command(name = "steward", version, max_term_width = 100, after_help = exit::HELP)]
struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let outcome = Cli::try_parse().map_or_else(exit::usage, start);
    outcome.unwrap_or_else(Failure::report).into()
}

fn start(cli: Cli) -> Outcome {
    if let Ok(filter) = EnvFilter::try_from_env(LOG) {
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(anstream::stderr).init();
    }
    // To wake another thread costs more than most steps of a call do. Only `run` has work for two.
    let mut runtime = match cli.command {
        commands::Command::Run(_) => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = runtime.worker_threads(2).enable_all().build().map_err(Failure::failed)?;
    let outcome = runtime.block_on(cli.command.run(&cli.context));
    // Dropping the tasks stops their programs. A read that hangs must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}
