//! Views of goals that have left the state, rebuilt from their own stretch of the log.

use super::journal::Journal;
use super::replica::PAGE;
use crate::artifacts::{Id, Timestamp};
use crate::engine::State;
use crate::engine::event::Entry;
use crate::engine::ids::Serial;
use crate::error::{Error, refusal};
use crate::store::Record;

impl Journal {
    pub(crate) async fn record(&self, revision: u64) -> Result<Option<Record>, Error> {
        Ok(self.inner.store.read(revision.saturating_sub(1), 1).await?.pop())
    }

    /// What `read` finds about `id` in the state or, failing that, in the closed goal that had it.
    pub(crate) async fn view_of<T: Send + 'static>(
        &self,
        id: &Id,
        read: impl Fn(&State, Timestamp) -> Option<T> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(found) = self.view(false, read.clone()).await? {
            return Ok(found);
        }
        let missing = || {
            refusal!(NotFound, "{id} is not on record, or is not the kind of thing to name here")
        };
        let owner = self.owner_of(id).await?.ok_or_else(missing)?;
        let locate = move |state: &State, now| {
            Some((state.retired.get(owner.as_str())?.span, state.blank(), now))
        };
        let ((first, last), mut state, now) = self.view(true, locate).await?.ok_or_else(missing)?;
        for after in (first - 1..last).step_by(PAGE) {
            let page = self.inner.store.read(after, PAGE.min((last - after) as usize)).await?;
            page.iter().try_for_each(|record| state.recall(record))?;
            state.commit();
        }
        Ok(read(&state, now).ok_or_else(missing)?)
    }

    /// An id that the same goal is remembered by. The engine's own ids name a record, not a goal.
    async fn owner_of(&self, id: &Id) -> Result<Option<Id>, Error> {
        let Some((kind, revision)) =
            Serial::of(id.as_str()).filter(|(kind, _)| *kind != Serial::Verification)
        else {
            return Ok(Some(id.clone()));
        };
        let Some(record) = self.record(revision).await? else { return Ok(None) };
        let entry = Entry::read(&record)?;
        let asked = entry
            .event::<crate::engine::approval::ApprovalAsked>()
            .filter(|_| kind == Serial::Approval);
        let of_approval = asked.and_then(|asked| Id::new(asked.subject.owner()?).ok());
        Ok(of_approval.or_else(|| entry.by.order().cloned().map(Id::from)))
    }
}
