//! An attempt asks to act, and gets a permit, a denial, a recorded outcome or a wait.

use std::borrow::Cow;
use std::sync::Arc;

use super::action::Place;
use super::approve::{Approved, Inspected};
use super::call::{Call, Whole, touched};
use super::effect::EarlierRun;
use super::effect::{AfterHold, EffectRules};
use super::judge::Judgement;
use super::permit::{ActionDenied, ActionPermitted};
use super::recall::{ActionAwaited, ActionReplayed};
use super::repeat::Twin;
use super::request::{Repeat, Request, Resolution};
use super::seen::Versions;
use super::settle::{ActionSettled, Outcome};
use crate::artifacts::{Id, ResourceCard};
use crate::debug::debug;
use crate::engine::command::{Command, Tx};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::{MAX_NESTING, cut, is_too_deep, payload, remark};
use crate::engine::work::Order;
use crate::error::Refusal;
use crate::policy::{Authority, Params, only_reads};

/// An attempt fails once it has been denied this many times.
const MAX_DENIALS: u32 = 1_000;

/// An attempt asks to carry out a request.
#[derive(Clone)]
pub struct Ask {
    pub(super) prepared: Arc<Prepared>,
    /// Whether the caller has just done what it can to probe the resource.
    pub probed: bool,
    /// The approval that an earlier ruling on this request told the caller to wait for.
    pub awaited: Option<Id>,
    /// Which time the attempt makes this request, from a driver that knows what its caller heard.
    pub(crate) nth: Option<u32>,
    /// Whether the store has failed the attempt, so that an answer on record may not have reached it.
    pub(crate) after_outage: bool,
    /// For a write, a hash of its file and of what it adds to the text that the attempt has read.
    pub(crate) adds: Option<Fingerprint>,
    pub(crate) inspected: Option<Arc<Inspected>>,
    /// Which of its order's checks it is, if the host asks for one.
    pub(crate) check: Option<u32>,
    /// Whether it is only to be approved now, if it needs that, and carried out later.
    pub(crate) approval_only: bool,
    /// The action that first started it, if it is a service that the host starts again.
    pub(crate) restarts: Option<u64>,
}

debug!(Ask: probed, awaited);

pub(super) struct Prepared {
    pub(super) request: Arc<Request>,
    pub(super) resolution: Resolution,
    unresolved: Option<String>,
    /// The hash of the request, if it changes something.
    pub(super) identity: Option<Fingerprint>,
    key: Option<Fingerprint>,
    pub(super) call: Arc<Call>,
    own_tool: bool,
}

impl Ask {
    /// Hashes a request, which is best done before the state is locked. `resolution` is what it
    /// would really touch, or why that cannot be told. `own_tool` says that the caller carries it
    /// out itself, so that the record has only the caller's word for the outcome.
    pub fn new(
        request: Arc<Request>,
        resolution: Result<Resolution, String>,
        own_tool: bool,
    ) -> Self {
        let (resolution, unresolved) = match resolution {
            Ok(resolution) => (resolution, None),
            Err(reason) => (Resolution::literal(&request), Some(reason)),
        };
        let mut params =
            request.params.values().chain(resolution.params.iter().flat_map(|it| it.values()));
        let too_deep = || format!("a parameter nests more than {MAX_NESTING} levels deep");
        let key = request.key.as_ref().or(resolution.key.as_ref());
        let blank = || key.filter(|it| it.trim().is_empty()).map(|_| "its key is empty".to_owned());
        let unresolved =
            unresolved.or_else(|| params.any(is_too_deep).then(too_deep)).or_else(blank);
        let identity = (resolution.repeat != Repeat::ReadOnly).then(|| request.fingerprint());
        let call = Arc::new(Call::record(&request, &resolution));
        // What a local command finds depends on the files, so no earlier run can answer for it.
        let key = key.filter(|_| !(call.is_command() && call.local));
        let key = identity.and(key).map(|key| super::key::scoped(key, &call));
        let prepared = Prepared { request, resolution, unresolved, identity, key, call, own_tool };
        let prepared = Arc::new(prepared);
        Self {
            prepared,
            probed: false,
            awaited: None,
            nth: None,
            after_outage: false,
            adds: None,
            inspected: None,
            check: None,
            approval_only: false,
            restarts: None,
        }
    }

    /// The same with the versions of what it depends on, after a [`Ruling::Inspect`].
    #[must_use]
    pub fn with_versions(self, versions: Versions) -> Self {
        Self { inspected: Some(Arc::new(Inspected { versions, changed: Vec::new() })), ..self }
    }

