//! A system call that seccomp has stopped, for the host to answer.

use std::ffi::{OsString, c_long};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::sys;

/// Unless it is answered otherwise, it fails when this is dropped.
pub(crate) struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
    answer: libc::seccomp_notif_resp,
}

/// Hands each call to `handle`, on a thread that ends with the last process under the filter.
pub(crate) fn supervise(
    listener: OwnedFd,
    handle: impl Fn(Call) + Send + 'static,
) -> io::Result<()> {
    let listener = Arc::new(listener);
    let serve = move || {
        loop {
            let mut waiting = [PollFd::new(&listener, PollFlags::IN)];
            match poll(&mut waiting, None) {
                Err(Errno::INTR) => continue,
                Ok(_) if !waiting[0].revents().contains(PollFlags::HUP) => {}
                Ok(_) | Err(_) => return,
            }
            // A signal may have taken the call back.
            if let Ok(notice) = sys::receive_call(listener.as_fd()) {
                let (id, error) = (notice.id, -libc::EACCES);
                let answer = libc::seccomp_notif_resp { id, val: 0, error, flags: 0 };
                handle(Call { listener: listener.clone(), notice, answer });
            }
        }
    };
    std::thread::Builder::new().name("supervisor".into()).spawn(serve).map(drop)
}

impl Call {
    pub fn number(&self) -> c_long {
        self.notice.data.nr.into()
    }

    pub fn arg(&self, index: usize) -> u64 {
        self.notice.data.args[index]
    }

    /// An entry in the caller's folder in `/proc`.
    pub fn entry(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.notice.pid).into()
    }

    /// The entry there for the descriptor in an argument, or for the working folder.
    pub fn descriptor(&self, index: Option<usize>) -> PathBuf {
        match index.map(|index| self.arg(index) as i32).filter(|fd| *fd != libc::AT_FDCWD) {
            Some(fd) => self.entry(format_args!("fd/{fd}")),
            None => self.entry("cwd"),
        }
    }

    /// Up to `limit` bytes of what an argument points to.
    pub fn bytes(&self, index: usize, limit: usize) -> io::Result<Vec<u8>> {
        let (memory, mut bytes) = (File::open(self.entry("mem"))?, vec![0; limit]);
        let read = memory.read_at(&mut bytes, self.arg(index))?;
        bytes.truncate(read);
        let is_callers = sys::call_waits(self.listener.as_fd(), self.notice.id);
        is_callers.then_some(bytes).ok_or_else(|| Errno::SRCH.into())
    }

    /// The path that an argument points to.
    pub fn path(&self, index: usize) -> io::Result<PathBuf> {
        let mut bytes = self.bytes(index, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// Lets the kernel carry it out. The caller may have changed its arguments meanwhile, so this
    /// must never be what keeps it in bounds.
    pub fn proceed(mut self) {
        (self.answer.error, self.answer.flags) = (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Returns this to the caller, in the kernel's place.
    pub fn finish(mut self, outcome: io::Result<()>) {
        self.answer.error =
            outcome.map_or_else(|it| -it.raw_os_error().unwrap_or(libc::EIO), |()| 0);
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        sys::answer_call(self.listener.as_fd(), self.answer);
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Call").field("number", &self.number()).finish_non_exhaustive()
    }
}
