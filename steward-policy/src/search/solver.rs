//! Finds a path and parameters that match one term of each of some groups, and none of some others.
//!
//! It keeps one candidate request, and takes a term into account only once the candidate gets that
//! term wrong. So rules that have nothing to do with each other never meet in one automaton.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::values::{Demand, Part, Path};
use crate::Params;
use crate::condition::Condition;
use crate::error::{TooComplex, Work};
use crate::pattern::{Mode, Pattern};
use crate::word::hash;

/// How many choices may be open at once, which bounds the stack.
const MAX_DEPTH: usize = 300;

/// One pattern of a rule, with the rule's conditions.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    pub pattern: &'a Pattern,
    pub conditions: &'a [Condition],
    pub mode: Mode,
}

/// A set of the parts of a request. Parameters may share a bit, which only makes the set larger.
type Parts = u64;

impl Term<'_> {
    fn parts(&self) -> Parts {
        let bit = |condition: &Condition| 2 << ((hash(0, condition.param.as_bytes()) >> 32) % 63);
        self.conditions.iter().fold(u64::from(!self.pattern.is_everything()), |parts, condition| {
            parts | bit(condition)
        })
    }
}

/// What is demanded of one part, and a value that meets it.
struct Settled<'a, T: Part> {
    demands: Vec<Demand<'a, T>>,
    value: T::Value,
}

impl<'a, T: Part> Settled<'a, T> {
    fn and(&self, demand: Demand<'a, T>, work: &mut Work) -> Result<Option<Rc<Self>>, TooComplex> {
        work.spend(20 + 4 * self.demands.len())?;
        let holds = demand.on.matches(&self.value, demand.mode, work)? == demand.wanted;
        let demands = [&self.demands[..], &[demand]].concat();
        let value = if holds { Some(self.value.clone()) } else { T::solve(&demands, work)? };
        Ok(value.map(|value| Rc::new(Self { demands, value })))
    }
}

#[derive(Clone)]
struct Candidate<'a> {
    path: Rc<Settled<'a, Pattern>>,
    params: BTreeMap<&'a str, Rc<Settled<'a, Condition>>>,
}

impl<'a> Candidate<'a> {
    fn matches(&self, term: &Term<'_>, work: &mut Work) -> Result<bool, TooComplex> {
        if !term.pattern.matches(&self.path.value, term.mode, work)? {
            return Ok(false);
        }
        for condition in term.conditions {
            let value =
                self.params.get(&*condition.param).map_or(&Value::Null, |param| &param.value);
            if !condition.matches(value, term.mode, work)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn copy(&self, work: &mut Work) -> Result<Self, TooComplex> {
        work.spend(20 + 8 * self.params.len()).map(|()| self.clone())
    }

    fn with_path(
        &self,
        term: &Term<'a>,
        wanted: bool,
        work: &mut Work,
    ) -> Result<Option<Self>, TooComplex> {
        if term.pattern.is_everything() {
            return wanted.then(|| self.copy(work)).transpose();
        }
        let path = self.path.and(Demand { on: term.pattern, mode: term.mode, wanted }, work)?;
        path.map(|path| Ok(Self { path, ..self.copy(work)? })).transpose()
    }

    fn with_param(
        &self,
        demand: Demand<'a, Condition>,
        work: &mut Work,
    ) -> Result<Option<Self>, TooComplex> {
        let name = &*demand.on.param;
        let missing = Settled { demands: Vec::new(), value: Value::Null };
        let Some(param) =
            self.params.get(name).map_or(&missing, |param| param).and(demand, work)?
        else {
            return Ok(None);
        };
        let mut next = self.copy(work)?;
        next.params.insert(name, param);
        Ok(Some(next))
    }

    /// The candidate changed so that it matches the term.
    fn entering(&self, term: &Term<'a>, work: &mut Work) -> Result<Option<Self>, TooComplex> {
        let mut next = self.with_path(term, true, work)?;
        for on in term.conditions {
            let Some(so_far) = next else { break };
            next = so_far.with_param(Demand { on, mode: term.mode, wanted: true }, work)?;
        }
        Ok(next)
    }

    /// Each way to change the candidate so that it no longer matches the term.
    fn escapes(&self, term: &Term<'a>, work: &mut Work) -> Result<Vec<Self>, TooComplex> {
        let (mut ways, mut base) = (Vec::new(), self.copy(work)?);
        for on in term.conditions {
            let Some(way) = base.with_param(Demand { on, mode: term.mode, wanted: false }, work)?
            else {
                continue;
            };
            ways.push(way);
            // Later ways may assume that this one is not taken. For texts that costs more than it saves.
            if on.texts().is_none() {
                base = base
                    .with_param(Demand { on, mode: term.mode, wanted: true }, work)?
                    .unwrap_or(base);
            }
        }
        ways.extend(base.with_path(term, false, work)?);
        Ok(ways)
    }
}

enum Outcome<'a> {
    Found(Candidate<'a>),
    /// What is demanded of these parts already rules out every request.
    Blocked(Parts),
}

pub(super) struct Solver<'s, 'a> {
    pub required: &'s [Vec<Term<'a>>],
    pub avoided: &'s [Term<'a>],
    pub work: &'s mut Work,
}

