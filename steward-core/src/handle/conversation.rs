//! A conversation, for the host, and one turn of it, for a model.

use std::sync::Arc;

use serde::Serialize;

use super::{Principal, Reader, Steward};
use crate::Digest;
use crate::artifacts::{GoalId, Id};
use crate::conversation::{Handoff, Hint, Message, Portfolio, Recollection, Scope, Ticket};
use crate::debug::debug;
use crate::engine::{Actor, Bind, Command, Converse, HandOff, Say, State, Step};
use crate::error::{Error, Refusal, ensure};

impl Principal {
    /// Opens a conversation, or finds it again as it was left. Another scope is refused.
    pub async fn converse(&self, id: impl AsRef<str>, scope: Scope) -> Result<Conversation, Error> {
        let it = Conversation { reader: self.0.clone(), id: Id::new(id)? };
        it.set(Some(scope), None).await.map(|()| it)
    }

    /// Finds a conversation that was opened before.
    pub async fn conversation(&self, id: impl AsRef<str>) -> Result<Conversation, Error> {
        let it = Conversation { reader: self.0.clone(), id: Id::new(id)? };
        it.turn().await.map(|_| it)
    }
}

impl Reader {
    /// The outcomes, exceptions and decisions of every open goal.
    pub async fn portfolio(&self) -> Result<Portfolio, Error> {
        self.journal().view(false, |state, now| state.portfolio(&Scope::Portfolio, now)).await
    }

    /// A request as it stands, however long ago it was settled.
    pub async fn request(&self, id: impl AsRef<str>) -> Result<Ticket, Error> {
        self.journal().ticket(&Id::new(id)?).await
    }
}

impl Steward {
    /// Notes a suggestion from outside, for the [`Portfolio`]. It changes no work and no intent.
    pub async fn hint(&self, hint: Hint) -> Result<(), Error> {
        self.command(hint).await
    }
}

/// The host's side of a conversation. It speaks for the Principal, so keep it from any model.
#[derive(Clone)]
pub struct Conversation {
    pub(super) reader: Reader,
    pub(super) id: Id,
}

debug!(Conversation: id);

impl Conversation {
    pub(super) async fn command<C: Command>(&self, command: C) -> Result<C::Reply, Error> {
        self.reader.journal().submit(Actor::Principal, command).await
    }

    async fn set(&self, scope: Option<Scope>, open: Option<bool>) -> Result<(), Error> {
        self.command(Converse { conversation: self.id.clone(), scope, open }).await
    }

    fn turn_for(&self, message: Message) -> Turn {
        Turn { reader: self.reader.clone(), conversation: self.id.clone(), message }
    }

    async fn receive(&self, sender: Option<&str>, text: &str) -> Result<Turn, Error> {
        let say =
            Say { conversation: self.id.clone(), sender: sender.map(Arc::from), text: text.into() };
        Ok(self.turn_for(self.command(say).await?))
    }

    /// Records the Principal's message, and ends the turn before it. One of more than 64 KiB, or
    /// with something like a secret in it, is refused whole.
    pub async fn say(&self, text: &str) -> Result<Turn, Error> {
        self.receive(None, text).await
    }

    /// The same for anybody else's message. Its turn reaches nothing unless the scope is
    /// [`Outside`](Scope::Outside) and names `sender`.
    pub async fn hear(&self, sender: &str, text: &str) -> Result<Turn, Error> {
        self.receive(Some(sender), text).await
    }

    /// The turn of the latest message, to go on with after a restart.
    pub async fn turn(&self) -> Result<Option<Turn>, Error> {
        let id = self.id.clone();
        let latest = move |state: &State, _| state.conversation(&id).map(|it| it.message.clone());
        Ok(self.reader.journal().view(false, latest).await??.map(|it| self.turn_for(it)))
    }

    /// Ends its turn and holds its returns. No work is cancelled.
    pub async fn close(&self) -> Result<(), Error> {
        self.set(None, Some(false)).await
    }

    /// Lets messages in and held returns out again.
    pub async fn reopen(&self) -> Result<(), Error> {
        self.set(None, Some(true)).await
    }

