//! Folders in which a program may write, and may remove or rename only what it has made itself.
//!
//! A program could change a path after the host has looked at it. So while there is such a folder, the
//! host carries out each of its removals and renames, on the places that it has looked at.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
use rustix::io::Errno;
use rustix::time::{ClockId, Timespec, clock_gettime};

/// Some writable folders whose present entries keep their names.
#[derive(Debug)]
pub struct Kept {
    folders: Vec<PathBuf>,
    since: Timespec,
    refused: AtomicBool,
}

impl Kept {
    /// These real paths, as they are now.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        // New files get their times from this clock.
        Self { folders, since: clock_gettime(ClockId::RealtimeCoarse), refused: false.into() }
    }

    /// Whether the program has tried to remove or rename one of their entries.
    pub fn has_refused(&self) -> bool {
        self.refused.load(Relaxed)
    }

    /// Fails unless the host may take this name away for the program or, if it is only to be
    /// `replaced`, give it to something else.
    pub(crate) fn check(
        &self,
        (parent, path): &(OwnedFd, PathBuf),
        replaced: bool,
    ) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        let found = match statx(parent, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME) {
            Err(Errno::NOENT) if replaced => return Ok(()),
            found => found?,
        };
        // The kernel refuses this to the program, but not to the host.
        if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(Errno::BUSY.into());
        }
        let made = (found.stx_btime.tv_sec, i64::from(found.stx_btime.tv_nsec));
        let is_own = found.stx_mask & StatxFlags::BTIME.bits() != 0
            && made >= (self.since.tv_sec, self.since.tv_nsec);
        if !replaced && !is_own && self.folders.iter().any(|it| path.starts_with(it)) {
            self.refused.store(true, Relaxed);
            return Err(Errno::ACCESS.into());
        }
        Ok(())
    }
}
