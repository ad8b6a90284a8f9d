//! The Principal pauses, freezes or resumes a project, or marks it as critical.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::words;
use crate::artifacts::ResourceId;
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::{Call, resource_id};
use crate::engine::note::NoteKind;
use crate::error::{Refusal, ensure};

words! {
    /// Whether the Principal lets a project go on.
    #[derive(Default)]
    pub enum Mode {
        /// It holds its level.
        #[default]
        Active = "active",
        /// It is still read and measured. Nothing is proposed, no order changes it, and the work
        /// on its initiatives is held.
        Paused = "paused",
        /// Nothing runs in it, not even the Principal's cycle.
        Frozen = "frozen",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ModeSet {
    pub(crate) project: ResourceId,
    pub(crate) mode: Mode,
}

impl Command for ModeSet {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let project = tx.project(&self.project)?;
        if project.mode == self.mode {
            return Ok(());
        }
        let held = self.mode != Mode::Active || tx.data.meta.held;
        let goals = tx.goals_of_project(project).filter(|goal| goal.held != held);
        let goals: Vec<_> = goals.map(|goal| goal.id().clone().into()).collect();
        tx.emit(self.clone())?;
        goals.iter().try_for_each(|goal| tx.interrupt(goal, held))?;
        tx.stop_what_projects_deny()
    }
}

impl Event for ModeSet {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        state.project(&self.project).map(drop)
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(project) = state.data.projects.get_mut(&self.project) else { return };
        project.mode = self.mode;
        project.cycle.take_if(|_| self.mode == Mode::Frozen);
        let text = format!("made the project {} {}", self.project, self.mode);
        state.note("", NoteKind::Intervention, stamp, &text);
    }
}

/// The Principal says why a project is critical, or with `None` that it is no longer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CriticalSet {
    pub(crate) project: ResourceId,
    pub(crate) reason: Option<Arc<str>>,
}

impl Command for CriticalSet {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if tx.project(&self.project)?.critical != self.reason {
            tx.emit(self.clone())?;
        }
        Ok(())
    }
}

impl Event for CriticalSet {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let stated = self.reason.as_ref().is_none_or(|reason| !reason.trim().is_empty());
        ensure!(stated, Invalid, "say why {} is critical", self.project);
        state.project(&self.project).map(drop)
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        if let Some(project) = state.data.projects.get_mut(&self.project) {
            project.critical = self.reason;
        }
    }
}

impl State {
    /// Makes critical the projects that a call touched, because the record of it proved false.
    pub(crate) fn violate_integrity(&mut self, call: &Call, what: &str) {
        for (_, path, _) in call.touched() {
            let id = ResourceId::new(resource_id(path)).ok();
            if let Some(project) = id.and_then(|id| self.data.projects.get_mut(&id)) {
                project.critical.get_or_insert_with(|| what.into());
            }
        }
    }
}
