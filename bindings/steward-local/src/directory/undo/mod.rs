//! Taking a local change back.

#[cfg(target_os = "linux")]
mod command;
mod plan;
mod restore;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_core::{ActError, Lease, Permit};

pub(super) use self::plan::Snapshot;
use super::state::{Owner, State};
use super::{Directory, Root};

/// What is kept on record in order to undo one action.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Undo {
    /// Why it cannot be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    impossible: Option<String>,
    /// This is undone first, and `changes` lead on from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    moved: Option<Moved>,
    /// Each folder comes before what is in it.
    changes: Vec<Change>,
    /// For a command, what it takes to tell its outcome after a crash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub output: Value,
    /// Some of its changes, each with the versions before and after. It made all of them or none.
    pub samples: Vec<(PathBuf, String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Moved {
    #[serde(with = "crate::directory::name")]
    from: PathBuf,
    #[serde(with = "crate::directory::name")]
    to: PathBuf,
    /// One version for all that was moved.
    version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Change {
    #[serde(with = "crate::directory::name")]
    path: PathBuf,
    before: State,
    after: State,
    /// What the file held before, in base64, unless it holds that still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    /// Or the new file that has this content, since it was moved there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moved_to: Option<String>,
    /// Its user and group before, if the host is root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<Owner>,
    /// The time that it gets back with its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modified: Option<std::time::SystemTime>,
}

impl Undo {
    pub fn impossible(why: impl Into<String>) -> Self {
        Self { impossible: Some(why.into()), ..Self::default() }
    }

    /// Puts it on record, in place of what was there.
    pub async fn keep(self, permit: &Permit) -> Result<(), ActError> {
        permit.keep_for_undo(&json!(self)).await
    }
}

impl Directory {
    pub(super) async fn take_back(&self, undo: Undo, lease: &Lease) -> Result<(), String> {
        let (undo, waiting) = (Arc::new(undo), Arc::new(()));
        loop {
            let (planned, undo, caller) = (undo.clone(), undo.clone(), Arc::downgrade(&waiting));
            let fence =
                move |root: &Root| Ok::<_, String>(root.fence(root.places_of(&planned)?, caller));
            let fence = self.blocking(fence).await??;
            lease.ensure_held().await.map_err(|error| error.to_string())?;
            if self.blocking(move |root| root.undo(&undo, &fence)).await?? {
                return Ok(());
            }
        }
    }
}