impl<'a> Solver<'_, 'a> {
    pub fn find(&mut self) -> Result<Option<(String, Params)>, TooComplex> {
        let path = Rc::new(Settled { demands: Vec::new(), value: Path::new("x".into()) });
        let Outcome::Found(found) = self.solve(Candidate { path, params: BTreeMap::new() }, 0)?
        else {
            return Ok(None);
        };
        let present = found.params.iter().filter(|(_, param)| !param.value.is_null());
        let params = present.map(|(name, param)| (name.to_string(), param.value.clone())).collect();
        Ok(Some((found.path.value.exact.clone(), params)))
    }

    fn solve(
        &mut self,
        mut candidate: Candidate<'a>,
        depth: usize,
    ) -> Result<Outcome<'a>, TooComplex> {
        if depth > MAX_DEPTH {
            return Err(TooComplex);
        }
        let mut forced = Vec::new();
        let outcome = loop {
            match self.tightest(&candidate)? {
                Some((parts, mut ways)) if ways.len() <= 1 => {
                    let Some(only) = ways.pop() else { break Outcome::Blocked(parts) };
                    forced.push(parts);
                    candidate = only;
                }
                // What is required goes first, as it tends to leave an avoided term one way out or none.
                open => match (self.unmet(&candidate)?, open) {
                    (Some(group), _) => {
                        let enter = |term: &Term<'a>, work: &mut Work| {
                            Ok((term.parts(), candidate.entering(term, work)?))
                        };
                        break self.try_each(&self.required[group], enter, depth)?;
                    }
                    (None, Some((parts, ways))) => {
                        break self.try_each(ways, |way, _| Ok((parts, Some(way))), depth)?;
                    }
                    (None, None) => break Outcome::Found(candidate),
                },
            }
        };
        let Outcome::Blocked(blamed) = outcome else { return Ok(outcome) };
        let widen = |blamed: Parts, parts: &Parts| {
            if blamed & parts == 0 { blamed } else { blamed | parts }
        };
        Ok(Outcome::Blocked(forced.iter().rev().fold(blamed, widen)))
    }

    fn try_each<T>(
        &mut self,
        choices: impl IntoIterator<Item = T>,
        take: impl Fn(T, &mut Work) -> Result<(Parts, Option<Candidate<'a>>), TooComplex>,
        depth: usize,
    ) -> Result<Outcome<'a>, TooComplex> {
        let mut blamed = 0;
        for choice in choices {
            let (parts, candidate) = take(choice, self.work)?;
            blamed |= parts;
            match candidate.map(|candidate| self.solve(candidate, depth + 1)).transpose()? {
                None => {}
                Some(Outcome::Blocked(by)) if by & parts != 0 => blamed |= by,
                // Found, or blocked by something that this choice had no hand in, and so no other helps.
                Some(outcome) => return Ok(outcome),
            }
        }
        Ok(Outcome::Blocked(blamed))
    }

    /// Of the avoided terms that the candidate matches, the one with the fewest ways out.
    fn tightest(
        &mut self,
        candidate: &Candidate<'a>,
    ) -> Result<Option<(Parts, Vec<Candidate<'a>>)>, TooComplex> {
        let mut best: Option<(Parts, Vec<_>)> = None;
        for term in self.avoided {
            if candidate.matches(term, self.work)? {
                let ways = candidate.escapes(term, self.work)?;
                if ways.len() <= 1 {
                    return Ok(Some((term.parts(), ways)));
                }
                if best.as_ref().is_none_or(|(_, fewest)| ways.len() < fewest.len()) {
                    best = Some((term.parts(), ways));
                }
            }
        }
        Ok(best)
    }

    /// The first required group of which the candidate matches no term.
    fn unmet(&mut self, candidate: &Candidate<'a>) -> Result<Option<usize>, TooComplex> {
        'groups: for (at, group) in self.required.iter().enumerate() {
            for term in group {
                if candidate.matches(term, self.work)? {
                    continue 'groups;
                }
            }
            return Ok(Some(at));
        }
        Ok(None)
    }
}
