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
    touch: Box<dyn Fn(&Touch) -> Verdict + Send + Sync>,
    effect: Box<dyn Fn(&Effect) -> Verdict + Send + Sync>,
}

impl Rules {
    pub fn of(permit: &Permit) -> Self {
        let (authority, mut params) = (permit.authority().clone(), permit.params().clone());
        params.retain(|name, _| authority.reads_param(name));
        Self {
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

    /// What the forbid and confirm rules alone say.
    pub fn restriction(&self, action: &str, resource: &str) -> Verdict {
        self.of_effect(&by_card(Effect::new(action, resource)))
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
        for path in written.iter().map(|it| on_card(&self.path, it)) {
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
