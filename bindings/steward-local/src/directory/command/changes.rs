//! What a command has really changed, by content.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::walk::Touched;
use crate::directory::Root;
use crate::directory::git::{is_index, staged_version};
use crate::directory::state::{MAX_HASHED, State, version_of};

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
    pub path: PathBuf,
    pub before: State,
    pub after: State,
    pub role: Role,
    pub old_size: u64,
    /// Whether the new content of a small file that Git ignores starts with all of the old.
    pub appends: bool,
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
    Ok(match found.file_type() {
        kind if kind.is_dir() => State::Folder { mode },
        kind if kind.is_symlink() => State::Link { target: path.read_link()? },
        kind if !kind.is_file() => State::Other,
        _ if found.len() <= SMALL => State::File { version: version_of(&fs::read(path)?), mode },
        _ if found.len() <= MAX_HASHED => {
            let hash = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
            State::File { version: format!("{:.40}", &*hash.to_hex()), mode }
        }
        _ => State::File {
            version: format!("{} bytes {}.{}", found.len(), found.mtime(), found.mtime_nsec()),
            mode,
        },
    })
}

impl Root {
    /// Leaves out what was copied or rewritten and is still the same.
    pub(super) fn changes(&self, touched: Vec<Touched>) -> io::Result<Changes> {
        let (mut changes, mut parents, mut held) = (Changes::default(), Parents::new(self), 0);
        for entry in touched.into_iter().filter(|it| !it.is_passed_through()) {
            let Touched { path, old, new, role, is_contested, .. } = entry;
            let after =
                new.as_ref().map_or(Ok(State::Absent), |(found, path)| new_state(found, path))?;
            let (mut before, mut old_content) = (State::Absent, None);
            match &old {
                None => {}
                Some(old) if old.is_dir() => {
                    before = State::Folder { mode: Some(old.mode() & 0o7777) }
                }
                Some(old) => {
                    let (dir, name) = parents.of(&path)?;
                    let read = || {
                        let mut bytes = Vec::with_capacity(old.len() as usize + 1);
                        self.open(dir, name)
                            .ok()?
                            .0
                            .into_std()
                            .take(SMALL + 1)
                            .read_to_end(&mut bytes)
                            .ok()?;
                        Some(bytes)
                    };
                    held += old.len().min(SMALL);
                    old_content = (old.is_file() && old.len() <= SMALL && held <= MAX_HELD)
                        .then(read)
                        .flatten();
                    before = match &old_content {
                        Some(bytes) => State::File {
                            version: version_of(bytes),
                            mode: Some(old.mode() & 0o7777),
                        },
                        None => self.state_in(dir, name),
                    };
                }
            }
            let owners = |it: &Metadata| (it.uid(), it.gid());
            // Only root's programs can give a file away.
            let is_given_away = rustix::process::geteuid().is_root()
                && old.as_ref().map(owners) != new.as_ref().map(|it| owners(&it.0));
            let (old_size, stamp) =
                (old.as_ref().map_or(0, Metadata::len), old.as_ref().map(stamp));
            let (modified, source) =
                new.map(|(found, path)| (found.modified().ok(), path)).unwrap_or_default();
            let is_kept = |old: &Vec<u8>| {
                let mut start = vec![0; old.len()];
                File::open(&source).and_then(|mut it| it.read_exact(&mut start)).is_ok()
                    && start == *old
            };
            let appends = role == Role::Ignored
                && matches!(after, State::File { .. })
                && old_content.as_ref().is_some_and(is_kept);
            let change =
                Change { path, before, after, role, old_size, appends, old_content, stamp, source };
            if is_index(&change.path) && self.is_refresh(&change) {
                continue;
            }
            if is_contested && role != Role::Cache {
                changes.contested.push(change.path.clone());
            }
            if !change.after.describes(&change.before) || is_given_away {
                changes.list.push(change);
            } else if matches!(change.after, State::File { .. })
                && old.and_then(|it| it.modified().ok()) != modified
            {
                changes.times.extend(modified.map(|time| (change.path, time)));
            }
        }
        Ok(changes)
    }

    /// Whether Git's index has the same things staged as before.
    fn is_refresh(&self, change: &Change) -> bool {
        let (holder, below) = self.holder(&change.path);
        let staged = change.new_content().ok().and_then(|it| staged_version(&it));
        staged.is_some()
            && staged == fs::read(holder.path.join(below)).ok().and_then(|it| staged_version(&it))
    }
}
