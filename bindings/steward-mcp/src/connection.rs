//! The line to a server that a card's `command` starts.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::{Peer, RoleClient};
use steward_core::artifacts::ResourceCard;
use steward_local::{Child, Local, Process};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use tokio::time::timeout;

/// How long a server may take to answer its first message.
const STARTING: Duration = Duration::from_secs(60);

/// Starts its server when it is first needed, and again after it has ended.
pub(crate) struct Connection {
    local: Local,
    pub(crate) card: ResourceCard,
    current: Mutex<Option<Arc<Running>>>,
}

/// The server is killed when the last of these is dropped.
pub(crate) struct Running {
    service: RunningService<RoleClient, ClientConfig>,
    _process: Process,
}

impl Running {
    pub(crate) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    /// Has the next call start a new server.
    pub(crate) fn retire(&self) {
        self.service.cancellation_token().cancel();
    }
}

impl Connection {
    pub(crate) fn new(local: Local, card: ResourceCard) -> Self {
        Self { local, card, current: Mutex::default() }
    }

    pub(crate) async fn get(&self) -> Result<Arc<Running>, String> {
        let mut current = self.current.lock().await;
        current.take_if(|it| it.service.is_closed() || it.peer().is_transport_closed());
        match &*current {
            Some(running) => Ok(running.clone()),
            None => Ok(current.insert(Arc::new(self.start().await?)).clone()),
        }
    }

    async fn start(&self) -> Result<Running, String> {
        let child = self.local.spawn(&self.card).await.map_err(|error| error.to_string())?;
        let Child { stdin, stdout, mut process } = child;
        let cause = match greet(stdin, stdout).await {
            Ok(service) => return Ok(Running { service, _process: process }),
            Err(cause) => cause,
        };
        process.kill();
        process.wait().await.ok();
        let said = Some(process.stderr_tail()).filter(|said| !said.is_empty());
        let cause = said.map_or(cause, |said| format!("its standard error ends: {said}"));
        Err(format!("the server of {} did not start: {cause}", self.card.resource_id))
    }
}

/// Opens the protocol with a server that has just started.
pub(crate) async fn greet(
    stdin: ChildStdin,
    stdout: ChildStdout,
) -> Result<RunningService<RoleClient, ClientConfig>, String> {
    // No roots, which would replace the server's own limits, and no way to ask a model or a user.
    let config = ClientConfig::new(ClientCapabilities::default(), crate::implementation());
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    };
    let started =
        timeout(STARTING, serve_client_with_lifecycle(config, (stdout, stdin), lifecycle)).await;
    let late = |_| format!("it did not answer within {} seconds", STARTING.as_secs());
    started.map_err(late)?.map_err(|error| error.to_string())
}
