//! Normal form, letter case and `*` for any text.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::error::Work;
use crate::word::{load, same, within};

/// The text in Unicode NFC.
#[inline]
pub(crate) fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.nfc().collect())
    }
}

/// What a character is once letter case is ignored.
///
/// This is full folding (`ß` is `ss`), as on case-insensitive file systems. It never looks at a
/// neighbour, so whatever matches strictly also matches once both sides are folded.
pub(crate) fn fold_char(c: char) -> impl Iterator<Item = char> {
    c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// The text with letter case ignored.
pub(crate) fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        let mut folded = String::with_capacity(text.len());
        for c in text.chars() {
            if c.is_ascii() {
                folded.push(c.to_ascii_lowercase())
            } else {
                folded.extend(fold_char(c))
            }
        }
        Cow::Owned(folded)
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        Cow::Owned(text.to_ascii_lowercase())
    } else {
        Cow::Borrowed(text)
    }
}

/// Room to fold a text in, which spares short ASCII an allocation.
#[derive(Default)]
pub(crate) struct Scratch {
    short: Option<[u8; 256]>,
    long: Option<String>,
}

impl Scratch {
    pub fn fold(&mut self, text: &str) -> &[u8] {
        if text.len() <= 256 && text.is_ascii() {
            let room = self.short.insert([0; 256]);
            for (chunk, at) in room.as_chunks_mut().0.iter_mut().zip((0..text.len()).step_by(8)) {
                let word = load(text.as_bytes(), at);
                *chunk = (word | within(word, b'A', b'Z') >> 2).to_le_bytes();
            }
            &room[..text.len()]
        } else {
            self.long.insert(fold(text).into_owned()).as_bytes()
        }
    }
}

/// Whether all of `text` matches `glob`, in which `*` is any run of characters. Linear in both.
pub(crate) fn glob_matches(glob: &[u8], text: &[u8], work: &mut Work) -> bool {
    if !work.afford(3 + glob.len() / 4) {
        return false;
    }
    let mut pieces = glob.split(|byte| *byte == b'*');
    let head = pieces.next().unwrap_or_default();
    let Some(tail) = pieces.next_back() else { return same(glob, text) };
    let Some(between) = text.len().checked_sub(head.len() + tail.len()) else { return false };
    let (start, rest) = text.split_at(head.len());
    let (mut rest, end) = rest.split_at(between);
    same(start, head)
        && same(end, tail)
        && pieces.all(|piece| {
            let found = memchr::memmem::find(rest, piece);
            let searched = found.unwrap_or(rest.len());
            rest = rest.get(searched + piece.len()..).unwrap_or_default();
            work.afford(12 + piece.len() + searched / 16) && found.is_some()
        })
}

/// [`glob_matches`] for one segment, which is too short to need a limit.
pub(crate) fn segment_matches(glob: &str, name: &str) -> bool {
    glob_matches(glob.as_bytes(), name.as_bytes(), &mut Work::new())
}

/// About the steps that normalising, folding and hashing a text take.
#[inline]
pub(crate) fn reading_cost(text: &str) -> usize {
    if text.is_ascii() {
        text.len() / 16
    } else {
        text.len() / 2 + 3 * text.bytes().filter(|byte| !byte.is_ascii()).count()
    }
}

/// How many items of a list a one-line message shows.
pub(crate) const FEW: usize = 8;

/// Writes at most `most` of the items, with commas between them.
pub(crate) fn list<T: std::fmt::Display>(
    items: impl IntoIterator<Item = T>,
    most: usize,
) -> String {
    let mut items = items.into_iter();
    let shown =
        items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Somebody's text in quotes, cut short and with control characters escaped.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Every character with letter case lies below this one.
pub(crate) const CASED_END: char = '\u{1f000}';

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_is_settled_after_one_pass_and_makes_no_syntax() {
        for c in
            ('\0'..=char::MAX).filter(|c| !c.to_lowercase().eq([*c]) || !c.to_uppercase().eq([*c]))
        {
            assert!(c < CASED_END);
            assert!(fold_char(c).all(|f| fold_char(f).eq([f]) && !"/*.".contains(f)), "{c:?}");
        }
    }
}
