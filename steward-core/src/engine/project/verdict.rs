//! The end of an initiative: it completes only when a fresh cycle is no worse.

use serde::{Deserialize, Serialize};

use super::{CheckOutcome, Health, Measurement, Stage};
use crate::artifacts::{GoalId, GoalStatus, OrderStatus, ResourceId, Timestamp};
use crate::engine::actor::Roles;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::goal::Goal;
use crate::engine::note::NoteKind;
use crate::engine::work::Order;
use crate::engine::{Close, State};
use crate::error::{Refusal, ensure, refusal};

/// What ties a goal to the initiative that it was made of.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Charter {
    pub(crate) project: ResourceId,
    pub(super) initiative: u64,
    /// The last cycle that started with none of its orders open, and how many it had by then.
    pub(super) measured: Option<(u64, u32)>,
    /// `None` until a cycle has judged it.
    pub(super) regressed: Option<bool>,
    /// The record at which one of the Steward's orders last fell short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) setback: Option<u64>,
}

/// How a project stood before an initiative's work.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Baseline {
    health: Health,
    passed: Vec<String>,
}

impl Baseline {
    pub(super) fn of(measurement: &Measurement) -> Self {
        let passed = measurement.checks.iter().filter(|it| it.outcome == CheckOutcome::Passed);
        Self { health: measurement.health, passed: passed.map(|it| it.name.clone()).collect() }
    }

    /// How `now` is worse. Mending one check and breaking another is, though the health is the same.
    fn regression(&self, now: &Measurement) -> Option<String> {
        let failed = now.checks.iter().filter(|it| it.outcome == CheckOutcome::Failed);
        let broken: Vec<_> =
            failed.filter(|it| self.passed.contains(&it.name)).map(|it| it.name.as_str()).collect();
        match () {
            () if !broken.is_empty() => Some(format!("no longer passing: {}", broken.join(", "))),
            () if now.health > self.health => {
                Some(format!("{} became {}", self.health, now.health))
            }
            () => None,
        }
    }
}

impl State {
    /// What its initiative makes of the status that a goal's orders give it.
    pub(crate) fn chartered(&self, goal: &Goal, status: GoalStatus) -> GoalStatus {
        let made_good = status == GoalStatus::Partial && self.is_made_good(goal);
        let status = if made_good { GoalStatus::Completed } else { status };
        match goal.charter.as_ref().map(|charter| charter.regressed) {
            Some(Some(true)) => GoalStatus::Failed,
            Some(None) if status == GoalStatus::Completed => GoalStatus::Blocked,
            Some(_) | None => status,
        }
    }

    /// Whether an order that was issued after an initiative's last setback is completed. One that
    /// was issued before is other work, and stands in for nothing.
    fn is_made_good(&self, goal: &Goal) -> bool {
        goal.charter.as_ref().and_then(|it| it.setback).is_some_and(|setback| {
            let mut later = self.orders_of(goal).filter(|it| it.seq > setback);
            later.any(|it| it.decides_goal() && it.status() == OrderStatus::Completed)
        })
    }

    /// Notes that an order has ended at `record`, if that sets an initiative back.
    pub(crate) fn note_setback(&mut self, order: &str, record: u64) {
        let short = |it: &&Order| it.decides_goal() && it.status() != OrderStatus::Completed;
        let Some(order) = self.data.orders.get(order).filter(short) else { return };
        self.update_goal(&order.goal().clone(), |goal| {
            goal.charter.iter_mut().for_each(|charter| charter.setback = Some(record));
        });
    }

    /// Whether an initiative's work is completed, and no cycle has judged it.
    pub(super) fn awaits_cycle(&self, goal: &Goal) -> bool {
        goal.open_orders == 0 && self.goal_outcome(goal) == GoalStatus::Blocked
    }

    fn has_worked(&self, goal: &Goal) -> bool {
        self.orders_of(goal).any(|order| order.counts.attempts > 0)
    }

