//! Working out what it would take to undo an action.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Change, Moved, Undo};
use crate::directory::Root;
use crate::directory::place::resource;
use crate::directory::route::Route;
use crate::directory::scan::{Scan, Scope};
use crate::directory::state::{State, owner_of, version_of, version_of_all};

/// The most that one action keeps on record, in bytes: old content, and a share for each entry.
pub(super) const MAX_KEPT: usize = 24 << 20;
pub(super) const PER_ENTRY: usize = 256;
/// The most old content that is held in memory while a program runs. Small files come first.
const MAX_HELD: u64 = 128 << 20;

/// A part of the directory as it was before a program ran.
pub(in crate::directory) struct Snapshot {
    scope: Scope,
    scan: Scan,
    contents: HashMap<PathBuf, Vec<u8>>,
}

/// The states before and after, by place.
type Differences = BTreeMap<PathBuf, (State, State)>;

impl Root {
    pub(in crate::directory) fn plan_write(&self, route: &Route, content: &[u8]) -> Undo {
        let before = self.state(&route.path);
        let mode = match before {
            State::File { mode, .. } => mode.map(|mode| mode & 0o777),
            _ => None,
        };
        let mut differences = self.new_folders(&route.path);
        let after = State::File { version: version_of(content), mode };
        differences.insert(route.path.clone(), (before, after));
        self.plan(differences, |path| self.content(path).ok()).unwrap_or_else(Undo::impossible)
    }

    pub(in crate::directory) fn plan_delete(&self, route: &Route) -> Undo {
        let plan = self.all_at(&route.path).and_then(|entries| {
            let gone = entries.into_iter().map(|(path, before)| (path, (before, State::Absent)));
            self.plan(gone.collect(), |path| self.content(path).ok())
        });
        plan.unwrap_or_else(Undo::impossible)
    }

    pub(in crate::directory) fn plan_move(&self, route: &Route) -> Undo {
        let (from, to) = (route.path.clone(), route.target.clone());
        let mut differences = self.new_folders(&to);
        differences.insert(to.clone(), (self.state(&to), State::Absent));
        let plan = self.version_of_tree(&from).and_then(|version| {
            let plan = self.plan(differences, |path| self.content(path).ok())?;
            Ok(Undo { moved: Some(Moved { from, to, version }), ..plan })
        });
        plan.unwrap_or_else(Undo::impossible)
    }

    pub(in crate::directory) fn snapshot(&self, scope: Scope) -> Result<Snapshot, String> {
        let (mut scan, mut held) = (self.scan(&scope)?, 0);
        scan.sizes.sort_unstable();
        let files = std::mem::take(&mut scan.sizes).into_iter().take_while(|(size, _)| {
            held += size;
            held <= MAX_HELD
        });
        let contents = files.filter_map(|(_, path)| self.content(&path).ok().map(|it| (path, it)));
        Ok(Snapshot { scope, scan, contents: contents.collect() })
    }

    /// What leads from the present state back to a snapshot.
    pub(in crate::directory) fn plan_return(&self, snapshot: Snapshot) -> Result<Undo, String> {
        let Snapshot { scope, scan: old, mut contents } = snapshot;
        let mut new = self.scan(&scope)?;
        let differs = |name: &&String| old.git.get(*name) != new.git.get(*name);
        if let Some(part) = old.git.keys().chain(new.git.keys()).find(differs) {
            return Err(format!("it changed {part}"));
        }
        // The program may have changed what Git ignores, so to be missing from a scan proves nothing.
        let mut differences = Differences::new();
        for (path, before) in old.entries {
            let after = new.entries.remove(&path).unwrap_or_else(|| self.state(&path));
            differences.extend((before != after).then_some((path, (before, after))));
        }
        let was_skipped = |path: &Path| path.ancestors().any(|it| old.skipped.contains(it));
        let made = new.entries.into_iter().filter(|(path, _)| !was_skipped(path));
        differences.extend(made.map(|(path, after)| (path, (State::Absent, after))));
        self.plan(differences, |path| contents.remove(path))
    }

    /// One version for a place and all below it, which is the same wherever they are moved to.
    pub(super) fn version_of_tree(&self, top: &Path) -> Result<String, String> {
        let parts = self.all_at(top)?.into_iter().flat_map(|(path, state)| {
            let below = path.strip_prefix(top).unwrap_or(&path).as_os_str();
            [below.as_encoded_bytes().to_vec(), state.portable().into_bytes()]
        });
        Ok(version_of_all(parts))
    }

    fn all_at(&self, top: &Path) -> Result<BTreeMap<PathBuf, State>, String> {
        let mut entries =
            self.scan(&Scope { places: vec![top.to_owned()], as_git: false })?.entries;
        entries.retain(|path, _| path.starts_with(top));
        Ok(entries)
    }

    fn new_folders(&self, path: &Path) -> Differences {
        let made = |folder| (folder, (State::Absent, State::Folder { mode: None }));
        self.missing_folders(path).into_iter().map(made).collect()
    }

    fn plan(
        &self,
        differences: Differences,
        mut old_content: impl FnMut(&Path) -> Option<Vec<u8>>,
    ) -> Result<Undo, String> {
        let (mut changes, mut size) = (Vec::new(), 0);
        for (path, (before, after)) in differences {
            let name = resource(&self.id, &path);
            let content = match &before {
                _ if before == State::Other || after == State::Other => {
                    return Err(format!("{name} is not an ordinary file"));
                }
                State::File { version, .. } if *version != after.version() => {
                    let content = old_content(&path).filter(|it| version_of(it) == *version);
                    let lost = || format!("what {name} held was too large to keep, or unreadable");
                    Some(content.ok_or_else(lost)?)
                }
                _ => None,
            };
            size += PER_ENTRY + name.len() + content.as_ref().map_or(0, Vec::len);
            if size > MAX_KEPT {
                return Err(format!("it replaced over {} MiB, too much to keep", MAX_KEPT >> 20));
            }
            let content = content.map(|bytes| STANDARD.encode(bytes));
            let owner = self.path.join(&path).symlink_metadata().ok().and_then(|it| owner_of(&it));
            changes.push(Change {
                path,
                before,
                after,
                content,
                moved_to: None,
                owner,
                modified: None,
            });
        }
        Ok(Undo { changes, ..Undo::default() })
    }
}
