//! What a Git repository holds and ignores, read from its files.
//!
//! The host never runs Git for this, since a repository's settings can make it run any program.

mod ignores;
mod index;
mod settings;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use steward_core::Versions;

pub(super) use self::ignores::Ignores;
use self::index::Index;
pub(crate) use self::settings::git_settings;
pub(super) use self::settings::*;
use super::state::{version_of, version_of_all};
use crate::guard::{Guard, entries, real};

/// The largest of Git's own files that is read.
const MAX_FILE: u64 = 256 << 20;
/// More refs than this have one version among them.
const MAX_REFS: usize = 1_000;

pub(super) struct Repository<'a> {
    guard: &'a Guard,
    /// The top of its work tree.
    top: PathBuf,
    /// The folder with this work tree's `HEAD`, and the one that all its work trees share.
    own: PathBuf,
    common: PathBuf,
    /// `None` if it is not understood. Any file may then be tracked, so none counts as ignored.
    index: OnceCell<Option<Index>>,
}

impl<'a> Repository<'a> {
    /// The repository whose work tree starts at this folder.
    pub fn at(top: &Path, guard: &'a Guard) -> Option<Self> {
        let pointer = |file: &Path, prefix: &str| {
            let text = String::from_utf8(read(file, guard)?).ok()?;
            Some(real(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
        };
        let git = top.join(".git");
        let own = if git.is_dir() { git } else { pointer(&git, "gitdir:")? };
        read(&own.join("HEAD"), guard)?;
        let common = pointer(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { guard, top: top.to_owned(), own, common, index: OnceCell::new() })
    }

    /// The folder that holds its objects and settings. A `.git` file can name any repository, so one
    /// that lies outside `within` has to name this work tree in turn.
    pub fn folder(&self, within: &Path) -> Option<&Path> {
        let text = |file: &str| String::from_utf8(read(&self.own.join(file), self.guard)?).ok();
        let leads_to = |path: &str, place: &Path| real(&self.own.join(path.trim())) == place;
        let is_linked = || text("gitdir").is_some_and(|it| leads_to(&it, &self.top.join(".git")));
        let is_module = || {
            let config = text("config").unwrap_or_default();
            let mut named = config.lines().filter_map(|it| it.trim().strip_prefix("worktree ="));
            named.any(|it| leads_to(it, &self.top))
        };
        let is_inside = real(&self.common).starts_with(within);
        (is_inside || (self.own.starts_with(&self.common) && (is_linked() || is_module())))
            .then_some(&self.common)
    }

    fn index(&self) -> Option<&Index> {
        self.index.get_or_init(|| self.read_index()).as_ref()
    }

    fn read_index(&self) -> Option<Index> {
        let config = read(&self.common.join("config"), self.guard).unwrap_or_default();
        let config = String::from_utf8_lossy(&config).to_lowercase();
        let long = config.lines().any(|it| it.contains("objectformat") && it.contains("sha256"));
        // A split index keeps most of its entries in a second file.
        let is_part = |path: &PathBuf| {
            let name = path.file_name().and_then(|it| it.to_str());
            name.is_some_and(|it| it == "index" || it.starts_with("sharedindex."))
        };
        let (mut parts, mut index) =
            (Vec::from_iter(entries(&self.own).filter(is_part)), Index::default());
        parts.sort_unstable();
        for part in parts {
            index.add(&read(&part, self.guard)?, if long { 32 } else { 20 })?;
        }
        Some(index)
    }

    /// The versions of all that decides what Git would commit or push, and where to. Their names
    /// are no resources, and speak of the repository as `name`.
    pub fn versions(&self, name: &str) -> Versions {
        let mut found = self.refs();
        if found.len() > MAX_REFS {
            let all = version_of_all(found.iter().flat_map(|(name, id)| [name, id]));
            found = [("refs".to_owned(), all)].into();
        }
        let of_files = |files: &[PathBuf]| {
            let file = |it: &PathBuf| {
                let name = it.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
                [name, read(it, self.guard).unwrap_or_default()]
            };
            version_of_all(files.iter().flat_map(file))
        };
        let (own, common) = (&self.own, &self.common);
        let mut hooks = Vec::from_iter(entries(&common.join("hooks")));
        hooks.sort_unstable();
        let staged = self.index().map(|index| version_of(index.staged().as_bytes()));
        let parts = [
            ("HEAD", of_files(&[own.join("HEAD")])),
            ("reftable", of_files(&[own, common].map(|it| it.join("reftable/tables.list")))),
            ("config", of_files(&[common.join("config"), own.join("config.worktree")])),
            ("hooks", of_files(&hooks)),
            ("index", staged.unwrap_or_else(|| of_files(&[own.join("index")]))),
        ];
        found.extend(parts.map(|(part, version)| (part.to_owned(), version)));
        found.into_iter().map(|(part, it)| (format!("Git's {part} in {name}"), it)).collect()
    }

    /// Each ref, with a version that is the same whether or not it is packed.
    fn refs(&self) -> BTreeMap<String, String> {
        let packed = read(&self.common.join("packed-refs"), self.guard).unwrap_or_default();
        let packed = String::from_utf8_lossy(&packed);
        let packed = packed.lines().filter(|it| !it.starts_with('#'));
        let packed = packed.filter_map(|line| line.split_once(' '));
        let mut refs: BTreeMap<_, _> =
            packed.map(|(id, name)| (name.to_owned(), version_of(id.as_bytes()))).collect();
        let mut folders = vec![&self.common, &self.own];
        folders.dedup();
        for folder in folders {
            let mut open = vec![folder.join("refs")];
            while let Some(path) = open.pop() {
                if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    open.extend(entries(&path));
                } else if let Some((id, name)) =
                    read(&path, self.guard).zip(path.strip_prefix(folder).ok())
                {
                    refs.insert(name.display().to_string(), version_of(id.trim_ascii()));
                }
            }
        }
        refs
    }
}

/// The folder with the objects and settings of the repository whose work tree starts at `top`.
pub(crate) fn git_folder(top: &Path, guard: &Guard) -> Option<PathBuf> {
    Repository::at(top, guard)?.folder(top).map(Path::to_owned)
}

/// Git replaces its index and never writes to it, so the file keeps what is staged now.
#[cfg(target_os = "linux")]
pub(super) fn open_index(top: &Path, guard: &Guard) -> Option<std::fs::File> {
    std::fs::File::open(
        Some(Repository::at(top, guard)?.own.join("index")).filter(|it| it.is_file())?,
    )
    .ok()
}

/// A version of an index file that a mere refresh does not change.
pub(super) fn staged_version(file: &[u8]) -> Option<String> {
    [20, 32].into_iter().find_map(|id_size| {
        let mut index = Index::default();
        index
            .add(file, id_size)
            .map(|()| format!("staged {}", version_of(index.staged().as_bytes())))
    })
}

/// An ordinary file that is not the host's own.
fn read(path: &Path, guard: &Guard) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE)?;
    let path = Some(real(path)).filter(|it| !guard.sealed.cover(it))?;
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
    let file = std::fs::File::options().read(true).custom_flags(flags).open(path).ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE).read_to_end(&mut bytes).ok().map(|_| bytes)
}
