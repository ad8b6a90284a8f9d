//! How an artifact in a run file differs from the one on record.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::safeguard::is_safe;
use crate::Plain;
use crate::artifacts::{Artifact, Id};
use crate::error::{Refusal, refusal};
use crate::policy::{Authority, Witness};

/// A known id that has come back with other content. It prints as lines for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Amendment {
    /// The artifact.
    pub id: Id,
    /// Whether it broadens authority, alters what a card runs or reaches, or lowers a safeguard.
    pub needs_approval: bool,
    /// Why it changes nothing, if the artifact has ended or is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<String>,
    /// The values that differ.
    pub fields: Vec<FieldChange>,
    /// What follows for authority, in lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consequences: Vec<String>,
    /// A request that becomes possible.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Witness>,
}

/// One value that differs. One that is not stated is `null`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// Its key, after those of the maps that it lies in, as in `work_policy.risk_floor`.
    pub name: String,
    /// As it is on record.
    pub from: Value,
    /// As it is in the file.
    pub to: Value,
}

impl Amendment {
    pub(super) fn new(id: impl Into<Id>) -> Self {
        Self {
            id: id.into(),
            needs_approval: false,
            passed_over: None,
            fields: Vec::new(),
            consequences: Vec::new(),
            witness: None,
        }
    }

    /// The fields that differ, each judged by itself. What they mean for authority is not.
    pub(crate) fn between<T: Clone + Into<Artifact>>(id: impl Into<Id>, old: &T, new: &T) -> Self {
        let (old, new): (Artifact, Artifact) = (old.clone().into(), new.clone().into());
        let mut amendment = Self::new(id);
        amendment.differ(new.kind(), "", &old.normal_form(), &new.normal_form());
        amendment
    }

    pub(super) fn differ(&mut self, kind: &str, name: &str, from: &Value, to: &Value) {
        match (from.as_object(), to.as_object()) {
            _ if from == to => {}
            (Some(old), Some(new)) => {
                let dot = if name.is_empty() { "" } else { "." };
                for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                    self.differ(kind, &format!("{name}{dot}{key}"), &from[key], &to[key]);
                }
            }
            _ => {
                let change = FieldChange { name: name.into(), from: from.clone(), to: to.clone() };
                self.needs_approval |= !is_safe(kind, &change);
                self.fields.push(change);
            }
        }
    }

    /// Adds how `new` stands to `old`, and returns whether it has anything that `old` has not.
    pub(super) fn weigh(
        &mut self,
        what: &str,
        old: &Authority,
        new: &Authority,
    ) -> Result<bool, Refusal> {
        let comparison = new.compare(old).map_err(|error| refusal!(TooLarge, "{what}: {error}"))?;
        let lines = comparison.to_string();
        // The first line is the relation, which the witnesses show.
        self.consequences.extend(lines.lines().skip(1).map(|line| format!("{what}: {line}")));
        let broadens = comparison.broadens();
        self.needs_approval |= broadens;
        self.witness = self.witness.take().or(comparison.broader_at);
        Ok(broadens)
    }

    pub(super) fn warn(&mut self, consequence: impl Into<String>) {
        self.needs_approval = true;
        self.consequences.push(consequence.into());
    }

    pub(super) fn pass_over(self, reason: &str) -> Self {
        Self { needs_approval: false, passed_over: Some(reason.to_owned()), ..self }
    }
}

impl fmt::Display for Amendment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has changed", self.id)?;
        if let Some(reason) = &self.passed_over {
            write!(f, ", to no effect: {}", Plain(reason))?;
        }
        let shown = |value: &Value| match value {
            Value::Null => "nothing".to_owned(),
            value => value.to_string(),
        };
        for FieldChange { name, from, to } in &self.fields {
            write!(f, "\n  {}", Plain(format_args!("{name}: {} -> {}", shown(from), shown(to))))?;
        }
        self.consequences.iter().try_for_each(|line| write!(f, "\n  {}", Plain(line)))
    }
}
