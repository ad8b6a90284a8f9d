//! This machine, as a place for resources and participants.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

use steward_core::artifacts::{ParticipantCard, ResourceCard};

use crate::guard::Guard;
use crate::process::{Console, Machine, Program, Scratch};
use crate::{Child, CommandParticipant, Directory, LocalError};

type Listener = dyn Fn(&str) + Send + Sync;
type Resolver = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Turns cards into directories and programs on this machine, and keeps them out of each other's
/// way and the host's.
///
/// Use one for a whole host. Its clones share all that it knows, and each action and each start of
/// a program heeds every card and protected path that it has been given by then.
#[derive(Clone)]
pub struct Local(Arc<Shared>);

struct Shared {
    base: PathBuf,
    guard: RwLock<Arc<Guard>>,
    resolver: RwLock<Option<Arc<Resolver>>>,
    machine: OnceLock<Machine>,
    layout: RwLock<()>,
    /// Whether programs can have namespaces, or why not.
    namespaces: OnceLock<Result<(), String>>,
    notices: OnceLock<Box<Listener>>,
    console: OnceLock<Console>,
}

impl Local {
    /// Relative paths on cards are relative to `base_dir`, and cards' commands start there.
    pub fn new(base_dir: impl AsRef<Path>) -> Self {
        let mut guard = Guard::default();
        guard.seal(Scratch::area());
        Self(Arc::new(Shared {
            namespaces: OnceLock::new(),
            notices: OnceLock::new(),
            console: OnceLock::new(),
            base: absolute(base_dir.as_ref()),
            guard: RwLock::new(guard.into()),
            resolver: RwLock::default(),
            machine: OnceLock::new(),
            layout: RwLock::default(),
        }))
    }

    /// Keeps every action and program from reading, changing or connecting to this path: a store.
    /// It need not exist yet. Being the host's own, it is relative to the working directory.
    #[must_use]
    pub fn protect(self, path: impl AsRef<Path>) -> Self {
        self.amend(|guard| guard.seal(&absolute(path.as_ref())));
        self
    }

    /// Keeps every action and program from changing this path: a run file.
    #[must_use]
    pub fn protect_from_writing(self, path: impl AsRef<Path>) -> Self {
        self.amend(|guard| guard.freeze(&absolute(path.as_ref())));
        self
    }

