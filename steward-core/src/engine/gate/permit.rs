//! The records of the gate's rulings.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::{Call, Repeat};
use super::settle::Outcome;
use crate::artifacts::{Budget, Id, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::approval::{Stage, Subject};
use crate::engine::budget::CALLS;
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::note::NoteKind;
use crate::engine::text::{is_default, remark};
use crate::engine::work::{Order, Pace};
use crate::error::{Refusal, ensure, refusal};

/// An action that was permitted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Action {
    pub(crate) order: WorkOrderId,
    /// The last attempt that did it, or was answered from its record.
    pub(crate) attempt: u32,
    pub(crate) call: Arc<Call>,
    /// Which request of the order it is, and the how-manieth time. `None` if it changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<(Fingerprint, u32)>,
    /// The grant and rule that let it through.
    pub(crate) basis: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Id>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) own_tool: bool,
    /// `None` until it is settled.
    pub(crate) outcome: Option<Outcome>,
    /// Whether its outcome was unknown at some time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) doubted: bool,
}

impl State {
    pub(crate) fn action(&self, id: &str) -> Result<(u64, &Action), Refusal> {
        let found =
            Serial::Action.revision(id).and_then(|seq| Some((seq, self.data.actions.get(&seq)?)));
        found.ok_or_else(|| refusal!(NotFound, "there is no action {id} in an open goal"))
    }

    pub(crate) fn successful_action(&self, id: &str) -> Option<&Action> {
        let action = self.data.actions.get(&Serial::Action.revision(id)?)?;
        matches!(action.outcome, Some(Outcome::Done(_))).then_some(action)
    }

