//! Confinement without namespaces: Landlock for files and other processes, seccomp for the rest.
//!
//! Both bind the thread that asks for them and whatever it starts. So a thread is made for each
//! program, confines itself, starts the program and ends.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{CapabilitySet, capabilities, gettid, set_capabilities};
use tokio::process::{Child, ChildStdin, Command};

use crate::{StartError, call, filter, metadata};

/// Before this, Landlock let a program truncate any file.
const REQUIRED: ABI = ABI::V3;
/// This adds devices' controls and signals, where the kernel has them.
const WANTED: ABI = ABI::V6;

/// What a program may do at a place and below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    /// See names.
    List,
    /// See names, read files and run them.
    Read,
    /// Make, change and remove files.
    Write,
}

/// It kills all that it can signal, so it first makes sure that it cannot signal the host.
/// Its input is a pipe from the host, which closes however the host ends.
const REAPER: &str =
    "trap '' HUP INT QUIT TERM; kill -s 0 $PPID && exit; echo; read -r _; kill -s KILL -- -1";

/// A program that [`spawn_restricted`] started.
#[derive(Debug)]
pub struct Restricted {
    /// The program.
    pub program: Child,
    /// When this is dropped or the host dies, all that the program started is killed. Before Linux
    /// 6.12 there is none, and the program cannot leave its process group instead.
    pub lifeline: Option<ChildStdin>,
}

/// Starts a command that reaches only these real paths, in the process `group`. It has to hold its
/// program back until this returns, since until then it could reach into the host.
///
/// # Errors
///
/// If the kernel cannot confine it, or it does not start.
pub fn spawn_restricted(
    command: &mut Command,
    rules: &[(PathBuf, Right)],
    network: bool,
    group: i32,
) -> Result<Restricted, StartError> {
    let runtime = tokio::runtime::Handle::current();
    let unable = |part: &str, error| StartError::Sandbox(format!("use {part}"), error);
    let confined = || {
        let _entered = runtime.enter();
        let lifeline = start_reaper()?;
        let group = lifeline.is_none().then_some(group);
        restrict_files(rules).map_err(|error| unable("Landlock", io::Error::other(error)))?;
        drop_privileges()?;
        let listener = filter::without_namespaces(network, group).and_then(|it| Ok(it.install()?));
        let listener = listener.map_err(|error| unable("seccomp", error))?;
        Ok::<_, StartError>((
            Restricted { program: command.spawn()?, lifeline },
            listener,
            gettid(),
        ))
    };
    let (child, listener, thread) = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confined)?;
        thread.join().map_err(|_| io::Error::other("the thread that starts it panicked"))?
    })?;
    // A join returns a moment before the kernel has let go of the thread.
    let task = format!("/proc/self/task/{}", thread.as_raw_nonzero());
    while Path::new(&task).exists() {
        std::thread::yield_now();
    }
    if let Some(listener) = listener {
        let writable = rules.iter().filter(|(_, right)| *right == Right::Write);
        let writable: Vec<_> = writable.map(|(path, _)| path.clone()).collect();
        call::supervise(listener, move |call| metadata::change(call, &writable))?;
    }
    Ok(child)
}

/// Keeps the calling thread's signals among what it starts from now on, and starts the reaper there.
/// The program then gets a scope within that one, from which it cannot signal the reaper.
fn start_reaper() -> io::Result<Option<ChildStdin>> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let scoped = strict
        .scope(Scope::Signal)
        .and_then(Ruleset::create)
        .and_then(RulesetCreated::restrict_self);
    if !scoped.is_ok_and(|it| it.ruleset == RulesetStatus::FullyEnforced) {
        return Ok(None);
    }
    let (mut ready, written) = io::pipe()?;
    let mut reaper = Command::new("/bin/sh");
    reaper.args(["-c", REAPER]).env_clear().current_dir("/").process_group(0);
    let lifeline =
        reaper.stdin(Stdio::piped()).stdout(written).stderr(Stdio::null()).spawn()?.stdin;
    drop(reaper);
    Ok(lifeline.filter(|_| ready.read_exact(&mut [0]).is_ok()))
}

fn restrict_files(rules: &[(PathBuf, Right)]) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    for (path, right) in rules {
        let access = match right {
            Right::List => AccessFs::ReadDir.into(),
            Right::Read => AccessFs::from_read(WANTED),
            Right::Write => {
                AccessFs::from_write(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
            }
        };
        // Each path is real. One that is a link by now, or gone, gives nothing.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        if let Ok(place) = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            ruleset = ruleset.add_rule(PathBeneath::new(place, access))?;
        }
    }
    ruleset.restrict_self().map(drop)
}

/// Root keeps only its way past file modes, within the rules. Landlock has set `no_new_privs`, so
/// running a program brings nothing back.
fn drop_privileges() -> io::Result<()> {
    let mut held = capabilities(None)?;
    held.effective &= CapabilitySet::DAC_OVERRIDE;
    held.permitted &= CapabilitySet::DAC_OVERRIDE;
    held.inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, held)?)
}
