//! Starting a command on a copy-on-write view of the directory.
//!
//! From the top, the view's layers are: the command's own changes, the masks, its order's by-products,
//! and the real directory.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use steward_core::ActError;
use steward_sandbox::{Mount, Overlay, Renames};

use super::masks::Attributes;
use super::outside::Opened;
use super::private::Private;
use super::session::Session;
use crate::directory::Root;
use crate::directory::exec::{Command, Withheld};
use crate::directory::git::{git_folder, git_part, open_index};
use crate::directory::route::Route;
use crate::error::cause;
use crate::guard::{Guard, real};
use crate::process::{self, Access, Child, GitUser, Launch, Scratch};

pub(super) struct View {
    /// The directory's own path.
    pub root: PathBuf,
    /// The command's working folder, below that.
    pub folder: PathBuf,
    pub program: String,
    pub withheld: Withheld,
    pub private: Private,
    /// The topmost layer, and that of a linked repository that the command may change.
    pub upper: PathBuf,
    pub linked_upper: Option<PathBuf>,
    pub started: SystemTime,
    /// How the directory itself was shown.
    pub top: Attributes,
    /// Git's index as it was at the start, if the command may change that.
    pub index: Option<File>,
    pub renames: Arc<Mutex<Renames>>,
    /// Notes on the order's services.
    pub notes: Vec<String>,
    _layers: (Scratch, Arc<Scratch>),
}

impl Root {
    /// The repository of a linked work tree or a submodule.
    pub(super) fn linked(&self) -> Option<&Self> {
        let open = || {
            let folder = git_folder(&self.path, &self.local.guard())
                .filter(|it| !it.starts_with(&self.path))?;
            Self::new(format!("{}/.git", self.id), folder, self.local.clone(), self.terms.clone())
                .ok()
        };
        self.linked.get_or_init(|| open().map(Box::new)).as_deref()
    }

