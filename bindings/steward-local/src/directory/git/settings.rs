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

/// Whether a file among the settings can get the `new` text in place of the `old`, since Git would
/// run nothing else for that. A repository can be made, and a branch can track another.
#[cfg(target_os = "linux")]
pub(in crate::directory) fn is_harmless(path: &Path, old: Option<&Path>, new: &Path) -> bool {
    let read = |file| lines_that_matter(&std::fs::read_to_string(file).ok()?);
    let is_usual = |(_, line): &(String, String)| {
        line.split_once(" = ").is_some_and(|(key, value)| {
            USUAL.split_whitespace().any(|it| key.eq_ignore_ascii_case(it)) && !value.contains("::")
        })
    };
    match old {
        _ if !path.ends_with("config") => {
            old.is_none() && path.extension().is_some_and(|it| it == "sample")
        }
        None => read(new).is_some_and(|lines| lines.iter().all(is_usual)),
        Some(old) => read(new).is_some_and(|lines| read(old) == Some(lines)),
    }
}

/// Each line of a configuration with its section, less those that say what a branch tracks. `None`
/// if a line goes on in the next, or a section starts amid other text.
#[cfg(target_os = "linux")]
fn lines_that_matter(config: &str) -> Option<Vec<(String, String)>> {
    let is_name =
        |value: &str, more: &str| value.chars().all(|it| it.is_alphanumeric() || more.contains(it));
    let (mut lines, mut section) = (Vec::new(), "");
    for line in config.lines().map(str::trim).filter(|it| !it.is_empty()) {
        let is_tracking = section.starts_with("[branch \"")
            && match line.split_once(" = ") {
                Some(("remote", name)) => name == "." || is_name(name, "-_"),
                Some(("merge", name)) => is_name(name, "-_./"),
                _ => false,
            };
        match line {
            _ if line.ends_with('\\') => return None,
            _ if line.starts_with('[') => {
                section = (line.find(']') == Some(line.len() - 1)).then_some(line)?
            }
            _ => lines.extend((!is_tracking).then(|| (section.to_owned(), line.to_owned()))),
        }
    }
    Some(lines)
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
