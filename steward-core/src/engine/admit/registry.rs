//! Admitting a run file's relationship and cards.

use std::sync::Arc;

use serde_json::{Value, json};

use super::amendment::Amendment;
use super::file::RunFile;
use super::setup::FilePlaced;
use crate::artifacts::{Artifact, GrantId, Id, StewardRelationship};
use crate::engine::command::{Command, Tx};
use crate::engine::registry::Card;
use crate::engine::work::Stop;
use crate::engine::{Register, State};
use crate::error::{Refusal, refusal};
use crate::policy::Authority;

pub(super) fn standing(relationship: &StewardRelationship) -> Result<Authority, Refusal> {
    Authority::standing(relationship).map_err(|error| refusal!(Invalid, "{error}"))
}

impl State {
    /// What a grant means under `policy`, which need not be the one in force.
    pub(super) fn meaning(
        &self,
        policy: &Authority,
        grant: Option<&GrantId>,
    ) -> Result<Authority, Refusal> {
        let chain: Vec<_> = self.chain(grant).collect();
        let meaning = chain.iter().rev().try_fold(policy.clone(), |above, grant| {
            if grant.beyond {
                above.beyond(grant.document())
            } else {
                above.narrow(grant.document())
            }
        });
        meaning.map_err(|error| refusal!(Invalid, "{error}"))
    }

    fn relationship_amendment(
        &self,
        old: &StewardRelationship,
        new: &StewardRelationship,
    ) -> Result<Amendment, Refusal> {
        let mut amendment = Amendment::between(new.relationship_id.clone(), old, new);
        let same_policy = old.standing_authority == new.standing_authority;
        let same_classes = old.action_classes == new.action_classes;
        if self.data.meta.policy_revoked && !same_policy {
            amendment.warn("the standing policy was revoked, and this one would be in force");
        }
        if same_policy && same_classes {
            return Ok(amendment);
        }
        let (before, after) = (standing(old)?, standing(new)?);
        amendment.weigh("the standing policy", &before, &after)?;

        // A grant can gain where the policy does not: by a class that it names, or, if it goes
        // beyond the policy, by a forbid that is dropped.
        let may_gain = |id| !same_classes || self.chain(Some(id)).any(|it| it.beyond);
        let live = self.data.members.values().filter_map(|id| self.data.grants.get(id.as_str()));
        for id in live.filter(|it| !it.is_over()).map(|it| it.id()).filter(|id| may_gain(*id)) {
            let (old, new) = (self.meaning(&before, Some(id))?, self.meaning(&after, Some(id))?);
            let mut own = Amendment::new(id.clone());
            if own.weigh(id.as_str(), &old, &new)? {
                own.consequences.into_iter().for_each(|line| amendment.warn(line));
                amendment.witness = amendment.witness.or(own.witness);
            }
        }
        Ok(amendment)
    }
}

impl RunFile {
    pub(super) fn establish(&self, tx: &mut Tx) -> Result<Option<Amendment>, Refusal> {
        let Some(new) = &self.relationship else { return tx.policy().map(|_| None) };
        let old = tx.policy().ok().map(|it| &it.document).filter(|old| *old != new);
        let amendment = old.map(|old| tx.relationship_amendment(old, new)).transpose();
        amendment
            .and_then(|amendment| tx.set_relationship(new.clone(), true, false).map(|()| amendment))
            .map_err(|refusal| refusal.about(new.relationship_id.clone()))
    }

    pub(super) fn register(&self, tx: &mut Tx) -> Result<Vec<Amendment>, Refusal> {
        let (mut amendments, mut cards) = (Vec::new(), Vec::new());
        let mut admit =
            |tx: &mut Tx, id: Id, runs: bool, change: Option<Amendment>, card: Register| {
                if change.as_ref().is_none_or(|it| it.passed_over.is_none()) {
                    card.decide(tx).map_err(|refusal| refusal.about(id.clone()))?;
                    let usable =
                        tx.participant(id.as_str()).is_ok() || tx.resource(id.as_str()).is_ok();
                    let moved = tx.data.folders.get(&id) != self.folder.as_ref();
                    cards.extend((runs && usable && moved).then_some(id));
                }
                amendments.extend(change);
                Ok::<_, Refusal>(())
            };
        for card in &self.resources {
            let (id, runs) = (Id::from(&card.resource_id), !card.command.is_empty());
            let change =
                self.card_amendment(tx, &id, tx.data.resources.get(id.as_str()), card, runs);
            admit(tx, id, runs, change, card.clone().into())?;
        }
        for card in &self.participants {
            let (id, runs) = (Id::from(&card.participant_id), !card.command.is_empty());
            let known = tx.data.participants.get(id.as_str());
            let change = self.card_amendment(tx, &id, known, card, runs);
            admit(tx, id, runs, change, card.clone().into())?;
        }
        if let Some((file, folder)) = self.file.clone().zip(self.folder.clone())
            && !(cards.is_empty() && tx.data.run_files.contains_key(&file))
        {
            tx.emit(FilePlaced { file, folder, cards })?;
        }

        // The same request may now touch another file, and a running program is not the one named.
        if amendments.iter().any(|it| it.needs_approval) {
            for order in tx.data.running.values().cloned().collect::<Vec<_>>() {
                tx.stop_attempt(&order, Stop::Redirected)?;
            }
            tx.void_approvals("a card was changed")?;
        }
        Ok(amendments)
    }

    fn card_amendment<T: Clone + PartialEq + Into<Artifact>>(
        &self,
        state: &State,
        id: &Id,
        known: Option<&Card<T>>,
        card: &T,
        runs: bool,
    ) -> Option<Amendment> {
        let known = known?;
        let mut amendment = Amendment::between(id.clone(), &*known.document, card);
        if runs && self.folder.is_some() {
            let text = |folder: Option<&Arc<str>>| -> Value { json!(folder) };
            let (from, to) = (text(state.data.folders.get(id)), text(self.folder.as_ref()));
            amendment.differ("card", "folder", &from, &to);
        }
        let amendment = Some(amendment).filter(|it| !it.fields.is_empty())?;
        Some(if known.revoked { amendment.pass_over("it is revoked") } else { amendment })
    }
}
