//! A member's side of its requests.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::line::Line;
use super::{Attempt, Host, Reader};
use crate::Report;
use crate::artifacts::{Delivery, GoalId, Id, ParticipantId, ParticipantKind, WorkOrderId};
use crate::conversation::{Decision, Handoff, Stage, Ticket};
use crate::debug::debug;
use crate::engine::ids::Fingerprint;
use crate::engine::{Actor, AwaitConclusion, AwaitRequest, HandOff, ReadInbox, State, Step};
use crate::error::{Error, Refusal, ensure};

impl Host {
    /// The inbox of a registered participant, in all its goals, for use outside any attempt. The
    /// host vouches that whoever gets it is that participant. This registers nobody.
    pub fn inbox(&self, member: impl AsRef<str>) -> Result<Inbox, Error> {
        Ok(Inbox {
            reader: self.reader(),
            by: Actor::Member(ParticipantId::new(member)?),
            line: None,
        })
    }

    /// Reports on an order for the person whom it is assigned to (§12.6). The result is weighed
    /// and verified like any other.
    pub async fn answer(
        &self,
        person: impl AsRef<str>,
        order: impl AsRef<str>,
        report: Report,
    ) -> Result<(), Error> {
        let (person, id) = (ParticipantId::new(person)?, WorkOrderId::new(&order)?);
        let may_answer = move |state: &State, _| -> Result<(), Refusal> {
            let kind = state.participant(person.as_str())?.document.kind;
            ensure!(kind == ParticipantKind::Human, Forbidden, "{person} is not a person");
            let order = state.open_order(&id)?;
            ensure!(order.assignee == person, Forbidden, "{id} is not assigned to {person}");
            ensure!(order.is_ready(), NotReady, "{id} does not wait for an answer just now");
            let by = Actor::Member(person.clone());
            for Ticket { request_id, stage, handoff, .. } in state.inbox(&by) {
                let due = handoff.delivery == Delivery::Queue
                    && handoff.goal_contract_id == *order.goal();
                ensure!(
                    !due || *stage != Stage::Delivered,
                    NotReady,
                    "read {request_id} in the inbox first"
                );
            }
            Ok(())
        };
        self.reader().journal().view(false, may_answer).await??;
        self.begin(order).await?.report(report).await
    }
}

impl Attempt {
    fn reader(&self) -> Reader {
        Reader(self.line.shared.clone())
    }

    /// Its participant's inbox in this goal, for as long as this attempt lasts.
    pub fn inbox(&self) -> Inbox {
        let (by, line) = (self.line.live.actor.clone(), Some(self.line.clone()));
        Inbox { reader: self.reader(), by, line }
    }
}

/// One member's requests. It sees no other's, and gives no authority.
#[derive(Clone)]
pub struct Inbox {
    reader: Reader,
    by: Actor,
    line: Option<Arc<Line>>,
}

debug!(Inbox: by);

impl Inbox {
    /// Makes a call, unless this is the inbox of an attempt that has its reply to replay. Otherwise
    /// a new request could be given the outcome of what was done for an old one.
    async fn call<T: Serialize + DeserializeOwned>(
        &self,
        call: impl Serialize,
        changes: bool,
        live: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let call = Fingerprint::of(&("inbox", call));
        match &self.line {
            Some(line) => line.ask(call, changes, live).await,
            None => live.await,
        }
    }

    async fn advance(&self, request: &str, step: Step) -> Result<(), Error> {
        let live = self.reader.journal().advance(&self.by, request, step.clone());
        self.call((request, step), true, live).await
    }

    fn line(&self) -> Result<&Line, Refusal> {
        let line = self.line.as_deref();
        line.ok_or_else(|| {
            crate::error::refusal!(Unsupported, "only an attempt waits for requests")
        })
    }

