//! What a member can see of requests, when they reach it, and when they no longer can.

use serde::{Deserialize, Serialize};

use super::step::{Advance, Step, unknown};
use super::ticket::{Handoff, Open, Stage, Ticket};
use crate::artifacts::{Delivery, GoalId, Id, ParticipantId, ParticipantKind, WorkOrderId};
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::command::{Command, Tx};
use crate::engine::event::{Event, Stamp};
use crate::engine::ids::Serial;
use crate::engine::work::{Order, Wait};
use crate::error::{Refusal, refusal};

impl State {
    /// The participant that an actor speaks for and, for an attempt, the goal that it is kept to.
    fn member<'a>(&'a self, by: &'a Actor) -> Option<(&'a ParticipantId, Option<&'a GoalId>)> {
        match by {
            Actor::Member(member) => Some((member, None)),
            _ => self.attempt(by).ok().map(|(order, _)| (&order.assignee, Some(order.goal()))),
        }
    }

    fn speaks_for(&self, by: &Actor, who: &ParticipantId, ticket: &Ticket) -> bool {
        self.member(by).is_some_and(|(member, goal)| {
            member == who && goal.is_none_or(|goal| *goal == ticket.handoff.goal_contract_id)
        })
    }

    /// Whether a request has reached an actor. A queued one does so only with an attempt's start,
    /// and a steer only in the attempt that it is aimed at.
    pub(crate) fn has_reached(&self, by: &Actor, ticket: &Ticket) -> bool {
        let Handoff { to, delivery, aimed_at, .. } = &*ticket.handoff;
        // A person is shown no assignment, and reads the queue before answering instead.
        let is_person = || {
            self.data
                .participants
                .get(to)
                .is_some_and(|it| it.document.kind == ParticipantKind::Human)
        };
        let due = match aimed_at {
            _ if ticket.stage != Stage::Delivered => true,
            Some(aim) => *by == Actor::Attempt(aim.work_order_id.clone(), aim.attempt),
            None => *delivery == Delivery::Inbox || (matches!(by, Actor::Member(_)) && is_person()),
        };
        due && self.speaks_for(by, to, ticket)
    }

    /// Whether a request came from an actor, as a peer or as a turn of its conversation.
    pub(crate) fn has_asked(&self, by: &Actor, ticket: &Ticket) -> bool {
        match by {
            Actor::Turn(id, record) => {
                ticket.conversation() == Some(id) && self.scope_of(id, *record).is_ok()
            }
            _ => ticket.asker().is_some_and(|asker| self.speaks_for(by, asker, ticket)),
        }
    }

    pub(super) fn own_request(&self, by: &Actor, id: &Id) -> Result<&Open, Refusal> {
        Some(self.request(id)?)
            .filter(|it| self.has_reached(by, &it.ticket))
            .ok_or_else(|| unknown(id))
    }

    /// A member's unanswered requests, oldest first.
    pub(super) fn inbox_of(&self, member: &ParticipantId) -> impl Iterator<Item = &Ticket> {
        let keys = self.data.inboxes.range((member.clone(), 0)..=(member.clone(), u64::MAX));
        keys.filter_map(|((_, seq), ())| Some(&self.data.requests.get(seq)?.ticket))
    }

    /// The unanswered requests that have reached an actor, oldest first.
    pub(crate) fn inbox<'a>(&'a self, by: &'a Actor) -> impl Iterator<Item = &'a Ticket> {
        let all = self.member(by).into_iter().flat_map(|(member, _)| self.inbox_of(member));
        all.filter(|ticket| self.has_reached(by, ticket))
    }

    pub(crate) fn running_for<'a>(
        &'a self,
        member: &'a ParticipantId,
    ) -> impl Iterator<Item = &'a Order> {
        let running = self.data.running.values().filter_map(|id| self.data.orders.get(id));
        running.filter(move |order| order.assignee == *member)
    }

    pub(super) fn is_at_work(&self, handoff: &Handoff) -> bool {
        self.running_for(&handoff.to).any(|order| *order.goal() == handoff.goal_contract_id)
    }

    /// Has a member's attempts look again at whatever they wait for.
    pub(super) fn wake(&mut self, member: &ParticipantId) {
        for order in self.running_for(member).map(|it| it.id().clone()).collect::<Vec<_>>() {
            self.set_listening(&order, false);
        }
    }

    fn set_listening(&mut self, order: &WorkOrderId, listening: bool) {
        self.update_order(order, |order| {
            order.run_mut().into_iter().for_each(|run| run.listening = listening);
        });
    }

    pub(super) fn why_lapsed(&self, ticket: &Ticket) -> Option<&'static str> {
        let handoff = &ticket.handoff;
        let missed = ticket.stage == Stage::Delivered && self.has_missed(handoff);
        match self.open_goal(&handoff.goal_contract_id) {
            Err(_) => Some("its goal was closed before it was answered"),
            Ok(goal) if goal.revoked => Some("its goal was revoked before it was answered"),
            Ok(_) if self.participant(handoff.to.as_str()).is_err() => {
                Some("its member was revoked before it was answered")
            }
            Ok(goal) if ticket.is_queued() && !self.is_member(&handoff.to, goal) => {
                Some("its member had no order left in the goal before it was delivered")
            }
            Ok(_) => missed.then_some("the attempt that it was aimed at ended without reading it"),
        }
    }
}

