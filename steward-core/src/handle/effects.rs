//! What a runner does with a permit once it knows what its action really does.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::permit::{ActError, Permit};
use crate::artifacts::Id;
use crate::engine::event::MAX_PAYLOAD;
use crate::engine::gate::{EffectVerdict, HeldChanges, Hold, Proposal, Propose};
use crate::engine::ids::Serial;
use crate::engine::text::{MAX_NESTING, is_too_deep, payload};
use crate::policy::Verdict;
use crate::sync::lock;
use crate::{Effect, Error, Proposed};

impl Permit {
    /// What [`propose`](Self::propose) would say of one effect, by the rules as they were when this
    /// permit was issued. It records nothing and permits nothing. An effect that this permit's
    /// approval covers is allowed.
    pub fn effect_verdicts(&self) -> impl Fn(&Effect) -> Verdict + Send + Sync + use<> {
        let (rules, approved) = (self.terms.effect_rules.clone(), self.approved.clone());
        let (ask, at, can_ask) = (self.ask.clone(), self.issued_at, self.line().is_some());
        move |effect| match rules.verdict(effect, ask.params(), at) {
            Verdict::Confirm if !can_ask => Verdict::Deny,
            Verdict::Confirm if approved.covers(effect) => Verdict::Allow,
            verdict => verdict,
        }
    }

    /// Has the live grants judge what the action turns out to do. Call it before any of it happens,
    /// as often as needed. It fails once the attempt is over, so it also makes sure of the
    /// [`lease`](Self::lease).
    ///
    /// If all are permitted, they are on record. So is `kept`, in place of anything that was
    /// [kept for undoing](Self::keep_for_undo) before. If any is denied, none is permitted, and the
    /// error names the first few with their rules.
    ///
    /// A project's check leaves no record, and is denied what would need approval.
    pub async fn propose(
        &self,
        effects: Vec<Effect>,
        kept: Option<&Value>,
    ) -> Result<Proposed, ActError> {
        let Some(line) = self.line() else {
            return self.judge_for_project(&effects).map(|()| Proposed::Permitted);
        };
        let too_large = || {
            ActError::Failed(format!(
                "nothing was changed: what is needed to undo it has over {MAX_PAYLOAD} bytes, or \
                 nests more than {MAX_NESTING} levels deep"
            ))
        };
        let kept = kept.map(|it| payload(it).filter(|_| !is_too_deep(it)).ok_or_else(too_large));
        let kept = kept.transpose()?;
        let (replaces_kept, any) = (kept.is_some(), u32::from(!effects.is_empty()));
        self.proposals.fetch_add(any, Relaxed);
        let reply = line.submit(Propose::new(self.proposal(effects), kept)).await;
        match &reply {
            Ok(Ok(Proposed::Permitted)) if replaces_kept => *lock(&self.unrecorded_undo) = None,
            Ok(Ok(Proposed::Permitted)) | Err(Error::Store(_)) => {}
            Ok(_) | Err(Error::Refused(_)) => drop(self.proposals.fetch_sub(any, Relaxed)),
        }
        reply?.map_err(ActError::Denied)
    }

    /// Asks the Principal to approve effects that [need it](Proposed::NeedsApproval), and shows
    /// `diff` beside them. Change nothing, and return the error that this gives.
    ///
    /// The action then counts as not having happened, and its request waits. Once approved, that
    /// gets a new permit, which has [`held`](Self::held) and may propose exactly these effects, and
    /// those that its earlier holds had approved. An empty `diff` says that the request will be
    /// carried out anew.
    ///
    /// The resource's credentials are struck from `diff` and `held`. If the Principal cannot be
    /// asked, or has rejected the same effects, the error is an ordinary denial.
    pub async fn hold(&self, effects: Vec<Effect>, diff: String, held: &Value) -> ActError {
        let Some(line) = self.line() else {
            let nobody = || ActError::Denied(NOBODY_TO_ASK.to_owned());
            return self.judge_for_project(&effects).err().unwrap_or_else(nobody);
        };
        let (mut diff, mut held) = (Value::String(diff), held.clone());
        [&mut diff, &mut held].into_iter().for_each(|it| self.withhold_credentials_in(it));
        let diff = if let Value::String(diff) = diff { diff } else { String::new() };
        match line.submit(Hold::new(self.proposal(effects), diff, held)).await {
            Ok(Ok(approval)) => ActError::undecided(self.set_aside.get_or_init(|| approval)),
            Ok(Err(reason)) => ActError::Denied(reason),
            Err(error) => error.into(),
        }
    }

    /// What [`hold`](Self::hold) was given, if this permit comes from the approval of that.
    pub fn held(&self) -> Option<&Value> {
        self.held.as_ref()
    }

    /// Reads what was held from the approval that this permit uses, if it uses one of that kind.
    pub(super) async fn load_held(&mut self) -> Result<(), Error> {
        let record = |id: &Id| Serial::Approval.revision(id.as_str());
        let Some(record) = self.terms.hold.as_ref().and_then(record) else { return Ok(()) };
        if let Some(changes) = self.shared.journal.payload::<HeldChanges>(record).await? {
            (self.approved, self.held) = (Arc::new(changes.approved()), Some(changes.held));
        }
        Ok(())
    }

    fn proposal(&self, effects: Vec<Effect>) -> Proposal {
        Proposal {
            action: self.terms.id.clone(),
            ask: (*self.ask).clone(),
            effects,
            approved: self.approved.clone(),
            earlier_run: self.terms.effect_rules.earlier_run,
        }
    }

    fn judge_for_project(&self, effects: &[Effect]) -> Result<(), ActError> {
        let now = self.shared.journal.inner.now();
        match self.terms.effect_rules.judge(effects, |_| false, self.params(), now) {
            EffectVerdict::Allow => Ok(()),
            EffectVerdict::Confirm(why) => Err(ActError::Denied(format!("{why}; {NOBODY_TO_ASK}"))),
            EffectVerdict::Deny(why) => Err(ActError::Denied(why)),
        }
    }
}

const NOBODY_TO_ASK: &str = "a project's check cannot wait for approval";
