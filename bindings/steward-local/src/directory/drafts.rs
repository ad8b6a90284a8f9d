//! New content under a passing name, and removing what a killed process has left of that.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::Root;
use super::files::ordinary;
use super::place::inode;
use crate::local::lock;

/// How the name of a file begins while it is being written.
const DRAFT: &str = ".steward-draft-";
/// The folder in the directory's root in which the changes of commands wait to be applied.
pub(super) const STAGING: &str = ".steward-draft-commands";
/// A draft is locked before anything is written to it. An empty one may be this new, and in use.
const NEW: Duration = Duration::from_secs(2);

/// A draft holds a file's content under a name that rules on the file do not match.
pub(super) fn is_draft(name: &OsStr) -> bool {
    let start = name.as_encoded_bytes().get(..DRAFT.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(DRAFT.as_bytes()))
}

/// Removes an entry if it is the draft of a process that is gone.
pub(super) fn remove_if_abandoned(dir: &Dir, name: &OsStr) {
    let is_abandoned = || {
        let found = ordinary(dir.symlink_metadata(name).ok()?).ok()?;
        let is_old = found.modified().ok()?.into_std().elapsed().is_ok_and(|age| age > NEW);
        (found.len() > 0 || is_old).then_some(())?;
        dir.open(name).ok()?.into_std().try_lock().ok()
    };
    if is_draft(name) && is_abandoned().is_some() {
        dir.remove_file(name).ok();
    }
}

impl Root {
    /// Removes the abandoned drafts in a folder, if it is the first write there or one that is made
    /// `again` after a crash.
    pub(super) fn sweep_once(&self, dir: &Dir, again: bool) {
        let Ok(found) = dir.dir_metadata() else { return };
        let is_first = lock(&self.swept).insert(inode(&found));
        if is_first || again {
            let names = dir.entries().into_iter().flatten().flatten();
            names.for_each(|entry| remove_if_abandoned(dir, &entry.file_name()));
        }
    }
}

/// A file's new content, durable under another name. It is removed unless it is published.
pub(super) struct Draft {
    pub dir: Dir,
    name: OsString,
    draft: Option<String>,
    /// Its lock shows that the draft is not abandoned.
    file: std::fs::File,
}

impl Draft {
    /// It has the owner of the file that it is to replace, and its mode unless one is given.
    pub fn new(dir: Dir, name: &OsStr, bytes: &[u8], mode: Option<u32>) -> io::Result<Self> {
        let old = match dir.symlink_metadata(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(ordinary(found?)?),
        };
        let mode = mode.or(old.as_ref().map(MetadataExt::mode));
        let draft = format!("{DRAFT}{:x}", RandomState::new().hash_one(name));
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if mode.is_some() { 0o600 } else { 0o666 });
        let file = dir.open_with(&draft, &options)?.into_std();
        let draft = Self { dir, name: name.into(), draft: Some(draft), file };
        let mut file = &draft.file;
        // Where locks do not work, no draft is taken to be abandoned.
        file.lock_shared().ok();
        file.write_all(bytes)?;
        if let Some(old) = old {
            // Only root can give a file away; anybody else's replacement is their own.
            std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid())).ok();
        }
        if let Some(mode) = mode {
            // As with any write, new content does not inherit the right to run as its owner.
            rustix::fs::fchmod(file, rustix::fs::Mode::from_raw_mode((mode & 0o777) as _))?;
        }
        file.sync_all()?;
        Ok(draft)
    }

    pub fn publish(&mut self) -> io::Result<()> {
        self.draft.iter().try_for_each(|draft| self.dir.rename(draft, &self.dir, &self.name))?;
        self.draft = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(draft) = &self.draft {
            self.dir.remove_file(draft).ok();
        }
    }
}
