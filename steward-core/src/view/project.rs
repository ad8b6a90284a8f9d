//! A project as it stands.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::plain::Plain;
use crate::artifacts::{GoalId, Id, ResourceId, Timestamp};
use crate::engine::State;
use crate::engine::ids::Serial;
use crate::engine::project::{CheckOutcome, Health, Measurement, Mode, Proposal, Settings, Stage};
use crate::error::Refusal;

/// A project's settings, health and initiatives.
///
/// It displays as the project's line: one line, which holds no output of any check.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The id of the project and of its resource.
    pub id: ResourceId,
    /// Its health now, which is `unknown` once its measurement is stale.
    pub health: Health,
    /// Whether it is paused or frozen.
    pub mode: Mode,
    /// How it is set up.
    #[serde(flatten)]
    pub settings: Arc<Settings>,
    /// The actions of its level that the standing policy does not give.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<&'static str>,
    /// Why it is critical.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critical: Option<Arc<str>>,
    /// What its last whole cycle found.
    pub measurement: Option<Arc<Measurement>>,
    /// Why that no longer counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// Its open initiatives and the latest others, oldest first.
    pub initiatives: Vec<Initiative>,
}

/// An initiative as it stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Initiative {
    /// The id by which the Principal approves or rejects it.
    pub id: Id,
    /// Where it stands.
    pub stage: Stage,
    /// Its text.
    #[serde(flatten)]
    pub proposal: Arc<Proposal>,
    /// The goal that it became, to which its work orders go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal_contract_id: Option<GoalId>,
    /// Why the Principal rejected it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Arc<str>>,
}

/// What came of asking for a cycle.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cycled {
    /// False if nothing ran, because a cycle had been completed for the same trigger key.
    pub ran: bool,
    /// The project afterwards.
    #[serde(flatten)]
    pub project: Status,
}

impl State {
    pub(crate) fn project_status(
        &self,
        id: &ResourceId,
        now: Timestamp,
    ) -> Result<Status, Refusal> {
        let project = self.project(id)?;
        let initiatives = project.initiatives.iter().map(|it| {
            let (stage, reason) = (self.stage_of(it, now), it.rejection.clone());
            Ok(Initiative {
                id: Serial::Approval.id(it.seq)?,
                stage,
                proposal: it.proposal.clone(),
                goal_contract_id: it.goal(),
                reason: reason.map(|(_, reason)| reason).filter(|reason| !reason.is_empty()),
            })
        });
        Ok(Status {
            id: id.clone(),
            health: project.health(now),
            mode: project.mode,
            settings: project.settings.clone(),
            withheld: self.withheld(id, project),
            critical: project.critical.clone(),
            measurement: project.measurement.clone(),
            stale: project.staleness(now),
            initiatives: initiatives.collect::<Result<_, Refusal>>()?,
        })
    }

    /// Every project whose resource is not revoked, by id.
    pub(crate) fn board(&self, now: Timestamp) -> Vec<Status> {
        self.data.projects.keys().filter_map(|id| self.project_status(id, now).ok()).collect()
    }
}

impl Status {
    /// What there is to say beside its level and health, such as which checks fail.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks =
            Vec::from_iter((self.mode != Mode::Active).then(|| self.mode.to_string()));
        remarks.extend(self.critical.as_ref().map(|reason| format!("critical: {reason}")));
        match (&self.measurement, &self.stale) {
            (None, _) if self.settings.checks.is_empty() => remarks.push("no checks".to_owned()),
            (None, _) => remarks.push("not measured yet".to_owned()),
            (Some(last), Some(_)) => remarks.push(format!("stale, was {}", last.health)),
            (Some(last), None) => {
                for (label, measured) in [("failing", true), ("unmeasured", false)] {
                    let bad = last.checks.iter().filter(|it| it.outcome != CheckOutcome::Passed);
                    let bad = bad.filter(|it| it.outcome.is_measured() == measured);
                    let names: Vec<_> = bad.map(|it| it.name.as_str()).collect();
                    remarks.extend(
                        (!names.is_empty()).then(|| format!("{label}: {}", names.join(", "))),
                    );
                }
            }
        }
        for it in self.initiatives.iter().filter(|it| it.stage.is_open()) {
            let name = it.goal_contract_id.as_ref().map_or(it.id.as_str(), GoalId::as_str);
            remarks.push(format!("{name} {}", it.stage));
        }
        remarks
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "project {}: autonomy {}, health {}",
            self.id, self.settings.autonomy, self.health
        )?;
        self.remarks().iter().try_for_each(|remark| write!(f, "; {}", Plain(remark)))
    }
}
