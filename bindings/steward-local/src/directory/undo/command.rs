//! Working out what it would take to undo a command, from the list of its changes.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::plan::{MAX_KEPT, PER_ENTRY};
use super::{Change, Undo};
use crate::directory::Root;
use crate::directory::command::{self, Role};
use crate::directory::git::{git_part, is_index, is_setting, staged_version};
use crate::directory::place::resource;
use crate::directory::state::{State, version_of};

/// Each deleted file whose content is now in a new one, with that new one.
fn moves(changes: &[command::Change]) -> HashMap<&Path, &str> {
    let is_plain = |it: &&command::Change| it.role != Role::Cache && git_part(&it.path).is_none();
    let hash = |state: &State| {
        matches!(state, State::File { version, .. } if !version.contains(' '))
            .then(|| state.version())
    };
    let mut made = HashMap::<_, Vec<_>>::new();
    for change in
        changes.iter().filter(is_plain).filter(|it| it.before == State::Absent && !it.is_linked)
    {
        if let Some((hash, path)) = hash(&change.after).zip(change.path.to_str()) {
            made.entry(hash).or_default().push(path);
        }
    }
    // The way back has to be free before anything is removed.
    let entries = changes
        .iter()
        .filter(|it| it.before.is_folder() && !it.after.is_folder() && it.after != State::Absent);
    let entries = HashSet::<&Path>::from_iter(entries.map(|it| it.path.as_path()));
    let deleted = changes.iter().filter(is_plain).filter(|it| {
        it.after == State::Absent && !it.path.ancestors().any(|it| entries.contains(it))
    });
    deleted
        .filter_map(|it| Some((it.path.as_path(), made.get_mut(&hash(&it.before)?)?.pop()?)))
        .collect()
}

impl Root {
    /// An error says why it cannot be undone.
    pub(in crate::directory) fn plan_command(
        &self,
        changes: &[command::Change],
    ) -> Result<Undo, String> {
        let moves = moves(changes);
        let cost = |it: &command::Change| {
            let kept = if it.replaces_content() && !moves.contains_key(&*it.path) {
                it.old_size
            } else {
                0
            };
            usize::try_from(kept)
                .unwrap_or(usize::MAX)
                .saturating_add(PER_ENTRY + it.path.as_os_str().len())
        };
        // Git's new objects and what a branch tracks do no harm, and a cache is made again.
        let is_harmless = |it: &command::Change| {
            let in_objects =
                git_part(&it.path).is_some_and(|git| it.path.starts_with(git.join("objects")));
            let is_tracking =
                is_setting(&it.path) && it.replaces_content() && it.after != State::Absent;
            it.role == Role::Cache || is_tracking || (in_objects && it.after != State::Absent)
        };
        let made = changes.iter().filter(|it| {
            it.role != Role::Cache && it.before == State::Absent && it.after.is_folder()
        });
        let made = HashSet::<&Path>::from_iter(made.map(|it| it.path.as_path()));
        let is_in_the_way = |it: &command::Change| {
            it.role == Role::Cache && it.path.ancestors().any(|it| made.contains(it))
        };
        let needed = changes.iter().filter(|it| !is_harmless(it) || is_in_the_way(it));
        if needed.clone().map(cost).fold(0, usize::saturating_add) > MAX_KEPT {
            return Err(format!(
                "it replaced over {} MiB, too much to keep; by-products belong under `cache` on the card",
                MAX_KEPT >> 20
            ));
        }
        let changes = needed.map(|it| self.reverse(it, moves.get(&*it.path).copied()));
        Ok(Undo { changes: changes.collect::<Result<_, _>>()?, ..Undo::default() })
    }

    fn reverse(&self, change: &command::Change, moved_to: Option<&str>) -> Result<Change, String> {
        let command::Change { path, before, after, .. } = change;
        let (mut before, mut after, name) =
            (before.clone(), after.clone(), || resource(&self.id, path));
        if git_part(path).is_some_and(|git| git == path || is_setting(path)) {
            return Err("it made or removed a Git repository".to_owned());
        }
        if before == State::Other {
            return Err(format!("{} was not an ordinary file", name()));
        }
        let old = (change.replaces_content() && moved_to.is_none()).then(|| {
            let old = change
                .old_content
                .clone()
                .or_else(|| self.holder(path).0.content(self.holder(path).1).ok());
            let old =
                old.filter(|it| change.old_content.is_some() || version_of(it) == before.version());
            old.ok_or_else(|| format!("what {} held was too large to keep, or unreadable", name()))
        });
        let old = old.transpose()?;
        if is_index(path) {
            for (state, content) in
                [(&mut before, old.clone()), (&mut after, change.new_content().ok())]
            {
                if let Some(version) = content.and_then(|it| staged_version(&it)) {
                    *state = State::File { version, mode: None };
                }
            }
        }
        // A source with a new time is built again. So is a by-product with its old one, if need be.
        let modified = change.old_time.filter(|_| change.role != Role::Source && old.is_some());
        let (content, moved_to) = (old.map(|it| STANDARD.encode(it)), moved_to.map(str::to_owned));
        Ok(Change {
            path: path.clone(),
            before,
            after,
            content,
            moved_to,
            owner: change.old_owner,
            modified,
        })
    }
}
