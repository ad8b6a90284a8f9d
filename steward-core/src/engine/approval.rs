//! Approvals: each is for one exact thing, is used once, expires, and comes from the Principal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::State;
use super::actor::{Actor, Roles};
use super::command::{Command, Tx};
use super::content::PARAMS;
use super::event::{Event, Stamp};
use super::gate::{Call, Effect, Held};
use super::grant::Standing;
use super::ids::{Fingerprint, Serial};
use super::project::{Change, PATIENCE, Proposal};
use super::text::{cut, remark};
use super::work::Verify;
use crate::artifacts::{
    AuthorityGrant, CriterionCheck, Finding, GoalId, Id, ParticipantId, ResourceId, Timestamp,
    WorkOrderId,
};
use crate::error::{Refusal, ensure, refusal};
use crate::policy::Witness;

/// What the Principal is asked to approve, in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// One action of one order.
    Action {
        /// The order.
        order: WorkOrderId,
        /// The request, and all that it would touch.
        request: Arc<Call>,
    },
    /// What one action of one order turned out to do. Nothing of it has happened yet.
    Changes {
        /// The order.
        order: WorkOrderId,
        /// The request.
        request: Arc<Call>,
        /// Exactly what would be approved. Like `diff`, it is not part of the state:
        /// [`Reader::pending`](crate::Reader::pending) reads it from the record.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        effects: Vec<Effect>,
        /// The changes to files as text. It is empty if the request would be carried out anew.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        diff: String,
    },
    /// A run file that changes what is on record. Approved, it can be admitted once, as it is.
    File {
        /// Where it lies.
        file: Arc<str>,
        /// The changes that need approval.
        changes: Vec<super::admit::Amendment>,
    },
    /// A grant beyond the standing policy (§10.4).
    Grant {
        /// The one goal that it is for.
        goal: GoalId,
        /// The exact document.
        grant: Arc<AuthorityGrant>,
        /// A request that it would make possible.
        witness: Option<Witness>,
    },
    /// An initiative, which becomes a goal under its project's level.
    Initiative {
        /// The project.
        project: ResourceId,
        /// The exact text.
        proposal: Arc<Proposal>,
    },
    /// Opening a project, or a change to one other than lowering its level.
    Project {
        /// The project.
        project: ResourceId,
        /// Exactly what would be set.
        change: Arc<Change>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) key: Fingerprint,
    pub(crate) subject: Arc<Subject>,
    pub(crate) reason: Arc<str>,
    pub(crate) asked_by: Option<ParticipantId>,
    pub(crate) expires_at: Timestamp,
    pub(crate) stage: Stage,
    /// The term of the Steward under whom it was asked.
    pub(crate) term: u32,
    /// The action that the request may repeat.
    pub(crate) earlier: Option<u64>,
    /// Whether the Principal found the two the same, which approves no new effect.
    pub(crate) same: bool,
    /// A hash of the versions that the request depended on. Format 1 has none.
    pub(crate) versions: Option<Fingerprint>,
    /// For [`Subject::Changes`], the action that was set aside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) held: Option<Arc<Held>>,
}

/// What the Principal says of a request that may be a repeat, other than that it alone is new.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Repetition {
    Same,
    AllNew,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Pending,
    Approved,
    Used,
    Rejected(Arc<str>),
    Lapsed(Arc<str>),
}

impl Subject {
    /// The order and its request, if it is about one.
    pub(crate) fn request(&self) -> Option<(&WorkOrderId, &Arc<Call>)> {
        match self {
            Self::Action { order, request } | Self::Changes { order, request, .. } => {
                Some((order, request))
            }
            Self::File { .. } | Self::Grant { .. } => None,
            Self::Initiative { .. } | Self::Project { .. } => None,
        }
    }

    /// The order or goal that it belongs to.
    pub(crate) fn owner(&self) -> Option<&str> {
        match self {
            Self::Action { order, .. } | Self::Changes { order, .. } => Some(order.as_str()),
            Self::File { .. } => None,
            Self::Grant { goal, .. } => Some(goal.as_str()),
            Self::Initiative { .. } | Self::Project { .. } => None,
        }
    }
}

impl Approval {
    pub(crate) fn order(&self) -> Option<&WorkOrderId> {
        self.subject.request().map(|(order, _)| order)
    }

    /// Whether it can still lead to something.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Pending | Stage::Approved)
    }

    pub(crate) fn is(&self, stage: &Stage, now: Timestamp) -> bool {
        self.stage == *stage && now < self.expires_at
    }

    fn timer(&self) -> Option<Timestamp> {
        self.is_open().then_some(self.expires_at)
    }
}

pub(crate) fn grant_key(grant: &str) -> Fingerprint {
    Fingerprint::of(&("grant", grant))
}

