//! Adopting what another order made, whether a `write` or a command left it there.

use std::collections::HashMap;

use super::Attempt;
use crate::artifacts::WorkOrderId;
use crate::conversation::Exact;
use crate::engine::adoption::{AdoptEffect, Offer, is_same_content, not_as_made};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::{Adopt, State};
use crate::error::{Error, refusal};

/// The last that a result's cited commands did to a file.
struct Left {
    action: u64,
    /// `None` if the file was deleted, or its version is not on record.
    digest: Option<String>,
}

impl Attempt {
    /// The artifacts that can be adopted from an order that this one issued or depends on: those
    /// that its accepted result names, and of which it cites a `write` or a command that wrote them.
    pub async fn offered(&self, order: impl AsRef<str>) -> Result<Vec<Exact>, Error> {
        let (offer, mut left) = self.offer(&WorkOrderId::new(order)?).await?;
        let exact = |artifact: String| {
            let digest = match left.remove(&artifact) {
                Some(left) => left.digest?,
                None => offer.written.get(&artifact)?.1.clone()?,
            };
            Some(Exact { artifact, digest })
        };
        Ok(offer.artifacts.iter().cloned().filter_map(exact).collect())
    }

    /// Records building on exactly this version of an artifact. Any other version than the one
    /// that the order's accepted result wrote is refused as a [`Conflict`](crate::Code::Conflict).
    pub async fn adopt(&self, order: impl AsRef<str>, exact: Exact) -> Result<(), Error> {
        let adopt = Adopt { order: WorkOrderId::new(order)?, exact };
        self.line.ask(Fingerprint::of(&("adopt", &adopt)), false, self.adopt_live(adopt)).await
    }

    async fn adopt_live(&self, adopt: Adopt) -> Result<(), Error> {
        let (id, Exact { artifact, digest }) = (&adopt.order, &adopt.exact);
        let left = match self.line.noting_outage(self.offer(id).await) {
            Ok((_, mut left)) => left.remove(artifact),
            // The engine refuses it too, and records that.
            Err(Error::Refused(_)) => None,
            Err(error) => return Err(error),
        };
        match left {
            None => self.line.submit(adopt).await,
            Some(Left { digest: None, .. }) => {
                Err(refusal!(NotFound, "the result of {id} left no known version of {artifact}")
                    .into())
            }
            Some(Left { digest: Some(made), .. }) if !is_same_content(&made, digest) => {
                Err(not_as_made(id, artifact, &made).into())
            }
            Some(Left { action, .. }) => {
                self.line.submit(AdoptEffect { adopt, action: Serial::Action.id(action)? }).await
            }
        }
    }

    /// What an order offers, and those of its artifacts that a command was the last to change.
    async fn offer(&self, order: &WorkOrderId) -> Result<(Offer, HashMap<String, Left>), Error> {
        let (by, order) = (self.line.live.actor.clone(), order.clone());
        let journal = &self.line.shared.journal;
        let offer = journal.view(false, move |state: &State, _| state.offer(&by, &order)).await??;
        let mut left = HashMap::new();
        for (action, records) in &offer.commands {
            for effect in journal.effects(records).await? {
                let overwritten =
                    offer.written.get(&effect.resource).is_some_and(|it| it.0 > *action);
                if effect.changes_file()
                    && offer.artifacts.contains(&effect.resource)
                    && !overwritten
                {
                    let is_digest =
                        |it: &String| effect.action == "write" && is_same_content(it, it);
                    let digest = effect.version.clone().filter(is_digest);
                    left.insert(effect.resource, Left { action: *action, digest });
                }
            }
        }
        Ok((offer, left))
    }
}
