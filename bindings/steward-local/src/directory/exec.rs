//! Running a program in the directory.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use steward_core::artifacts::Confinement;
use steward_core::{ActError, Permit, Repeat, Request, Resolution};
use tokio::time::timeout;

use super::call::Call;
use super::drafts::is_draft;
use super::git::git_part;
use super::history::Tainted;
use super::job::Job;
use super::place::resource;
use super::route::Route;
use super::rules::Rules;
use super::unreadable::Unreadable;
use super::{Directory, Ending, Ran, Root};
use crate::error::cause;
use crate::guard::real;
use crate::process::{Access, Capture, Child, Complaint, GitUser, Launch, Process, Program};

/// What a permit says of a command, in a form that can go to another thread.
pub(super) struct Command {
    pub call: Call,
    pub rules: Rules,
    /// The program on the card, if that is what runs.
    server: Option<Program>,
    /// The name under which its program was judged.
    judged: Option<String>,
    secrets: HashMap<String, String>,
}

/// What is kept from a command.
#[derive(Default)]
pub(super) struct Withheld {
    pub unreadable: Unreadable,
    pub tainted: Vec<Tainted>,
    /// Whether the card lets it read history all the same.
    pub history_allowed: bool,
}

impl Directory {
    pub(super) async fn exec(&self, job: Job, permit: &Permit) -> Result<Value, ActError> {
        let call = Call::parse(permit.request()).map_err(ActError::Failed)?;
        let command = Arc::new(Command::new(&self.0, call, None, permit));
        #[cfg(target_os = "linux")]
        if self.has_view().await {
            return self.transact(super::command::Run::Exec(job), command, permit).await;
        }
        self.run_in_place(job, command, permit).await
    }
}

impl Command {
    pub fn new(root: &Root, call: Call, server: Option<Program>, permit: &Permit) -> Self {
        let references = root.terms.credentials.values();
        let secrets =
            references.filter_map(|it| Some((it.clone(), permit.credential(it)?.to_owned())));
        let judged = permit.params().get("program").and_then(Value::as_str).map(str::to_owned);
        Self { call, rules: Rules::of(permit), server, judged, secrets: secrets.collect() }
    }

    #[cfg(target_os = "linux")]
    pub fn is_secret_in(&self, content: &[u8]) -> bool {
        let text = String::from_utf8_lossy(content);
        self.secrets.values().any(|secret| !secret.is_empty() && text.contains(secret))
    }

    pub fn secret(&self, root: &Root, reference: &str) -> Option<String> {
        self.secrets.get(reference).cloned().or_else(|| root.local.secret(reference))
    }
}

/// A command that has started.
pub(super) struct Started {
    pub process: Process,
    pub stdout: Capture,
}

impl From<Child> for Started {
    fn from(Child { stdout, mut process, .. }: Child) -> Self {
        Self {
            stdout: Capture::start(stdout, process.secrets.clone(), process.echo.take()),
            process,
        }
    }
}

impl Started {
    /// Waits until it has ended or its time is up, and kills what is left of it.
    pub async fn finish(&mut self, call: &Call) -> Result<Ran, ActError> {
        let Self { process, stdout } = self;
        let ending = match timeout(call.timeout, process.exit()).await {
            Ok(status) => Ending::of(status.map_err(|error| ActError::Unknown(cause(error)))?),
            Err(_) => Ending::TimedOut,
        };
        process.kill();
        // A reader that is slow to take the output must still get all of it.
        let patience = if stdout.has_echo() && ending != Ending::TimedOut {
            call.timeout
        } else {
            Process::LINGER
        };
        let stderr = process.stderr.clone();
        timeout(patience, async { tokio::join!(process.exit(), stdout.ended(), stderr.ended()) })
            .await
            .ok();
        if process.never_ran() {
            let why = process.stderr_tail();
            return Err(ActError::Failed(format!("cannot start {}: {why}", call.program)));
        }
        if let Some(why) = stdout.echo_error().or(stderr.echo_error()) {
            return Err(ActError::Unknown(format!("its output could not be passed on: {why}")));
        }
        let mut ran = Ran::new(&call.program, ending, stdout.text(), stderr.text());
        ran.notes.extend(process.overrun());
        if !ran.success {
            ran.notes.extend(process.hints(&format!("{}\n{}", ran.stderr, ran.stdout)));
        }
        Ok(ran)
    }
}

impl Root {
    pub(super) fn resolve_exec(
        &self,
        job: &Job,
        call: &Call,
        request: &Request,
    ) -> Result<Resolution, String> {
        let (route, local) = (self.route(job), self.keeps_commands_in());
        let params =
            Some(call.for_rules(request, &self.find_program(&route.path, &call.program)?.name));
        let repeat =
            if !local && call.is_among(&self.repeatable) { Repeat::Safe } else { Repeat::Unsafe };
        Ok(Resolution {
            touches: route.touches,
            params,
            repeat,
            local,
            atomic: self.has_view(),
            ..Resolution::default()
        })
    }

    /// Whether commands run on a copy-on-write view. This blocks the first time.
    pub(super) fn has_view(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.terms.confinement == Confinement::Kernel {
            return *self.has_view.get_or_init(|| self.local.has_view(&self.path));
        }
        false
    }

