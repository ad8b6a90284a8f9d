//! Finds one path, or one parameter's value, that meets a list of demands.

use serde_json::Value;

use super::words::Words;
use crate::condition::{Condition, Test};
use crate::error::{TooComplex, Work};
use crate::outline::may_meet;
use crate::path::MAX_PATH;
use crate::pattern::{Mode, Pattern, Subject};
use crate::range::numbers_near;
use crate::text::fold;

/// That a pattern or condition must match, or must not.
pub(super) struct Demand<'a, T> {
    pub on: &'a T,
    pub mode: Mode,
    pub wanted: bool,
}

impl<T> Clone for Demand<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T> Demand<'_, T> {
    /// Whether this demand rules out all that it covers of `wanted`, in whichever way that matches.
    fn can_exclude(&self, wanted: &Self) -> bool {
        !self.wanted && wanted.wanted && (self.mode == Mode::Loose || wanted.mode == Mode::Strict)
    }
}

/// One part of a request: its path, or one parameter.
pub(super) trait Part: Sized {
    type Value: Clone;

    fn matches(&self, value: &Self::Value, mode: Mode, work: &mut Work)
    -> Result<bool, TooComplex>;

    /// A value that meets all the demands, if there is one. All but the last are known to have one.
    fn solve(
        demands: &[Demand<'_, Self>],
        work: &mut Work,
    ) -> Result<Option<Self::Value>, TooComplex>;
}

#[derive(Clone)]
pub(super) struct Path {
    pub exact: String,
    folded: String,
}

impl Path {
    pub fn new(exact: String) -> Self {
        Self { folded: fold(&exact).into_owned(), exact }
    }
}

impl Part for Pattern {
    type Value = Path;

    fn matches(&self, path: &Path, mode: Mode, work: &mut Work) -> Result<bool, TooComplex> {
        let subject = Subject {
            exact: path.exact.as_bytes(),
            folded: path.folded.as_bytes(),
            is_pattern: false,
        };
        let covers = self.covers(&subject, mode, work);
        work.spend(2).map(|()| covers)
    }

    fn solve(demands: &[Demand<'_, Self>], work: &mut Work) -> Result<Option<Path>, TooComplex> {
        let excludes = |a: &Demand<'_, Self>, b: &Demand<'_, Self>, work: &mut Work| {
            a.can_exclude(b) && a.on.covers(&b.on.subject(), a.mode, work)
        };
        let anchored = |demand: &Demand<'_, Self>| demand.wanted && demand.mode == Mode::Strict;
        // Most dead ends show without running the automata.
        if let Some((new, earlier)) = demands.split_last() {
            for old in earlier {
                let (a, b) = (old.on.text(Mode::Strict), new.on.text(Mode::Strict));
                work.spend(4 + (a.len() + b.len()) / 2)?;
                if excludes(old, new, work)
                    || excludes(new, old, work)
                    || (anchored(old) && anchored(new) && !may_meet(a, b))
                {
                    return Ok(None);
                }
            }
        }
        let mut words = Words::new(true);
        demands.iter().for_each(|demand| {
            words.add([demand.on.text(demand.mode)], demand.mode, demand.wanted)
        });
        match words.find(work)? {
            Some(path) if path.len() > MAX_PATH => Err(TooComplex),
            path => Ok(path.map(Path::new)),
        }
    }
}

impl Part for Condition {
    type Value = Value;

    fn matches(&self, value: &Value, mode: Mode, work: &mut Work) -> Result<bool, TooComplex> {
        let accepts = self.accepts(value, mode, work);
        work.spend(4).map(|()| accepts)
    }

    fn solve(demands: &[Demand<'_, Self>], work: &mut Work) -> Result<Option<Value>, TooComplex> {
        let fits = |value: &Value, texts_too: bool, work: &mut Work| {
            for demand in
                demands.iter().rev().filter(|demand| texts_too || demand.on.texts().is_none())
            {
                if demand.on.matches(value, demand.mode, work)? != demand.wanted {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let ranges = demands.iter().rev().filter_map(|demand| match &demand.on.test {
            Test::Range(range) => Some(range),
            Test::Bool(_) | Test::Texts(_) => None,
        });
        let numbers = numbers_near(ranges.flat_map(|range| range.edges())).map(Value::Number);
        for value in [Value::Null, false.into(), true.into()].into_iter().chain(numbers) {
            if fits(&value, true, work)? {
                return Ok(Some(value));
            }
        }
        if !fits(&"".into(), false, work)? {
            return Ok(None);
        }
        let mut words = Words::new(false);
        for demand in demands {
            let Some(texts) = demand.on.texts() else { continue };
            let mut open = Vec::new();
            'globs: for glob in texts.globs(demand.mode).iter() {
                work.spend(demands.len() + glob.len())?;
                for other in demands.iter().filter(|other| other.can_exclude(demand)) {
                    let Some(excluded) = other.on.texts() else { continue };
                    if excluded.matches(glob, other.mode, work) {
                        continue 'globs;
                    }
                }
                open.push(glob);
            }
            if open.is_empty() {
                return Ok(None);
            }
            words.add(open, demand.mode, demand.wanted);
        }
        Ok(words.find(work)?.map(Value::String))
    }
}
