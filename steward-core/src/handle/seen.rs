//! How a runner keeps a write from replacing somebody else's edit, or from doubling its order's own.

use std::collections::HashMap;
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
/// - Where it [may double](Seen::may_double) an edit, a change [finds out](Seen::doubles) whether it does.
#[derive(Clone, Default)]
pub struct Seen(Option<Arc<Tracked>>);

debug!(Seen);

#[derive(Default)]
struct Tracked {
    expected: Versions,
    redo: bool,
    may_double: bool,
    found: Mutex<(Versions, Option<Arc<str>>)>,
    /// Why the action was not done, if it would have doubled an edit.
    doubled: Mutex<Option<ActError>>,
}

/// Whether `new` is `old` with nothing but text added that `old` has already.
fn adds_only_old_text(old: &[u8], new: &[u8]) -> bool {
    let has_words = |text: &[u8]| text.iter().any(|it| it.is_ascii_alphanumeric() || *it > 127);
    let lines = |text| <[u8]>::split(text, |byte| *byte == b'\n').filter(|line| has_words(line));
    if new.len() <= old.len() {
        return false;
    }
    // An addition at the end need not be a whole line.
    if let Some(added) = new.strip_prefix(old).filter(|it| !it.contains(&b'\n')) {
        let added = String::from_utf8_lossy(added);
        return has_words(added.as_bytes()) && String::from_utf8_lossy(old).contains(&*added);
    }
    let mut spare = HashMap::<_, isize>::new();
    lines(old).for_each(|line| *spare.entry(line).or_default() += 1);
    lines(new).all(|line| spare.get_mut(line).map(|count| *count -= 1).is_some())
        && spare.values().all(|count| *count <= 0)
        && spare.values().any(|count| *count < 0)
}

impl Seen {
    pub(super) fn new(expected: Option<Versions>, redo: bool, may_double: bool) -> Self {
        let tracked = |expected| Tracked { expected, redo, may_double, ..Tracked::default() };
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

    /// Whether the same places were changed before a break, or the same command was run, and the
    /// attempt has started afresh since.
    pub fn may_double(&self) -> bool {
        self.0.as_ref().is_some_and(|tracked| tracked.may_double)
    }

    /// Whether that is so, and the new content of a resource only adds text that the old one has.
    pub fn doubles(&self, old: &[u8], new: &[u8]) -> bool {
        self.may_double() && adds_only_old_text(old, new)
    }

    /// Says that a resource has its old content still or again, because the new one
    /// [doubles](Seen::doubles) an edit. Whatever the runner returns, the action is recorded as
    /// failed with this error, and the Principal is asked whether it is a repeat.
    pub fn refuse_double(&self, resource: &str) -> ActError {
        let why = format!(
            "{resource} was left as it was: this only adds text that it has from before a break; \
             if that is meant, ask `again`"
        );
        let error = ActError::Failed(why);
        let guarded = self.0.iter().filter(|tracked| tracked.may_double);
        guarded.for_each(|tracked| *lock(&tracked.doubled) = Some(error.clone()));
        error
    }

    pub(super) fn doubled(&self) -> Option<ActError> {
        lock(&self.0.as_ref()?.doubled).clone()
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
