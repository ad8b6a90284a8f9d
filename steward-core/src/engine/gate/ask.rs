//! An attempt asks to act, and gets a permit, a denial, a recorded outcome or a wait.

use std::sync::Arc;

use serde_json::Value;

use super::call::{Call, Canonical, Repeat, Request, Resolution, touched};
use super::permit::{ActionDenied, ActionPermitted, ActionReplayed};
use super::settle::{ActionSettled, Outcome};
use crate::artifacts::{Id, ResourceCard};
use crate::debug::debug;
use crate::engine::State;
use crate::engine::approval::{Stage, Subject};
use crate::engine::command::{Command, Tx};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::{MAX_NESTING, is_too_deep, remark};
use crate::engine::work::{Order, Run};
use crate::error::Refusal;
use crate::policy::Authority;

/// The longest parameter that a permit or a denial records whole, in bytes.
pub(crate) const RECORDED: usize = 1 << 10;
/// An attempt fails once it has been denied this many times.
const MAX_DENIALS: u32 = 1_000;

/// An attempt asks to carry out a request.
#[derive(Clone)]
pub struct Ask {
    prepared: Arc<Prepared>,
    /// Whether the caller has just done what it can to probe the resource.
    pub probed: bool,
    /// The approval that an earlier ruling on this request told the caller to wait for.
    pub awaited: Option<Id>,
    /// Which time the attempt makes this request, from a driver that knows what its caller heard.
    pub(crate) nth: Option<u32>,
}

debug!(Ask: probed, awaited);

struct Prepared {
    request: Arc<Request>,
    resolution: Resolution,
    unresolved: Option<String>,
    hash: Option<Fingerprint>,
    call: Arc<Call>,
    own_tool: bool,
}

impl Ask {
    /// Hashes and masks a request, which is best done before the state is locked. `resolution` is
    /// what it would really touch, or why that cannot be told. `own_tool` says that the caller
    /// carries it out itself, so that the record has only the caller's word for the outcome.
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
        let unresolved = unresolved.or_else(|| params.any(is_too_deep).then(too_deep));
        let hash = (resolution.repeat != Repeat::ReadOnly).then(|| request.fingerprint());
        let call = Arc::new(Call::record(&request, &resolution, RECORDED));
        let prepared = Arc::new(Prepared { request, resolution, unresolved, hash, call, own_tool });
        Self { prepared, probed: false, awaited: None, nth: None }
    }

    /// The request.
    pub fn request(&self) -> &Request {
        &self.prepared.request
    }

    /// What it would really touch.
    pub fn resolution(&self) -> &Resolution {
        &self.prepared.resolution
    }

    /// Stands for the request, if it changes something.
    pub(crate) fn effect_hash(&self) -> Option<Fingerprint> {
        self.prepared.hash
    }

    /// Stands for exactly this request by this order, with exactly these consequences.
    fn approval_key(&self, order: &Order) -> Fingerprint {
        let Prepared { request, resolution, hash, .. } = &*self.prepared;
        let mut params = Canonical::default();
        resolution.params.iter().for_each(|resolved| params.object(resolved));
        let hash = hash.unwrap_or_else(|| request.fingerprint());
        Fingerprint::of(&(
            order.id(),
            order.counts.revision,
            hash,
            &resolution.touches,
            params.finish(),
        ))
    }
}

/// The engine's answer to an [`Ask`].
#[derive(Debug)]
pub enum Ruling {
    /// The action may be carried out, once its record is durable.
    Permitted(Permitted),
    /// An earlier attempt already did this. Here are its id and recorded output.
    Replayed(Id, Arc<Value>),
    /// No, for this reason.
    Denied(String),
    /// The Principal has to approve this approval, or say what became of this action. Ask again
    /// when the order changes.
    Pending(Id),
    /// The attempt waits to get its slot back. Ask again when the order changes.
    Queued,
    /// Probe this resource, record what was found, and ask again.
    Probe(Arc<ResourceCard>),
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
}

