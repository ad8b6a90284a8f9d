//! The layer that keeps an order's by-products, which its later commands see and nobody else does.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{XattrFlags, lsetxattr};

use super::masks::Attributes;
use super::session::Session;
use super::walk::{OPAQUE, is_opaque};
use crate::directory::Root;
use crate::directory::state::{changed_at, version_of};
use crate::guard::entries;
use crate::local::lock;
use crate::process::Scratch;

pub(super) struct Private {
    session: Arc<Session>,
    folder: PathBuf,
    /// The topmost by-products, below the directory's root, each with the time when it was last kept.
    tops: BTreeMap<PathBuf, SystemTime>,
}

impl Private {
    /// Forgets each by-product whose real counterpart somebody has changed since.
    pub fn open(root: &Root, session: &Arc<Session>) -> io::Result<Self> {
        let folder = session.folder.path().join(version_of(root.path.as_os_str().as_bytes()));
        let (mut private, _turn) =
            (Self { session: session.clone(), folder, tops: BTreeMap::new() }, lock(&session.turn));
        private.read();
        let (layer, count) = (private.folder.clone(), private.tops.len());
        private.tops.retain(|top, kept| {
            let is_outdated = !refresh(&layer.join(top), &root.path.join(top), *kept);
            // The folders on its way would hide that the real ones are gone, or have other modes.
            let ways = top.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            let gone = ways.filter(|way| match root.path.join(way).symlink_metadata() {
                Ok(real) if real.is_dir() => Attributes::shown_for(&root.path.join(way))
                    .and_then(|it| it.give_to(&layer.join(way)))
                    .is_err(),
                _ => true,
            });
            let outdated = gone.last().or(is_outdated.then_some(top));
            outdated.inspect(|it| Scratch::remove(&layer.join(it))).is_none()
        });
        if private.tops.len() != count {
            private.write()?;
        }
        Ok(private)
    }

    /// `None` while it is empty.
    pub fn layer(&self) -> Option<PathBuf> {
        (!self.tops.is_empty()).then(|| self.folder.clone())
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.tops.contains_key(path)
    }

    /// Moves by-products here from a command's topmost layer.
    pub fn keep(&mut self, upper: &Path, real: &Path, tops: &[PathBuf]) -> io::Result<()> {
        let session = self.session.clone();
        let _turn = lock(&session.turn);
        self.read();
        for top in tops {
            let kept = self.folder.join(top);
            fs::create_dir_all(kept.parent().unwrap_or(&self.folder))?;
            merge(&upper.join(top), &kept, Some(&real.join(top)))?;
            self.tops.insert(top.clone(), SystemTime::now());
        }
        self.write()
    }

    /// The next command finds that these are gone.
    pub fn forget(&self, tops: &[PathBuf]) {
        let _turn = lock(&self.session.turn);
        tops.iter().for_each(|top| Scratch::remove(&self.folder.join(top)));
    }

    fn read(&mut self) {
        let tops = fs::read(self.folder.with_extension("json"))
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        let tops: Vec<(std::ffi::OsString, SystemTime)> = tops.unwrap_or_default();
        self.tops = tops.into_iter().map(|(top, kept)| (top.into(), kept)).collect();
    }

    fn write(&self) -> io::Result<()> {
        let tops = Vec::from_iter(self.tops.iter().map(|(top, kept)| (top.as_os_str(), kept)));
        fs::write(self.folder.with_extension("json"), serde_json::to_vec(&tops)?)
    }
}

/// Removes from a by-product whatever hides a real file that has changed since it was `kept`. Returns
/// whether anything is left of it.
fn refresh(own: &Path, real: &Path, kept: SystemTime) -> bool {
    let Ok(found) = own.symlink_metadata() else { return false };
    let is_outdated = match real.symlink_metadata() {
        Ok(it) if it.is_dir() && found.is_dir() && !is_opaque(own) => {
            for entry in entries(own) {
                refresh(&entry, &real.join(entry.file_name().unwrap_or_default()), kept);
            }
            false
        }
        Ok(it) => changed_at(&it) > kept,
        Err(_) => found.file_type().is_char_device(),
    };
    is_outdated.then(|| Scratch::remove(own)).is_none()
}

/// Puts one layer's entry on top of another's, so that the two show what they did together. `real` is
/// the place below both, unless that is hidden.
fn merge(upper: &Path, lower: &Path, real: Option<&Path>) -> io::Result<()> {
    let found = upper.symlink_metadata()?;
    let open = |folder| fs::set_permissions(folder, Permissions::from_mode(0o700));
    if found.is_dir() {
        open(upper)?;
    }
    if found.is_dir() && !is_opaque(upper) && lower.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        open(lower)?;
        for entry in entries(upper) {
            let name = entry.file_name().unwrap_or_default();
            let real = real.filter(|_| !is_opaque(lower)).map(|it| it.join(name));
            merge(&entry, &lower.join(name), real.as_deref())?;
        }
    } else if found.file_type().is_char_device()
        && real.is_none_or(|it| it.symlink_metadata().is_err())
    {
        // A whiteout with nothing to hide would be listed as an entry.
        Scratch::remove(lower);
    } else {
        // What it replaces may have hidden a real folder.
        if found.is_dir() && lower.symlink_metadata().is_ok() {
            lsetxattr(upper, OPAQUE, b"y", XattrFlags::empty())?;
        }
        Scratch::remove(lower);
        fs::rename(upper, lower)?;
    }
    if found.is_dir() { Attributes::of(&found).give_to(lower) } else { Ok(()) }
}