    /// Whether work that fell short may have done harm which no cycle has looked for.
    fn is_unmeasured(&self, goal: &Goal, charter: &Charter) -> bool {
        let Ok(project) = self.project(&charter.project) else { return false };
        let measured = project.measurement.as_ref().is_some_and(|it| {
            it.health != Health::Unknown
                && project.critical.is_none()
                && charter.measured == Some((it.record, goal.orders))
        });
        !measured && !goal.revoked && charter.regressed.is_none() && self.has_worked(goal)
    }

    pub(crate) fn ensure_judged(&self, goal: &Goal) -> Result<(), Refusal> {
        let Some(charter) = &goal.charter else { return Ok(()) };
        ensure!(
            !self.awaits_cycle(goal) && !self.is_unmeasured(goal, charter),
            NotReady,
            "{} is an initiative, and ends when a fresh cycle has measured {}",
            goal.id(),
            charter.project
        );
        Ok(())
    }

    /// Ends the initiative of a goal that is being closed.
    pub(crate) fn conclude_initiative(&mut self, goal: &GoalId) {
        let Some(charter) = self.data.goals.get(goal).and_then(|it| it.charter.clone()) else {
            return;
        };
        if let Some(initiative) = self.initiative_mut(&charter.project, charter.initiative) {
            initiative.stage = match charter.regressed {
                Some(true) => Stage::Regressed,
                Some(false) => Stage::Completed,
                None => Stage::Abandoned,
            };
        }
    }

    /// The regression, if any, that the latest cycle finds in an initiative's work. It is refused
    /// unless that cycle can judge the work.
    fn verdict(&self, goal: &GoalId, now: Timestamp) -> Result<Option<String>, Refusal> {
        let (goal, early) =
            (self.open_goal(goal)?, || refusal!(NotReady, "no cycle can judge {goal}"));
        let charter =
            goal.charter.as_ref().filter(|it| it.regressed.is_none()).ok_or_else(early)?;
        let project = self.project(&charter.project)?;
        let fresh = |it: &&Measurement| {
            charter.measured == Some((it.record, goal.orders)) && project.critical.is_none()
        };
        let measurement = project.current(now).filter(fresh).ok_or_else(early)?;
        let initiative = project.initiatives.iter().find(|it| it.seq == charter.initiative);
        let regression = initiative.ok_or_else(early)?.baseline.regression(measurement);
        // Work that failed can be tried again, unless it has done harm.
        let ends = self.awaits_cycle(goal) || (self.has_worked(goal) && regression.is_some());
        if ends { Ok(regression) } else { Err(early()) }
    }
}

impl Tx<'_> {
    /// Judges and closes the initiatives of a project that its latest cycle is fresh for.
    pub(super) fn judge_initiatives(&mut self, id: &ResourceId) -> Result<(), Refusal> {
        let goals = self.goals_of_project(self.project(id)?).map(|goal| goal.id().clone());
        for goal in goals.collect::<Vec<_>>() {
            let Ok(regression) = self.verdict(&goal, self.at) else { continue };
            // A goal that cannot be closed yet waits for the next cycle, and costs this one nothing.
            self.atomically(|tx| {
                tx.follow(InitiativeJudged { goal: goal.clone(), regression })?;
                Close { goal, answer: String::new(), follow_ups: Vec::new() }.decide(tx)
            })
            .ok();
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InitiativeJudged {
    goal: GoalId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    regression: Option<String>,
}

impl Event for InitiativeJudged {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let found = state.verdict(&self.goal, stamp.at)?;
        let same = found.is_some() == self.regression.is_some();
        ensure!(same, Invalid, "the cycle found otherwise of {}", self.goal);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let regressed = Some(self.regression.is_some());
        state.update_goal(&self.goal, |goal| {
            goal.charter.iter_mut().for_each(|charter| charter.regressed = regressed);
        });
        if let Some(how) = self.regression {
            let text = format!("{} regressed: {how}", self.goal);
            state.note(self.goal.as_str(), NoteKind::FailedCheck, stamp, &text);
        }
    }
}