impl State {
    pub(crate) fn idempotency_key(&self, effect: &(Fingerprint, u32)) -> String {
        format!("{:.32}", Fingerprint::of(&(self.data.meta.origin, effect)))
    }

    /// The action by which an order did the same before its result was sent back. A revision may
    /// mean to do it again, as with running tests, so it is not answered from the record.
    fn done_in_earlier_revision(&self, order: &Order, hash: Fingerprint, nth: u32) -> Option<Id> {
        (0..order.counts.revision).rev().find_map(|revision| {
            let key = Fingerprint::of(&(order.id(), revision, hash));
            let id: Id = Serial::Action.id(*self.data.effects.get(&(key, nth))?).ok()?;
            self.successful_action(id.as_str()).map(|_| id.clone())
        })
    }

    /// Which time this attempt is making a request, and what an earlier one did that time. A try
    /// that failed or whose outcome is unknown does not count, so trying again is the same effect.
    fn next_effect(&self, key: Fingerprint, run: &Run) -> (u32, Option<u64>) {
        let from = self.data.repeats.get(&key).filter(|(attempt, _)| *attempt == run.number);
        let mut nth = from.map_or(0, |(_, nth)| *nth);
        loop {
            let earlier = self.data.effects.get(&(key, nth)).copied();
            let action = earlier.and_then(|seq| self.data.actions.get(&seq));
            let taken = action.is_some_and(|action| {
                action.attempt == run.number
                    && matches!(action.outcome, None | Some(Outcome::Done(_)))
            });
            if !taken {
                return (nth, earlier);
            }
            nth += 1;
        }
    }
}

impl Command for Ask {
    type Reply = Ruling;

    fn decide(&self, tx: &mut Tx) -> Result<Ruling, Refusal> {
        let Prepared { request, resolution, unresolved, hash, call, own_tool } = &*self.prepared;
        let (order, run) = tx.attempt(tx.by)?;
        let id = order.id().clone();

        let key = hash.map(|hash| Fingerprint::of(&(&id, order.counts.revision, hash)));
        let (nth, earlier) = key.map_or((0, None), |key| match self.nth {
            Some(nth) => (nth, tx.data.effects.get(&(key, nth)).copied()),
            None => tx.next_effect(key, run),
        });
        // Whoever held a permit would hold its number too, and settles it before letting go.
        if let Some(lost) = earlier.filter(|seq| tx.data.unsettled.contains_key(&(order.seq, *seq)))
        {
            let outcome = Outcome::failed("its permit never reached the attempt");
            tx.follow(ActionSettled { action: Serial::Action.id(lost)?, outcome })?;
        }
        let order = tx.order(&id)?;
        match earlier.and_then(|seq| Some((seq, tx.data.actions.get(&seq)?.outcome.clone()?))) {
            Some((seq, Outcome::Done(output))) => {
                let action: Id = Serial::Action.id(seq)?;
                return tx.with_slot(|tx| {
                    tx.emit(ActionReplayed { action: action.clone() })?;
                    Ok(Ruling::Replayed(action, output))
                });
            }
            Some((seq, _)) if tx.data.unknown.contains_key(&seq) => {
                return Ok(Ruling::Pending(Serial::Action.id(seq)?));
            }
            Some(_) | None => {}
        }

        if let Some(reason) = unresolved {
            return self.deny(tx, reason);
        }
        let params = resolution.params.as_ref().unwrap_or(&request.params);
        let (asked, touches) = (&request.action, touched(&resolution.touches));
        let judgement = match tx.judge(order, asked, touches, params, resolution.repeat, tx.at) {
            Ok(judgement) => judgement,
            Err(denial) => return self.deny(tx, &denial.message),
        };
        match &judgement.doubted {
            Some((card, _)) if !self.probed => return Ok(Ruling::Probe(card.clone())),
            Some((card, true)) => {
                return self.deny(tx, &format!("{} is unavailable", card.resource_id));
            }
            Some((_, false)) | None => {}
        }

        let mut approval = None;
        if judgement.confirm {
            let key = self.approval_key(order);
            match tx.approval_for(&key) {
                Some((seq, it)) if it.is(&Stage::Approved, tx.at) => {
                    approval = Some(Serial::Approval.id(seq)?)
                }
                _ => return self.seek_approval(tx, key, &judgement.reason),
            }
        }
        let repeats = hash.filter(|_| resolution.repeat == Repeat::Unsafe);
        let repeats = repeats.and_then(|hash| tx.done_in_earlier_revision(order, hash, nth));
        let authority = tx.authority(order.grant.as_ref())?.authority.clone();
        let authority = tx.bounded(authority, judgement.cards.first())?;
        tx.with_slot(|tx| {
            let effect = key.map(|key| (key, nth));
            let seq = tx.emit(ActionPermitted {
                request: call.clone(),
                basis: remark(&judgement.reason).into(),
                approval,
                charges: judgement.charges,
                effect,
                repeats,
                own_tool: *own_tool,
                judged: true,
            })?;
            self.drop_awaited(tx)?;
            Ok(Ruling::Permitted(Permitted {
                id: Serial::Action.id(seq)?,
                idempotency_key: effect.map(|effect| tx.idempotency_key(&effect)),
                authority,
                cards: judgement.cards,
            }))
        })
    }
}

