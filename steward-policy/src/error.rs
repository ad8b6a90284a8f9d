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
pub(crate) struct Work(usize);

impl Work {
    pub fn new() -> Self {
        Self(50_000_000)
    }

    /// The smaller allowance of a check or a shortcut.
    pub fn brief() -> Self {
        Self(2_000_000)
    }

    pub fn left(&self) -> usize {
        self.0
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), TooComplex> {
        let left = self.0.checked_sub(steps);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or(TooComplex)
    }
}
