//! A program in its namespaces.

use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::fs::CWD;
use rustix::mount::{FsPickFlags, fsconfig_reconfigure, fspick};
use rustix::process::*;
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};
use tokio::io::unix::AsyncFd;

use crate::Namespaces;

/// A program and all that it starts. They are killed when this is dropped or the host dies.
#[derive(Debug)]
pub struct Running {
    init: Child,
    program: Child,
    _lifeline: PipeWriter,
}

#[derive(Debug)]
struct Child {
    pid: Pid,
    handle: AsyncFd<Arc<OwnedFd>>,
    status: Option<ExitStatus>,
}

/// Looks at a running program from any thread.
#[derive(Clone, Debug)]
pub struct Usage {
    init: Arc<OwnedFd>,
    /// The `/proc` that it sees.
    processes: PathBuf,
}

impl Child {
    fn new(pid: Pid) -> io::Result<Self> {
        let handle = Arc::new(pidfd_open(pid, PidfdFlags::empty())?);
        Ok(Self { pid, handle: crate::sys::register(handle)?, status: None })
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.status {
                return Ok(status);
            }
            let mut ready = self.handle.readable().await?;
            let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
            self.status = waitid(WaitId::PidFd(self.handle.as_fd()), how)?.map(|ended| {
                let exited = || ended.exit_status().unwrap_or_default() << 8;
                ExitStatus::from_raw(ended.terminating_signal().unwrap_or_else(exited))
            });
            ready.clear_ready();
        }
    }
}

impl Running {
    pub(crate) fn new(init: Pid, program: Pid, lifeline: PipeWriter) -> io::Result<Self> {
        Ok(Self { init: Child::new(init)?, program: Child::new(program)?, _lifeline: lifeline })
    }

    /// Waits for the program to end, kills what it left behind, and waits for that too.
    ///
    /// # Errors
    ///
    /// If the kernel cannot tell how it ended.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.program.wait().await;
        self.kill();
        self.init.wait().await.and(status)
    }

    /// Whether the program has ended.
    pub fn has_ended(&self) -> bool {
        let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::PidFd(self.program.handle.as_fd()), how), Ok(None))
    }

    /// Kills the program and all that it started.
    pub fn kill(&self) {
        self.usage().kill();
    }

    /// Makes the overlay at this place forget what it has cached of its lower layers, apart from
    /// what is open. `namespaces` are those that the program was started in.
    ///
    /// # Errors
    ///
    /// If the program has ended.
    pub fn refresh(&self, namespaces: &Namespaces, place: &Path) -> io::Result<()> {
        let (place, init) = (crate::mounts::c_string(place)?, self.init.handle.as_fd());
        namespaces.within(|| {
            move_into_thread_name_spaces(init, ThreadNameSpaceType::MOUNT)?;
            fsconfig_reconfigure(fspick(CWD, place.as_c_str(), FsPickFlags::FSPICK_CLOEXEC)?)
        })
    }

    /// A way to see how much it uses.
    pub fn usage(&self) -> Usage {
        let processes = format!("/proc/{}/root/proc", self.init.pid).into();
        Usage { init: self.init.handle.get_ref().clone(), processes }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        // The init process ends only after the program has been waited for.
        let left = [&self.program, &self.init].map(|it| it.status.is_none().then_some(it.pid));
        if left != [None; 2] {
            let reap = move || left.into_iter().flatten().for_each(crate::sys::reap);
            std::thread::Builder::new().spawn(reap).ok();
        }
    }
}

impl Usage {
    /// Kills the program and all that it started.
    pub fn kill(&self) {
        // This fails only if it has ended.
        pidfd_send_signal(&self.init, Signal::KILL).ok();
    }

    /// How many processes and threads it has.
    pub fn processes(&self) -> u64 {
        self.total("status", &["Threads:"])
    }

    /// Whether it holds more memory than this, in bytes. Shared pages count once.
    pub fn exceeds_memory(&self, limit: u64) -> bool {
        // The first sum is quick, and never too low.
        self.total("status", &["RssAnon:", "RssShmem:", "VmSwap:"]) << 10 > limit
            && self.total("smaps_rollup", &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]) << 10 > limit
    }

    /// Adds up some fields of one file of each of its processes.
    fn total(&self, file: &str, fields: &[&str]) -> u64 {
        let entries = self.processes.read_dir().into_iter().flatten().flatten();
        let own = entries
            .filter(|it| it.file_name().to_str().and_then(|it| it.parse().ok()) > Some(1u32));
        let texts = own.flat_map(|it| std::fs::read(it.path().join(file)));
        let number = |line: &str| {
            let value = fields.iter().find_map(|field| line.strip_prefix(field))?;
            value.split_whitespace().next()?.parse::<u64>().ok()
        };
        texts.map(|it| String::from_utf8_lossy(&it).lines().filter_map(number).sum::<u64>()).sum()
    }
}
