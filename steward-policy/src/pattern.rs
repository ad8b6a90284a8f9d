//! Patterns over resources.

use std::borrow::Cow;
use std::fmt;

use crate::error::Work;
use crate::path::{PathError, glance, normalize};
use crate::text::{fold, glob_matches};
use crate::word::{same, segments};

const MAX_BYTES: usize = 4096;
const MAX_SEGMENTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(
        "`{0}` is not a wildcard here; use `*` or several patterns, or write `\\{0}` for the character itself"
    )]
    Dialect(char),
    #[error("a backslash only escapes one of `?[]{{}}!`; separate segments with `/`")]
    Escape,
    #[error("`**` has to stand alone between slashes, as in `src/**/*.rs`")]
    Glued,
    #[error("a pattern has at most {MAX_BYTES} bytes and {MAX_SEGMENTS} segments")]
    TooLong,
}

/// How a rule is held against a request: strictly where it gives authority, loosely where it takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Strict,
    Loose,
}

/// A normal path, to be matched.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub exact: &'a [u8],
    pub folded: &'a [u8],
    /// The path is itself a pattern, and a match has to hold for all that it stands for. Its `*` can
    /// only be matched by a `*` anyway; this keeps its `**` from being taken for one segment.
    pub is_pattern: bool,
}

/// A pattern in normal form: unescaped, with no `**` at its end or after another. The default is
/// empty and covers everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pattern {
    text: Box<str>,
    /// Present only where it differs.
    folded: Option<Box<str>>,
    wild: bool,
}

impl Pattern {
    pub fn parse(written: &str) -> Result<Self, PatternError> {
        if written.len() > MAX_BYTES {
            return Err(PatternError::TooLong);
        }
        let (mut wild, mut special, mut slashes) = (false, written.starts_with('!'), 0u16);
        for byte in written.bytes() {
            wild |= byte == b'*';
            special |= matches!(byte, b'?' | b'[' | b'{' | b'\\');
            slashes += u16::from(byte == b'/');
        }
        if usize::from(slashes) >= MAX_SEGMENTS {
            return Err(PatternError::TooLong);
        }
        let plain = if special { Cow::Owned(unescape(written)?) } else { Cow::Borrowed(written) };
        let capitals = glance(plain.as_bytes());
        let mut text = if capitals.is_some() { Cow::Borrowed(&*plain) } else { normalize(&plain)? };
        if wild && text.contains("**") {
            text = Cow::Owned(tidy(&text)?);
        }
        let folded = (capitals != Some(false))
            .then(|| fold(&text))
            .filter(|folded| *folded != text)
            .map(Box::from);
        Ok(Self { text: text.into(), folded, wild })
    }

    /// The text that is matched in this mode.
    #[inline]
    pub fn text(&self, mode: Mode) -> &str {
        match (mode, &self.folded) {
            (Mode::Loose, Some(folded)) => folded,
            _ => &self.text,
        }
    }

    pub fn is_everything(&self) -> bool {
        self.text.is_empty()
    }

    /// The pattern as something that another may cover.
    pub fn subject(&self) -> Subject<'_> {
        Subject {
            exact: self.text.as_bytes(),
            folded: self.text(Mode::Loose).as_bytes(),
            is_pattern: true,
        }
    }

    /// Whether the pattern matches the path or a folder that it lies in.
    #[inline(always)]
    pub fn covers(&self, subject: &Subject<'_>, mode: Mode, work: &mut Work) -> bool {
        let pattern = self.text(mode).as_bytes();
        let path = if mode == Mode::Strict { subject.exact } else { subject.folded };
        if pattern.is_empty() {
            true
        } else if self.wild {
            covers_wild(pattern, path, mode == Mode::Loose, subject.is_pattern, work)
        } else {
            is_under(path, pattern, b'/')
                || (mode == Mode::Loose && covers_deeper(pattern, path, work))
        }
    }
}

fn covers_deeper(literal: &[u8], path: &[u8], work: &mut Work) -> bool {
    work.afford(path.len() / 2)
        && segments(path, 0).skip(1).any(|segment| is_under(&path[segment.start..], literal, b'/'))
}

/// Whether `name` is `top` or lies below it.
#[inline(always)]
pub(crate) fn is_under(name: &[u8], top: &[u8], separator: u8) -> bool {
    name.get(top.len()).is_none_or(|next| *next == separator)
        && name.get(..top.len()).is_some_and(|start| same(start, top))
}

/// Drops each name that is, or lies below, another. The empty name is above all.
pub(crate) fn keep_tops(names: &mut Vec<impl AsRef<str>>, separator: u8) {
    // In this order, all that is below a name comes straight after it.
    let rank = |byte| if byte == separator { 0 } else { byte };
    names.sort_unstable_by(|a, b| a.as_ref().bytes().map(rank).cmp(b.as_ref().bytes().map(rank)));
    names.dedup_by(|name, top| {
        top.as_ref().is_empty()
            || is_under(name.as_ref().as_bytes(), top.as_ref().as_bytes(), separator)
    });
}

/// Placing each run between two `**` as early as it fits loses no match, so only the latest `**`
/// is ever gone back to.
fn covers_wild(
    pattern: &[u8],
    path: &[u8],
    anywhere: bool,
    path_is_pattern: bool,
    work: &mut Work,
) -> bool {
    #[inline(always)]
    fn next(text: &[u8], at: usize) -> Option<(&[u8], usize)> {
        segments(text, at)
            .next()
            .map(|segment| (&text[segment.start..segment.end], segment.end + 1))
    }
    let (mut in_pattern, mut in_path) = (0, 0);
    let mut retry = anywhere.then_some((0, 0));
    while let Some((glob, after_glob)) = next(pattern, in_pattern) {
        if glob == b"**" {
            in_pattern = after_glob;
            retry = Some((in_pattern, in_path));
            continue;
        }
        let Some((name, after_name)) = next(path, in_path) else { return false };
        if !work.afford(2 + name.len() / 8) {
            return false;
        }
        if glob_matches(glob, name, work) && !(path_is_pattern && name == b"**") {
            (in_pattern, in_path) = (after_glob, after_name);
        } else {
            let Some((run, from)) = retry else { return false };
            (in_pattern, in_path) = (run, next(path, from).map_or(after_name, |(_, after)| after));
            retry = Some((in_pattern, in_path));
        }
    }
    true
}

fn unescape(written: &str) -> Result<String, PatternError> {
    if written.starts_with('!') {
        return Err(PatternError::Dialect('!'));
    }
    let mut plain = String::with_capacity(written.len());
    let mut chars = written.chars();
    while let Some(c) = chars.next() {
        plain.push(match c {
            '?' | '[' | '{' => return Err(PatternError::Dialect(c)),
            // `\*` is refused too: `keys\*` is far more often a Windows path than a file named `keys*`.
            '\\' => chars.next().filter(|c| "?[]{}!".contains(*c)).ok_or(PatternError::Escape)?,
            _ => c,
        });
    }
    Ok(plain)
}

/// Drops each `**` that says nothing.
fn tidy(text: &str) -> Result<String, PatternError> {
    let mut kept: Vec<&str> = text.split('/').collect();
    if kept.iter().any(|segment| *segment != "**" && segment.contains("**")) {
        return Err(PatternError::Glued);
    }
    kept.dedup_by(|a, b| *a == "**" && *b == "**");
    kept.pop_if(|last| *last == "**");
    Ok(kept.join("/"))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_everything() { "**" } else { &self.text })
    }
}
