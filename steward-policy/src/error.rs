//! Errors that several operations share.

use std::fmt::Display;

/// A document that means nothing, such as one with a pattern in another glob dialect. It displays as
/// one line: the document, the place in it and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

impl PolicyError {
    pub(crate) fn new(document: impl Display, place: impl Display, cause: impl Display) -> Self {
        Self(format!("{document}, {place}: {cause}"))
    }
}

/// An exact answer would take more work than is allowed, so none is given.
///
/// Work is counted in steps, not time: the same grants are refused on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the grants are too intricate to compare exactly; use fewer overlapping wildcards and conditions"
)]
#[non_exhaustive]
pub struct TooComplex;

/// What is left of the work that one question may take. A step is a few nanoseconds and keeps at
/// most a few bytes.
///
/// A matcher that runs out says "no match" at once. So a yes is always true, and whoever relies on
/// a no has to [`spend`](Self::spend) afterwards, which then fails.
pub(crate) struct Work(usize);

impl Work {
    #[inline]
    pub fn new() -> Self {
        Self(50_000_000)
    }

    /// The smaller allowance of a shortcut, which may fail without harm.
    pub fn brief() -> Self {
        Self(5_000_000)
    }

    pub fn left(&self) -> usize {
        self.0
    }

    /// Takes the steps, and says whether any are left.
    #[inline(always)]
    pub fn afford(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps);
        self.0 > 0
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), TooComplex> {
        if self.afford(steps) { Ok(()) } else { Err(TooComplex) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Work;
    use crate::decision::Cause;
    use crate::pattern::Subject;
    use crate::rule::Request;
    use crate::{Authority, Params};

    fn compile(rules: serde_json::Value) -> Authority {
        Authority::new(
            &serde_json::from_value(json!({"authority_grant_id": "g", "rules": rules})).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn running_out_of_work_never_hides_a_forbid() {
        let params: Params = serde_json::from_value(json!({"to": ["a", "one two"]})).unwrap();
        let path = Subject { exact: b"p/a/key.pem", folded: b"p/a/key.pem", is_pattern: false };
        for gives in ["allow", "confirm"] {
            let forbid = json!({"forbid": "*", "resources": "a/*.pem", "where": {"to": "*e t*"}});
            let authority = compile(json!([{gives: "*"}, forbid]));
            let forbidden = |steps| match authority
                .decide(&Request { action: b"read", path, params: &params }, &mut Work(steps))
            {
                Err(Cause::TooCostly) => false,
                Err(Cause::Forbidden(_)) => true,
                other => panic!("{other:?} with {steps} steps"),
            };
            assert!((1..300).contains(&(0..300).filter(|steps| forbidden(*steps)).count()));
        }
    }

    #[test]
    fn running_out_of_work_never_changes_what_a_search_finds() {
        for (forbidden, left) in [("*.r*", false), ("*.md", true)] {
            let authority = compile(json!([
                {"allow": "*", "resources": "p/*.rs", "where": {"to": "a*"}},
                {"forbid": "*", "resources": forbidden, "where": {"to": "*A*"}},
            ]));
            let answers: Vec<_> = (0..4000)
                .step_by(3)
                .filter_map(|steps| authority.leaves_any("", &mut Work(steps)).ok())
                .collect();
            assert!(!answers.is_empty() && answers.iter().all(|answer| *answer == left));
        }
    }
}
