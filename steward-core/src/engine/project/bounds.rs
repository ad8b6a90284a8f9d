//! What projects take away from every order, whatever its own grants say.
//!
//! These bounds are read from the state at each ruling and are never copied into a grant, so a
//! change of level or mode reaches work that is already running.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::autonomy::{EXEC, SPAWN};
use super::{Autonomy, Mode, Project};
use crate::artifacts::{AuthorityGrant, GoalId, ResourceCard, ResourceId, Timestamp};
use crate::engine::State;
use crate::engine::actor::Actor;
use crate::engine::command::Tx;
use crate::engine::event::Stamp;
use crate::engine::gate::{BARRED, resource_id};
use crate::engine::grant::Compiled;
use crate::engine::work::{Order, Stop};
use crate::error::{Refusal, ensure, refusal};
use crate::policy::{Authority, Decision, Params, Verdict, normalize_resource};

impl Project {
    /// What its orders hold at most: its level, on its allow list, less what is denied to it.
    pub(super) fn grant(&self, id: &ResourceId) -> Result<AuthorityGrant, Refusal> {
        let level = match self.mode {
            Mode::Active => self.settings.autonomy,
            Mode::Paused | Mode::Frozen => self.settings.autonomy.min(Autonomy::Investigator),
        };
        let grant = self.settings.grant(id, level)?.forbid(&self.settings.deny);
        Ok(if self.mode == Mode::Frozen { grant.forbid(["*"]) } else { grant })
    }

    fn denial(&self, id: &ResourceId, decision: &Decision) -> Refusal {
        match self.mode {
            Mode::Frozen => refusal!(ExceedsAuthority, "the project {id} is frozen"),
            Mode::Paused => refusal!(ExceedsAuthority, "the project {id} is paused: {decision}"),
            Mode::Active => refusal!(ExceedsAuthority, "{decision}"),
        }
    }
}

/// Judges the touches of one call, compiling each project's grant at most once.
struct Bounds<'a> {
    state: &'a State,
    params: &'a Params,
    now: Timestamp,
    compiled: HashMap<&'a ResourceId, Authority>,
    /// The other projects whose folders hold a resource's, or lie in it.
    overlaps: HashMap<&'a ResourceId, Vec<(&'a ResourceId, &'a Path)>>,
}

impl<'a> Bounds<'a> {
    fn ensure(&mut self, id: &'a ResourceId, action: &str, path: &str) -> Result<(), Refusal> {
        let project = self.state.project(id)?;
        if !self.compiled.contains_key(id) {
            self.compiled.insert(id, self.state.alone(&project.grant(id)?)?);
        }
        let decision = self.compiled[id].check(action, path, self.params, self.now);
        if decision.verdict() == Verdict::Deny {
            Err(project.denial(id, &decision))
        } else {
            Ok(())
        }
    }

    /// A folder can have two names, so a path is also judged by the innermost project that it is in.
    fn ensure_elsewhere(&mut self, action: &str, path: &str, deep: bool) -> Result<(), Refusal> {
        let data = &self.state.data;
        let Some((named, card)) = data.resources.get_key_value(resource_id(path)) else {
            return Ok(());
        };
        let Some(root) = card.document.path.as_deref().map(Path::new) else { return Ok(()) };
        let others = self.overlaps.entry(named);
        let others = others.or_insert_with(|| self.state.overlapping_projects(named, root));
        if others.is_empty() {
            return Ok(());
        }
        let (others, path) = (others.clone(), normalize_resource(path).unwrap_or_default());
        let real = root.join(path.split_once('/').map_or("", |(_, rest)| rest));
        let depth = |folder: &Path| real.starts_with(folder).then(|| folder.components().count());
        let innermost = others.iter().filter_map(|(_, folder)| depth(folder)).max();
        for (id, folder) in others {
            // A program is confined by the resource that it was started in, not by its other name.
            if folder == root && action.eq_ignore_ascii_case(EXEC) {
                self.ensure(id, "write", id.as_str())?;
            }
            match real.strip_prefix(folder) {
                Ok(rest) if depth(folder) == innermost => {
                    self.ensure(id, action, &format!("{id}/{}", rest.display()))?;
                }
                // A program can write anywhere in the resource that it was started in.
                Err(_) if action.eq_ignore_ascii_case(EXEC) => {
                    self.ensure(id, "write", id.as_str())?;
                }
                Err(_) if deep && folder.starts_with(&real) => {
                    self.ensure(id, action, id.as_str())?
                }
                Ok(_) | Err(_) => {}
            }
        }
        Ok(())
    }
}

impl State {
    /// A grant under the standing policy's classes and restrictions, without needing it to give.
    pub(super) fn alone(&self, grant: &AuthorityGrant) -> Result<Authority, Refusal> {
        self.authority(None)?.authority.beyond(grant).map_err(|it| refusal!(Invalid, "{it}"))
    }

    /// What an actor holds of a project's level, less what is denied to the project. The standing
    /// policy bounds the Steward; of the Principal it asks only what it forbids.
    pub(super) fn level_for(&self, by: &Actor, id: &ResourceId) -> Result<Authority, Refusal> {
        let settings = &self.project(id)?.settings;
        let grant = settings.autonomy.grant(id)?.forbid(&settings.deny);
        if *by == Actor::Principal {
            return self.alone(&grant);
        }
        self.authority(None)?.authority.narrow(&grant).map_err(|it| refusal!(Invalid, "{it}"))
    }

