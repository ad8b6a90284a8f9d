//! A tool that is mapped to `exec`. Nothing tells beforehand which files it will touch, so each call
//! gets a server of its own on a copy-on-write view, like any other command.

use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock};
use steward_core::artifacts::ResourceCard;
use steward_core::{ActError, Permit, Touch};
use steward_local::{Directory, Ran};
use tokio::time::timeout;

use crate::connection::greet;
use crate::resource::{LONGEST_CALL, text_of};

/// The directory in which a call with these touches runs as a command, if it does.
pub(crate) async fn view_for<'a>(
    directory: Option<&'a Directory>,
    touches: &[Touch],
) -> Option<&'a Directory> {
    let directory =
        directory.filter(|_| touches.iter().any(|it| it.action.eq_ignore_ascii_case("exec")))?;
    directory.has_view().await.then_some(directory)
}

pub(crate) async fn run(
    directory: &Directory,
    card: &ResourceCard,
    params: CallToolRequestParams,
    permit: &Permit,
) -> Result<CallToolResult, ActError> {
    let talk = async |stdin, stdout| {
        let server = greet(stdin, stdout)
            .await
            .map_err(|cause| format!("its server did not start: {cause}"))?;
        let answer = timeout(LONGEST_CALL, server.peer().call_tool_once(params)).await;
        match answer.map_err(|_| "it did not answer in time")?.map_err(|it| it.to_string())? {
            CallToolResponse::Complete(result) if result.is_error == Some(true) => {
                Err(text_of(&result.content))
            }
            CallToolResponse::Complete(result) => {
                serde_json::to_string(&result).map_err(|it| it.to_string())
            }
            _ => Err("it asked for input or started a task".to_owned()),
        }
    };
    let ran = directory.call_server(card, permit, talk).await?;
    if ran.success {
        return Ok(result_of(ran));
    }
    // Unless something of it was permitted, the permit knows that this means that it failed.
    let parts = [ran.summary, ran.stderr].into_iter().chain(ran.notes).filter(|it| !it.is_empty());
    Err(ActError::Unknown(Vec::from_iter(parts).join("\n")))
}

/// The tool's own result, followed by the notes on its run.
pub(crate) fn result_of(ran: Ran) -> CallToolResult {
    let stand_in = |_| CallToolResult::success(vec![ContentBlock::text(&ran.summary)]);
    let mut result = serde_json::from_str(&ran.stdout).unwrap_or_else(stand_in);
    result.content.extend(ran.notes.into_iter().map(ContentBlock::text));
    result
}
