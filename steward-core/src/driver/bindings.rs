//! What a host has plugged in, shared by all its handles.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::journal::Journal;
use super::patrol::Watch;
use crate::artifacts::{ParticipantId, ResourceCard, ResourceId};
use crate::engine::gate::resource_id;
use crate::sync::{guarded, lock, unless};
use crate::{Participant, Runner};

/// How long a probe or a reconciliation may take before its answer counts as unknown.
const PATIENCE: Duration = Duration::from_secs(8);

pub(crate) type Credentials = dyn Fn(&str) -> Option<String> + Send + Sync;

pub(crate) type Checker = dyn Fn(&ResourceCard) -> Result<Box<dyn Runner>, String> + Send + Sync;

pub(crate) struct Shared {
    pub(crate) journal: Journal,
    pub(crate) participants: Mutex<HashMap<ParticipantId, Arc<dyn Participant>>>,
    pub(crate) runners: Mutex<HashMap<ResourceId, Arc<dyn Runner>>>,
    pub(crate) checker: Mutex<Option<Arc<Checker>>>,
    pub(crate) credentials: Option<Box<Credentials>>,
    pub(crate) memory: Option<Box<dyn crate::conversation::Memory>>,
    pub(crate) watch: futures_util::lock::Mutex<Watch>,
}

impl Shared {
    pub(crate) fn runner(&self, path: &str) -> Option<Arc<dyn Runner>> {
        lock(&self.runners).get(resource_id(path)).cloned()
    }

    /// Asks foreign code a question that it may be too slow or too broken to answer.
    pub(crate) async fn inquire<T>(&self, question: impl Future<Output = T>) -> Option<T> {
        unless(self.journal.inner.clock.sleep(PATIENCE), guarded(question)).await?.ok()
    }
}