    /// The request.
    pub fn request(&self) -> &Request {
        &self.prepared.request
    }

    /// What it would really touch.
    pub fn resolution(&self) -> &Resolution {
        &self.prepared.resolution
    }

    /// The parameters that rules see.
    pub(crate) fn params(&self) -> &Params {
        self.resolution().params.as_ref().unwrap_or(&self.request().params)
    }

    /// Whether the host makes the request itself, so that it is on no tape and repeats nothing.
    pub(crate) fn is_by_host(&self) -> bool {
        self.check.is_some() || self.restarts.is_some()
    }

    /// Stands for the request, if it changes something.
    pub(crate) fn identity(&self) -> Option<Fingerprint> {
        self.prepared.identity
    }

    pub(super) fn whole<'a>(&'a self, versions: Cow<'a, Versions>) -> Whole<'a> {
        let (request, resolution) =
            (Cow::Borrowed(self.request()), Cow::Borrowed(self.resolution()));
        Whole { request, resolution, versions }
    }

    /// A framework's id counts only for an outward effect: a command has to run again to be true.
    fn call_id(&self, order: &Order) -> Option<Fingerprint> {
        let Prepared { request, identity, call, .. } = &*self.prepared;
        let id = request.call_id.as_ref().filter(|_| call.is_outward() && !call.is_command())?;
        Some(Fingerprint::of(&("call", order.id(), id, identity)))
    }
}

/// The engine's answer to an [`Ask`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Ruling {
    /// The action may be carried out, once its record is durable.
    Permitted(Permitted),
    /// This action already did it. Its [output](super::recorded_output) is in the record with this
    /// revision.
    Replayed(Id, u64),
    /// No, for this reason.
    Denied(String),
    /// No: this action used the key for another request. Its outcome is in the record with this
    /// revision.
    KeyTaken(Id, u64),
    /// The Principal has to approve this approval, or say what became of this action. Ask again
    /// when the order changes.
    Pending(Id),
    /// It may repeat this action, which is still under way. Ask again when the log has grown.
    Busy(Id),
    /// The attempt waits to get its slot back. Ask again when the order changes.
    Queued,
    /// Probe this resource, record what was found, and ask again.
    Probe(Arc<ResourceCard>),
    /// Ask again [with the versions](Ask::with_versions) of what the request depends on. If it has
    /// been approved, this is the approval.
    Inspect(Option<Id>),
    /// A check of this order would be permitted. Only the host asks that ahead of time.
    Ready(Id),
}

/// The terms of a permitted action.
#[non_exhaustive]
#[derive(Debug)]
pub struct Permitted {
    /// The action's id, which is evidence once the action is settled as done.
    pub id: Id,
    /// The same for every attempt at this effect, and for no other effect.
    pub idempotency_key: Option<String>,
    /// The live chain, by which a runner filters a listing.
    pub authority: Authority,
    /// The cards of the resources that it touches.
    pub cards: Vec<Arc<ResourceCard>>,
    /// The versions that it should find, or `None` if its order can change nothing.
    pub(crate) expected: Option<Versions>,
    /// Whether an earlier try at it may have succeeded.
    pub(crate) unsure: bool,
    /// Whether it is a command that a later attempt may run again without undoing it.
    pub(crate) may_rerun: bool,
    /// Whether it may have to be undone.
    pub(crate) undoable: bool,
    /// Whether a later attempt may have to undo it, so that a crash must not lose what is kept.
    pub(crate) undone_on_restart: bool,
    pub(crate) effect_rules: Box<EffectRules>,
    /// The approval of effects that it takes up.
    pub(crate) hold: Option<Id>,
    /// Stands for its order or project in this log.
    pub(crate) scope: Fingerprint,
}

/// How a request comes to be answered with an earlier action.
#[derive(Default)]
pub(super) struct Recall {
    resent: bool,
    key: Option<Fingerprint>,
    approval: Option<Id>,
}

/// What lies behind a denial, where the state has to know that.
#[derive(Default)]
pub(super) struct Cause<'a> {
    /// The resource that somebody else has changed.
    pub(super) conflict: Option<&'a str>,
    /// The approval of effects that the Principal rejected.
    pub(super) rejected: Option<Id>,
}

impl Command for Ask {
    type Reply = Ruling;

