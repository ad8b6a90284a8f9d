//! Starting a program in namespaces.
//!
//! A helper joins the user and network namespaces and makes the others. It starts two processes in
//! them, both as children of the host, and ends. The first builds the mounts and becomes the init
//! process: `cat`, reading a pipe from the host. However the host ends, the pipe closes, and the
//! kernel kills all else in the namespace. The second becomes the program.

use std::ffi::{CStr, CString, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::io::{Errno, Result};
use rustix::process::{Resource, Rlimit, chdir, getrlimit, ioctl_tiocsctty, setrlimit, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::*;
use tokio::sync::mpsc::UnboundedSender;

use crate::call::supervise;
use crate::filter::Asked;
use crate::layout::{Layout, Mount};
use crate::mounts::{Mounts, c_string};
use crate::running::Running;
use crate::sockets::Sockets;
use crate::sys::{self, Stack, Strings};
use crate::{Connection, Kept, Namespaces, Renames, filter, rename, unmapped_id};

/// A program that is about to start in namespaces.
#[derive(Debug)]
pub struct Sandbox<'a> {
    /// The user namespace and the network that it joins.
    pub namespaces: &'a Namespaces,
    /// The files that it sees. The paths below are paths in this.
    pub layout: Layout,
    /// Where `cat` is.
    pub cat: &'a Path,
    /// The program.
    pub program: &'a Path,
    /// Its arguments, without its own name.
    pub args: &'a [String],
    /// Its whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its working folder.
    pub folder: &'a Path,
    /// Its standard input, output and error. A terminal that no session has becomes its own.
    pub streams: [BorrowedFd<'a>; 3],
    /// The most processes and threads that it may have. The kernel does not hold root to this.
    pub processes: u64,
    /// The most bytes that it may write to one file.
    pub file_size: u64,
    /// Where each TCP connection that it tries is reported, to wait for an answer.
    pub connections: Option<UnboundedSender<Connection>>,
    /// Where its renames in overlays are noted.
    pub renames: Arc<Mutex<Renames>>,
    /// The writable folders in which it may not delete.
    pub kept: Option<Arc<Kept>>,
}

/// Why a program did not start.
#[derive(Debug)]
pub enum StartError {
    /// Its sandbox could not be built. The text says which part.
    Sandbox(String, io::Error),
    /// The program or its working folder is at fault.
    Program(io::Error),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Program(error)
    }
}

/// What a child was doing when it failed.
#[derive(Clone, Copy)]
enum Stage<'a> {
    Namespaces,
    Mount(&'a CStr),
    Init,
    Restrictions,
    Program,
}

/// All that the program's child needs, made beforehand.
struct Prepared<'a> {
    program: CString,
    args: Strings,
    /// The arguments with which a shell runs it, if it is a script without a `#!` line.
    shell_args: Strings,
    env: Strings,
    folder: CString,
    streams: [BorrowedFd<'a>; 3],
    limits: [(Resource, u64); 2],
    capabilities: CapabilitySet,
    sockets: Sockets,
    filter: filter::Filter,
}

impl Sandbox<'_> {
    /// Starts it. This blocks for a moment, and has to be called within a Tokio runtime.
    ///
    /// # Errors
    ///
    /// If the kernel refuses a namespace or a mount, or cannot run the program.
    pub fn start(mut self) -> std::result::Result<Running, StartError> {
        let overlays = self.layout.0.iter().filter_map(|(path, mount)| match mount {
            Mount::Overlay(overlay) => Some((path.clone(), overlay.lower.clone())),
            _ => None,
        });
        let overlays: Vec<_> = overlays.collect();
        let is_in_overlay = |path: &Path| {
            matches!(
                path.parent().and_then(|it| self.layout.around(it)),
                Some((_, Mount::Overlay(_)))
            )
        };
        let direct = self
            .layout
            .0
            .iter()
            .filter(|(path, mount)| matches!(mount, Mount::Writable(_)) && is_in_overlay(path));
        let direct = Vec::from_iter(direct.map(|(path, _)| path.clone()));
        let asked = Asked {
            renames: !overlays.is_empty() || self.kept.is_some(),
            unlinks: self.kept.is_some(),
            removals: !direct.is_empty(),
            connections: self.connections.is_some(),
        };
        let prepared = self.prepare(asked)?;
        let (mounts, cat) = (Mounts::new(self.layout)?, c_string(self.cat)?);
        let (cat_args, no_env) = (Strings::new(vec![cat.clone()]), Strings::new(Vec::new()));
        let (held, lifeline) = io::pipe()?;
        let (mut init, mut program, mut listener, mut failure) = (None, None, None, None);
        let mut inner = Stack::new();
        let mut helper = || {
            let new = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
            self.namespaces.join().and_then(|()| sys::unshare(new))?;
            let mut become_init = || {
                // Another thread's child could otherwise take along a file that is being written, and
                // a mount with such a file cannot be made read-only.
                let alone = sys::unshare(libc::CLONE_FILES).map_err(|errno| (c"", errno));
                failure = Some(match alone.and_then(|()| mounts.enter()) {
                    Err((place, errno)) => (Stage::Mount(place), errno),
                    Ok(()) => (Stage::Init, run_init(held.as_fd(), &cat, &cat_args, &no_env)),
                });
            };
            init = Some(sys::in_child(libc::CLONE_PARENT, &mut inner, &mut become_init)?);
            if failure.is_none() {
                let mut become_program = || {
                    failure = Some(match prepared.restrict(&mut listener) {
                        Err(errno) => (Stage::Restrictions, errno),
                        Ok(()) => (Stage::Program, prepared.run()),
                    });
                };
                program = Some(sys::in_child(libc::CLONE_PARENT, &mut inner, &mut become_program)?);
            }
            Ok(())
        };
        let mut helped = Err(Errno::CHILD);
        let helper = sys::in_child(0, &mut Stack::new(), &mut || helped = helper());
        let helped = helper.map(sys::reap).and(helped);
        let failure = failure.or(helped.err().map(|errno| (Stage::Namespaces, errno)));
        if let Some((stage, errno)) = failure {
            drop(lifeline);
            program.into_iter().chain(init).for_each(sys::reap);
            return Err(stage.error(errno));
        }
        let (init, program) = init.zip(program).ok_or(io::Error::from(Errno::CHILD))?;
        let running = Running::new(init, program, lifeline)?;
        if let Some(listener) = listener {
            let renames = self.renames;
            supervise(listener, move |call| match (call.number(), &self.connections) {
                (libc::SYS_connect, Some(connections)) => {
                    Connection::of(call).into_iter().for_each(|it| drop(connections.send(it)));
                }
                (libc::SYS_unlinkat, _) => rename::remove(call, &direct, self.kept.as_deref()),
                #[cfg(target_arch = "x86_64")]
                (libc::SYS_rmdir | libc::SYS_unlink, _) => {
                    rename::remove(call, &direct, self.kept.as_deref())
                }
                _ => rename::prepare(call, &overlays, &renames, self.kept.as_deref()),
            })?;
        }
        Ok(running)
    }
}