impl Ask {
    fn seek_approval(
        &self,
        tx: &mut Tx,
        key: Fingerprint,
        reason: &str,
    ) -> Result<Ruling, Refusal> {
        if let Some((seq, known)) = tx.approval_for(&key) {
            let id: Id = Serial::Approval.id(seq)?;
            let awaited = self.awaited.as_ref() == Some(&id);
            match known.stage.clone() {
                Stage::Pending if tx.at < known.expires_at => return Ok(Ruling::Pending(id)),
                // A rejection stands for as long as the order and the request are the same, so
                // neither a restart nor persistence asks the Principal twice.
                Stage::Rejected(why) if why.is_empty() => {
                    return self.deny(tx, &format!("the Principal rejected {id}"));
                }
                Stage::Rejected(why) => {
                    return self.deny(tx, &format!("the Principal rejected {id}: {why}"));
                }
                Stage::Lapsed(why) if awaited => {
                    return self.deny(tx, &format!("{id} is void, because {why}"));
                }
                Stage::Pending | Stage::Approved => {
                    tx.lapse(seq, "it expired")?;
                    return self.seek_approval(tx, key, reason);
                }
                Stage::Used | Stage::Lapsed(_) => {}
            }
        }
        let Prepared { request, resolution, .. } = &*self.prepared;
        let shown = Call::record(request, resolution, usize::MAX);
        self.drop_awaited(tx)?;
        let order = tx.attempt(tx.by)?.0.id().clone();
        // The Principal approves only what can be shown in full.
        match tx.ask(key, Subject::Action { order, request: Arc::new(shown) }, reason) {
            Ok(seq) => Ok(Ruling::Pending(Serial::Approval.id(seq)?)),
            Err(refusal) => self.deny(tx, &format!("it needs approval, but {refusal}")),
        }
    }

    /// Takes back an approval that the request has outlived, so that it cannot serve another.
    fn drop_awaited(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let awaited = self.awaited.as_ref().and_then(|id| tx.approval(id.as_str()).ok());
        match awaited.filter(|(_, it)| it.order() == tx.by.order()) {
            Some((seq, _)) => tx.lapse(seq, "its request changed or no longer needs it"),
            None => Ok(()),
        }
    }

    fn deny(&self, tx: &mut Tx, reason: &str) -> Result<Ruling, Refusal> {
        tx.with_slot(|tx| {
            let reason = remark(reason);
            self.drop_awaited(tx)?;
            let request = Call { touches: Vec::new(), ..Call::clone(&self.prepared.call) };
            tx.emit(ActionDenied { request, reason: reason.clone() })?;
            let (order, run) = tx.attempt(tx.by)?;
            if run.denials >= MAX_DENIALS {
                tx.fail_attempt(
                    &order.id().clone(),
                    &format!("it was denied {MAX_DENIALS} times"),
                )?;
            }
            Ok(Ruling::Denied(reason))
        })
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
