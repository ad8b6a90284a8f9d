//! Names that the engine gives, and the rules for names that callers give.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::State;
use crate::artifacts::{ArtifactError, Id};
use crate::error::{Refusal, ensure};

/// The id by which the Principal revokes the standing policy apart from the relationship.
pub(crate) const STANDING_POLICY: &str = "standing-policy";

/// The kinds of thing that are named after the revision of their first record, as in `act-17`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Serial {
    Action,
    Approval,
    Progress,
    Request,
    Result,
    Verification,
}

impl Serial {
    const ALL: [Self; 6] = [
        Self::Action,
        Self::Approval,
        Self::Progress,
        Self::Request,
        Self::Result,
        Self::Verification,
    ];

    fn prefix(self) -> &'static str {
        match self {
            Self::Action => "act-",
            Self::Approval => "approval-",
            Self::Progress => "progress-",
            Self::Request => "request-",
            Self::Result => "result-",
            Self::Verification => "verification-",
        }
    }

    pub(crate) fn text(self, revision: u64) -> String {
        format!("{}{revision}", self.prefix())
    }

    pub(crate) fn id<I: From<Id>>(self, revision: u64) -> Result<I, ArtifactError> {
        Id::new(self.text(revision)).map(I::from)
    }

    /// The revision that `id` names, if it is of this kind.
    pub(crate) fn revision(self, id: &str) -> Option<u64> {
        let digits = id.strip_prefix(self.prefix())?;
        digits.starts_with(|first| matches!(first, '1'..='9')).then(|| digits.parse().ok())?
    }

    pub(crate) fn of(id: &str) -> Option<(Self, u64)> {
        Self::ALL.into_iter().find_map(|kind| Some((kind, kind.revision(id)?)))
    }
}

/// One process that runs attempts, for as long as it lives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkerId(Arc<str>);

impl WorkerId {
    /// The worker with this number, which no other process of the relationship may have had.
    pub fn new(number: u64) -> Self {
        Self(format!("w{number:016x}").into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A BLAKE3 hash that stands for an exact request or document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(blake3::Hash);

impl Fingerprint {
    /// Stands for one that was erased with what it was made from. No hash equals it.
    pub(crate) const ERASED: Self = Self(blake3::Hash::from_bytes([0; 32]));

    /// Hashes the JSON form of `value`, whose maps must have a fixed order.
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(blake3::hash(&serde_json::to_vec(value).unwrap_or_default()))
    }

    /// Enough of it to notice a mistake, though not to stop an attack.
    pub(crate) fn short(self) -> u64 {
        self.0.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    /// Half of it, which is still too long for anybody to find another text with the same.
    pub(crate) fn half(self) -> u128 {
        self.0.as_bytes().first_chunk().copied().map_or(0, u128::from_le_bytes)
    }

    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_hex())
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match &*String::deserialize(deserializer)? {
            super::content::ERASED => Ok(Self::ERASED),
            hex => hex.parse().map(Self).map_err(serde::de::Error::custom),
        }
    }
}

impl State {
    /// What kind of thing has the id that a caller chose. All kinds share one namespace, so that
    /// `revoke ID` and `show ID` are never ambiguous.
    pub(crate) fn kind_of(&self, id: &str) -> Option<&'static str> {
        let data = &self.data;
        let relationship = data.meta.policy.as_ref().map(|policy| &policy.document);
        [
            (data.orders.contains_key(id), "a work order"),
            (data.grants.contains_key(id), "a grant"),
            (data.goals.contains_key(id), "a goal"),
            (data.intents.contains_key(id), "an intent"),
            (data.escalations.contains_key(id), "an escalation"),
            (data.participants.contains_key(id), "a participant"),
            (data.resources.contains_key(id), "a resource"),
            (data.knowledge.contains_key(id), "a piece of knowledge"),
            (data.conversations.contains_key(id), "a conversation"),
            (self.project_request(id).is_some(), "a project that waits for the Principal"),
            (relationship.is_some_and(|it| it.relationship_id == id), "the relationship"),
            (self.retired.get(id).is_some(), "part of a closed goal"),
        ]
        .into_iter()
        .find_map(|(has, kind)| has.then_some(kind))
    }

    pub(crate) fn ensure_unused(&self, id: &str) -> Result<(), Refusal> {
        ensure!(
            Serial::of(id).is_none() && id != STANDING_POLICY && !self.is_kept_for_projects(id),
            IdTaken,
            "{id} has the form of an id that the engine gives; choose another"
        );
        let kind = self.kind_of(id);
        ensure!(kind.is_none(), IdTaken, "{id} is already {}", kind.unwrap_or_default());
        Ok(())
    }
}

impl From<blake3::Hash> for Fingerprint {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash)
    }
}
