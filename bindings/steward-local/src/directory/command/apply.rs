//! Applying a command's changes: all of them or none, whenever the process dies.
//!
//! The new files are made durable in a folder of their own within the directory. A plan is then put
//! beside them in one step, and from that moment whoever finds the folder abandoned carries it out.
//! Each step can be taken twice.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use cap_std::fs::Dir;
use rustix::fs::{
    Access, CWD, Mode, OFlags, RenameFlags, access, openat, renameat, renameat_with, syncfs,
};
use rustix::io::Errno;
use rustix::process::geteuid;
use steward_core::ActError;
use steward_sandbox::is_being_written;

use super::changes::{Change, Changes, LONG, Parents, Role, stamp};
use super::staging::{FEW, New, Staging, Step, move_entry};
use crate::directory::Root;
use crate::directory::drafts::is_draft;
use crate::directory::git::{git_part, is_harmless, is_setting};
use crate::directory::place::{despite_mode, resource};
use crate::directory::state::is_plain;
use crate::error::cause;
use crate::guard::entries;
use crate::local::in_parts;

/// A path to an entry of an open folder, whatever that folder's name is by now.
fn entry_of(dir: &Dir, name: impl AsRef<Path>) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name)
}

impl Root {
    /// [`ActError::Failed`] means that nothing was changed.
    pub(super) fn apply(&self, changes: &Changes) -> Result<(), ActError> {
        let mut parents = Parents::new(self);
        for (path, time) in &changes.times {
            // This only keeps a build from being done again.
            let file = parents.of(path).and_then(|(dir, name)| self.open(dir, name));
            file.and_then(|(file, _)| file.into_std().set_modified(*time)).ok();
        }
        for cache in &changes.removed_caches {
            self.dir.remove_dir(cache).ok();
        }
        if changes.list.is_empty() {
            return Ok(());
        }
        let failed = |error| {
            ActError::Failed(format!(
                "its changes cannot be written to {}: {}",
                self.id,
                cause(error)
            ))
        };
        let staging = self.exclusively(|| Staging::new(self)).map_err(failed)?;
        let steps = staging.fill(changes);
        let _alone = self.local.layout().write().unwrap_or_else(PoisonError::into_inner);
        self.exclusively(|| {
            let committed = steps.map_err(failed).and_then(|steps| {
                self.ensure_as_found(&changes.list)?;
                staging.commit().map_err(failed).map(|()| steps)
            });
            let applied = committed.and_then(|steps| {
                self.carry_out(&staging, &steps, false).map_err(ActError::Unknown)
            });
            // After a failure half way, the next change to the directory tries again.
            if !matches!(applied, Err(ActError::Unknown(_))) {
                staging.remove(changes.layer.as_deref());
            }
            applied
        })
    }

    /// Fails unless every step can be taken, and replaces only what the command found.
    fn ensure_as_found(&self, changes: &[Change]) -> Result<(), ActError> {
        let paths = HashSet::from_iter(changes.iter().map(|it| it.path.as_path()));
        // Nothing can be in a folder that is not there yet.
        let mut new_folder = None::<&Path>;
        let mut existing = Vec::from_iter(changes.iter().filter(|it| {
            let is_inside = new_folder.is_some_and(|folder| it.path.starts_with(folder));
            new_folder = if is_inside {
                new_folder
            } else {
                (it.after.is_folder() && !it.before.is_folder()).then_some(&it.path)
            };
            !is_inside
        }));
        let is_long = existing.len() > LONG;
        let parts = in_parts(&mut existing, |part| self.contested_among(part, &paths), is_long);
        let contested = parts.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        if contested.is_empty() { Ok(()) } else { Err(self.conflict(&contested)) }
    }

    fn contested_among(
        &self,
        changes: &[&Change],
        paths: &HashSet<&Path>,
    ) -> Result<Vec<PathBuf>, ActError> {
        let (mut parents, mut contested, mut last_folder) = (Parents::new(self), Vec::new(), None);
        for Change { path, before, after, role, stamp: old, .. } in changes {
            let Ok((dir, name)) = parents.of(path) else {
                contested.push(path.clone());
                continue;
            };
            if std::mem::replace(&mut last_folder, path.parent()) != path.parent() {
                let folder = entry_of(dir, "");
                let is_own = folder.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
                if let Err(errno) = access(&folder, Access::WRITE_OK)
                    && !(is_own && errno == Errno::ACCESS)
                {
                    return Err(ActError::Failed(format!(
                        "{} cannot be changed: {}",
                        resource(&self.id, path),
                        cause(errno)
                    )));
                }
            }
            let is_same = match entry_of(dir, name).symlink_metadata().ok() {
                Some(found) if found.is_dir() => {
                    let is_known = |it: PathBuf| {
                        paths.contains(&*path.join(it.file_name().unwrap_or_default()))
                    };
                    match after.is_folder() {
                        true => before.is_folder() || *role == Role::Cache,
                        false => before.is_folder() && entries(&entry_of(dir, name)).all(is_known),
                    }
                }
                _ if *role == Role::Cache => true,
                found => {
                    // A running program would go on writing to a file that no longer has a name.
                    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                    let is_in_use = || {
                        openat(dir, name, flags, Mode::empty())
                            .is_ok_and(|it| is_being_written(it.as_fd()))
                    };
                    found.as_ref().map(stamp) == *old
                        && !found.is_some_and(|it| it.is_file() && is_in_use())
                }
            };
            contested.extend((!is_same).then(|| path.clone()));
        }
        Ok(contested)
    }

