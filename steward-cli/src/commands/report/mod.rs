//! `steward report`.

mod grants;
mod graph;
mod orders;
mod page;
mod timeline;

use std::io::Write;
use std::path::{Path, PathBuf};

use maud::{Markup, html};
use steward_core::Plain;
use steward_core::artifacts::Budget;

use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output;

/// Write one self-contained HTML page: decisions, work, claims, grants, projects and a timeline
#[derive(clap::Args)]
pub struct Args {
    /// One goal, however long ago it was closed [default: all that are open]
    goal: Option<String>,
    /// Write the page to this file, readable by its owner alone [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        if context.json && self.out.is_none() {
            return Err(Failure::bad_input(
                "a report is HTML; with --json, give it a file with --out",
            ));
        }
        let reader = context.reader_of_now().await?;
        let page = page::page(&reader, self.goal.as_deref()).await?.into_string();
        let Some(out) = self.out else { return output::print(page).map(|()| Exit::Done) };
        let name = out.display().to_string();
        save(&out, &page).map_err(|error| Failure::failed(error).at(&name))?;
        context.print(&serde_json::json!({"out": name}), || format!("wrote {}", Plain(&name)))
    }
}

/// The page holds what the store does, so it gets the same permissions.
fn save(path: &Path, page: &str) -> std::io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut file =
        std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(page.as_bytes())
}

/// A word such as a status, coloured by what it is.
fn badge(word: impl serde::Serialize) -> Markup {
    let word = serde_json::json!(word);
    let word = word.as_str().unwrap_or_default();
    html! { span.badge.(word) { (word.replace('_', " ")) } }
}

fn amounts(budget: &Budget) -> Markup {
    html! {
        @for (at, (name, amount)) in budget.iter().enumerate() {
            @if at > 0 { ", " }
            (Plain(name)) " " (amount)
        }
    }
}
