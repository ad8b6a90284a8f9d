//! The bounds of projects on an action's effects, in a form that needs no state.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::artifacts::ResourceId;
use crate::engine::State;
use crate::engine::gate::resource_id;
use crate::engine::work::Order;
use crate::error::Refusal;
use crate::policy::Authority;

/// What projects allow an order in some managed resources.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProjectLimits {
    /// That of the project which the order's goal belongs to. It bounds every path.
    own: Option<Authority>,
    resources: Vec<ResourceLimits>,
}

#[derive(Clone, Debug)]
struct ResourceLimits {
    id: ResourceId,
    root: PathBuf,
    /// The limit of the project that this resource is.
    named: Option<Authority>,
    /// The other projects whose folders hold this resource's, or lie in it.
    overlaps: Vec<(ResourceId, PathBuf, Authority)>,
}

impl ProjectLimits {
    /// Each limit on a path, with the name by which that project knows the path.
    pub(crate) fn over<'s, 'p>(&'s self, path: &'p str) -> Vec<(&'s Authority, Cow<'p, str>)> {
        let resource = self.resources.iter().find(|it| it.id == *resource_id(path));
        let named = self.own.as_ref().or(resource.and_then(|it| it.named.as_ref()));
        let mut limits = Vec::from_iter(named.map(|limit| (limit, path.into())));
        let Some(resource) = resource.filter(|it| !it.overlaps.is_empty()) else { return limits };
        let segments = path.split('/').filter(|it| !matches!(*it, "" | "."));
        let real = resource.root.join(segments.skip(1).collect::<PathBuf>());
        let depth = |folder: &Path| real.starts_with(folder).then(|| folder.components().count());
        let innermost = resource.overlaps.iter().filter_map(|(_, folder, _)| depth(folder)).max();
        for (id, folder, limit) in &resource.overlaps {
            if let Some(rest) =
                real.strip_prefix(folder).ok().filter(|_| depth(folder) == innermost)
            {
                limits.push((limit, format!("{id}/{}", rest.display()).into()));
            }
        }
        limits
    }
}

impl State {
    /// The limits that [`ensure_within_projects`](State::ensure_within_projects) holds an order to
    /// in these resources.
    pub(crate) fn project_limits<'a>(
        &self,
        order: &Order,
        resources: impl Iterator<Item = &'a str>,
    ) -> Result<ProjectLimits, Refusal> {
        if self.data.projects.is_empty() {
            return Ok(ProjectLimits::default());
        }
        let limit = |id: &ResourceId| self.alone(&self.project(id)?.grant(id)?);
        let own = self.project_of_goal(order.goal()).map(limit).transpose()?;
        let mut limits = ProjectLimits { own, resources: Vec::new() };
        for id in resources.collect::<BTreeSet<_>>() {
            let Some((id, card)) = self.data.resources.get_key_value(id) else { continue };
            let root = card.document.path.as_deref().map(Path::new);
            let overlaps = root.map(|root| self.overlapping_projects(id, root)).unwrap_or_default();
            let overlaps = overlaps.into_iter();
            limits.resources.push(ResourceLimits {
                id: id.clone(),
                root: root.map(Path::to_owned).unwrap_or_default(),
                named: self.data.projects.contains_key(id).then(|| limit(id)).transpose()?,
                overlaps: overlaps
                    .map(|(id, folder)| Ok((id.clone(), folder.to_owned(), limit(id)?)))
                    .collect::<Result<_, Refusal>>()?,
            });
        }
        Ok(limits)
    }
}
