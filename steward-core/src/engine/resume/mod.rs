//! Taking an order up again after a break.
//!
//! A *pass* is one way through an order, from the top. An attempt that continues starts a new
//! pass. One that replays the whole *tape* of the last pass goes on with that pass. A pass is
//! named by the revision at which its first attempt started.

mod answers;
mod checkpoint;
mod tape;
mod undo;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use answers::{Answer, AnswersKept, Flush, Given, KeepAnswers, Recording};
pub(crate) use checkpoint::CheckpointSaved;
pub(crate) use tape::{EndReplay, ReplayEnded, Source, Tape, Taped, TapedCall};
pub(crate) use undo::{ActionUndone, Undo, UndoKept};

use super::text::is_default;

/// What an order's earlier attempts mean for its later ones.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Past {
    /// The pass of its present or last attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pass: u64,
    /// The pass that its tape is of, or 0 if its calls are not kept.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) tape: u64,
    /// The pass of its parent in which it was issued.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) issued_in: u64,
    /// The last record that changed its instructions.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) instructed: u64,
    /// The Principal has said that its requests repeat none of the effects before this record.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) all_new: u64,
    /// The same for its local changes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) all_new_edits: u64,
    /// The record by which the Principal last had it tried again.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) retried: u64,
    /// The last record at which it ended with a result, or in another way that is final.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) delivered: u64,
    /// Part of the hash of the record that started its first attempt. The chain holds random salts, so
    /// this differs even between logs that say the same.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) nonce: u64,
    /// The record of its last checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<u64>,
    /// On a top-level order, whether there was a break in it or below it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) broken: bool,
    /// Whether it has effects in format 1, which does not say whether they were local.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) format_1: bool,
    #[serde(skip_serializing_if = "is_default")]
    marks: Marks,
}

/// What is known of the pass on the tape.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Marks {
    /// Whether it began in format 1, which kept effects only.
    effects_only: bool,
    /// Whether it has had several calls under way at once.
    parallel: bool,
    has_steps: bool,
    /// The last record on the tape when an attempt last failed.
    failed_at: Option<u64>,
    /// Whether a live call of the present attempt has failed since it replayed.
    failing: bool,
    /// The last resource on which the present attempt met a conflict, until it reads that again.
    conflict: Option<Arc<str>>,
}

impl Past {
    /// Whether the present attempt has yet to get through the tape.
    pub(crate) fn is_replaying(&self) -> bool {
        self.tape != 0 && self.tape != self.pass
    }

    pub(crate) fn note_conflict(&mut self, resource: Arc<str>) {
        self.marks.conflict = Some(resource);
    }

    pub(crate) fn has_conflict_on(&self, resource: &str) -> bool {
        self.marks.conflict.as_deref() == Some(resource)
    }

    pub(crate) fn end_conflict(&mut self) {
        self.marks.conflict = None;
    }
}
