//! Deleting and moving, which reach all that is below a folder.

use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use serde_json::Value;
use steward_core::ActError;

use super::Root;
use super::place::sync;
use super::route::Route;

/// Past this many entries or levels, a folder is judged as one that cannot be listed.
const MAX_ENTRIES: usize = 2_000;
const MAX_DEPTH: usize = 64;

/// The paths below a folder, each after its parent, and whether each is a folder.
pub(super) type Tree = Vec<(PathBuf, bool)>;

impl Root {
    /// What is below a real place: nothing, unless it is a folder. `None` if there is no telling.
    pub(super) fn tree(&self, path: &Path) -> Option<Tree> {
        let mut tree = Tree::new();
        if self.dir.symlink_metadata(path).is_ok_and(|it| it.is_dir()) {
            walk(&self.folder(path).ok()?, Path::new(""), &mut tree)?;
        }
        tree.sort_unstable();
        Some(tree)
    }

    /// Removes the entries that were judged and no others: one that came since keeps its folder.
    pub(super) fn delete(&self, route: &Route) -> Result<Value, ActError> {
        let (dir, name) = self.parent(&route.path).map_err(|it| route.failed(it))?;
        let is_folder = dir.symlink_metadata(name).map_err(|it| route.failed(it))?.is_dir();
        let remove = |path: &Path, is_folder| {
            let (dir, name) = self.parent(path)?;
            if is_folder { dir.remove_dir(name) } else { dir.remove_file(name) }
        };
        match &route.tree {
            None => dir.remove_dir_all(name).map_err(|error| route.unsure(error))?,
            Some(tree) => {
                let below = tree.iter().rev().map(|(path, kind)| (route.path.join(path), *kind));
                let all = below.chain([(route.path.clone(), is_folder)]);
                for (gone, (path, is_folder)) in all.enumerate() {
                    remove(&path, is_folder).map_err(|it| {
                        if gone == 0 { route.failed(it) } else { route.unsure(it) }
                    })?;
                }
            }
        }
        sync(&dir).map(|()| Value::Null).map_err(|error| route.unsure(error))
    }

    pub(super) fn rename(&self, route: &Route) -> Result<Value, ActError> {
        let moved = || {
            let (from, old) = self.parent(&route.path)?;
            from.symlink_metadata(old)?;
            if route.target.starts_with(&route.path) {
                return Err(io::Error::other("it cannot be moved into itself"));
            }
            let (to, new) = self.made_parent(&route.target)?;
            from.rename(old, &to, new).map(|()| [to, from])
        };
        let folders = moved().map_err(|error| route.failed(error))?;
        folders.iter().try_for_each(sync).map(|()| Value::Null).map_err(|error| route.unsure(error))
    }
}

fn walk(dir: &Dir, at: &Path, tree: &mut Tree) -> Option<()> {
    for entry in dir.entries().ok()? {
        let name = entry.ok()?.file_name();
        let (path, is_folder) = (at.join(&name), dir.symlink_metadata(&name).ok()?.is_dir());
        if tree.len() >= MAX_ENTRIES || path.iter().count() > MAX_DEPTH {
            return None;
        }
        if is_folder {
            walk(&dir.open_dir_nofollow(&name).ok()?, &path, tree)?;
        }
        tree.push((path, is_folder));
    }
    Some(())
}
