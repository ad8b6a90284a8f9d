//! What can be wrong with a value, and how to say so without repeating a secret.

use crate::mask_secrets;

/// A value that no artifact can hold. The message is one line and never repeats a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArtifactError {
    /// The text is not an id.
    #[error(
        "{0} is not an id: use 1 to 128 ASCII letters, digits and `_ - . : @`, starting with a letter or digit"
    )]
    Id(String),
    /// The text is not a point in time.
    #[error("{0} is not a time with an offset, such as `2030-01-01T12:00:00Z`")]
    Timestamp(String),
    /// The text is not a length of time.
    #[error("{text} is not a length of time: {help}")]
    Span {
        /// The text, quoted.
        text: String,
        /// What to write instead.
        help: &'static str,
    },
    /// The word is not in its vocabulary.
    #[error("unknown {vocabulary} {word}; {help}")]
    Word {
        /// What the word should have named, such as `risk level`.
        vocabulary: &'static str,
        /// The word, quoted.
        word: String,
        /// The nearest word, or all of them.
        help: String,
    },
    /// A value built in code breaks a rule that reading it would enforce.
    #[error("{0}")]
    Invalid(String),
}

/// Quotes somebody's text for a message: masked, short, and free of control characters.
pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", one_line(text, 60))
}

/// Masks before it cuts, since half a secret no longer looks like one.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    let masked = mask_secrets(text);
    let mut chars = masked.chars();
    let mut line = String::new();
    for c in chars.by_ref().take(max_chars) {
        match c {
            '"' | '\'' | '\\' => line.push(c),
            _ => line.extend(c.escape_debug()),
        }
    }
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

/// Names the choice that `typed` probably meant, or else all of them.
pub(crate) fn suggest(typed: &str, choices: &[&str]) -> String {
    match nearest(typed, choices) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("expected one of `{}`", choices.join("`, `")),
    }
}

/// The choice that `typed` is a slip away from.
pub(crate) fn nearest<'a>(typed: &str, choices: &[&'a str]) -> Option<&'a str> {
    let typed: Vec<u8> = typed.bytes().take(128).map(|b| b.to_ascii_lowercase()).collect();
    let (edits, choice) =
        choices.iter().map(|choice| (edits(&typed, choice.as_bytes()), *choice)).min()?;
    (edits <= (choice.len() / 3).max(2) && edits < choice.len()).then_some(choice)
}

/// The Levenshtein distance.
fn edits(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.iter().enumerate() {
            let best = (diagonal + usize::from(x != y)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
