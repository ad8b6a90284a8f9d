//! A runner sets its action aside, and asks the Principal to approve the effects.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{ApprovedEffects, Effect, EffectVerdict, Proposal};
use crate::artifacts::Id;
use crate::engine::State;
use crate::engine::approval::{ApprovalAsked, Stage, Subject};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{MAX_RECORD, Stamp};
use crate::engine::gate::{Action, ActionSettled, Call, Outcome, Request, Resolution};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::{MAX_NESTING, is_default, is_too_deep, payload, remark};
use crate::error::{Refusal, ensure, refusal};

/// What the state knows of an approval of effects.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Held {
    /// The action that was set aside.
    pub(crate) action: Id,
    /// Stands for the request that takes the approval up.
    pub(crate) request_key: Fingerprint,
    /// A hash of all the effects that it covers.
    pub(crate) digest: Fingerprint,
    /// How many effects it shows.
    pub(crate) count: usize,
    /// Whether it has no diff, so that the request is carried out anew once it is approved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) runs_again: bool,
}

/// The payload of an approval of effects. It can also be read as a [`Whole`](super::super::Whole).
#[derive(Serialize, Deserialize)]
pub(crate) struct HeldChanges<'a> {
    pub(crate) request: Cow<'a, Request>,
    pub(crate) resolution: Cow<'a, Resolution>,
    pub(crate) effects: Cow<'a, [Effect]>,
    pub(crate) diff: String,
    /// What the runner gets back.
    pub(crate) held: Value,
    /// What was approved at earlier holds of the same request. It stays approved, or a command that
    /// needs two hosts would be asked about each in turn for ever.
    #[serde(default, skip_serializing_if = "is_default")]
    carried: Cow<'a, ApprovedEffects>,
}

impl HeldChanges<'_> {
    /// All the effects that the approval covers.
    pub(crate) fn approved(&self) -> ApprovedEffects {
        self.carried.clone().into_owned().with(self.effects.iter())
    }
}

/// Asks for approval, and settles the action as not having happened. The reply is the approval's
/// id, or the reason of a denial.
pub(crate) struct Hold {
    proposal: Proposal,
    /// Hashes of the effects that are shown, and of all that would be approved.
    digests: (Fingerprint, Fingerprint),
    runs_again: bool,
    payload: Result<Arc<RawValue>, String>,
}

impl Hold {
    /// Prepares the record, which is best done before the state is locked.
    pub(crate) fn new(proposal: Proposal, diff: String, held: Value) -> Self {
        let changes = HeldChanges {
            request: Cow::Borrowed(proposal.ask.request()),
            resolution: Cow::Borrowed(proposal.ask.resolution()),
            effects: Cow::Borrowed(&proposal.effects),
            diff,
            held,
            carried: Cow::Borrowed(&proposal.approved),
        };
        let payload = match is_too_deep(&changes.held) {
            true => Err(format!("what its runner holds nests more than {MAX_NESTING} levels deep")),
            false => payload(&changes)
                .filter(|json| json.get().len() <= MAX_RECORD)
                .ok_or_else(|| format!("it has over {MAX_RECORD} bytes to show")),
        };
        let shown = ApprovedEffects::default().with(&proposal.effects).digest();
        let (digests, runs_again) = ((shown, changes.approved().digest()), changes.diff.is_empty());
        Self { proposal, digests, runs_again, payload }
    }
}

impl Command for Hold {
    type Reply = Result<Id, String>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Self::Reply, Refusal> {
        let Self { proposal, digests: (shown, digest), runs_again, .. } = self;
        let reason = match proposal.judge(tx)? {
            EffectVerdict::Deny(reason) => return proposal.deny(tx, &reason),
            EffectVerdict::Confirm(reason) => reason,
            EffectVerdict::Allow => "its runner asks for approval".to_owned(),
        };
        let (order, action) = tx.open_action(tx.by, &proposal.action, tx.at)?;
        let key = Fingerprint::of(&("effects", order.id(), order.counts.revision, shown));
        if let Some((seq, known)) = tx.approval_for(&key).filter(|it| it.0 > order.past.retried)
            && let Stage::Rejected(why) = &known.stage
        {
            return proposal.deny(tx, &super::resume::rejection(seq, why));
        }
        let whole = match &self.payload {
            Ok(payload) => Some(payload.clone()),
            Err(why) => return proposal.deny(tx, &format!("it needs approval, but {why}")),
        };
        let held = Held {
            action: proposal.action.clone(),
            request_key: proposal.ask.hold_key(order),
            digest: *digest,
            count: proposal.effects.len(),
            runs_again: *runs_again,
        };
        let subject = Subject::Changes {
            order: order.id().clone(),
            request: action.call.clone(),
            effects: Vec::new(),
            diff: String::new(),
        };
        // If the request itself was approved, that was for what it depended on then.
        let used = action.approval.as_ref().and_then(|id| tx.approval(id.as_str()).ok());
        let asked = ApprovalAsked {
            key,
            subject: subject.into(),
            reason: remark(&reason).into(),
            earlier: None,
            versions: used.and_then(|(_, approval)| approval.versions),
            held: Some(held.into()),
            whole,
        };
        let id: Id = match tx.emit(asked) {
            Ok(seq) => Serial::Approval.id(seq)?,
            Err(refusal) => return proposal.deny(tx, &format!("it needs approval, but {refusal}")),
        };
        let outcome = Outcome::failed(&format!("its effects were put to the Principal as {id}"));
        tx.follow(ActionSettled::new(proposal.action.clone(), outcome))?;
        Ok(Ok(id))
    }
}

impl State {
    /// The approval of effects that an action's permit used.
    pub(crate) fn hold_behind(&self, action: &Action) -> Option<&Held> {
        self.approval(action.approval.as_ref()?.as_str()).ok()?.1.held.as_deref()
    }

    /// Refuses an approval of effects that is not for an open action, or covers more than it shows.
    pub(crate) fn ensure_may_hold(
        &self,
        held: &Held,
        request: &Call,
        stamp: &Stamp,
    ) -> Result<(), Refusal> {
        let (id, (_, action)) = (&held.action, self.open_action(stamp.by, &held.action, stamp.at)?);
        ensure!(action.call.agrees_with(request), Invalid, "{id} is not {request}");
        let Some(json) = stamp.payload.filter(|_| !stamp.erased) else { return Ok(()) };
        let changes: HeldChanges = serde_json::from_str(json)
            .map_err(|error| refusal!(Invalid, "its effects are unreadable: {error}"))?;
        let earlier = self.hold_behind(action).map(|it| it.digest);
        let carried = changes.carried.is_empty()
            || earlier
                .is_some_and(|it| it == changes.carried.digest() || it == Fingerprint::ERASED);
        let shown = carried && changes.approved().digest() == held.digest;
        ensure!(shown, Invalid, "it would approve effects of {id} that it does not show");
        Ok(())
    }
}
