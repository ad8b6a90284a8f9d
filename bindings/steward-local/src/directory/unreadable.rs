//! Finding what a command may not read.
//!
//! A grant with a rule on reading takes a walk of the whole directory. What each folder held is
//! remembered, so that a later walk lists only the folders that have changed.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Mode, OFlags, openat, statat};
use steward_core::Touch;
use steward_core::policy::{Authority, Params, Verdict};

use super::Root;
use super::drafts::is_draft;
use super::place::judged;
use super::rules::{Rules, outside};
use crate::guard::{Guard, Inode, Places, real};
use crate::local::{in_parts, lock};

/// For how many grants the last walk is remembered.
const REMEMBERED: usize = 16;
/// How many folders are worth a second thread.
const MANY: usize = 500;
/// A deeper folder cannot be read.
const MAX_DEPTH: usize = 200;

/// The paths are below the directory's root.
#[derive(Clone, Default)]
pub(super) struct Unreadable {
    /// The fewest places that hold all that may not be read, sorted.
    pub places: Vec<PathBuf>,
    /// The folders that have a `.git`, unless all that can be below them may be read.
    pub work_trees: Vec<PathBuf>,
}

impl Unreadable {
    /// The place that a path is, or lies in.
    pub fn around(&self, path: &Path) -> Option<&PathBuf> {
        let before = self.places.partition_point(|place| place.as_path() <= path);
        self.places[..before].last().filter(|place| path.starts_with(place))
    }
}

/// What a folder held when it was last listed.
#[derive(Default)]
struct Folder {
    /// Its inode and the time of its last change. `None` if it could change again and keep those.
    stamp: Option<(u64, SystemTime)>,
    is_readable: bool,
    has_readable_file: bool,
    has_git: bool,
    unreadable: Vec<OsString>,
    folders: Vec<(OsString, Folder)>,
    /// How many folders are below it.
    size: usize,
}

#[derive(Default)]
pub(super) struct Walks(Mutex<Vec<Remembered>>);

type Remembered = (Authority, Params, Arc<Mutex<Folder>>);

impl Walks {
    fn of(&self, rules: &Rules) -> Arc<Mutex<Folder>> {
        let mut all = lock(&self.0);
        let known = all.iter().position(|it| it.0.is(&rules.authority) && it.1 == rules.params);
        let new = || (rules.authority.clone(), rules.params.clone(), Arc::default());
        let entry = known.map_or_else(new, |index| all.remove(index));
        all.truncate(REMEMBERED - 1);
        all.insert(0, entry);
        all[0].2.clone()
    }
}

impl Root {
    pub(super) fn unreadable(&self, rules: &Rules) -> Unreadable {
        let (guard, last) = (self.local.guard(), self.walks.of(rules));
        // No program can make a hard link to a protected file, so those that exist are found once.
        let aliases = self.aliases.get_or_init(|| guard.frozen.hard_linked());
        let (path, found) = (self.path.clone(), Unreadable::default());
        let is_outside = self.cache.covers("".as_ref());
        let lowest = if is_outside { rules.restriction("read", &self.id) } else { Verdict::Allow };
        let mut walk = Walk { root: self, rules, aliases, path, found, lowest, is_shared: false };
        let root = self.dir.as_fd();
        walk.folder(&mut lock(&last), root, ".".as_ref(), 0);
        let mut found = walk.found;
        found.places.extend(self.stores(&guard));
        found.places.sort_unstable();
        found.places.dedup_by(|later, earlier| later.starts_with(earlier));
        found
    }

    /// What rules on reading keep from a command in the folders that the card opens outside.
    pub(super) fn hidden_outside(&self, rules: &Rules) -> Places {
        let (guard, listed) = (
            self.local.guard(),
            [&self.terms.readable, &self.terms.writable].map(|it| self.listed(it).outside),
        );
        let within = |path: PathBuf| {
            let mut known = lock(&self.outside);
            if !known.contains_key(&path) {
                let mut root =
                    Self::new(outside(&path), path.clone(), self.local.clone(), self.terms.clone())
                        .ok()?;
                root.cache.inside.push(PathBuf::new());
                root.aliases.get_or_init(HashSet::new);
                known.insert(path.clone(), root);
            }
            let places = known.get(&path)?.unreadable(rules).places;
            Some(places.into_iter().map(move |it| path.join(it)))
        };
        let folders = listed.iter().flatten().chain(&self.cache.outside).map(|it| real(it));
        let folders = folders.filter(|it| {
            rules.authority.restricted_patterns().next().is_some()
                && rules.restriction("read", &outside(it)) != Verdict::Deny
        });
        folders
            .filter_map(within)
            .flatten()
            .filter(|it| !it.starts_with(&self.path) && !guard.sealed.cover(it) && !it.is_symlink())
            .collect()
    }

    fn stores(&self, guard: &Guard) -> Vec<PathBuf> {
        let below = |it: &PathBuf| it.strip_prefix(&self.path).ok().map(Path::to_owned);
        guard.sealed.within(&self.path).filter_map(below).collect()
    }
}

