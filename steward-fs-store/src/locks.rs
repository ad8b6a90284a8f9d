//! Locks that end with their process.

use std::borrow::Borrow;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::layout::{self, found, identity};

/// A lock file this old is not one that somebody has just created and is about to lock.
const SETTLED: Duration = Duration::from_secs(60);

/// A lock on an open file.
pub(crate) struct Flock<F: Borrow<File> = File>(F);

impl<F: Borrow<File>> Flock<F> {
    pub(crate) fn exclusive(file: F) -> io::Result<Option<Self>> {
        Self::taken(file.borrow().try_lock(), file)
    }

    pub(crate) fn shared(file: F) -> io::Result<Option<Self>> {
        Self::taken(file.borrow().try_lock_shared(), file)
    }

    fn taken(outcome: Result<(), TryLockError>, file: F) -> io::Result<Option<Self>> {
        match outcome {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl<F: Borrow<File>> Drop for Flock<F> {
    fn drop(&mut self) {
        // Closing is not enough: a child that was just forked shares the open file, and its lock.
        let _ = self.0.borrow().unlock();
    }
}

/// A locked file that exists only while it is held, or after its holder was killed.
pub(crate) struct LockFile {
    path: PathBuf,
    _lock: Flock,
}

impl LockFile {
    pub(crate) fn take(path: PathBuf) -> io::Result<Option<Self>> {
        Ok(lock_by_name(&path)?.map(|lock| Self { path, _lock: lock }))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Removed while still locked, so that it is never somebody else's by then.
        let _ = fs::remove_file(&self.path);
    }
}

/// Locks the file that is called `path`, creating it if need be.
fn lock_by_name(path: &Path) -> io::Result<Option<Flock>> {
    layout::create_private_directory(path.parent().unwrap_or(path))?;
    loop {
        let Some(lock) = Flock::exclusive(layout::open_private(path)?)? else { return Ok(None) };
        // The last holder may have taken the name away between our opening and our locking.
        let named = found(fs::metadata(path))?.as_ref().map(identity);
        if named == Some(identity(&lock.0.metadata()?)) {
            return Ok(Some(lock));
        }
    }
}

/// Removes the files that killed holders left in `directory`, as far as it can.
pub(crate) fn sweep(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > SETTLED)) {
            drop(LockFile::take(entry.path()));
        }
    }
}

/// Replaces the file at `path` in one step, unless somebody else is doing just that.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // With one name for the draft, a killed writer's is reused and none pile up.
    let draft = path.with_extension("new");
    let Some(lock) = lock_by_name(&draft)? else { return Ok(()) };
    let written = lock.0.set_len(0).and_then(|()| (&lock.0).write_all(bytes));
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        // On a full disk, the journal needs the room more.
        let _ = fs::remove_file(&draft);
    })
}
