//! The journal's first line, which names its format and its relationship.

use std::path::Path;

use serde::Deserialize;
use steward_core::{FORMAT_VERSION, StoreError};

use crate::fault::damaged;

/// No format may have a longer header, so that every release can read its version.
pub(crate) const LONGEST: u64 = 4096;

#[derive(Deserialize)]
pub(crate) struct Header {
    pub(crate) relationship_id: String,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

impl Header {
    pub(crate) fn line(relationship_id: &str) -> String {
        let id = serde_json::Value::from(relationship_id);
        format!("{{\"format\":{FORMAT_VERSION},\"relationship_id\":{id}}}\n")
    }

    pub(crate) fn parse(line: &[u8], journal: &Path) -> Result<Self, StoreError> {
        if line.is_empty() {
            return Err(damaged(journal, 1, "the journal was emptied or deleted"));
        }
        if let Ok(Version { format }) = serde_json::from_slice(line)
            && format > FORMAT_VERSION
        {
            return Err(StoreError::NewerFormat(format));
        }
        serde_json::from_slice(line)
            .ok()
            .filter(|header: &Self| Self::line(&header.relationship_id).as_bytes() == line)
            .ok_or_else(|| damaged(journal, 1, "the header is not as it was written"))
    }
}