impl State {
    pub(crate) fn approval(&self, id: &str) -> Result<(u64, &Approval), Refusal> {
        let find = |seq| Some((seq, self.data.approvals.get(&seq)?));
        let found = Serial::Approval.revision(id).and_then(find);
        found.ok_or_else(|| refusal!(NotFound, "no approval is open under the id {id}"))
    }

    /// The latest approval of the exact thing that `key` stands for.
    pub(crate) fn approval_for(&self, key: &Fingerprint) -> Option<(u64, &Approval)> {
        let seq = *self.data.asked.get(key)?;
        Some((seq, self.data.approvals.get(&seq)?))
    }

    /// The open approval of a proposed grant.
    pub(crate) fn grant_approval(&self, grant: &str) -> Option<u64> {
        self.data.grants.get(grant).filter(|grant| grant.beyond)?;
        self.approval_for(&grant_key(grant)).filter(|(_, it)| it.is_open()).map(|(seq, _)| seq)
    }

    /// The only way to change an approval, so that its timer and its order keep step.
    pub(crate) fn update_approval(&mut self, seq: u64, change: impl FnOnce(&mut Approval)) {
        let Some(approval) = self.data.approvals.get_mut(&seq) else { return };
        let before = approval.timer();
        change(approval);
        let approval = approval.clone();
        self.index_approval(seq, before, &approval);
    }

    fn index_approval(&mut self, seq: u64, timer: Option<Timestamp>, approval: &Approval) {
        let Ok(id) = Serial::Approval.id::<Id>(seq) else { return };
        self.move_timer(seq, timer, approval.timer(), || id.clone());
        let Some(order) = approval.order() else { return };
        self.set_ask(order, seq, (approval.stage == Stage::Pending).then_some(id));
        if let Some(key) = self.data.orders.get(order).map(|order| (order.seq, seq)) {
            self.data.unspent.shift(timer.map(|_| key), approval.timer().map(|_| key), || ());
            match approval.stage {
                _ if approval.held.is_none() => {}
                Stage::Pending => self.data.holds.insert(key, ()),
                Stage::Approved | Stage::Rejected(_) => {}
                Stage::Used | Stage::Lapsed(_) => self.data.holds.remove(&key),
            }
        }
    }

    fn expiry_from(&self, at: Timestamp) -> Timestamp {
        self.work_policy().map_or(at, |policy| at.saturating_add(policy.approval_ttl.as_duration()))
    }
}

impl Tx<'_> {
    /// Puts `subject` to the Principal, and returns the revision that names the approval.
    pub(crate) fn ask(
        &mut self,
        key: Fingerprint,
        subject: Subject,
        reason: &str,
    ) -> Result<u64, Refusal> {
        let (subject, reason) = (Arc::new(subject), remark(reason).into());
        self.emit(ApprovalAsked {
            key,
            subject,
            reason,
            earlier: None,
            versions: None,
            held: None,
            whole: None,
        })
    }

    /// The Principal says whether a request is the same as an earlier effect.
    pub(crate) fn resolve_repeat(&mut self, id: &Id, choice: &str) -> Result<(), Refusal> {
        let asks = self.approval(id.as_str())?.1.earlier.is_some();
        ensure!(asks, Invalid, "{id} takes an approval, not an answer");
        let repetition = match choice.to_ascii_lowercase().replace(['_', ' '], "-").as_str() {
            "same" | "the-same" => Some(Repetition::Same),
            "new" => None,
            "all-new" => Some(Repetition::AllNew),
            _ => return Err(refusal!(Invalid, "say same, new or all-new of {id}")),
        };
        let approval = id.clone();
        self.emit(ApprovalDecided { approval, approved: true, reason: None, repetition }).map(drop)
    }

    /// Ends an approval that was not used, if it is still open.
    pub(crate) fn lapse(&mut self, seq: u64, reason: &str) -> Result<(), Refusal> {
        if self.data.approvals.get(&seq).is_some_and(Approval::is_open) {
            self.follow(ApprovalLapsed {
                approval: Serial::Approval.id(seq)?,
                reason: remark(reason).into(),
            })?;
        }
        Ok(())
    }

    pub(crate) fn withdraw_approvals(
        &mut self,
        order: &WorkOrderId,
        reason: &str,
    ) -> Result<(), Refusal> {
        let open: Vec<_> =
            self.data.unspent.under(self.order(order)?.seq).map(|(seq, ())| seq).collect();
        open.into_iter().try_for_each(|seq| self.lapse(seq, reason))
    }

    /// Voids every approval that is not spent, and every open question about an action, which the
    /// next attempt asks again.
    pub(crate) fn void_approvals(&mut self, reason: &str) -> Result<(), Refusal> {
        let unspent = |it: &Approval| it.stage == Stage::Approved || it.order().is_some();
        let all = self.data.approvals.iter().filter(|(_, it)| unspent(it)).map(|(seq, _)| *seq);
        all.collect::<Vec<_>>().into_iter().try_for_each(|seq| self.lapse(seq, reason))
    }
}