    fn decide(&self, tx: &mut Tx) -> Result<Ruling, Refusal> {
        let Prepared { request, resolution, unresolved, identity, key, call, .. } = &*self.prepared;
        if identity.is_some() {
            // A driver replays the tape before it asks, so this one has not.
            tx.end_replay(tx.by, false)?;
        }
        let (order, _) = tx.attempt(tx.by)?;
        let place = identity.map(|identity| match self.nth {
            Some(nth) => tx.place(order, identity, nth),
            None => tx.next_place(order, identity),
        });
        let tried = place.as_ref().and_then(|place| place.tried).filter(|_| !self.is_by_host());
        if let Some(seq) = tried {
            // Whoever held a permit would hold its number too, and settles it before letting go.
            if tx.data.unsettled.contains_key(&(order.seq, seq)) {
                let outcome = Outcome::failed("its permit never reached the attempt");
                tx.follow(ActionSettled::new(Serial::Action.id(seq)?, outcome))?;
            } else if tx.data.actions.get(&seq).is_some_and(|action| action.stands()) {
                return self.answer_with(tx, seq, Recall { resent: true, ..Recall::default() });
            }
        }
        if let Some(reason) = unresolved {
            return self.deny(tx, reason, None);
        }

        let (order, _) = tx.attempt(tx.by)?;
        let params = self.params();
        let judge = |order: &Order| {
            let touches = touched(&resolution.touches);
            tx.judge(order, &request.action, touches, params, resolution.repeat, tx.at)
        };
        let judgement = match self.check {
            Some(_) => tx.judge_order_check(order, judge, tx.at),
            None => judge(order),
        };
        let mut judgement = match judgement {
            Ok(judgement) => judgement,
            Err(denial) => return self.deny(tx, &denial.message, None),
        };

        // Only a caller who may make the request learns what came of an earlier one.
        let used = key.filter(|_| self.restarts.is_none());
        let used = used.and_then(|key| tx.key_use(&key, order, tx.at));
        let disputed =
            used.filter(|it| Some(it.identity) == *identity && tx.is_disputed(it, order));
        let disputed =
            disputed.map(|it| Twin { action: it.action, answers: false, newest: it.action });
        if let Some(used) = used.filter(|_| disputed.is_none()).cloned() {
            return match used.done {
                Some((settled, _)) if Some(used.identity) == *identity => {
                    self.recall(tx, used.action, settled, Recall { key: *key, ..Recall::default() })
                }
                Some((settled, _)) => {
                    let action: Id = Serial::Action.id(used.action)?;
                    match self.deny(
                        tx,
                        &format!("{action} used its key for another request"),
                        None,
                    )? {
                        Ruling::Denied(_) => Ok(Ruling::KeyTaken(action, settled)),
                        queued => Ok(queued),
                    }
                }
                None => self.answer_with(tx, used.action, Recall::default()),
            };
        }
        let retried = self.call_id(order).and_then(|hash| tx.data.effects.get(&(hash, 0)).copied());
        if let Some(seq) =
            retried.filter(|seq| tx.data.actions.get(seq).is_some_and(|it| it.stands()))
        {
            return self.answer_with(tx, seq, Recall::default());
        }
        let unkeyed = identity.filter(|_| key.is_none() && !self.is_by_host());
        // The caller asks again for the same time, so the store kept the answer from it.
        let unheard = unkeyed.zip(self.nth).filter(|_| self.after_outage && !request.again);
        if let Some(seq) = unheard.and_then(|(it, nth)| tx.recalled_effect(order, it, nth)) {
            return self.answer_with(tx, seq, Recall { resent: true, ..Recall::default() });
        }
        let twin = unkeyed.and_then(|identity| tx.twin(order, call, identity, request.again));
        let missed = || unkeyed.filter(|_| self.after_outage).and_then(|_| tx.missed(order, call));
        let twin = disputed.or(twin).or_else(missed);
        if let Some(Twin { action, answers, .. }) = twin
            && (answers || !tx.data.actions.get(&action).is_some_and(|it| it.is_done()))
        {
            return self.answer_with(tx, action, Recall::default());
        }

        let edit = unkeyed.filter(|_| !request.again);
        let edit = edit.and_then(|identity| tx.earlier_edit(order, call, identity, self.adds));
        // A local command gets no earlier outcome, so all there is to ask is whether to run it. An
        // atomic one is asked about later, if its effects give cause.
        let earlier_run = edit
            .filter(|_| call.is_command() && call.atomic)
            .map(|(twin, after_new_work)| EarlierRun { action: twin.action, after_new_work });
        let edit = edit.filter(|(_, has_reason)| !has_reason).map(|(twin, _)| twin);
        if let Some(Twin { action, .. }) = edit.filter(|_| call.is_command() && !call.atomic) {
            judgement.confirm = true;
            judgement.reason = format!(
                "{} added to a file before a break, and this may add the same again; {}",
                Serial::Action.text(action),
                judgement.reason
            );
        }
        let twin = twin.or(edit.filter(|_| !call.is_command()));

        let hold = match self.after_hold(tx, twin.map(|twin| twin.newest))? {
            AfterHold::Ruled(ruling) => return Ok(ruling),
            AfterHold::Approved(approval) => Some(approval),
            AfterHold::None => None,
        };
        // The approval of its effects stands for any that the request itself needed.
        let (twin, (order, _)) = (twin.filter(|_| hold.is_none()), tx.attempt(tx.by)?);

        // The Principal may find it the same as its twin, and then there is nothing to pay.
        let affordable = tx.ensure_can_pay(order, &judgement.charges, hold.is_some());
        match (&affordable, &judgement.doubted) {
            (Err(denial), _) if twin.is_none() => return self.deny(tx, &denial.message, None),
            (_, Some((card, _))) if !self.probed => return Ok(Ruling::Probe(card.clone())),
            (_, Some((card, true))) => {
                return self.deny(tx, &format!("{} is unavailable", card.resource_id), None);
            }
            (_, Some((_, false)) | None) => {}
        }
        let unsure = place.as_ref().is_some_and(|place| place.unsure);
        let approved = match hold {
            Some(_) => Approved::By(hold),
            None => self.approved(tx, &judgement, twin, unsure)?,
        };
        let approval = match approved {
            Approved::Not(ruling) => return Ok(ruling),
            Approved::AsSame(approval, action) => {
                let id: Id = Serial::Action.id(action)?;
                // A write whose outcome was never found out now has one.
                if tx.action(id.as_str())?.1.is_left_unknown() {
                    tx.follow(ActionSettled::assumed(id))?;
                }
                let approval = Some(approval);
                return self.answer_with(tx, action, Recall { approval, ..Recall::default() });
            }
            Approved::By(approval) => approval,
        };
        match affordable {
            Ok(()) if self.approval_only => {
                Ok(Ruling::Ready(tx.attempt(tx.by)?.0.id().clone().into()))
            }
            Ok(()) => tx.with_slot(|tx| {
                let mut terms = self.permit(tx, judgement, place, twin, approval)?;
                terms.effect_rules.earlier_run = earlier_run;
                Ok(Ruling::Permitted(terms))
            }),
            Err(denial) => self.deny(tx, &denial.message, None),
        }
    }
}

