//! What is at a place, and the version by which an order knows it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Root;
use super::git::{is_index, staged_version};
use super::place::inode;
use crate::guard::Inode;

/// The version of a place at which there is nothing.
pub(super) const ABSENT: &str = "absent";
/// A larger file is known by its size and times, and is not read.
pub(super) const MAX_HASHED: u64 = 64 << 20;
/// A file that changed in the last so many seconds could change again and keep its times.
const SETTLED: i64 = 2;
const MAX_REMEMBERED: usize = 500_000;

/// What is at a place. A `mode` of `None` is whichever a new file or folder gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Absent,
    File {
        version: String,
        mode: Option<u32>,
    },
    Folder {
        mode: Option<u32>,
    },
    Link {
        #[serde(with = "crate::directory::name")]
        target: PathBuf,
    },
    /// A pipe, a socket or a device, or something that cannot be looked at.
    Other,
}

impl State {
    pub fn version(&self) -> String {
        match self {
            Self::Absent => ABSENT.to_owned(),
            Self::File { version, .. } => version.clone(),
            Self::Folder { .. } => "folder".to_owned(),
            Self::Link { target } => {
                format!("link {}", version_of(target.as_os_str().as_encoded_bytes()))
            }
            Self::Other => "other".to_owned(),
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether what was `found` is in this state.
    pub fn describes(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::File { version, mode }, Self::File { version: other, mode: found }) => {
                let is_portable = other.split_once('@').is_some_and(|it| it.0 == version);
                (version == other || is_portable) && (mode.is_none() || mode == found)
            }
            (Self::Folder { mode: None }, Self::Folder { .. }) => true,
            _ => self == found,
        }
    }

    /// A text for it that a move does not change, as it does the time of a file's last change.
    pub fn portable(&self) -> String {
        match self {
            Self::File { version, mode } => {
                format!("{} {mode:?}", version.split_once('@').map_or(&**version, |it| it.0))
            }
            other => format!("{other:?}"),
        }
    }
}

/// The version of a file with this content.
pub(super) fn version_of(content: &[u8]) -> String {
    short(blake3::hash(content))
}

/// One version for several texts in sequence.
pub(super) fn version_of_all(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
    }
    short(hasher.finalize())
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..40].to_owned()
}

/// A file's size, and the times at which it was last written and last changed in any way.
type Stamp = (u64, [i64; 4]);

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
}

/// The versions of the files that have been hashed, so that only changed ones are read again.
#[derive(Default)]
pub(super) struct Hashes(Mutex<HashMap<Inode, (Stamp, String)>>);

impl Hashes {
    fn lock(&self) -> MutexGuard<'_, HashMap<Inode, (Stamp, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn recall(&self, file: &Metadata) -> Option<String> {
        self.lock().get(&inode(file)).filter(|it| it.0 == stamp(file)).map(|it| it.1.clone())
    }

    fn remember(&self, file: &Metadata, version: &str) {
        let mut known = self.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(inode(file), (stamp(file), version.to_owned()));
    }
}

/// A user and a group.
pub(super) type Owner = (u32, u32);

/// `None` unless the host is root, since nobody else can give a file away.
pub(super) fn owner_of(found: &std::fs::Metadata) -> Option<Owner> {
    use std::os::unix::fs::MetadataExt;
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| rustix::process::geteuid().is_root());
    IS_ROOT.then(|| (found.uid(), found.gid()))
}

/// When something last changed in any way.
pub(super) fn changed_at(found: &std::fs::Metadata) -> SystemTime {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanos) = (found.ctime().try_into(), found.ctime_nsec().try_into());
    UNIX_EPOCH + std::time::Duration::new(seconds.unwrap_or(0), nanos.unwrap_or(0))
}

/// Whether a path has only names in it, so that it stays below the root.
pub(super) fn is_plain(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

impl Root {
    /// The place that a resource in a touch stands for, if that is in this directory.
    pub(super) fn place_of<'a>(&self, resource: &'a str) -> Option<&'a Path> {
        let rest = resource.strip_prefix(&self.id)?;
        let rest = if rest.is_empty() { rest } else { rest.strip_prefix('/')? };
        Some(Path::new(rest)).filter(|path| is_plain(path) && !rest.ends_with('/'))
    }

    /// What is at a real place. No link is followed, so there is nothing beyond one.
    pub(super) fn state(&self, path: &Path) -> State {
        if path.as_os_str().is_empty() {
            return State::Folder { mode: None };
        }
        if self.local.guard().sealed.cover(&self.path.join(path)) {
            return State::Other;
        }
        self.parent(path).map_or_else(missing, |(dir, name)| self.state_in(&dir, name))
    }

    /// The same, with Git's index known by what is staged in it, which a mere refresh leaves alone.
    pub(super) fn staged_state(&self, path: &Path) -> State {
        let (holder, below) = self.holder(path);
        let staged =
            is_index(path).then(|| staged_version(&std::fs::read(holder.path.join(below)).ok()?));
        staged
            .flatten()
            .map_or_else(|| holder.state(below), |version| State::File { version, mode: None })
    }

    pub(super) fn state_in(&self, dir: &Dir, name: &OsStr) -> State {
        dir.symlink_metadata(name).map_or_else(missing, |found| self.state_of(dir, name, &found))
    }

    pub(super) fn state_of(&self, dir: &Dir, name: &OsStr, found: &Metadata) -> State {
        let mode = Some(found.mode() & 0o7777);
        match found.file_type() {
            kind if kind.is_dir() => State::Folder { mode },
            kind if kind.is_symlink() => {
                dir.read_link_contents(name).map_or_else(missing, |target| State::Link { target })
            }
            kind if kind.is_file() => {
                let version = self.hashes.recall(found).or_else(|| self.hash(dir, name));
                let by_times = || {
                    let (size, [written, w, changed, c]) = stamp(found);
                    format!("{size} bytes {written}.{w}@{changed}.{c}")
                };
                State::File { version: version.unwrap_or_else(by_times), mode }
            }
            _ => State::Other,
        }
    }

    /// `None` for a file that is too large, or cannot be read.
    fn hash(&self, dir: &Dir, name: &OsStr) -> Option<String> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let (file, found) = self.open(dir, name).ok().filter(|it| it.1.len() <= MAX_HASHED)?;
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut file.take(MAX_HASHED + 1), &mut hasher).ok()?;
        let version = short(hasher.finalize());
        if i64::try_from(now).is_ok_and(|now| found.ctime().saturating_add(SETTLED) < now) {
            self.hashes.remember(&found, &version);
        }
        Some(version)
    }
}

fn missing(error: io::Error) -> State {
    let beyond_a_link = Errno::from_io_error(&error) == Some(Errno::LOOP);
    match beyond_a_link || matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
        true => State::Absent,
        false => State::Other,
    }
}
