//! Verdicts, and the reasons for them.

use std::fmt;

use serde::{Deserialize, Serialize};
use steward_artifacts::{Id, Timestamp};

use crate::action::MAX_ACTION;
use crate::path::PathError;
use crate::rule::{Rule, Source};
use crate::rule_set::Gate;
use crate::text::{FEW, list};
use crate::word::{first, load, within};

/// What may be done with a request, ordered `Deny < Confirm < Allow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It may not be done, and no approval changes that.
    Deny,
    /// It may be done once the Principal approves.
    Confirm,
    /// It may be done.
    Allow,
}

/// A verdict with its reason. It displays as one line that names the grant and the rule; the words
/// are only put together then.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub enum Decision<'a> {
    /// The request may be carried out.
    Allow(Basis<'a>),
    /// The request needs the Principal's approval.
    Confirm(Basis<'a>),
    /// The request may not be carried out.
    Deny(Denial<'a>),
}

/// The rule that allows a request, or asks for its confirmation.
#[derive(Clone, Copy, Debug)]
pub struct Basis<'a>(pub(crate) &'a Rule);

/// Why a request is denied.
#[derive(Clone, Copy, Debug)]
pub struct Denial<'a>(pub(crate) Cause<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause<'a> {
    Action,
    Path(PathError),
    Expired(&'a (Timestamp, Source)),
    /// Nothing in the gate covers the request, whose action is of this [`family`].
    Uncovered(&'a Gate, u64),
    Unmet(&'a Rule),
    TooCostly,
    Forbidden(&'a Rule),
    ForbiddenInside(&'a Rule),
}

/// The start of an action's first part: enough to pick the rules worth showing, without keeping text.
#[inline]
pub(crate) fn family(action: &[u8]) -> u64 {
    let word = load(action, 0);
    first(word, (within(word, b'.', b'.').trailing_zeros() as usize / 8).min(7))
}

impl<'a> Decision<'a> {
    /// The verdict alone.
    #[inline]
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Allow(_) => Verdict::Allow,
            Self::Confirm(_) => Verdict::Confirm,
            Self::Deny(_) => Verdict::Deny,
        }
    }

    /// The id of the grant or relationship that decided, unless the request itself was at fault.
    pub fn decided_by(&self) -> Option<&'a Id> {
        let source = match *self {
            Self::Allow(Basis(rule)) | Self::Confirm(Basis(rule)) => &rule.source,
            Self::Deny(Denial(cause)) => match cause {
                Cause::Action | Cause::Path(_) | Cause::TooCostly => return None,
                Cause::Expired((_, source)) => source,
                Cause::Uncovered(gate, _) => &gate.source,
                Cause::Unmet(rule) | Cause::Forbidden(rule) | Cause::ForbiddenInside(rule) => {
                    &rule.source
                }
            },
        };
        Some(&source.id)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Deny => "deny",
            Self::Confirm => "confirm",
            Self::Allow => "allow",
        })
    }
}

impl fmt::Display for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow(basis) | Self::Confirm(basis) => basis.fmt(f),
            Self::Deny(denial) => denial.fmt(f),
        }
    }
}

impl fmt::Display for Basis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Denial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Cause::Action => {
                write!(
                    f,
                    "the action is not a dotted name of at most {MAX_ACTION} letters, digits, `_` and `-`"
                )
            }
            Cause::Path(error) => error.fmt(f),
            Cause::Expired((at, source)) => write!(f, "{source} expired at {at}"),
            Cause::Uncovered(gate, _) if gate.set.size == 0 => {
                write!(f, "{} covers nothing", gate.source)
            }
            Cause::Uncovered(gate, _) if gate.is_scope => {
                write!(
                    f,
                    "the resource is outside the resource_scope of {}: {}",
                    gate.source,
                    list(gate.patterns(), FEW)
                )
            }
            Cause::Uncovered(gate, wanted) => {
                let related = |rule: &Rule| {
                    rule.actions
                        .names()
                        .any(|name| name.is_empty() || family(name.as_bytes()) == wanted)
                };
                let mut rules: Vec<&Rule> = gate.set.rules().iter().map(|rule| &**rule).collect();
                rules.sort_by_key(|rule| !related(rule));
                let shown: Vec<_> = rules
                    .iter()
                    .take(3)
                    .map(|rule| format!("{} ({})", rule.reach(FEW), rule.place))
                    .collect();
                write!(
                    f,
                    "no rule of {} covers the request; it covers {}",
                    gate.source,
                    shown.join("; ")
                )?;
                match rules.len() - shown.len() {
                    0 => Ok(()),
                    more => write!(f, "; and {more} more"),
                }
            }
            Cause::Unmet(rule) => {
                write!(
                    f,
                    "the parameters fit no rule of {}, such as that for {} ({})",
                    rule.source,
                    rule.reach(FEW),
                    rule.place
                )
            }
            Cause::TooCostly => f.write_str(
                "the request takes too much work to judge; split its lists or shorten its texts",
            ),
            Cause::Forbidden(rule) => rule.fmt(f),
            Cause::ForbiddenInside(rule) => {
                write!(f, "the folder's entries cannot be listed, and {rule}")
            }
        }
    }
}
