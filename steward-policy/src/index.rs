//! Finds the few rules that a request could match, however many there are.
//!
//! Each pattern of each rule is filed under something that every request it matches must show: a
//! path prefix, a segment, a piece of one, an action or a parameter's text. A lookup hashes those
//! features of the request. What it finds is only a candidate, which the plain matcher then judges,
//! so the one duty of the index is never to miss.

use serde_json::Value;

use crate::action::lineage;
use crate::condition::{Globs, elements};
use crate::error::Work;
use crate::outline::{ends, literal_prefix};
use crate::pattern::{Mode, Pattern};
use crate::rule::{Request, Rule};
use crate::text::{Scratch, nfc};
use crate::word::{first, hash, load, mix, segments};

/// A key with this many entries is passed over for another, if there is one.
const CROWDED: usize = 2;
/// How many keys one pattern may take, which keeps the index linear in the size of the document.
const SPREAD: usize = 8;
/// The most bytes of a segment's start or end that go into a key.
const EDGE: usize = 7;
/// The bytes from the middle of a segment that go into a key.
const GRAM: usize = 3;

const HEAD: u64 = 1 << 28;
const TAIL: u64 = 2 << 28;
const INNER: u64 = 3 << 28;
const PREFIX: u64 = 4 << 28;
const ACTION: u64 = 5 << 28;
const PARAM: u64 = 6 << 28;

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

/// The features of a path that are worth looking up. Each bit is a depth or a length in use.
#[derive(Clone, Copy, Debug, Default)]
struct Features {
    prefixes: u64,
    heads: u8,
    tails: u8,
    wholes: bool,
    inners: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    buckets: Vec<u32>,
    entries: Vec<Entry>,
    /// Patterns that every request has to try.
    unfiled: Vec<Slot>,
    features: Features,
    actions: bool,
    params: Vec<Box<str>>,
}

/// A way to file a pattern.
enum Filing<'a> {
    Path(u64, Features),
    Actions,
    Param(&'a str, &'a Globs),
}

impl Index {
    /// Adds a pattern that every request tries, which is quickest while there are very few.
    pub fn push(&mut self, slot: Slot) {
        self.unfiled.push(slot);
    }

    /// Files a pattern under the first of its keys that is not crowded, or else the least crowded.
    pub fn file(&mut self, slot: Slot, rule: &Rule, pattern: &Pattern, mode: Mode) {
        let fits = |keys: usize| keys <= SPREAD || rule.patterns.len() <= SPREAD;
        let mut best = None;
        let mut offer = |filing, key| {
            let load = self.under(key).take(32).count();
            if best.as_ref().is_none_or(|(least, _)| load < *least) {
                best = Some((load, filing));
            }
            load < CROWDED
        };
        let names = rule.actions.names();
        let _ = path_keys(pattern.text(Mode::Loose), mode, |key, uses| {
            offer(Filing::Path(key, uses), key)
        }) || (fits(names.len())
            && !names.clone().any(str::is_empty)
            && names
                .clone()
                .take(1)
                .any(|name| offer(Filing::Actions, hash(ACTION, name.as_bytes()))))
            || rule.conditions.iter().any(|condition| {
                let globs = condition.texts().map(|texts| texts.globs(Mode::Loose));
                globs.filter(|globs| globs.wild() == 0 && fits(globs.iter().len())).is_some_and(
                    |globs| {
                        let key = |text: &str| hash(param_key(&condition.param), text.as_bytes());
                        globs
                            .iter()
                            .take(1)
                            .any(|text| offer(Filing::Param(&condition.param, globs), key(text)))
                    },
                )
            });
        match best.map(|(_, filing)| filing) {
            None => self.push(slot),
            Some(Filing::Path(key, uses)) => {
                self.features.prefixes |= uses.prefixes;
                self.features.heads |= uses.heads;
                self.features.tails |= uses.tails;
                self.features.wholes |= uses.wholes;
                self.features.inners |= uses.inners;
                self.insert(key, slot);
            }
            Some(Filing::Actions) => {
                self.actions = true;
                names.for_each(|name| self.insert(hash(ACTION, name.as_bytes()), slot));
            }
            Some(Filing::Param(name, globs)) => {
                if let Err(at) = self.params.binary_search_by(|known| (**known).cmp(name)) {
                    self.params.insert(at, name.into());
                }
                // The bare name is the key for values that are not one text.
                self.insert(mix(param_key(name), 0), slot);
                globs
                    .iter()
                    .for_each(|text| self.insert(hash(param_key(name), text.as_bytes()), slot));
            }
        }
    }

