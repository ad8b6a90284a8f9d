//! Events, and how they are written to and read from records.

use std::borrow::Cow;
use std::io::Write;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::actor::{Actor, Roles};
use super::content;
use super::state::Tip;
use super::{
    State, approval, budget, escalation, gate, goal, grant, knowledge, note, registry,
    relationship, resume, revoke, steer, takeover, work,
};
use crate::artifacts::Timestamp;
use crate::error::{Refusal, ensure, refusal};
use crate::store::{Content, Part, Record, StoreError};

/// The longest record without its payload, in bytes.
pub(crate) const MAX_RECORD: usize = 16 << 20;
/// The longest payload, in bytes.
pub(crate) const MAX_PAYLOAD: usize = 40 << 20;
/// Reading this many bytes of a record takes about as long as applying an ordinary one.
const BYTES_PER_TOIL: usize = 1 << 10;

/// Who made a record, when, and where in the log.
pub(crate) struct Stamp<'a> {
    pub(crate) seq: u64,
    pub(crate) at: Timestamp,
    pub(crate) by: &'a Actor,
    /// Whether the record's text is gone, so that the event has only placeholders for it.
    pub(crate) erased: bool,
    /// The record's payload, when it is read back and still there.
    pub(crate) payload: Option<&'a str>,
}

/// A fact in the log.
///
/// The rules live in `check` and nowhere else. It runs before a command's event is written and
/// again when a log is verified or imported, so a log that breaks a rule is never taken as true.
pub(crate) trait Event: Named + Serialize + DeserializeOwned {
    /// Who can cause it.
    const BY: Roles;
    /// The keys under which it holds [content], at any depth.
    const TEXT: &'static [&'static str] = &[];

    /// Those keys, for an event of several sorts.
    fn text(&self) -> &'static [&'static str] {
        Self::TEXT
    }

    /// Something of the goal that its content is erased with, if that is not the actor's order.
    fn about(&self) -> Option<&str> {
        None
    }

    /// Content that is read on demand, and never enters the state.
    fn payload(&self) -> Option<&RawValue> {
        None
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal>;

    /// Must not fail, and must pass over what is missing: closed goals leave the state.
    fn apply(self, state: &mut State, stamp: &Stamp);
}

pub(crate) trait Named {
    const NAME: &'static str;
}

macro_rules! events {
    ($($name:literal => $event:ty,)+) => {
        $(impl Named for $event {
            const NAME: &'static str = $name;
        })+

        fn replay_entry(state: &mut State, entry: &Entry, audit: bool) -> Result<(), Refusal> {
            match entry.event {
                $($name => replay_as::<$event>(state, entry, audit),)+
                other => Err(refusal!(Invalid, "there is no event called {other:?}")),
            }
        }
    };
}