/// The Principal approves or rejects an approval, or a result that waits to be verified.
#[derive(Debug)]
pub struct Decide {
    /// What is decided.
    pub id: Id,
    /// Whether it is approved.
    pub approve: bool,
    /// Why, in words that whoever asked is told.
    pub reason: Option<String>,
}

impl Command for Decide {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let id = &self.id;
        ensure!(*tx.by == Actor::Principal, Forbidden, "only the Principal approves or rejects");
        let reason = self.reason.as_deref().map(cut);
        if Serial::Result.revision(id.as_str()).is_some() {
            let finding = if self.approve { Finding::Met } else { Finding::NotMet };
            let check = |criterion: &String| CriterionCheck {
                criterion: criterion.clone(),
                finding,
                note: reason.clone(),
                verifier: None,
            };
            let checks =
                tx.order_with_result(id)?.document.success_criteria.iter().map(check).collect();
            return Verify { result: id.clone(), checks }.decide(tx);
        }
        let answerable = tx.data.escalations.contains_key(id.as_str())
            || Serial::Action.revision(id.as_str()).is_some();
        ensure!(!answerable, Invalid, "{id} takes an answer, not an approval");
        let subject = tx.approval(id.as_str())?.1.subject.clone();
        // Only the participant that asked is given the reason exactly.
        let reason = reason.map(|it| if subject.request().is_some() { it } else { remark(&it) });
        let (approval, approved) = (id.clone(), self.approve);
        tx.emit(ApprovalDecided { approval, approved, reason, repetition: None })?;
        match &*subject {
            Subject::Initiative { .. } if self.approve => tx.start_initiative(id),
            Subject::Project { project, change } if self.approve => {
                tx.set_project(project, change, false)
            }
            Subject::Initiative { .. } | Subject::Project { .. } => Ok(()),
            Subject::Grant { grant, .. } if !self.approve => {
                tx.revoke(&grant.authority_grant_id.clone().into(), "the Principal rejected it")
            }
            Subject::Action { .. } | Subject::Changes { .. } => Ok(()),
            Subject::Grant { .. } | Subject::File { .. } => Ok(()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalAsked {
    pub(crate) key: Fingerprint,
    pub(crate) subject: Arc<Subject>,
    pub(crate) reason: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) versions: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) held: Option<Arc<Held>>,
    /// For an action, the request in full, and any effects that are held.
    #[serde(skip)]
    pub(crate) whole: Option<Arc<RawValue>>,
}

/// How many questions one order can have open with the Principal.
pub(crate) const MAX_ASKS: u32 = 1_000;

impl Event for ApprovalAsked {
    const BY: Roles = Roles::PLANNERS.or(Roles::ATTEMPT);

    fn text(&self) -> &'static [&'static str] {
        match *self.subject {
            Subject::Action { .. } => &[PARAMS, "key", "reason", "versions"],
            Subject::Changes { .. } => {
                &[PARAMS, "key", "reason", "versions", "request_key", "digest"]
            }
            _ => &[],
        }
    }

