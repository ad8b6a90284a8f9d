//! How a runner keeps a write from replacing what somebody else has changed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::permit::ActError;
use crate::debug::debug;
use crate::engine::gate::{Version, Versions};
use crate::sync::lock;

/// The versions in which an order has seen what one action touches. It comes from
/// [`Permit::seen`](crate::Permit::seen), and can go to another thread.
///
/// A version is any text that differs whenever the content does, such as a hash, and something
/// that is not there has one too. Resources are named as in [`Permit::touches`](crate::Permit::touches).
///
/// - A read [notes](Seen::note) the version of what it returns.
/// - A change [checks](Seen::ensure_unchanged) what it is about to replace, and notes what it leaves.
/// - A command notes the new version of each expected resource that it is known to have changed.
#[derive(Clone, Default)]
pub struct Seen(Option<Arc<Tracked>>);

debug!(Seen);

#[derive(Default)]
struct Tracked {
    expected: Versions,
    redo: bool,
    may_rerun: bool,
    appended: AtomicBool,
    found: Mutex<(Versions, Option<Arc<str>>)>,
}

impl Seen {
    pub(super) fn new(expected: Option<Versions>, redo: bool, may_rerun: bool) -> Self {
        let tracked = |expected| Tracked { expected, redo, may_rerun, ..Tracked::default() };
        Self(expected.map(tracked).map(Arc::new))
    }

    /// Whether versions are of any use. They are not to an order that can change nothing.
    pub fn is_tracked(&self) -> bool {
        self.0.is_some()
    }

    /// Whether an earlier try at this very change may have been made, with its outcome lost. Only
    /// then is it no conflict to find the new content there already: otherwise somebody else wrote
    /// it, as when two orders each add the same line.
    pub fn is_redo(&self) -> bool {
        self.0.as_ref().is_some_and(|tracked| tracked.redo)
    }

    /// What the order has read, or the Principal saw, of all that the action could change.
    pub fn expected(&self) -> &Versions {
        static NOTHING: Versions = Versions::new();
        self.0.as_ref().map_or(&NOTHING, |tracked| &tracked.expected)
    }

    /// Fails as a conflict if the resource is expected in another version. Return that error, and
    /// change nothing.
    pub fn ensure_unchanged(&self, resource: &str, version: &str) -> Result<(), ActError> {
        if self.expected().get(resource).is_none_or(|expected| expected == version) {
            return Ok(());
        }
        self.0.iter().for_each(|tracked| lock(&tracked.found).1 = Some(resource.into()));
        let why = "changed after it was read, so nothing was done; read it again";
        Err(ActError::Failed(format!("conflict: {resource} {why}")))
    }

    /// Whether this is a local command of which it matters if it [appends](Seen::note_appended).
    pub fn tracks_appends(&self) -> bool {
        self.0.as_ref().is_some_and(|tracked| tracked.may_rerun)
    }

    /// Says that a command has added to the end of a file. If a later attempt starts afresh and asks
    /// for the same command, that needs approval.
    pub fn note_appended(&self) {
        self.0.iter().for_each(|tracked| tracked.appended.store(true, Relaxed));
    }

    pub(super) fn has_appended(&self) -> bool {
        self.0.as_ref().is_some_and(|tracked| tracked.appended.load(Relaxed))
    }

    /// Says in which version the action found a resource, or left it.
    pub fn note(&self, resource: impl Into<String>, version: impl Into<String>) {
        if let Some(tracked) = &self.0 {
            lock(&tracked.found).0.insert(resource.into(), version.into());
        }
    }

    /// What was noted, and the resource of a conflict. A name that holds a secret is left out,
    /// since the chain would cover it.
    pub(super) fn take(&self) -> (Vec<Version>, Option<Arc<str>>) {
        let found = self.0.as_ref().map(|tracked| std::mem::take(&mut *lock(&tracked.found)));
        let (versions, conflict) = found.unwrap_or_default();
        let plain = |resource: &str| crate::artifacts::find_secret(resource).is_none();
        let is_news =
            |resource: &String, version: &String| self.expected().get(resource) != Some(version);
        let versions =
            versions.into_iter().filter(|(it, version)| is_news(it, version) && plain(it));
        let versions =
            versions.map(|(it, version)| Version { resource: it.into(), version: version.into() });
        (versions.collect(), conflict.filter(|resource| plain(resource)))
    }
}
