//! Working out what it would take to undo a command, from the list of its changes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::plan::{MAX_KEPT, PER_ENTRY};
use super::{Change, Undo};
use crate::directory::Root;
use crate::directory::command::{self, Role};
use crate::directory::git::{git_part, is_index, is_setting, staged_version};
use crate::directory::place::resource;
use crate::directory::state::{State, version_of};

/// The size of what a change would keep on record.
fn cost(change: &command::Change) -> usize {
    let replaced = if change.replaces_content() { change.old_size } else { 0 };
    usize::try_from(replaced)
        .unwrap_or(usize::MAX)
        .saturating_add(PER_ENTRY + change.path.as_os_str().len())
}

impl Root {
    /// The plan, and a note if it does not take back everything that it should.
    pub(in crate::directory) fn plan_command(
        &self,
        changes: &[command::Change],
    ) -> (Undo, Option<String>) {
        // Git's new objects do no harm, and a cache is made again when it is needed.
        let is_harmless = |it: &command::Change| {
            let in_objects =
                git_part(&it.path).is_some_and(|git| it.path.starts_with(git.join("objects")));
            it.role == Role::Cache || (in_objects && it.after != State::Absent)
        };
        let mut needed = Vec::from_iter(changes.iter().filter(|it| !is_harmless(it)));
        needed.sort_by_key(|it| (it.role == Role::Ignored, cost(it)));
        let mut size = 0usize;
        let fits = |it: &&&command::Change| {
            size = size.saturating_add(cost(it));
            size <= MAX_KEPT
        };
        let fitting = needed.iter().take_while(fits).count();
        let left = needed.split_off(fitting);
        needed.sort_unstable_by_key(|it| &it.path);
        let plan = match left.first() {
            Some(first) if first.role != Role::Ignored => {
                Err(format!("it replaced over {} MiB, too much to keep", MAX_KEPT >> 20))
            }
            _ => needed.into_iter().map(|it| self.reverse(it)).collect(),
        };
        let partly = left.last().map(|last| {
            let (count, name) = (left.len(), resource(&self.id, &last.path));
            format!("an undo will leave {count} of the files that Git ignores, such as {name}: they are too much to keep")
        });
        match plan {
            Ok(changes) => (Undo { changes, ..Undo::default() }, partly),
            Err(why) => (Undo::impossible(&why), Some(format!("this cannot be undone: {why}"))),
        }
    }

    fn reverse(&self, change: &command::Change) -> Result<Change, String> {
        let command::Change { path, before, after, .. } = change;
        let (mut before, mut after, name) =
            (before.clone(), after.clone(), || resource(&self.id, path));
        if git_part(path)
            .is_some_and(|git| git == path || is_setting(path) || self.holder(path).0.id != self.id)
        {
            return Err("it made, removed or changed a repository other than the directory's own"
                .to_owned());
        }
        if before == State::Other {
            return Err(format!("{} was not an ordinary file", name()));
        }
        let old = change.replaces_content().then(|| {
            let old = change.old_content.clone().or_else(|| self.content(path).ok());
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
        Ok(Change { path: path.clone(), before, after, content: old.map(|it| STANDARD.encode(it)) })
    }
}
