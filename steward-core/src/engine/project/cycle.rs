//! The start and the end of a cycle.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::autonomy::EXEC;
use super::health::grade;
use super::{Autonomy, Health, Measurement, Mode, Project, Reading, Settings};
use crate::artifacts::{GoalId, Id, ResourceCard, ResourceId, Timestamp};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::{Fingerprint, WorkerId};
use crate::engine::text::remark;
use crate::error::{Refusal, ensure, refusal};

/// How long past a check's deadline its cycle may stay silent before another takes its place.
const GRACE: Duration = Duration::from_secs(30);

/// How the id starts by which a trigger key is remembered.
pub(super) const MARK: &str = "trigger:";

/// A cycle that is under way.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cycle {
    seq: u64,
    at: Timestamp,
    pub(super) by: Actor,
    /// The lock that its process holds for as long as it is at it.
    worker: WorkerId,
    /// When it last made a record.
    pub(super) seen: Timestamp,
    trigger: Option<Id>,
    /// Whether the next check has its permit.
    pub(super) permitted: bool,
    pub(super) readings: Vec<Reading>,
    /// The initiatives whose work had all ended when it started, and how many orders each had.
    quiet: Vec<(GoalId, u32)>,
}

impl State {
    /// Refuses an actor who may not measure a project now.
    fn ensure_may_cycle(&self, by: &Actor, id: &ResourceId) -> Result<&Project, Refusal> {
        self.ensure_in_force()?;
        self.admit(by)?;
        let project = self.project(id)?;
        ensure!(project.mode != Mode::Frozen, Forbidden, "{id} is frozen, so nothing runs in it");
        self.authority(None)?;
        self.ensure_card_fits_project(&self.resource(id.as_str())?.document)?;
        if *by != Actor::Principal {
            let level = project.settings.autonomy;
            ensure!(
                level >= Autonomy::Builder,
                ExceedsAuthority,
                "a cycle needs builder, and {id} is at {level}; the Principal can run one"
            );
            ensure!(!self.data.meta.held, Forbidden, "the Principal has paused all work");
        }
        Ok(project)
    }

    /// The cycle that started with the record `seq`, if it may go on.
    pub(super) fn cycle(&self, id: &ResourceId, seq: u64) -> Result<(&Project, &Cycle), Refusal> {
        let cycle = self.project(id)?.cycle.as_ref().filter(|cycle| cycle.seq == seq);
        let cycle = cycle.ok_or_else(|| {
            refusal!(Ended, "the cycle was stopped: {id} was frozen, changed or cycled anew")
        })?;
        Ok((self.ensure_may_cycle(&cycle.by, id)?, cycle))
    }

    pub(crate) fn ensure_cycle_goes_on(&self, id: &ResourceId, seq: u64) -> Result<(), Refusal> {
        self.cycle(id, seq).map(drop)
    }

    fn was_triggered(&self, mark: &Id) -> bool {
        self.data.triggers.contains_key(mark) || self.retired.get(mark.as_str()).is_some()
    }
}

/// Starts a cycle. Only one with a trigger key, which is `KEYED`, has to know earlier cycles.
pub(crate) struct StartCycle<const KEYED: bool> {
    pub(crate) project: ResourceId,
    pub(crate) trigger: Option<String>,
    pub(crate) worker: WorkerId,
    /// A worker that is known to be gone.
    pub(crate) dead: Option<WorkerId>,
}

pub(crate) enum Start {
    /// With this record, these settings and this card.
    Started(u64, Arc<Settings>, Arc<ResourceCard>),
    /// A cycle with this trigger key has been completed.
    Repeated,
    /// This worker has a cycle under way.
    Busy(WorkerId),
}

impl<const KEYED: bool> Command for StartCycle<KEYED> {
    type Reply = Start;
    const READS_HISTORY: bool = KEYED;

