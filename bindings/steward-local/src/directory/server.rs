//! One call to the card's own program, such as an MCP server, as a transaction.

use std::pin::Pin;

use steward_core::artifacts::ResourceCard;
use steward_core::{ActError, Permit};
use tokio::process::{ChildStdin, ChildStdout};

use super::{Directory, Ran, Root};
#[cfg(target_os = "linux")]
use {
    super::Ending,
    super::call::Call,
    super::command::Run,
    super::exec::Command,
    crate::process::{Child, Program},
};

type Answer = Pin<Box<dyn Future<Output = Result<String, String>> + Send>>;
pub(super) type Conversation = Box<dyn FnOnce(ChildStdin, ChildStdout) -> Answer + Send>;

impl Directory {
    /// Whether its commands run on a copy-on-write view, and so are
    /// [atomic](steward_core::Resolution::atomic).
    pub async fn has_view(&self) -> bool {
        match self.0.has_view.get() {
            Some(known) => *known,
            None => self.blocking(Root::has_view).await.unwrap_or(false),
        }
    }

    /// Starts the `command` on this directory's card as `exec` starts a command, for one call that
    /// `talk` makes on its pipes. The program is then killed, and its changes are judged and applied.
    ///
    /// The text that `talk` returns is the [`Ran::stdout`]. If it gives an error, that is the
    /// [`Ran::summary`] of a run that was no success, and the changes of a local one are discarded.
    /// Mark the request as atomic, and forward [`Runner::reconcile`](steward_core::Runner::reconcile),
    /// whose output is such a `Ran` too.
    ///
    /// # Errors
    ///
    /// As for `exec`, and if the directory [has no view](Self::has_view).
    pub async fn call_server<F>(
        &self,
        card: &ResourceCard,
        permit: &Permit,
        talk: impl FnOnce(ChildStdin, ChildStdout) -> F + Send + 'static,
    ) -> Result<Ran, ActError>
    where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let conversation: Conversation = Box::new(|stdin, stdout| Box::pin(talk(stdin, stdout)));
        #[cfg(target_os = "linux")]
        if self.has_view().await {
            let args = vec![serde_json::json!(permit.request().params).to_string()];
            let call = Call {
                program: permit.request().action.clone(),
                args,
                timeout: std::time::Duration::MAX,
                background: false,
            };
            let command = Command::new(&self.0, call, Some(Program::from(card)), permit);
            let ran = self.transact(Run::Server(conversation), command.into(), permit).await?;
            return serde_json::from_value(ran).map_err(|it| ActError::Unknown(it.to_string()));
        }
        drop(conversation);
        Err(ActError::Failed(format!("{} has no copy-on-write view", card.resource_id)))
    }
}

/// Returns whether it was cut short, and what came of it.
#[cfg(target_os = "linux")]
pub(super) async fn converse(
    child: Child,
    conversation: Conversation,
    call: &Call,
) -> Result<(bool, Ran), ActError> {
    let Child { stdin, stdout, mut process } = child;
    let answer = conversation(stdin, stdout).await;
    process.kill();
    process.wait().await.ok();
    let (ending, stderr) =
        (Ending::Exited { exit_code: answer.is_err().into() }, process.stderr_tail());
    let mut ran = Ran::new(&call.program, ending, String::new(), stderr);
    match answer {
        Ok(answer) => ran.stdout = process.secrets.strike_quoted(&answer),
        Err(why) => ran.summary = process.secrets.strike(&why),
    }
    Ok((!ran.success, ran))
}