    /// Where a changed path really is. What is below a `.git` file lies in the repository that it names.
    pub(in crate::directory) fn holder<'a>(&self, path: &'a Path) -> (&Self, &'a Path) {
        let below = path.strip_prefix(".git").ok().filter(|it| !it.as_os_str().is_empty());
        below.and_then(|below| Some((self.linked()?, below))).unwrap_or((self, path))
    }

    pub(super) fn start_in_view(
        &self,
        route: &Route,
        command: &Command,
        session: &Arc<Session>,
        opened: Opened,
    ) -> Result<(Child, View), ActError> {
        let guard = self.local.guard();
        let mut access = Access::new(&guard);
        opened.readable.iter().for_each(|path| access.named(path));
        opened.writable.iter().for_each(|path| access.writable(path));
        let listed = self.listed(&self.terms.writable);
        // A command may count on a `writable` folder being there.
        let folders =
            listed.inside.iter().filter(|it| it.extension().is_none() && git_part(it).is_none());
        folders.chain(&self.cache.inside).for_each(|it| access.prepare_folder(&self.path.join(it)));

        let built = self.view(route, command, session, &guard, listed.covers(".git".as_ref()));
        let (view, mounts) = built.map_err(|it| {
            ActError::Failed(format!("cannot make a view of {}: {}", self.id, cause(it)))
        })?;
        let home = session.folder.folder("home").map_err(|it| ActError::Failed(cause(it)))?;
        let measured = [view.upper.clone(), home.clone()]
            .into_iter()
            .chain(view.linked_upper.clone())
            .collect();
        let sandbox = process::View {
            network: &session.network,
            connections: opened.connections,
            renames: view.renames.clone(),
            kept: opened.kept,
            mounts,
            home,
            caches: &self.cache.outside,
            measured,
        };
        // A stand-in for a tracked file has only its size and time in common with that.
        let lenient = (!view.withheld.tainted.is_empty()).then(|| {
            let settings = format!(
                "{}[core]\ncheckStat = minimal\ntrustCtime = false\n",
                self.git_user().settings
            );
            GitUser { settings, ..self.git_user().clone() }
        });
        let child = self.launch(route, command, access, |launch| {
            let launch = Launch { git: lenient.as_ref().or(launch.git), ..launch };
            launch.start_in(Some(sandbox), |it| command.secret(self, it))
        })?;
        Ok((child, view))
    }

    fn view(
        &self,
        route: &Route,
        command: &Command,
        session: &Arc<Session>,
        guard: &Guard,
        git_is_writable: bool,
    ) -> io::Result<(View, Vec<(PathBuf, Mount)>)> {
        self.recover();
        let withheld = self.withheld(&command.rules);
        let (own, masks) = (Scratch::new()?, self.masks(&command.rules, &withheld)?);
        let private = Private::open(self, session)?;
        let notes = session.refresh(self, &withheld);
        let overlay = |name: &str, real: &Path, mut lower: Vec<PathBuf>| {
            let (upper, work) = (own.folder(name)?, own.folder(&format!("{name}-work"))?);
            Attributes::shown_for(real)?.give_to(&upper)?;
            lower.push(real.to_owned());
            io::Result::Ok((
                upper.clone(),
                (real.to_owned(), Mount::Overlay(Overlay { lower, upper, work })),
            ))
        };
        let lower = [masks.path().join("tree")].into_iter().chain(private.layer());
        let (upper, mount) = overlay("tree", &self.path, lower.collect())?;
        let (mut mounts, mut linked_upper) = (vec![mount], None);

        // What is mounted directly has no masks, so what it must not show is covered instead.
        let (git, is_unreadable) =
            (Path::new(".git"), |it: &Path| withheld.unreadable.around(it).is_some());
        let mut direct = Vec::new();
        match self.linked().filter(|_| !is_unreadable(git)) {
            Some(linked) if git_is_writable => {
                let (upper, mount) = overlay("git", &linked.path, Vec::new())?;
                mounts.push(mount);
                linked_upper = Some(upper);
            }
            Some(linked) => {
                mounts.push((linked.path.clone(), Mount::ReadOnly(linked.path.clone())))
            }
            None if !git_is_writable && real(&self.path.join(git)).is_dir() => {
                direct.push((git, Mount::ReadOnly as fn(_) -> _))
            }
            None => {}
        }
        direct.extend(
            self.cache.inside.iter().map(|it| (it.as_path(), Mount::Writable as fn(_) -> _)),
        );
        for (place, mount) in direct.into_iter().filter(|(it, _)| !is_unreadable(it)) {
            let top = self.path.join(place);
            if guard.frozen.cover(&top) || real(&top) != top {
                continue;
            }
            let hidden = withheld
                .unreadable
                .places
                .iter()
                .map(|it| self.path.join(it))
                .filter(|it| it.starts_with(&top));
            let frozen =
                guard.frozen.within(&top).map(|it| (it.clone(), Mount::ReadOnly(it.clone())));
            let covers = Vec::from_iter(frozen.chain(hidden.map(|it| (it, Mount::Hidden))));
            // A mount point cannot be moved, so nothing can take a covered place out of its rule's reach.
            let ways = covers
                .iter()
                .flat_map(|(it, _)| it.ancestors().skip(1).take_while(|it| it.starts_with(&top)));
            mounts.extend(
                ways.chain([top.as_path()]).map(|it| (it.to_owned(), mount(it.to_owned()))),
            );
            mounts.extend(covers);
        }
        let stores = withheld.repositories().flat_map(|it| it.stores());
        mounts.extend(stores.map(|it| (it, Mount::Hidden)));
        let stores = self.linked().into_iter().flat_map(|it| guard.sealed.within(&it.path));
        mounts.extend(stores.map(|it| (it.clone(), Mount::Hidden)));

        let (root, folder, program) =
            (self.path.clone(), route.path.clone(), command.call.program.clone());
        let (top, renames) = (Attributes::of(&upper.metadata()?), Arc::default());
        let index = git_is_writable.then(|| open_index(&self.path, guard)).flatten();
        let (started, _layers) = (SystemTime::now(), (own, masks));
        Ok((
            View {
                root,
                folder,
                program,
                withheld,
                private,
                upper,
                linked_upper,
                started,
                top,
                index,
                renames,
                notes,
                _layers,
            },
            mounts,
        ))
    }
}
