//! A program without namespaces, in a process group that cannot outlive the host.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use steward_core::artifacts::Confinement;
use tokio::process::{ChildStdin, Command};

use super::access::Right;
use super::child::{Child, Family};
use super::launch::Launch;
use super::scratch::Scratch;

/// Its input is a pipe from the host, which the kernel closes however the host ends.
const WATCH: &str = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0";

/// Holds the program back until the host's confined thread, which it could reach into, is gone,
/// and closes descriptors that the host was itself left with. The program and its arguments are
/// this script's arguments, so no shell ever reads them as text.
const STARTER: &str = r#"read -r steward_go && exec "$@" 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-"#;

pub(super) struct Group {
    pub program: tokio::process::Child,
    /// What the starter calls itself when it complains. The program never sees it.
    pub starter: String,
    id: Pid,
    /// It is not confined with the program, which therefore cannot signal it, and it is not reaped
    /// before the group is killed, so the id is never another's.
    _leader: tokio::process::Child,
    /// Closing it kills those that have left the group.
    lifeline: Option<ChildStdin>,
    _home: Scratch,
}

impl Group {
    pub fn kill(&mut self) {
        // This fails only if nobody is left.
        kill_process_group(self.id, Signal::KILL).ok();
        self.lifeline = None;
        // An unconfined program may have left its group. One that has ended needs no signal.
        self.program.start_kill().ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Launch<'_> {
    /// Starts it under Landlock and seccomp alone, or unconfined if its card says so.
    pub fn start_in_group(self, secret: impl Fn(&str) -> Option<String>) -> Result<Child, String> {
        self.start_by(secret, |launch, streams, stdin| {
            launch.spawn(streams, stdin).map(|it| Family::Group(it.into()))
        })
    }

    fn spawn(mut self, [input, output, error]: [OwnedFd; 3], stdin: &OwnedFd) -> io::Result<Group> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let leader =
            leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let (id, home) = (id.ok_or(io::ErrorKind::NotFound)?, Scratch::new()?);
        ["HOME", "TMPDIR"].into_iter().for_each(|name| self.usually(name, home.path()));
        for (file, text) in self.git.into_iter().flat_map(|git| git.files(home.path(), home.path()))
        {
            self.usually("GIT_CONFIG_SYSTEM", &file);
            std::fs::write(file, text)?;
        }

        let starter = format!("starter-{:x}", RandomState::new().hash_one(home.path()));
        let has_input = self.listens || self.console.is_some();
        let script = if has_input { STARTER.to_owned() } else { format!("{STARTER} </dev/null") };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &script, &starter]).arg(self.program).args(self.args);
        command.env_clear().envs(&self.env).current_dir(self.folder);
        command.process_group(id.as_raw_nonzero().get()).stdin(input).stdout(output).stderr(error);
        let (program, lifeline) = match self.terms.confinement {
            Confinement::None => (command.spawn()?, None),
            Confinement::Kernel => {
                let mut rules = self.access.rules();
                for own in [home.path(), "/dev/null".as_ref()] {
                    rules.extend([Right::Read, Right::Write].map(|right| (own.to_owned(), right)));
                }
                spawn_confined(&mut command, rules, self.terms.network, id)?
            }
        };
        let group = Group { program, starter, id, _leader: leader, lifeline, _home: home };
        rustix::io::write(stdin, b"\n")?;
        if let Some(console) = self.console {
            let (mut from, mut to) = (console.input.try_clone()?, File::from(stdin.try_clone()?));
            std::thread::Builder::new().spawn(move || io::copy(&mut from, &mut to))?;
        }
        Ok(group)
    }
}

fn cannot_confine(why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "this kernel cannot confine it ({why}); to trust it instead, put `confinement: none` on \
         its card"
    ))
}

#[cfg(target_os = "linux")]
fn spawn_confined(
    command: &mut Command,
    rules: Vec<(PathBuf, Right)>,
    network: bool,
    group: Pid,
) -> io::Result<(tokio::process::Child, Option<ChildStdin>)> {
    use steward_sandbox::{Right as Kernel, StartError, spawn_restricted};
    let rule = |(path, right)| match right {
        Right::List => (path, Kernel::List),
        Right::Read => (path, Kernel::Read),
        Right::Write => (path, Kernel::Write),
    };
    let rules: Vec<_> = rules.into_iter().map(rule).collect();
    let started = spawn_restricted(command, &rules, network, group.as_raw_nonzero().get());
    started.map(|it| (it.program, it.lifeline)).map_err(|error| match error {
        StartError::Sandbox(part, error) => cannot_confine(format_args!("cannot {part}: {error}")),
        StartError::Program(error) => error,
    })
}

#[cfg(not(target_os = "linux"))]
fn spawn_confined(
    _: &mut Command,
    _: Vec<(PathBuf, Right)>,
    _: bool,
    _: Pid,
) -> io::Result<(tokio::process::Child, Option<ChildStdin>)> {
    Err(cannot_confine("that takes Linux 6.2 or later"))
}
