//! One check of a cycle: its permit, which is on record before it runs, and what it measured.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::autonomy::EXEC;
use super::cycle::Cycle;
use super::{Autonomy, Check, CheckOutcome, Project, Reading};
use crate::artifacts::{Budget, Id, ResourceId, Timestamp};
use crate::engine::actor::{Actor, Roles};
use crate::engine::budget::CALLS;
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::EffectRules;
use crate::engine::gate::{BARRED, Call};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::remark;
use crate::engine::{Ask, Permitted, State};
use crate::error::{Code, Refusal, ensure, refusal};
use crate::policy::{Authority, Verdict};

impl State {
    fn next_check(
        &self,
        id: &ResourceId,
        cycle: u64,
    ) -> Result<(&Project, &Cycle, &Check), Refusal> {
        let (project, cycle) = self.cycle(id, cycle)?;
        let check = project.settings.checks.get(cycle.readings.len());
        Ok((project, cycle, check.ok_or_else(|| refusal!(Ended, "{id} has no further check"))?))
    }

    /// Judges the call that the next check resolved into, and gives what its program then holds,
    /// the rule that decided and the charges.
    ///
    /// A check builds in its folder as a builder would, whoever asks for it, so that two cycles
    /// measure the same. The Steward must also hold the call itself.
    fn judge_check(
        &self,
        id: &ResourceId,
        cycle: u64,
        call: &Call,
        now: Timestamp,
    ) -> Result<(Authority, String, Budget), Refusal> {
        let (project, cycle, check) = self.next_check(id, cycle)?;
        let (allow, program) = (&project.settings.allow, check.program());
        let same = call.action == EXEC
            && call.resources == [id.as_str()]
            && call.params.get("program") == Some(&program.into())
            && call.params.get("args").unwrap_or(&Value::Array(Vec::new()))
                == &Value::from(check.args());
        ensure!(same, Forbidden, "{call} is not the command of the check {:?}", check.name());
        ensure!(!allow.is_empty(), ExceedsAuthority, "{id} has no allow list, so nothing runs");
        ensure!(
            allow.iter().any(|it| it == program),
            ExceedsAuthority,
            "{program} is not on the allow list of {id}: {}",
            allow.join(", ")
        );
        let is_change =
            |action: &&String| ["write", "delete"].iter().any(|it| action.eq_ignore_ascii_case(it));
        let denied = project.settings.deny.iter().filter(is_change);
        let builds = self.alone(&project.settings.grant(id, Autonomy::Builder)?.forbid(denied))?;
        let by_principal = cycle.by == Actor::Principal;
        let held = if by_principal { builds.clone() } else { self.level_for(&cycle.by, id)? };
        let mut basis = String::new();
        for (action, path, unlisted) in call.touched() {
            ensure!(action != BARRED, ExceedsAuthority, "{path}");
            let judge = if unlisted { Authority::check_unlisted } else { Authority::check };
            let decision = judge(&held, action, path, &call.params, now);
            ensure!(decision.verdict() != Verdict::Deny, ExceedsAuthority, "{decision}");
            // A cycle never waits for an answer, and the Principal's own asking is one.
            ensure!(
                by_principal || decision.verdict() == Verdict::Allow,
                ExceedsAuthority,
                "{decision}, so only the Principal's cycle runs it"
            );
            basis = decision.to_string();
        }
        if by_principal {
            return Ok((builds, "the Principal asked for the cycle".to_owned(), Budget::new()));
        }
        self.ensure_inner_projects_allow(id, &call.params, now)?;
        let charges =
            held.charges(EXEC, &call.params).map_err(|it| refusal!(OverBudget, "{it}"))?;
        let mut charges: Budget = charges.into_iter().collect();
        let calls = charges.entry(CALLS.to_owned()).or_default();
        *calls = calls.saturating_add(1);
        let root = self.policy()?.document.relationship_id.clone().into();
        self.ensure_affordable(
            &root,
            charges.iter().map(|(name, amount)| (name.as_str(), *amount)),
        )?;
        Ok((builds, basis, charges))
    }
}