events! {
    "relationship_set" => relationship::RelationshipSet,
    "taken_over" => takeover::TakenOver,
    "imported" => takeover::Imported,
    "knowledge_noted" => knowledge::KnowledgeNoted,
    "knowledge_forgotten" => knowledge::KnowledgeForgotten,
    "participant_registered" => registry::ParticipantRegistered,
    "resource_registered" => registry::ResourceRegistered,
    "probed" => registry::Probed,
    "intent_recorded" => goal::IntentRecorded,
    "goal_opened" => goal::GoalOpened,
    "goal_closed" => goal::GoalClosed,
    "grant_issued" => grant::GrantIssued,
    "order_issued" => work::OrderIssued,
    "file_placed" => super::admit::FilePlaced,
    "file_approved" => super::admit::FileApproved,
    "intent_amended" => super::admit::IntentAmended,
    "goal_amended" => super::admit::GoalAmended,
    "grant_amended" => super::admit::GrantAmended,
    "order_amended" => work::OrderAmended,
    "order_recovered" => work::OrderRecovered,
    "order_reopened" => work::OrderReopened,
    "order_ended" => work::OrderEnded,
    "attempt_started" => work::AttemptStarted,
    "attempt_parked" => work::AttemptParked,
    "attempt_queued" => work::AttemptQueued,
    "attempt_resumed" => work::AttemptResumed,
    "attempt_ended" => work::AttemptEnded,
    "lease_renewed" => work::LeaseRenewed,
    "progress_reported" => work::ProgressReported,
    "result_reported" => work::ResultReported,
    "verification_ordered" => work::VerificationOrdered,
    "result_verified" => work::ResultVerified,
    "result_rejected" => work::ResultRejected,
    "spent" => budget::Spent,
    "action_permitted" => gate::ActionPermitted,
    "action_denied" => gate::ActionDenied,
    "action_replayed" => gate::ActionReplayed,
    "action_awaited" => gate::ActionAwaited,
    "action_undelivered" => gate::ActionUndelivered,
    "effects_permitted" => gate::EffectsPermitted,
    "action_settled" => gate::ActionSettled,
    "answers_kept" => resume::AnswersKept,
    "replay_ended" => resume::ReplayEnded,
    "checkpoint_saved" => resume::CheckpointSaved,
    "undo_kept" => resume::UndoKept,
    "action_undone" => resume::ActionUndone,
    "undo_started" => super::undo::UndoStarted,
    "undo_ended" => super::undo::UndoEnded,
    "goal_erased" => super::erase::GoalErased,
    "erasures_ended" => super::erase::ErasuresEnded,
    "approval_asked" => approval::ApprovalAsked,
    "approval_decided" => approval::ApprovalDecided,
    "approval_lapsed" => approval::ApprovalLapsed,
    "escalation_raised" => escalation::EscalationRaised,
    "escalation_answered" => escalation::EscalationAnswered,
    "revoked" => revoke::Revoked,
    "interrupted" => steer::Interrupted,
    "redirected" => steer::Redirected,
    "bypassed" => steer::Bypassed,
    "conversation_set" => super::conversation::ConversationSet,
    "conversation_bound" => super::Bind,
    "message_received" => super::conversation::MessageReceived,
    "request_made" => super::conversation::RequestMade,
    "request_advanced" => super::Advance,
    "attempt_listening" => super::conversation::AttemptListening,
    "hint_noted" => super::conversation::Hint,
    "artifact_adopted" => super::Adopt,
    "effect_adopted" => super::adoption::AdoptEffect,
    "outcomes_chosen" => super::Keep,
    "refused" => note::Refused,
    "project_set" => super::project::ProjectSet,
    "project_mode_set" => super::project::ModeSet,
    "project_critical_set" => super::project::CriticalSet,
    "cycle_started" => super::project::CycleStarted,
    "check_permitted" => super::project::CheckPermitted,
    "check_ended" => super::project::CheckEnded,
    "cycle_ended" => super::project::CycleEnded,
    "cycle_lost" => super::project::CycleLost,
    "initiative_started" => super::project::InitiativeStarted,
    "initiative_judged" => super::project::InitiativeJudged,
}

/// A record with its members read, apart from the event's own.
pub(crate) struct Entry<'a> {
    pub(crate) rev: u64,
    pub(crate) at: Timestamp,
    pub(crate) by: Actor,
    pub(crate) event: &'a str,
    /// The event as JSON, with its text in place.
    pub(crate) data: Cow<'a, str>,
    /// The goal or intent whose content the record holds.
    pub(crate) of: Option<&'a str>,
    record: &'a Record,
}

#[derive(Deserialize)]
struct Members<'a> {
    rev: u64,
    at: Timestamp,
    by: Actor,
    event: &'a str,
    #[serde(borrow)]
    data: &'a RawValue,
    of: Option<&'a str>,
}

impl<'a> Entry<'a> {
    pub(crate) fn read(record: &'a Record) -> Result<Self, StoreError> {
        let damage =
            |cause: &dyn ToString| StoreError::at_record(record.revision(), cause.to_string());
        let Members { rev, at, by, event, data, of } =
            serde_json::from_str(record.as_str()).map_err(|error| damage(&error))?;
        let data = match of.and_then(|_| record.part(Part::Text)) {
            None if of.is_none() || !record.lacks(Part::Text) => Cow::Borrowed(data.get()),
            text => content::fill(data.get(), text)
                .ok_or_else(|| damage(&"its text does not fit its event"))?,
        };
        Ok(Self { rev, at, by, event, data, of, record })
    }

    /// The event, if it is an `E`.
    pub(crate) fn event<E: Event>(&self) -> Option<E> {
        (self.event == E::NAME).then(|| serde_json::from_str(&self.data).ok())?
    }
}

fn check<E: Event>(state: &State, event: &E, stamp: &Stamp) -> Result<(), Refusal> {
    ensure!(E::BY.include(stamp.by), Forbidden, "{} cannot cause {}", stamp.by.role(), E::NAME);
    state.admit(stamp.by)?;
    if E::NAME != relationship::RelationshipSet::NAME {
        state.policy()?;
    }
    event.check(state, stamp)
}

