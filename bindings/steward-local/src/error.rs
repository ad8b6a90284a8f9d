//! Why a card cannot be served on this machine.

use std::fmt::Display;

/// Why a card's directory cannot be opened, or its program cannot be started.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{card}: {cause}")]
#[non_exhaustive]
pub struct LocalError {
    /// The id on the card.
    pub card: String,
    /// One line that says what is wrong.
    pub cause: String,
}

impl LocalError {
    pub(crate) fn new(card: impl Display, cause: impl Display) -> Self {
        Self { card: card.to_string(), cause: cause.to_string() }
    }
}

/// An error of the operating system, as the end of a lowercase line.
pub(crate) fn cause(error: impl Into<std::io::Error>) -> String {
    let text = error.into().to_string();
    text.split_once(" (os error").map_or_else(|| text.clone(), |(words, _)| words.to_lowercase())
}
