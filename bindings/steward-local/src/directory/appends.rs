//! Finding out whether a command that ran in place has added to the end of a file, as it would again if it were rerun.

use std::path::{Path, PathBuf};

use super::Root;
use super::scan::{Scan, Scope};
use super::state::{State, version_of};

/// The files that a command can change, as they were before it ran.
pub(super) struct Ends {
    scope: Scope,
    scan: Scan,
    /// The names of the files that follow a `>>`. A new file shows no sign of how it was made.
    targets: Vec<String>,
}

impl Root {
    pub(super) fn ends(&self, scope: Scope, words: &str) -> Option<Ends> {
        let target = |rest: &str| Some(names(rest.split_whitespace().next()?).last()?.to_owned());
        let targets = words.split(">>").skip(1).filter_map(target).collect();
        Some(Ends { scan: self.scan(&scope).ok()?, scope, targets })
    }

    pub(super) fn has_appended(&self, Ends { scope, scan, targets }: &Ends) -> bool {
        let grown = |(size, path): &(u64, PathBuf)| {
            let longer = self.dir.symlink_metadata(path).is_ok_and(|found| found.len() > *size);
            let content = longer.then(|| self.content(path).ok()).flatten();
            let start = content.as_ref().and_then(|it| it.get(..usize::try_from(*size).ok()?));
            start.map(version_of) == scan.entries.get(path).map(State::version)
        };
        let is_new_target = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            !scan.entries.contains_key(path) && targets.iter().any(|it| name == it.as_str())
        };
        let now = || self.scan(scope).map(|it| it.sizes).unwrap_or_default();
        scan.sizes.iter().any(grown)
            || (!targets.is_empty() && now().iter().any(|(_, path)| is_new_target(path)))
    }
}

/// What could be the names of files in the words of a command.
fn names(words: &str) -> impl Iterator<Item = &str> {
    let apart = |it: char| it.is_whitespace() || "/\\'\"`;,=&|<>()[]{}".contains(it);
    words.split(apart).filter(|name| !name.is_empty())
}
