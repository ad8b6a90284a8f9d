//! What a command's grant and its card say of each place.

use std::path::{Component, Path, PathBuf};

use steward_core::artifacts::Confinement;
use steward_core::policy::{Authority, Params, Verdict};
use steward_core::{Effect, Permit, Touch};

use super::Root;
use super::place::judged;
use crate::guard::real;
use crate::local::on_card;

/// The verdicts of one permit, in a form that can go to another thread. They permit nothing.
pub(super) struct Rules {
    /// Two permits that agree in these give the same verdicts on reading.
    pub authority: Authority,
    pub params: Params,
    /// Whether the Principal has approved this very command.
    pub is_approved: bool,
    touch: Box<dyn Fn(&Touch) -> Verdict + Send + Sync>,
    effect: Box<dyn Fn(&Effect) -> Verdict + Send + Sync>,
}

impl Rules {
    pub fn of(permit: &Permit) -> Self {
        let (authority, mut params) = (permit.authority().clone(), permit.params().clone());
        params.retain(|name, _| authority.reads_param(name));
        let is_approved = permit
            .touches()
            .iter()
            .any(|it| permit.verdict(&it.action, &it.resource) == Verdict::Confirm);
        Self {
            is_approved,
            authority,
            params,
            touch: Box::new(permit.verdicts()),
            effect: Box::new(permit.effect_verdicts()),
        }
    }

    pub fn of_touch(&self, touch: &Touch) -> Verdict {
        (self.touch)(touch)
    }

    pub fn of_effect(&self, effect: &Effect) -> Verdict {
        (self.effect)(effect)
    }

    /// Whether an action is allowed on a place and on whatever may be below it.
    pub fn allows_all(&self, action: &str, resource: &str) -> bool {
        self.of_touch(&Touch { unlisted: true, ..Touch::new(action, resource) }) == Verdict::Allow
    }

    /// The effects of an action on a place outside that is opened as a whole: on the place itself, and
    /// on whatever within it a forbid or confirm rule names together with that place.
    pub fn on_whole(&self, effect: Effect) -> Vec<Effect> {
        let (action, place) = (&effect.action, &effect.resource);
        let (top, elsewhere) = (place.split('/').next(), "\u{fffd}");
        let mut within = std::collections::BTreeSet::new();
        for pattern in self.authority.restricted_patterns() {
            let rests = pattern.match_indices('/').map(|(at, _)| &pattern[at..]);
            let is_about_place = |rest: &&str| {
                self.restriction(action, &format!("{place}{rest}"))
                    < self.restriction(action, place)
                    && (pattern.split('/').next() == top
                        || self.restriction(action, &format!("{elsewhere}{rest}"))
                            == Verdict::Allow)
            };
            within.extend(rests.rev().find(is_about_place));
        }
        let within = Vec::from_iter(
            within.into_iter().map(|rest| by_card(Effect::new(action, format!("{place}{rest}")))),
        );
        [effect].into_iter().chain(within).collect()
    }

    /// The lowest verdict on some effects.
    pub fn of_all(&self, effects: &[Effect]) -> Verdict {
        effects.iter().map(|it| self.of_effect(it)).min().unwrap_or(Verdict::Allow)
    }

    /// The effects of opening an outside folder for writing, in a directory with this `id`. A command
    /// that the Principal has approved needs no allow rule for that.
    ///
    /// A name that may not be read either is hidden there. A rule against writing or deleting any
    /// other counts against doing that anywhere in the folder.
    pub fn on_writable(&self, place: &str, id: &str) -> Vec<Effect> {
        let mut write = Effect::new("write", place);
        write.by_card = self.is_approved;
        let restricted = ["read", "delete"].map(|action| by_card(Effect::new(action, place)));
        let mut effects =
            Vec::from_iter([write].into_iter().chain(restricted).flat_map(|it| self.on_whole(it)));
        for pattern in self
            .authority
            .restricted_patterns()
            .filter(|it| ![id, "web", "outside"].contains(&it.split('/').next().unwrap_or(it)))
        {
            let name = format!("{place}/{pattern}");
            let is_named =
                |action: &&str| self.restriction(action, &name) < self.restriction(action, place);
            let named =
                ["write", "delete"].into_iter().filter(|_| !is_named(&"read")).filter(is_named);
            effects.extend(named.map(|action| by_card(Effect::new(action, &name))));
        }
        effects
    }

    /// What the forbid and confirm rules alone say, whatever has been approved.
    pub fn restriction(&self, action: &str, resource: &str) -> Verdict {
        let mut effect = by_card(Effect::new(action, resource));
        // No approval is for an empty version.
        effect.version = Some(String::new());
        self.of_effect(&effect)
    }
}

pub(super) fn by_card(mut effect: Effect) -> Effect {
    effect.by_card = true;
    effect
}

/// A real path outside the directory, as grants see it.
pub(super) fn outside(path: &Path) -> String {
    format!("outside{}", judged(path.as_os_str()).trim_end_matches('/'))
}

/// The paths under one key of a card.
#[derive(Default)]
pub(super) struct Listed {
    /// Below the directory's root.
    pub inside: Vec<PathBuf>,
    /// Absolute, as they are written.
    pub outside: Vec<PathBuf>,
}

impl Listed {
    pub fn covers(&self, path: &Path) -> bool {
        self.inside.iter().any(|place| path.starts_with(place))
    }
}

impl Root {
    /// Links in the directory are anybody's work, so a name there is taken as it stands.
    pub(super) fn listed(&self, written: &[String]) -> Listed {
        let mut listed = Listed::default();
        for path in written.iter().map(|it| on_card(&self.base, it)) {
            let plain = !path.components().any(|part| part == Component::ParentDir);
            let place =
                if plain && path.starts_with(&self.path) { path.clone() } else { real(&path) };
            match place.strip_prefix(&self.path) {
                Ok(below) => listed.inside.push(below.components().collect()),
                Err(_) => listed.outside.push(path),
            }
        }
        listed
    }

    /// Whether a command can change nothing but the directory and its caches.
    pub(super) fn keeps_commands_in(&self) -> bool {
        self.terms.confinement == Confinement::Kernel
            && !self.terms.network
            && self.listed(&self.terms.writable).outside.is_empty()
    }
}
