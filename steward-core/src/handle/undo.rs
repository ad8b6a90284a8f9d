//! The Principal's undo: each change goes back through its runner, newest first.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Lease, Principal};
use crate::artifacts::{Id, WorkOrderId};
use crate::engine::State;
use crate::engine::event::Entry;
use crate::engine::gate::{ActionPermitted, EffectsPermitted};
use crate::engine::ids::Serial;
use crate::engine::resume::UndoKept;
use crate::engine::text::remark;
use crate::engine::undo::{UndoEnded, UndoStanding, UndoStarted, Undoable};
use crate::sync::guarded;
use crate::{Call, Error, Record, Repeat};

/// What [`Principal::undo`] did about one action.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UndoStep {
    /// The action.
    pub action: Id,
    /// The order that did it.
    pub work_order_id: WorkOrderId,
    /// Its request, with secrets masked.
    pub request: Arc<Call>,
    /// What came of undoing it.
    #[serde(flatten)]
    pub result: UndoResult,
}

/// What came of undoing one action. It prints as a few words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
#[non_exhaustive]
pub enum UndoResult {
    /// All that it changed is as it was before.
    Undone,
    /// The files that it changed are as they were. What it did outside its directory stands.
    FilesUndone,
    /// An earlier undo, or a later attempt, had taken it back.
    AlreadyUndone,
    /// It changed nothing. An order's steps leave such actions out.
    NothingChanged,
    /// It is an outward effect, and stands.
    Outward,
    /// It stands, because the record does not hold what it replaced.
    NothingKept,
    /// It stands, and undoing stopped here.
    Refused {
        /// Why, such as that a file has changed since.
        reason: String,
    },
    /// It stands, because undoing stopped at a later action.
    NotTried,
}

impl UndoResult {
    /// Whether it is a change to files that should have been undone, and still stands.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::NothingKept | Self::Refused { .. } | Self::NotTried)
    }
}

impl fmt::Display for UndoResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undone => "undone",
            Self::FilesUndone => "its files are undone, but not what it did outside its directory",
            Self::AlreadyUndone => "already undone",
            Self::NothingChanged => "it changed nothing",
            Self::Outward => "not undone: an outward effect cannot be taken back",
            Self::NothingKept => "not undone: the record does not hold what it replaced",
            Self::Refused { reason } => return write!(f, "not undone: {reason}"),
            Self::NotTried => "not undone: undoing stopped before it",
        })
    }
}

impl Principal {
    /// Takes back the changes to files of an action, or of an order and its suborders, newest first.
    /// It works until their goal is erased, through the [runners](crate::Runner::undo) of this host.
    ///
    /// If a runner refuses, as when a file has changed since, undoing stops there. The steps say what
    /// became of each action. One that is undone is no evidence any more, and its order's next attempt
    /// continues and does not replay. A result of that order that waits to be verified is sent back.
    ///
    /// It is refused while an attempt at one of those orders is running.
    pub async fn undo(&self, id: impl AsRef<str>) -> Result<Vec<UndoStep>, Error> {
        let id = Id::new(id)?;
        let named = id.clone();
        let find = move |state: &State, _| state.to_undo_for_principal(named.as_str());
        let (mut steps, mut stopped) = (Vec::new(), false);
        for action in self.journal().view_of(&id, find).await?? {
            let outward = action.target.outward;
            let result = match action.standing {
                UndoStanding::AlreadyUndone => UndoResult::AlreadyUndone,
                UndoStanding::NothingChanged => UndoResult::NothingChanged,
                UndoStanding::NothingKept if outward => UndoResult::Outward,
                UndoStanding::NothingKept => UndoResult::NothingKept,
                UndoStanding::Kept(_) | UndoStanding::InDoubt if stopped => UndoResult::NotTried,
                UndoStanding::InDoubt => refused("its outcome is unknown; say what became of it"),
                UndoStanding::Kept(record) => self.take_back(&action, record).await?,
            };
            stopped |= matches!(result, UndoResult::Refused { .. });
            steps.push(UndoStep {
                request: action.request.masked().into(),
                action: action.target.action,
                work_order_id: action.target.order,
                result,
            });
        }
        Ok(steps)
    }

    /// The action that changed files last, among those that have not been undone.
    pub async fn last_change(&self) -> Result<Option<Id>, Error> {
        for revision in (1..=self.revision().await?).rev() {
            let record = self.journal().known_record(revision).await?;
            if let Some(action) = changer_in(&record, revision)?
                && self.still_stands(&action).await?
            {
                return Ok(Some(action));
            }
        }
        Ok(None)
    }

    async fn still_stands(&self, action: &Id) -> Result<bool, Error> {
        let id = action.clone();
        self.journal().view_of(action, move |state, _| state.change_stands(id.as_str())).await
    }

    async fn take_back(&self, action: &Undoable, record: u64) -> Result<UndoResult, Error> {
        let Undoable { target, request, .. } = action;
        let Some(kept) = self.journal().payload::<Value>(record).await? else {
            return Ok(UndoResult::NothingKept);
        };
        let Some(runner) = request.resources.first().and_then(|path| self.0.0.runner(path)) else {
            return Ok(refused("this host has no runner for it"));
        };
        match self.command(UndoStarted(target.clone())).await {
            Err(Error::Refused(refusal)) => return Ok(refused(&refusal.message)),
            started => started?,
        }
        let undone = guarded(runner.undo(&kept, &Lease::default())).await.and_then(|it| it);
        match self.command(UndoEnded { target: target.clone(), undone: undone.is_ok() }).await {
            // Another process has undone the same action meanwhile, and recorded that.
            Ok(()) | Err(Error::Refused(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(match undone {
            Ok(()) if target.outward => UndoResult::FilesUndone,
            Ok(()) => UndoResult::Undone,
            Err(why) => refused(&why),
        })
    }
}

/// The action that a record shows to be changing files. Its outcome may say otherwise.
fn changer_in(record: &Record, revision: u64) -> Result<Option<Id>, Error> {
    let entry = Entry::read(record)?;
    if let Some(ActionPermitted { request, .. }) = entry.event() {
        let edits = request.local && request.repeat != Repeat::ReadOnly && !request.is_command();
        return Ok(edits.then(|| Serial::Action.id(revision)).transpose()?);
    }
    let effects = entry.event::<EffectsPermitted>();
    let effects = effects.filter(|it| it.effects().any(|effect| effect.changes_file()));
    Ok(effects.map(|it| it.action).or_else(|| Some(entry.event::<UndoKept>()?.action)))
}

fn refused(reason: &str) -> UndoResult {
    UndoResult::Refused { reason: remark(reason) }
}
