//! What a request takes from the budget.

use std::collections::BTreeMap;

use serde_json::Value;
use steward_artifacts::{Budget, Charge};

use crate::action::{self, Actions, Classes};
use crate::condition::elements;
use crate::text::quote;
use crate::{Authority, Params};

/// The most actions, members of classes included, times the budgets that they are charged to.
const MAX_CHARGES: usize = 100_000;

/// Why a request's charge cannot be worked out. Such a request is to be denied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChargeError {
    /// The action is not a valid name.
    #[error("the action is not a dotted name of letters, digits, `_` and `-`")]
    Action,
    /// The parameter of this name is missing, or is not a number or a list of numbers.
    #[error("the parameter {} is charged to the budget, so it has to be a number", quote(.0))]
    Unreadable(String),
    /// The parameter of this name is below zero, or has an element that is.
    #[error("the parameter {} is charged to the budget, so it cannot be negative", quote(.0))]
    Negative(String),
    /// The charge to the budget of this name does not fit in 64 bits.
    #[error("the charge to {} is more than any budget holds", quote(.0))]
    TooLarge(String),
}

/// The `charges` of one standing policy.
#[derive(Debug, PartialEq)]
pub(crate) struct Tariff(Vec<(Actions, BTreeMap<String, Charge>)>);

impl Tariff {
    pub fn new(
        charges: &BTreeMap<String, BTreeMap<String, Charge>>,
        classes: &Classes,
    ) -> Result<Self, String> {
        let mut size = 0;
        let entries = charges.iter().map(|(action, takes)| {
            let actions = Actions::parse(std::slice::from_ref(action), classes)?;
            size += actions.names().len() * takes.len().max(1);
            if size > MAX_CHARGES {
                return Err(format!("there are more than {MAX_CHARGES} charges"));
            }
            Ok((actions, takes.clone()))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn params(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(_, takes)| takes.values()).filter_map(|charge| match charge {
            Charge::Param(name) => Some(name.as_str()),
            Charge::Fixed(_) => None,
        })
    }

    /// Each charge as an action, a budget and an amount. An action below another of the same class is
    /// left out, as the class is charged once.
    pub fn flat(&self) -> impl Iterator<Item = (&str, &str, &Charge)> {
        self.0.iter().flat_map(|(actions, takes)| {
            let tops = actions.tops().into_iter();
            tops.flat_map(move |action| {
                takes.iter().map(move |(budget, charge)| (action, budget.as_str(), charge))
            })
        })
    }
}

impl Authority {
    /// What the standing policy's `charges` take for a request, besides the one of `calls` that every
    /// permit takes. Every entry whose action or class covers the request counts. The elements of a
    /// list are added up, and each amount is rounded up.
    ///
    /// # Errors
    /// If a parameter that is charged is negative or unreadable. The request is then to be denied.
    pub fn charges(&self, action: &str, params: &Params) -> Result<Budget, ChargeError> {
        let action = action::normalize(action).ok_or(ChargeError::Action)?;
        let mut taken = Budget::new();
        let entries = self.0.tariffs.iter().flat_map(|tariff| &tariff.0);
        for (budget, charge) in
            entries.filter(|(on, _)| on.covers(action.as_bytes())).flat_map(|(_, takes)| takes)
        {
            let amount = match charge {
                Charge::Fixed(amount) => u128::from(*amount),
                Charge::Param(name) => sum(name, elements(params, name))?,
            };
            let total = taken.entry(budget.clone()).or_default();
            let raised = u64::try_from(amount.saturating_add((*total).into()));
            *total = raised.map_err(|_| ChargeError::TooLarge(budget.clone()))?;
        }
        Ok(taken)
    }
}

/// Whole parts are added apart from fractions, so that a large amount cannot swallow a small one.
fn sum(name: &str, values: &[Value]) -> Result<u128, ChargeError> {
    let (mut whole, mut fractions) = (0u128, 0.0);
    for value in values {
        let real = value.as_f64().ok_or_else(|| ChargeError::Unreadable(name.to_owned()))?;
        if real < 0.0 {
            return Err(ChargeError::Negative(name.to_owned()));
        }
        whole = whole.saturating_add(value.as_u64().map_or(real as u128, u128::from));
        fractions += real.fract();
    }
    Ok(whole.saturating_add(fractions.ceil() as u128))
}
