//! Outlines: patterns cut off at their first `**`, whose segments therefore lie at known depths.

use std::borrow::Cow;

use crate::text::segment_matches;

fn fixed(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split_terminator('/').take_while(|segment| *segment != "**")
}

/// Whether two patterns, matched strictly, may cover a common path. Errs only towards true.
pub(crate) fn may_meet(a: &str, b: &str) -> bool {
    fixed(a).zip(fixed(b)).all(|(a, b)| match (ends(a), ends(b)) {
        (Some((head_a, tail_a)), Some((head_b, tail_b))) => {
            (head_a.starts_with(head_b) || head_b.starts_with(head_a))
                && (tail_a.ends_with(tail_b) || tail_b.ends_with(tail_a))
        }
        (Some(_), None) => segment_matches(a, b),
        (None, _) => segment_matches(b, a),
    })
}

/// What comes before the first `*` and after the last.
pub(crate) fn ends(glob: &str) -> Option<(&str, &str)> {
    Some((glob.split_once('*')?.0, glob.rsplit_once('*')?.1))
}

/// An outline that covers all that `outline` and `pattern` both do, unless that is surely nothing.
pub(crate) fn intersect<'a>(outline: &Cow<'a, str>, pattern: &'a str) -> Option<Cow<'a, str>> {
    if pattern.is_empty() {
        return Some(outline.clone());
    }
    if outline.is_empty() && !pattern.contains("**") {
        return Some(Cow::Borrowed(pattern));
    }
    if !may_meet(outline, pattern) {
        return None;
    }
    let (mut ours, mut theirs) = (fixed(outline), fixed(pattern));
    let tighter = std::iter::from_fn(|| {
        ours.next()
            .into_iter()
            .chain(theirs.next())
            .max_by_key(|segment| (!segment.contains('*'), segment.len()))
    });
    Some(Cow::Owned(tighter.collect::<Vec<_>>().join("/")))
}

/// The whole segments before the first wildcard.
pub(crate) fn literal_prefix(pattern: &str) -> &str {
    match pattern.split_once('*') {
        Some((before, _)) => before.rsplit_once('/').map_or("", |(prefix, _)| prefix),
        None => pattern,
    }
}
