//! Taking up exactly the bytes that an accepted result made.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::State;
use super::actor::{Actor, Roles};
use super::command::{Command, Tx};
use super::content::ERASED;
use super::event::{Event, Stamp};
use super::ids::{Fingerprint, Serial};
use super::note::NoteKind;
use crate::artifacts::{Id, OrderStatus, WorkOrderId};
use crate::error::{Refusal, ensure, refusal};

/// One version of something that was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exact {
    /// The resource, as the result names it.
    pub artifact: String,
    /// The BLAKE3 hash of its content, in lowercase hexadecimal. For a file that a command wrote, an
    /// offer has as much of it as the runner recorded, which is at least the first 40 digits.
    pub digest: String,
}

impl Exact {
    /// The version of `artifact` that has this content.
    pub fn of(artifact: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        let digest = Fingerprint::of_bytes(content.as_ref()).to_string();
        Self { artifact: artifact.into(), digest }
    }
}

/// The fewest digits of a hash that stand for a file's content.
const MIN_DIGITS: usize = 40;

/// Whether `digest` is a whole or partial hash that starts with the `recorded` one.
pub(crate) fn is_same_content(recorded: &str, digest: &str) -> bool {
    let is_hex = digest.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    is_hex && recorded.len() >= MIN_DIGITS && digest.len() <= 64 && digest.starts_with(recorded)
}

pub(crate) fn not_as_made(order: &WorkOrderId, artifact: &str, digest: &str) -> Refusal {
    refusal!(
        Conflict,
        "{order} made {artifact} with the digest {digest}, which is not the one given"
    )
}

/// What an accepted result names, and the actions that it cites which may have made that.
pub(crate) struct Offer {
    pub(crate) artifacts: Vec<String>,
    /// The last cited `write` of each file, and the digest of its content if that is known.
    pub(crate) written: HashMap<String, (u64, Option<String>)>,
    /// The cited actions whose effects changed files, oldest first, with the records of those.
    pub(crate) commands: Vec<(u64, Vec<u64>)>,
}

impl State {
    /// What an order offers. An attempt learns this only of orders that it issued or depends on.
    pub(crate) fn offer(&self, by: &Actor, id: &WorkOrderId) -> Result<Offer, Refusal> {
        let (own, _) = self.attempt(by)?;
        let order = self.data.orders.get(id).filter(|order| {
            order.parent.as_ref() == Some(own.id()) || own.document.dependencies.contains(id)
        });
        let order = order.ok_or_else(|| refusal!(Forbidden, "{id} is no input of {}", own.id()))?;
        let claim = self.claim_of(order).filter(|_| order.status() == OrderStatus::Completed);
        let claim = claim.ok_or_else(|| refusal!(NotReady, "{id} has no accepted result"))?;

        let cited = claim.envelope.evidence_refs.iter();
        let cited =
            cited.filter_map(|it| Serial::Action.revision(it).zip(self.successful_action(it)));
        let mut cited: Vec<_> = cited.collect();
        cited.sort_unstable_by_key(|(seq, _)| *seq);
        let (mut written, mut commands) = (HashMap::new(), Vec::new());
        for (seq, action) in cited {
            let (call, effects) = (&action.call, action.effects.iter().filter(|it| it.files > 0));
            commands.extend(effects.map(|it| (seq, it.records.clone())));
            let altered = call.altered.iter().any(|name| name == "content");
            let digest = match (call.params.get("content"), altered) {
                (Some(short), _) if short == ERASED => Some(ERASED.to_owned()),
                (Some(Value::String(text)), false) => Some(Exact::of("", text).digest),
                (Some(short), true) => short["blake3"].as_str().map(str::to_owned),
                _ => None,
            };
            let writes = call.touched().filter(|(action, ..)| *action == "write");
            written.extend(writes.map(|(_, path, _)| (path.to_owned(), (seq, digest.clone()))));
        }
        Ok(Offer { artifacts: claim.envelope.artifacts.clone(), written, commands })
    }
}

/// An attempt adopts one version of an artifact. The same again changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adopt {
    /// The order whose accepted result made it.
    pub order: WorkOrderId,
    /// The version.
    pub exact: Exact,
}

impl Adopt {
    fn text(&self) -> Arc<str> {
        format!("{} from {}, blake3 {}", self.exact.artifact, self.order, self.exact.digest).into()
    }

    fn is_on_record(&self, tx: &Tx) -> Result<bool, Refusal> {
        let (own, text) = (tx.attempt(tx.by)?.0, self.text());
        let mut notes = tx.data.notes.under(tx.open_goal(own.goal())?.seq).map(|(_, note)| note);
        Ok(notes.any(|it| {
            (it.kind, it.work_order_id.as_ref(), &it.text)
                == (NoteKind::Adoption, Some(own.id()), &text)
        }))
    }
}

impl Command for Adopt {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if self.is_on_record(tx)? { Ok(()) } else { tx.emit(self.clone()).map(drop) }
    }
}

impl Event for Adopt {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, Exact { artifact, digest }) = (&self.order, &self.exact);
        let Offer { artifacts, mut written, .. } = state.offer(stamp.by, id)?;
        let made = written.remove(artifact).filter(|_| artifacts.contains(artifact));
        let made = made.and_then(|(_, digest)| digest).ok_or_else(|| {
            refusal!(NotFound, "the result of {id} names and cites a write of no such artifact")
        })?;
        let same = made == *digest || (state.auditing && made == ERASED);
        if same { Ok(()) } else { Err(not_as_made(id, artifact, &made)) }
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        if let Some(own) = stamp.by.order() {
            state.note(own.as_str(), NoteKind::Adoption, stamp, &self.text());
        }
    }
}

/// The same for a file that a command wrote. The state does not hold a command's effects, so the
/// driver compares the version with the record of this action's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AdoptEffect {
    #[serde(flatten)]
    pub(crate) adopt: Adopt,
    pub(crate) action: Id,
}

impl Command for AdoptEffect {
    type Reply = ();
    const READS_HISTORY: bool = false;

    fn decide(&self, tx: &mut Tx) -> Result<(), Refusal> {
        if self.adopt.is_on_record(tx)? { Ok(()) } else { tx.emit(self.clone()).map(drop) }
    }
}

impl Event for AdoptEffect {
    const BY: Roles = Roles::ATTEMPT;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (id, artifact, action) = (&self.adopt.order, &self.adopt.exact.artifact, &self.action);
        let (offer, (seq, _)) = (state.offer(stamp.by, id)?, state.action(action.as_str())?);
        let made = offer.artifacts.contains(artifact)
            && offer.commands.iter().any(|(cited, _)| *cited == seq)
            && offer.written.get(artifact).is_none_or(|(write, _)| *write <= seq);
        ensure!(made, NotFound, "the result of {id} does not offer {artifact} as {action} left it");
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        self.adopt.apply(state, stamp);
    }
}
