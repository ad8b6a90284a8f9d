//! Amounts, deadlines and what an action is charged.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{self, Serialize, SerializeMap, Serializer};

use crate::Span;
use crate::field::{insert_new, json_schema, plain_field, repeated, value_of};
use crate::record::{Form, record};

/// Whole-number amounts under names, such as `cost`, `calls` and `tokens`.
pub type Budget = BTreeMap<String, u64>;

record! {
    /// The bounds on a whole goal.
    pub struct GoalBudget {
        ..
        /// The most rounds of work.
        pub max_rounds: Option<u32>,
        /// The longest that the goal may take.
        pub max_time: Option<Span>,
        /// The most `cost`.
        pub max_cost: Option<u64>,
        /// The most `tokens`.
        pub max_tokens: Option<u64>,
    }
}

impl Form for GoalBudget {}

/// The bounds on one order, written as one map: `{time: 10m, cost: 5}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OrderBudget {
    /// How long the order may take, not counting its waits for the Principal.
    pub time: Option<Span>,
    /// Every other key. No amount is named `time`.
    pub amounts: Budget,
}

impl Serialize for OrderBudget {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.amounts.contains_key("time") {
            return Err(ser::Error::custom("an order's `time` is a length of time, not an amount"));
        }
        let len = usize::from(self.time.is_some()) + self.amounts.len();
        let mut map = to.serialize_map(Some(len))?;
        if let Some(time) = &self.time {
            map.serialize_entry("time", time)?;
        }
        for (name, amount) in &self.amounts {
            map.serialize_entry(name, amount)?;
        }
        map.end()
    }
}

struct OrderBudgetReader;

impl<'de> Visitor<'de> for OrderBudgetReader {
    type Value = OrderBudget;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map such as `{time: 10m, cost: 5}`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<OrderBudget, A::Error> {
        let mut budget = OrderBudget::default();
        while let Some(name) = map.next_key::<String>()? {
            if name != "time" {
                insert_new(&mut budget.amounts, name, &mut map)?;
            } else if budget.time.replace(value_of(&name, &mut map)?).is_some() {
                return Err(repeated(&name));
            }
        }
        Ok(budget)
    }
}

impl<'de> Deserialize<'de> for OrderBudget {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(OrderBudgetReader)
    }
}

/// What an action takes from one amount of a budget.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Charge {
    /// The value of this parameter of the request, rounded up.
    Param(String),
    /// This much, every time.
    Fixed(u64),
}

struct ChargeReader;

impl Visitor<'_> for ChargeReader {
    type Value = Charge;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the name of a parameter, or a whole number that is not negative")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Charge, E> {
        Ok(Charge::Param(name.to_owned()))
    }

    fn visit_u64<E: de::Error>(self, amount: u64) -> Result<Charge, E> {
        Ok(Charge::Fixed(amount))
    }

    fn visit_i64<E: de::Error>(self, amount: i64) -> Result<Charge, E> {
        u64::try_from(amount)
            .map(Charge::Fixed)
            .map_err(|_| E::invalid_value(de::Unexpected::Signed(amount), &self))
    }
}

impl<'de> Deserialize<'de> for Charge {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ChargeReader)
    }
}

plain_field!(OrderBudget, Charge);
json_schema!(OrderBudget, |generator| schemars::json_schema!({
    "description": "A deadline, and whole-number amounts under names.",
    "type": "object",
    "properties": {"time": generator.subschema_for::<Span>()},
    "additionalProperties": generator.subschema_for::<u64>()
}));
json_schema!(Charge, |generator| schemars::json_schema!({
    "description": "The name of a parameter of the request, or a fixed amount.",
    "anyOf": [{"type": "string"}, generator.subschema_for::<u64>()]
}));
