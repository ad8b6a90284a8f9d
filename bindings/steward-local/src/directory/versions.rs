//! The versions of what a request depends on, to which an approval is bound.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use steward_core::artifacts::Timestamp;
use steward_core::{Touch, Versions};

use super::Root;
use super::place::resource;
use super::scan::Scope;
use super::state::{State, version_of_all};

/// With more entries than this, the deeper ones share the version of a folder above them.
const MAX_NAMED: usize = 5_000;

impl Root {
    /// The versions of what is touched and, for an `outward` request, of the work tree.
    pub(super) fn versions(&self, touches: &[Touch], outward: bool) -> Result<Versions, String> {
        let (mut versions, mut folders) = (Versions::new(), Vec::new());
        for touch in touches {
            let Some(place) = self.place_of(&touch.resource) else { continue };
            if !versions.contains_key(&touch.resource) {
                versions.insert(touch.resource.clone(), self.state(place).version());
            }
            folders.extend(touch.unlisted.then(|| place.to_owned()));
        }
        // To name the whole directory is to name its work tree, and not all that was built in it.
        let whole = folders.extract_if(.., |it| it.as_os_str().is_empty()).count() > 0;
        let mut entries = self.scan(&Scope { places: folders, as_git: false })?.entries;
        if outward || whole {
            let scan = self.scan(&Scope::work_tree())?;
            // Git does not see folders, and one may be there only to hold what is ignored.
            entries.extend(scan.entries.into_iter().filter(|(_, state)| !state.is_folder()));
            versions.extend(scan.git);
        }
        if outward {
            // Git records whether a file can be run.
            for state in entries.values_mut() {
                if let State::File { version, mode: Some(mode) } = state
                    && *mode & 0o100 != 0
                {
                    version.push_str(" executable");
                }
            }
        }
        versions.extend(self.named(&entries));
        Ok(versions)
    }

    /// Whether what has this name among the versions may have changed at this time or later.
    pub(super) fn changed_since(&self, name: &str, time: Timestamp) -> bool {
        let changed = |place: &Path| {
            self.mark(place).is_some_and(|(_, seconds, nanos)| {
                seconds.saturating_mul(1000).saturating_add(nanos / 1_000_000) >= time.as_millis()
            })
        };
        match self.place_of(name) {
            // A file that was removed leaves its mark only on its folder.
            Some(top) if self.state(top).is_folder() => {
                let scope = Scope { places: vec![top.to_owned()], as_git: true };
                let inner = |(it, state): (&PathBuf, &State)| {
                    state.is_folder() && scope.covers(it) && changed(it)
                };
                return changed(top)
                    || self.scan(&scope).ok().is_none_or(|it| it.entries.iter().any(inner));
            }
            Some(place) => return changed(place),
            None => {}
        }
        // Any other name is a folder of many files, or a part of a repository.
        let git = Path::new(".git");
        let parts = ["HEAD", "config", "hooks", "index", "packed-refs", "refs", "reftable"];
        let scope = Scope { places: parts.map(|part| git.join(part)).into(), as_git: false };
        let is_own = name.ends_with(&format!(" in {}", self.id)) && self.state(git).is_folder();
        let scan = is_own.then(|| self.scan(&scope).ok()).flatten();
        scan.is_none_or(|scan| scan.entries.keys().any(|it| scope.covers(it) && changed(it)))
    }

    /// What a command that runs in `folder` has among its arguments, as in `--name=path` too.
    pub(super) fn arguments(&self, folder: &Path, args: &[String]) -> Vec<Touch> {
        let words = args.iter().flat_map(|it| [Some(&**it), it.split_once('=').map(|it| it.1)]);
        let words = words.flatten().filter(|word| !word.is_empty() && word.len() < 4096);
        let mut touches = Vec::new();
        for word in words.collect::<BTreeSet<_>>() {
            let typed = match Path::new(word) {
                path if path.is_absolute() => self.reenter(path.to_owned()),
                path => Some(folder.join(path)),
            };
            let located = typed.map(|typed| self.locate(&typed, true));
            let Some(mut located) = located.filter(|it| it.astray.is_none()) else { continue };
            let real = located.names.pop().unwrap_or_default();
            let state = self.state(&real);
            if !matches!(state, State::Absent | State::Other) {
                let touch = |path: &PathBuf| Touch::new("read", resource(&self.id, path));
                touches.extend(located.names.iter().map(touch));
                touches.push(Touch { unlisted: state.is_folder(), ..touch(&real) });
            }
        }
        touches
    }

    /// Each entry by name, down to as many levels as stay within the limit. A name that stands for
    /// all below a folder ends in a slash.
    fn named(&self, entries: &BTreeMap<PathBuf, State>) -> Versions {
        let name = |path: &Path, levels: usize| match path.iter().count() > levels {
            true => resource(&self.id, &path.iter().take(levels).collect::<PathBuf>()) + "/",
            false => resource(&self.id, path),
        };
        let fits = |levels: &usize| {
            let mut names = BTreeSet::new();
            entries.keys().all(|path| {
                names.insert(name(path, *levels));
                names.len() <= MAX_NAMED
            })
        };
        let levels = match entries.len() <= MAX_NAMED {
            true => usize::MAX,
            false => {
                let deepest = entries.keys().map(|path| path.iter().count()).max().unwrap_or(0);
                (1..deepest).take_while(fits).last().unwrap_or(0)
            }
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (path, state) in entries {
            groups.entry(name(path, levels)).or_default().push((path, state));
        }
        let version = |(name, group): (String, Vec<(&PathBuf, &State)>)| match &group[..] {
            [(_, only)] if !name.ends_with('/') => (name, only.version()),
            _ => {
                let parts = group.iter().flat_map(|(path, state)| {
                    [path.as_os_str().as_encoded_bytes().to_vec(), state.version().into_bytes()]
                });
                (name, version_of_all(parts))
            }
        };
        groups.into_iter().map(version).collect()
    }
}
