//! All that a job would touch.

use std::path::{Path, PathBuf};

use steward_core::{ActError, Touch};

use super::Root;
use super::drafts::is_draft;
use super::git::git_part;
use super::job::{Job, Verb};
use super::place::resource;
use super::tree::Tree;
use crate::error::cause;

/// A job's real places, and what the gate judges of it.
#[derive(Default)]
pub(super) struct Route {
    pub touches: Vec<Touch>,
    /// The real path below the root.
    pub path: PathBuf,
    /// Where a move really goes.
    pub target: PathBuf,
    /// What is below a folder that is deleted or moved, unless that cannot be listed.
    pub tree: Option<Tree>,
    /// The resource as it was typed, for messages.
    pub typed: String,
}

impl Route {
    /// That the action did not happen.
    pub fn failed(&self, error: std::io::Error) -> ActError {
        ActError::Failed(format!("{}: {}", self.typed, cause(error)))
    }

    /// That the action was begun, or may not last.
    pub fn unsure(&self, error: std::io::Error) -> ActError {
        ActError::Unknown(format!("{}: {}", self.typed, cause(error)))
    }
}

impl Root {
    /// This never fails: what is wrong on the disk is told only to a caller whose grant covers the
    /// path that it typed.
    pub(super) fn route(&self, job: &Job) -> Route {
        let actions: &[&str] = match job.verb {
            Verb::Read => &["read"],
            Verb::List => &["list"],
            Verb::Write => &["write"],
            Verb::Delete => &["delete"],
            Verb::Move => &["read", "delete"],
            Verb::Exec => &["exec"],
        };
        let whole = matches!(job.verb, Verb::Delete | Verb::Move);
        let mut route = Route { typed: job.resource(&self.id), ..Route::default() };
        let mut ends = vec![(actions, &job.path)];
        ends.extend(job.target.iter().map(|target| (&["write"][..], target)));
        let touch = |actions: &[&str], path: &Path, unlisted| {
            let touch = |it: &&str| Touch { unlisted, ..Touch::new(*it, resource(&self.id, path)) };
            actions.iter().map(touch).collect::<Vec<_>>()
        };

        // What was typed comes first, so that a denial speaks of that if it can.
        route.touches.extend(ends.iter().flat_map(|(actions, typed)| touch(actions, typed, false)));
        let mut places = Vec::new();
        for (actions, typed) in &ends {
            let mut located = self.locate(typed, !whole);
            let others = located.names.iter().skip(1);
            route.touches.extend(others.flat_map(|name| touch(actions, name, false)));
            let real = located.names.pop().unwrap_or_default();
            if let Some(why) = located.astray.or_else(|| self.bar(&real, job.verb)) {
                route.touches.push(Touch::barred(format!("{} {why}", resource(&self.id, typed))));
                return route;
            }
            places.push(real);
        }
        if whole {
            route.tree = self.tree(&places[0]);
            for ((actions, _), place) in ends.iter().zip(&places) {
                let below = |(path, _): &(PathBuf, _)| touch(actions, &place.join(path), false);
                match &route.tree {
                    Some(tree) => route.touches.extend(tree.iter().flat_map(below)),
                    None => route.touches.extend(touch(actions, place, true)),
                }
            }
        }
        let mut places = places.into_iter();
        (route.path, route.target) = places
            .next()
            .map_or_else(Default::default, |path| (path, places.next().unwrap_or_default()));
        route
    }

    /// Why no grant lets this be done to a real place.
    pub(super) fn bar(&self, path: &Path, verb: Verb) -> Option<&'static str> {
        let (guard, absolute) = (self.local.guard(), self.path.join(path));
        let changes = matches!(verb, Verb::Write | Verb::Delete | Verb::Move);
        if guard.sealed.cover(&absolute) || path.iter().any(is_draft) {
            Some("is the host's own, and no grant reaches it")
        } else if changes && path.as_os_str().is_empty() {
            Some("is the managed directory itself")
        } else if changes && guard.forbids_changing(&absolute) {
            Some(
                "is or holds a store, a run file or a file in a card's command, so no grant changes it",
            )
        } else if changes && git_part(path).is_some() {
            // Git runs what its hooks and settings name, outside any grant.
            Some("is git's own, so no grant changes it as a file")
        } else {
            None
        }
    }
}