impl Ask {
    fn permit(
        &self,
        tx: &mut Tx,
        judgement: Judgement,
        place: Option<Place>,
        twin: Option<Twin>,
        approval: Option<Id>,
    ) -> Result<Permitted, Refusal> {
        let Prepared { identity, key, call, own_tool, .. } = &*self.prepared;
        let (order, run) = tx.attempt(tx.by)?;
        let chain = tx.authority(order.grant.as_ref())?;
        let authority = tx.bounded(&chain, judgement.cards.first())?;
        // Reads and writes of files propose nothing as a rule, so they are spared the copy.
        let is_plain = only_reads(&call.action) || self.is_file_change();
        let effect_rules = match is_plain && !call.atomic {
            true => EffectRules::of(authority.clone()),
            false => tx.effect_rules(order, call.touched().map(|(_, resource, _)| resource))?,
        };
        let is_hold = |id: &Id| tx.approval(id.as_str()).is_ok_and(|(_, it)| it.held.is_some());
        let (hold, scope) = (approval.clone().filter(is_hold), tx.order_scope(order));
        let mut expected = (!run.claims.is_empty()).then(|| tx.expected_by(order, call));
        if let Some(inspected) = self.inspected.as_ref().filter(|_| self.is_file_change()) {
            // What the order read comes first: it may be older than what the Principal saw.
            let read = expected.take().unwrap_or_default();
            expected = Some(inspected.versions.clone().into_iter().chain(read).collect());
        }
        let is_edit = call.local && self.check.is_none();
        let undoable = identity.is_some() && (call.local || call.atomic || call.is_command());
        let undone_on_restart = is_edit && tx.undoes_changes(order);
        let may_rerun = is_edit
            && call.is_command()
            && !(call.atomic || undone_on_restart)
            && order.past.tape != 0;
        let same = |it: &u64| tx.data.actions.get(it).is_some_and(|it| it.identity() == *identity);
        let repeats = twin.map(|twin| twin.action).filter(same);
        let effect = match self.restarts {
            Some(_) => Some((Fingerprint::of(&("restart", tx.next_seq())), 0)),
            None => place.as_ref().map(|place| place.effect),
        };
        let key = &key.filter(|_| self.restarts.is_none());
        let whole = (!call.altered.is_empty()).then(|| payload(&self.whole(Cow::default())));
        let seq = tx.emit(ActionPermitted {
            request: call.clone(),
            basis: remark(&judgement.reason).into(),
            approval,
            charges: judgement.charges,
            effect,
            call: identity.filter(|_| key.is_none()),
            keyed_call: key.and(*identity),
            key: *key,
            call_id: self.call_id(order),
            adds: self.adds.filter(|_| is_edit),
            check: self.check,
            own_tool: *own_tool,
            repeats: repeats.map(|seq| Serial::Action.id(seq)).transpose()?,
            restarts: self.restarts.map(|seq| Serial::Action.id(seq)).transpose()?,
            whole: whole.flatten(),
            judged: true,
        })?;
        self.drop_awaited(tx)?;
        Ok(Permitted {
            id: Serial::Action.id(seq)?,
            idempotency_key: key.map(|key| (key, 0)).or(effect).map(|it| tx.key_for(&it)),
            authority,
            cards: judgement.cards,
            expected,
            unsure: place.is_some_and(|place| place.unsure),
            may_rerun,
            undoable,
            undone_on_restart,
            effect_rules: effect_rules.into(),
            hold,
            scope,
        })
    }

