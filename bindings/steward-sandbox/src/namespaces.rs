//! A user namespace, and perhaps a network namespace, that programs can join.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, getegid, geteuid};
use rustix::thread::move_into_link_name_space;

use crate::sys::{self, Stack};

/// The namespaces that outlast one program. Users and groups have the same ids in them as outside.
#[derive(Debug)]
pub struct Namespaces {
    user: OwnedFd,
    pub(crate) network: Option<OwnedFd>,
}

/// For root: all the users and groups that it knows but the last of each, as id maps, and those two.
static ALL_IDS: LazyLock<Option<[(String, u32); 2]>> = LazyLock::new(|| {
    let all_but_last = |file| {
        let text = std::fs::read_to_string(file).ok()?;
        let numbers: Vec<u32> = text.split_whitespace().flat_map(str::parse).collect();
        let mut ranges: Vec<_> = numbers.chunks_exact(3).map(|it| (it[0], it[2])).collect();
        let (start, count) = ranges.last_mut().filter(|(_, count)| *count > 1)?;
        *count -= 1;
        let last = *start + *count;
        Some((ranges.iter().map(|(id, count)| format!("{id} {id} {count}\n")).collect(), last))
    };
    geteuid().is_root().then_some(())?;
    Some([all_but_last("/proc/self/uid_map")?, all_but_last("/proc/self/gid_map")?])
});

/// A program of root's passes over file modes, except those of a file with this owner and group.
/// `None` if programs pass over none.
pub fn unmapped_id() -> Option<(u32, u32)> {
    ALL_IDS.as_ref().map(|[users, groups]| (users.1, groups.1))
}

/// Runs `work` in a child that then ends, and `after` before that child's entry in `/proc` goes.
fn in_helper<T>(
    flags: i32,
    mut work: impl FnMut() -> Result<T>,
    after: impl FnOnce(Pid) -> io::Result<()>,
) -> io::Result<T> {
    let mut outcome = Err(Errno::CHILD);
    let pid = sys::in_child(flags, &mut Stack::new(), &mut || outcome = work())?;
    let finished = outcome.map_err(io::Error::from).and_then(|it| after(pid).map(|()| it));
    sys::reap(pid);
    finished
}

impl Namespaces {
    /// A user namespace whose programs are on the host's network.
    ///
    /// # Errors
    ///
    /// If this user may not make one.
    pub fn on_host_network() -> io::Result<Self> {
        Self::new(false)
    }

    pub(crate) fn new(private_network: bool) -> io::Result<Self> {
        let own = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
        let all = ALL_IDS.as_ref();
        let held = |path: &CStr| open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let write = |path: &CStr, text: &str| {
            let file = open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())
        };
        let work = || {
            if all.is_none() {
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/uid_map", &own[0])?;
                write(c"/proc/self/gid_map", &own[1])?;
            }
            let network = private_network.then(|| held(c"/proc/self/ns/net")).transpose()?;
            Ok(Self { user: held(c"/proc/self/ns/user")?, network })
        };
        // Only a process outside can map more than its own ids.
        let map_all = |pid: Pid| {
            let mut maps = ["uid_map", "gid_map"].iter().zip(all.into_iter().flatten());
            maps.try_for_each(|(name, (map, _))| std::fs::write(format!("/proc/{pid}/{name}"), map))
        };
        let network = if private_network { libc::CLONE_NEWNET } else { 0 };
        in_helper(libc::CLONE_NEWUSER | network, work, map_all)
    }

    /// Moves the calling child into them.
    pub(crate) fn join(&self) -> Result<()> {
        let mut all = [&self.user].into_iter().chain(&self.network);
        all.try_for_each(|it| move_into_link_name_space(it.as_fd(), None))
    }

    /// Makes system calls from within them. A socket that is made there stays there.
    pub(crate) fn within<T>(&self, work: impl Fn() -> Result<T>) -> io::Result<T> {
        in_helper(0, || self.join().and_then(|()| work()), |_| Ok(()))
    }
}
