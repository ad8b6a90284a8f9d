//! Hands a [`Node`] to serde, and gives each complaint the place that it is about.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::Fault;
use super::node::{Node, Value};
use crate::field::LIST;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub node: &'a Node,
    pub source: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn to(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    pub fn text(self) -> Option<&'a str> {
        self.node.text(self.source)
    }

    /// Places faults that a type finds after it has read its value, too.
    pub fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self).map_err(|fault| fault.at(self.node))
    }

    fn list<V: Visitor<'a>>(self, nodes: &'a [Node], visitor: V) -> Result<V::Value, Fault> {
        let mut list = Entries::new(self, nodes);
        let read = visitor.visit_seq(&mut list);
        list.finish(read)
    }

    fn whole_number<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Real(_) => Err(Fault::custom("expected a whole number of at most 19 digits")),
            _ => self.deserialize_any(visitor),
        }
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.whole_number(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Cursor<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Signed(value) => visitor.visit_i64(*value),
            Value::Unsigned(value) => visitor.visit_u64(*value),
            Value::Real(value) => {
                let overflowed = self.text().is_some_and(|text| !text.contains(['.', 'e', 'E']));
                if overflowed || !value.is_finite() {
                    return Err(Fault::custom(
                        "the number is out of range: quote it if it is a text",
                    ));
                }
                visitor.visit_f64(*value)
            }
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::List(nodes) => self.list(nodes, visitor),
            Value::Map(pairs) => {
                let mut map = Entries::new(self, pairs);
                let read = visitor.visit_map(&mut map);
                map.finish(read)
            }
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match (self.text(), &self.node.value) {
            (Some(text), _) => visitor.visit_borrowed_str(text),
            (None, Value::Map(_)) => {
                Err(Fault::custom("expected a text, found a map: quote a text that holds `: `"))
            }
            (None, _) => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            Value::Null | Value::List(_) => self.deserialize_any(visitor),
            _ => self.list(std::slice::from_ref(self.node), visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.text() {
            Some(text) if name == LIST => visitor.visit_borrowed_str(text),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match (self.text(), &self.node.value) {
            (Some(word), _) => visitor.visit_enum(StrDeserializer::new(word)),
            (None, Value::Map(pairs)) if pairs.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries::new(self, pairs)))
            }
            (None, _) => Err(Fault::custom("expected a word, or a map with one key")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    whole_numbers! {
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i128 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct map struct
    }
}

struct Entries<'a, T> {
    parent: Cursor<'a>,
    rest: std::slice::Iter<'a, T>,
    /// The entry that was handed out last, until there are no more.
    current: Option<&'a T>,
}

/// What a fault in an entry points at.
trait Entry {
    fn start(&self) -> &Node;
}

impl Entry for Node {
    fn start(&self) -> &Node {
        self
    }
}

impl Entry for (Node, Node) {
    fn start(&self) -> &Node {
        &self.0
    }
}

impl<'a, T: Entry> Entries<'a, T> {
    fn new(parent: Cursor<'a>, entries: &'a [T]) -> Self {
        Self { parent, rest: entries.iter(), current: None }
    }

    fn advance(&mut self) -> Option<Cursor<'a>> {
        self.current = self.rest.next();
        self.current.map(|entry| self.parent.to(entry.start()))
    }

    fn finish<V>(mut self, read: Result<V, Fault>) -> Result<V, Fault> {
        let place = self.current.map_or(self.parent.node, T::start);
        let value = read.map_err(|fault| fault.at(place))?;
        match self.advance() {
            Some(unread) => Err(Fault::custom("there are too many entries").at(unread.node)),
            None => Ok(value),
        }
    }
}

impl<'a> SeqAccess<'a> for Entries<'a, Node> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.advance().map(|entry| entry.read(seed)).transpose()
    }
}

impl<'a> MapAccess<'a> for Entries<'a, (Node, Node)> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.advance().map(|key| key.read(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let (key, value) = self.current.ok_or_else(|| Fault::custom("a value has no key"))?;
        let read = self.parent.to(value).read(seed);
        read.map_err(|fault| fault.under(self.parent.to(key).text()))
    }
}
