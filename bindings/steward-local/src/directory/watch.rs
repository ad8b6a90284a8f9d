//! Keeping track of what a program does in the directory: a command, or somebody else's tool.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use steward_core::policy::only_reads;
use steward_core::{ActError, Permit, Repeat, Resolution, Seen, Touch, Versions};

use super::appends::Ends;
use super::scan::Scope;
use super::state::version_of;
use super::undo::{Snapshot, Undo};
use super::{Directory, Root};

/// A tool's work in a [`Directory`], from [`Directory::watch`] until it is finished.
#[must_use = "finish it once the tool has run"]
pub struct Watch {
    directory: Directory,
    /// The versions of what it reads, from before it did.
    read: Versions,
    /// The files that it names, and that were as the order had seen them.
    current: Vec<(String, PathBuf)>,
    /// The folders that it may have to make.
    folders: Vec<PathBuf>,
    ends: Option<Ends>,
    before: Option<Snapshot>,
}

impl Directory {
    /// Call this just before a tool that works in the directory by itself carries out a permit.
    ///
    /// It gives the tool what the directory's own actions have: a change fails as a conflict if
    /// somebody else has changed a file since the order read it, and it can be
    /// [undone](steward_core::Runner::undo). A `git.*` action, an `exec`, and an action on the whole
    /// directory are treated as commands, which meet no conflict.
    ///
    /// # Errors
    ///
    /// If the tool must not run. Settle the permit with this error.
    pub async fn watch(&self, permit: &Permit) -> Result<Watch, ActError> {
        let (seen, touches) = (permit.seen().clone(), permit.touches().to_vec());
        if !seen.is_tracked() && !permit.may_be_undone() {
            return Ok(self.idle_watch());
        }
        if permit.idempotency_key().is_none() {
            let read = self.blocking(move |root| root.read_by(&touches)).await;
            return Ok(Watch { read: read.map_err(ActError::Failed)?, ..self.idle_watch() });
        }
        let (mut files, mut command, mut anywhere) = (BTreeSet::new(), false, false);
        for Touch { action, resource, unlisted } in touches {
            let Some(place) = self.0.place_of(&resource) else { continue };
            let (action, whole) = (action.to_ascii_lowercase(), place.as_os_str().is_empty());
            match () {
                () if only_reads(&action) => {}
                () if action == "exec" => anywhere = true,
                () if action.starts_with("git.") => command = true,
                () if whole => (command, anywhere) = (true, anywhere || unlisted),
                () => drop(files.insert(place.to_owned())),
            }
        }
        // A folder stands for its entries, which follow it.
        let mut places = Vec::from_iter(files);
        places.dedup_by(|entry, folder| entry.starts_with(folder));
        let files = Scope { places, as_git: false };

        let texts = permit.request().params.values().filter_map(Value::as_str);
        let texts = texts.filter(|_| seen.is_redo()).map(|it| version_of(it.as_bytes()));
        let (leaves, checked) = (Vec::from_iter(texts), files.clone());
        let check = move |root: &Root| root.ensure_unchanged(&seen, Some(&checked), &leaves);
        self.blocking(check).await.map_err(ActError::Failed)??;
        let written = if anywhere { Scope::work_tree() } else { files };
        let compared = if command { Scope::work_tree() } else { written.clone() };
        let watch = self.watch_within(permit, written, compared).await?;
        permit.lease().ensure_held().await.map(|()| watch)
    }

    /// The versions of what such a tool's call depends on, for
    /// [`Runner::versions`](steward_core::Runner::versions): the files that it touches and, unless
    /// it is local, Git's refs and the files that Git does not ignore.
    ///
    /// # Errors
    ///
    /// If there are too many files, or a folder cannot be listed.
    pub async fn versions_of(&self, resolution: &Resolution) -> Result<Versions, String> {
        let outward = !resolution.local && resolution.repeat != Repeat::ReadOnly;
        let touches = resolution.touches.clone();
        self.blocking(move |root| root.versions(&touches, outward)).await?
    }

