//! What a cited action shows.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::deed::DeedKind;
use super::recall::Recalled;
use super::settle::Outcome;
use crate::artifacts::ResultEnvelope;
use crate::engine::State;
use crate::engine::ids::Serial;
use crate::engine::work::Order;

/// An action that a result cites. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// The action's id.
    pub id: String,
    /// What the action was, in a line.
    pub action: String,
    /// How it ended, in words.
    pub ended: String,
    /// False for a command that ran and ended in an error.
    pub success: bool,
    /// For a command, whether the work changed things between its run and the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_after: Option<ChangedAfter>,
}

/// Whether what a command found may have been out of date when its result was reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangedAfter {
    /// The order and its suborders changed nothing after it. Somebody else may have.
    No,
    /// Other commands ran after it, and the record does not say whether they changed its files.
    Possibly,
    /// The work made changes after it.
    Yes,
}

impl Evidence {
    /// Whether it is a command that failed, or one after which the work made changes.
    pub(crate) fn is_weak(&self) -> bool {
        !self.success || self.changed_after == Some(ChangedAfter::Yes)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.id, self.action, self.ended)?;
        f.write_str(match self.changed_after {
            None => "",
            Some(ChangedAfter::No) => "; the order changed nothing afterwards",
            Some(ChangedAfter::Possibly) => "; other commands ran afterwards",
            Some(ChangedAfter::Yes) => "; the work changed things afterwards",
        })
    }
}

impl Action {
    /// How it ended, in words, with the number of files that it changed if its runner listed them.
    pub(super) fn ending(&self) -> String {
        match self.files_changed() {
            1 if self.is_done() => format!("{}, and changed 1 file", self.outcome_in_words()),
            files @ 2.. if self.is_done() => {
                format!("{}, and changed {files} files", self.outcome_in_words())
            }
            _ => self.outcome_in_words(),
        }
    }

    fn outcome_in_words(&self) -> String {
        let assumed = self.change.as_ref().is_some_and(|change| change.assumed);
        match (&self.outcome, self.exit()) {
            (Some(Outcome::Done(_)), Some(exit)) => exit.to_string(),
            (Some(Outcome::Done(_)), None) if assumed => "done, as the Principal says".to_owned(),
            (Some(Outcome::Done(_)), None) => "done".to_owned(),
            (Some(Outcome::Failed(_)), _) => "failed".to_owned(),
            (Some(Outcome::Unknown(_) | Outcome::Abandoned), _) => "outcome unknown".to_owned(),
            (None, _) => "under way".to_owned(),
        }
    }
}

impl State {
    /// Whether the work under an order changed things between an action and the record `until`.
    pub(crate) fn changed_after(&self, order: &Order, action: u64, until: u64) -> ChangedAfter {
        let any = |kind| self.deeds_after(order, kind, action).next().is_some_and(|it| it < until);
        let any_command = |known| {
            let later = (order.seq, known, action + 1)..=(order.seq, known, u64::MAX);
            self.data.changing_commands.range(later).next().is_some_and(|(it, ())| it.2 < until)
        };
        match () {
            () if any(DeedKind::Change) || any_command(true) => ChangedAfter::Yes,
            () if any_command(false) => ChangedAfter::Possibly,
            () => ChangedAfter::No,
        }
    }

    /// Whether an action only applied what an earlier run had held, and the work went on in between.
    fn changed_while_held(&self, order: &Order, seq: u64, action: &Action) -> bool {
        let held = self.hold_behind(action).filter(|held| !held.runs_again);
        let ran = held.and_then(|held| Serial::Action.revision(held.action.as_str()));
        ran.is_some_and(|ran| self.changed_after(order, ran, seq) == ChangedAfter::Yes)
    }

    /// The references of a result that are evidence for its order, each with what it shows.
    pub(crate) fn evidence_of(&self, result: &ResultEnvelope) -> Vec<Evidence> {
        let Some(order) = self.data.orders.get(&result.work_order_id) else { return Vec::new() };
        let reported = Serial::Result.revision(result.result_id.as_str()).unwrap_or(u64::MAX);
        let is_evidence = self.evidence_test(order);
        // A check can change things too, though that does not void the checks before it.
        let may_change =
            |seq: &u64| !self.data.actions.get(seq).is_some_and(Action::left_files_alone);
        let checks = || self.data.checks.under(order.seq).map(|(_, seq)| *seq).filter(may_change);
        let changed_after = |seq, action: &Action| match self.changed_after(order, seq, reported) {
            ChangedAfter::Yes => ChangedAfter::Yes,
            _ if self.changed_while_held(order, seq, action) => ChangedAfter::Yes,
            ChangedAfter::No if checks().any(|it| seq < it && it < reported) => {
                ChangedAfter::Possibly
            }
            changed => changed,
        };
        let describe = |id: &String| {
            let seq = Serial::Action.revision(id)?;
            // The actions of a closed goal do not show that they were undone.
            (self.undone_by_principal(seq) != Some(true)).then_some(())?;
            let own = self.data.actions.get(&seq).filter(|it| self.is_in_goal(&it.order, order));
            let Some(action) = own else {
                let mut recalled = self.data.recalled.under(seq).map(|(_, it)| it);
                let Recalled { request, exit, .. } =
                    recalled.find(|it| self.is_in_goal(&it.by, order))?;
                let ended = exit.map_or("done".to_owned(), |exit| exit.to_string());
                return Some(Evidence {
                    id: id.clone(),
                    action: request.to_string(),
                    ended: format!("{ended} for another goal"),
                    success: exit.is_none_or(|exit| exit.success),
                    changed_after: None,
                });
            };
            Some(Evidence {
                id: id.clone(),
                action: action.call.to_string(),
                ended: action.ending(),
                success: !action.ended_in_error(),
                changed_after: action.call.is_command().then(|| changed_after(seq, action)),
            })
        };
        result.evidence_refs.iter().filter(|it| is_evidence(it)).filter_map(describe).collect()
    }
}
