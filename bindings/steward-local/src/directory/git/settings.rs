//! The parts of a repository that can make Git run a program.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::guard::entries;

/// Hooks, settings, and the files that say where other settings are.
const SETTINGS: [&str; 6] =
    ["hooks", "config", "config.worktree", "commondir", "gitdir", "alternates"];

/// The keys that `git init` and `git clone` write.
#[cfg(target_os = "linux")]
const USUAL: &str = "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks \
    precomposeunicode objectformat refstorage url fetch tagopt remote merge";

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// The `.git` that a path is, or lies in.
pub(in crate::directory) fn git_part(path: &Path) -> Option<&Path> {
    path.ancestors()
        .filter(|it| it.file_name().is_some_and(|name| is_among(name, &[".git"])))
        .last()
}

/// Whether a path in a `.git` folder is a hook or a setting.
pub(in crate::directory) fn is_setting(path: &Path) -> bool {
    let Some(rest) = git_part(path).and_then(|git| path.strip_prefix(git).ok()) else {
        return false;
    };
    let is_ref = rest.iter().next().is_some_and(|first| is_among(first, &["refs", "logs"]));
    !is_ref && rest.iter().any(|name| is_among(name, &SETTINGS))
}

pub(in crate::directory) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && git_part(path).is_some()
}

/// Whether a setting is one that any new repository has, and that runs nothing.
#[cfg(target_os = "linux")]
pub(in crate::directory) fn is_usual(
    path: &Path,
    content: impl FnOnce() -> Option<String>,
) -> bool {
    let is_plain = |line: &str| match line.trim().split_once(" = ") {
        Some((key, value)) => {
            USUAL.split_whitespace().any(|it| key.eq_ignore_ascii_case(it)) && !value.contains("::")
        }
        None => {
            ["[core]", "[extensions]"].contains(&line)
                || (["[remote \"", "[branch \""].iter().any(|it| line.starts_with(it))
                    && line.find(']') == Some(line.len() - 1))
        }
    };
    path.extension().is_some_and(|it| it == "sample")
        || (path.ends_with("config") && content().is_some_and(|it| it.lines().all(is_plain)))
}

/// The hooks and settings in a repository's folder, with those of its submodules and work trees.
pub(crate) fn git_settings(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut open) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = open.pop() {
        for path in entries(&folder) {
            match path.file_name().unwrap_or_default() {
                name if is_among(name, &SETTINGS) => found.push(path),
                name if is_among(name, &["objects", "refs", "logs", "lfs"])
                    || path.is_symlink() => {}
                _ => open.push(path),
            }
        }
    }
    found
}
