//! The records of the gate's permits and denials.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::action::{Action, Change, Occurrence};
use super::call::{Call, Whole};
use super::repeat::Holder;
use super::request::is_background;
use crate::artifacts::{Budget, Id};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::approval::{Approval, Stage};
use crate::engine::budget::CALLS;
use crate::engine::content::{ERASED, PARAMS};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::note::NoteKind;
use crate::engine::resume::Taped;
use crate::engine::text::{is_default, remark};
use crate::engine::work::{Order, Pace};
use crate::error::{Refusal, ensure, refusal};

#[derive(Serialize, Deserialize)]
pub(crate) struct ActionPermitted {
    pub(crate) request: Arc<Call>,
    pub(crate) basis: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Id>,
    #[serde(default, skip_serializing_if = "Budget::is_empty")]
    pub(crate) charges: Budget,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<Occurrence>,
    /// For an effect without a key, the hash of its request. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<Fingerprint>,
    /// The same for an effect with a key. It is no content, since a key outlasts an erasure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) keyed_call: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<Fingerprint>,
    /// A hash of the order, the request and its framework's id for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call_id: Option<Fingerprint>,
    /// For a local write, a hash of its file and of the text that it adds there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) adds: Option<Fingerprint>,
    /// Which of its order's checks it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) check: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) own_tool: bool,
    /// An action that had the very same effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Id>,
    /// The action that started the same service, in an attempt which this one has replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) restarts: Option<Id>,
    /// The request in full, if `request` leaves anything out.
    #[serde(skip)]
    pub(super) whole: Option<Arc<RawValue>>,
    /// Whether the command that emits it has just judged the request itself. No record says so.
    #[serde(skip)]
    pub(super) judged: bool,
}

impl ActionPermitted {
    fn identity(&self) -> Option<Fingerprint> {
        self.call.or(self.keyed_call)
    }

