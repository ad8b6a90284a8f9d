//! The parameters of an `exec`, and the program that they name.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use steward_core::Request;
use steward_core::policy::Params;

use super::Root;
use super::place::judged;
use crate::guard::{Places, entries, real};
use crate::process::{Access, is_program};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_ARGS: usize = 1_000;

/// Where a project keeps programs of its own.
const OWN_PROGRAMS: [&str; 2] = [".venv/bin", "node_modules/.bin"];

#[derive(Clone, PartialEq)]
pub(super) struct Call {
    pub program: String,
    pub args: Vec<String>,
    pub timeout: Duration,
    /// Whether it is a service, which keeps running beside its order's later commands.
    pub background: bool,
}

impl Call {
    pub fn parse(request: &Request) -> Result<Self, String> {
        let param = |name| request.params.get(name);
        let program = param("program").and_then(Value::as_str).filter(|it| !it.is_empty());
        let program = program.ok_or("exec needs the parameter `program`, as text")?.to_owned();
        let args = param("args").map_or(Ok(Vec::new()), serde::Deserialize::deserialize);
        let args: Vec<String> = args.map_err(|_| "`args` is a list of texts")?;
        if args.len() > MAX_ARGS {
            return Err(format!("`args` has more than {MAX_ARGS} arguments"));
        }
        let seconds = |it: &Value| Duration::try_from_secs_f64(it.as_f64()?).ok();
        let timeout = param("timeout").map_or(Some(DEFAULT_TIMEOUT), seconds);
        let timeout = timeout.filter(|it| !it.is_zero() && *it <= MAX_TIMEOUT);
        let timeout = timeout.ok_or("`timeout` is a number of seconds above 0, up to a week")?;
        let background = param("background").map_or(Some(false), Value::as_bool);
        Ok(Self {
            program,
            args,
            timeout,
            background: background.ok_or("`background` is true or false")?,
        })
    }

    /// Whether it starts with all the words of one of these commands.
    pub fn is_among(&self, commands: &[String]) -> bool {
        commands.iter().filter(|command| !command.trim().is_empty()).any(|command| {
            let mut own = [&self.program].into_iter().chain(&self.args);
            command.split_whitespace().all(|word| own.next().is_some_and(|it| it == word))
        })
    }

    /// The request's parameters, with the program by its `name` and each argument by its position.
    pub fn for_rules(&self, request: &Request, name: &str) -> Params {
        let by_position = (1..).zip(&self.args).map(|(n, arg)| (format!("arg{n}"), json!(arg)));
        let program = [("program".to_owned(), json!(name))];
        request.params.clone().into_iter().chain(by_position).chain(program).collect()
    }
}

/// A program that a call names.
pub(super) struct Found {
    /// What rules know it by: the system's by a bare name, and the project's by its path.
    pub name: String,
    /// Where it is, or that it is not there.
    pub path: Result<PathBuf, String>,
}

impl Root {
    /// The host's PATH, followed by the project's own folders of programs from `folder` upwards.
    pub(super) fn search_path(&self, folder: &Path) -> Vec<PathBuf> {
        let own =
            folder.ancestors().flat_map(|it| OWN_PROGRAMS.map(|own| self.path.join(it).join(own)));
        let own = own.filter(|it| it.is_dir() && real(it).starts_with(&self.path));
        self.local.machine().path(&Places::default()).cloned().chain(own).collect()
    }

    /// Finds a program as a shell in `folder` would. An error denies the call.
    pub(super) fn find_program(&self, folder: &Path, typed: &str) -> Result<Found, String> {
        let search = |name: &str| {
            self.search_path(folder).into_iter().map(|it| it.join(name)).find(|it| is_program(it))
        };
        let path = match typed.contains('/') {
            true => self.path.join(folder).join(typed),
            false => match search(typed) {
                Some(path) => path,
                None => {
                    let path = Err(format!("there is no program {typed:?} on the host's PATH"));
                    return Ok(Found { name: typed.to_owned(), path });
                }
            },
        };
        let (place, file) =
            (real(path.parent().unwrap_or(&path)), path.file_name().unwrap_or_default());
        let name = match place.strip_prefix(&self.path) {
            // The Principal chose each check.
            _ if self.checks => typed.to_owned(),
            Ok(top) if top.as_os_str().is_empty() => format!("./{}", judged(file)),
            Ok(below) => judged(below.join(file).as_os_str()),
            Err(_) if !typed.contains('/') => typed.to_owned(),
            // Otherwise `/bin/rm` would pass a rule against `rm`, and `/opt/wc` could pass for `wc`.
            Err(_) => {
                let (name, places) = (judged(file), self.local.guard());
                let mut entries = self.local.machine().path(&places.managed);
                if !entries.any(|entry| real(entry) == place) {
                    return Err(format!(
                        "{typed:?} is neither in {} nor on the host's PATH",
                        self.id
                    ));
                }
                name
            }
        };
        let missing = || format!("{typed} is not a file that can be run");
        Ok(Found { name, path: Some(path).filter(|it| is_program(it)).ok_or_else(missing) })
    }

    /// Opens what a program needs outside the directory. A link in the directory is anybody's work,
    /// so it opens nothing but the Python installation that a virtual environment was made from.
    pub(super) fn open_installations(
        &self,
        access: &mut Access,
        program: &Path,
        search_path: &[PathBuf],
    ) {
        let guard = self.local.guard();
        let is_managed = |path: &Path| guard.managed.cover(&real(path.parent().unwrap_or(path)));
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("python") || name.starts_with("pypy")
        };
        let is_python = |path: &PathBuf| {
            let real = real(path);
            let mut libraries =
                real.ancestors().nth(2).into_iter().flat_map(|it| entries(&it.join("lib")));
            is_named(&real) && is_program(&real) && libraries.any(|it| it.join("os.py").is_file())
        };
        let folders = search_path.iter().map(PathBuf::as_path).chain(program.parent());
        let pythons = folders
            .filter(|it| it.starts_with(&self.path))
            .map(|it| it.join("python"))
            .filter(is_python);
        for program in pythons.chain((!is_managed(program)).then(|| program.to_owned())) {
            access.follow(&program);
            let needs = self.local.machine().needs_of(&program, &guard.managed).into_iter();
            needs
                .filter(|it| !guard.managed.cover(&real(it)) && !is_managed(it))
                .for_each(|it| access.named(&it));
        }
    }
}
