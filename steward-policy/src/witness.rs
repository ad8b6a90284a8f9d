//! A request that shows a difference.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Params;

/// A concrete request that shows a difference between two grants. Check it under both to see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Witness {
    /// The action. Where any unnamed action would do, it is `other`.
    pub action: String,
    /// The resource. Where a wildcard needs filling, the filling is a letter such as `x`.
    pub resource: String,
    /// The parameters that matter.
    #[serde(default)]
    pub params: Params,
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = format!("{} on {}", self.action, self.resource);
        for (at, (name, value)) in self.params.iter().enumerate() {
            line += &format!("{} {name} = {value}", if at == 0 { " with" } else { "," });
        }
        line.chars().try_for_each(|c| {
            if c.is_control() { c.escape_debug().fmt(f) } else { write!(f, "{c}") }
        })
    }
}
