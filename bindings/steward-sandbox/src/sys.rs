//! The system calls that have no safe wrapper. All of the workspace's unsafe code is here.

use std::ffi::{CStr, CString, c_int, c_long, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The stack of one child. A child's own children each get another.
pub(crate) struct Stack(Box<[MaybeUninit<u128>]>);

impl Stack {
    pub fn new() -> Self {
        Self(Box::new_uninit_slice((256 << 10) / size_of::<u128>()))
    }
}

fn checked(result: c_long) -> Result<c_long> {
    let errno = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    if result < 0 { Err(errno()) } else { Ok(result) }
}

/// Runs `work` in a new process, and returns when that has ended or has started a program.
///
/// The child shares this process's memory and descriptors, as `posix_spawn`'s does, so starting it
/// costs the same however large the host is. `work` makes only system calls: it does not allocate,
/// lock or panic. Every signal is blocked in it.
pub(crate) fn in_child(flags: c_int, stack: &mut Stack, mut work: &mut dyn FnMut()) -> Result<Pid> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: it points to `work` below, whose thread is suspended until this process is done.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        127
    }
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    let (top, before) = (stack.0.as_mut_ptr_range().end, set_signal_mask(u64::MAX));
    // SAFETY: the stack is aligned and borrowed exclusively. `CLONE_VFORK` suspends this thread, so
    // the child has its borrows and thread-local data to itself, and no signal handler can run there.
    let pid = unsafe { libc::clone(enter, top.cast(), flags, (&raw mut work).cast()) };
    let started = checked(pid.into());
    set_signal_mask(before);
    started.and_then(|_| Pid::from_raw(pid).ok_or(Errno::SRCH))
}

fn set_signal_mask(mask: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both sets have the 8 bytes that the kernel is told of.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &mask, &mut before, 8usize)
    };
    before
}

/// Gives a child new namespaces, or a table of descriptors of its own.
pub(crate) fn unshare(flags: c_int) -> Result<()> {
    // SAFETY: a child of `in_child` has one thread, and hands over no descriptor after this.
    checked(unsafe { libc::unshare(flags) }.into()).map(drop)
}

/// A list of strings as `execve` takes it.
pub(crate) struct Strings {
    pointers: Vec<*const libc::c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    pub fn new(owned: Vec<CString>) -> Self {
        let pointers = owned.iter().map(|it| it.as_ptr()).chain([null()]).collect();
        Self { pointers, _owned: owned }
    }
}

/// Replaces a child with a program that has only its standard streams and default signal handling.
/// If it `reaps`, the kernel removes its children as they end.
pub(crate) fn execute(program: &CStr, args: &Strings, env: &Strings, reaps: bool) -> Errno {
    // SAFETY: a child has its own table of signal handlers, and neither value is a function. The
    // descriptors are only marked. Both lists end in a null pointer, and own their strings.
    let failed = unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            let ignored = reaps && signal == libc::SIGCHLD;
            libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL });
        }
        set_signal_mask(0);
        checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))
            .and_then(|_| {
                let (args, env) = (args.pointers.as_ptr(), env.pointers.as_ptr());
                checked(libc::execve(program.as_ptr(), args, env).into())
            })
    };
    failed.err().unwrap_or(Errno::NOEXEC)
}

/// Sets `MOUNT_ATTR_*` flags on a mount, and on all below it if that is `recursive`.
pub(crate) fn restrict_mount(mount: BorrowedFd, flags: u64, recursive: bool) -> Result<()> {
    let change = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let how = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (mount, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the kernel reads an empty string and `size` bytes of `change`.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), how, &change, size)
    })
    .map(drop)
}

/// Adds to a Landlock ruleset that these rights hold in a folder.
pub(crate) fn allow_beneath(ruleset: BorrowedFd, folder: BorrowedFd, rights: u64) -> Result<()> {
    const PATH_BENEATH: c_int = 1;
    #[repr(C, packed)]
    struct Rule(u64, c_int);
    let (ruleset, rule) = (ruleset.as_raw_fd(), Rule(rights, folder.as_raw_fd()));
    // SAFETY: the kernel only reads the rule, which is laid out as `landlock_path_beneath_attr`.
    checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &rule, 0) })
        .map(drop)
}

/// Binds the calling thread to a Landlock ruleset.
pub(crate) fn restrict_self(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
        .map(drop)
}

/// Binds the calling thread to a seccomp filter. If it is `supervised`, this returns the descriptor
/// on which its calls arrive.
pub(crate) fn install_filter(
    code: &[libc::sock_filter],
    supervised: bool,
) -> Result<Option<OwnedFd>> {
    let len = code.len().try_into().map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: code.as_ptr().cast_mut() };
    let listen =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if supervised { listen } else { 0 };
    // SAFETY: the kernel only reads `len` instructions. With `listen`, it returns a new descriptor.
    unsafe {
        let result =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        checked(result).map(|fd| supervised.then(|| OwnedFd::from_raw_fd(fd as c_int)))
    }
}

pub(crate) fn receive_call(listener: BorrowedFd) -> Result<libc::seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request's number holds the size of the structure that it fills.
    let result =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) };
    checked(result.into()).map(|_| call)
}

/// Whether a call still waits, so that its process id is not yet another's.
pub(crate) fn call_waits(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the kernel reads the 8 bytes of `id`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0 }
}

/// This fails only if the caller has gone.
pub(crate) fn answer_call(listener: BorrowedFd, mut answer: libc::seccomp_notif_resp) {
    // SAFETY: the request's number holds the size of the structure that it reads.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
}

/// Waits for a child, whichever signal it ends with.
pub(crate) fn reap(pid: Pid) {
    let pid = pid.as_raw_nonzero().get();
    // SAFETY: a null status is not written.
    while checked(unsafe { libc::waitpid(pid, null_mut(), libc::__WALL) }.into())
        == Err(Errno::INTR)
    {}
}

/// Has the runtime tell when a descriptor can be read.
pub(crate) fn register(descriptor: Arc<OwnedFd>) -> std::io::Result<AsyncFd<Arc<OwnedFd>>> {
    // SAFETY: the result shares in owning the descriptor, so that stays open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Whether any process has this file open for writing. It is `false` if that cannot be told, as for
/// another user's file. The file has to be open for reading only, and should be closed at once.
pub fn is_being_written(file: BorrowedFd) -> bool {
    const F_SETSIG: c_int = 10;
    let file = file.as_raw_fd();
    // SAFETY: neither call takes a pointer. A writer that comes while the lease is held causes a
    // signal, so the first call picks one that is ignored by default.
    unsafe {
        libc::fcntl(file, F_SETSIG, libc::SIGURG) == 0
            && checked(libc::fcntl(file, libc::F_SETLEASE, libc::F_RDLCK).into())
                == Err(Errno::AGAIN)
    }
}
