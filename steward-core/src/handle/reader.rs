//! The handle that only looks (§15.2).

use std::sync::Arc;

use crate::artifacts::{
    Artifact, GoalId, Id, Knowledge, ParticipantCard, ResourceCard, StewardRelationship,
    WorkOrderId, mask_value,
};
use crate::debug::debug;
use crate::driver::bindings::Shared;
use crate::driver::follow::Follower;
use crate::driver::journal::Journal;
use crate::engine::event::Entry;
use crate::engine::gate::{Outcome, Output};
use crate::engine::ids::Serial;
use crate::engine::work::ProgressReported;
use crate::engine::{Actor, State};
use crate::error::Error;
use crate::{Assignment, Concluded, Digest, Pending, Record, Trace};

/// How many effects of each action the trace of an order shows.
const EFFECTS_SHOWN: usize = 20;

/// Reads a relationship. Each call sees every record that any process had made durable before it.
///
/// [`Principal`](crate::Principal) and [`Steward`](crate::Steward) have these methods too.
#[derive(Clone)]
pub struct Reader(pub(crate) Arc<Shared>);

debug!(Reader);

impl Reader {
    pub(crate) fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// The digest of every open goal or, with none open, of the last that was closed.
    pub async fn digest(&self) -> Result<Digest, Error> {
        let mut digest = self.journal().view(false, State::digest).await?;
        self.journal().in_full(&mut digest.decisions_needed).await.map(|()| digest)
    }

    /// The digest of one goal, however long ago it was closed.
    pub async fn digest_of(&self, goal: impl AsRef<str>) -> Result<Digest, Error> {
        let goal = GoalId::new(goal)?;
        let id = goal.clone().into();
        let mut digest =
            self.journal().view_of(&id, move |state, now| state.digest_of(&goal, now)).await?;
        self.journal().in_full(&mut digest.decisions_needed).await.map(|()| digest)
    }

    /// The grants of one goal, oldest first, however long ago it was closed.
    pub async fn grants(&self, goal: impl AsRef<str>) -> Result<Vec<crate::GrantSummary>, Error> {
        let goal = Id::new(goal)?;
        self.journal().view_of(&goal.clone(), move |state, _| state.grants_of(goal.as_str())).await
    }

    /// What waits for the Principal, oldest first, with nothing masked or left out.
    pub async fn pending(&self) -> Result<Vec<Pending>, Error> {
        let mut pending = self.journal().view(false, State::pending).await?;
        self.journal().in_full(&mut pending).await.map(|()| pending)
    }

    /// The artifact with this id, as it stands now.
    pub async fn show(&self, id: impl AsRef<str>) -> Result<Artifact, Error> {
        let id = Id::new(id)?;
        if let Some(revision) = Serial::Progress.revision(id.as_str())
            && let Some(record) = self.journal().record(revision).await?
            && let Some(reported) = Entry::read(&record)?.event::<ProgressReported>()
        {
            return Ok(Arc::unwrap_or_clone(reported.progress).into());
        }
        self.journal().view_of(&id.clone(), move |state, _| state.artifact(id.as_str())).await
    }

    /// What the next attempt at an unfinished order will be told, to show to a person who has it.
    pub async fn assignment(&self, order: impl AsRef<str>) -> Result<Assignment, Error> {
        let id = WorkOrderId::new(order)?;
        let told = move |state: &State, now| state.assignment(state.open_order(&id)?, now);
        let mut assignment = self.journal().view(false, told).await??;
        if let Some(record) = assignment.resumption.checkpoint {
            assignment.checkpoint = self.journal().payload(record).await?;
        }
        Ok(assignment)
    }

    /// The way back to the Principal's intent from an action, result, approval, escalation, order,
    /// grant or goal.
    pub async fn why(&self, id: impl AsRef<str>) -> Result<Trace, Error> {
        let id = Id::new(id)?;
        let traced = id.clone();
        let (goal, finish) =
            self.journal().view_of(&id, move |state, _| state.trace(traced.as_str())).await?;
        let intent_id = goal.intent_id.clone().into();
        let intent =
            move |state: &State, _| Some(state.data.intents.get(&goal.intent_id)?.document.clone());
        let mut trace = finish(self.journal().view_of(&intent_id, intent).await?);
        if let Some(action) = trace.actions.iter_mut().find(|it| id == *it.id)
            && let Some(Outcome::Done(shown)) = &mut action.outcome
            && let Output::Kept(mut output) = self.journal().output(action.settled).await?
        {
            mask_value(&mut output);
            *shown = output.into();
        }
        for action in &mut trace.actions {
            let (records, whole) = (&action.effect_records, id == *action.id);
            // Each record lists at least one effect.
            let shown = if whole { usize::MAX } else { EFFECTS_SHOWN };
            action.effects = self.journal().effects(&records[..records.len().min(shown)]).await?;
            action.effects.truncate(shown);
        }
        Ok(trace)
    }

    /// The relationship as it stands, or `None` if the Principal has not established it.
    pub async fn relationship(&self) -> Result<Option<StewardRelationship>, Error> {
        self.journal().view(false, |state, _| state.relationship()).await
    }

    /// The registered participants that are not revoked.
    pub async fn participants(&self) -> Result<Vec<ParticipantCard>, Error> {
        self.journal().view(false, |state, _| state.participants()).await
    }

    /// The registered resources that are not revoked.
    pub async fn resources(&self) -> Result<Vec<ResourceCard>, Error> {
        self.journal().view(false, |state, _| state.resources()).await
    }

    /// What is known about the Principal, each piece under its own kind (§8).
    pub async fn knowledge(&self) -> Result<Vec<Arc<Knowledge>>, Error> {
        self.journal().view(false, |state, _| state.knowledge()).await
    }

    /// Up to `limit` records that follow revision `after`, exactly as they are stored. To show one to
    /// somebody, use [`Record::to_shown`].
    pub async fn records(&self, after: u64, limit: usize) -> Result<Vec<Record>, Error> {
        self.journal().sync().await?;
        Ok(self.journal().inner.store.read(after, limit).await?)
    }

    /// Waits for an order to end. Some [`Host`](crate::Host), here or in another process, has to
    /// be running meanwhile.
    pub async fn wait(&self, order: impl AsRef<str>) -> Result<Concluded, Error> {
        let id = Id::new(order)?;
        let order = id.clone();
        let ending = move |state: &State, _| {
            Some(state.concluded(state.data.orders.get(order.as_str())?, &Actor::Kernel))
        };
        self.watch(|| self.journal().view_of(&id, ending.clone())).await
    }

    /// Waits until `look` finds something, looking again whenever the log has grown.
    pub(crate) async fn watch<T, Look>(&self, look: impl Fn() -> Look) -> Result<T, Error>
    where
        Look: Future<Output = Result<Option<T>, Error>>,
    {
        let mut follower = Follower::default();
        loop {
            let changed = self.journal().inner.changed.listen();
            if let Some(found) = look().await? {
                return Ok(found);
            }
            follower.next(self.journal(), changed).await?;
        }
    }
}
