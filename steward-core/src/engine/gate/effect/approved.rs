//! The exact effects that an approval covers, as a set of hashes.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Effect;
use crate::engine::gate::request::Canonical;
use crate::engine::ids::Fingerprint;

/// How many hexadecimal digits stand for one effect.
const DIGITS: usize = 32;

/// A set of effects, each known by its action, resource and version. It is stored as one text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ApprovedEffects(BTreeSet<u128>);

fn hash(effect: &Effect) -> u128 {
    let mut hasher = Canonical::default();
    let names = [&effect.action, &effect.resource];
    names.into_iter().chain(&effect.version).for_each(|text| hasher.text(text));
    hasher.finish().half()
}

impl ApprovedEffects {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn covers(&self, effect: &Effect) -> bool {
        !self.is_empty() && self.0.contains(&hash(effect))
    }

    /// The same set with these effects as well.
    pub(crate) fn with<'a>(mut self, effects: impl IntoIterator<Item = &'a Effect>) -> Self {
        self.0.extend(effects.into_iter().map(hash));
        self
    }

    pub(super) fn remove(&mut self, effect: &Effect) {
        self.0.remove(&hash(effect));
    }

    /// One hash for the whole set.
    pub(super) fn digest(&self) -> Fingerprint {
        let bytes: Vec<u8> = self.0.iter().flat_map(|hash| hash.to_le_bytes()).collect();
        Fingerprint::of_bytes(&bytes)
    }
}

impl Serialize for ApprovedEffects {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = String::with_capacity(self.0.len() * DIGITS);
        for hash in &self.0 {
            write!(text, "{hash:0DIGITS$x}").map_err(serde::ser::Error::custom)?;
        }
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for ApprovedEffects {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text == crate::engine::content::ERASED {
            return Ok(Self::default());
        }
        let parse = |digits| u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let hashes: Option<_> = text.as_bytes().chunks(DIGITS).map(parse).collect();
        hashes.map(Self).ok_or_else(|| serde::de::Error::custom("it is not a list of hashes"))
    }
}
