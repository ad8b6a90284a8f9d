//! Keeping a change from replacing what its order has not seen.

use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use steward_core::{ActError, Seen};

use super::Root;
use super::place::resource;
use super::route::Route;
use super::scan::Scope;
use super::state::State;

/// How long a change waits for another process. Any program could hold the same lock for ever.
const PATIENCE: Duration = Duration::from_secs(2);

impl Root {
    /// Each resource in the directory that the order has seen, with its place.
    pub(super) fn expected<'a>(&self, seen: &'a Seen) -> Vec<(&'a str, &'a Path)> {
        let placed = |name: &'a String| Some((name.as_str(), self.place_of(name)?));
        seen.expected().keys().filter_map(placed).collect()
    }

    /// Fails as a conflict unless all is as the order saw it, or all that is `within` a scope. The
    /// redo of a write may also find a version that it `leaves`.
    pub(super) fn ensure_unchanged(
        &self,
        seen: &Seen,
        within: Option<&Scope>,
        leaves: &[String],
    ) -> Result<(), ActError> {
        let expected = self.expected(seen).into_iter();
        let mut expected = expected.filter(|(_, place)| within.is_none_or(|it| it.covers(place)));
        expected.try_for_each(|(name, place)| match self.state(place).version() {
            found if seen.is_redo() && leaves.contains(&found) => Ok(()),
            found => seen.ensure_unchanged(name, &found),
        })
    }

    /// Notes the version of the file that a route leads to, and of each link on the way.
    pub(super) fn note_file(&self, seen: &Seen, route: &Route, version: impl FnOnce() -> String) {
        if !seen.is_tracked() {
            return;
        }
        let real = resource(&self.id, &route.path);
        for name in route.touches.iter().map(|it| &it.resource).filter(|name| **name != real) {
            self.place_of(name).iter().for_each(|it| seen.note(name, self.state(it).version()));
        }
        // A name that no resource can hold could not be looked up again.
        if self.place_of(&real) == Some(&route.path) {
            seen.note(real, version());
        }
    }

    /// Notes what a change has left at the places that the order has seen.
    pub(super) fn note_left(&self, seen: &Seen) {
        for (name, place) in self.expected(seen) {
            seen.note(name, self.state(place).version());
        }
    }

    /// The folders above a place that a change would have to make.
    pub(super) fn missing_folders(&self, path: &Path) -> Vec<PathBuf> {
        let above = path.ancestors().skip(1);
        above.take_while(|it| self.state(it) == State::Absent).map(Path::to_owned).collect()
    }

    /// Notes the folders that a change has made, in case the order has found them missing.
    pub(super) fn note_folders(&self, seen: &Seen, folders: &[PathBuf]) {
        for folder in folders {
            seen.note(resource(&self.id, folder), self.state(folder).version());
        }
    }

    /// Runs a check and its change with no other change between them, by this process or by another
    /// worker on the same directory.
    pub(super) fn exclusively<T>(&self, change: impl FnOnce() -> T) -> T {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (folder, start) = (self.dir.open(".").ok(), Instant::now());
        let lock = |how| folder.as_ref().map(|folder| flock(folder, how));
        while lock(FlockOperation::NonBlockingLockExclusive) == Some(Err(Errno::WOULDBLOCK))
            && start.elapsed() < PATIENCE
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        #[cfg(target_os = "linux")]
        self.finish_abandoned();
        let outcome = change();
        // Closing it is not enough while a program that is being started shares the descriptor.
        lock(FlockOperation::Unlock);
        outcome
    }
}
