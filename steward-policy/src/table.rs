//! A hash table from keys to patterns, built so that a miss costs a few instructions.

use std::hash::{BuildHasher, RandomState};

/// A pattern, by the positions of its rule and of itself in that rule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub rule: u32,
    pub pattern: u32,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    key: u32,
    /// The next entry of the bucket; one that does not exist ends it.
    next: u32,
    slot: Slot,
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    first: u32,
    /// A bit for each key in the bucket, by which nearly every miss ends here.
    hints: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    buckets: Vec<Bucket>,
    entries: Vec<Entry>,
    /// Random, so that no document can be written to fill one bucket. It has no effect on results.
    salt: u32,
}

impl Table {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many slots a key has, counted no further than matters.
    pub fn load(&self, key: u64) -> usize {
        self.under(key).map_or(0, |slots| slots.take(32).count())
    }

    pub fn insert(&mut self, key: u64, slot: Slot) {
        self.entries.push(Entry { key: (key >> 32) as u32, next: u32::MAX, slot });
        let mut unlinked = self.entries.len() - 1;
        if self.entries.len() * 2 > self.buckets.len() {
            self.buckets =
                vec![Bucket { first: u32::MAX, hints: 0 }; (self.entries.len() * 8).max(32)];
            self.salt = RandomState::new().hash_one(0) as u32 | 1;
            unlinked = 0;
        }
        for (at, entry) in self.entries.iter_mut().enumerate().skip(unlinked) {
            let (bucket, hint) = place(entry.key.wrapping_mul(self.salt), &self.buckets);
            entry.next = std::mem::replace(&mut self.buckets[bucket].first, at as u32);
            self.buckets[bucket].hints |= hint;
        }
    }

    /// The slots under a key, or `None` if there are plainly none.
    #[inline(always)]
    fn under(&self, key: u64) -> Option<Under<'_>> {
        let key = (key >> 32) as u32;
        let (bucket, hint) = place(key.wrapping_mul(self.salt), &self.buckets);
        let bucket = self.buckets.get(bucket).filter(|bucket| bucket.hints & hint != 0)?;
        Some(Under { entries: &self.entries, at: bucket.first, key })
    }

    /// Offers `visit` the slots under a key, until it returns true.
    #[inline(always)]
    pub fn look(&self, key: u64, visit: &mut impl FnMut(Slot) -> bool) -> bool {
        self.under(key).is_some_and(|slots| slots.offer(visit))
    }
}

/// The bucket of a key, and its hint there.
#[inline(always)]
fn place(key: u32, buckets: &[Bucket]) -> (usize, u32) {
    (((u64::from(key) * buckets.len() as u64) >> 32) as usize, 1 << (key % 32))
}

struct Under<'a> {
    entries: &'a [Entry],
    at: u32,
    key: u32,
}

impl Under<'_> {
    #[inline(never)]
    fn offer(mut self, visit: &mut impl FnMut(Slot) -> bool) -> bool {
        self.any(visit)
    }
}

impl Iterator for Under<'_> {
    type Item = Slot;

    #[inline(always)]
    fn next(&mut self) -> Option<Slot> {
        loop {
            let entry = self.entries.get(self.at as usize)?;
            self.at = entry.next;
            if entry.key == self.key {
                return Some(entry.slot);
            }
        }
    }
}
