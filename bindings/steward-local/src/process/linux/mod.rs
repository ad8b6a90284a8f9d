//! Confinement on Linux: Landlock for files and other processes, seccomp for the rest.
//!
//! Both bind the thread that asks for them and whatever it starts. So a thread is made for each
//! program, confines itself, starts the program and ends, and no code runs between fork and exec.

mod filter;

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{CapabilitySet, capabilities, gettid, set_capabilities};
use tokio::process::{Child, Command};

use super::access::Right;
use super::launch::{Bounds, cannot_confine};

/// Before this, Landlock let a program truncate any file.
const REQUIRED: ABI = ABI::V3;
/// This adds devices' controls and signals, where the kernel has them.
const WANTED: ABI = ABI::V6;

pub(super) fn spawn_confined(
    command: &mut Command,
    rules: &[(PathBuf, Right)],
    bounds: Bounds,
) -> io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    let confined = || {
        let _entered = runtime.enter();
        restrict_files(rules).map_err(cannot_confine)?;
        drop_privileges()?;
        filter::apply(bounds).map_err(cannot_confine)?;
        io::Result::Ok((command.spawn()?, gettid()))
    };
    let (child, thread) = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confined)?;
        thread.join().map_err(|_| io::Error::other("the thread that starts it panicked"))?
    })?;
    // A join returns a moment before the kernel has let go of the thread.
    let task = format!("/proc/self/task/{}", thread.as_raw_nonzero());
    while Path::new(&task).exists() {
        std::thread::yield_now();
    }
    Ok(child)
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
