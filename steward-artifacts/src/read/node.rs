//! A parsed document in which every value knows its place.
//!
//! A document's kind is known only once all its keys are, so it has to be held before it is read.
//! serde's own buffers would forget where a value stood, and that `1.10` was not typed as `1.1`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

pub(super) struct Node {
    pub value: Value,
    pub line: u32,
    pub column: u32,
    /// The offset and length of its text in the source.
    bytes: (u32, u32),
}

pub(super) enum Value {
    Null,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Text(Box<str>),
    List(Box<[Node]>),
    Map(Box<[(Node, Node)]>),
}

impl Node {
    /// A scalar as the text that was typed.
    pub fn text<'a>(&'a self, source: &'a str) -> Option<&'a str> {
        match &self.value {
            Value::Text(text) => Some(text),
            Value::Bool(_) | Value::Signed(_) | Value::Unsigned(_) | Value::Real(_) => {
                source.get(self.bytes.0 as usize..)?.get(..self.bytes.1 as usize)
            }
            Value::Null | Value::List(_) | Value::Map(_) => None,
        }
    }
}

/// Every place in a file of the permitted size fits.
pub(super) fn narrow(place: u64) -> u32 {
    u32::try_from(place).unwrap_or(u32::MAX)
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::<Value>::deserialize(from)?;
        let span = defined.span();
        Ok(Self {
            value,
            line: narrow(defined.line()),
            column: narrow(defined.column()),
            bytes: (span.byte_offset().map_or(u32::MAX, narrow), span.byte_len().map_or(0, narrow)),
        })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a text, number, boolean, list or map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Signed(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(Value::Unsigned(value))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok(Value::Real(value as f64))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok(Value::Real(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Real(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let list = std::iter::from_fn(|| entries.next_element().transpose());
        list.collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let map = std::iter::from_fn(|| entries.next_entry().transpose());
        map.collect::<Result<_, _>>().map(Value::Map)
    }
}
