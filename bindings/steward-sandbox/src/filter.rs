//! The seccomp filters, for what namespaces and Landlock leave open.

use std::io;
use std::os::fd::OwnedFd;

use libc::*;

/// The kernel's name for this architecture's calls. Those of any other end the program.
const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xc000_00b7)
} else {
    None
};

/// Calls from this number on seem not to exist, and C libraries do without them. They include new
/// ways to change modes and attributes, whatever later kernels add, and all of x32.
const FIRST_UNKNOWN: u32 = 452;

const ALLOW: u32 = SECCOMP_RET_ALLOW;
/// The call waits for the host's answer.
const ASK: u32 = SECCOMP_RET_USER_NOTIF;

const fn fail(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

/// Answers a call if these bits of this argument have this value.
struct If {
    arg: u32,
    bits: u32,
    are: u32,
    then: u32,
}

fn masked(arg: u32, bits: u32, are: u32) -> If {
    If { arg, bits, are, then: ALLOW }
}

fn equal(arg: u32, value: c_int) -> If {
    masked(arg, u32::MAX, value as u32)
}

pub(crate) struct Filter(Vec<sock_filter>);

impl Filter {
    /// Starts with what no program may do.
    fn new() -> io::Result<Self> {
        let arch = ARCH.ok_or_else(|| io::Error::other("that takes x86-64 or AArch64"))?;
        let mut filter = Self(Vec::new());
        filter.load(4);
        filter.push(BPF_JMP | BPF_JEQ, arch, 1, 0);
        filter.answer(SECCOMP_RET_KILL_PROCESS);
        filter.load(0);
        filter.push(BPF_JMP | BPF_JGE, FIRST_UNKNOWN, 0, 1);
        filter.answer(fail(ENOSYS));
        // A ring opens sockets without a call that this filter would see.
        let rings = [SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];
        filter.rule(&rings, fail(ENOSYS), &[]);
        filter.rule(&[SYS_add_key, SYS_keyctl, SYS_request_key], fail(EPERM), &[]);
        let kernel = [SYS_bpf, SYS_perf_event_open, SYS_setns, SYS_syslog, SYS_userfaultfd];
        filter.rule(&kernel, fail(EPERM), &[]);
        filter.rule(&[SYS_open_by_handle_at], fail(EPERM), &[]);
        // These would type into a terminal.
        let typing =
            [TIOCSTI, TIOCLINUX].map(|it| If { then: fail(EPERM), ..equal(1, it as c_int) });
        filter.rule(&[SYS_ioctl], ALLOW, &typing);
        Ok(filter)
    }

    fn push(&mut self, code: u32, k: u32, jt: u8, jf: u8) {
        self.0.push(sock_filter { code: code as u16, jt, jf, k });
    }

    fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    }

    fn answer(&mut self, answer: u32) {
        self.push(BPF_RET, answer, 0, 0);
    }

    /// Gives each of `calls` this answer, unless one of `exceptions` holds.
    fn rule(&mut self, calls: &[c_long], answer: u32, exceptions: &[If]) {
        for call in calls {
            self.push(BPF_JMP | BPF_JEQ, *call as u32, 0, 4 * exceptions.len() as u8 + 1);
            for If { arg, bits, are, then } in exceptions {
                self.load(16 + 8 * arg);
                self.push(BPF_ALU | BPF_AND, *bits, 0, 0);
                self.push(BPF_JMP | BPF_JEQ, *are, 0, 1);
                self.answer(*then);
            }
            self.answer(answer);
        }
    }

    fn sockets(&mut self, families: &[c_int]) {
        let allowed: Vec<_> = families.iter().map(|family| equal(0, *family)).collect();
        self.rule(&[SYS_socket], fail(EACCES), &allowed);
        if !families.contains(&AF_UNIX) {
            // Half of a pair of datagram sockets could still send to any path.
            let kind = |kind: c_int| masked(1, 0xf, kind as u32);
            self.rule(&[SYS_socketpair], fail(EACCES), &[kind(SOCK_STREAM), kind(SOCK_SEQPACKET)]);
        }
    }

    /// Binds the calling thread, and all that it starts. If the filter has calls for the host to
    /// answer, they arrive on the descriptor that this returns.
    pub fn install(&self) -> rustix::io::Result<Option<OwnedFd>> {
        let asks = self.0.iter().any(|it| u32::from(it.code) == BPF_RET && it.k == ASK);
        crate::sys::install_filter(&self.0, asks)
    }
}

