//! Keeping an attempt's answers for a later attempt to replay.
//!
//! Replay ends at the last change or step, so an answer is needed only once one of those follows
//! it. Until then it waits in memory. It then goes into the same append, and costs no sync.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::line::Line;
use crate::driver::follow::Follower;
use crate::engine::event::MAX_PAYLOAD;
use crate::engine::ids::Fingerprint;
use crate::engine::resume::{Answer, Given, KeepAnswers, Recording};
use crate::engine::text::{is_too_deep, payload};
use crate::engine::{Actor, Command, Escalate};
use crate::error::{Code, Error, Refusal};
use crate::sync::lock;

/// Answers that wait in memory are saved once they have this many bytes, or are this many.
const MAX_BYTES: usize = 32 << 20;
/// An attempt that has shown no way to change anything drops them at this many bytes instead.
const MAX_IDLE_BYTES: usize = 4 << 20;
const MAX_ANSWERS: usize = 1 << 16;
/// One record holds this many answers, and more than one only up to this many bytes.
const RECORD_ANSWERS: usize = 1 << 10;
const RECORD_BYTES: usize = 1 << 20;

/// An answer as it is kept.
pub(super) type Kept<T = Value> = Result<T, (Code, String)>;

pub(super) struct Unsaved {
    answers: Vec<(Answer, Kept)>,
    bytes: usize,
    /// The latest revision that an answer was given at.
    at: u64,
    /// Whether the attempt can change things. If not, only a step makes its answers worth saving.
    changes: bool,
    told_parallel: bool,
    told_failing: bool,
}

impl Unsaved {
    pub(super) fn new(changes: bool) -> Self {
        Self {
            answers: Vec::new(),
            bytes: 0,
            at: 0,
            changes,
            told_parallel: false,
            told_failing: false,
        }
    }
}

