//! Starting a program with a rebuilt environment, a scratch folder and its bounds.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use steward_core::artifacts::Confinement;
use tokio::process::Command;

use super::access::{Access, Right};
use super::child::{Child, Process};
#[cfg(target_os = "linux")]
use super::linux::spawn_confined;
use super::machine::Machine;
use super::output::{Capture, Secrets};
use super::warden::Warden;
use crate::error::cause;

/// Holds the program back until the host's confined thread, which it could reach into, is gone,
/// and closes descriptors that the host was itself left with. The program and its arguments are
/// this script's arguments, so no shell ever reads them as text.
const STARTER: &str = r#"read -r steward_go && exec "$@" 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-"#;

/// What a card says about its programs.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub env: Vec<String>,
    pub credentials: BTreeMap<String, String>,
    pub readable: Vec<String>,
    pub writable: Vec<String>,
    pub network: bool,
    pub confinement: Confinement,
}

/// Takes the [`Terms`] from either kind of card.
macro_rules! terms_of {
    ($($card:ident),*) => {$(
        impl From<&steward_core::artifacts::$card> for Terms {
            fn from(card: &steward_core::artifacts::$card) -> Self {
                Self {
                    env: card.env.clone(),
                    credentials: card.credentials.clone(),
                    readable: card.readable.clone(),
                    writable: card.writable.clone(),
                    network: card.network,
                    confinement: card.confinement,
                }
            }
        }
    )*};
}
terms_of!(ParticipantCard, ResourceCard);

/// A program that is about to start.
pub(crate) struct Launch<'a> {
    pub machine: &'a Machine,
    pub terms: &'a Terms,
    pub program: &'a Path,
    pub args: &'a [String],
    pub folder: &'a Path,
    /// A folder in which no program is looked for.
    pub untrusted: Option<&'a Path>,
    /// Whether it has a standard input.
    pub listens: bool,
    /// What it reaches beyond its scratch folder and the machine's programs.
    pub access: Access<'a>,
}

impl Launch<'_> {
    /// This blocks, and has to be called on a thread of the runtime.
    pub fn start(mut self, secret: impl Fn(&str) -> Option<String>) -> Result<Child, String> {
        let mut credentials = BTreeMap::new();
        for (name, reference) in &self.terms.credentials {
            let missing = || format!("the host has no credential {reference:?} for {name}");
            credentials.insert(name.as_str(), secret(reference).ok_or_else(missing)?);
        }
        self.spawn(credentials)
            .map_err(|error| format!("cannot start {}: {}", self.program.display(), cause(error)))
    }

    fn spawn(&mut self, credentials: BTreeMap<&str, String>) -> io::Result<Child> {
        let warden = Warden::start()?;
        let private = std::fs::Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("steward-").permissions(private).tempdir()?;
        let home = scratch.path().canonicalize()?;
        let starter = format!("starter-{:x}", RandomState::new().hash_one(&home));

        let mut command = Command::new("/bin/sh");
        let script =
            if self.listens { STARTER.to_owned() } else { format!("{STARTER} </dev/null") };
        command.args(["-c", &script, &starter]).arg(self.program).args(self.args);
        let path = std::env::join_paths(self.machine.path(self.untrusted));
        let named = self.terms.env.iter().filter_map(|it| Some((it, std::env::var_os(it)?)));
        command
            .env_clear()
            .env("PATH", path.map_err(io::Error::other)?)
            .env("LANG", "C.UTF-8")
            .envs([("HOME", &home), ("TMPDIR", &home)])
            .envs(self.machine.variables.iter().cloned())
            .envs(named)
            .envs(&credentials);
        command.current_dir(self.folder).process_group(warden.group.as_raw_nonzero().get());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let mut child = match self.terms.confinement {
            Confinement::None => command.spawn()?,
            Confinement::Kernel => {
                let builds = self.access.rules.iter().any(|(_, right)| *right == Right::Write);
                self.machine.readable.iter().for_each(|it| self.access.outside(it, Right::Read));
                for own in [home.as_path(), Path::new("/dev/null")] {
                    let both = [Right::Read, Right::Write].map(|right| (own.to_owned(), right));
                    self.access.rules.extend(both);
                }
                let bounds = Bounds { network: self.terms.network, builds, group: warden.group };
                spawn_confined(&mut command, &self.access.rules, bounds)?
            }
        };
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        rustix::io::write(&stdin, b"\n")?;
        let secrets = Secrets(credentials.into_values().collect());
        let stderr = Capture::start(stderr, secrets.clone());
        let process = Process { warden, child, scratch: Some(scratch), starter, stderr, secrets };
        Ok(Child { stdin, stdout, process })
    }
}

/// What a confined program may do, apart from reaching files.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub network: bool,
    /// Whether it writes anywhere but in its scratch folder.
    pub builds: bool,
    /// The process group that it cannot leave.
    pub group: rustix::process::Pid,
}

pub(super) fn cannot_confine(why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "this kernel cannot confine it ({why}); to trust it instead, put `confinement: none` on \
         its card"
    ))
}

#[cfg(not(target_os = "linux"))]
fn spawn_confined(
    _: &mut Command,
    _: &[(std::path::PathBuf, Right)],
    _: Bounds,
) -> io::Result<tokio::process::Child> {
    Err(cannot_confine("that takes Linux 6.2 or later"))
}
