//! `steward undo`.

use steward_core::{UndoResult, UndoStep};

use crate::attach::Attached;
use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{BAD, FAINT, GOOD, Painted, WAITING};
use crate::progress;
use crate::secrets::Masked;

/// Take back what an action or an order changed in files, newest first
#[derive(clap::Args)]
pub struct Args {
    /// An action, or an order with its suborders [default: the last action that changed files]
    id: Option<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let attached = Attached::open(context.store().await?, &context.location()?, None).await?;
        attached.refresh().await?;
        // An attempt whose process was killed must not pass for a running one. If this is refused,
        // nothing can be running, or `undo` gives the reason itself.
        attached.host().notice_crashes().await.ok();
        attached.host().finish_commands().await.ok();
        let spinner = progress::spinner("undoing");
        let principal = attached.host().principal();
        let id = match self.id {
            Some(id) => Some(id),
            None => principal.last_change().await?.map(|action| action.to_string()),
        };
        let id = id.ok_or_else(|| Failure::failed("no change to files is left to undo"))?;
        let steps = principal.undo(&id).await?;
        drop(spinner);
        let json = serde_json::json!({"id": id, "steps": steps});
        context.print(&json, || match steps.is_empty() {
            true => format!("{id} changed nothing"),
            false => steps.iter().map(line).collect::<Vec<_>>().join("\n"),
        })?;
        let failed = steps.iter().any(|step| step.result.is_failure());
        Ok(if failed { Exit::Failed } else { Exit::Done })
    }
}

fn line(step: &UndoStep) -> String {
    let style = match &step.result {
        UndoResult::Undone => GOOD,
        UndoResult::FilesUndone | UndoResult::Outward => WAITING,
        result if result.is_failure() => BAD,
        _ => FAINT,
    };
    format!("{}  {}: {}", step.action, Masked(&step.request), Painted(style, Masked(&step.result)))
}