/// The calls that wait for the host.
pub(crate) struct Asked {
    pub renames: bool,
    /// Of folders.
    pub removals: bool,
    /// Every removal.
    pub unlinks: bool,
    pub connections: bool,
}

/// For a program in namespaces, which may or may not make `unix` sockets.
pub(crate) fn in_namespaces(
    unix: bool,
    Asked { renames, removals, unlinks, connections }: Asked,
) -> io::Result<Filter> {
    let mut filter = Filter::new()?;
    let families = [AF_INET, AF_INET6, AF_NETLINK].into_iter().chain(unix.then_some(AF_UNIX));
    filter.sockets(&families.collect::<Vec<_>>());
    if renames {
        filter.rule(&[SYS_renameat, SYS_renameat2], ASK, &[]);
        #[cfg(target_arch = "x86_64")]
        filter.rule(&[SYS_rename], ASK, &[]);
    }
    if unlinks {
        filter.rule(&[SYS_unlinkat], ASK, &[]);
        #[cfg(target_arch = "x86_64")]
        filter.rule(&[SYS_unlink, SYS_rmdir], ASK, &[]);
    } else if removals {
        let of_folder = If { then: ASK, ..masked(2, AT_REMOVEDIR as u32, AT_REMOVEDIR as u32) };
        filter.rule(&[SYS_unlinkat], ALLOW, &[of_folder]);
        #[cfg(target_arch = "x86_64")]
        filter.rule(&[SYS_rmdir], ASK, &[]);
    }
    if connections {
        filter.rule(&[SYS_connect], ASK, &[]);
    }
    filter.answer(ALLOW);
    Ok(filter)
}

/// For a program that has only Landlock around it, and may have to stay in this process group.
pub(crate) fn without_namespaces(network: bool, group: Option<c_int>) -> io::Result<Filter> {
    let mut filter = Filter::new()?;
    filter.sockets(if network { &[AF_INET, AF_INET6] } else { &[] });
    if let Some(group) = group {
        filter.rule(&[SYS_setsid], fail(EPERM), &[]);
        filter.rule(&[SYS_setpgid], fail(EPERM), &[equal(1, group)]);
        // `timeout` takes it that it has a group of its own, and would stop its caller.
        filter.rule(&[SYS_kill], ALLOW, &[If { then: fail(EPERM), ..equal(0, 0) }]);
    }
    filter.rule(&[SYS_prlimit64], fail(EPERM), &[equal(0, 0)]);
    let own = [equal(1, 0)];
    filter.rule(&[SYS_setpriority, SYS_ioprio_set], fail(EPERM), &own);
    let memory = [SYS_shmat, SYS_shmctl, SYS_shmget, SYS_semctl, SYS_semget, SYS_semop];
    let queues = [SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd, SYS_mq_open, SYS_mq_unlink];
    filter.rule(&[&memory[..], &queues, &[SYS_semtimedop]].concat(), fail(EPERM), &[]);
    let set = [SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr];
    let remove = [SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];
    filter.rule(&[set, remove].concat(), fail(EOPNOTSUPP), &[]);
    // Landlock does not look at modes, owners or times, and seccomp cannot see paths.
    filter.rule(&[SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat], ASK, &[]);
    #[cfg(target_arch = "x86_64")]
    {
        filter.rule(&[SYS_chmod, SYS_chown, SYS_lchown], ASK, &[]);
        filter.rule(&[SYS_utime, SYS_utimes, SYS_futimesat], fail(ENOSYS), &[]);
    }
    filter.answer(ALLOW);
    Ok(filter)
}
