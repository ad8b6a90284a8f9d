//! The Principal pauses, freezes or resumes a project, or marks it as critical.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::words;
use crate::artifacts::{ResourceId, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::{Call, resource_id};
use crate::engine::goal::Goal;
use crate::engine::note::NoteKind;
use crate::engine::work::Stop;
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
        if tx.project(&self.project)?.mode == self.mode {
            return Ok(());
        }
        tx.emit(self.clone())?;
        if self.mode != Mode::Active {
            let orders = tx.orders_of_initiatives(&self.project);
            orders.iter().try_for_each(|order| tx.stop_attempt(order, Stop::Interrupted))?;
        }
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
        for order in state.orders_of_initiatives(&self.project) {
            state.update_order(&order, |order| order.paused = self.mode != Mode::Active);
        }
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
    fn orders_of_initiatives(&self, id: &ResourceId) -> Vec<WorkOrderId> {
        let goals = self.data.projects.get(id).into_iter().flat_map(|it| self.goals_of_project(it));
        goals.flat_map(|goal| self.still_open(self.members(goal))).collect()
    }

    /// The project of the initiative that a goal was made of, if that is paused or frozen.
    pub(crate) fn paused_project<'a>(&self, goal: &'a Goal) -> Option<&'a ResourceId> {
        let id = &goal.charter.as_ref()?.project;
        (self.data.projects.get(id)?.mode != Mode::Active).then_some(id)
    }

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
