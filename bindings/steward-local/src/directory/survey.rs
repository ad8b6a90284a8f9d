//! Paths in a directory, for tools that reach it by themselves.

use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

use super::git::Ignores;
use super::job::Verb;
use super::place::{inode, judged};
use super::{Directory, Root};
use crate::Local;
use crate::guard::real;
use crate::local::on_card;

/// Where a path in a [`Directory`] leads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// Each name that it has on its way, below the directory and as grants see it. The first is as
    /// it was typed, and the last is the real one.
    pub names: Vec<String>,
    /// The real path below the directory.
    pub real: PathBuf,
    /// Why no grant reaches it, as words to put after its name.
    pub barred: Option<&'static str>,
}

impl Directory {
    /// Where it is, with links resolved.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Follows every link in a relative path without `..`, for a tool that `changes` it or not, and
    /// that reaches all `below` it or not. This blocks.
    pub fn survey(&self, path: &Path, changes: bool, below: bool) -> Survey {
        let located = self.0.locate(path, true);
        let real = located.names.last().cloned().unwrap_or_default();
        let barred = located.astray.or_else(|| self.0.bar_to_tools(&real, changes, below));
        Survey {
            names: located.names.iter().map(|it| judged(it.as_os_str())).collect(),
            real,
            barred,
        }
    }

    /// The entries at any depth below a place, as grants see them. `None` if they cannot be listed
    /// or are too many. This blocks.
    pub fn entries_below(&self, place: &Survey) -> Option<Vec<String>> {
        let path = if place.real.as_os_str().is_empty() { Path::new(".") } else { &place.real };
        Some(self.0.tree(path)?.iter().map(|(entry, _)| judged(entry.as_os_str())).collect())
    }
}

impl Root {
    /// A tool may write in place, and so through a hard link, which the directory itself never does.
    fn bar_to_tools(&self, path: &Path, changes: bool, below: bool) -> Option<&'static str> {
        let guard = self.local.guard();
        let kept = if changes { &guard.frozen } else { &guard.sealed };
        self.bar(path, if changes { Verb::Write } else { Verb::Read }).or_else(|| {
            if below && guard.sealed.lie_within(&self.path.join(path)) {
                return Some("holds a store, and no grant reaches that");
            }
            let found = self.dir.symlink_metadata(path).ok()?;
            let aliased =
                found.is_file() && found.nlink() > 1 && kept.hard_linked().contains(&inode(&found));
            aliased.then_some("is a hard link to a file of the host's own")
        })
    }
}

impl Local {
    /// Where a path that is written on a card is.
    pub fn path_of(&self, written: &str) -> PathBuf {
        on_card(self.base(), written)
    }

    /// Whether Git tracks that path or anything in it, so that it is no place for a `cache`. This blocks.
    pub fn is_tracked(&self, written: &str) -> bool {
        let (path, guard) = (real(&self.path_of(written)), self.guard());
        path.parent().and_then(|it| Ignores::around(it, &guard)).is_some_and(|it| it.tracks(&path))
    }
}