    /// Watches a program that can change the files in `written` and no others. To undo it is to put
    /// `compared` back as it is now.
    pub(super) async fn watch_within(
        &self,
        permit: &Permit,
        written: Scope,
        compared: Scope,
    ) -> Result<Watch, ActError> {
        let (seen, mut watch) = (permit.seen().clone(), self.idle_watch());
        if seen.is_tracked() && !written.places.is_empty() {
            let words = words_of(permit.request().params.values());
            let look = move |root: &Root| {
                let folders = written.places.iter().flat_map(|it| root.missing_folders(it));
                let (current, folders) = (root.current(&seen, &written), folders.collect());
                (
                    current,
                    folders,
                    seen.tracks_appends().then(|| root.ends(written, &words)).flatten(),
                )
            };
            (watch.current, watch.folders, watch.ends) =
                self.blocking(look).await.map_err(ActError::Failed)?;
        }
        if !permit.may_be_undone() {
            return Ok(watch);
        }
        let so_far = match compared.places.is_empty() {
            true => Undo::default(),
            // Putting a whole tree back could lose what somebody else wrote meanwhile.
            false if compared.as_git && !permit.is_undone_on_restart() => Undo::impossible(
                "it ran in place, so its changes cannot be told from anybody else's",
            ),
            false => match self.blocking(move |root| root.snapshot(compared)).await.flatten() {
                Ok(snapshot) => {
                    watch.before = Some(snapshot);
                    Undo::impossible("it was cut short, so what it changed is not known")
                }
                Err(why) => Undo::impossible(why),
            },
        };
        so_far.keep(permit).await.map(|()| watch)
    }

    fn idle_watch(&self) -> Watch {
        let (read, current, folders) = Default::default();
        Watch { directory: self.clone(), read, current, folders, ends: None, before: None }
    }
}

impl Watch {
    /// Call this once the tool has run, whether or not it succeeded, and then settle the permit.
    pub async fn finish(self, permit: &Permit) {
        let (Self { directory, read, current, folders, ends, before }, seen) =
            (self, permit.seen().clone());
        read.into_iter().for_each(|(name, version)| seen.note(name, version));
        if current.is_empty() && folders.is_empty() && ends.is_none() && before.is_none() {
            return;
        }
        let look = directory.blocking(move |root| {
            if ends.is_some_and(|ends| root.has_appended(&ends)) {
                seen.note_appended();
            }
            for (name, place) in current {
                seen.note(name, root.state(&place).version());
            }
            root.note_folders(&seen, &folders);
            before.map(|before| root.plan_return(before).unwrap_or_else(Undo::impossible))
        });
        if let Ok(Some(undo)) = look.await {
            // If this fails, the record still says that its changes are not known.
            undo.keep(permit).await.ok();
        }
    }
}

/// The texts among a request's parameters, as one.
fn words_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let words = |value: &Value| match value {
        Value::Array(items) => words_of(items),
        value => format!("{} ", value.as_str().unwrap_or_default()),
    };
    values.into_iter().map(words).collect()
}

impl Root {
    fn read_by(&self, touches: &[Touch]) -> Versions {
        let read = touches.iter().filter(|it| !it.action.eq_ignore_ascii_case("list"));
        let version = |it: &Touch| {
            Some((it.resource.clone(), self.state(self.place_of(&it.resource)?).version()))
        };
        read.filter(|it| it.resource != self.id).filter_map(version).collect()
    }

    /// What the order has seen of the files that a tool names. Nothing shows who changes a file while
    /// a command runs in place, so after that the order has to read it again.
    fn current(&self, seen: &Seen, scope: &Scope) -> Vec<(String, PathBuf)> {
        let current =
            self.expected(seen).into_iter().filter(|(_, it)| !scope.as_git && scope.covers(it));
        current.map(|(name, place)| (name.to_owned(), place.to_owned())).collect()
    }
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Watch").field("directory", &self.directory).finish_non_exhaustive()
    }
}
