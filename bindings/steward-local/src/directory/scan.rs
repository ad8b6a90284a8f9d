//! Finding the state of everything in some part of the directory.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use steward_core::Versions;

use super::Root;
use super::drafts::is_draft;
use super::git::Ignores;
use super::place::resource;
use super::state::State;
use crate::guard::Guard;

/// The most entries and levels that one scan takes in.
const MAX_ENTRIES: usize = 500_000;
const MAX_DEPTH: usize = 200;

/// Some real places, each with all that is below it.
#[derive(Clone)]
pub(super) struct Scope {
    pub places: Vec<PathBuf>,
    /// Whether it leaves out what Git ignores, and has a repository's refs in place of its `.git`.
    pub as_git: bool,
}

impl Scope {
    /// The whole directory, as Git sees it.
    pub fn work_tree() -> Self {
        Self { places: vec![PathBuf::new()], as_git: true }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.places.iter().any(|place| path.starts_with(place))
    }

    fn lies_below(&self, folder: &Path) -> bool {
        self.places.iter().any(|place| place.starts_with(folder))
    }
}

/// What is in a scope, and the folders on the way to it. The host's own files are left out.
#[derive(Default)]
pub(super) struct Scan {
    pub entries: BTreeMap<PathBuf, State>,
    /// The sizes of the files among them.
    pub sizes: Vec<(u64, PathBuf)>,
    /// The places that were passed over, with all below them.
    pub skipped: HashSet<PathBuf>,
    /// The versions of the repositories that it is in or holds.
    pub git: Versions,
}

struct Walk<'a> {
    root: &'a Root,
    guard: &'a Guard,
    scope: &'a Scope,
    scan: Scan,
}

impl Root {
    /// Fails if there is more than can be taken in.
    pub(super) fn scan(&self, scope: &Scope) -> Result<Scan, String> {
        let guard = self.local.guard();
        let mut walk = Walk { root: self, guard: &guard, scope, scan: Scan::default() };
        if !scope.places.is_empty() {
            let ignores = scope.as_git.then(|| Ignores::around(&self.path, &guard)).flatten();
            ignores.iter().for_each(|it| walk.take_in(it, Path::new("")));
            walk.folder(&self.dir, Path::new(""), ignores.as_ref())?;
        }
        Ok(walk.scan)
    }
}

impl<'a> Walk<'a> {
    fn take_in(&mut self, ignores: &Ignores, top: &Path) {
        let git = top.join(".git");
        if self.scope.covers(&git) || self.scope.lies_below(&git) {
            let name = resource(&self.root.id, top);
            self.scan.git.extend(ignores.repository.iter().flat_map(|it| it.versions(&name)));
        }
    }

    fn folder(
        &mut self,
        dir: &Dir,
        at: &Path,
        ignores: Option<&Ignores<'a>>,
    ) -> Result<(), String> {
        let (root, scope) = (self.root, self.scope);
        let unlisted = |error: std::io::Error| {
            format!("cannot list {}: {}", resource(&root.id, at), crate::error::cause(error))
        };
        let entries = match dir.entries() {
            Err(error) if is_closed(&error) => {
                self.scan.skipped.insert(at.to_owned());
                return Ok(());
            }
            entries => entries.map_err(unlisted)?,
        };
        let (whole, holds_store) =
            (scope.covers(at), self.guard.sealed.lie_within(&root.path.join(at)));
        for entry in entries {
            let name = entry.map_err(unlisted)?.file_name();
            let path = at.join(&name);
            if !whole && !scope.lies_below(&path) {
                continue;
            }
            let (absolute, Ok(found)) = (root.path.join(&path), dir.symlink_metadata(&name)) else {
                self.scan.skipped.insert(path);
                continue;
            };
            if is_draft(&name)
                || (holds_store && self.guard.sealed.cover(&absolute))
                || ignores.is_some_and(|it| name == ".git" || it.ignores(&absolute, found.is_dir()))
            {
                self.scan.skipped.insert(path);
                continue;
            }
            if self.scan.entries.len() >= MAX_ENTRIES || path.iter().count() > MAX_DEPTH {
                return Err(format!(
                    "{} has over {MAX_ENTRIES} entries or {MAX_DEPTH} levels to keep track of",
                    root.id
                ));
            }
            self.scan.entries.insert(path.clone(), root.state_of(dir, &name, &found));
            if found.is_file() {
                self.scan.sizes.push((found.len(), path));
            } else if found.is_dir() {
                let inner = match dir.open_dir_nofollow(&name) {
                    Err(error) if is_closed(&error) => {
                        self.scan.skipped.insert(path);
                        continue;
                    }
                    inner => inner.map_err(unlisted)?,
                };
                let nested = scope.as_git.then(|| Ignores::at(&absolute, self.guard)).flatten();
                nested.iter().for_each(|it| self.take_in(it, &path));
                let ignores = nested.or_else(|| ignores.map(|it| it.enter(&absolute)));
                self.folder(&inner, &path, ignores.as_ref())?;
            }
        }
        Ok(())
    }
}

/// Whether a folder has gone, or is closed to this user and so to its programs too.
fn is_closed(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::PermissionDenied)
}