impl Tx<'_> {
    /// Tells the askers of all requests that no member can answer any more.
    pub(crate) fn lapse_requests(&mut self) -> Result<(), Refusal> {
        self.lapse_among(self.data.inboxes.keys().map(|(_, seq)| *seq).collect())
    }

    /// The same for unread steers alone, since almost any command can end an attempt.
    pub(crate) fn lapse_steers(&mut self) -> Result<(), Refusal> {
        self.lapse_among(self.data.steers.keys().copied().collect())
    }

    /// The same for what is queued for a member who has just lost an order.
    pub(crate) fn lapse_queue(&mut self, member: &ParticipantId) -> Result<(), Refusal> {
        let queued = self.inbox_of(member).filter(|it| it.is_queued());
        let queued = queued.filter_map(|it| Serial::Request.revision(it.request_id.as_str()));
        self.lapse_among(queued.collect())
    }

    fn lapse_among(&mut self, requests: Vec<u64>) -> Result<(), Refusal> {
        for seq in requests {
            let Some(Open { ticket, .. }) = self.data.requests.get(&seq) else { continue };
            if let Some(why) = self.why_lapsed(ticket) {
                let request = ticket.request_id.clone();
                self.follow(Advance { request, step: Step::Lapsed(why.into()) })?;
                self.shelve()?;
            }
        }
        Ok(())
    }

    /// The queued requests that come with an attempt. Each attempt gets them until they are answered.
    pub(crate) fn take_queue(&mut self, id: &WorkOrderId) -> Result<Vec<Ticket>, Refusal> {
        let order = self.order(id)?;
        let queued = self.inbox_of(&order.assignee).filter(|it| {
            (it.handoff.delivery, &it.handoff.goal_contract_id) == (Delivery::Queue, order.goal())
        });
        self.show(queued.cloned().collect(), Self::follow)
    }

    /// Records as read those of `tickets` that were not.
    fn show(
        &mut self,
        mut tickets: Vec<Ticket>,
        record: fn(&mut Self, Advance) -> Result<u64, Refusal>,
    ) -> Result<Vec<Ticket>, Refusal> {
        for ticket in tickets.iter_mut().filter(|it| it.stage == Stage::Delivered) {
            record(self, Advance { request: ticket.request_id.clone(), step: Step::Read })?;
            ticket.take(Step::Read);
        }
        Ok(tickets)
    }

    fn listen<T>(&mut self) -> Result<Wait<T>, Refusal> {
        if !self.attempt(self.by)?.1.listening {
            self.emit(AttemptListening {})?;
        }
        Ok(Wait::Blocked)
    }
}

/// A member is shown its unanswered requests, in this goal or in all, and they count as read.
#[derive(Debug)]
pub struct ReadInbox(pub Option<GoalId>);

impl Command for ReadInbox {
    type Reply = Vec<Ticket>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Vec<Ticket>, Refusal> {
        tx.member(tx.by).ok_or_else(|| refusal!(Forbidden, "only a member has an inbox"))?;
        let wanted =
            |it: &&Ticket| self.0.as_ref().is_none_or(|goal| *goal == it.handoff.goal_contract_id);
        tx.show(tx.inbox(tx.by).filter(wanted).cloned().collect(), Tx::emit)
    }
}

/// An attempt waits for the oldest request that it has neither answered nor deferred.
#[derive(Debug)]
pub struct AwaitRequest;

impl Command for AwaitRequest {
    type Reply = Wait<Ticket>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Wait<Ticket>, Refusal> {
        let due = |it: &&Ticket| it.decision != Some(super::Decision::Defer);
        let Some(ticket) = tx.inbox(tx.by).find(due).cloned() else { return tx.listen() };
        if !tx.regain_slot()? {
            return Ok(Wait::Queued);
        }
        Ok(tx.show(vec![ticket], Tx::emit)?.pop().map_or(Wait::Blocked, Wait::Over))
    }
}

/// An attempt waits until a request that it made to a peer is no longer unanswered.
#[derive(Debug)]
pub struct AwaitConclusion(pub Id);

impl Command for AwaitConclusion {
    type Reply = Wait<()>;
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<Wait<()>, Refusal> {
        if tx.awaits_answer(tx.by, &self.0) { tx.listen() } else { tx.wait_over(()) }
    }
}

impl State {
    pub(crate) fn awaits_answer(&self, by: &Actor, request: &Id) -> bool {
        let awaited = |it: &Open| it.ticket.conclusion.is_none() && self.has_asked(by, &it.ticket);
        self.request(request).is_ok_and(awaited)
    }
}

/// An attempt waits for word from somebody, so its silence is no sign that its worker is lost.
#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptListening {}

impl Event for AttemptListening {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, _: &State, _: &Stamp) -> Result<(), Refusal> {
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        stamp.by.order().into_iter().for_each(|order| state.set_listening(order, true));
    }
}
