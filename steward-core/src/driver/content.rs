//! Outputs and whole requests, which are read from their records on demand.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::journal::Journal;
use crate::engine::event::Entry;
use crate::engine::gate::{Call, EffectsPermitted, HeldChanges, Output, Whole};
use crate::engine::ids::Serial;
use crate::error::Error;
use crate::store::{Part, Record, StoreError};
use crate::{Effect, Matter, Pending, Subject};

impl Journal {
    pub(crate) async fn known_record(&self, revision: u64) -> Result<Record, Error> {
        let gone = || StoreError::at_record(revision, "the log ends before it");
        Ok(self.record(revision).await?.ok_or_else(gone)?)
    }

    /// The output in the record of an action's outcome.
    pub(crate) async fn output(&self, settled: u64) -> Result<Output, Error> {
        Ok(Output::read(&self.known_record(settled).await?)?)
    }

    /// A record's payload, if it is there.
    pub(crate) async fn payload<T: DeserializeOwned>(
        &self,
        revision: u64,
    ) -> Result<Option<T>, Error> {
        let record = self.known_record(revision).await?;
        let payload = record.part(Part::Payload).map(serde_json::from_str).transpose();
        Ok(payload.map_err(|error| StoreError::at_record(revision, error))?)
    }

    /// The permitted effects that these records list, oldest first.
    pub(crate) async fn effects(&self, records: &[u64]) -> Result<Vec<Effect>, Error> {
        let mut effects = Vec::new();
        for revision in records {
            let record = self.known_record(*revision).await?;
            let permitted = Entry::read(&record)?.event::<EffectsPermitted>();
            effects.extend(permitted.iter().flat_map(EffectsPermitted::effects));
        }
        Ok(effects)
    }

    /// The request of an action or an approval in full, if its record holds that.
    pub(crate) async fn whole(&self, id: &str) -> Result<Option<Whole<'static>>, Error> {
        match Serial::of(id) {
            Some((_, revision)) => self.payload(revision).await,
            None => Ok(None),
        }
    }

    /// Puts back into a call whatever the state leaves out of it.
    pub(crate) async fn restore(&self, id: &str, call: &mut Arc<Call>) -> Result<(), Error> {
        if !call.altered.is_empty()
            && let Some(whole) = self.whole(id).await?
        {
            *call = Arc::new(whole.call());
        }
        Ok(())
    }

    /// Puts the request, the effects and the diff back into an approval of effects.
    async fn restore_changes(&self, id: &str, subject: &mut Subject) -> Result<(), Error> {
        if let Subject::Changes { request, effects, diff, .. } = subject
            && let Some(record) = Serial::Approval.revision(id)
            && let Some(held) = self.payload::<HeldChanges>(record).await?
        {
            *request = Arc::new(Call::exact(&held.request, &held.resolution));
            (*effects, *diff) = (held.effects.into_owned(), held.diff);
        }
        Ok(())
    }

    /// Makes each matter show every byte that the Principal decides on.
    pub(crate) async fn in_full(&self, matters: &mut [Pending]) -> Result<(), Error> {
        for Pending { id, matter, .. } in matters {
            match matter {
                Matter::Approval { subject, .. } if matches!(**subject, Subject::Action { .. }) => {
                    if let Subject::Action { request, .. } = Arc::make_mut(subject) {
                        self.restore(id.as_str(), request).await?;
                    }
                }
                Matter::Approval { subject, .. } if subject.request().is_some() => {
                    self.restore_changes(id.as_str(), Arc::make_mut(subject)).await?;
                }
                Matter::PossibleRepeat { request, earlier, .. } => {
                    self.restore(id.as_str(), request).await?;
                    self.restore(&earlier.evidence, &mut earlier.request).await?;
                }
                Matter::UnknownOutcome { request, .. } => {
                    self.restore(id.as_str(), request).await?
                }
                Matter::Approval { .. }
                | Matter::Escalation { .. }
                | Matter::Verification { .. } => {}
            }
        }
        Ok(())
    }
}