    /// Spares the search for a request's next effect from going over those that are taken.
    pub(super) fn search_from(
        &mut self,
        (key, nth): (Fingerprint, u32),
        attempt: u32,
        taken: bool,
    ) {
        let from = self
            .data
            .repeats
            .get(&key)
            .filter(|(by, _)| *by == attempt)
            .map_or(0, |(_, from)| *from);
        if nth != from && (taken || nth < from) {
            self.data.repeats.insert(key, (attempt, nth));
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ActionPermitted {
    pub(crate) request: Arc<Call>,
    pub(crate) basis: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Id>,
    #[serde(default, skip_serializing_if = "Budget::is_empty")]
    pub(crate) charges: Budget,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<(Fingerprint, u32)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) own_tool: bool,
    /// The action that had the same effect in an earlier revision of the order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeats: Option<Id>,
    /// Whether the command that emits it has just judged the request itself. No record says so.
    #[serde(skip)]
    pub(super) judged: bool,
}

impl ActionPermitted {
    fn ensure_approved(
        &self,
        state: &State,
        order: &Order,
        id: &Id,
        stamp: &Stamp,
    ) -> Result<(), Refusal> {
        let (call, (_, approval)) = (&self.request, state.approval(id.as_str())?);
        let same = |asked: &Call| {
            let kept = |name: &String| {
                call.altered.contains(name) || asked.params.get(name) == call.params.get(name)
            };
            asked.touched().eq(call.touched())
                && asked.params.len() == call.params.len()
                && asked.params.keys().all(kept)
        };
        let fits = matches!(&*approval.subject, Subject::Action { order: of, request } if of == order.id() && same(request));
        ensure!(
            fits && approval.term == state.term() && approval.is(&Stage::Approved, stamp.at),
            Forbidden,
            "{id} does not approve {call}"
        );
        Ok(())
    }
}

impl Event for ActionPermitted {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let ((order, run), call) = (state.attempt(stamp.by)?, &self.request);
        ensure!(run.pace == Pace::Active, NotReady, "{} does not hold its slot", order.id());
        let shown = call.altered.iter().all(|name| call.shows_altered(name));
        ensure!(shown, Invalid, "{call} is said to be masked, and is not");
        if let Some(approval) = &self.approval {
            self.ensure_approved(state, order, approval, stamp)?;
        }
        if self.judged {
            return Ok(());
        }
        let authority = &state.authority(order.grant.as_ref())?.authority;
        if call.altered.iter().any(|name| name.is_empty() || authority.reads_param(name)) {
            // What the rules looked at was masked or shortened, so the record cannot be judged again.
            state.ensure_may_act(order, stamp.at)?;
            if !call.altered.contains(&String::new()) {
                state.ensure_within_projects(order, call.touched(), &call.params, stamp.at)?;
            }
            return state.ensure_can_pay(order, &self.charges);
        }
        let judgement = state.judge(
            order,
            &call.action,
            call.touched(),
            &call.params,
            call.repeat,
            stamp.at,
        )?;
        ensure!(
            judgement.charges == self.charges,
            Invalid,
            "{call} is not charged as the policy says"
        );
        ensure!(!judgement.confirm || self.approval.is_some(), Forbidden, "{call} needs approval");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Actor::Attempt(id, attempt) = stamp.by else { return };
        let Some(order) = state.data.orders.get(id) else { return };
        let unsafe_twice = self.request.repeat == Repeat::Unsafe;
        let like = unsafe_twice.then(|| state.deed_like(order, &self.request)).flatten();
        let like = like.map(|seq| {
            format!("may repeat {}, which an earlier attempt did", Serial::Action.text(seq))
        });
        let same = self.repeats.map(|it| format!("repeats {it}, which an earlier revision did"));
        let order = order.seq;
        if let Some(approval) =
            self.approval.as_ref().and_then(|id| Serial::Approval.revision(id.as_str()))
        {
            state.update_approval(approval, |approval| approval.stage = Stage::Used);
        }
        if let Some(repeats) = same.or(like) {
            let (own, call) = (Serial::Action.text(stamp.seq), remark(&self.request.to_string()));
            let text = format!("{own} ({call}) {repeats}");
            state.note(id.as_str(), NoteKind::Repeat, stamp, &text);
        }
        let payer = id.clone().into();
        state.spend(&payer, CALLS, 1);
        for (name, amount) in &self.charges {
            state.spend(&payer, name, *amount);
        }
        if let Some(effect) = self.effect {
            state.data.effects.insert(effect, stamp.seq);
            state.search_from(effect, *attempt, true);
        }
        state.data.unsettled.insert((order, stamp.seq), ());
        let action = Action {
            order: id.clone(),
            attempt: *attempt,
            call: self.request,
            effect: self.effect,
            basis: self.basis,
            approval: self.approval,
            own_tool: self.own_tool,
            outcome: None,
            doubted: false,
        };
        state.data.actions.insert(stamp.seq, action);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ActionDenied {
    pub(crate) request: Call,
    pub(crate) reason: String,
}

impl Event for ActionDenied {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(id) = stamp.by.order() else { return };
        let text = format!("{}: {}", remark(&self.request.to_string()), self.reason);
        state.note(id.as_str(), NoteKind::Denial, stamp, &text);
        state
            .update_order(id, |order| order.run_mut().into_iter().for_each(|run| run.denials += 1));
    }
}

/// A later attempt was answered from the record, and the effect was not repeated.
#[derive(Serialize, Deserialize)]
pub(crate) struct ActionReplayed {
    pub(crate) action: Id,
}

impl Event for ActionReplayed {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let action = state.successful_action(self.action.as_str());
        let own = action.is_some_and(|action| stamp.by.order() == Some(&action.order));
        ensure!(own, Forbidden, "{} is no completed action of this order", self.action);
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let (Actor::Attempt(_, attempt), Some(seq)) =
            (stamp.by, Serial::Action.revision(self.action.as_str()))
        else {
            return;
        };
        let Some(action) = state.data.actions.get_mut(&seq) else { return };
        action.attempt = *attempt;
        if let Some(effect) = action.effect {
            state.search_from(effect, *attempt, true);
        }
    }
}
