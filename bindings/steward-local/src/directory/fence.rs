//! Keeping the change of a stalled attempt from landing on the work of the one that replaced it.
//!
//! The places are looked at first, and then the store is asked whether the attempt still has its
//! order. If it has, any successor starts later, so its work shows as a difference at those places.

use std::path::{Path, PathBuf};
use std::sync::Weak;

use cap_std::fs::MetadataExt;

use super::Root;
use super::place::inode;
use crate::guard::Inode;

/// Some places as they were before the store was asked.
pub(super) struct Fence {
    places: Vec<(Option<Mark>, PathBuf)>,
    /// Gone once the change is given up, which does not stop the thread that makes it.
    caller: Weak<()>,
}

/// What is at a place, and when it last changed. Unlike a version, it tells equal content apart.
pub(super) type Mark = (Inode, i64, i64);

impl Root {
    pub(super) fn fence(&self, places: Vec<PathBuf>, caller: Weak<()>) -> Fence {
        Fence { places: places.into_iter().map(|it| (self.mark(&it), it)).collect(), caller }
    }

    pub(super) fn fence_again(&self, fence: Fence) -> Fence {
        self.fence(fence.places.into_iter().map(|(_, place)| place).collect(), fence.caller)
    }

    /// Whether the change may go ahead. Ask within [`exclusively`](Root::exclusively).
    pub(super) fn stands(&self, fence: &Fence) -> bool {
        fence.caller.strong_count() > 0
            && fence.places.iter().all(|(mark, place)| self.mark(place) == *mark)
    }

    pub(super) fn mark(&self, place: &Path) -> Option<Mark> {
        let found = match place.as_os_str().is_empty() {
            true => self.dir.dir_metadata().ok()?,
            false => self.parent(place).and_then(|(dir, name)| dir.symlink_metadata(name)).ok()?,
        };
        Some((inode(&found), found.ctime(), found.ctime_nsec()))
    }
}
