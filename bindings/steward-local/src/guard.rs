//! The places that no grant reaches.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// What the host keeps from participants and their programs.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    /// Neither read nor changed: the stores.
    pub sealed: Places,
    /// Never changed: run files, and the files that cards' commands name.
    pub frozen: Places,
    /// Reached only through the gate.
    pub managed: Places,
}

/// A file's device and inode, which all its hard links share.
pub(crate) type Inode = (u64, u64);

impl Guard {
    pub fn seal(&mut self, path: &Path) {
        self.sealed.insert(real(path));
        self.freeze(path);
    }

    pub fn freeze(&mut self, path: &Path) {
        self.frozen.insert(real(path));
        // To replace a link on the way to a file is to replace the file.
        for link in path.ancestors().filter(|step| step.is_symlink()) {
            if let Some((parent, name)) = link.parent().zip(link.file_name()) {
                self.frozen.insert(real(parent).join(name));
            }
        }
    }

    /// Whether changing this place, or all that is below it, would change a protected one.
    pub fn forbids_changing(&self, path: &Path) -> bool {
        self.frozen.cover(path) || self.frozen.lie_within(path)
    }
}

/// A set of real, absolute paths.
///
/// They are compared without regard to letter case or Unicode form, as some file systems do.
#[derive(Clone, Default)]
pub(crate) struct Places(BTreeMap<PathBuf, PathBuf>);

impl Places {
    pub fn insert(&mut self, path: PathBuf) {
        self.0.insert(folded(&path), path);
    }

    /// Whether `path` is one of these places, or below one.
    pub fn cover(&self, path: &Path) -> bool {
        !self.0.is_empty() && folded(path).ancestors().any(|step| self.0.contains_key(step))
    }

    /// Whether one of these places is `path`, or below it.
    pub fn lie_within(&self, path: &Path) -> bool {
        self.within(path).next().is_some()
    }

    /// Those of these places that are `path` or below it.
    pub fn within<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a PathBuf> + use<'a> {
        let path = folded(path);
        let from = self.0.range(path.clone()..);
        from.take_while(move |(place, _)| place.starts_with(&path)).map(|(_, real)| real)
    }

    /// The files in these places that have another name somewhere.
    pub fn hard_linked(&self) -> HashSet<Inode> {
        // The scratch area can be large, and holds only what programs have made.
        let places = self.0.values().filter(|place| *place != crate::process::Scratch::area());
        let (mut linked, mut open) = (HashSet::new(), Vec::from_iter(places.cloned()));
        while let Some(path) = open.pop() {
            match path.symlink_metadata() {
                Ok(it) if it.is_dir() => open.extend(entries(&path)),
                Ok(it) if it.nlink() > 1 => drop(linked.insert((it.dev(), it.ino()))),
                Ok(_) | Err(_) => {}
            }
        }
        linked
    }
}

impl FromIterator<PathBuf> for Places {
    fn from_iter<T: IntoIterator<Item = PathBuf>>(paths: T) -> Self {
        Self(paths.into_iter().map(|path| (folded(&path), path)).collect())
    }
}

fn folded(path: &Path) -> PathBuf {
    match path.to_string_lossy() {
        text if text.is_ascii() => text.to_ascii_lowercase().into(),
        text => text.nfc().flat_map(char::to_lowercase).collect::<String>().into(),
    }
}

/// What can be listed of a folder.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// An absolute path with its links resolved, as far as it exists yet.
pub(crate) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut parts = path.components();
        match (parts.next_back(), parts.as_path()) {
            (Some(Component::Normal(name)), parent) => real(parent).join(name),
            (Some(Component::ParentDir), below) => {
                let mut path = real(below);
                path.pop();
                path
            }
            _ => path.to_owned(),
        }
    })
}
