//! Starting a program with a rebuilt environment and its bounds.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use steward_core::artifacts::{Confinement, Limits};
use tokio::process::{ChildStdin, ChildStdout};

use super::access::{Access, Right};
use super::child::{Child, Family, Process};
use super::console::{Console, Stream};
use super::git_user::GitUser;
use super::hints::Bounds;
use super::output::{Capture, Secrets};
use crate::Local;
use crate::error::cause;

/// What a card says about its programs.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub env: Vec<String>,
    pub credentials: BTreeMap<String, String>,
    pub readable: Vec<String>,
    pub writable: Vec<String>,
    pub network: bool,
    pub confinement: Confinement,
    pub limits: Limits,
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
                    limits: card.limits.clone(),
                }
            }
        }
    )*};
}
terms_of!(ParticipantCard, ResourceCard);

/// A program that is about to start.
pub(crate) struct Launch<'a> {
    pub local: &'a Local,
    pub terms: &'a Terms,
    pub program: &'a Path,
    pub args: &'a [String],
    pub folder: &'a Path,
    /// Whether the host writes to its standard input.
    pub listens: bool,
    pub console: Option<&'a Console>,
    pub git: Option<&'a GitUser>,
    /// What it reaches beyond its scratch folders and the machine's programs.
    pub access: Access<'a>,
    /// Its variables. Those that are not set here get their usual values.
    pub env: BTreeMap<OsString, OsString>,
}

impl<'a> Launch<'a> {
    /// A program with no input, in the base folder.
    pub fn new(local: &'a Local, terms: &'a Terms, program: &'a Path, access: Access<'a>) -> Self {
        let (args, folder, env) = (&[], local.base(), BTreeMap::new());
        Self {
            local,
            terms,
            program,
            args,
            folder,
            listens: false,
            console: None,
            git: None,
            access,
            env,
        }
    }

    /// Starts it as well confined as this machine allows. This blocks, and has to be called on a
    /// thread of the runtime.
    pub fn start(self, secret: impl Fn(&str) -> Option<String>) -> Result<Child, String> {
        #[cfg(target_os = "linux")]
        if self.terms.confinement == Confinement::Kernel && self.local.has_namespaces() {
            return self.start_in(None, secret);
        }
        self.start_in_group(secret)
    }

    /// Has `spawn` start it with these three streams.
    pub(super) fn start_by(
        mut self,
        secret: impl Fn(&str) -> Option<String>,
        spawn: impl FnOnce(Self, [OwnedFd; 3], &OwnedFd) -> io::Result<Family>,
    ) -> Result<Child, String> {
        let mut secrets = Vec::new();
        let named = self.terms.env.iter().filter_map(|it| Some((it.into(), std::env::var_os(it)?)));
        self.env.extend(named);
        for (name, reference) in &self.terms.credentials {
            let missing = || format!("the host has no credential {reference:?} for {name}");
            let value = secret(reference).ok_or_else(missing)?;
            self.env.insert(name.into(), value.clone().into());
            secrets.push(value);
        }
        let (program, secrets) = (self.program, Secrets(secrets.into()));
        let start = || {
            let machine = self.local.machine();
            self.usually(
                "PATH",
                std::env::join_paths(machine.path(&self.access.guard.managed))
                    .map_err(io::Error::other)?,
            );
            self.usually("LANG", "C.UTF-8");
            machine.variables.iter().for_each(|(name, value)| self.usually(name, value));
            for name in ["TERM", "COLORTERM"]
                .into_iter()
                .filter(|_| self.console.is_some())
                .collect::<Vec<_>>()
            {
                std::env::var_os(name).into_iter().for_each(|value| self.usually(name, value));
            }
            machine.readable.iter().for_each(|path| self.access.outside(path));
            machine.ways.iter().for_each(|path| self.access.follow(path));

            let (input, stdin) =
                io::pipe().map(|(read, written)| (read, OwnedFd::from(written)))?;
            let output = Stream::new(self.console.map(|it| &it.output))?;
            let error = Stream::new(self.console.map(|it| &it.error))?;
            let bounds = (self.terms.confinement == Confinement::Kernel).then(|| self.bounds());
            let family = spawn(self, [input.into(), output.written, error.written], &stdin)?;
            let reader = |end: OwnedFd| ChildStdout::from_std(end.into());
            let stderr = Capture::start(reader(error.read)?, secrets.clone(), error.echo);
            let process = Process { family, stderr, secrets, echo: output.echo, bounds };
            Ok(Child {
                stdin: ChildStdin::from_std(stdin.into())?,
                stdout: reader(output.read)?,
                process,
            })
        };
        start().map_err(|error: io::Error| {
            format!("cannot start {}: {}", program.display(), cause(error))
        })
    }

    fn bounds(&self) -> Bounds {
        let Access { openings, ways, served, .. } = &self.access;
        let given = |right| {
            let places = openings.iter().filter(move |it| it.right >= right).map(|it| &it.path);
            places.chain(&served.0).cloned()
        };
        // A way to a folder does not open it.
        let links = ways.iter().filter(|way| way.is_symlink()).cloned();
        let (readable, writable) =
            (given(Right::Read).chain(links).collect(), given(Right::Write).collect());
        Bounds {
            folder: crate::guard::real(self.folder),
            readable,
            writable,
            offline: !self.terms.network,
        }
    }

    /// Sets a variable that has no value yet.
    pub(super) fn usually(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.entry(name.into()).or_insert_with(|| value.into());
    }
}
