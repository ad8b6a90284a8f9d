//! Any one of the protocol's artifacts.

use serde::de::{Deserialize, Deserializer, Error};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::error::{one_line, quote, suggest};
use crate::field::{Field, json_schema};
use crate::unique::Unique;
use crate::{
    ArtifactError, AuthorityGrant, DecisionRecord, EscalationRequest, GoalContract, Id,
    IntentRecord, ParticipantCard, ProgressEvent, ResourceCard, ResultEnvelope, StewardDigest,
    StewardRelationship, WorkOrder,
};

macro_rules! artifacts {
    ($($variant:ident($type:ident) = $kind:literal by $key:literal,)*) => {
        /// Any one of the protocol's artifacts.
        ///
        /// It is written as the artifact alone. A document's kind is that of the first of these
        /// keys that it has, whatever their order in it:
        $(#[doc = concat!("1. `", $key, "`: [`", stringify!($type), "`]")])*
        #[derive(Clone, Debug, PartialEq)]
        // Boxes would burden every `match`, and artifacts are taken apart as soon as they are read.
        #[allow(clippy::large_enum_variant)]
        pub enum Artifact {
            $(#[doc = concat!("Of kind `", $kind, "`.")] $variant($type),)*
        }

        /// The keys that tell a document's kind, by precedence.
        pub(crate) const KIND_KEYS: &[&str] = &[$($key),*];

        impl Artifact {
            /// The variant's name in lowercase, such as `order`.
            pub const fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                }
            }

            /// The artifact with every default and empty list spelt out. Only keys that have no
            /// value are left out. It reads back as the same artifact.
            pub fn normal_form(&self) -> Value {
                match self {
                    $(Self::$variant(artifact) => artifact.normal(),)*
                }
            }

            /// Reads the kind of artifact that one of [`KIND_KEYS`] tells.
            pub(crate) fn read_as<'de, D: Deserializer<'de>>(
                key: &str,
                from: D,
            ) -> Result<Self, D::Error> {
                match key {
                    $($key => $type::deserialize(from).map(Self::$variant),)*
                    _ => Err(D::Error::unknown_variant(key, KIND_KEYS)),
                }
            }
        }

        impl Serialize for Artifact {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match self {
                    $(Self::$variant(artifact) => artifact.serialize(to),)*
                }
            }
        }

        $(impl From<$type> for Artifact {
            fn from(artifact: $type) -> Self {
                Self::$variant(artifact)
            }
        })*

        json_schema!(Artifact, |generator| schemars::json_schema!({
            "description": "Any one of the protocol's artifacts.",
            "anyOf": [$(generator.subschema_for::<$type>()),*]
        }));

        /// The JSON Schema of each [kind](Artifact::kind) of artifact, and under `artifact` that of
        /// any one of them.
        #[cfg(feature = "schema")]
        pub fn schemas() -> Vec<(&'static str, schemars::Schema)> {
            vec![
                ("artifact", schemars::schema_for!(Artifact)),
                $(($kind, schemars::schema_for!($type)),)*
            ]
        }
    };
}

artifacts! {
    Progress(ProgressEvent) = "progress" by "event_id",
    Result(ResultEnvelope) = "result" by "result_id",
    Escalation(EscalationRequest) = "escalation" by "escalation_id",
    Decision(DecisionRecord) = "decision" by "decision_id",
    Order(WorkOrder) = "order" by "work_order_id",
    Grant(AuthorityGrant) = "grant" by "authority_grant_id",
    Goal(GoalContract) = "goal" by "goal_contract_id",
    Intent(IntentRecord) = "intent" by "intent_id",
    Participant(ParticipantCard) = "participant" by "participant_id",
    Resource(ResourceCard) = "resource" by "resource_id",
    Relationship(StewardRelationship) = "relationship" by "relationship_id",
    Digest(StewardDigest) = "digest" by "goal_status",
}

impl Artifact {
    /// The artifact's own id. A digest has none.
    pub fn id(&self) -> Option<Id> {
        Some(match self {
            Self::Progress(event) => Id::from(&event.event_id),
            Self::Result(result) => Id::from(&result.result_id),
            Self::Escalation(escalation) => Id::from(&escalation.escalation_id),
            Self::Decision(decision) => Id::from(&decision.decision_id),
            Self::Order(order) => Id::from(&order.work_order_id),
            Self::Grant(grant) => Id::from(&grant.authority_grant_id),
            Self::Goal(goal) => Id::from(&goal.goal_contract_id),
            Self::Intent(intent) => Id::from(&intent.intent_id),
            Self::Participant(card) => Id::from(&card.participant_id),
            Self::Resource(card) => Id::from(&card.resource_id),
            Self::Relationship(relationship) => Id::from(&relationship.relationship_id),
            Self::Digest(_) => return None,
        })
    }

    /// Holds an artifact that was built in code to the rules that reading one enforces. One that
    /// breaks them cannot be serialized either, so no log ever holds what it cannot read back.
    ///
    /// # Errors
    ///
    /// For an empty list in a rule, a range without a finite bound, a `max_parallel` or
    /// `max_attempts` of 0, or an order's amount named `time`.
    pub fn validate(&self) -> Result<(), ArtifactError> {
        serde_json::to_writer(std::io::sink(), self)
            .map_err(|error| ArtifactError::Invalid(error.to_string()))
    }
}

/// The key that tells the kind of a document with these keys.
pub(crate) fn kind_key<'a>(
    keys: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'static str, String> {
    let known = KIND_KEYS.iter().find(|known| keys.clone().any(|key| key == **known));
    known.copied().ok_or_else(|| {
        let mut keys = keys;
        let first = keys.clone().next().unwrap_or_default();
        let key = keys.find(|key| key.ends_with("id")).unwrap_or(first);
        let help = suggest(key, KIND_KEYS);
        format!("not an artifact: {} does not tell its kind; {help}", quote(key))
    })
}

impl<'de> Deserialize<'de> for Artifact {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Unique(Value::Object(document)) = Unique::deserialize(from)? else {
            return Err(D::Error::custom("not an artifact: expected a map of keys to values"));
        };
        let key = kind_key(document.keys().map(String::as_str)).map_err(D::Error::custom)?;
        Self::read_as(key, Value::Object(document))
            .map_err(|error| D::Error::custom(one_line(&error.to_string(), 600)))
    }
}