    /// Gives the outcome of an action that stands, or waits until it has one.
    fn answer_with(&self, tx: &mut Tx, seq: u64, how: Recall) -> Result<Ruling, Refusal> {
        let id: Id = Serial::Action.id(seq)?;
        let ((_, action), (order, _)) = (tx.action(id.as_str())?, tx.attempt(tx.by)?);
        if action.is_done() {
            return self.recall(tx, seq, action.settled, how);
        }
        if action.outcome.is_none() {
            return Ok(Ruling::Busy(id));
        }
        if !tx.data.asks.contains_key(&(order.seq, seq)) {
            tx.emit(ActionAwaited { action: id.clone() })?;
        }
        Ok(Ruling::Pending(id))
    }

    fn recall(&self, tx: &mut Tx, seq: u64, settled: u64, how: Recall) -> Result<Ruling, Refusal> {
        let (action, Recall { resent, key, approval }) = (Serial::Action.id::<Id>(seq)?, how);
        let own = tx.data.actions.get(&seq).is_some_and(|it| Some(&it.order) == tx.by.order());
        let (call, request) = (self.identity(), (!own).then(|| self.prepared.call.clone()));
        tx.with_slot(|tx| {
            let recalled = action.clone();
            tx.emit(ActionReplayed {
                action: recalled,
                call,
                request,
                settled,
                resent,
                key,
                approval,
            })?;
            self.drop_awaited(tx)?;
            Ok(Ruling::Replayed(action, settled))
        })
    }

    pub(super) fn deny(
        &self,
        tx: &mut Tx,
        reason: &str,
        conflict: Option<&str>,
    ) -> Result<Ruling, Refusal> {
        self.deny_with(tx, reason, Cause { conflict, rejected: None })
    }

    pub(super) fn deny_with(
        &self,
        tx: &mut Tx,
        reason: &str,
        cause: Cause,
    ) -> Result<Ruling, Refusal> {
        if self.approval_only {
            return Ok(Ruling::Denied(reason.to_owned()));
        }
        tx.with_slot(|tx| {
            self.drop_awaited(tx)?;
            self.record_denial(tx, reason, cause).map(Ruling::Denied)
        })
    }

    /// Records a denial, and returns its reason as it is recorded.
    pub(super) fn record_denial(
        &self,
        tx: &mut Tx,
        reason: &str,
        Cause { conflict, rejected }: Cause,
    ) -> Result<String, Refusal> {
        let (reason, request) = (cut(reason), self.prepared.call.bounded());
        let conflict = conflict.map(|resource| remark(resource).into());
        tx.emit(ActionDenied { request, reason: reason.clone(), conflict, rejected })?;
        let (order, run) = tx.attempt(tx.by)?;
        if run.denials >= MAX_DENIALS {
            tx.fail_attempt(&order.id().clone(), &format!("it was denied {MAX_DENIALS} times"))?;
        }
        Ok(reason)
    }
}

impl Tx<'_> {
    /// An attempt goes on after a final ruling, so it gets one only while it holds its slot.
    fn with_slot(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<Ruling, Refusal>,
    ) -> Result<Ruling, Refusal> {
        if self.regain_slot()? { rule(self) } else { Ok(Ruling::Queued) }
    }
}
