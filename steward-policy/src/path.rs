//! Resources: `/`-separated paths, and their normal form.

use std::borrow::Cow;

use crate::text::nfc;
use crate::word::{HIGHS, ONES, load, within};

/// The longest resource, in bytes.
pub(crate) const MAX_PATH: usize = 8192;

/// Why a text is not a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// Nothing is left once empty and `.` segments are dropped.
    #[error("the path has no segment; start it with the id of a resource")]
    Empty,
    /// It has a `..` segment.
    #[error("the path has a `..` segment; name the place directly")]
    Parent,
    /// It has a backslash.
    #[error("the path has a backslash; separate segments with `/`")]
    Backslash,
    /// It has a control character.
    #[error("the path has a control character")]
    Control,
    /// It is longer than 8,192 bytes.
    #[error("the path is longer than {MAX_PATH} bytes")]
    TooLong,
}

/// The form in which a resource is judged: in Unicode NFC, without empty and `.` segments.
///
/// ```
/// use steward_policy::{PathError, normalize_resource};
///
/// assert_eq!(normalize_resource("repo//src/./lib.rs").as_deref(), Ok("repo/src/lib.rs"));
/// assert_eq!(normalize_resource("repo/../etc"), Err(PathError::Parent));
/// ```
///
/// # Errors
/// If the text is not a valid path. A request that holds such a path is denied.
pub fn normalize_resource(resource: &str) -> Result<Cow<'_, str>, PathError> {
    if glance(resource.as_bytes()).is_some() {
        Ok(Cow::Borrowed(resource))
    } else {
        normalize(resource)
    }
}

/// Recognises the usual path, which is ASCII and already normal, and says whether it has capitals.
/// `None` is no judgement: such a path goes through [`normalize`].
#[inline(always)]
pub(crate) fn glance(path: &[u8]) -> Option<bool> {
    if path.len() > MAX_PATH || *path.first()? == b'/' || matches!(path.last()?, b'/' | b'.') {
        return None;
    }
    // Words overlap by a byte, so that each pair of neighbours lies within one.
    let (mut odd, mut capitals, mut rest) = (0, 0, path);
    let last = match path.last_chunk() {
        Some(last) => u64::from_le_bytes(*last),
        None => load(path, 0) | (ONES * u64::from(b'a')) << (8 * path.len()),
    };
    loop {
        let word = if rest.len() > 8 { load(rest, 0) } else { last };
        let slash_after_dot_or_slash = within(word, b'.', b'/') << 8 & within(word, b'/', b'/');
        odd |= word
            | !within(word, b' ', b'~')
            | within(word, b'\\', b'\\')
            | slash_after_dot_or_slash;
        capitals |= within(word, b'A', b'Z');
        if rest.len() <= 8 {
            return (odd & HIGHS == 0).then_some(capitals != 0);
        }
        rest = &rest[7..];
    }
}

pub(crate) fn normalize(path: &str) -> Result<Cow<'_, str>, PathError> {
    // Normal form shrinks text to a third at most, so this only spares the work on hopeless input.
    if path.len() > 4 * MAX_PATH {
        return Err(PathError::TooLong);
    }
    if path.contains('\\') {
        return Err(PathError::Backslash);
    }
    if path.contains(char::is_control) {
        return Err(PathError::Control);
    }
    if path.split('/').any(|segment| segment == "..") {
        return Err(PathError::Parent);
    }
    let kept = |segment: &&str| !matches!(*segment, "" | ".");
    let mut path = nfc(path);
    if !path.split('/').all(|segment| kept(&segment)) {
        path = Cow::Owned(path.split('/').filter(kept).collect::<Vec<_>>().join("/"));
    }
    match path.len() {
        0 => Err(PathError::Empty),
        1..=MAX_PATH => Ok(path),
        _ => Err(PathError::TooLong),
    }
}
