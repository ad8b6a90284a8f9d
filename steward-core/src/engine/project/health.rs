//! Health, which is worked out from what checks measured and is never stated.

use serde::{Deserialize, Serialize};

use super::{Project, words};
use crate::artifacts::Timestamp;

words! {
    /// How a project is doing, from the best to the worst.
    pub enum Health {
        /// Every check passed.
        Healthy = "healthy",
        /// One check failed.
        Watch = "watch",
        /// Two checks failed, or one of high severity.
        Degraded = "degraded",
        /// Some check is unmeasured, or there is no current measurement.
        Unknown = "unknown",
        /// The Principal says so, or the project's integrity was violated. No cycle clears it.
        Critical = "critical",
    }
}

words! {
    /// What became of one check. Only the first two are measurements.
    pub enum CheckOutcome {
        /// It exited with status 0.
        Passed = "passed",
        /// It exited with another status, or was ended by a signal.
        Failed = "failed",
        /// It was stopped at its deadline.
        TimedOut = "timed_out",
        /// Its program could not be started, or its runner lost track of it.
        CouldNotRun = "could_not_run",
        /// The gate refused it, so it did not run.
        NotAllowed = "not_allowed",
    }
}

impl CheckOutcome {
    /// Whether it says anything about the project.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }
}

/// One check of one cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// The check's name.
    pub name: String,
    /// Its command.
    pub command: String,
    /// Whether its failure is of high severity.
    pub severe: bool,
    /// What became of it.
    pub outcome: CheckOutcome,
    /// Its exit status, if it exited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// Why it has no exit status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What it printed on both streams, with secrets masked, cut to the project's limit.
    pub evidence: String,
}

/// What one cycle found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    /// What its checks come to.
    pub health: Health,
    /// When it started.
    pub at: Timestamp,
    /// The revision of its first record.
    pub record: u64,
    /// Each check, in the sequence that they ran in.
    pub checks: Vec<Reading>,
}

pub(super) fn grade(checks: &[Reading]) -> Health {
    let failed: Vec<_> = checks.iter().filter(|it| it.outcome == CheckOutcome::Failed).collect();
    match failed[..] {
        _ if checks.iter().any(|it| !it.outcome.is_measured()) => Health::Unknown,
        [] => Health::Healthy,
        [only] if !only.severe => Health::Watch,
        [..] => Health::Degraded,
    }
}

impl Project {
    /// Why its measurement no longer counts, if it has one that does not.
    pub(crate) fn staleness(&self, now: Timestamp) -> Option<String> {
        let (at, max_age) = (self.measurement.as_ref()?.at, self.settings.max_age);
        if self.outdated {
            return Some("the checks or the path have changed since".to_owned());
        }
        let old = now.saturating_duration_since(at) > max_age.as_duration();
        old.then(|| format!("it is more than {max_age} old"))
    }

    /// Its measurement, if that is neither stale nor `unknown`.
    pub(super) fn current(&self, now: Timestamp) -> Option<&Measurement> {
        let known = |it: &&Measurement| it.health != Health::Unknown;
        self.measurement.as_deref().filter(known).filter(|_| self.staleness(now).is_none())
    }

    pub(crate) fn health(&self, now: Timestamp) -> Health {
        match self.critical {
            Some(_) => Health::Critical,
            None => self.current(now).map_or(Health::Unknown, |it| it.health),
        }
    }
}