    fn approved<'a>(
        &self,
        state: &'a State,
        order: &Order,
        stamp: &Stamp,
    ) -> Result<Option<&'a Approval>, Refusal> {
        let Some(id) = &self.approval else { return Ok(None) };
        let (call, (_, approval)) = (&self.request, state.approval(id.as_str())?);
        let asked = approval.subject.request();
        let fits = asked.is_some_and(|(of, request)| of == order.id() && call.agrees_with(request));
        let open = approval.term == state.term() && approval.is(&Stage::Approved, stamp.at);
        ensure!(fits && open && !approval.same, Forbidden, "{id} does not approve {call}");
        Ok(Some(approval))
    }

    /// Whether it takes up an approval of effects.
    fn follows_hold(&self, state: &State) -> bool {
        let approval = self.approval.as_ref().and_then(|id| state.approval(id.as_str()).ok());
        approval.is_some_and(|(_, approval)| approval.held.is_some())
    }

    fn ensure_restarts_service(&self, state: &State, order: &Order) -> Result<(), Refusal> {
        let Some(id) = &self.restarts else { return Ok(()) };
        let ((seq, first), call) = (state.action(id.as_str())?, &self.request);
        let erased = call.params.get("background").is_some_and(|it| it == ERASED);
        let service = call.is_command() && (erased || is_background(&call.params));
        let same = first.is_done() && state.is_kin(order, seq) && call.agrees_with(&first.call);
        ensure!(service && same, Forbidden, "{id} did not start {call} as a service");
        Ok(())
    }

    /// Holds a record that is read back to the rule that nothing outward happens twice unasked.
    fn ensure_no_repeat(
        &self,
        state: &State,
        order: &Order,
        approval: Option<&Approval>,
        stamp: &Stamp,
    ) -> Result<(), Refusal> {
        let call = &self.request;
        let Some(identity) = self.identity().filter(|_| self.check.is_none()) else {
            return Ok(());
        };
        let new = match &self.key {
            _ if self.restarts.is_some() || self.follows_hold(state) => true,
            Some(key) => state
                .key_use(key, order, stamp.at)
                .is_none_or(|used| approval.is_some_and(|it| it.earlier == Some(used.action))),
            None if approval.is_some_and(|it| it.earlier.is_some()) => true,
            None => state.twin(order, call, identity, false).is_none(),
        };
        ensure!(
            new,
            Forbidden,
            "{call} may repeat an earlier effect, and nobody said that it is new"
        );
        Ok(())
    }

    /// Judges a record that is read back, as far as it still holds what the rules looked at.
    fn judge_again(&self, state: &State, order: &Order, stamp: &Stamp) -> Result<(), Refusal> {
        let whole = stamp.payload.filter(|_| !stamp.erased).map(serde_json::from_str::<Whole>);
        let whole =
            whole.transpose().map_err(|it| refusal!(Invalid, "its request is unreadable: {it}"))?;
        let whole = whole.map(|whole| whole.call());
        let call = whole.as_ref().unwrap_or(&self.request);
        let same = (call.repeat, call.local, call.atomic)
            == (self.request.repeat, self.request.local, self.request.atomic);
        ensure!(same && self.request.agrees_with(call), Invalid, "{call} is recorded in two ways");

        let authority = &state.authority(order.grant.as_ref())?.authority;
        let erased = call.params.keys().filter(|_| stamp.erased);
        let mut lacking = call.altered.iter().chain(erased);
        // Projects and an order's issuer have rules of their own on what is run.
        let runs = stamp.erased && call.is_command();
        if runs || lacking.any(|name| name.is_empty() || authority.reads_param(name)) {
            state.ensure_may_act(order, stamp.at)?;
            if !stamp.erased && !call.altered.contains(&String::new()) {
                state.ensure_within_projects(order, call.touched(), &call.params, stamp.at)?;
            }
            return state.ensure_can_pay(order, &self.charges, self.follows_hold(state));
        }
        let judge = |order: &Order| {
            state.judge(order, &call.action, call.touched(), &call.params, call.repeat, stamp.at)
        };
        let judgement = match self.check {
            Some(index) => {
                let named = state.check_request(order, index)?;
                // Rules know a project's own program by its path.
                let program = |params: &crate::policy::Params| {
                    Some(params.get("program")?.as_str()?.rsplit('/').next()?.to_owned())
                };
                let same = call.resources == named.resources
                    && call.params.get("args") == named.params.get("args")
                    && program(&call.params) == program(&named.params);
                ensure!(
                    same && call.is_command(),
                    Forbidden,
                    "{call} is no check of {}",
                    order.id()
                );
                state.judge_order_check(order, judge, stamp.at)?
            }
            None => judge(order)?,
        };
        ensure!(
            judgement.charges == self.charges,
            Invalid,
            "{call} is not charged as the policy says"
        );
        ensure!(!judgement.confirm || self.approval.is_some(), Forbidden, "{call} needs approval");
        state.ensure_can_pay(order, &self.charges, self.follows_hold(state))
    }
}

