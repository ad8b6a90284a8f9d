//! Comparing two authorities exactly.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use steward_artifacts::{Charge, Timestamp};

use crate::action::shown;
use crate::error::{TooComplex, Work};
use crate::implied::Cover;
use crate::search::{self, Group};
use crate::{Authority, Witness};

/// How the verdicts of one authority stand to those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Relation {
    /// Every request gets the same verdict.
    Equal,
    /// Some request gets a lower verdict, and none a higher.
    Narrower,
    /// Some request gets a higher verdict, and none a lower.
    Broader,
    /// Some get a higher verdict and some a lower.
    Incomparable,
}

/// A limit that differs, in `a.compare(&b)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change<T> {
    /// As it is in `b`.
    pub from: T,
    /// As it is in `a`.
    pub to: T,
}

/// What changes if `a` takes the place of `b`, from `a.compare(&b)`.
///
/// It displays as the relation, then one line for each witness and each change.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// How `a`'s verdicts stand to `b`'s while neither has expired.
    pub relation: Relation,
    /// A request that gets a higher verdict from `a`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broader_at: Option<Witness>,
    /// A request that gets a lower verdict from `a`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub narrower_at: Option<Witness>,
    /// The expiry, where `None` is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Change<Option<Timestamp>>>,
    /// The amounts by name, where `None` is no limit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: BTreeMap<String, Change<Option<u64>>>,
    /// How far the holder may delegate on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegation_depth: Option<Change<u32>>,
    /// Whether the holder may only delegate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate_only: Option<Change<bool>>,
    /// The charges by action, then by budget.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub charges: BTreeMap<String, BTreeMap<String, Change<Vec<Charge>>>>,
}

fn change<T: PartialEq>(from: T, to: T) -> Option<Change<T>> {
    (from != to).then_some(Change { from, to })
}

impl Authority {
    /// Compares this authority's verdicts with `other`'s, exactly, and reports the limits that differ.
    ///
    /// # Errors
    /// If that takes more than a fixed amount of work, which is well under a second. It never guesses.
    pub fn compare(&self, other: &Self) -> Result<Comparison, TooComplex> {
        let work = &mut Work::new();
        let (broader_at, narrower_at) = (self.above(other, work)?, other.above(self, work)?);
        let relation = match (&broader_at, &narrower_at) {
            (None, None) => Relation::Equal,
            (None, Some(_)) => Relation::Narrower,
            (Some(_), None) => Relation::Broader,
            (Some(_), Some(_)) => Relation::Incomparable,
        };
        let amounts = self.budget().keys().chain(other.budget().keys()).filter_map(|name| {
            Some((
                name.clone(),
                change(other.budget().get(name).copied(), self.budget().get(name).copied())?,
            ))
        });
        Ok(Comparison {
            relation,
            broader_at,
            narrower_at,
            expires_at: change(other.expires_at(), self.expires_at()),
            budget: amounts.collect(),
            delegation_depth: change(other.delegation_depth(), self.delegation_depth()),
            delegate_only: change(other.delegate_only(), self.delegate_only()),
            charges: self.charge_changes(other),
        })
    }

    /// A request that gets a higher verdict here than from `other`.
    fn above(&self, other: &Self, work: &mut Work) -> Result<Option<Witness>, TooComplex> {
        let (gates, forbids) = (self.gate_groups(), Group::loose(self.forbids()));
        // It is not denied here, and `other` does not cover it...
        for gate in other
            .0
            .gates
            .iter()
            .filter(|gate| !self.0.gates.iter().any(|ours| Arc::ptr_eq(ours, gate)))
        {
            if let Some(witness) = search::find_outside(gate, &gates, &forbids, work)? {
                return Ok(Some(witness));
            }
        }
        // ...or forbids it; or it is allowed here, and `other` wants it confirmed.
        for (forbidding, ours) in [(true, forbids), (false, Group::loose(self.restrictions()))] {
            let theirs =
                Group::loose(other.restrictions().filter(|rule| rule.forbids() == forbidding));
            let theirs = theirs.outside(&mut Cover::restrictions(&self.0.restrictions, forbidding));
            if let Some(witness) =
                search::find("", &[&[theirs], &gates[..]].concat(), &[ours], work)?
            {
                return Ok(Some(witness));
            }
        }
        Ok(None)
    }

