//! A folder as a managed resource.

mod appends;
#[cfg(target_os = "linux")]
mod cached;
mod call;
mod change;
mod checker;
#[cfg(target_os = "linux")]
mod command;
mod conflict;
mod drafts;
mod exec;
mod fence;
mod files;
mod git;
mod history;
mod in_place;
mod job;
mod name;
mod place;
mod ran;
mod reconcile;
mod route;
mod rules;
mod scan;
mod server;
mod state;
mod survey;
mod tree;
mod undo;
mod unreadable;
mod versions;
mod watch;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cap_std::fs::Dir;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_core::artifacts::{Health, ResourceCard, Timestamp};
use steward_core::policy::Verdict;
use steward_core::{
    ActError, InDoubt, Lease, Permit, Reconciled, Repeat, Request, Resolution, Runner, Touch,
    Versions, async_trait,
};

pub use files::{Entry, EntryKind};
pub(crate) use git::{git_folder, git_settings};
pub use ran::{Ending, Ran};
pub use survey::Survey;
pub use watch::Watch;

use self::call::Call;
use self::job::{Job, Verb};
use crate::Local;
use crate::error::cause;
use crate::guard::Inode;
use crate::local::{off_executor, on_card};
use crate::process::{GitUser, Terms};

/// The [`Runner`] of a folder, made by [`Local::directory`].
///
/// | Action | Parameters | Output |
/// |---|---|---|
/// | `read` | `encoding` | the content, as text |
/// | `list` | | a list of [`Entry`] |
/// | `write` | `content`, `encoding` | `{"bytes"}` |
/// | `delete` | | `null` |
/// | `move` (two resources) | | `null` |
/// | `exec` | `program`, `args`, `timeout` in seconds, `background` | a [`Ran`] |
///
/// `encoding` is `utf-8`, the default, or `base64`.
#[derive(Clone)]
pub struct Directory(Arc<Root>);

struct Root {
    id: String,
    dir: Dir,
    /// Where it was when it was opened, with links resolved.
    path: PathBuf,
    /// What the paths on its card are relative to.
    base: PathBuf,
    local: Local,
    terms: Terms,
    /// Whether it runs a project's checks.
    checks: bool,
    aliases: OnceLock<HashSet<Inode>>,
    /// The first words of the outward commands that are safe to run twice.
    repeatable: Vec<String>,
    cache: rules::Listed,
    has_view: OnceLock<bool>,
    git_user: OnceLock<GitUser>,
    /// The repository of a linked work tree or a submodule, which counts as its `.git`.
    #[cfg(target_os = "linux")]
    linked: OnceLock<Option<Box<Self>>>,
    hashes: state::Hashes,
    walks: unreadable::Walks,
    /// The folders outside that its card opens, for their walks.
    outside: Mutex<HashMap<PathBuf, Self>>,
    histories: history::Histories,
    #[cfg(target_os = "linux")]
    masks: command::Masks,
    /// The folders in which abandoned drafts have been looked for.
    swept: Mutex<HashSet<Inode>>,
    /// Held by a change from its check for a conflict until it is made.
    turn: Mutex<()>,
}

impl Root {
    fn new(id: String, path: PathBuf, local: Local, terms: Terms) -> std::io::Result<Self> {
        Ok(Self {
            id,
            dir: Dir::open_ambient_dir(&path, cap_std::ambient_authority())?,
            base: path.clone(),
            path,
            local,
            terms,
            checks: false,
            aliases: OnceLock::new(),
            repeatable: Vec::new(),
            cache: Default::default(),
            has_view: OnceLock::new(),
            git_user: OnceLock::new(),
            #[cfg(target_os = "linux")]
            linked: OnceLock::new(),
            hashes: Default::default(),
            walks: Default::default(),
            outside: Mutex::default(),
            histories: Default::default(),
            #[cfg(target_os = "linux")]
            masks: Default::default(),
            swept: Mutex::default(),
            turn: Mutex::default(),
        })
    }
}

impl Directory {
    pub(crate) fn open(local: &Local, card: &ResourceCard, checks: bool) -> Result<Self, String> {
        let written = card.path.as_deref().ok_or("its card has no `path`")?;
        let path = on_card(local.base(), written);
        let unusable =
            |error| format!("cannot open the folder {}: {}", path.display(), cause(error));
        let (id, path) = (card.resource_id.to_string(), path.canonicalize().map_err(unusable)?);
        let mut root = Root::new(id, path, local.clone(), card.into()).map_err(unusable)?;
        if !card.command.is_empty() {
            root.base = local.base().to_owned();
        }
        if local.guard().sealed.cover(&root.path) {
            return Err(format!("{written} lies in the store"));
        }
        let cache = root.listed(&card.cache);
        if cache.inside.iter().any(|it| it.as_os_str().is_empty() || git::git_part(it).is_some()) {
            return Err(
                "`cache` can name neither the whole directory nor a part of `.git`".to_owned()
            );
        }
        local.enrol(card);
        let root = Root { checks, cache, repeatable: card.repeatable.clone(), ..root };
        root.recover();
        Ok(Self(Arc::new(root)))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Root) -> T + Send + 'static,
    ) -> Result<T, String> {
        let root = self.0.clone();
        off_executor(move || work(&root)).await
    }

    /// Finds the job's way again, and takes it only if it is still the one that was judged.
    async fn follow<T: Send + 'static>(
        &self,
        job: Job,
        permit: &Permit,
        work: impl FnOnce(&Root, &route::Route) -> Result<T, ActError> + Send + 'static,
    ) -> Result<T, ActError> {
        let judged = permit.touches().to_vec();
        let followed = self.blocking(move |root| {
            let (layout, moves) = (root.local.layout(), job.verb == Verb::Move);
            let _alone = moves.then(|| layout.write().unwrap_or_else(PoisonError::into_inner));
            let _shared = (!moves).then(|| layout.read().unwrap_or_else(PoisonError::into_inner));
            let route = root.route(&job);
            if route.touches != judged {
                let why = "changed after the request was judged; ask again";
                return Err(ActError::Failed(format!("{} {why}", job.resource(&root.id))));
            }
            work(root, &route)
        });
        followed.await.map_err(ActError::Unknown)?
    }
}

