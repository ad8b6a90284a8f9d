//! What Git ignores.

use std::path::Path;
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Repository, read};
use crate::guard::Guard;

/// What Git ignores in one folder.
#[derive(Clone)]
pub(in crate::directory) struct Ignores<'a> {
    guard: &'a Guard,
    pub repository: Option<Rc<Repository<'a>>>,
    /// The weakest comes first.
    patterns: Vec<Rc<Gitignore>>,
    /// Whether a pattern matches the folder itself, so that only what is tracked counts.
    all: bool,
}

impl<'a> Ignores<'a> {
    /// For the top of a work tree.
    pub fn at(top: &Path, guard: &'a Guard) -> Option<Self> {
        let repository = Repository::at(top, guard)?;
        let excludes = read(&repository.common.join("info/exclude"), guard);
        let patterns = Vec::from_iter(excludes.and_then(|file| patterns(top, &file)));
        let ignores = Self { guard, repository: Some(repository.into()), patterns, all: false };
        Some(ignores.with_file_in(top))
    }

    /// For a folder that may lie deep in a work tree. One that Git ignores is in no repository.
    pub fn around(folder: &Path, guard: &'a Guard) -> Option<Self> {
        let Some(own) = Self::at(folder, guard) else {
            let above = Self::around(folder.parent()?, guard)?;
            return (!above.ignores(folder, true)).then(|| above.enter(folder));
        };
        Some(own)
    }

    /// The same with the user's `global` patterns, and with `.gitignore` read even without a repository.
    #[cfg(target_os = "linux")]
    pub fn of_user(folder: &Path, guard: &'a Guard, global: &str) -> Self {
        let bare = || {
            Self { guard, repository: None, patterns: Vec::new(), all: false }.with_file_in(folder)
        };
        let mut ignores = Self::around(folder, guard).unwrap_or_else(bare);
        ignores.patterns.splice(..0, patterns(folder, global.as_bytes()));
        ignores
    }

    pub fn enter(&self, folder: &Path) -> Self {
        Self { all: self.matches(folder, true), ..self.clone() }.with_file_in(folder)
    }

    /// Adds the patterns in a folder's `.gitignore`, which Git does not read through a link.
    fn with_file_in(mut self, folder: &Path) -> Self {
        let file = Some(folder.join(".gitignore"));
        let file = file.filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()));
        self.patterns.extend(file.and_then(|it| patterns(folder, &read(&it, self.guard)?)));
        self
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.patterns.iter().rev().map(|it| it.matched(path, is_folder));
        self.all || verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.matches(path, is_folder) && !self.tracks(path)
    }

    /// Whether a path is tracked or holds what is, so that no pattern makes Git ignore it.
    pub fn tracks(&self, path: &Path) -> bool {
        self.repository.as_ref().is_some_and(|repository| {
            let known = repository.index().zip(path.strip_prefix(&repository.top).ok());
            known.is_none_or(|(index, path)| index.holds(path.as_os_str().as_encoded_bytes()))
        })
    }
}

fn patterns(folder: &Path, file: &[u8]) -> Option<Rc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(file).trim_start_matches('\u{feff}').lines() {
        // To the matcher, `{a,b}` is a choice; to Git it is just those characters. As in Git, a
        // line that is no pattern matches nothing.
        builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}")).ok();
    }
    builder.build().ok().map(Rc::new)
}