    pub(super) fn git_user(&self) -> &GitUser {
        self.git_user.get_or_init(|| GitUser::of(&self.path, &self.local))
    }

    pub(super) fn withheld(&self, rules: &Rules) -> Withheld {
        if self.terms.confinement == Confinement::None {
            return Withheld::default();
        }
        let unreadable = self.unreadable(rules);
        let history_allowed =
            self.listed(&self.terms.readable).inside.iter().any(|it| it.ends_with(".git"));
        Withheld { tainted: self.tainted(rules, &unreadable), unreadable, history_allowed }
    }

    /// Fails if a command could have read what was not there to be hidden when it started.
    pub(super) fn ensure_nothing_appeared(
        &self,
        then: &Unreadable,
        command: &Command,
    ) -> Result<(), String> {
        let now = self.unreadable(&command.rules);
        let is_new = |place: &&PathBuf| {
            then.around(place).is_none() && !self.cache.covers(place) && !place.iter().any(is_draft)
        };
        now.places.iter().find(is_new).map_or(Ok(()), |place| {
            let name = resource(&self.id, place);
            Err(format!("{name} appeared while it ran, and the grant may not read that, so its output is not kept"))
        })
    }

    /// Finds the program, and has `start` start it with what every command has.
    pub(super) fn launch(
        &self,
        route: &Route,
        command: &Command,
        mut access: Access,
        start: impl FnOnce(Launch) -> Result<Child, String>,
    ) -> Result<Child, ActError> {
        access.hidden = self.hidden_outside(&command.rules);
        for cache in &self.cache.outside {
            access.prepare_folder(&real(cache));
            access.writable(cache);
        }
        let (local, git) = (&self.local, Some(self.git_user()));
        if let Some(server) = &command.server {
            let program =
                server.open(local, &mut access, Some(&self.path)).map_err(ActError::Failed)?;
            let (args, folder) = (&server.command[1..], &real(local.base()));
            let launch = Launch {
                args,
                folder,
                git,
                listens: true,
                ..Launch::new(local, &self.terms, &program, access)
            };
            return start(launch).map_err(ActError::Failed);
        }
        let found =
            self.find_program(&route.path, &command.call.program).map_err(ActError::Failed)?;
        if command.judged.as_ref() != Some(&found.name) {
            let why = "is another program than when the request was judged; ask again";
            return Err(ActError::Failed(format!("{} {why}", command.call.program)));
        }
        let (program, search_path) =
            (found.path.map_err(ActError::Failed)?, self.search_path(&route.path));
        self.folder(&route.path).map_err(|error| route.failed(error))?;
        self.open_installations(&mut access, &program, &search_path);
        let folder = &PathBuf::from_iter(self.path.join(&route.path).components());
        let (args, console) = (&command.call.args, local.given_console());
        let mut launch = Launch {
            args,
            folder,
            console,
            git,
            ..Launch::new(&self.local, &self.terms, &program, access)
        };
        launch.env.extend(std::env::join_paths(search_path).map(|path| ("PATH".into(), path)));
        start(launch).map_err(ActError::Failed)
    }

    /// Says which of a failed command's complaints are about what was kept from it.
    pub(super) fn explain(&self, ran: &mut Ran, folder: &Path, withheld: &Withheld) {
        if ran.success {
            return;
        }
        let (output, mut hints) = (format!("{}\n{}", ran.stderr, ran.stdout), Vec::new());
        for Complaint { path, read_only } in Complaint::all_in(&output, &self.path.join(folder)) {
            let below = path.strip_prefix(&self.path).unwrap_or(&path);
            if withheld.unreadable.around(below).is_some() {
                let name = resource(&self.id, below);
                hints.push(format!(
                    "the grant may not read {name}, or only with approval, so commands cannot open it"
                ));
            } else if read_only
                && git_part(&path).is_some()
                && !self.listed(&self.terms.writable).covers(".git".as_ref())
            {
                hints.push(
                    "commands change `.git` only if the card lists it under `writable`, \
                     and the grant may write it"
                        .to_owned(),
                );
            }
        }
        hints.dedup();
        hints.truncate(5);
        // A terminal's output is not seen here.
        if output.trim().is_empty() || ["fatal: ", "git"].iter().any(|it| output.contains(it)) {
            hints.extend(withheld.repositories().map(|it| it.hint(&self.id)));
        }
        let busy = output.lines().filter(|it| it.contains("esource busy") || it.contains("EBUSY"));
        let is_named = |cache: &&PathBuf| {
            busy.clone().any(|line| {
                line.contains(&*cache.file_name().unwrap_or_default().to_string_lossy())
            })
        };
        hints.extend(self.cache.inside.iter().filter(is_named).map(|it| {
            format!(
                "{} is a `cache` on the card, so a command cannot move it, or remove what is protected in it",
                resource(&self.id, it)
            )
        }));
        if output.contains("Value too large for defined data type") {
            hints.push(
                "commands can change only the files of this user and its primary group".to_owned(),
            );
        }
        ran.notes.extend(hints);
    }
}

impl Withheld {
    /// The repositories whose history it cannot read.
    pub fn repositories(&self) -> impl Iterator<Item = &Tainted> {
        self.tainted.iter().filter(|_| !self.history_allowed)
    }
}
