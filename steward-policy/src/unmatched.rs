//! Patterns that can give nothing, because no resource has the id that they start with.

use std::fmt;

use steward_artifacts::{AuthorityGrant, Effect};

use crate::pattern::{Mode, Pattern};
use crate::text::{fold, quote, segment_matches};

/// A scope or allow pattern that can match no registered resource. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnmatchedPattern {
    /// The pattern as it was written.
    pub pattern: String,
    /// What it probably means, unless no resource is registered.
    pub suggestion: Option<String>,
}

/// The first pattern of the grant's scope or allow rules that can match none of the resources.
///
/// Such a pattern starts at a resource's id, so `*.md` gives nothing; `repo/**/*.md` was probably
/// meant. Forbid and confirm patterns match at any depth, and invalid ones are found on compiling.
pub fn unmatched_pattern(
    grant: &AuthorityGrant,
    resource_ids: &[&str],
) -> Option<UnmatchedPattern> {
    let allows =
        grant.rules.iter().filter(|rule| rule.effect == Effect::Allow).map(|rule| &rule.resources);
    [&grant.resource_scope].into_iter().chain(allows).flatten().flatten().find_map(|written| {
        let pattern = Pattern::parse(written).ok()?;
        let top = pattern
            .text(Mode::Strict)
            .split('/')
            .next()
            .filter(|top| !top.is_empty())
            .unwrap_or("*");
        let matches = resource_ids.iter().any(|id| segment_matches(top, id));
        (!matches).then(|| UnmatchedPattern {
            pattern: written.clone(),
            suggestion: suggest(written, resource_ids),
        })
    })
}

fn suggest(written: &str, ids: &[&str]) -> Option<String> {
    let mut segments: Vec<&str> =
        written.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    let top = *segments.first()?;
    if let Some(id) = ids.iter().find(|id| fold(id) == fold(top)) {
        segments[0] = id;
    } else if segments.len() == 1 && top.contains('*') {
        segments.splice(..0, [*ids.first()?, "**"]);
    } else {
        segments.insert(0, ids.first()?);
    }
    Some(segments.join("/"))
}

impl fmt::Display for UnmatchedPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the pattern {} can match no registered resource, as a pattern starts at a resource's id; ",
            quote(&self.pattern)
        )?;
        match &self.suggestion {
            Some(suggestion) => write!(f, "it probably means {}", quote(suggestion)),
            None => f.write_str("register a resource first"),
        }
    }
}

impl std::error::Error for UnmatchedPattern {}
