//! An MCP server as a managed resource.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode, Tool,
};
use rmcp::service::ServiceError;
use serde_json::{Map, Value, json};
use steward_core::artifacts::{Health, MAX_FILE_BYTES, ResourceCard, ResourceId, Timestamp};
use steward_core::{
    ActError, Failure, InDoubt, Lease, Permit, Reconciled, Request, Resolution, Runner, Versions,
    async_trait,
};
use steward_local::{Directory, Local};
use steward_tools::{Mapped, Mapping, ResolvedCall};
use tokio::sync::RwLock;
use tokio::time::timeout;

use crate::command;
use crate::connection::{Connection, Running};

/// How long one call may take before its server counts as hung, and is replaced.
pub(crate) const LONGEST_CALL: Duration = Duration::from_secs(10 * 60);

/// Why a card cannot be served.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct McpError(pub(crate) String);

/// The [`Runner`] of an MCP server that speaks on its standard input and output.
///
/// A request's action is a tool's name, its resource is the card's id, and its parameters are the
/// tool's arguments. Grants judge the actions and paths that the mapping makes of it. The output is
/// the tool's result: `content`, and `structuredContent` if it has any.
///
/// ```no_run
/// # use steward_core::{Attempt, Host, Request, artifacts::ResourceCard};
/// # use steward_mcp::McpResource;
/// # async fn set_up(host: Host, attempt: Attempt) -> Result<(), steward_core::Failure> {
/// let mut card = ResourceCard::new("repo", McpResource::KIND)?;
/// card.command = vec!["mcp-server-filesystem".into(), "project".into()];
/// (card.path, card.mapping) = (Some("project".into()), Some("filesystem".into()));
/// let server = McpResource::new(&steward_local::Local::new("."), &card)?;
/// host.add_resource(card, server).await?;
///
/// attempt.act(Request::new("read_text_file", "repo").param("path", "notes/index.md")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpResource(Arc<Server>);

struct Server {
    id: ResourceId,
    mapped: Mapped,
    connection: Connection,
    directory: Option<Directory>,
    /// If it has a folder: held alone by a call that changes something, so that no call's paths are
    /// moved under it by another.
    layout: Option<RwLock<()>>,
}

/// Where a call is carried out.
enum Place<'a> {
    Server(Arc<Running>),
    View(&'a Directory),
}

impl McpResource {
    /// The `kind` on the card of such a resource.
    pub const KIND: &str = "mcp";

    /// The runner for a card with a `command` and a `mapping`, and a `path` if its tools take
    /// paths. The server starts, confined as the card says, when it is first needed.
    pub fn new(local: &Local, card: &ResourceCard) -> Result<Self, McpError> {
        let id = card.resource_id.clone();
        let fault = |cause: &dyn std::fmt::Display| McpError(format!("{id}: {cause}"));
        if card.command.is_empty() {
            return Err(fault(&"its card has no `command`"));
        }
        let unmapped = "its card has no `mapping`: name `filesystem`, `git` or a file";
        let name = card.mapping.as_deref().ok_or_else(|| fault(&unmapped))?;
        let mapping = Mapping::shipped(name).map_or_else(|| read_mapping(local, name), Ok);
        let mapping = mapping.map_err(|cause| fault(&format_args!("{name}: {cause}")))?;
        local.enrol(card);
        let directory = card.path.as_ref().map(|_| local.directory(card)).transpose();
        let directory = directory.map_err(|error| McpError(error.to_string()))?;
        let layout = directory.as_ref().map(|_| RwLock::default());
        let mapped = match directory.clone() {
            Some(directory) => mapping.on_directory(&id, directory),
            None => mapping.on(&id),
        };
        let mapped =
            mapped.map_err(|error| fault(&format_args!("{error}; give its card a `path`")))?;
        let connection = Connection::new(local.clone(), card.clone());
        Ok(Self(Arc::new(Server { id, mapped, connection, directory, layout })))
    }

    /// The file that a card's `mapping` names, unless that is a shipped one. [`new`](Self::new)
    /// protects it from its own [`Local`]; a host with several has to tell the others.
    pub fn mapping_file(card: &ResourceCard) -> Option<&str> {
        card.mapping.as_deref().filter(|name| Mapping::shipped(name).is_none())
    }

    pub(crate) fn id(&self) -> &ResourceId {
        &self.0.id
    }

    pub(crate) fn mapped(&self) -> &Mapped {
        &self.0.mapped
    }

    /// The tools as the server describes them, mapped or not.
    pub(crate) async fn tools(&self) -> Result<Vec<Tool>, String> {
        let server = self.0.connection.get().await?;
        let listed = server.peer().list_all_tools().await;
        listed.map_err(|error| format!("{} did not list its tools: {error}", self.0.id))
    }
}

/// A mapping says what grants mean for the tools, so no grant may change its file.
fn read_mapping(local: &Local, written: &str) -> Result<Mapping, Failure> {
    let (path, mut bytes) = (local.path_of(written), Vec::new());
    drop(local.clone().protect_from_writing(&path));
    let read =
        File::open(path).and_then(|it| it.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| error.to_string().to_lowercase())?;
    Ok(Mapping::read(bytes)?)
}

