//! What a command has really changed, by content.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use rustix::fs::{lgetxattr, llistxattr};
use serde::{Deserialize, Serialize};

use super::judge::Judge;
use super::view::View;
use super::walk::Touched;
use crate::directory::Root;
use crate::directory::git::{git_part, is_index, staged_version};
use crate::directory::state::{MAX_HASHED, Owner, State, owner_of, version_of};
use crate::local::in_parts;

/// How many changes are worth a second thread.
pub(super) const LONG: usize = 200;
/// Old content up to this size is read once, for comparing and for undoing.
const SMALL: u64 = 64 << 10;
/// The most old content that is held in memory in that way.
const MAX_HELD: u64 = 32 << 20;

/// What a path is to the project.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::directory) enum Role {
    Source,
    /// Git ignores it.
    Ignored,
    /// It lies in a folder that can be made again, such as `__pycache__`.
    Cache,
}

/// A real file's inode, size and time, by which a later process can tell that it is still the same.
pub(super) type Stamp = (u64, u64, i64, i64);

pub(super) fn stamp(found: &Metadata) -> Stamp {
    (found.ino(), found.len(), found.mtime(), found.mtime_nsec())
}

#[derive(Serialize, Deserialize)]
pub(in crate::directory) struct Change {
    /// Below the directory's root.
    #[serde(with = "crate::directory::name")]
    pub path: PathBuf,
    pub before: State,
    pub after: State,
    pub role: Role,
    pub old_size: u64,
    pub old_owner: Option<Owner>,
    pub old_time: Option<SystemTime>,
    pub(super) owner: Option<Owner>,
    pub(super) modified: Option<SystemTime>,
    /// Whether the new content is the old with something added before or after it.
    pub appends: bool,
    /// Whether the new file has another name as well.
    #[serde(skip)]
    pub is_linked: bool,
    #[serde(skip)]
    pub old_content: Option<Vec<u8>>,
    #[serde(skip)]
    pub(super) stamp: Option<Stamp>,
    /// Where the new file or link is.
    #[serde(skip)]
    pub(super) source: PathBuf,
}

impl Change {
    /// Whether what a file held is gone afterwards.
    pub fn replaces_content(&self) -> bool {
        matches!(self.before, State::File { .. }) && self.before.version() != self.after.version()
    }

    /// Whether it is to a by-product or to Git's own files, which a person is shown last.
    pub(super) fn is_minor(&self) -> bool {
        self.role != Role::Source || git_part(&self.path).is_some()
    }

    pub fn new_content(&self) -> io::Result<Vec<u8>> {
        match self.after {
            State::File { .. } => fs::read(&self.source),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

#[derive(Default)]
pub(super) struct Changes {
    /// Each folder comes before what is in it.
    pub list: Vec<Change>,
    /// The files that differ only in their time, as after `touch`.
    pub times: Vec<(PathBuf, SystemTime)>,
    /// The places that somebody else has changed as well.
    pub contested: Vec<PathBuf>,
    /// The caches that it emptied, and then removed.
    pub removed_caches: Vec<PathBuf>,
    /// The layer in which the new files lie under their own paths, if they do.
    pub layer: Option<PathBuf>,
}

/// Keeps the last folder open, since neighbouring changes share one.
pub(super) struct Parents<'a> {
    root: &'a Root,
    last: Option<(PathBuf, Dir)>,
}

impl<'a> Parents<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, last: None }
    }

    /// The real folder that a changed path is in, and its name there.
    pub fn of<'p>(&mut self, path: &'p Path) -> io::Result<(&Dir, &'p std::ffi::OsStr)> {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let last = match self.last.take().filter(|(last, _)| last == folder) {
            Some(last) => last,
            None => {
                let (holder, below) = self.root.holder(path);
                (folder.to_owned(), holder.parent(below)?.0)
            }
        };
        Ok((&self.last.insert(last).1, name))
    }
}

fn new_state(found: &Metadata, path: &Path) -> io::Result<State> {
    let mode = Some(found.mode() & 0o7777);
    // Only the layer's own copy is opened up, and its real mode has been noted.
    if found.is_file() && found.mode() & 0o600 != 0o600 {
        fs::set_permissions(path, PermissionsExt::from_mode(found.mode() | 0o600))?;
    }
    Ok(match found.file_type() {
        kind if kind.is_dir() => State::Folder { mode },
        kind if kind.is_symlink() => State::Link { target: path.read_link()? },
        kind if !kind.is_file() => State::Other,
        _ if found.len() <= SMALL => State::File { version: version_of(&fs::read(path)?), mode },
        _ if found.len() <= MAX_HASHED => {
            State::File { version: format!("{:.40}", &*hash(path)?.to_hex()), mode }
        }
        _ => State::File {
            version: format!("{} bytes {}.{}", found.len(), found.mtime(), found.mtime_nsec()),
            mode,
        },
    })
}

fn hash(file: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize())
}

/// The extended attributes that a user can set, less the overlay's own.
pub(super) fn attributes(file: &Path) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut names = [0; 4096];
    let length = llistxattr(file, &mut names).unwrap_or(0);
    let is_own = |name: &&[u8]| {
        (name.starts_with(b"user.") && !name.starts_with(b"user.overlay."))
            || name.starts_with(b"system.posix_acl")
    };
    let with_value = |name: &[u8]| {
        let mut value = vec![0; 64 << 10];
        let length = lgetxattr(file, name, &mut value).unwrap_or(0);
        (name.to_vec(), value[..length].to_vec())
    };
    names[..length].split(|byte| *byte == 0).filter(is_own).map(with_value).collect()
}

