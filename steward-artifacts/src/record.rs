//! One declaration gives an artifact its struct, reader, writer, normal form and schema, so that
//! they cannot disagree about a key or a default.

/// Where a struct departs from the strict, terse form.
pub(crate) trait Form {
    /// Whether an optional key with no value counts as omitted. Only for reports, in which no key
    /// holds a restriction, and whose authors often write `null`.
    const LENIENT: bool = false;
    /// Whether keys at their default are written too.
    const SPELT_OUT: bool = false;

    /// Holds on reading and on writing, so that nothing is written that cannot be read back.
    fn check(&self) -> Result<(), &'static str> {
        Ok(())
    }
}

macro_rules! or_default {
    () => {
        Default::default()
    };
    ($default:expr) => {
        $default
    };
}
pub(crate) use or_default;

/// A struct without required keys has a `Default`.
macro_rules! default_if_possible {
    ($name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                Self::with_defaults()
            }
        }
    };
    ($name:ident $($required:ident)+) => {};
}
pub(crate) use default_if_possible;

/// Declares a struct: the required keys, then `..`, then the optional keys with their defaults.
macro_rules! record {
    (
        $(#[doc = $doc:literal])*
        pub struct $name:ident {
            $($(#[doc = $req_doc:literal])* pub $req:ident: $req_type:ty,)*
            ..
            $($(#[doc = $opt_doc:literal])* pub $opt:ident: $opt_type:ty $(= $default:expr)?,)*
        }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[doc = $req_doc])* pub $req: $req_type,)*
            $($(#[doc = $opt_doc])* pub $opt: $opt_type,)*
        }

        $crate::record::default_if_possible!($name $($req)*);

        const _: () = {
            use serde::de::{Error as _, MapAccess, Visitor};
            use serde::ser::{Error as _, SerializeStruct};
            use $crate::field::{self, Field};
            use $crate::record::Form;

            const KEYS: &[&str] = &[$(stringify!($req),)* $(stringify!($opt),)*];

            #[allow(non_camel_case_types)]
            enum Place { $($req,)* $($opt,)* }

            impl $name {
                #[allow(dead_code)]
                pub(crate) fn with_defaults($($req: $req_type),*) -> Self {
                    Self { $($req,)* $($opt: $crate::record::or_default!($($default)?),)* }
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    self.check().map_err(S::Error::custom)?;
                    $(let $opt = {
                        let default: $opt_type = $crate::record::or_default!($($default)?);
                        !self.$opt.is_absent() && (Self::SPELT_OUT || self.$opt != default)
                    };)*
                    let len = KEYS.len() $(- usize::from(!$opt))*;
                    let mut keys = to.serialize_struct(stringify!($name), len)?;
                    $(keys.serialize_field(stringify!($req), &self.$req)?;)*
                    $(if $opt {
                        keys.serialize_field(stringify!($opt), &self.$opt)?;
                    })*
                    keys.end()
                }
            }

            struct Reader;

            impl<'de> Visitor<'de> for Reader {
                type Value = $name;

                fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                    write!(f, "a map with keys such as `{}`", KEYS[0])
                }

                fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                    $(let mut $req = None;)*
                    $(let mut $opt = None;)*
                    let mut seen = [false; KEYS.len()];
                    while let Some(place) = map.next_key_seed(field::Key(KEYS))? {
                        if std::mem::replace(&mut seen[place], true) {
                            return Err(field::repeated(KEYS[place]));
                        }
                        $(if place == Place::$req as usize {
                            $req = Some(field::value_of(KEYS[place], &mut map)?);
                        })*
                        $(if place == Place::$opt as usize {
                            $opt = map.next_value::<field::Maybe<$opt_type>>()?.0;
                            if $opt.is_none() && !$name::LENIENT {
                                return Err(field::no_value(KEYS[place]));
                            }
                        })*
                    }
                    let record = $name {
                        $($req: $req.ok_or_else(|| A::Error::missing_field(stringify!($req)))?,)*
                        $($opt: match $opt {
                            Some(value) => value,
                            None => $crate::record::or_default!($($default)?),
                        },)*
                    };
                    record.check().map_err(A::Error::custom)?;
                    Ok(record)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    from.deserialize_map(Reader)
                }
            }

            impl Field for $name {
                fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    from.deserialize_map(Reader)
                }

                fn normal(&self) -> serde_json::Value {
                    let mut keys = serde_json::Map::new();
                    $(keys.insert(stringify!($req).into(), self.$req.normal());)*
                    $(if !self.$opt.is_absent() {
                        keys.insert(stringify!($opt).into(), self.$opt.normal());
                    })*
                    keys.into()
                }

                #[cfg(feature = "schema")]
                fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    generator.subschema_for::<Self>()
                }
            }

            field::json_schema!($name, |generator| {
                let mut object = $crate::schema::Object::new(&[$($doc),*], Self::LENIENT);
                $(object.required::<$req_type>(generator, stringify!($req), &[$($req_doc),*]);)*
                $(object.optional::<$opt_type>(
                    generator,
                    stringify!($opt),
                    &[$($opt_doc),*],
                    $crate::record::or_default!($($default)?),
                );)*
                object.finish()
            });
        };
    };
}
pub(crate) use record;