impl<'a> Sandbox<'a> {
    fn prepare(&mut self, asked: Asked) -> io::Result<Prepared<'a>> {
        let program = c_string(self.program)?;
        let args = [Ok(program.clone())].into_iter().chain(self.args.iter().map(c_string));
        let args = args.collect::<io::Result<Vec<_>>>()?;
        let pair = |(name, value): &(OsString, OsString)| {
            c_string([name.as_os_str(), value].join("=".as_ref()))
        };
        let sockets = Sockets::new(&mut self.layout, self.namespaces.network.is_none());
        let of_root = CapabilitySet::DAC_OVERRIDE
            | CapabilitySet::DAC_READ_SEARCH
            | CapabilitySet::FOWNER
            | CapabilitySet::FSETID
            | CapabilitySet::CHOWN;
        Ok(Prepared {
            program,
            shell_args: Strings::new([&[c"sh".to_owned()], &args[..]].concat()),
            args: Strings::new(args),
            env: Strings::new(self.env.iter().map(pair).collect::<io::Result<_>>()?),
            folder: c_string(self.folder)?,
            streams: self.streams,
            limits: [(Resource::Nproc, self.processes), (Resource::Fsize, self.file_size)],
            capabilities: unmapped_id().map_or(CapabilitySet::empty(), |_| of_root),
            filter: filter::in_namespaces(sockets.are_safe(), asked)?,
            sockets,
        })
    }
}

/// Returns only if it fails.
fn run_init(lifeline: BorrowedFd, cat: &CStr, args: &Strings, env: &Strings) -> Errno {
    let ready = || {
        setsid()?;
        dup2_stdin(lifeline).and(dup2_stdout(lifeline)).and(dup2_stderr(lifeline))?;
        // A capability that the program lacks keeps it from tracing this or opening the pipe.
        let (kept, held) = (CapabilitySet::WAKE_ALARM, capabilities(None)?);
        set_capabilities(None, CapabilitySets { inheritable: kept, ..held })?;
        configure_capability_in_ambient_set(kept, true)
    };
    ready().err().unwrap_or_else(|| sys::execute(cat, args, env, true))
}

impl Prepared<'_> {
    fn restrict(&self, listener: &mut Option<OwnedFd>) -> Result<()> {
        setsid()?;
        for (resource, limit) in self.limits {
            let Rlimit { current, maximum } = getrlimit(resource);
            let lower = |held: Option<u64>| Some(held.map_or(limit, |held| held.min(limit)));
            setrlimit(resource, Rlimit { current: lower(current), maximum: lower(maximum) })?;
        }
        // With no new privileges, starting a program brings back nothing that is dropped here.
        let kept = self.capabilities;
        let inheritable = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
        set_no_new_privs(true)?;
        self.sockets.restrict()?;
        *listener = self.filter.install()?;
        sys::unshare(libc::CLONE_FILES)?;
        let [input, output, error] = self.streams;
        dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(error))?;
        self.streams.iter().any(|stream| ioctl_tiocsctty(stream).is_ok());
        Ok(())
    }

    /// Returns only if it fails.
    fn run(&self) -> Errno {
        let run = || sys::execute(&self.program, &self.args, &self.env, false);
        match chdir(self.folder.as_c_str()).err().unwrap_or_else(run) {
            Errno::NOEXEC => sys::execute(c"/bin/sh", &self.shell_args, &self.env, false),
            errno => errno,
        }
    }
}

impl Stage<'_> {
    fn error(self, errno: Errno) -> StartError {
        let part = match self {
            Self::Program => return StartError::Program(errno.into()),
            Self::Namespaces => "make namespaces".to_owned(),
            Self::Mount(place) => format!("mount /{}", place.to_string_lossy()),
            Self::Init => "start `cat` as an init process".to_owned(),
            Self::Restrictions => "restrict the program".to_owned(),
        };
        StartError::Sandbox(part, errno.into())
    }
}
