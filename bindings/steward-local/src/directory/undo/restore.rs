//! Putting things back as they were, unless somebody has changed them since.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::fs::{AtFlags, Gid, Mode, Uid, chmodat, chownat};

use super::{Change, Moved, Undo};
use crate::directory::Root;
use crate::directory::drafts::Draft;
use crate::directory::fence::Fence;
use crate::directory::git::{git_part, is_setting};
use crate::directory::job::Verb;
use crate::directory::place::{despite_mode, resource, sync};
use crate::directory::state::{State, is_plain};
use crate::error::cause;

impl Change {
    fn is_as_left(&self, found: &State) -> bool {
        // A file that was only made unreadable loses nothing by getting its mode back.
        let is_closed = match (&self.after, found) {
            (State::File { mode: Some(left), .. }, State::File { mode, .. }) => {
                Some(left) == mode.as_ref() && left & 0o400 == 0
            }
            _ => false,
        };
        self.after.describes(found) || (is_closed && self.before.version() == self.after.version())
    }
}

impl Root {
    /// The places that an undo changes, if it may.
    pub(super) fn places_of(&self, undo: &Undo) -> Result<Vec<PathBuf>, String> {
        undo.impossible.clone().map_or(Ok(()), Err)?;
        let ends = undo.moved.iter().flat_map(|it| [&it.from, &it.to]);
        // The record may have been imported, so it is held to the limits of any other change.
        let places: Vec<_> = ends.chain(undo.changes.iter().map(|it| &it.path)).cloned().collect();
        for path in &places {
            // A command may have changed Git's refs and index, but never its settings.
            let outer = git_part(path).filter(|git| git != path && !is_setting(path));
            let barred = match outer {
                _ if !is_plain(path) => Some("is outside"),
                Some(_) => self
                    .local
                    .guard()
                    .forbids_changing(&self.path.join(path))
                    .then_some("is protected"),
                None => self.bar(path, Verb::Write),
            };
            barred.map_or(Ok(()), |why| Err(format!("{} {why}", resource(&self.id, path))))?;
        }
        Ok(places)
    }

    /// Looks at everything first, so that a conflict leaves all of the action standing. Returns
    /// `false`, and does nothing, if the fence has to be set again.
    pub(super) fn undo(&self, undo: &Undo, fence: &Fence) -> Result<bool, String> {
        let _alone = self.local.layout().write().unwrap_or_else(PoisonError::into_inner);
        self.exclusively(|| {
            if !self.stands(fence) {
                return Ok(false);
            }
            let moved = undo.moved.as_ref().map(|it| self.still_moved(it)).transpose()?.flatten();
            let mut due = Vec::new();
            for change in &undo.changes {
                let vacated = moved.is_some_and(|it| it.to == change.path);
                let found = if vacated { State::Absent } else { self.staged_state(&change.path) };
                let is_back = change.before.describes(&found);
                if !is_back && !change.is_as_left(&found) {
                    return Err(self.changed(&change.path));
                }
                // It may have changed nothing but the owner.
                if !is_back || change.before == change.after {
                    let (holder, below) = self.holder(&change.path);
                    due.push((holder, Change { path: below.to_owned(), ..change.clone() }));
                }
            }
            if let Some(Moved { from, to, .. }) = moved {
                self.move_back(from, to).map_err(|error| self.stuck(from, error))?;
            }
            let each = |step: fn(&Self, &Change) -> io::Result<()>| {
                move |(holder, it): &(&Self, Change)| {
                    let folder = holder.path.join(it.path.parent().unwrap_or(&it.path));
                    let taken = despite_mode(&folder, || step(holder, it));
                    taken.map_err(|error| holder.stuck(&it.path, error))
                }
            };
            due.iter().try_for_each(each(Self::link_back))?;
            due.iter().rev().try_for_each(each(Self::clear))?;
            due.iter().try_for_each(each(Self::put_back))?;
            // Last, since a folder's old mode may not let anything be made in it.
            due.iter().rev().try_for_each(each(Self::restore_mode)).map(|()| true)
        })
    }

