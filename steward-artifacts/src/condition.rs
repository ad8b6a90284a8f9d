//! What a rule asks of one parameter.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, Serialize, Serializer};

use crate::field::{Field, List, json_schema, plain_field, texts};
use crate::record::{Form, record};

/// What a [`Rule`](crate::Rule) asks of one parameter of a request.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// A number in this range. A bare number is the range of that one value.
    Range(Range),
    /// This boolean.
    Bool(bool),
    /// One of these texts, in which `*` matches any run of characters. Never empty.
    Texts(Vec<String>),
}

impl Condition {
    /// One of these texts.
    pub fn texts(choices: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::Texts(texts(choices))
    }

    /// A number up to and including `max`.
    pub fn at_most(max: f64) -> Self {
        Self::Range(Range { max: Some(max), ..Range::default() })
    }

    /// A number from `min` upwards.
    pub fn at_least(min: f64) -> Self {
        Self::Range(Range { min: Some(min), ..Range::default() })
    }

    /// A number from `min` to `max`, both included.
    pub fn between(min: f64, max: f64) -> Self {
        Self::Range(Range { min: Some(min), max: Some(max), ..Range::default() })
    }
}

record! {
    /// A range of real numbers, with at least one bound. Every bound is finite and has to hold.
    pub struct Range {
        ..
        /// The number is at least this.
        pub min: Option<f64>,
        /// The number is at most this.
        pub max: Option<f64>,
        /// The number is greater than this.
        pub above: Option<f64>,
        /// The number is less than this.
        pub below: Option<f64>,
    }
}

impl Copy for Range {}

impl Form for Range {
    fn check(&self) -> Result<(), &'static str> {
        let bounds = [self.min, self.max, self.above, self.below];
        if bounds.iter().all(Option::is_none) {
            Err("a range needs one of `min`, `max`, `above` and `below`")
        } else if bounds.iter().flatten().all(|bound| bound.is_finite()) {
            Ok(())
        } else {
            Err(NOT_FINITE)
        }
    }
}

const NOT_FINITE: &str = "a number in a condition has to be finite";
const NO_TEXTS: &str = "a condition has an empty list: name a text or remove the condition";

/// Reads a number, unless rounding would make it another: an account number, say.
struct Number;

impl Number {
    fn exact<E: de::Error>(whole: i128) -> Result<f64, E> {
        let real = whole as f64;
        if real as i128 == whole {
            Ok(real)
        } else {
            Err(E::custom("the number has too many digits to compare exactly: quote it as a text"))
        }
    }
}

impl Visitor<'_> for Number {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<f64, E> {
        Self::exact(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<f64, E> {
        Self::exact(number.into())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<f64, E> {
        if number.is_finite() { Ok(number) } else { Err(E::custom(NOT_FINITE)) }
    }
}

impl Field for f64 {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Number)
    }

    #[cfg(feature = "schema")]
    fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "number"})
    }
}

impl Serialize for Condition {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Range(range) => range.serialize(to),
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Texts(texts) if texts.is_empty() => Err(ser::Error::custom(NO_TEXTS)),
            Self::Texts(texts) => texts.serialize(to),
        }
    }
}

struct Reader;

fn only(number: f64) -> Condition {
    Condition::between(number, number)
}

impl<'de> Visitor<'de> for Reader {
    type Value = Condition;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a range, a number, a boolean, or one or more texts")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Condition, E> {
        Ok(Condition::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Condition, E> {
        Number.visit_i64(number).map(only)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Condition, E> {
        Number.visit_u64(number).map(only)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Condition, E> {
        Number.visit_f64(number).map(only)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Condition, E> {
        Ok(Condition::texts([text]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, entries: A) -> Result<Condition, A::Error> {
        let texts = List(PhantomData).visit_seq(entries)?;
        if texts.is_empty() {
            Err(de::Error::custom(NO_TEXTS))
        } else {
            Ok(Condition::Texts(texts))
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Condition, A::Error> {
        Range::deserialize(MapAccessDeserializer::new(map)).map(Condition::Range)
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Reader)
    }
}

plain_field!(Condition);
json_schema!(Condition, |generator| schemars::json_schema!({
    "description": "What a rule asks of one parameter of a request.",
    "anyOf": [
        {"allOf": [Range::schema(generator)], "minProperties": 1},
        {"type": ["number", "boolean", "string"]},
        {"type": "array", "items": {"type": "string"}, "minItems": 1}
    ]
}));