#[async_trait]
impl Runner for Directory {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let job = Job::parse(&self.0.id, request)?;
        let verb = job.verb;
        if verb == Verb::Exec {
            let (call, request) = (Call::parse(request)?, request.clone());
            return self.blocking(move |root| root.resolve_exec(&job, &call, &request)).await?;
        }
        let touches = match self.0.cached_touch(&job) {
            Some(touch) => vec![touch],
            None => self.blocking(move |root| root.route(&job).touches).await?,
        };
        let repeat = verb.repeat();
        Ok(Resolution {
            touches,
            repeat,
            local: repeat != Repeat::ReadOnly,
            ..Resolution::default()
        })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let request = permit.request();
        let job = Job::parse(&self.0.id, request).map_err(ActError::Failed)?;
        let encoding = job.encoding;
        match job.verb {
            Verb::Read => match self.0.cached_content(&job, permit.touches()) {
                Some(bytes) => {
                    let (resource, seen) = (job.resource(&self.0.id), permit.seen());
                    if seen.is_tracked() {
                        seen.note(&resource, state::version_of(&bytes));
                    }
                    encoding.encode(bytes, &resource)
                }
                None => {
                    let seen = permit.seen().clone();
                    self.follow(job, permit, move |root, to| root.read(to, encoding, &seen)).await
                }
            },
            Verb::List => {
                let verdict = permit.verdicts();
                let shown = move |path| verdict(&Touch::new("list", path)) != Verdict::Deny;
                self.follow(job, permit, move |root, to| root.list(to, shown)).await
            }
            Verb::Write | Verb::Delete | Verb::Move => self.change(job, permit).await,
            Verb::Exec => self.exec(job, permit).await,
        }
    }

    async fn probe(&self) -> Health {
        let there = |root: &Root| {
            let (held, named) = (root.dir.dir_metadata().ok()?, root.path.metadata().ok()?);
            root.dir
                .entries()
                .ok()
                .filter(|_| place::inode(&held) == (named.dev(), named.ino()))?;
            Some(Health::Available)
        };
        self.blocking(there).await.map_or(Health::Unknown, |it| it.unwrap_or(Health::Unavailable))
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        #[cfg(target_os = "linux")]
        if action.request.atomic {
            let action = action.clone();
            return self
                .blocking(move |root| root.reconcile_command(&action))
                .await
                .unwrap_or(Reconciled::Unknown);
        }
        let call = action.request.clone();
        let found = self.blocking(move |root| root.reconcile(&call)).await;
        found.ok().flatten().unwrap_or(Reconciled::Unknown)
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        let job = Job::parse(&self.0.id, request)?;
        let call = (job.verb == Verb::Exec).then(|| Call::parse(request));
        let call = call.transpose()?;
        let versions = self.blocking(move |root| {
            let route = root.route(&job);
            let Some(call) = call else { return root.versions(&route.touches, false) };
            // A program of the project's own is as much a part of the request as a script is.
            let program = root.find_program(&route.path, &call.program)?.path.ok();
            let program =
                program.filter(|it| it.starts_with(&root.path)).map(|it| it.display().to_string());
            let words = Vec::from_iter(call.args.into_iter().chain(program));
            root.versions(&root.arguments(&route.path, &words), !root.keeps_commands_in())
        });
        versions.await?
    }

    async fn changed_since(&self, resource: &str, time: Timestamp) -> bool {
        let name = resource.to_owned();
        self.blocking(move |root| root.changed_since(&name, time)).await != Ok(false)
    }

    fn stand_in(&self, request: &Request, success: bool) -> Value {
        match Job::parse(&self.0.id, request) {
            Ok(Job { verb: Verb::Write, encoding, .. }) => {
                let bytes = job::content(request).ok().and_then(|it| encoding.decode(it).ok());
                files::written(bytes.map_or(0, |it| it.len()))
            }
            Ok(Job { verb: Verb::Exec, .. }) => {
                let program = request.params.get("program").and_then(Value::as_str);
                json!(Ran::stand_in(program.unwrap_or("it"), success))
            }
            Ok(_) | Err(_) => Value::Null,
        }
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        let undo = undo::Undo::deserialize(kept);
        let undo = undo.map_err(|error| format!("what was kept cannot be read: {error}"))?;
        self.take_back(undo, lease).await
    }
}

/// Only Linux has commands to recover, and can be asked to answer from its caches or not at all.
#[cfg(not(target_os = "linux"))]
impl Root {
    fn recover(&self) {}

    fn holder<'a>(&self, path: &'a std::path::Path) -> (&Self, &'a std::path::Path) {
        (self, path)
    }

    fn cached_touch(&self, _: &Job) -> Option<Touch> {
        None
    }

    fn is_direct(&self, _: &std::path::Path) -> bool {
        false
    }

    fn cached_content(&self, _: &Job, _: &[Touch]) -> Option<Vec<u8>> {
        None
    }
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Directory").field("id", &self.0.id).field("path", &self.0.path).finish()
    }
}