    fn decide(&self, tx: &mut Tx) -> Result<Start, Refusal> {
        let id = &self.project;
        let project = tx.ensure_may_cycle(tx.by, id)?;
        let settings = project.settings.clone();
        let mark = |key| Id::new(format!("{MARK}{:.32}", Fingerprint::of(&(id, key))));
        let mark = self.trigger.as_ref().map(mark).transpose()?;
        if mark.as_ref().is_some_and(|mark| tx.was_triggered(mark)) {
            return Ok(Start::Repeated);
        }
        if let Some(running) = &project.cycle {
            let due = running.seen.saturating_add(settings.timeout.as_duration() + GRACE);
            if tx.at <= due && self.dead.as_ref() != Some(&running.worker) {
                return Ok(Start::Busy(running.worker.clone()));
            }
            tx.follow(CycleLost { project: id.clone(), cycle: running.seq })?;
        }
        let (trigger, worker) = (self.trigger.as_deref().map(remark), self.worker.clone());
        let seq = tx.emit(CycleStarted { project: id.clone(), worker, trigger, mark })?;
        Ok(Start::Started(seq, settings, tx.resource(id.as_str())?.document.clone()))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CycleStarted {
    project: ResourceId,
    worker: WorkerId,
    /// The trigger key, for whoever reads the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trigger: Option<String>,
    /// What the key is remembered by, since the key itself may have been masked or cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<Id>,
}

impl Event for CycleStarted {
    const BY: Roles = Roles::PLANNERS;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let id = &self.project;
        let project = state.ensure_may_cycle(stamp.by, id)?;
        ensure!(!project.settings.checks.is_empty(), NotReady, "{id} has no checks to run");
        ensure!(project.cycle.is_none(), NotReady, "a cycle of {id} is already running");
        let blank = self.trigger.as_ref().is_some_and(|key| key.trim().is_empty());
        ensure!(!blank, Invalid, "a trigger key cannot be empty");
        let marked = self.mark.as_ref().is_some_and(|mark| mark.as_str().starts_with(MARK));
        ensure!(marked == self.trigger.is_some(), Invalid, "the trigger key is not marked as one");
        let repeated = self.mark.as_ref().is_some_and(|mark| state.was_triggered(mark));
        ensure!(!repeated, Ended, "{id} has been cycled for this trigger key");
        ensure!(
            *stamp.by == Actor::Principal || state.level_for(stamp.by, id)?.may_ever(EXEC),
            ExceedsAuthority,
            "the standing policy or its deny list keeps {EXEC} from {id}; the Principal can cycle it"
        );
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(project) = state.data.projects.get(&self.project) else { return };
        let quiet = state.goals_of_project(project).filter(|goal| goal.open_orders == 0);
        let cycle = Cycle {
            seq: stamp.seq,
            at: stamp.at,
            by: stamp.by.clone(),
            worker: self.worker,
            seen: stamp.at,
            trigger: self.mark,
            permitted: false,
            readings: Vec::new(),
            quiet: quiet.map(|goal| (goal.id().clone(), goal.orders)).collect(),
        };
        if let Some(project) = state.data.projects.get_mut(&self.project) {
            project.cycle = Some(cycle);
        }
    }
}

/// A cycle's process died or fell silent. It measured nothing, and its trigger key is still free.
#[derive(Serialize, Deserialize)]
pub(crate) struct CycleLost {
    project: ResourceId,
    cycle: u64,
}

impl Event for CycleLost {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let running = state.project(&self.project)?.cycle.as_ref().map(|cycle| cycle.seq);
        ensure!(running == Some(self.cycle), Ended, "that cycle of {} is over", self.project);
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        if let Some(project) = state.data.projects.get_mut(&self.project) {
            project.cycle = None;
        }
    }
}

/// Ends a cycle whose checks have all ended, and judges the initiatives that it is fresh for.
pub(crate) struct EndCycle {
    pub(crate) project: ResourceId,
    pub(crate) cycle: u64,
}

impl Command for EndCycle {
    type Reply = crate::project::Status;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        let id = &self.project;
        let health = grade(&tx.cycle(id, self.cycle)?.1.readings);
        tx.emit(CycleEnded { project: id.clone(), cycle: self.cycle, health })?;
        tx.judge_initiatives(id)?;
        tx.project_status(id, tx.at)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CycleEnded {
    project: ResourceId,
    cycle: u64,
    health: Health,
}

impl Event for CycleEnded {
    const BY: Roles = Roles::PLANNERS;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, (project, cycle)) = (&self.project, state.cycle(&self.project, self.cycle)?);
        ensure!(cycle.by == *stamp.by, Forbidden, "another is running this cycle of {id}");
        let whole = cycle.readings.len() == project.settings.checks.len();
        ensure!(whole, NotReady, "some checks of {id} have not ended");
        let measured = grade(&cycle.readings);
        ensure!(self.health == measured, Invalid, "the checks of {id} measured {measured}");
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        let Some(project) = state.data.projects.get_mut(&self.project) else { return };
        let Some(Cycle { seq, at, trigger, readings, quiet, .. }) = project.cycle.take() else {
            return;
        };
        let measurement = Measurement { health: self.health, at, record: seq, checks: readings };
        (project.measurement, project.outdated) = (Some(Arc::new(measurement)), false);
        if let Some(mark) = trigger {
            state.data.triggers.insert(mark, seq);
        }
        for (goal, orders) in quiet {
            state.update_goal(&goal, |goal| {
                goal.charter.iter_mut().for_each(|it| it.measured = Some((seq, orders)));
            });
        }
    }
}