struct Walk<'a> {
    root: &'a Root,
    rules: &'a Rules,
    aliases: &'a HashSet<Inode>,
    /// The absolute path of the folder that is being looked at.
    path: PathBuf,
    found: Unreadable,
    /// `Confirm` in an outside folder that is opened only with approval.
    lowest: Verdict,
    /// Whether it is one of several threads.
    is_shared: bool,
}

impl Walk<'_> {
    fn below(&self) -> &Path {
        self.path.strip_prefix(&self.root.path).unwrap_or(&self.path)
    }

    /// In a cache or an outside folder, only forbid and confirm rules count.
    fn may_read(&self, touch: &Touch, in_cache: bool) -> bool {
        self.rules.of_touch(touch) == Verdict::Allow
            || (in_cache && self.rules.restriction("read", &touch.resource) >= self.lowest)
    }

    /// Returns whether anything in the folder may be read.
    fn folder(
        &mut self,
        folder: &mut Folder,
        parent: BorrowedFd,
        name: &OsStr,
        depth: usize,
    ) -> bool {
        let Ok(found) = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) else { return true };
        let changed = Duration::from_secs(found.st_ctime.max(0).unsigned_abs())
            + Duration::from_nanos(found.st_ctime_nsec as _);
        let (stamp, start) = ((found.st_ino, UNIX_EPOCH + changed), self.found.places.len());
        if folder.stamp != Some(stamp) {
            // Times are only as fine as the kernel's tick, or on some file systems two seconds.
            let tick = Duration::from_millis(if found.st_ctime_nsec == 0 { 2_000 } else { 20 });
            let is_settled = stamp.1 + tick < SystemTime::now();
            let known = HashMap::from_iter(std::mem::take(&mut folder.folders));
            let listed =
                (depth <= MAX_DEPTH).then(|| self.list(known, found.st_dev as _).ok()).flatten();
            *folder = listed
                .map(|it| Folder { stamp: is_settled.then_some(stamp), ..it })
                .unwrap_or_default();
        }
        let mut is_open = folder.is_readable || folder.has_readable_file;
        if !folder.folders.is_empty() {
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(dir) = openat(parent, name, flags, Mode::empty()) else {
                self.found.places.push(self.below().to_owned());
                return false;
            };
            // The work is shared out where no one folder holds most of it.
            let is_spread = folder.size > MANY
                && folder.folders.iter().all(|(_, it)| it.size < folder.size / 2);
            let is_shared = self.is_shared || is_spread;
            let walk = |part: &mut [(OsString, Folder)]| {
                let (path, found) = (self.path.clone(), Unreadable::default());
                let (mut walk, mut is_open) = (Walk { path, found, is_shared, ..*self }, false);
                for (name, inner) in part {
                    walk.path.push(&*name);
                    is_open |= walk.folder(inner, dir.as_fd(), name, depth + 1);
                    walk.path.pop();
                }
                (walk.found, is_open)
            };
            for (found, is_part_open) in
                in_parts(&mut folder.folders, walk, is_spread && !self.is_shared)
            {
                self.found.places.extend(found.places);
                self.found.work_trees.extend(found.work_trees);
                is_open |= is_part_open;
            }
            folder.size = folder.folders.iter().map(|(_, it)| it.size + 1).sum();
        }
        if !is_open && depth > 0 {
            self.found.places.truncate(start);
            self.found.places.push(self.below().to_owned());
        } else if folder.has_git || !folder.unreadable.is_empty() {
            let below = self.below().to_owned();
            self.found.places.extend(folder.unreadable.iter().map(|name| below.join(name)));
            self.found.work_trees.extend(folder.has_git.then_some(below));
        }
        is_open
    }

    fn list(&self, mut known: HashMap<OsString, Folder>, device: u64) -> std::io::Result<Folder> {
        let (root, below) = (self.root, self.below());
        let mut touch = Touch::new("read", super::place::resource(&root.id, below));
        let (in_cache, length) = (root.cache.covers(below), touch.resource.len());
        let mut folder =
            Folder { is_readable: self.may_read(&touch, in_cache), ..Folder::default() };
        let is_top = below.as_os_str().is_empty();
        if (self.aliases.is_empty() && self.rules.allows_all("read", &touch.resource))
            || (!is_top && self.rules.restriction("read", &touch.resource) == Verdict::Deny)
            || ["/proc", "/sys", "/dev"].iter().any(|it| self.path == Path::new(it))
            || root.local.guard().sealed.cover(&self.path)
        {
            return Ok(folder);
        }
        for entry in self.path.read_dir()? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            folder.has_git |= name == ".git";
            if is_draft(&name) {
                folder.unreadable.push(name);
            } else if kind.is_dir() {
                let inner = known.remove(&name).unwrap_or_default();
                folder.folders.push((name, inner));
            } else {
                touch.resource.truncate(length);
                touch.resource.extend(["/", &judged(&name)]);
                // The kernel judges a link by where it leads, so one is hidden only if a rule names it.
                if kind.is_symlink()
                    && self.rules.restriction("read", &touch.resource) == Verdict::Allow
                {
                    continue;
                }
                match self.may_read(&touch, in_cache)
                    && !self.aliases.contains(&(device, entry.ino()))
                {
                    true => folder.has_readable_file = true,
                    false => folder.unreadable.push(name),
                }
            }
        }
        Ok(folder)
    }
}
