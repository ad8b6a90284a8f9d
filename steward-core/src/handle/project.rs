//! What each handle can do with a [project](crate::project).

use std::fmt::Display;
use std::sync::Arc;

use super::{Host, Principal, Reader, Steward};
use crate::artifacts::{Id, RelationshipId, ResourceCard, ResourceId};
use crate::engine::project::{Amend, CriticalSet, ModeSet, Open, Propose};
use crate::engine::text::remark;
use crate::engine::{Actor, State};
use crate::project::{Change, Cycled, Mode, Proposal, Status};
use crate::sync::lock;
use crate::{Error, Runner};

impl Host {
    /// Says how projects' checks are run here, as in `move |card| local.checker(card)`.
    ///
    /// Each cycle gets a runner for its project's card as that is then, so a project that is opened
    /// or moved later needs no further call. With an error, the cycle's checks could not run.
    pub fn attach_checker<R: Runner, E: Display>(
        &self,
        open: impl Fn(&ResourceCard) -> Result<R, E> + Send + Sync + 'static,
    ) {
        let checker = move |card: &ResourceCard| match open(card) {
            Ok(runner) => Ok(Box::new(runner) as Box<dyn Runner>),
            Err(error) => Err(error.to_string()),
        };
        *lock(&self.reader().0.checker) = Some(Arc::new(checker));
    }
}

impl Reader {
    /// One project's settings, health and initiatives.
    pub async fn project(&self, id: impl AsRef<str>) -> Result<Status, Error> {
        let id = ResourceId::new(id)?;
        Ok(self.journal().view(false, move |state, now| state.project_status(&id, now)).await??)
    }

    /// The board: every project, by id.
    pub async fn projects(&self) -> Result<Vec<Status>, Error> {
        self.journal().view(false, State::board).await
    }
}

impl Principal {
    /// Opens a project, or changes what `change` names, and registers its folder as a resource.
    ///
    /// In an empty store this starts a relationship, whose standing policy
    /// gives each project its level until the Principal writes another. One that the Principal
    /// wrote is left as it is, and [`Status::withheld`] names what it keeps from the project.
    pub async fn open_project(&self, id: impl AsRef<str>, change: Change) -> Result<Status, Error> {
        self.open_project_in(crate::project::RELATIONSHIP, id, change).await
    }

    /// The same, with the id to give the relationship if the store is empty.
    pub async fn open_project_in(
        &self,
        relationship: impl AsRef<str>,
        id: impl AsRef<str>,
        change: Change,
    ) -> Result<Status, Error> {
        let (project, relationship) = (ResourceId::new(&id)?, RelationshipId::new(relationship)?);
        self.command(Open { project, change, relationship }).await?;
        self.project(id).await
    }

    /// Measures a project, as [`Steward::cycle`] does but at any level. The allow list and the
    /// standing policy's forbid rules still hold, and a frozen project is refused.
    pub async fn cycle(&self, id: impl AsRef<str>, trigger: Option<&str>) -> Result<Cycled, Error> {
        self.0.cycle_as(Actor::Principal, ResourceId::new(id)?, trigger).await
    }

    /// Files an initiative, as [`Steward::propose`] does.
    pub async fn propose(&self, id: impl AsRef<str>, proposal: Proposal) -> Result<Id, Error> {
        self.command(Propose { project: ResourceId::new(id)?, proposal: Arc::new(proposal) }).await
    }

    /// Pauses a project, freezes it, or with [`Mode::Active`] resumes it. Running work that it no
    /// longer allows is stopped.
    pub async fn set_mode(&self, id: impl AsRef<str>, mode: Mode) -> Result<(), Error> {
        self.command(ModeSet { project: ResourceId::new(id)?, mode }).await
    }

    /// Makes a project's health `critical` for a reason, or with `None` clears that.
    pub async fn set_critical(
        &self,
        id: impl AsRef<str>,
        reason: Option<&str>,
    ) -> Result<(), Error> {
        let reason = reason.map(|reason| remark(reason).into());
        self.command(CriticalSet { project: ResourceId::new(id)?, reason }).await
    }
}

impl Steward {
    /// Lowers a project's level at once. Any other change, and opening a project, is put to the
    /// Principal, and the id of that approval is returned.
    pub async fn change_project(
        &self,
        id: impl AsRef<str>,
        change: Change,
    ) -> Result<Option<Id>, Error> {
        self.command(Amend { project: ResourceId::new(id)?, change }).await
    }

    /// Runs a project's checks, one after another, and records what they measured. It needs the
    /// level `builder`, and a host with a [checker](Host::attach_checker).
    ///
    /// One cycle of a project runs at a time, and a `trigger` key that a completed cycle had runs
    /// none. Dropping the future stops the cycle, which then has measured nothing. The cycle also
    /// judges, and closes, each initiative whose orders were all completed before it started.
    pub async fn cycle(&self, id: impl AsRef<str>, trigger: Option<&str>) -> Result<Cycled, Error> {
        self.reader.cycle_as(Actor::Steward(self.term), ResourceId::new(id)?, trigger).await
    }

    /// Files an initiative, and returns the id by which the Principal approves or rejects it. It
    /// needs the level `planner`, and a current health that is neither `unknown` nor `critical`.
    pub async fn propose(&self, id: impl AsRef<str>, proposal: Proposal) -> Result<Id, Error> {
        self.command(Propose { project: ResourceId::new(id)?, proposal: Arc::new(proposal) }).await
    }
}
