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
