//! The files that a program sees.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// The most links that one path may pass, as in Linux.
const MAX_LINKS: usize = 40;

/// What is at one place in a [`Layout`], and below it unless a deeper entry says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub enum Mount {
    /// This real path of the host, which cannot be changed. If it is missing, so is the place.
    ReadOnly(PathBuf),
    /// The same, with changes going straight to the host.
    Writable(PathBuf),
    /// A copy-on-write view.
    Overlay(Overlay),
    /// An empty folder in memory that takes this many bytes.
    Temporary(u64),
    /// A folder that holds only the deeper entries, or a file that cannot be opened.
    Hidden,
    /// A symbolic link.
    Link(PathBuf),
    /// A file with this text, which cannot be changed.
    Text(String),
    /// The program's own processes.
    Processes,
    /// The program's own terminals.
    Terminals,
}

/// The folders of an overlay mount. It keeps its marks in `user.overlay.*` attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// The layers that are read, the topmost first.
    pub lower: Vec<PathBuf>,
    /// The layer that takes the changes. It is never synced.
    pub upper: PathBuf,
    /// An empty folder on the file system of `upper`.
    pub work: PathBuf,
}

/// A root folder that holds nothing but these entries and the folders on the way to them.
#[derive(Clone, Debug, Default)]
pub struct Layout(pub(crate) BTreeMap<PathBuf, Mount>);

impl Layout {
    /// The usual `/proc` and `/dev`, and temporary folders that each take this many bytes.
    pub fn new(temporary: u64) -> Self {
        let mut layout = Self::default();
        for name in ["full", "null", "random", "tty", "urandom", "zero"] {
            layout.put(format!("/dev/{name}"), Mount::ReadOnly(format!("/dev/{name}").into()));
        }
        for (name, descriptor) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")]
        {
            let target = format!("/proc/self/fd{descriptor}");
            layout.put(format!("/dev/{name}"), Mount::Link(target.into()));
        }
        layout.put("/dev/ptmx", Mount::Link("pts/ptmx".into()));
        layout.put("/dev/pts", Mount::Terminals);
        layout.put("/proc", Mount::Processes);
        for path in ["/dev/shm", "/tmp", "/var/tmp"] {
            layout.put(path, Mount::Temporary(temporary));
        }
        layout
    }

    /// Puts an entry at an absolute path that passes no link, in place of any other.
    pub fn put(&mut self, path: impl Into<PathBuf>, mount: Mount) {
        self.0.insert(path.into(), mount);
    }

    /// The entry that decides what is at a path, and where that entry is.
    pub fn around(&self, path: &Path) -> Option<(&Path, &Mount)> {
        let found = path.ancestors().find_map(|place| self.0.get_key_value(place));
        found.map(|(place, mount)| (place.as_path(), mount))
    }

    /// Adds the host's links on the way to a path, so that it leads where it does there.
    pub fn follow(&mut self, path: &Path) {
        let (mut here, mut ahead) = (PathBuf::new(), path.to_owned());
        for _ in 0..MAX_LINKS {
            let mut parts = ahead.components();
            let target = parts.by_ref().find_map(|part| {
                match part {
                    Component::ParentDir => drop(here.pop()),
                    part => here.push(part),
                }
                here.read_link().ok()
            });
            let Some(target) = target else { return };
            self.0.entry(here.clone()).or_insert_with(|| Mount::Link(target.clone()));
            here.pop();
            ahead = target.join(parts.as_path());
        }
    }

    /// A file that is written beside a host's folder in `/tmp` would seem to reach the host. So the
    /// folders on the way to one cannot be changed.
    pub(crate) fn seal_ways(&mut self) {
        let top = |path: &PathBuf| {
            let (place, mount) = self.around(path.parent()?)?;
            let first = place.join(path.strip_prefix(place).ok()?.iter().next()?);
            (matches!(mount, Mount::Temporary(_)) && first != *path).then_some(first)
        };
        let tops: Vec<_> = self.0.keys().filter_map(top).collect();
        self.0.extend(tops.into_iter().map(|top| (top, Mount::Hidden)));
    }
}