impl Root {
    /// Leaves out what was copied or rewritten and is still the same.
    pub(super) fn changes(
        &self,
        mut touched: Vec<Touched>,
        view: &View,
        judge: &Judge,
    ) -> io::Result<Changes> {
        let (mut all, is_long) = (
            Changes { layer: Some(view.upper.clone()), ..Changes::default() },
            touched.len() > LONG,
        );
        for part in in_parts(&mut touched, |part| self.changes_among(part, view, judge), is_long) {
            let Changes { list, times, contested, .. } = part?;
            all.list.extend(list);
            all.times.extend(times);
            all.contested.extend(contested);
        }
        Ok(all)
    }

    fn changes_among(
        &self,
        touched: &[Touched],
        view: &View,
        judge: &Judge,
    ) -> io::Result<Changes> {
        let (mut changes, mut parents, mut held) = (Changes::default(), Parents::new(self), 0);
        for entry in touched.iter().filter(|it| !it.is_passed_through()) {
            let mut is_contested = entry.is_contested;
            held += entry.old.as_ref().map_or(0, |it| it.len().min(SMALL));
            let change = self.change_at(entry, &mut parents, held <= MAX_HELD)?;
            let (holder, below) = self.holder(&change.path);
            let real = || holder.path.join(below);
            if is_index(&change.path) {
                // Neither the command's refresh of the index nor somebody else's is a change.
                let staged = |content: io::Result<Vec<u8>>| staged_version(&content.ok()?);
                let own = view
                    .index
                    .as_ref()
                    .filter(|_| is_contested && is_own_index(&change.path, holder.id != self.id));
                let then = own.map(|file| fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())));
                let (now, left) = (staged(fs::read(real())), staged(change.new_content()));
                let then = then.and_then(staged);
                if left.is_some() && (left == now || left == then) {
                    continue;
                }
                is_contested &= then.is_none() || then != now;
            }
            if is_contested && change.role != Role::Cache {
                changes.contested.push(change.path.clone());
            }
            let is_file = matches!(change.after, State::File { .. });
            // A new link to a file needs the copy that it was made to.
            let is_same = change.after.describes(&change.before)
                && change.owner == change.old_owner
                && !(change.is_linked && judge.may_write(&change.path))
                && (!is_file || attributes(&real()) == attributes(&change.source))
                && (!is_file
                    || change.old_size <= MAX_HASHED
                    || hash(&real())? == hash(&change.source)?);
            if !is_same {
                changes.list.push(change);
            } else if is_file && change.old_time != change.modified {
                changes.times.extend(change.modified.map(|time| (change.path, time)));
            }
        }
        Ok(changes)
    }

    /// It holds on to small old content if it `has_room`.
    fn change_at(
        &self,
        entry: &Touched,
        parents: &mut Parents,
        has_room: bool,
    ) -> io::Result<Change> {
        let (Touched { path, old, new, .. }, role) = (entry, entry.role);
        let after =
            new.as_ref().map_or(Ok(State::Absent), |(found, path)| new_state(found, path))?;
        let (mode, mut old_content) = (old.as_ref().map(|it| it.mode() & 0o7777), None);
        let before = match &old {
            None => State::Absent,
            Some(old) if old.is_dir() => State::Folder { mode },
            Some(old) => {
                let (dir, name) = parents.of(path)?;
                let read = || {
                    let (file, mut bytes) =
                        (self.open(dir, name).ok()?.0, Vec::with_capacity(old.len() as usize + 1));
                    file.into_std().take(SMALL + 1).read_to_end(&mut bytes).ok().map(|_| bytes)
                };
                old_content =
                    (old.is_file() && old.len() <= SMALL && has_room).then(read).flatten();
                let known =
                    old_content.as_deref().map(|it| State::File { version: version_of(it), mode });
                known.unwrap_or_else(|| self.state_in(dir, name))
            }
        };
        let (old_size, old_owner, stamp) = (
            old.as_ref().map_or(0, Metadata::len),
            old.as_ref().and_then(owner_of),
            old.as_ref().map(stamp),
        );
        let (modified, owner, source) = new
            .as_ref()
            .map(|(found, path)| (found.modified().ok(), owner_of(found), path.clone()))
            .unwrap_or_default();
        let new_size = new.as_ref().map_or(0, |(found, _)| found.len());
        let is_kept = |old: &Vec<u8>| {
            let is_at = |at| {
                let mut part = vec![0; old.len()];
                File::open(&source).and_then(|it| it.read_exact_at(&mut part, at)).is_ok()
                    && part == *old
            };
            !old.is_empty() && (is_at(0) || is_at(new_size - old_size))
        };
        let has_grown = matches!(after, State::File { .. }) && new_size > old_size;
        let appends = has_grown
            && role != Role::Cache
            && match &old_content {
                Some(old) => is_kept(old),
                None => {
                    matches!(before, State::File { .. })
                        && self.content(path).is_ok_and(|it| is_kept(&it))
                }
            };
        Ok(Change {
            path: path.clone(),
            before,
            after,
            role,
            old_size,
            old_owner,
            old_time: old.as_ref().and_then(|it| it.modified().ok()),
            owner,
            modified,
            appends,
            is_linked: new.as_ref().is_some_and(|(it, _)| it.is_file() && it.nlink() > 1),
            old_content,
            stamp,
            source,
        })
    }
}

/// Whether an index is that of the directory's own work tree, and not a submodule's.
fn is_own_index(path: &Path, is_linked: bool) -> bool {
    path == ".git/index"
        || (is_linked && path.starts_with(".git/worktrees") && path.iter().count() == 4)
}
