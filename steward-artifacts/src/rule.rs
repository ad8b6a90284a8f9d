//! One rule of a grant or of the standing policy.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{self, Serialize, SerializeStruct, Serializer};

use crate::Condition;
use crate::field::{Key, json_schema, plain_field, repeated, texts, value_of};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a [`Rule`] does to the requests that it matches.
    pub enum Effect as "effect" {
        /// They may go ahead.
        Allow = "allow",
        /// They wait for the Principal's approval.
        Confirm = "confirm",
        /// They are denied, whatever other rules say.
        Forbid = "forbid",
    }
}

/// Allows, asks about or forbids some actions. The order of rules never matters.
///
/// ```
/// use steward_artifacts::{Condition, Rule};
///
/// let rule = Rule::allow(["purchase"]).on(["shop"]).when("gift", Condition::Bool(false));
/// let written = r#"{"allow":["purchase"],"resources":["shop"],"where":{"gift":false}}"#;
/// assert_eq!(serde_json::to_string(&rule)?, written);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// What the rule does. It is written as the key of the actions.
    pub effect: Effect,
    /// Action and class names. Never empty.
    pub actions: Vec<String>,
    /// Path patterns; `None` adds no bound. Never an empty list.
    pub resources: Option<Vec<String>>,
    /// Conditions by parameter name, which all have to hold. Written as `where`.
    pub conditions: BTreeMap<String, Condition>,
}

impl Rule {
    /// A rule about these actions on every resource.
    pub fn new(effect: Effect, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { effect, actions: texts(actions), resources: None, conditions: BTreeMap::new() }
    }

    /// A rule that allows these actions.
    pub fn allow(actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(Effect::Allow, actions)
    }

    /// A rule that has the Principal approve each of these actions.
    pub fn confirm(actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(Effect::Confirm, actions)
    }

    /// A rule that forbids these actions.
    pub fn forbid(actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(Effect::Forbid, actions)
    }

    /// Bounds the rule to these path patterns, and any given before.
    #[must_use]
    pub fn on(mut self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.resources.get_or_insert_default().extend(texts(patterns));
        self
    }

    /// Sets the condition on one parameter.
    #[must_use]
    pub fn when(mut self, parameter: impl Into<String>, condition: Condition) -> Self {
        self.conditions.insert(parameter.into(), condition);
        self
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.actions.is_empty() {
            Err("a rule has an empty list of actions: name one or remove the rule")
        } else if self.resources.as_ref().is_some_and(Vec::is_empty) {
            Err("a rule has an empty list of `resources`: name one, or remove the key to mean all")
        } else {
            Ok(())
        }
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.check().map_err(ser::Error::custom)?;
        let conditional = !self.conditions.is_empty();
        let len = 1 + usize::from(self.resources.is_some()) + usize::from(conditional);
        let mut keys = to.serialize_struct("Rule", len)?;
        keys.serialize_field(self.effect.as_str(), &self.actions)?;
        if let Some(resources) = &self.resources {
            keys.serialize_field("resources", resources)?;
        }
        if conditional {
            keys.serialize_field("where", &self.conditions)?;
        }
        keys.end()
    }
}

/// The effects come first, in the order of [`Effect::ALL`].
const KEYS: &[&str] = &["allow", "confirm", "forbid", "resources", "where"];
const ONE_EFFECT: &str = "a rule has exactly one of `allow`, `confirm` and `forbid`";

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Rule;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a rule, such as `forbid: [delete]`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Rule, A::Error> {
        let (mut head, mut resources, mut conditions) = (None, None, BTreeMap::new());
        let mut seen = [false; KEYS.len()];
        while let Some(place) = map.next_key_seed(Key(KEYS))? {
            let key = KEYS[place];
            if std::mem::replace(&mut seen[place], true) {
                return Err(repeated(key));
            }
            match Effect::ALL.get(place) {
                Some(_) if head.is_some() => return Err(de::Error::custom(ONE_EFFECT)),
                Some(effect) => head = Some((*effect, value_of(key, &mut map)?)),
                None if key == "resources" => resources = value_of(key, &mut map)?,
                None => {
                    conditions = value_of(key, &mut map)?;
                    if conditions.is_empty() {
                        return Err(de::Error::custom("a rule has an empty `where`"));
                    }
                }
            }
        }
        let (effect, actions) = head.ok_or_else(|| de::Error::custom(ONE_EFFECT))?;
        let rule = Rule { effect, actions, resources, conditions };
        rule.check().map_err(de::Error::custom)?;
        Ok(rule)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Reader)
    }
}

plain_field!(Rule);
json_schema!(Rule, |generator| {
    let names = serde_json::json!({
        "anyOf": [{"type": "array", "items": {"type": "string"}, "minItems": 1}, {"type": "string"}]
    });
    schemars::json_schema!({
        "description": "Allows, asks about or forbids some actions.",
        "type": "object",
        "properties": {
            "allow": names,
            "confirm": names,
            "forbid": names,
            "resources": names,
            "where": {
                "type": "object",
                "additionalProperties": generator.subschema_for::<Condition>(),
                "minProperties": 1
            }
        },
        "oneOf": [{"required": ["allow"]}, {"required": ["confirm"]}, {"required": ["forbid"]}],
        "additionalProperties": false
    })
});