    /// The other projects whose folders hold a resource's `root`, or lie in it.
    pub(super) fn overlapping_projects(
        &self,
        resource: &ResourceId,
        root: &Path,
    ) -> Vec<(&ResourceId, &Path)> {
        let is_project = self.data.projects.contains_key(resource);
        let live = self.data.projects.iter().filter(|(id, _)| self.project(id).is_ok());
        let all = live.map(|(id, it)| (id, Path::new(&it.settings.path)));
        // Within a project, one that lies further out has nothing to say.
        all.filter(|(id, it)| {
            *id != resource && (it.starts_with(root) || (!is_project && root.starts_with(it)))
        })
        .collect()
    }

    pub(super) fn project_of_goal(&self, goal: &GoalId) -> Option<&ResourceId> {
        Some(&self.data.goals.get(goal)?.charter.as_ref()?.project)
    }

    /// Refuses a call that goes beyond a project that it touches, or that its goal belongs to.
    pub(crate) fn ensure_within_projects<'a>(
        &self,
        order: &Order,
        touches: impl Iterator<Item = (&'a str, &'a str, bool)>,
        params: &Params,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if self.data.projects.is_empty() {
            return Ok(());
        }
        let (compiled, overlaps) = (HashMap::new(), HashMap::new());
        let mut bounds = Bounds { state: self, params, now, compiled, overlaps };
        let own = self.project_of_goal(order.goal());
        for (action, path, unlisted) in touches.filter(|(action, ..)| *action != BARRED) {
            let named = self.data.projects.get_key_value(resource_id(path)).map(|(id, _)| id);
            // The goal's own project covers no path outside it.
            if let Some(id) = own.or(named) {
                bounds.ensure(id, action, path)?;
            }
            bounds.ensure_elsewhere(action, path, unlisted)?;
        }
        Ok(())
    }

    /// Refuses a program in a project's folder if a project inside that may not be changed.
    pub(super) fn ensure_inner_projects_allow(
        &self,
        id: &ResourceId,
        params: &Params,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let (compiled, overlaps) = (HashMap::new(), HashMap::new());
        let mut bounds = Bounds { state: self, params, now, compiled, overlaps };
        bounds.ensure_elsewhere(EXEC, id.as_str(), false)
    }

    /// The chain that a runner filters by, which in a project is also bounded by that.
    pub(crate) fn bounded(
        &self,
        chain: &Compiled,
        card: Option<&Arc<ResourceCard>>,
    ) -> Result<Authority, Refusal> {
        let project = card.and_then(|card| self.data.projects.get_key_value(&card.resource_id));
        let Some((id, project)) = project else {
            return Ok(chain.authority.clone());
        };
        chain.narrow(project.grant(id)?)
    }

    /// Refuses a grant that asks an initiative's project for more than its level, so that the
    /// Principal is never asked to approve what could not be used.
    pub(crate) fn ensure_project_gives(
        &self,
        goal: &GoalId,
        grant: &AuthorityGrant,
    ) -> Result<(), Refusal> {
        let Some(id) = self.project_of_goal(goal) else { return Ok(()) };
        let level = self.project(id)?.settings.autonomy;
        let whole = self.alone(&level.grant(id)?.depth(u32::MAX))?;
        // Only what it would reach counts here. Its limits are for its parent to judge.
        let reach = AuthorityGrant { delegation_depth: 0, ..grant.clone() };
        match whole.derive(&reach) {
            Err(error) if error.exceeds_parent() => {
                Err(refusal!(Forbidden, "{goal} has only the level {level} on {id}: {error}"))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// Refuses delegation by a participant in a project that does not hold `spawn`.
    pub(crate) fn ensure_project_spawns(
        &self,
        goal: &GoalId,
        stamp: &Stamp,
    ) -> Result<(), Refusal> {
        let Some(id) = self.project_of_goal(goal).filter(|_| stamp.by.order().is_some()) else {
            return Ok(());
        };
        let held = self.alone(&self.project(id)?.grant(id)?)?;
        let decision = held.check(SPAWN, id.as_str(), &Params::new(), stamp.at);
        ensure!(
            decision.verdict() == Verdict::Allow,
            ExceedsAuthority,
            "delegating in {id} takes {SPAWN}, and {decision}"
        );
        Ok(())
    }

    /// The actions of a project's level that the standing policy does not let the Steward have.
    pub(crate) fn withheld(&self, id: &ResourceId, project: &Project) -> Vec<&'static str> {
        let meta = &self.data.meta;
        if meta.policy_implied && !meta.policy_revoked {
            return Vec::new();
        }
        let whole = project.settings.autonomy;
        let held = self.authority(None).ok().zip(whole.grant(id).ok());
        let held = held.and_then(|(policy, grant)| policy.authority.narrow(&grant).ok());
        whole.actions().filter(|it| !held.as_ref().is_some_and(|held| held.may_ever(it))).collect()
    }
}

impl Tx<'_> {
    /// Stops each attempt that is in the middle of an action which a project no longer allows.
    pub(super) fn stop_what_projects_deny(&mut self) -> Result<(), Refusal> {
        let data = &self.data;
        let acting = data.unsettled.keys().filter_map(|(_, seq)| data.actions.get(seq));
        let denied = acting.filter(|it| {
            self.order(&it.order).is_ok_and(|order| {
                self.ensure_within_projects(order, it.call.touched(), &it.call.params, self.at)
                    .is_err()
            })
        });
        let orders: Vec<_> = denied.map(|action| action.order.clone()).collect();
        orders.iter().try_for_each(|order| self.stop_attempt(order, Stop::Interrupted))
    }
}