    fn payload(&self) -> Option<&RawValue> {
        self.whole.as_deref()
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        state.ensure_in_force()?;
        match (&*self.subject, &self.held) {
            (Subject::Changes { request, effects, diff, .. }, Some(held)) => {
                let apart = effects.is_empty() && diff.is_empty();
                ensure!(apart, Invalid, "the effects belong in the record's payload");
                state.ensure_may_hold(held, request, stamp)?;
            }
            (Subject::Changes { .. }, None) | (_, Some(_)) => {
                return Err(refusal!(
                    Invalid,
                    "effects, and only effects, come from a held action"
                ));
            }
            (_, None) => {}
        }
        match &*self.subject {
            Subject::Action { order, .. } | Subject::Changes { order, .. } => {
                ensure!(
                    stamp.by.order() == Some(order),
                    Forbidden,
                    "an attempt asks only for itself"
                );
                let room = state.order(order)?.counts.asks < MAX_ASKS;
                ensure!(room, TooLarge, "{order} already has {MAX_ASKS} questions open");
            }
            Subject::Initiative { project, proposal } => {
                state.ensure_may_propose(project, proposal, stamp)?;
            }
            Subject::Project { project, change } => {
                state.ensure_may_request(project, change, stamp)?;
            }
            Subject::File { .. } => {
                let own = *stamp.by == Actor::Principal;
                ensure!(own, Forbidden, "only the Principal admits a run file");
            }
            Subject::Grant { grant, .. } => {
                let known = state.grant(&grant.authority_grant_id)?;
                let proposed = known.standing == Standing::Proposed && known.document() == &**grant;
                ensure!(
                    proposed && stamp.by.order().is_none(),
                    Forbidden,
                    "{} is not proposed",
                    known.id()
                );
            }
        }
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let mut expires_at = state.expiry_from(stamp.at);
        if let Subject::Initiative { project, proposal } = &*self.subject {
            // It permits no action by itself, and has to outlast a holiday.
            expires_at = expires_at.max(stamp.at.saturating_add(PATIENCE));
            state.file_initiative(project, proposal.clone(), stamp);
        }
        let held = self.held.as_ref().and_then(|it| state.action(it.action.as_str()).ok());
        if let Some((seq, order)) = held.map(|(seq, action)| (seq, action.order.clone())) {
            state.take_off_tape(&order, seq);
        }
        let approval = Approval {
            key: self.key,
            subject: self.subject,
            reason: self.reason,
            asked_by: state.name_of(stamp.by),
            expires_at,
            stage: Stage::Pending,
            term: state.term(),
            earlier: self.earlier.and_then(|it| Serial::Action.revision(it.as_str())),
            same: false,
            versions: self.versions,
            held: self.held,
        };
        state.index_approval(stamp.seq, None, &approval);
        state.data.asked.insert(self.key, stamp.seq);
        state.data.approvals.insert(stamp.seq, approval);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalDecided {
    approval: Id,
    approved: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repetition: Option<Repetition>,
}

impl Event for ApprovalDecided {
    const BY: Roles = Roles::PRINCIPAL;
    const TEXT: &'static [&'static str] = &["reason"];

    fn about(&self) -> Option<&str> {
        Some(self.approval.as_str())
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        state.ensure_in_force()?;
        let (id, (_, approval)) = (&self.approval, state.approval(self.approval.as_str())?);
        match &approval.stage {
            Stage::Pending if stamp.at < approval.expires_at => Ok(()),
            Stage::Pending => Err(refusal!(
                Ended,
                "{id} expired at {}; it has to be asked again",
                approval.expires_at
            )),
            Stage::Approved | Stage::Used => Err(refusal!(Ended, "{id} was already approved")),
            Stage::Rejected(_) => Err(refusal!(Ended, "{id} was already rejected")),
            Stage::Lapsed(reason) => Err(refusal!(Ended, "{id} is void, because {reason}")),
        }
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((seq, approval)) = state.approval(self.approval.as_str()) else { return };
        let (subject, expires_at) = (approval.subject.clone(), state.expiry_from(stamp.at));
        if let (Subject::Initiative { project, .. }, false) = (&*subject, self.approved) {
            let reason = self.reason.as_deref().unwrap_or_default();
            state.reject_initiative(project, seq, reason, stamp.at);
        }
        let stage = match &*subject {
            _ if !self.approved => Stage::Rejected(self.reason.unwrap_or_default().into()),
            Subject::Action { .. } | Subject::Initiative { .. } => Stage::Approved,
            Subject::Changes { .. } | Subject::File { .. } => Stage::Approved,
            Subject::Project { .. } => Stage::Used,
            Subject::Grant { grant, .. } => {
                if let Some(grant) = state.data.grants.get_mut(&grant.authority_grant_id)
                    && grant.standing == Standing::Proposed
                {
                    grant.standing = Standing::Live;
                    let seq = grant.seq;
                    state.unblock_dependents(seq);
                }
                Stage::Used
            }
        };
        if let (Subject::Action { order, request }, Some(Repetition::AllNew)) =
            (&*subject, self.repetition)
        {
            // To call an order's edits new says nothing of its payments.
            state.update_order(order, |order| match request.is_outward() {
                true => order.past.all_new = stamp.seq,
                false => order.past.all_new_edits = stamp.seq,
            });
        }
        state.update_approval(seq, |approval| {
            (approval.stage, approval.expires_at) = (stage, expires_at);
            approval.same = self.repetition == Some(Repetition::Same);
        });
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalLapsed {
    approval: Id,
    reason: Arc<str>,
}

impl Event for ApprovalLapsed {
    const BY: Roles = Roles::KERNEL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        ensure!(
            state.approval(self.approval.as_str())?.1.is_open(),
            Ended,
            "{} is not open",
            self.approval
        );
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        if let Some(seq) = Serial::Approval.revision(self.approval.as_str()) {
            state.update_approval(seq, |approval| approval.stage = Stage::Lapsed(self.reason));
        }
    }
}