    fn changed(&self, path: &Path) -> String {
        format!("somebody has changed {} since", resource(&self.id, path))
    }

    fn stuck(&self, path: &Path, error: io::Error) -> String {
        format!("cannot restore {}: {}", resource(&self.id, path), cause(error))
    }

    /// `None` if it is where it came from.
    fn still_moved<'a>(&self, moved: &'a Moved) -> Result<Option<&'a Moved>, String> {
        let is_back = self.state(&moved.from) != State::Absent;
        let place = if is_back { &moved.from } else { &moved.to };
        match self.version_of_tree(place)? == moved.version {
            true => Ok((!is_back).then_some(moved)),
            false => Err(self.changed(place)),
        }
    }

    fn move_back(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((there, new), (here, old)) = (self.parent(to)?, self.made_parent(from)?);
        there.rename(new, &here, old)?;
        [here, there].iter().try_for_each(sync)
    }

    /// Gives a moved file its old name as well, before its new one is removed.
    fn link_back(&self, Change { path, before, moved_to, .. }: &Change) -> io::Result<()> {
        let Some(source) = moved_to.as_deref().map(Path::new) else { return Ok(()) };
        if !is_plain(source) || self.state(source).version() != before.version() {
            return Err(io::Error::other(self.changed(source)));
        }
        let ((there, new), (here, old)) = (self.parent(source)?, self.made_parent(path)?);
        there.hard_link(new, &here, old).and_then(|()| sync(&here))
    }

    /// Removes what the action left, unless the old content can replace it in one step.
    fn clear(&self, Change { path, before, after, .. }: &Change) -> io::Result<()> {
        let removed = match (before, after) {
            _ if before == after => return Ok(()),
            (_, State::Absent)
            | (State::File { .. }, State::File { .. })
            | (State::Folder { .. }, State::Folder { .. }) => return Ok(()),
            _ => self.parent(path).and_then(|(dir, name)| {
                if after.is_folder() { dir.remove_dir(name) } else { dir.remove_file(name) }?;
                sync(&dir)
            }),
        };
        match removed {
            // What is left in it is somebody else's, or is ignored by Git.
            Err(it) if it.kind() == ErrorKind::DirectoryNotEmpty && *before == State::Absent => {
                Ok(())
            }
            removed => removed,
        }
    }

    fn put_back(
        &self,
        Change { path, before, after, content, modified, .. }: &Change,
    ) -> io::Result<()> {
        if *before == State::Absent || before == after {
            return Ok(());
        }
        let (dir, name) = self.made_parent(path)?;
        match (before, content) {
            (State::File { mode, .. }, Some(content)) => {
                let bytes = STANDARD.decode(content).map_err(io::Error::other)?;
                Draft::new(dir.try_clone()?, name, &bytes, *mode)?.publish()?;
                modified.map(|time| dir.open(name)?.into_std().set_modified(time));
            }
            (State::Folder { .. }, _) if !self.state(path).is_folder() => dir.create_dir(name)?,
            (State::Link { target }, _) => dir.symlink_contents(target, name)?,
            _ => return Ok(()),
        }
        sync(&dir)
    }

    /// As with a write, no file gets the right to run as its owner.
    fn restore_mode(&self, Change { path, before, content, owner, .. }: &Change) -> io::Result<()> {
        if let Some((user, group)) = owner.filter(|_| *before != State::Absent) {
            let (dir, name) = self.parent(path)?;
            let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
            // Only root can give a file away.
            chownat(dir, name, user, group, AtFlags::SYMLINK_NOFOLLOW).ok();
        }
        let mode = match before {
            State::File { mode: Some(mode), .. } if content.is_none() => mode & 0o777,
            State::Folder { mode: Some(mode) } => *mode,
            _ => return Ok(()),
        };
        let (dir, name) = self.parent(path)?;
        Ok(chmodat(dir, name, Mode::from_raw_mode(mode as _), AtFlags::empty())?)
    }
}
