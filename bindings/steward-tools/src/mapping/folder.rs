//! Paths as tools' callers type them: relative to a managed folder, or absolute within it.

use std::path::{Component, Path, PathBuf};

use steward_local::{Directory, Survey};

use super::call::below;

/// The longest path, as in Linux.
const MAX_PATH: usize = 4096;

#[derive(Debug)]
pub(super) struct Folder(pub(super) Directory);

impl Folder {
    pub(super) fn root(&self) -> Option<&str> {
        self.0.path().to_str()
    }

    /// Where a path is below the folder, going by its text alone.
    pub(super) fn relative(&self, typed: &str) -> Option<String> {
        let mut plain = PathBuf::new();
        for part in self.0.path().join(typed).components() {
            match part {
                Component::ParentDir => drop(plain.pop()),
                part => plain.push(part),
            }
        }
        Some(plain.strip_prefix(self.0.path()).ok()?.to_str()?.to_owned())
    }

    pub(super) fn survey(&self, typed: &str, changes: bool, whole: bool) -> Result<Survey, String> {
        if typed.len() > MAX_PATH || typed.contains('\0') {
            return Err(format!("a path has at most {MAX_PATH} bytes, and no nul"));
        }
        let outside = || format!("{typed} is outside {}", self.0.path().display());
        let relative = self.relative(typed).ok_or_else(outside)?;
        Ok(self.0.survey(Path::new(&relative), changes, whole))
    }

    pub(super) fn absolute(&self, place: &Survey) -> Option<String> {
        Some(below(self.root()?, place.real.to_str()?))
    }

    pub(super) fn entries_below(&self, place: &Survey) -> Option<Vec<String>> {
        place.barred.map_or_else(|| self.0.entries_below(place), |_| Some(Vec::new()))
    }

    /// Whether an entry in the listing of `listed` is really there, with every name `open`.
    ///
    /// A name with a line break in it can pass for two entries, which is why it has to be there.
    pub(super) fn shows(&self, listed: &Survey, entry: &str, open: impl Fn(&str) -> bool) -> bool {
        let top = self.0.path().join(&listed.real);
        let whole = top.join(entry);
        let Some(inside) = whole.strip_prefix(&top).ok().and_then(Path::to_str) else {
            return false;
        };
        let plain = |part| matches!(part, Component::Normal(_));
        if !Path::new(inside).components().all(plain) || whole.symlink_metadata().is_err() {
            return false;
        }
        let place = self.0.survey(&listed.real.join(inside), false, false);
        place.barred.is_none()
            && place.names.iter().all(|name| open(name))
            && listed.names.iter().rev().skip(1).all(|name| open(&below(name, inside)))
    }
}