    /// Takes the steps of a plan. One that was `abandoned` leaves alone what has been changed since.
    pub(super) fn carry_out(
        &self,
        staging: &Staging,
        steps: &[Step],
        abandoned: bool,
    ) -> Result<(), String> {
        let mut parents = Parents::new(self);
        let mut take =
            |index: usize, part: fn(&Step, &Dir, &OsStr, &Staging, usize) -> io::Result<()>| {
                let step = &steps[index];
                let taken = parents.of(&step.path).and_then(|(dir, name)| {
                    let is_others = || match entry_of(dir, name).symlink_metadata() {
                        Ok(found) => !found.is_dir() && Some(stamp(&found)) != step.old,
                        Err(_) => step.old.is_some() && !step.clears(),
                    };
                    let is_taken = || {
                        staging
                            .place_of(index, &step.path, step.in_layer)
                            .symlink_metadata()
                            .is_ok_and(|it| Some(stamp(&it)) == step.old)
                    };
                    if abandoned && (is_others() || is_taken()) {
                        return Ok(());
                    }
                    despite_mode(&entry_of(dir, ""), || part(step, dir, name, staging, index))
                });
                match taken {
                    // The step has been taken already, or its folder has gone.
                    Err(error) if abandoned && is_outdated(&error) => Ok(()),
                    taken => taken.map_err(|it| {
                        format!("cannot change {}: {}", resource(&self.id, &step.path), cause(it))
                    }),
                }
            };
        let those =
            |wanted: fn(&Step) -> bool| (0..steps.len()).filter(move |it| wanted(&steps[*it]));
        those(Step::clears).rev().try_for_each(|it| take(it, Step::clear))?;
        those(|it| it.new != New::Nothing).try_for_each(|it| take(it, Step::put))?;
        // Last, since a folder's new mode may not let anything be made in it.
        those(|it| matches!(it.new, New::Folder { .. }))
            .rev()
            .try_for_each(|it| take(it, Step::finish))?;
        let changed = BTreeSet::from_iter(
            steps
                .iter()
                .map(|it| self.holder(&it.path))
                .filter_map(|(holder, it)| Some((holder.id != self.id, it.parent()?))),
        );
        let holder = |is_linked| self.linked().filter(|_| is_linked).unwrap_or(self);
        let synced = match changed.len() > FEW {
            true => [false, true]
                .into_iter()
                .filter(|it| changed.iter().any(|(linked, _)| linked == it))
                .try_for_each(|it| Ok(syncfs(holder(it).dir.open(".")?)?)),
            // A folder that has gone or is closed cannot be opened, and its entry is synced with its parent.
            false => changed
                .iter()
                .flat_map(|(linked, it)| holder(*linked).folder(it)?.open("."))
                .try_for_each(|it| it.sync_all()),
        };
        synced.map_err(|error: io::Error| {
            format!("its changes to {} may not last: {}", self.id, cause(error))
        })
    }

    /// Whether any command could put this new file or link at a path or, without one, change a folder
    /// or remove something there.
    pub(super) fn may_ever_change(&self, path: &Path, source: Option<&Path>) -> bool {
        let (holder, below) = self.holder(path);
        let real = holder.path.join(below);
        let leaves_git_alone = |source: &Path| {
            let is_file = || source.symlink_metadata().is_ok_and(|it| it.is_file());
            git_part(path).is_none_or(|git| {
                git != path
                    && is_file()
                    && (!is_setting(path)
                        || is_harmless(path, Some(&*real).filter(|it| it.exists()), source))
            })
        };
        let is_fit = |source: &Path| {
            source.symlink_metadata().is_ok_and(|it| !it.is_dir()) && leaves_git_alone(source)
        };
        is_plain(path)
            && !path.iter().any(is_draft)
            && !self.local.guard().frozen.cover(&real)
            && source.is_none_or(is_fit)
    }
}

impl Step {
    /// Whether what is there has to go first. A file or a link replaces another in one step.
    fn clears(&self) -> bool {
        match self.new {
            New::Nothing => true,
            New::Entry => self.was_folder,
            New::Folder { .. } => self.old.is_some(),
        }
    }

    fn clear(&self, dir: &Dir, name: &OsStr, staging: &Staging, index: usize) -> io::Result<()> {
        match self.was_folder {
            true => dir.remove_dir(name),
            false if self.in_layer && renameat(dir, name, CWD, staging.bin_of(index)).is_ok() => {
                Ok(())
            }
            false => dir.remove_file(name).or_else(|it| unless(ErrorKind::NotFound, it)),
        }
    }

    fn put(&self, dir: &Dir, name: &OsStr, staging: &Staging, index: usize) -> io::Result<()> {
        let staged = staging.place_of(index, &self.path, self.in_layer);
        let exchanged = || renameat_with(CWD, &staged, dir, name, RenameFlags::EXCHANGE).is_ok();
        match self.new {
            New::Entry if self.in_layer && self.old.is_some() && exchanged() => Ok(()),
            New::Entry => move_entry(&staged, &entry_of(dir, name), true),
            _ => dir.create_dir(name).or_else(|it| unless(ErrorKind::AlreadyExists, it)),
        }
    }

    fn finish(&self, dir: &Dir, name: &OsStr, _: &Staging, _: usize) -> io::Result<()> {
        let place = entry_of(dir, name);
        match self.new {
            New::Folder { mode, owner, modified } if place.symlink_metadata()?.is_dir() => {
                owner
                    .into_iter()
                    .try_for_each(|(user, group)| lchown(&place, Some(user), Some(group)))?;
                modified.map(|time| File::open(&place)?.set_modified(time));
                fs::set_permissions(place, Permissions::from_mode(mode))
            }
            _ => Ok(()),
        }
    }
}

fn unless(harmless: ErrorKind, error: io::Error) -> io::Result<()> {
    if error.kind() == harmless { Ok(()) } else { Err(error) }
}

fn is_outdated(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::DirectoryNotEmpty
    )
}