    fn insert(&mut self, key: u64, slot: Slot) {
        self.entries.push(Entry { key: (key >> 32) as u32, next: u32::MAX, slot });
        let mut unlinked = self.entries.len() - 1;
        // A sparse table lets most lookups end at an empty bucket.
        if self.entries.len() * 4 > self.buckets.len() {
            self.buckets = vec![u32::MAX; (self.entries.len() * 8).next_power_of_two().max(64)];
            unlinked = 0;
        }
        for at in unlinked..self.entries.len() {
            let bucket = self.bucket(self.entries[at].key);
            self.entries[at].next = std::mem::replace(&mut self.buckets[bucket], at as u32);
        }
    }

    #[inline(always)]
    fn bucket(&self, key: u32) -> usize {
        ((u64::from(key) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn under(&self, key: u64) -> impl Iterator<Item = Slot> {
        let key = (key >> 32) as u32;
        let mut at = self.buckets.get(self.bucket(key)).copied().unwrap_or(u32::MAX);
        let bucket = std::iter::from_fn(move || {
            self.entries.get(at as usize).inspect(|entry| at = entry.next)
        });
        bucket.filter(move |entry| entry.key == key).map(|entry| entry.slot)
    }

    /// Offers `visit` every pattern that could match, some more than once, until it returns true.
    #[inline(always)]
    pub fn any(
        &self,
        request: &Request<'_>,
        work: &mut Work,
        mut visit: impl FnMut(Slot, &mut Work) -> bool,
    ) -> bool {
        self.unfiled.iter().any(|slot| visit(*slot, work))
            || (!self.entries.is_empty()
                && work.afford(request.path.folded.len() + 8 * self.params.len())
                && self.any_filed(request, |slot| visit(slot, work)))
    }

    fn any_filed(&self, request: &Request<'_>, mut visit: impl FnMut(Slot) -> bool) -> bool {
        let mut look = |key| self.under(key).any(&mut visit);
        let Features { mut prefixes, heads, tails, wholes, inners } = self.features;
        let path = request.path.folded;
        let mut prefix = PREFIX;
        let anywhere = wholes || heads | tails != 0;
        for segment in segments(path, 0) {
            prefix = mix(prefix, segment.hash);
            if prefixes & 1 != 0 && look(prefix) {
                return true;
            }
            prefixes >>= 1;
            if prefixes == 0 && !anywhere {
                break;
            }
            let head = |len| mix(HEAD, first(load(path, segment.start), len));
            let tail = |len| mix(TAIL, first(load(path, segment.end.saturating_sub(len)), len));
            if (wholes && look(segment.hash))
                || bits(heads).any(|len| look(head(len)))
                || bits(tails).any(|len| look(tail(len)))
            {
                return true;
            }
        }
        (inners && (0..path.len()).any(|at| look(mix(INNER, first(load(path, at), GRAM)))))
            || (self.actions && lineage(request.action).any(|name| look(hash(ACTION, name))))
            || self.params.iter().any(|name| match elements(request.params, name) {
                [Value::String(text)] => {
                    look(hash(param_key(name), Scratch::default().fold(&nfc(text))))
                }
                _ => look(mix(param_key(name), 0)),
            })
    }
}

fn param_key(name: &str) -> u64 {
    hash(PARAM, name.as_bytes())
}

#[inline(always)]
fn bits(mut set: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Offers the keys of a folded pattern, likely rarest first, until `offer` returns true.
fn path_keys(pattern: &str, mode: Mode, mut offer: impl FnMut(u64, Features) -> bool) -> bool {
    let none = Features::default();
    if mode == Mode::Strict {
        let literal = segments(literal_prefix(pattern).as_bytes(), 0).take(64);
        let (key, depth) =
            literal.fold((PREFIX, 0), |(key, depth), segment| (mix(key, segment.hash), depth + 1));
        if depth > 0 && offer(key, Features { prefixes: 1 << (depth - 1), ..none }) {
            return true;
        }
    }
    pattern.rsplit('/').any(|glob| {
        let Some((head, tail)) = ends(glob) else {
            return segments(glob.as_bytes(), 0)
                .any(|whole| offer(whole.hash, Features { wholes: true, ..none }));
        };
        let head = &head.as_bytes()[..head.len().min(EDGE)];
        let tail = &tail.as_bytes()[tail.len().saturating_sub(EDGE)..];
        let mut grams = glob.split('*').flat_map(|piece| piece.as_bytes().windows(GRAM));
        (!tail.is_empty()
            && offer(mix(TAIL, load(tail, 0)), Features { tails: 1 << tail.len(), ..none }))
            || (!head.is_empty()
                && offer(mix(HEAD, load(head, 0)), Features { heads: 1 << head.len(), ..none }))
            || (head.len() + tail.len() < GRAM
                && grams.any(|gram| {
                    offer(mix(INNER, load(gram, 0)), Features { inners: true, ..none })
                }))
    })
}