    /// Resolves the references under a card's `credentials` when its program starts.
    #[must_use]
    pub fn credentials(
        self,
        resolver: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        *self.0.resolver.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(resolver));
        self
    }

    /// Has `listener` told, in a sentence, if this machine or a folder allows only Landlock and
    /// seccomp, with the reason and what to do about it. Only the first listener counts.
    #[must_use]
    pub fn notices(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.0.notices.set(Box::new(listener)).ok();
        self
    }

    /// Confines programs by Landlock and seccomp alone, as where user namespaces are not available.
    /// Call it before anything is started.
    #[must_use]
    pub fn without_namespaces(self) -> Self {
        self.0.namespaces.set(Err("the host has turned them off".to_owned())).ok();
        self
    }

    /// Gives these streams to the commands that `exec` runs. Only the first console counts.
    #[must_use]
    pub fn console(self, console: Console) -> Self {
        self.0.console.set(console).ok();
        self
    }

    /// The runner for the folder at a card's `path`.
    ///
    /// # Errors
    ///
    /// If the card has no `path`, or that is no folder, or lies in a protected place.
    pub fn directory(&self, card: &ResourceCard) -> Result<Directory, LocalError> {
        Directory::open(self, card, false)
            .map_err(|cause| LocalError::new(&card.resource_id, cause))
    }

    /// The participant that a card's `command` starts, afresh for each attempt.
    ///
    /// # Errors
    ///
    /// If the card has no `command`.
    pub fn participant(&self, card: &ParticipantCard) -> Result<CommandParticipant, LocalError> {
        let program = Program::from(card);
        if program.command.is_empty() {
            return Err(LocalError::new(&card.participant_id, "its card has no `command`"));
        }
        self.enrol(card);
        Ok(CommandParticipant::new(self.clone(), program))
    }

    /// Protects the files that a card's `command` names, and takes its `path` to be managed, ahead
    /// of a [`spawn`](Local::spawn) that may come only after other programs have started.
    pub fn enrol(&self, card: impl Into<Program>) {
        let program = card.into();
        self.amend(|guard| program.enrol(self, guard));
    }

    /// Starts the `command` on a participant's or a resource's card, confined as that card says.
    /// A resource's program, such as an MCP server, also reads and changes the card's `path`.
    ///
    /// # Errors
    ///
    /// If the program or a credential cannot be found, or the kernel cannot confine it.
    pub async fn spawn(&self, card: impl Into<Program>) -> Result<Child, LocalError> {
        let (local, program) = (self.clone(), card.into());
        let id = program.id.clone();
        let start = move || {
            local.enrol(program.clone());
            program.start(&local)
        };
        off_executor(start).await.flatten().map_err(|cause| LocalError::new(id, cause))
    }

    pub(crate) fn base(&self) -> &Path {
        &self.0.base
    }

    pub(crate) fn machine(&self) -> &Machine {
        self.0.machine.get_or_init(Machine::survey)
    }

    pub(crate) fn given_console(&self) -> Option<&Console> {
        self.0.console.get()
    }

    /// Whether programs can have namespaces. This blocks the first time.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_namespaces(&self) -> bool {
        let probe = || {
            crate::process::probe(self, None).inspect_err(|why| {
                self.notify(&format!(
                    "programs are confined by Landlock and seccomp alone ({why}); allow this user \
                     to make user namespaces, and a command's changes are judged before they land"
                ));
            })
        };
        self.0.namespaces.get_or_init(probe).is_ok()
    }

    /// Whether commands can have a copy-on-write view of a folder. This blocks.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_view(&self, folder: &Path) -> bool {
        if self.0.namespaces.get().is_some_and(Result::is_err) {
            return false;
        }
        let Err(why) = crate::process::probe(self, Some(folder)) else {
            return self.0.namespaces.get_or_init(|| Ok(())).is_ok();
        };
        if self.has_namespaces() {
            self.notify(&format!(
                "commands in {} are confined by Landlock and seccomp alone ({why}); for their \
                 changes to be judged before they land, the folder has to be this user's with \
                 nothing mounted in it, and TMPDIR has to lie outside it on a local disk",
                folder.display()
            ));
        }
        false
    }

    #[cfg(target_os = "linux")]
    fn notify(&self, text: &str) {
        self.0.notices.get().into_iter().for_each(|listener| listener(text));
    }

    /// Held for writing while something is moved, and for reading by whoever relies on a place
    /// keeping the name under which it was judged.
    pub(crate) fn layout(&self) -> &RwLock<()> {
        &self.0.layout
    }

    pub(crate) fn guard(&self) -> Arc<Guard> {
        self.0.guard.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn amend(&self, change: impl FnOnce(&mut Guard)) {
        change(Arc::make_mut(&mut self.0.guard.write().unwrap_or_else(PoisonError::into_inner)));
    }

    pub(crate) fn secret(&self, reference: &str) -> Option<String> {
        let resolver = self.0.resolver.read().unwrap_or_else(PoisonError::into_inner).clone();
        resolver?(reference)
    }
}

impl std::fmt::Debug for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Local").field("base", &self.0.base).finish_non_exhaustive()
    }
}

/// The parent of a bare file name is the empty path, which joining takes as the working directory.
fn absolute(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    std::path::absolute(&path).unwrap_or(path)
}

/// A path as a card writes it: relative to `base`, or to the user's home after `~/`.
pub(crate) fn on_card(base: &Path, written: &str) -> PathBuf {
    match written.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => base.join(written),
    }
}

/// Does work that may block on a thread that is there for it.
pub(crate) async fn off_executor<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())
}

/// Does work on consecutive parts of a long list at the same time, and gives the results in sequence.
pub(crate) fn in_parts<T: Send, R: Send>(
    items: &mut [T],
    work: impl Fn(&mut [T]) -> R + Sync,
    is_worth_it: bool,
) -> Vec<R> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, |it| it.get().min(8)));
    if !is_worth_it || items.len() < 2 || *THREADS == 1 {
        return vec![work(items)];
    }
    let mut parts = items.chunks_mut(items.len().div_ceil(*THREADS));
    std::thread::scope(|scope| {
        let (first, work) = (parts.next(), &work);
        let others = Vec::from_iter(parts.map(|part| scope.spawn(move || work(part))));
        let others = others
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        first.map(work).into_iter().chain(others).collect()
    })
}

/// Takes a lock even if a thread has panicked while holding it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
