//! Restrictions that name a place on the disk, where a pattern names one in a resource. Such a rule
//! would look like protection and hold nothing back.

use std::path::{Component, Path, PathBuf};

use crate::artifacts::{Effect, ResourceCard, Rule};
use crate::error::{Refusal, ensure, refusal};

/// Refuses a forbid or confirm pattern of `owner` that leads into a card's `path`, from the root or
/// from `folder`, and does not cover what is there.
pub(crate) fn ensure_in_resources<'a>(
    owner: &str,
    rules: &[Rule],
    cards: impl Iterator<Item = &'a ResourceCard> + Clone,
    folder: Option<&str>,
) -> Result<(), Refusal> {
    let restrictions = rules.iter().filter(|rule| rule.effect != Effect::Allow);
    for pattern in restrictions.flat_map(|rule| rule.resources.iter().flatten()) {
        let start = "a pattern is a path in a resource, not on the disk";
        ensure!(!pattern.starts_with("~/"), Invalid, "{owner}: {pattern:?}: {start}");
        let Some(base) = folder.or(pattern.starts_with('/').then_some("/")) else { continue };
        let (typed, place) = (Path::new(pattern), Path::new(base).join(pattern));
        let named: PathBuf =
            typed.components().filter(|it| matches!(it, Component::Normal(_))).collect();
        let meant = |card: &ResourceCard| {
            let root = Path::new(card.path.as_ref()?);
            let holds_root =
                (typed.is_absolute() && root.starts_with(typed)).then_some(Path::new(""));
            let inside = place.strip_prefix(root).ok().or(holds_root)?;
            let meant: PathBuf =
                Path::new(card.resource_id.as_str()).iter().chain(inside).collect();
            (!meant.ends_with(&named)).then_some(meant)
        };
        if let Some(meant) = cards.clone().find_map(meant)
            && !cards.clone().any(|card| named.starts_with(card.resource_id.as_str()))
        {
            return Err(refusal!(
                Invalid,
                "{owner}: {pattern:?}: {start}; it probably means {meant:?}"
            ));
        }
    }
    Ok(())
}
