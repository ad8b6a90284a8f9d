//! A directory that is opened when it is first used. A store may have more of them than a process
//! may have open files.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use steward_core::artifacts::{Health, ResourceCard, Timestamp};
use steward_core::{
    ActError, InDoubt, Lease, Permit, Reconciled, Request, Resolution, Runner, Versions,
    async_trait,
};
use steward_local::{Directory, Local, LocalError};

pub struct Folder {
    local: Local,
    card: Arc<ResourceCard>,
    /// Where the card's path led when it was attached.
    path: PathBuf,
    open: OnceLock<Directory>,
}

impl Folder {
    pub fn new(local: &Local, card: &Arc<ResourceCard>) -> Result<Self, LocalError> {
        let path = local.directory(card)?.path().to_owned();
        Ok(Self { local: local.clone(), card: card.clone(), path, open: OnceLock::new() })
    }

    fn open(&self) -> Result<&Directory, String> {
        if let Some(directory) = self.open.get() {
            return Ok(directory);
        }
        let directory = self.local.directory(&self.card).map_err(|error| error.to_string())?;
        if directory.path() != self.path {
            return Err(format!("the folder of {} has become a link", self.card.resource_id));
        }
        Ok(self.open.get_or_init(|| directory))
    }
}

#[async_trait]
impl Runner for Folder {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        self.open()?.resolve(request).await
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        self.open().map_err(ActError::Failed)?.run(permit).await
    }

    async fn probe(&self) -> Health {
        let Ok(directory) = self.open() else { return Health::Unavailable };
        directory.probe().await
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        let Ok(directory) = self.open() else { return Reconciled::Unknown };
        directory.reconcile(action).await
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        self.open()?.versions(request).await
    }

    async fn changed_since(&self, resource: &str, time: Timestamp) -> bool {
        let Ok(directory) = self.open() else { return true };
        directory.changed_since(resource, time).await
    }

    fn stand_in(&self, request: &Request, success: bool) -> Value {
        self.open().map_or(Value::Null, |directory| directory.stand_in(request, success))
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        self.open()?.undo(kept, lease).await
    }
}
