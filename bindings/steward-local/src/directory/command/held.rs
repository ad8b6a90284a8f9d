//! Changes that wait for the Principal. They are kept on record with their content, so that exactly
//! what was approved lands, in whichever process takes the order up.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_core::{ActError, Effect, Permit};

use super::changes::{Change, Changes, Role, stamp};
use super::land::Landing;
use crate::directory::exec::Command;
use crate::directory::state::{State, version_of};
use crate::directory::{Directory, Ran, Root};
use crate::error::cause;
use crate::process::Scratch;

/// The most new content that can wait, in bytes.
pub(super) const MAX_HELD: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Held {
    ran: Ran,
    /// Each with the new content of a file, in base64.
    changes: Vec<(Change, String)>,
}

impl Directory {
    pub(super) async fn hold(
        &self,
        mut landing: Landing,
        effects: Vec<Effect>,
        command: Arc<Command>,
        permit: &Permit,
    ) -> ActError {
        let pack = move |root: &Root| {
            let denied = |why: String| {
                root.discarded(
                    ActError::Denied(format!("its changes need approval, but {why}")),
                    &landing.ran,
                )
            };
            let diff = root.diff(&landing.changes.list).map_err(denied)?;
            let changes = with_content(std::mem::take(&mut landing.changes.list), &command)
                .map_err(denied)?;
            let held = serde_json::json!(Held { ran: landing.ran.clone(), changes });
            landing.keep_by_products();
            Ok((diff, held))
        };
        match self.blocking(pack).await.map_err(ActError::Failed).flatten() {
            Ok((diff, held)) => permit.hold(effects, diff, &held).await,
            Err(error) => error,
        }
    }

    pub(super) async fn land_held(
        &self,
        held: &Value,
        command: Arc<Command>,
        permit: &Permit,
    ) -> Result<Value, ActError> {
        let held = Held::deserialize(held)
            .map_err(|it| ActError::Failed(format!("the approved changes cannot be read: {it}")))?;
        let (landing, _files) =
            self.blocking(move |root| root.unpack(held)).await.map_err(ActError::Failed)??;
        self.propose_and_apply(landing, command, permit).await
    }
}

fn with_content(changes: Vec<Change>, command: &Command) -> Result<Vec<(Change, String)>, String> {
    let files = changes.iter().filter(|it| matches!(it.after, State::File { .. }));
    if files.flat_map(|it| it.source.metadata()).map(|it| it.len()).sum::<u64>() > MAX_HELD {
        return Err(format!(
            "they have over {} MiB of new content; change less at once, or list by-products under `cache` on the card",
            MAX_HELD >> 20
        ));
    }
    let pack = |change: Change| {
        let is_file = matches!(change.after, State::File { .. });
        let content =
            is_file.then(|| change.new_content()).transpose().map_err(cause)?.unwrap_or_default();
        match command.is_secret_in(&content) {
            true => Err(format!(
                "{} would hold a credential, which must not go on record",
                change.path.display()
            )),
            false => Ok((change, STANDARD.encode(content))),
        }
    };
    changes.into_iter().map(pack).collect()
}

impl Root {
    /// Fails as a conflict unless all is still as the command found it.
    fn unpack(&self, Held { mut ran, changes }: Held) -> Result<(Landing, Scratch), ActError> {
        let failed = |error| {
            ActError::Failed(format!("the approved changes cannot be prepared: {}", cause(error)))
        };
        let (files, mut list, mut contested) =
            (Scratch::new().map_err(failed)?, Vec::new(), Vec::new());
        for (index, (mut change, content)) in changes.into_iter().enumerate() {
            change.source = files.path().join(index.to_string());
            restore(&change, &content)
                .and_then(|()| self.ensure_may_land(&change))
                .map_err(failed)?;
            let (holder, below) = self.holder(&change.path);
            let (real, found) = (holder.path.join(below).symlink_metadata(), holder.state(below));
            change.stamp = real.ok().filter(|_| found != State::Absent).as_ref().map(stamp);
            match found {
                found if found == change.before => {}
                found
                    if change.role == Role::Cache
                        || (found.is_folder() && change.after.is_folder()) =>
                {
                    change.before = found
                }
                _ => contested.push(change.path.clone()),
            }
            list.push(change);
        }
        if !contested.is_empty() {
            return Err(self.discarded(self.conflict(&contested), &ran));
        }
        ran.notes.push(
            "its changes were applied as they were approved, and it was not run again".to_owned(),
        );
        Ok((
            Landing {
                ran,
                changes: Changes { list, ..Changes::default() },
                is_outward: false,
                private: None,
            },
            files,
        ))
    }

    /// The record may have been imported, or the host may have come to protect more.
    fn ensure_may_land(&self, change: &Change) -> io::Result<()> {
        let source = matches!(change.after, State::File { .. } | State::Link { .. })
            .then_some(&*change.source);
        if !self.may_ever_change(&change.path, source) {
            Err(io::Error::other(format!("no grant changes {}", change.path.display())))
        } else {
            Ok(())
        }
    }
}

fn restore(
    Change { after, source, modified, owner, .. }: &Change,
    content: &str,
) -> io::Result<()> {
    match after {
        State::File { version, mode } => {
            let content = STANDARD.decode(content).ok().filter(|it| version_of(it) == *version);
            let mut file = File::create_new(source)?;
            file.write_all(&content.ok_or_else(|| io::Error::other("their content is damaged"))?)?;
            modified.iter().try_for_each(|time| file.set_modified(*time))?;
            // The real mode is set once the file has been staged.
            file.set_permissions(Permissions::from_mode(mode.unwrap_or(0o644) & 0o777 | 0o600))?;
        }
        State::Link { target } => symlink(target, source)?,
        State::Absent | State::Folder { .. } | State::Other => return Ok(()),
    }
    // Only root can give a file away.
    owner.map(|(user, group)| lchown(source, Some(user), Some(group)));
    Ok(())
}
