//! The layer of a view that keeps a command from what it may not read.
//!
//! What the grant may not list either is absent. Anything else is replaced by an empty stand-in that
//! cannot be opened. That has the real size and time, so that Git sees no change in a tracked file.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustix::fs::{Access, CWD, FileType, Mode, XattrFlags, access, lsetxattr, mknodat};
use steward_core::Touch;
use steward_core::policy::Verdict;

use super::walk::OPAQUE;
use crate::directory::Root;
use crate::directory::drafts::{STAGING, is_draft};
use crate::directory::exec::Withheld;
use crate::directory::place::resource;
use crate::directory::rules::Rules;
use crate::directory::state::owner_of;
use crate::local::lock;
use crate::process::Scratch;

/// How many layers are kept for later commands.
const REMEMBERED: usize = 16;

#[derive(PartialEq)]
enum Mask {
    Absent,
    File {
        size: u64,
        modified: SystemTime,
        runnable: bool,
    },
    Folder,
    /// A folder on the way to a mask. The view takes its mode and owners from the topmost layer.
    Way(Attributes),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Attributes {
    mode: u32,
    owners: (u32, u32),
}

impl Attributes {
    pub fn of(found: &fs::Metadata) -> Self {
        Self { mode: found.mode() & 0o7777, owners: (found.uid(), found.gid()) }
    }

    /// For a folder's stand-in in a layer, which is this user's. If the real one is another's, its mode
    /// gives this user no more than that does.
    pub fn shown_for(folder: &Path) -> io::Result<Self> {
        let found = folder.symlink_metadata()?;
        let mut shown = Self::of(&found);
        if found.is_dir() && is_anothers(&found) {
            let rights =
                [(Access::READ_OK, 0o400), (Access::WRITE_OK, 0o200), (Access::EXEC_OK, 0o100)];
            let held = rights.into_iter().filter(|(right, _)| access(folder, *right).is_ok());
            shown.mode = held.fold(shown.mode & !0o700, |mode, (_, bit)| mode | bit);
        }
        Ok(shown)
    }

    pub fn give_to(self, path: &Path) -> io::Result<()> {
        // Only root can give a folder away.
        lchown(path, Some(self.owners.0), Some(self.owners.1)).ok();
        fs::set_permissions(path, Permissions::from_mode(self.mode))
    }
}

/// Whether this user can neither give a folder's stand-in its owner, nor change its mode.
pub(super) fn is_anothers(found: &fs::Metadata) -> bool {
    owner_of(found).is_none() && found.uid() != rustix::process::geteuid().as_raw()
}

/// Sorted, so that each folder comes before what is in it.
type Plan = Vec<(PathBuf, Mask)>;

#[derive(Default)]
pub(in crate::directory) struct Masks(Mutex<Vec<(Plan, Arc<Scratch>)>>);

impl Root {
    /// A folder that has the layer in `tree`.
    pub(super) fn masks(&self, rules: &Rules, withheld: &Withheld) -> io::Result<Arc<Scratch>> {
        let (guard, tree) = (self.local.guard(), Path::new("tree"));
        let tracked = withheld.tainted.iter().flat_map(|it| it.paths.iter().flatten());
        let tracked = BTreeSet::from_iter(tracked.flat_map(|it| it.ancestors()));
        let (mut plan, mut ways) = (vec![(tree.join(STAGING), Mask::Absent)], BTreeSet::new());
        for place in
            withheld.unreadable.places.iter().filter(|it| !self.cache.covers(it) && *it != STAGING)
        {
            let real = self.path.join(place);
            let is_own = guard.sealed.cover(&real) || place.iter().any(is_draft);
            let is_listed =
                || rules.of_touch(&Touch::new("list", resource(&self.id, place))) != Verdict::Deny;
            let mask = match real.symlink_metadata() {
                Ok(found) if !is_own && (tracked.contains(place.as_path()) || is_listed()) => {
                    match found.is_dir() {
                        true => Mask::Folder,
                        false => Mask::File {
                            size: found.len(),
                            modified: found.modified()?,
                            runnable: found.mode() & 0o100 != 0,
                        },
                    }
                }
                Err(_) if !real.parent().is_some_and(Path::is_dir) => continue,
                Ok(_) | Err(_) => Mask::Absent,
            };
            plan.push((tree.join(place), mask));
            ways.extend(place.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty()));
        }
        for way in ways {
            plan.push((tree.join(way), Mask::Way(Attributes::shown_for(&self.path.join(way))?)));
        }
        plan.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        let mut known = lock(&self.masks.0);
        let entry = match known.iter().position(|(known, _)| *known == plan) {
            Some(index) => known.remove(index),
            None => build(&plan).map(|layer| (plan, Arc::new(layer)))?,
        };
        known.truncate(REMEMBERED - 1);
        known.insert(0, entry);
        Ok(known[0].1.clone())
    }
}

fn build(plan: &Plan) -> io::Result<Scratch> {
    let layer = Scratch::new()?;
    layer.folder("tree")?;
    for (place, mask) in plan {
        let path = layer.path().join(place);
        let mode = match mask {
            Mask::Way(_) => {
                fs::create_dir(&path)?;
                continue;
            }
            Mask::Absent => {
                mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), 0)?;
                continue;
            }
            Mask::File { size, modified, runnable } => {
                let file = File::create_new(&path)?;
                file.set_len(*size).and(file.set_modified(*modified))?;
                if *runnable { 0o100 } else { 0 }
            }
            Mask::Folder => {
                fs::create_dir(&path)?;
                lsetxattr(&path, OPAQUE, b"y", XattrFlags::empty())?;
                0
            }
        };
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        if let Some((user, group)) = steward_sandbox::unmapped_id() {
            lchown(&path, Some(user), Some(group))?;
        }
    }
    for (place, mask) in plan.iter().rev() {
        if let Mask::Way(attributes) = mask {
            attributes.give_to(&layer.path().join(place))?;
        }
    }
    Ok(layer)
}
