//! Text handled eight bytes at a time, which is most of why a check is quick.

/// The low bit of every byte.
pub(crate) const ONES: u64 = u64::MAX / 255;
/// The high bit of every byte.
pub(crate) const HIGHS: u64 = ONES << 7;

/// The eight bytes from `at` on, the first lowest, with zeros past the end.
#[inline(always)]
pub(crate) fn load(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    if let Some(word) = rest.first_chunk() {
        u64::from_le_bytes(*word)
    } else if let (Some(word), false) = (bytes.last_chunk(), rest.is_empty()) {
        u64::from_le_bytes(*word) >> (8 * (8 - rest.len()))
    } else if let (Some(head), Some(tail)) = (rest.first_chunk(), rest.last_chunk()) {
        u64::from(u32::from_le_bytes(*head))
            | u64::from(u32::from_le_bytes(*tail)) << (8 * (rest.len() - 4))
    } else {
        rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
    }
}

/// The first `count` bytes of a word, for a count of at most 7.
#[inline(always)]
pub(crate) fn first(word: u64, count: usize) -> u64 {
    word & ((1 << (8 * count)) - 1)
}

/// The high bit of the first byte that is zero, and perhaps of later bytes.
#[inline(always)]
fn first_zero(word: u64) -> u64 {
    word.wrapping_sub(ONES) & !word & HIGHS
}

/// The high bit of each byte in `low..=high`. Only meaningful for a word of ASCII.
#[inline(always)]
pub(crate) fn within(word: u64, low: u8, high: u8) -> u64 {
    let at_least = |bound: u8| word.wrapping_add(ONES * u64::from(0x80 - bound));
    at_least(low) & !at_least(high + 1) & HIGHS
}

/// `a == b`, without the call to `memcmp` that would cost short texts more than comparing them.
#[inline(always)]
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0..8 => load(a, 0) == load(b, 0),
            8..=16 => {
                a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk()
            }
            _ => a == b,
        }
}

/// Adds a word to a hash. Hashes only choose which rules to try, so a collision costs time alone.
#[inline(always)]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Hashes a whole text.
#[inline]
pub(crate) fn hash(seed: u64, bytes: &[u8]) -> u64 {
    (0..bytes.len()).step_by(8).fold(seed, |hash, at| mix(hash, load(bytes, at)))
}

/// One segment of a path.
pub(crate) struct Segment {
    pub start: usize,
    pub end: usize,
    pub hash: u64,
}

/// The segments of a normal path from byte `at` on.
#[inline(always)]
pub(crate) fn segments(path: &[u8], at: usize) -> Segments<'_> {
    Segments { path, at }
}

pub(crate) struct Segments<'a> {
    path: &'a [u8],
    at: usize,
}

impl Iterator for Segments<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        let (start, mut hash) = (self.at, 0);
        if start >= self.path.len() {
            return None;
        }
        loop {
            let word = load(self.path, self.at);
            // A path holds no zero byte, so a zero is its end.
            let stops = first_zero(word ^ (ONES * u64::from(b'/'))) | first_zero(word);
            if stops != 0 {
                let count = stops.trailing_zeros() as usize / 8;
                self.at += count + 1;
                return Some(Segment {
                    start,
                    end: self.at - 1,
                    hash: mix(hash, first(word, count)),
                });
            }
            hash = mix(hash, word);
            self.at += 8;
        }
    }
}