fn replay_as<E: Event>(state: &mut State, entry: &Entry, audit: bool) -> Result<(), Refusal> {
    let event: E = serde_json::from_str(&entry.data)
        .map_err(|error| refusal!(Invalid, "{} cannot be read: {error}", E::NAME))?;
    let content = entry.of.map(|_| entry.record);
    let erased = content.is_some_and(|record| record.lacks(Part::Text));
    let payload = content.and_then(|record| record.part(Part::Payload));
    let stamp = Stamp { seq: entry.rev, at: entry.at, by: &entry.by, erased, payload };
    if audit {
        state.auditing = true;
        let checked = check(state, &event, &stamp);
        state.auditing = false;
        checked?;
    }
    state.toil += (entry.record.as_str().len() / BYTES_PER_TOIL) as u64;
    event.apply(state, &stamp);
    Ok(())
}

impl State {
    /// Checks an event, applies it and returns its record. `at` is the stamp's time as JSON.
    pub(crate) fn write<E: Event>(
        &mut self,
        event: E,
        stamp: &Stamp,
        at: &str,
        [buffer, text]: &mut [Vec<u8>; 2],
    ) -> Result<Record, Refusal> {
        check(self, &event, stamp)?;
        let payload = event.payload().map_or(&[][..], |it| it.get().as_bytes());
        let record = Record::seal(stamp.seq, &self.head(), buffer, |line| {
            write!(line, ",\"at\":\"{at}\",\"by\":")?;
            serde_json::to_writer(&mut *line, stamp.by)?;
            write!(line, ",\"event\":\"{}\",\"data\":", E::NAME)?;
            text.clear();
            content::split(&event, event.text(), line, text)?;
            if !text.is_empty() || !payload.is_empty() {
                let about = event.about().or(stamp.by.order().map(|order| order.as_str()));
                line.extend_from_slice(b",\"of\":");
                serde_json::to_writer(line, about.map_or("", |id| self.owner_of_content(id)))?;
            }
            Ok(Content { text, payload, key: self.salt_key.0 })
        })
        .map_err(|error| refusal!(Invalid, "{} cannot be written: {error}", E::NAME))?;
        let size = record.as_str().len() - payload.len();
        ensure!(
            size <= MAX_RECORD,
            TooLarge,
            "it would make a record of {size} bytes, and the limit is {MAX_RECORD}"
        );
        ensure!(payload.len() <= MAX_PAYLOAD, TooLarge, "it has over {MAX_PAYLOAD} bytes");
        self.toil += (record.as_str().len() / BYTES_PER_TOIL) as u64;
        self.data.tip = Tip { revision: stamp.seq, head: record.head(), at: stamp.at };
        event.apply(self, stamp);
        Ok(record)
    }

    /// Takes in the next record of the log, trusting that the engine wrote it.
    pub fn apply(&mut self, record: &Record) -> Result<(), StoreError> {
        self.replay(record, false)
    }

    /// Takes in the next record of the log only if the engine's rules allow what it says.
    pub fn audit(&mut self, record: &Record) -> Result<(), StoreError> {
        self.replay(record, true)
    }

    fn replay(&mut self, record: &Record, audit: bool) -> Result<(), StoreError> {
        let before = self.data.tip;
        let revision = before.revision + 1;
        let damage = |cause: &dyn ToString| StoreError::at_record(revision, cause.to_string());
        if record.revision() != revision {
            return Err(damage(&format!("record {} stands in its place", record.revision())));
        }
        if !record.follows(&before.head) {
            return Err(damage(&"its hash does not match its content and the record before"));
        }
        let entry = Entry::read(record)?;
        if entry.at < before.at {
            return Err(damage(&"it is dated before the record that it follows"));
        }
        self.data.tip = Tip { revision, head: record.head(), at: entry.at };
        replay_entry(self, &entry, audit).map_err(|refusal| {
            self.data.tip = before;
            damage(&refusal)
        })
    }

    /// Applies a record out of its place in the chain, to rebuild a goal that has left the state.
    pub(crate) fn recall(&mut self, record: &Record) -> Result<(), StoreError> {
        let entry = Entry::read(record)?;
        replay_entry(self, &entry, false).map_err(|cause| StoreError::at_record(entry.rev, cause))
    }
}
