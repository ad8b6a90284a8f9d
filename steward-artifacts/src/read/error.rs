//! One line that says where a file is wrong, and why.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error as Yaml, ExternalMessageSource, MessageFormatter, UserMessageFormatter};

use super::node::{Node, narrow};
use super::{MAX_DEPTH, MAX_DOCUMENTS};
use crate::artifact::KIND_KEYS;
use crate::error::{one_line, quote, suggest};

/// Why a file cannot be read. It shows as one line, to put after the file's name, and repeats
/// nothing that looks like a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
#[non_exhaustive]
pub struct ReadError {
    /// The line, from 1.
    pub line: usize,
    /// The character in the line, from 1.
    pub column: usize,
    /// What is wrong there.
    pub cause: String,
}

impl ReadError {
    pub(super) fn new(line: usize, column: usize, cause: &str) -> Self {
        Self { line: line.max(1), column: column.max(1), cause: one_line(cause, 600) }
    }

    /// Adds what pasting leaves in a line, where the complaint alone would not lead to it.
    pub(super) fn explained(mut self, source: &str) -> Self {
        let line = source.lines().nth(self.line - 1).unwrap_or_default();
        if line.starts_with("```") {
            self.cause = "this is a Markdown code fence: remove it and the closing one".into();
        } else if let Some(space) = line.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
            let code = u32::from(space);
            self.cause += &format!("; the line has U+{code:04X}, which only looks like a space");
        }
        self
    }

    pub(super) fn from_yaml(error: &Yaml) -> Self {
        let cause = match (error.budget_breach(), error.original_error()) {
            _ if is_too_deep(error) => format!("values are nested more than {MAX_DEPTH} deep"),
            (Some(BudgetBreach::Documents { .. }), _) => {
                format!("the file has more than {MAX_DOCUMENTS} documents")
            }
            (Some(_), _) | (_, Yaml::AliasReplayLimitExceeded { .. }) => {
                "the file holds too many values, counting all that its aliases stand for".into()
            }
            (_, Yaml::DuplicateMappingKey { key: Some(key), .. }) => {
                let joined = KIND_KEYS.contains(&key.as_str());
                let help = if joined { "; is a `---` missing between two artifacts?" } else { "" };
                format!("the key {} is repeated{help}", quote(key))
            }
            (_, Yaml::UnknownAnchor { .. }) => {
                "unknown alias: quote a text that starts with `*`".into()
            }
            (_, Yaml::UnsupportedTag { .. }) => {
                "unknown tag: quote a text that starts with `!`".into()
            }
            (_, error) => UserMessageFormatter.format_message(error).into_owned(),
        };
        let place = error.location().map(|at| (narrow(at.line()), narrow(at.column())));
        Fault { cause, place, key: None }.into()
    }
}

/// The parser looks ahead, so it may meet a limit of its own before the budget's is reached.
fn is_too_deep(error: &Yaml) -> bool {
    match error.original_error() {
        Yaml::ExternalMessage { source, .. } => matches!(
            &**source,
            ExternalMessageSource::Parser(scan) if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded)
        ),
        _ => matches!(error.budget_breach(), Some(BudgetBreach::Depth { .. })),
    }
}

/// A complaint on its way out, which picks up the innermost place and key that it passes.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Fault {
    cause: String,
    place: Option<(u32, u32)>,
    key: Option<String>,
}

impl Fault {
    pub fn at(mut self, node: &Node) -> Self {
        self.place.get_or_insert((node.line, node.column));
        self
    }

    pub fn under(mut self, key: Option<&str>) -> Self {
        self.key = self.key.or_else(|| key.map(quote));
        self
    }
}

impl From<Fault> for ReadError {
    fn from(Fault { cause, place, key }: Fault) -> Self {
        let (line, column) = place.unwrap_or_default();
        let within = key.map(|key| format!("in {key}: ")).unwrap_or_default();
        Self::new(line as usize, column as usize, &(within + &cause))
    }
}

impl de::Error for Fault {
    fn custom<T: Display>(cause: T) -> Self {
        Self { cause: cause.to_string(), place: None, key: None }
    }

    /// Names the sort of value and not the value, which may be a secret of no known shape.
    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(_) => "a text",
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            Unexpected::Unit | Unexpected::Option => "no value",
            _ => "something else",
        };
        Self::custom(format_args!("expected {}, found {found}", in_plain_words(expected)))
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {}", in_plain_words(expected)))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        crate::field::unknown_key(key, known)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown word {}; {}", quote(word), suggest(word, known)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("the key `{key}` is missing"))
    }
}

fn in_plain_words(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "u32" => "a whole number from 0 to 4294967295".into(),
        "u64" | "usize" => "a whole number that is not negative".into(),
        "a boolean" => "`true` or `false`".into(),
        "a string" => "a text".into(),
        "a sequence" => "a list".into(),
        _ => expected,
    }
}