    /// Its unanswered requests in one goal or in all, oldest first, which count as read from now.
    pub async fn read(&self, goal: Option<GoalId>) -> Result<Vec<Ticket>, Error> {
        let live = self.reader.journal().submit(self.by.clone(), ReadInbox(goal.clone()));
        self.call(("read", goal), false, live).await
    }

    /// Waits for the oldest request that is neither answered nor deferred, and reads it. Other work
    /// takes the attempt's slot meanwhile.
    pub async fn next(&self) -> Result<Ticket, Error> {
        self.call("next", false, self.line()?.until(Arc::new(AwaitRequest))).await
    }

    /// Completes once a steer aimed at this attempt waits to be [read](Inbox::read). The attempt
    /// keeps its slot, so this can be raced against its work.
    pub async fn steered(&self) -> Result<(), Error> {
        self.line()?;
        let by = self.by.clone();
        let look = move |state: &State, _| {
            let unread =
                |it: &Ticket| it.stage == Stage::Delivered && it.handoff.aimed_at.is_some();
            state.admit(&by).map(|()| state.inbox(&by).any(unread).then_some(()))
        };
        self.reader
            .watch(|| async { Ok(self.reader.journal().view(false, look.clone()).await??) })
            .await
    }

    /// Says what it will do about a request that it has read.
    pub async fn acknowledge(
        &self,
        request: impl AsRef<str>,
        decision: Decision,
        reason: &str,
    ) -> Result<(), Error> {
        let reason = (!reason.trim().is_empty()).then(|| reason.into());
        self.advance(request.as_ref(), Step::Decided { decision, reason }).await
    }

    /// Links an adopted request to an order or a successful action, its own or from below it.
    pub async fn link(&self, request: impl AsRef<str>, work: impl AsRef<str>) -> Result<(), Error> {
        self.advance(request.as_ref(), Step::Linked(Id::new(work)?)).await
    }

    /// Answers a request that it has decided on. The same conclusion again changes nothing, and
    /// another is a [`Conflict`](crate::Code::Conflict).
    pub async fn report(&self, request: impl AsRef<str>, conclusion: &str) -> Result<(), Error> {
        self.advance(request.as_ref(), Step::Concluded(conclusion.into())).await
    }

    /// A request that it received or made, as it stands.
    pub async fn status(&self, request: impl AsRef<str>) -> Result<Ticket, Error> {
        let id = Id::new(request)?;
        self.call(("status", &id), false, self.reader.journal().ticket_for(&self.by, &id)).await
    }

    /// Asks another member of the goal for help with `parent`, and returns the new request's id.
    /// The same handoff again, in any attempt, finds the same request.
    pub async fn ask(&self, parent: impl AsRef<str>, handoff: Handoff) -> Result<Id, Error> {
        let command = HandOff { parent: Some(Id::new(parent)?), handoff: Arc::new(handoff) };
        let call = ("ask", command.parent.clone(), command.handoff.clone());
        self.call(call, true, self.reader.journal().submit(self.by.clone(), command)).await
    }

    /// Waits for a peer's answer. If this is an attempt's inbox, other work takes its slot meanwhile.
    pub async fn wait(&self, request: impl AsRef<str>) -> Result<Ticket, Error> {
        let (by, id) = (self.by.clone(), Id::new(&request)?);
        if let Some(line) = &self.line {
            let live = async { line.until(Arc::new(AwaitConclusion(id.clone()))).await.map(drop) };
            self.call(("wait", &id), false, live).await?;
        } else {
            let over = move |state: &State, _| (!state.awaits_answer(&by, &id)).then_some(());
            self.reader.watch(|| self.reader.journal().view(false, over.clone())).await?;
        }
        let ticket = self.status(request).await?;
        let id = &ticket.request_id;
        ensure!(ticket.conclusion.is_some(), Invalid, "{id} is this member's own to answer");
        Ok(ticket)
    }

    /// Accepts a peer's answer.
    pub async fn accept(&self, request: impl AsRef<str>) -> Result<(), Error> {
        self.advance(request.as_ref(), Step::Accepted).await
    }
}