    /// Has each [`Context`] carry a project's line from now on, or none for `None`.
    pub async fn bind(&self, project: Option<Id>) -> Result<(), Error> {
        self.command(Bind { conversation: self.id.clone(), project }).await
    }

    /// Accepts the answer that was returned for one of its requests.
    pub async fn accept(&self, request: impl AsRef<str>) -> Result<(), Error> {
        let ticket = self.reader.request(request).await?;
        let (id, own) = (&ticket.request_id, &self.id);
        ensure!(ticket.conversation() == Some(own), NotFound, "{own} did not ask {id}");
        self.reader.journal().advance(&Actor::Principal, id.as_str(), Step::Accepted).await
    }
}

/// What can be done in answer to one message. It is safe in a model's hands: its reach comes from
/// the conversation's record, whatever any text says, and ends with the next message.
///
/// Beyond that reach, each call is refused as
/// [`ConversationScopeUnavailable`](crate::Code::ConversationScopeUnavailable).
#[derive(Clone)]
pub struct Turn {
    reader: Reader,
    conversation: Id,
    message: Message,
}

debug!(Turn: conversation);

/// What a [`Turn`] knows, worked out afresh for each request.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Context {
    /// The goals within its scope.
    #[serde(flatten)]
    pub portfolio: Portfolio,
    /// The line of the project that its conversation is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// What memory supplied, or why nothing.
    pub memory: Recollection,
}

impl Turn {
    fn actor(&self) -> Actor {
        Actor::Turn(self.conversation.clone(), self.message.record)
    }

    async fn scope(&self) -> Result<Arc<Scope>, Error> {
        let (id, record) = (self.conversation.clone(), self.message.record);
        let scope = move |state: &State, _| {
            state.ensure_in_force().and_then(|()| state.scope_of(&id, record).cloned())
        };
        Ok(self.reader.journal().view(false, scope).await??)
    }

    /// The message that it answers.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The goals in its scope with their members, the bound project's line, and what memory adds.
    pub async fn context(&self) -> Result<Context, Error> {
        let (scope, id) = (self.scope().await?, self.conversation.clone());
        let memory = match &*scope {
            Scope::Portfolio => self.reader.recollect(None).await?,
            Scope::Goal(goal) => self.reader.recollect(Some(goal)).await?,
            Scope::Outside { .. } => Recollection::Withheld,
        };
        let look = move |state: &State, now| {
            let project = state.conversation(&id)?.project.clone();
            let project = project.map(|id| match state.project_status(&id.into(), now) {
                Ok(status) => status.to_string(),
                Err(gone) => gone.message,
            });
            Ok::<_, Refusal>((state.portfolio(&scope, now), project))
        };
        let (portfolio, project) = self.reader.journal().view(false, look).await??;
        Ok(Context { portfolio, project, memory })
    }

    /// The digest of one goal in its scope, with nothing of any other. An outside audience has none.
    pub async fn digest(&self, goal: impl AsRef<str>) -> Result<Digest, Error> {
        let (goal, scope) = (GoalId::new(goal)?, self.scope().await?);
        ensure!(
            scope.covers(&goal) && !scope.is_outside(),
            ConversationScopeUnavailable,
            "{} does not read {goal}",
            self.conversation
        );
        let id = Id::from(&goal);
        self.reader.journal().view_of(&id, move |state, now| state.digest_within(&goal, now)).await
    }

    /// Hands the whole message, with a brief, to a member, and returns the request's id. That
    /// starts no work. The same handoff again in this turn finds the same request.
    pub async fn hand_off(&self, handoff: Handoff) -> Result<Id, Error> {
        let command = HandOff { parent: None, handoff: Arc::new(handoff) };
        self.reader.journal().submit(self.actor(), command).await
    }

    /// One of its conversation's requests, as it stands.
    pub async fn status(&self, request: impl AsRef<str>) -> Result<Ticket, Error> {
        self.scope().await?;
        self.reader.journal().ticket_for(&self.actor(), &Id::new(request)?).await
    }

    /// As [`Conversation::bind`], in a conversation about the whole portfolio.
    pub async fn bind(&self, project: Option<Id>) -> Result<(), Error> {
        self.scope().await?;
        let bind = Bind { conversation: self.conversation.clone(), project };
        self.reader.journal().submit(self.actor(), bind).await
    }
}