#[async_trait]
impl Runner for McpResource {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let resolution = self.0.mapped.resolve(request)?.resolution().clone();
        let view = command::view_for(self.0.directory.as_ref(), &resolution.touches).await;
        Ok(Resolution { atomic: view.is_some(), ..resolution })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let (Server { id, mapped, connection, directory, layout }, request) =
            (&*self.0, permit.request());
        let _held = match layout {
            Some(layout) if mapped.only_reads(&request.action) => (Some(layout.read().await), None),
            Some(layout) => (None, Some(layout.write().await)),
            None => (None, None),
        };
        let place = match command::view_for(directory.as_ref(), permit.touches()).await {
            Some(directory) => Place::View(directory),
            None => Place::Server(connection.get().await.map_err(ActError::Failed)?),
        };
        let call =
            mapped.resolve(request).ok().filter(|it| it.resolution().touches == permit.touches());
        let moved =
            || ActError::Failed(format!("{id} changed after the call was judged; ask again"));
        let call = call.ok_or_else(moved)?;
        let arguments = call.arguments(request).unwrap_or_else(|| request.params.clone());
        let params = CallToolRequestParams::new(request.action.clone()).with_arguments(arguments);
        let server = match place {
            Place::Server(server) => server,
            Place::View(directory) => {
                return output(
                    command::run(directory, &connection.card, params, permit).await?,
                    &call,
                    permit,
                );
            }
        };
        let watching = call.watch(permit).await?;
        let answer = timeout(LONGEST_CALL, server.peer().call_tool_once(params)).await;
        if answer.is_err() {
            server.retire();
        }
        watching.finish(permit).await;
        let Ok(answer) = answer else {
            return Err(ActError::Unknown(format!("{id} did not answer in time")));
        };
        match answer {
            Ok(CallToolResponse::Complete(result)) => output(result, &call, permit),
            Ok(_) => Err(ActError::Unknown(format!("{id} asked for input or started a task"))),
            Err(ServiceError::McpError(error)) => Err(match error.code {
                ErrorCode::INVALID_PARAMS | ErrorCode::METHOD_NOT_FOUND if !call.is_listing() => {
                    ActError::Failed(error.message.into_owned())
                }
                _ => call.error(&error.message),
            }),
            Err(error) => Err(ActError::Unknown(format!("{id}: {error}"))),
        }
    }

    async fn probe(&self) -> Health {
        self.tools().await.map_or(Health::Unavailable, |_| Health::Available)
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        let Some(directory) = self.0.directory.as_ref().filter(|_| action.request.atomic) else {
            return Reconciled::Unknown;
        };
        match directory.reconcile(action).await {
            Reconciled::Done(ran) => {
                let result = serde_json::from_value(ran).ok().map(command::result_of);
                result
                    .and_then(|it| plain(it.content, it.structured_content).ok())
                    .map_or(Reconciled::Unknown, Reconciled::Done)
            }
            other => other,
        }
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        self.0.mapped.versions(request).await
    }

    async fn changed_since(&self, resource: &str, time: Timestamp) -> bool {
        let Some(directory) = &self.0.directory else { return true };
        directory.changed_since(resource, time).await
    }

    fn stand_in(&self, request: &Request, _: bool) -> Value {
        let text = format!("{} was carried out. Its output is not on record.", request.action);
        json!({"content": [ContentBlock::text(text)]})
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        let Server { id, directory, layout, .. } = &*self.0;
        let folder = directory.as_ref().zip(layout.as_ref());
        let (directory, layout) = folder.ok_or_else(|| format!("{id} has no folder"))?;
        let _alone = layout.write().await;
        directory.undo(kept, lease).await
    }
}

fn output(result: CallToolResult, call: &ResolvedCall, permit: &Permit) -> Result<Value, ActError> {
    let CallToolResult { mut content, mut structured_content, is_error, .. } = result;
    if is_error == Some(true) {
        return Err(call.error(&text_of(&content)));
    }
    if call.is_listing() {
        // The mapping tells how to find entries in the text alone.
        structured_content = None;
        content = vec![ContentBlock::text(call.filter(permit, &text_of(&content)))];
    }
    plain(content, structured_content)
}

pub(crate) fn text_of(content: &[ContentBlock]) -> String {
    Vec::from_iter(content.iter().filter_map(|block| Some(&*block.as_text()?.text))).join("\n")
}

fn plain(content: Vec<ContentBlock>, structured_content: Option<Value>) -> Result<Value, ActError> {
    let content = serde_json::to_value(content).map_err(|it| ActError::Unknown(it.to_string()))?;
    let structured = structured_content.map(|it| ("structuredContent".to_owned(), it));
    Ok(Map::from_iter([("content".to_owned(), content)].into_iter().chain(structured)).into())
}

impl std::fmt::Debug for McpResource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("McpResource").field(&self.0.id).finish()
    }
}
