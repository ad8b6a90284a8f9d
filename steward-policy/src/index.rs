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
use crate::table::{Slot, Table};
use crate::text::{Scratch, nfc};
use crate::word::{first, hash, load, mix, segments};

/// A key with this many entries is passed over for another, if there is one.
const CROWDED: usize = 2;
/// How many keys one pattern may take, which keeps the index linear in the size of the document.
const SPREAD: usize = 8;
/// How many parameters may serve as keys, since every lookup reads them all.
const MAX_PARAMS: usize = 4;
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
    table: Table,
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
            let load = self.table.load(key);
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
                let has_room =
                    self.params.len() < MAX_PARAMS || self.params.contains(&condition.param);
                let globs = condition.texts().map(|texts| texts.globs(Mode::Loose));
                globs
                    .filter(|globs| has_room && globs.wild() == 0 && fits(globs.iter().len()))
                    .is_some_and(|globs| {
                        let key = |text: &str| hash(param_key(&condition.param), text.as_bytes());
                        globs
                            .iter()
                            .take(1)
                            .any(|text| offer(Filing::Param(&condition.param, globs), key(text)))
                    })
            });
        match best.map(|(_, filing)| filing) {
            None => self.push(slot),
            Some(Filing::Path(key, uses)) => {
                self.features.prefixes |= uses.prefixes;
                self.features.heads |= uses.heads;
                self.features.tails |= uses.tails;
                self.features.wholes |= uses.wholes;
                self.features.inners |= uses.inners;
                self.table.insert(key, slot);
            }
            Some(Filing::Actions) => {
                self.actions = true;
                names.for_each(|name| self.table.insert(hash(ACTION, name.as_bytes()), slot));
            }
            Some(Filing::Param(name, globs)) => {
                if !self.params.iter().any(|known| **known == *name) {
                    self.params.push(name.into());
                }
                // The bare name is the key for values that are not one text.
                self.table.insert(mix(param_key(name), 0), slot);
                globs.iter().for_each(|text| {
                    self.table.insert(hash(param_key(name), text.as_bytes()), slot)
                });
            }
        }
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
            || (!self.table.is_empty()
                && work.afford(request.path.folded.len())
                && self.any_filed(request, |slot| visit(slot, work)))
    }

    #[inline(always)]
    fn any_filed(&self, request: &Request<'_>, mut visit: impl FnMut(Slot) -> bool) -> bool {
        let Features { mut prefixes, heads, tails, wholes, inners } = self.features;
        let path = request.path.folded;
        if prefixes != 0 || wholes {
            let mut prefix = PREFIX;
            for segment in segments(path, 0) {
                prefix = mix(prefix, segment.hash);
                if (prefixes & 1 != 0 && self.table.look(prefix, &mut visit))
                    || (wholes && self.table.look(segment.hash, &mut visit))
                {
                    return true;
                }
                prefixes >>= 1;
                if prefixes == 0 && !wholes {
                    break;
                }
            }
        }
        (heads | tails != 0 || inners || self.actions || !self.params.is_empty())
            && self.any_rare(request, &mut visit)
    }

    /// The features that plain folders do without, kept off their path.
    #[inline(never)]
    fn any_rare(&self, request: &Request<'_>, visit: &mut impl FnMut(Slot) -> bool) -> bool {
        let Features { heads, tails, inners, .. } = self.features;
        let path = request.path.folded;
        for segment in segments(path, 0).take_while(|_| heads | tails != 0) {
            let head = load(path, segment.start);
            let tail = |len| load(path, segment.end.saturating_sub(len));
            if bits(heads).any(|len| self.table.look(mix(HEAD, first(head, len)), visit))
                || bits(tails).any(|len| self.table.look(mix(TAIL, first(tail(len), len)), visit))
            {
                return true;
            }
        }
        let gram = |gram: &[u8; GRAM]| mix(INNER, load(gram, 0));
        (inners && path.array_windows().any(|window| self.table.look(gram(window), visit)))
            || (self.actions
                && lineage(request.action).any(|name| self.table.look(hash(ACTION, name), visit)))
            || self.params.iter().any(|name| match elements(request.params, name) {
                [Value::String(text)] => self
                    .table
                    .look(hash(param_key(name), Scratch::default().fold(&nfc(text))), visit),
                _ => self.table.look(mix(param_key(name), 0), visit),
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