/// About how many bytes of memory a value takes.
fn size_of(value: &Value) -> usize {
    const MEMBER: usize = 32;
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| MEMBER + size_of(item)).sum(),
        Value::Object(all) => all.iter().map(|(name, it)| MEMBER + name.len() + size_of(it)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

/// An answer as JSON, if a record can hold a list of it alone.
pub(super) fn as_json(answer: &Kept<impl Serialize>) -> Option<Arc<RawValue>> {
    payload(answer).filter(|json| json.get().len() + "[]".len() <= MAX_PAYLOAD)
}

impl Line {
    /// Holds an answer for the tape. One that no record can hold is left out, and a later attempt
    /// departs at that call.
    pub(super) fn keep(
        &self,
        call: impl FnOnce() -> Fingerprint,
        action: Option<u64>,
        changes: bool,
        answer: Kept<&Value>,
    ) {
        let Some(unsaved) = self.unsaved.as_ref().filter(|_| !self.is_replaying()) else { return };
        if answer.is_err() {
            self.note_failure();
        }
        if answer.as_ref().is_ok_and(|value| is_too_deep(value)) {
            return;
        }
        let bytes = answer.as_ref().map_or_else(|(_, why)| why.len(), |value| size_of(value));
        let (call, revision) = (call(), self.shared.journal.inner.outlook().revision);
        let (answer, mut unsaved) = (answer.cloned(), lock(unsaved));
        unsaved.at = unsaved.at.max(revision).max(action.unwrap_or(0));
        unsaved.bytes += bytes;
        unsaved.changes |= changes;
        let kept = Answer { call, at: unsaved.at, action, changes };
        unsaved.answers.push((kept, answer));
        let limit = if unsaved.changes { MAX_BYTES } else { MAX_IDLE_BYTES };
        if unsaved.bytes > limit || unsaved.answers.len() > MAX_ANSWERS {
            match unsaved.changes {
                true => self.post_answers(&mut unsaved),
                false => (unsaved.answers, unsaved.bytes) = (Vec::new(), 0),
            }
        }
    }

    /// Puts on record, once, that a live call has failed after replay. If the attempt fails now,
    /// that may be why, rather than anything on the tape.
    pub(super) fn note_failure(&self) {
        let replayed = self.has_replayed();
        let Some(unsaved) = self.unsaved.as_ref().filter(|_| replayed) else { return };
        if !std::mem::replace(&mut lock(unsaved).told_failing, true) {
            let (attempt, answers) = (self.live.actor.clone(), [].into());
            let keep =
                KeepAnswers { attempt, answers, payload: None, parallel: false, failing: true };
            self.shared.journal.post(Actor::Kernel, keep);
        }
    }

    /// Forgets the answers so far, which an attempt that starts from a checkpoint does not ask for.
    pub(super) fn drop_answers(&self) {
        if let Some(mut unsaved) = self.unsaved.as_ref().map(lock) {
            *unsaved = Unsaved { at: unsaved.at, ..Unsaved::new(unsaved.changes) };
        }
    }

    /// Queues the answers so far, ahead of whatever the attempt gives next.
    pub(super) fn save_answers(&self) {
        self.unsaved.iter().for_each(|unsaved| self.post_answers(&mut lock(unsaved)));
    }

    fn post_answers(&self, unsaved: &mut Unsaved) {
        let mut parallel = self.live.parallel.load(Relaxed) && !unsaved.told_parallel;
        unsaved.told_parallel |= parallel;
        unsaved.bytes = 0;
        let all = std::mem::take(&mut unsaved.answers).into_iter();
        let mut rest = all.filter_map(|(answer, kept)| Some((answer, as_json(&kept)?))).peekable();
        while rest.peek().is_some() || parallel {
            let (mut answers, mut values, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some((answer, json)) = rest.next_if(|(_, json)| {
                bytes += json.get().len();
                answers.is_empty() || (answers.len() < RECORD_ANSWERS && bytes <= RECORD_BYTES)
            }) {
                answers.push(answer);
                values.push(json);
            }
            let keep = KeepAnswers {
                attempt: self.live.actor.clone(),
                payload: payload(&values).filter(|_| !values.is_empty()),
                answers: answers.into(),
                parallel: std::mem::take(&mut parallel),
                failing: false,
            };
            self.shared.journal.post(Actor::Kernel, keep);
        }
    }

    fn keep_reply(&self, call: Fingerprint, changes: bool, reply: &Result<impl Serialize, Error>) {
        let answer = match reply {
            Ok(reply) => Ok(serde_json::to_value(reply).unwrap_or_default()),
            Err(Error::Refused(refusal)) => Err((refusal.code, refusal.message.clone())),
            Err(Error::Store(_)) => return,
        };
        let changed = changes && answer.is_ok();
        self.keep(|| call, None, changed, answer.as_ref().map_err(Clone::clone));
        if changed {
            self.save_answers();
        }
    }

    /// The recorded reply to a call that does not go through the gate.
    async fn replayed_reply<T: DeserializeOwned>(
        &self,
        call: Fingerprint,
    ) -> Result<Option<T>, Error> {
        let Some(recorded) = self.replayed(|| call, self.replays_effects_only()).await? else {
            return Ok(None);
        };
        let reply = recorded.value().map_err(|(code, message)| Refusal::new(code, message))?;
        match serde_json::from_value(reply) {
            Ok(reply) => Ok(Some(reply)),
            Err(_) => self.depart().await.map(|()| None),
        }
    }

    /// Makes a call such as a wait, unless the tape has its reply. One that `changes` something must
    /// be harmless to make again, since a crash can come before its reply is saved.
    pub(super) async fn ask<T: Serialize + DeserializeOwned>(
        &self,
        call: Fingerprint,
        changes: bool,
        live: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if let Some(reply) = self.replayed_reply(call).await? {
            return Ok(reply);
        }
        let reply = live.await;
        self.keep_reply(call, changes, &reply);
        reply
    }

    /// Gives a command that changes the order's suborders, unless the tape shows it given.
    pub(super) async fn command<C: Command<Reply: Into<Given>>>(
        &self,
        call: Fingerprint,
        command: C,
    ) -> Result<(), Error> {
        if let Some(()) = self.replayed_reply(call).await? {
            return Ok(());
        }
        self.save_answers();
        let (recording, journal) = (Arc::new(Recording { command, call }), &self.shared.journal);
        let reply = loop {
            let (grown, open) = (journal.inner.changed.listen(), self.live.call());
            match self.submit(recording.clone()).await {
                Ok(Given::Yes) => break Ok(()),
                Ok(Given::Later) => {
                    self.noting_outage(Follower::default().next(journal, grown).await)?;
                }
                Ok(Given::Asks(question)) => {
                    // The wait counts as the call, or the attempt would never park.
                    drop(open);
                    Box::pin(self.until(Arc::new(Escalate(*question)))).await?;
                }
                Err(error) => break Err(error),
            }
        };
        if reply.is_err() {
            self.keep_reply(call, false, &reply);
        }
        reply
    }
}
