//! The short way for what the kernel has in memory.
//!
//! Handing work to another thread costs many times what a small read does. Linux can be asked to
//! fail rather than wait for a disk, so these run on the executor, and `None` means the long way.

use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::{ReadWriteFlags, preadv2};
use steward_core::Touch;

use super::Root;
use super::job::{Job, Verb};

/// Copying more than this would hold up the executor.
const SMALL: usize = 128 << 10;

impl Root {
    /// The one touch of a job whose path is there, passes no link and is not barred.
    pub(super) fn cached_touch(&self, job: &Job) -> Option<Touch> {
        let action = match job.verb {
            Verb::Read => "read",
            Verb::List => "list",
            Verb::Write => "write",
            Verb::Delete | Verb::Move | Verb::Exec => return None,
        };
        (self.is_direct(&job.path) && self.bar(&job.path, job.verb).is_none())
            .then(|| Touch::new(action, job.resource(&self.id)))
    }

    /// Whether a path is known to be there just as it is spelled, and to pass no link.
    pub(super) fn is_direct(&self, path: &Path) -> bool {
        self.open_cached(path, OFlags::PATH).is_some()
    }

    /// The content of a small file that is just where it was judged to be.
    pub(super) fn cached_content(&self, job: &Job, judged: &[Touch]) -> Option<Vec<u8>> {
        let size = |file: &OwnedFd| {
            let found = fstat(file).ok()?;
            let plain = FileType::from_raw_mode(found.st_mode).is_file() && found.st_nlink == 1;
            usize::try_from(found.st_size).ok().filter(|size| plain && *size <= SMALL)
        };
        let direct = matches!(judged, [only] if only.resource == job.resource(&self.id));
        if !direct || self.bar(&job.path, job.verb).is_some() {
            return None;
        }
        size(&self.open_cached(&job.path, OFlags::PATH)?)?;
        let file =
            self.open_cached(&job.path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let size = size(&file)?;
        // The spare byte shows a file that has grown.
        let mut bytes = vec![0; size + 1];
        let read = preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT);
        bytes.truncate(size);
        (read == Ok(size)).then_some(bytes)
    }

    fn open_cached(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        let how = ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        openat2(&self.dir, path, flags | OFlags::CLOEXEC, Mode::empty(), how).ok()
    }
}
