//! A runner puts what its action really does through the gate.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{ApprovedEffects, EarlierRun, Effect, EffectVerdict, EffectsPermitted};
use crate::artifacts::Id;
use crate::engine::command::{Command, Tx};
use crate::engine::gate::ask::{Ask, Cause};
use crate::error::{Code, Refusal};

/// The gate's answer to effects of which it denies none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Proposed {
    /// They are on record, and may be carried out.
    Permitted,
    /// Nothing is on record, and none may be carried out. Some need the Principal's approval, which
    /// [`Permit::hold`](crate::Permit::hold) asks for.
    NeedsApproval,
}

/// Effects, and what they are judged with.
pub(crate) struct Proposal {
    pub(crate) action: Id,
    pub(crate) ask: Ask,
    pub(crate) effects: Vec<Effect>,
    /// What the action's own approval covers.
    pub(crate) approved: Arc<ApprovedEffects>,
    pub(crate) earlier_run: Option<EarlierRun>,
}

impl Proposal {
    /// Judges the effects against the live chain. It is refused if the action is over.
    pub(super) fn judge(&self, tx: &Tx) -> Result<EffectVerdict, Refusal> {
        let (order, _) = tx.open_action(tx.by, &self.action, tx.at)?;
        let mut rules = tx.effect_rules(order, self.effects.iter().map(|it| &*it.resource))?;
        rules.earlier_run = self.earlier_run;
        Ok(rules.judge(&self.effects, |it| self.approved.covers(it), self.ask.params(), tx.at))
    }

    /// Records a denial, and returns its reason as it is recorded.
    pub(super) fn deny<T>(&self, tx: &mut Tx, reason: &str) -> Result<Result<T, String>, Refusal> {
        self.ask.record_denial(tx, reason, Cause::default()).map(Err)
    }
}

/// Permits effects if all are allowed. The inner error is the reason of a denial.
pub(crate) struct Propose {
    proposal: Proposal,
    record: EffectsPermitted,
}

impl Propose {
    /// Prepares the record, which is best done before the state is locked.
    pub(crate) fn new(proposal: Proposal, kept: Option<Arc<RawValue>>) -> Self {
        let Proposal { action, effects, approved, .. } = &proposal;
        Self { record: EffectsPermitted::new(action.clone(), effects, approved, kept), proposal }
    }
}

impl Command for Propose {
    type Reply = Result<Proposed, String>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        match self.proposal.judge(tx)? {
            EffectVerdict::Deny(reason) => self.proposal.deny(tx, &reason),
            EffectVerdict::Confirm(_) => Ok(Ok(Proposed::NeedsApproval)),
            EffectVerdict::Allow if self.record.is_empty() => Ok(Ok(Proposed::Permitted)),
            EffectVerdict::Allow => match tx.emit(self.record.clone()) {
                Err(refusal) if refusal.code == Code::TooLarge => {
                    let count = self.proposal.effects.len();
                    let reason = format!("its {count} effects are too many to record: {refusal}");
                    self.proposal.deny(tx, &reason)
                }
                recorded => recorded.map(|_| Ok(Proposed::Permitted)),
            },
        }
    }
}
