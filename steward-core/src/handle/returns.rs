//! Sending answers back: claimed in the log before they go, and never sent again blindly.

use async_trait::async_trait;

use super::conversation::Conversation;
use crate::conversation::{Fate, Return, Ticket};
use crate::engine::conversation::Open;
use crate::engine::{Advance, State, Step};
use crate::error::{Code, Error};
use crate::store::Lock;
use crate::sync::guarded;

/// Puts answers before the audience of one conversation. A closure from a [`Ticket`] to a [`Fate`]
/// is one that cannot check.
///
/// # Contract
///
/// - It sends to that conversation's audience and to nobody else.
/// - It says [`Fate::NotSent`] only if the answer did not arrive and never will, since that alone
///   has it sent again. A timeout is [`Fate::Unknown`], and so is a panic.
#[async_trait]
pub trait Channel: Send + Sync {
    /// Sends a request's conclusion. Its `request_id` serves as an idempotency key.
    async fn send(&self, answer: &Ticket) -> Fate;

    /// Finds out what became of an earlier send, such as by looking in the transcript.
    async fn check(&self, answer: &Ticket) -> Fate {
        let _ = answer;
        Fate::Unknown
    }
}

#[async_trait]
impl<F: Fn(&Ticket) -> Fate + Send + Sync> Channel for F {
    async fn send(&self, answer: &Ticket) -> Fate {
        self(answer)
    }
}

impl Conversation {
    /// Waits until it is open and has an answer to [`deliver`](Conversation::deliver).
    pub async fn answered(&self) -> Result<(), Error> {
        let waiting = |it: &Open| it.ticket.returned == Some(Return::Waiting);
        self.reader
            .watch(|| async { Ok(self.owed().await?.iter().any(waiting).then_some(())) })
            .await
    }

    /// Sends the answers that it is owed, oldest first, and returns each whose return this call
    /// moved. Any number of processes can do so at once, and each answer is sent by one.
    ///
    /// A send that an earlier deliverer left in doubt is [checked](Channel::check), and is
    /// [`Unverified`](Return::Unverified) unless the check can tell. A closed conversation gets nothing.
    pub async fn deliver(&self, channel: &dyn Channel) -> Result<Vec<Ticket>, Error> {
        let mut moved = Vec::new();
        for open in self.owed().await? {
            match self.deliver_one(open, channel).await {
                Ok(ticket) => moved.extend(ticket),
                // Another deliverer came first, or the conversation was closed meanwhile.
                Err(it)
                    if matches!(it.code(), Code::Conflict | Code::NotFound | Code::NotReady) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(moved)
    }

    async fn owed(&self) -> Result<Vec<Open>, Error> {
        let id = self.id.clone();
        let owed = move |state: &State, _| {
            let open = state.conversation(&id).is_ok_and(|it| it.open);
            state.ensure_in_force().map(|()| state.owed_to(&id).filter(|_| open).cloned().collect())
        };
        Ok(self.reader.journal().view(false, owed).await??)
    }

    async fn deliver_one(
        &self,
        open: Open,
        channel: &dyn Channel,
    ) -> Result<Option<Ticket>, Error> {
        let (journal, id) = (self.reader.journal(), open.ticket.request_id);
        // Whoever sends holds this lock, so getting it shows that no send is under way.
        let lock = journal.inner.store.try_lock(id.as_str()).await?;
        let alone = match lock {
            Lock::Held => return Ok(None),
            Lock::Acquired(_) => true,
            Lock::Unsupported => false,
        };
        let look = move |state: &State, now: crate::artifacts::Timestamp| {
            let (open, lease) = (state.request(&id)?, state.work_policy()?.lease.as_duration());
            let overdue = now.saturating_duration_since(open.claim.1) >= lease;
            Ok::<_, Error>((open.ticket.clone(), open.claim.0, overdue))
        };
        let (mut ticket, claim, overdue) = journal.view(false, look).await??;
        let before = ticket.returned;
        let ask = |fate: Result<Fate, String>| fate.unwrap_or(Fate::Unknown);

        let unverified = before == Some(Return::Unverified);
        if unverified || (before == Some(Return::Sending) && (alone || overdue)) {
            let fate = match ask(guarded(channel.check(&ticket)).await) {
                // Without locks, a deliverer that was slow may be about to send.
                Fate::NotSent if !alone => Fate::Unknown,
                fate => fate,
            };
            if !(unverified && fate == Fate::Unknown) {
                self.step(&mut ticket, Step::Returned { claim, fate }).await?;
            }
        }
        if ticket.returned == Some(Return::Waiting) {
            let claim = self.step(&mut ticket, Step::Claimed).await?;
            let fate = match ask(guarded(channel.send(&ticket)).await) {
                Fate::Unknown => ask(guarded(channel.check(&ticket)).await),
                fate => fate,
            };
            self.step(&mut ticket, Step::Returned { claim, fate }).await?;
        }
        drop(lock);
        Ok((ticket.returned != before).then_some(ticket))
    }

    async fn step(&self, ticket: &mut Ticket, step: Step) -> Result<u64, Error> {
        let advance = Advance { request: ticket.request_id.clone(), step: step.clone() };
        let record = self.command(advance).await?;
        ticket.take(step);
        Ok(record.unwrap_or_default())
    }
}