    fn charge_changes(
        &self,
        other: &Self,
    ) -> BTreeMap<String, BTreeMap<String, Change<Vec<Charge>>>> {
        let mut all = BTreeMap::<_, [Vec<Charge>; 2]>::new();
        for (side, authority) in [other, self].into_iter().enumerate() {
            for (action, budget, charge) in
                authority.0.tariffs.iter().flat_map(|tariff| tariff.flat())
            {
                all.entry((action, budget)).or_default()[side].push(charge.clone());
            }
        }
        let mut changes = BTreeMap::<String, BTreeMap<_, _>>::new();
        for ((action, budget), [from, to]) in all {
            if let Some(change) = change(from, to) {
                changes
                    .entry(shown(action).to_owned())
                    .or_default()
                    .insert(budget.to_owned(), change);
            }
        }
        changes
    }
}

impl Comparison {
    /// Whether `a` has anything that `b` has not: a higher verdict, a later expiry, more budget or
    /// depth, the right to act as well as delegate, or a charge that may be lower.
    pub fn broadens(&self) -> bool {
        fn raised<T: Ord>(limit: &Change<Option<T>>) -> bool {
            limit.from.is_some() && (limit.to.is_none() || limit.to > limit.from)
        }
        self.broader_at.is_some()
            || self.expires_at.as_ref().is_some_and(raised)
            || self.budget.values().any(raised)
            || self.delegation_depth.as_ref().is_some_and(|depth| depth.to > depth.from)
            || self.delegate_only.as_ref().is_some_and(|only| only.from)
            || self.charges.values().flat_map(BTreeMap::values).any(may_take_less)
    }
}

fn may_take_less(charges: &Change<Vec<Charge>>) -> bool {
    // By parameter, with the fixed amounts under `None`.
    let mut gain = BTreeMap::<Option<&str>, i128>::new();
    for (sign, charge) in charges
        .from
        .iter()
        .map(|charge| (-1, charge))
        .chain(charges.to.iter().map(|charge| (1, charge)))
    {
        match charge {
            Charge::Param(name) => *gain.entry(Some(name)).or_default() += sign,
            Charge::Fixed(amount) => *gain.entry(None).or_default() += sign * i128::from(*amount),
        }
    }
    gain.values().any(|gain| *gain < 0)
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Equal => "equal",
            Self::Narrower => "narrower",
            Self::Broader => "broader",
            Self::Incomparable => "incomparable",
        })
    }
}

impl<T> Change<T> {
    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        what: &str,
        show: impl Fn(&T) -> String,
    ) -> fmt::Result {
        write!(f, "\n{}: from {} to {}", what.escape_debug(), show(&self.from), show(&self.to))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.relation)?;
        for (words, witness) in
            [("gives more", &self.broader_at), ("gives less", &self.narrower_at)]
        {
            witness.iter().try_for_each(|witness| write!(f, "\n{words}, such as {witness}"))?;
        }
        if let Some(expiry) = &self.expires_at {
            expiry.write(f, "expiry", |at| at.map_or("never".into(), |at| at.to_string()))?;
        }
        for (name, amount) in &self.budget {
            amount.write(f, &format!("budget {name}"), |amount| {
                amount.map_or("no limit".into(), |n| n.to_string())
            })?;
        }
        self.delegation_depth
            .iter()
            .try_for_each(|depth| depth.write(f, "delegation_depth", u32::to_string))?;
        self.delegate_only
            .iter()
            .try_for_each(|only| only.write(f, "delegate_only", bool::to_string))?;
        for (action, budgets) in &self.charges {
            budgets.iter().try_for_each(|(budget, charges)| {
                charges.write(f, &format!("charge of {action} to {budget}"), |charges| {
                    describe(charges)
                })
            })?;
        }
        Ok(())
    }
}

fn describe(charges: &[Charge]) -> String {
    let amounts = charges.iter().map(|charge| match charge {
        Charge::Param(name) => format!("its {}", name.escape_debug()),
        Charge::Fixed(amount) => amount.to_string(),
    });
    amounts.reduce(|sum, amount| format!("{sum} plus {amount}")).unwrap_or_else(|| "nothing".into())
}
