//! What a host needs to know of the run files behind the cards.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::artifacts::{Id, ParticipantCard, ResourceCard};
use crate::engine::State;
use crate::engine::actor::Roles;
use crate::engine::event::{Event, Stamp};
use crate::engine::registry::Card;
use crate::error::Refusal;

/// All that it takes to attach a relationship's participants and runners from the record alone.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Setup {
    /// The participants that are not revoked.
    pub participants: Vec<Placed<ParticipantCard>>,
    /// The resources that are not revoked.
    pub resources: Vec<Placed<ResourceCard>>,
    /// Every run file that was admitted. No participant may change one.
    pub run_files: Vec<Arc<str>>,
}

/// A card as it was registered, and where its command starts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Placed<T> {
    /// The card.
    pub card: Arc<T>,
    /// Its run file's folder, if it has a command and came in a run file.
    pub folder: Option<Arc<str>>,
}

impl State {
    /// The cards with their folders, and the run files.
    pub fn setup(&self) -> Setup {
        let data = &self.data;
        let participants = data.participants.iter().map(|(id, it)| self.placed(id.as_str(), it));
        let resources = data.resources.iter().map(|(id, it)| self.placed(id.as_str(), it));
        Setup {
            participants: participants.flatten().collect(),
            resources: resources.flatten().collect(),
            run_files: data.run_files.keys().cloned().collect(),
        }
    }

    fn placed<T>(&self, id: &str, card: &Card<T>) -> Option<Placed<T>> {
        let folder = self.data.folders.get(id).cloned();
        (!card.revoked).then(|| Placed { card: card.document.clone(), folder })
    }
}

/// A run file is seen for the first time, or gives cards' commands a folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct FilePlaced {
    pub(super) file: Arc<str>,
    pub(super) folder: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cards: Vec<Id>,
}

impl Event for FilePlaced {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, _: &Stamp) -> Result<(), Refusal> {
        state.ensure_in_force()?;
        self.cards.iter().map(Id::as_str).try_for_each(|id| {
            state.participant(id).map(drop).or_else(|_| state.resource(id).map(drop))
        })
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        state.data.run_files.insert(self.file, ());
        for card in self.cards {
            state.data.folders.insert(card, self.folder.clone());
        }
    }
}
