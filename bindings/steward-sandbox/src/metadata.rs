//! Changing modes, owners and times for a program under Landlock, which does not cover them.
//!
//! The host makes each such change itself, if the file is one that the program may write.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::*;
use rustix::io::Errno;

use crate::call::Call;

/// How a call names its file, by the positions of its arguments.
struct Target {
    descriptor: Option<usize>,
    path: Option<usize>,
    follows: bool,
}

enum Change {
    Mode(usize),
    Owner(usize),
    Times(usize),
}

pub(crate) fn change(call: Call, writable: &[PathBuf]) {
    let outcome = carry_out(&call, writable);
    call.finish(outcome);
}

fn carry_out(call: &Call, writable: &[PathBuf]) -> io::Result<()> {
    let target = |descriptor, path, follows| Target { descriptor, path, follows };
    let follows = |flags: usize| call.arg(flags) as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
    let (target, change) = match call.number() {
        libc::SYS_fchmod => (target(Some(0), None, true), Change::Mode(1)),
        libc::SYS_fchmodat => (target(Some(0), Some(1), true), Change::Mode(2)),
        libc::SYS_fchown => (target(Some(0), None, true), Change::Owner(1)),
        libc::SYS_fchownat => (target(Some(0), Some(1), follows(4)), Change::Owner(2)),
        libc::SYS_utimensat => (target(Some(0), Some(1), follows(3)), Change::Times(2)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (target(None, Some(0), true), Change::Mode(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (target(None, Some(0), true), Change::Owner(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (target(None, Some(0), false), Change::Owner(1)),
        _ => return Err(Errno::NOSYS.into()),
    };
    let file = target.open(call)?;
    // From here on the file is held, so the program cannot put another in its place.
    let held = format!("/proc/self/fd/{}", file.as_raw_fd());
    let real = Path::new(&held).read_link()?;
    if !writable.iter().any(|place| real.starts_with(place)) || real.starts_with("/dev/null") {
        return Err(Errno::PERM.into());
    }
    Ok(match change {
        Change::Mode(mode) if call.arg(mode) & u64::from(libc::S_ISUID) != 0 => Err(Errno::PERM),
        Change::Mode(mode) => chmod(held, Mode::from_raw_mode(call.arg(mode) as u32)),
        Change::Owner(user) => {
            let id = |index| Some(call.arg(index) as u32).filter(|id| *id != u32::MAX);
            let (user, group) = (id(user).map(Uid::from_raw), id(user + 1).map(Gid::from_raw));
            chownat(file, "", user, group, AtFlags::EMPTY_PATH)
        }
        Change::Times(index) => utimensat(CWD, held, &times(call, index)?, AtFlags::empty()),
    }?)
}

impl Target {
    fn open(&self, call: &Call) -> io::Result<OwnedFd> {
        let named = self.path.filter(|index| call.arg(*index) != 0).map(|index| call.path(index));
        let path = call.descriptor(self.descriptor).join(named.transpose()?.unwrap_or_default());
        // The C library reaches a file that it holds through its own entry in `/proc`.
        let path =
            path.strip_prefix("/proc/self").map_or(path.clone(), |it| call.entry(it.display()));
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, !self.follows);
        Ok(open(path.components().as_path(), flags, Mode::empty())?)
    }
}

fn times(call: &Call, index: usize) -> io::Result<Timestamps> {
    let mut numbers = [0, UTIME_NOW, 0, UTIME_NOW];
    if call.arg(index) != 0 {
        let bytes = call.bytes(index, size_of_val(&numbers))?;
        let given: Vec<_> = bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)).collect();
        numbers = given.try_into().map_err(|_| Errno::FAULT)?;
    }
    let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
