//! The exact search for a request that some rules match and others do not.
//!
//! Lists need no thought here: the verdict on a list is the lowest over its elements, so wherever
//! two grants differ on a list they differ on one element.

mod solver;
mod unicode;
mod values;
mod words;

use std::collections::HashSet;

use self::solver::{Solver, Term};
use crate::Witness;
use crate::error::{TooComplex, Work};
use crate::implied::Cover;
use crate::pattern::{Mode, Pattern};
use crate::rule::Rule;
use crate::rule_set::Gate;

/// Rules, each with some or all of its patterns, and how they are matched.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    parts: Vec<(&'a Rule, &'a [Pattern])>,
    mode: Mode,
}

impl<'a> Group<'a> {
    pub fn gate(gate: &'a Gate) -> Self {
        Self { mode: Mode::Strict, ..Self::loose(gate.set.rules().iter().map(|rule| &**rule)) }
    }

    pub fn loose(rules: impl IntoIterator<Item = &'a Rule>) -> Self {
        Self {
            parts: rules.into_iter().map(|rule| (rule, &rule.patterns[..])).collect(),
            mode: Mode::Loose,
        }
    }

    /// Leaves out what `cover` plainly covers. Where that is to be avoided, nothing is lost.
    pub fn outside(&self, cover: &mut Cover<'_>) -> Self {
        let mut parts = Vec::new();
        for (rule, patterns) in &self.parts {
            let params = rule.example_params();
            let open = patterns.split(|pattern| cover.covers(rule, pattern, &params));
            parts.extend(open.filter(|run| !run.is_empty()).map(|run| (*rule, run)));
        }
        Self { parts, mode: self.mode }
    }

    fn rules(&self) -> impl Iterator<Item = &'a Rule> {
        self.parts.iter().map(|(rule, _)| *rule)
    }

    fn terms(&self, action: &str) -> impl Iterator<Item = Term<'a>> {
        let on_action =
            self.parts.iter().filter(|(rule, _)| rule.actions.covers(action.as_bytes()));
        on_action.flat_map(|(rule, patterns)| {
            patterns.iter().map(|pattern| Term {
                pattern,
                conditions: &rule.conditions,
                mode: self.mode,
            })
        })
    }
}

/// A request that passes all the `gates` and matches none of the `forbids`, but does not pass `other`.
pub(crate) fn find_outside(
    other: &Gate,
    gates: &[Group<'_>],
    forbids: &Group<'_>,
    work: &mut Work,
) -> Result<Option<Witness>, TooComplex> {
    let mut cover = Cover::gate(other);
    let required: Vec<_> = gates.iter().map(|gate| gate.outside(&mut cover)).collect();
    work.spend(cover.spent())?;
    find("", &required, &[Group::gate(other), forbids.clone()], work)
}

/// A request whose action is `within` or below it, that matches a rule of every `required` group and
/// no rule of any `avoided` one.
pub(crate) fn find(
    within: &str,
    required: &[Group<'_>],
    avoided: &[Group<'_>],
    work: &mut Work,
) -> Result<Option<Witness>, TooComplex> {
    if required.iter().any(|group| group.parts.is_empty()) {
        return Ok(None);
    }
    let rules = || required.iter().chain(avoided).flat_map(Group::rules);
    work.spend(rules().map(|rule| 10 * rule.actions.names().len()).sum())?;
    // An action below the deepest name that the required rules give it could only match more of the
    // avoided ones. So those names are all that need trying, and for `*` one that nobody mentions.
    let top = if within.is_empty() { unmentioned(rules()) } else { within.to_owned() };
    let named = required.iter().flat_map(Group::rules).flat_map(|rule| rule.actions.names());
    let below = named
        .filter(|name| !name.is_empty() && crate::action::name_covers(within, name.as_bytes()));
    let mut names = HashSet::new();
    find_among(below.chain([&*top]).filter(|name| names.insert(*name)), required, avoided, work)
}

/// Like [`find`], for exactly these actions.
pub(crate) fn find_among<'n>(
    actions: impl IntoIterator<Item = &'n str>,
    required: &[Group<'_>],
    avoided: &[Group<'_>],
    work: &mut Work,
) -> Result<Option<Witness>, TooComplex> {
    let rules = required.iter().chain(avoided).flat_map(Group::rules);
    let size = rules.map(|rule| 1 + rule.actions.names().len().min(24)).sum();
    let mut cases = HashSet::new();
    for action in actions {
        work.spend(size)?;
        let required: Vec<Vec<Term<'_>>> =
            required.iter().map(|group| group.terms(action).collect()).collect();
        if required.iter().any(Vec::is_empty) {
            continue;
        }
        let avoided: Vec<Term<'_>> = avoided.iter().flat_map(|group| group.terms(action)).collect();
        let case: Vec<_> = required
            .iter()
            .flatten()
            .chain(&avoided)
            .map(|term| std::ptr::from_ref(term.pattern))
            .collect();
        work.spend(4 * case.len())?;
        if cases.insert(case)
            && let Some((resource, params)) =
                (Solver { required: &required, avoided: &avoided, work }).find()?
        {
            return Ok(Some(Witness { action: action.to_owned(), resource, params }));
        }
    }
    Ok(None)
}

fn unmentioned<'a>(rules: impl Iterator<Item = &'a Rule>) -> String {
    let taken: HashSet<&str> = rules
        .flat_map(|rule| rule.actions.names())
        .filter(|name| name.starts_with("other"))
        .collect();
    let mut name = String::from("other");
    for number in 2.. {
        if !taken.contains(&*name) {
            break;
        }
        name = format!("other{number}");
    }
    name
}