/// Asks to run the next check of a cycle. The reply is its permit's terms, or why it has none.
pub(crate) struct AskCheck {
    pub(crate) project: ResourceId,
    pub(crate) cycle: u64,
    pub(crate) ask: Ask,
}

impl Command for AskCheck {
    type Reply = Result<Permitted, String>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        let (project, cycle) = (self.project.clone(), self.cycle);
        let request = Call::exact(self.ask.request(), self.ask.resolution());
        tx.next_check(&project, cycle)?;
        let (authority, basis, charges) = match tx.judge_check(&project, cycle, &request, tx.at) {
            Err(it) if matches!(it.code, Code::ExceedsAuthority | Code::OverBudget) => {
                return Ok(Err(it.message));
            }
            judged => judged?,
        };
        let cards = vec![tx.resource(project.as_str())?.document.clone()];
        let scope = Fingerprint::of(&(tx.data.meta.origin, &project, &cards[0].path));
        let basis = remark(&basis).into();
        let seq = tx.emit(CheckPermitted { project, cycle, request, basis, charges })?;
        let id: Id = Serial::Action.id(seq)?;
        let (idempotency_key, expected) = (None, None);
        Ok(Ok(Permitted {
            may_rerun: false,
            id,
            idempotency_key,
            effect_rules: EffectRules::of(authority.clone()).into(),
            authority,
            cards,
            expected,
            unsure: false,
            undoable: false,
            undone_on_restart: false,
            hold: None,
            scope,
        }))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckPermitted {
    project: ResourceId,
    cycle: u64,
    request: Call,
    basis: Arc<str>,
    #[serde(default, skip_serializing_if = "Budget::is_empty")]
    charges: Budget,
}

impl Event for CheckPermitted {
    const BY: Roles = Roles::PLANNERS;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, (_, cycle)) = (&self.project, state.cycle(&self.project, self.cycle)?);
        ensure!(cycle.by == *stamp.by, Forbidden, "another is running this cycle of {id}");
        ensure!(!cycle.permitted, NotReady, "a check of {id} is still running");
        let (_, _, charges) = state.judge_check(id, self.cycle, &self.request, stamp.at)?;
        ensure!(charges == self.charges, Invalid, "the check is not charged as the policy says");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let project = state.data.projects.get_mut(&self.project);
        let Some(cycle) = project.and_then(|it| it.cycle.as_mut()) else { return };
        (cycle.permitted, cycle.seen) = (true, stamp.at);
        if let Some(root) = state.root() {
            self.charges.iter().for_each(|(name, amount)| state.spend(&root, name, *amount));
        }
    }
}

/// What became of a check. It happened in the world, so [`Actor::Kernel`] records it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CheckEnded {
    pub(crate) project: ResourceId,
    pub(crate) cycle: u64,
    pub(crate) reading: Reading,
}

impl Command for CheckEnded {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        tx.emit(self.clone()).map(drop)
    }
}

impl Event for CheckEnded {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        let (project, cycle, check) = state.next_check(&self.project, self.cycle)?;
        let Reading { name, command, severe, outcome, exit_code, evidence, .. } = &self.reading;
        let stated = (name.as_str(), command.as_str(), *severe);
        let next = (check.name(), check.command(), check.is_severe());
        ensure!(stated == next, Invalid, "the next check is {check}");
        let possible = match outcome {
            CheckOutcome::Passed => cycle.permitted && *exit_code == Some(0),
            CheckOutcome::Failed => cycle.permitted && *exit_code != Some(0),
            CheckOutcome::TimedOut => cycle.permitted,
            CheckOutcome::CouldNotRun => true,
            CheckOutcome::NotAllowed => !cycle.permitted,
        };
        ensure!(possible, Invalid, "the check {name:?} cannot have ended as {outcome}");
        let bounded = evidence.chars().count() <= project.settings.evidence_chars as usize;
        ensure!(bounded, TooLarge, "the evidence of the check {name:?} is too long");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let project = state.data.projects.get_mut(&self.project);
        let Some(cycle) = project.and_then(|it| it.cycle.as_mut()) else { return };
        (cycle.permitted, cycle.seen) = (false, stamp.at);
        cycle.readings.push(self.reading);
    }
}
