//! A compiled rule, and the request that it is held against.

use std::fmt;

use steward_artifacts::{Effect, Id};

use crate::Params;
use crate::action::Actions;
use crate::condition::Condition;
use crate::error::Work;
use crate::pattern::{Mode, Pattern, Subject};
use crate::text::{FEW, list};

/// A valid request in normal form.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub action: &'a [u8],
    pub path: Subject<'a>,
    pub params: &'a Params,
}

/// The document that something was written in.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub id: Id,
    pub standing: bool,
}

/// Where in its document a rule was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Field(&'static str),
    /// Counted from 1.
    Rule(usize),
}

/// A rule. A `resource_scope` is held as one too, which allows every action on its patterns.
#[derive(Debug)]
pub(crate) struct Rule {
    pub source: Source,
    pub place: Place,
    pub effect: Effect,
    pub actions: Actions,
    pub patterns: Vec<Pattern>,
    /// Sorted by parameter, at most one for each.
    pub conditions: Vec<Condition>,
}

impl Rule {
    #[inline]
    pub fn conditions_hold(&self, params: &Params, mode: Mode, work: &mut Work) -> bool {
        self.conditions.iter().all(|condition| condition.holds(params, mode, work))
    }

    pub fn condition_on(&self, param: &str) -> Option<&Condition> {
        let found = self.conditions.binary_search_by(|condition| (*condition.param).cmp(param));
        found.ok().map(|at| &self.conditions[at])
    }

    /// Parameters that are likely to meet the conditions.
    pub fn example_params(&self) -> Params {
        self.conditions
            .iter()
            .map(|condition| (condition.param.to_string(), condition.example()))
            .collect()
    }

    pub fn forbids(&self) -> bool {
        self.effect == Effect::Forbid
    }

    /// What the rule is about, as in `write on repo/ci when force is true`.
    pub fn reach(&self, most: usize) -> String {
        let mut words = list(
            self.actions.written().map(|name| if name.is_empty() { "every action" } else { name }),
            most,
        );
        if !self.patterns.iter().any(Pattern::is_everything) {
            words += &format!(" on {}", list(&self.patterns, most));
        }
        if !self.conditions.is_empty() {
            words += &format!(
                " when {}",
                list(self.conditions.iter().map(|condition| condition.describe(most)), most)
            );
        }
        words
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.standing { "standing policy" } else { "grant" }, self.id)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => f.write_str(name),
            Self::Rule(number) => write!(f, "rule {number}"),
        }
    }
}

/// The alternate form leaves nothing out of long lists.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.effect {
            Effect::Allow => "allows",
            Effect::Confirm => "needs confirmation for",
            Effect::Forbid => "forbids",
        };
        write!(
            f,
            "{} {verb} {} ({})",
            self.source,
            self.reach(if f.alternate() { usize::MAX } else { FEW }),
            self.place
        )?;
        if self.effect != Effect::Allow && !self.conditions.is_empty() {
            f.write_str("; a parameter that is missing or of another type counts as a match")?;
        }
        Ok(())
    }
}