impl Event for ActionPermitted {
    const BY: Roles = Roles::ATTEMPT;
    const TEXT: &'static [&'static str] = &[PARAMS, "effect", "call", "call_id", "adds"];

    fn payload(&self) -> Option<&RawValue> {
        self.whole.as_deref()
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let ((order, run), call) = (state.attempt(stamp.by)?, &self.request);
        ensure!(run.pace == Pace::Active, NotReady, "{} does not hold its slot", order.id());
        let shown = stamp.erased || call.altered.iter().all(|name| call.shows_altered(name));
        ensure!(shown, Invalid, "{call} is said to be masked, and is not");
        let approval = self.approved(state, order, stamp)?;
        self.ensure_restarts_service(state, order)?;
        if self.judged {
            return Ok(());
        }
        self.ensure_no_repeat(state, order, approval, stamp)?;
        self.judge_again(state, order, stamp)
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Ok((order, run)) = state.attempt(stamp.by) else { return };
        let (id, owner, pass, seq) = (order.id().clone(), order.seq, order.past.pass, stamp.seq);
        let in_format_1 = self.effect.is_some() && self.identity().is_none();
        // A restart belongs to no pass: its participant never asked for it, and never hears of it.
        let (asked, held) = (self.restarts.is_none(), self.follows_hold(state));
        let outward = asked && (in_format_1 || self.request.is_outward());
        let last_try = |effect| state.data.actions.get(state.data.effects.get(&effect)?);
        let change = self.effect.map(|effect| Change {
            pass: if asked { pass } else { 0 },
            unsure: last_try(effect).is_some_and(Action::leaves_doubt),
            identity: self.identity(),
            key: self.key,
            adds: self.adds,
            charges: self.charges.clone(),
            worker: Some(run.worker.clone()),
            holder: outward.then(|| Holder { order: id.clone(), pass, recalled: false }),
            check: self.check.is_some(),
            ..Change::default()
        });
        if in_format_1 && !order.past.format_1 {
            state.update_order(&id, |order| order.past.format_1 = true);
        }
        if let Some(approval) =
            self.approval.as_ref().and_then(|id| Serial::Approval.revision(id.as_str()))
        {
            state.update_approval(approval, |approval| approval.stage = Stage::Used);
        }
        if let Some(earlier) = self.repeats {
            let (own, call) = (Serial::Action.text(seq), remark(&self.request.to_string()));
            state.note(
                id.as_str(),
                NoteKind::Repeat,
                stamp,
                &format!("{own} ({call}) repeats {earlier}"),
            );
        }
        let payer = id.clone().into();
        if !held {
            state.spend(&payer, CALLS, 1);
        }
        for (name, amount) in &self.charges {
            state.spend(&payer, name, *amount);
        }
        state.data.unsettled.insert((owner, seq), ());
        let action = Action {
            order: id.clone(),
            call: self.request,
            effect: self.effect,
            basis: self.basis,
            approval: self.approval,
            own_tool: self.own_tool,
            outcome: None,
            settled: 0,
            doubted: false,
            change: change.map(Box::new),
            effects: None,
        };
        state.data.actions.insert(seq, action);
        let Some(effect) = self.effect else { return };
        if let Some(index) = self.check {
            return state.data.checks.insert((owner, index.into()), seq);
        }
        state.index_deed(seq, true);
        if !asked {
            return;
        }
        for effect in [effect].into_iter().chain(self.call_id.map(|hash| (hash, 0))) {
            state.data.effects.insert(effect, seq);
        }
        state.index_outward(seq, true);
        self.key.iter().for_each(|key| state.data.keys.remove(key));
        state.index_key(seq, stamp.at);
        state.add_to_tape(&id, seq, Taped::Permit);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ActionDenied {
    pub(crate) request: Call,
    pub(crate) reason: String,
    /// The resource that somebody else has changed, if that is the reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) conflict: Option<Arc<str>>,
    /// The approval of effects whose rejection this passes on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rejected: Option<Id>,
}

impl Event for ActionDenied {
    const BY: Roles = Roles::ATTEMPT;
    const TEXT: &'static [&'static str] = &[PARAMS, "reason"];

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(id) = stamp.by.order() else { return };
        let text = format!("{}: {}", remark(&self.request.to_string()), self.reason);
        state.note(id.as_str(), NoteKind::Denial, stamp, &text);
        let told = self.rejected.and_then(|it| Serial::Approval.revision(it.as_str()));
        if let Some(hold) = state.data.orders.get(id).map(|order| order.seq).zip(told) {
            state.data.holds.remove(&hold);
        }
        state.update_order(id, |order| {
            order.run_mut().into_iter().for_each(|run| run.denials += 1);
            self.conflict.into_iter().for_each(|resource| order.past.note_conflict(resource));
        });
    }
}
