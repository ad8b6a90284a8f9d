//! How the value of one key is read: lists of one, maps without repeats, and no missing values.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::Serialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use serde_json::Value;

use crate::error::{quote, suggest};

/// A type that can stand under a key of an artifact.
pub(crate) trait Field: Serialize + Sized {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error>;

    /// Whether the key has to be left out, because no value says this.
    fn is_absent(&self) -> bool {
        false
    }

    /// The value with its defaults spelt out.
    fn normal(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    #[cfg(feature = "schema")]
    fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema;
}

/// Makes fields of types whose own `Deserialize` is already right.
macro_rules! plain_field {
    ($($type:ty),*) => {$(
        impl $crate::field::Field for $type {
            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                serde::Deserialize::deserialize(from)
            }

            #[cfg(feature = "schema")]
            fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                generator.subschema_for::<Self>()
            }
        }
    )*};
}
pub(crate) use plain_field;

plain_field!(bool, u32, u64, String, Value);

/// Gives a type with `as_str` or `Display`, and `FromStr`, its form as text.
macro_rules! text_field {
    ($type:ty, $expecting:expr, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::field::Parse($expecting, std::marker::PhantomData))
            }
        }
        $crate::field::plain_field!($type);
        $crate::field::json_schema!($type, |_generator| schemars::json_schema!($schema));
    };
}
pub(crate) use text_field;

macro_rules! json_schema {
    ($type:ty, |$generator:ident| $schema:expr) => {
        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}
pub(crate) use json_schema;

pub(crate) struct Parse<T>(pub &'static str, pub PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Reads a value, or `None` where there is none. Asking for an option first is the one way to see
/// that in every format: asked for a map or a list, YAML readers take nothing for an empty one.
pub(crate) struct Maybe<T>(pub Option<T>);

impl<'de, T: Field> Deserialize<'de> for Maybe<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Just<T>(T);
        impl<'de, T: Field> Deserialize<'de> for Just<T> {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                T::read(from).map(Just)
            }
        }
        Ok(Maybe(Option::<Just<T>>::deserialize(from)?.map(|just| just.0)))
    }
}

/// Reads the value of `key`, which has to be there.
pub(crate) fn value_of<'de, T: Field, A: MapAccess<'de>>(
    key: &str,
    map: &mut A,
) -> Result<T, A::Error> {
    map.next_value::<Maybe<T>>()?.0.ok_or_else(|| no_value(key))
}

pub(crate) fn no_value<E: Error>(key: &str) -> E {
    E::custom(format_args!("{} has no value: give it one or remove the key", quote(key)))
}

pub(crate) fn repeated<E: Error>(key: &str) -> E {
    E::custom(format_args!("the key {} is repeated", quote(key)))
}

pub(crate) fn unknown_key<E: Error>(key: &str, known: &[&str]) -> E {
    E::custom(format_args!("unknown key {}; {}", quote(key), suggest(key, known)))
}

/// Reads a key as its place among the known ones, without allocating.
pub(crate) struct Key(pub &'static [&'static str]);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<usize, D::Error> {
        from.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Key {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<usize, E> {
        self.0.iter().position(|known| *known == key).ok_or_else(|| unknown_key(key, self.0))
    }
}

impl<T: Field> Field for Option<T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::read(from).map(Some)
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }

    fn normal(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::normal)
    }

    #[cfg(feature = "schema")]
    fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        T::schema(generator)
    }
}

impl<T: Field> Field for Vec<T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_newtype_struct(LIST, List(PhantomData))
    }

    fn normal(&self) -> Value {
        self.iter().map(T::normal).collect()
    }

    #[cfg(feature = "schema")]
    fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let item = T::schema(generator);
        schemars::json_schema!({"anyOf": [{"type": "array", "items": item}, item]})
    }
}

/// Tells the file reader that a list is wanted, so that it can keep a lone `1.10` as it was typed.
/// Other formats take it for a transparent wrapper.
pub(crate) const LIST: &str = "List";

pub(crate) struct List<T>(pub PhantomData<T>);

impl<'de, T: Field> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list, or one entry")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Vec<T>, D::Error> {
        from.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(Maybe(entry)) = entries.next_element()? {
            list.push(entry.ok_or_else(|| A::Error::custom("an entry of a list has no value"))?);
        }
        Ok(list)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::read(text.into_deserializer())?])
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::read(MapAccessDeserializer::new(map))?])
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Names(PhantomData))
    }

    #[cfg(feature = "schema")]
    fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "additionalProperties": T::schema(generator)})
    }
}

struct Names<T>(PhantomData<T>);

impl<'de, T: Field> Visitor<'de> for Names<T> {
    type Value = BTreeMap<String, T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of names to values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut names = BTreeMap::new();
        while let Some(name) = map.next_key()? {
            insert_new(&mut names, name, &mut map)?;
        }
        Ok(names)
    }
}

/// Reads the value of `name` into `names`, unless that would replace another.
pub(crate) fn insert_new<'de, T: Field, A: MapAccess<'de>>(
    names: &mut BTreeMap<String, T>,
    name: String,
    map: &mut A,
) -> Result<(), A::Error> {
    match names.entry(name) {
        Entry::Occupied(entry) => Err(repeated(entry.key())),
        Entry::Vacant(entry) => {
            let value = value_of(entry.key(), map)?;
            entry.insert(value);
            Ok(())
        }
    }
}

pub(crate) fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect()
}
