//! The seccomp filter for what Landlock leaves open.
//!
//! It is assembled here because `seccompiler`'s own builder gives all calls one answer and cannot
//! refuse a range of them.

use libc::*;
use seccompiler::sock_filter;

use crate::process::launch::Bounds;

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
/// The call does nothing and reports success, for tools that would stop at a refusal.
const IGNORE: u32 = fail(0);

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

struct Filter(Vec<sock_filter>);

impl Filter {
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

    fn sockets(&mut self, network: bool) {
        let internet = [equal(0, AF_INET), equal(0, AF_INET6)];
        self.rule(&[SYS_socket], fail(EACCES), if network { &internet } else { &[] });
        // Half of a pair of datagram sockets could still send to any path.
        let kind = |kind: c_int| masked(1, 0xf, kind as u32);
        self.rule(&[SYS_socketpair], fail(EACCES), &[kind(SOCK_STREAM), kind(SOCK_SEQPACKET)]);
        // A ring opens sockets without a call that this filter would see.
        let rings = [SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];
        self.rule(&rings, fail(ENOSYS), &[]);
    }

    fn processes(&mut self, group: c_int) {
        self.rule(&[SYS_setsid], IGNORE, &[]);
        self.rule(&[SYS_setpgid], IGNORE, &[equal(1, group)]);
        self.rule(&[SYS_prlimit64], fail(EPERM), &[equal(0, 0)]);
        let keys = [SYS_add_key, SYS_keyctl, SYS_request_key];
        let kernel = [SYS_bpf, SYS_perf_event_open, SYS_setns, SYS_syslog, SYS_userfaultfd];
        let memory = [SYS_shmat, SYS_shmctl, SYS_shmget, SYS_semctl, SYS_semget, SYS_semop];
        let queues = [SYS_msgctl, SYS_msgget, SYS_msgrcv, SYS_msgsnd, SYS_mq_open, SYS_mq_unlink];
        for calls in [&keys[..], &kernel, &memory, &queues, &[SYS_semtimedop]] {
            self.rule(calls, fail(EPERM), &[]);
        }
    }

    /// Landlock does not look at modes, owners, times or attributes, and seccomp cannot see paths.
    /// A program that `builds` keeps what compilers and their like cannot do without.
    fn metadata(&mut self, builds: bool) {
        let set = [SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr];
        let remove = [SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];
        self.rule(&[set, remove].concat(), fail(EOPNOTSUPP), &[]);
        self.rule(&[SYS_fchown, SYS_fchownat], IGNORE, &[]);
        let when_building = |test: If| Vec::from_iter(builds.then_some(test));
        // By path, which may be any: runnable and usable by the owner, and writable by no other.
        let runnable = |arg| when_building(masked(arg, 0o6722, 0o700));
        self.rule(&[SYS_fchmodat], IGNORE, &runnable(2));
        self.rule(&[SYS_fchmod], IGNORE, &when_building(masked(1, 0o6002, 0)));
        if !builds {
            // `touch` asks for the present time by path when it could not open the file, and must
            // not be told that all is well.
            let touch =
                [If { then: IGNORE, ..equal(1, 0) }, If { then: fail(EACCES), ..equal(2, 0) }];
            self.rule(&[SYS_utimensat], IGNORE, &touch);
        }
        #[cfg(target_arch = "x86_64")]
        {
            self.rule(&[SYS_chmod], IGNORE, &runnable(1));
            self.rule(&[SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat], IGNORE, &[]);
        }
    }
}

/// Binds the calling thread, and all that it starts.
pub(super) fn apply(bounds: Bounds) -> Result<(), String> {
    let mut filter = Filter(Vec::new());
    filter.load(4);
    filter.push(BPF_JMP | BPF_JEQ, ARCH.ok_or("that takes x86-64 or AArch64")?, 1, 0);
    filter.answer(SECCOMP_RET_KILL_PROCESS);
    filter.load(0);
    filter.push(BPF_JMP | BPF_JGE, FIRST_UNKNOWN, 0, 1);
    filter.answer(fail(ENOSYS));
    filter.sockets(bounds.network);
    filter.processes(bounds.group.as_raw_nonzero().get());
    filter.metadata(bounds.builds);
    filter.answer(ALLOW);
    seccompiler::apply_filter(&filter.0).map_err(|error| error.to_string())
}
