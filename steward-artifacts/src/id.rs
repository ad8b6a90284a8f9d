//! Ids, parsed at the door. Cloning one copies no text.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::ArtifactError;
use crate::error::quote;
use crate::field::text_field;

fn parse(text: &str) -> Result<Arc<str>, ArtifactError> {
    let allowed =
        |b: u8| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-' | b'.' | b':' | b'@');
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && text.len() <= 128 && text.bytes().all(allowed) {
        Ok(text.into())
    } else {
        Err(ArtifactError::Id(quote(text)))
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Parses an id.
            ///
            /// # Errors
            ///
            /// Unless the text is 1 to 128 ASCII letters, digits and `_ - . : @`, and starts with a
            /// letter or digit.
            pub fn new(text: impl AsRef<str>) -> Result<Self, ArtifactError> {
                parse(text.as_ref()).map(Self)
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = ArtifactError;

            fn from_str(text: &str) -> Result<Self, ArtifactError> {
                Self::new(text)
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.as_str() == other
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}({:?})", stringify!($name), self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(&self.0)
            }
        }

        text_field!($name, "an id", {
            "type": "string",
            "pattern": "^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,127}$"
        });
    };
}

macro_rules! kinds_of_id {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        id!($(#[$doc])* $name);

        impl From<$name> for Id {
            fn from(id: $name) -> Self {
                Self(id.0)
            }
        }

        impl From<&$name> for Id {
            fn from(id: &$name) -> Self {
                Self(Arc::clone(&id.0))
            }
        }

        impl From<Id> for $name {
            fn from(id: Id) -> Self {
                Self(id.0)
            }
        }
    )*};
}

id! {
    /// The id of anything. It converts to and from every other kind of id without copying.
    Id
}

kinds_of_id! {
    /// The id of a [`StewardRelationship`](crate::StewardRelationship).
    RelationshipId,
    /// The id of a participant, the Principal or the Steward.
    ParticipantId,
    /// The id of a managed resource, and the first segment of every path in it.
    ResourceId,
    /// The id of an [`IntentRecord`](crate::IntentRecord).
    IntentId,
    /// The id of a [`GoalContract`](crate::GoalContract).
    GoalId,
    /// The id of a [`WorkOrder`](crate::WorkOrder).
    WorkOrderId,
    /// The id of an [`AuthorityGrant`](crate::AuthorityGrant).
    GrantId,
    /// The id of a [`ResultEnvelope`](crate::ResultEnvelope).
    ResultId,
    /// The id of an [`EscalationRequest`](crate::EscalationRequest).
    EscalationId,
    /// The id of a [`ProgressEvent`](crate::ProgressEvent).
    EventId,
    /// The id of a [`DecisionRecord`](crate::DecisionRecord).
    DecisionId,
}
