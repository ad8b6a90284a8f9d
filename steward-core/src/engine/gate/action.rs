//! What the state knows of an action that was permitted.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::effect::EffectTally;
use super::repeat::Holder;
use super::request::Repeat;
use super::settle::{Exit, Outcome};
use crate::artifacts::{Budget, Id, WorkOrderId};
use crate::engine::State;
use crate::engine::ids::{Fingerprint, Serial, WorkerId};
use crate::engine::text::is_default;
use crate::engine::work::Order;
use crate::error::{Refusal, refusal};

/// A hash of an order and a request, and which time the order made that request in one pass.
pub(crate) type Occurrence = (Fingerprint, u32);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Action {
    pub(crate) order: WorkOrderId,
    pub(crate) call: Arc<Call>,
    /// `None` if it changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<Occurrence>,
    /// The grant and rule that let it through.
    pub(crate) basis: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Id>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) own_tool: bool,
    /// `None` until it is settled. It holds no output.
    pub(crate) outcome: Option<Outcome>,
    /// The record of that outcome, which has the output.
    pub(crate) settled: u64,
    /// Whether its outcome was unknown at some time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) doubted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<Box<Change>>,
    /// `None` unless its runner has had effects permitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) effects: Option<Box<EffectTally>>,
}

/// The rest of an action that changes something.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Change {
    /// The pass that made it, or 0 once that pass has let go of it.
    pub(super) pass: u64,
    /// The hash of its request, which format 1 does not have.
    pub(super) identity: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Budget::is_empty")]
    pub(super) charges: Budget,
    /// Who may be carrying it out, if this store's locks can tell whether that one lives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) worker: Option<WorkerId>,
    /// For an outward effect, who knows of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) holder: Option<Holder>,
    /// For a write, a hash of its file and of the text that it adds there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) adds: Option<Fingerprint>,
    /// For a command, whether it added to the end of a file.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) appended: bool,
    /// For a command, how it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exit: Option<Exit>,
    /// Whether its outcome is only the Principal's word.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) assumed: bool,
    /// Whether its outcome was in doubt, and no attempt has been told it since.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) untold: bool,
    /// Whether an earlier try at it may have succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) unsure: bool,
    /// Whether it met a conflict where an earlier try may have succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) conflict: bool,
    /// Whether it is one of its order's checks, which the host runs.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) check: bool,
    /// The record of what its runner kept to undo it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) undo: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) undone: bool,
}

impl Action {
    pub(crate) fn pass(&self) -> u64 {
        self.change.as_ref().map_or(0, |change| change.pass)
    }

    /// The hash by which its request is known again.
    pub(crate) fn identity(&self) -> Option<Fingerprint> {
        self.change.as_ref()?.identity.or(Some(self.effect?.0))
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Done(_)))
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed(_)))
    }

    pub(crate) fn exit(&self) -> Option<&Exit> {
        self.change.as_ref()?.exit.as_ref()
    }

    pub(crate) fn ended_in_error(&self) -> bool {
        self.exit().is_some_and(|exit| !exit.success)
    }

    /// How many of its permitted effects change something in a managed resource.
    pub(crate) fn files_changed(&self) -> u64 {
        self.effects.as_ref().map_or(0, |effects| effects.files)
    }

    /// Whether it is atomic and has no permitted effects, so that nothing can have happened yet.
    pub(super) fn has_not_begun(&self) -> bool {
        self.call.atomic && self.effects.is_none()
    }

    /// Whether it is atomic and has changed no file.
    pub(crate) fn left_files_alone(&self) -> bool {
        self.call.atomic && self.files_changed() == 0
    }

    /// Whether its runner is asked what became of it, if that is unknown.
    pub(crate) fn is_reconciled(&self) -> bool {
        self.call.repeat == Repeat::Unsafe || (self.call.atomic && self.change.is_some())
    }

    /// Whether an unknown outcome has to be found out, since the action cannot simply be done again.
    pub(super) fn needs_outcome(&self) -> bool {
        self.is_reconciled() || self.change.as_ref().is_some_and(|it| it.conflict)
    }

    /// Whether it may have succeeded, and nobody has to find out since it is safe to repeat.
    pub(super) fn is_left_unknown(&self) -> bool {
        !self.stands() && !self.has_failed()
    }

    /// Whether that is so, or it never began after a try that may have succeeded.
    pub(super) fn leaves_doubt(&self) -> bool {
        let inherited = self.change.as_ref().is_some_and(|it| it.unsure);
        self.is_left_unknown() || (inherited && !self.doubted && !self.is_done())
    }

    /// Whether it happened, or is under way, or has an outcome that somebody has yet to find out.
    pub(super) fn stands(&self) -> bool {
        self.outcome.is_none() || self.is_done() || (!self.has_failed() && self.needs_outcome())
    }
}

/// The place of a request among its order's effects.
pub(super) struct Place {
    pub(super) effect: Occurrence,
    /// The action by which the present pass has already tried it.
    pub(super) tried: Option<u64>,
    /// Whether the last try at it, which was safe to repeat, may have succeeded.
    pub(super) unsure: bool,
}

impl State {
    pub(crate) fn action(&self, id: &str) -> Result<(u64, &Action), Refusal> {
        let found =
            Serial::Action.revision(id).and_then(|seq| Some((seq, self.data.actions.get(&seq)?)));
        found.ok_or_else(|| refusal!(NotFound, "there is no action {id} in an open goal"))
    }

    pub(crate) fn successful_action(&self, id: &str) -> Option<&Action> {
        let action = self.data.actions.get(&Serial::Action.revision(id)?)?;
        let undone = action.change.as_ref().is_some_and(|change| change.undone);
        (action.is_done() && !undone).then_some(action)
    }

    pub(crate) fn update_change(&mut self, seq: u64, update: impl FnOnce(&mut Change)) {
        if let Some(change) = self.data.actions.get_mut(&seq).and_then(|it| it.change.as_mut()) {
            update(change);
        }
    }

    /// Makes the same request again a new effect, though its pass goes on.
    pub(crate) fn leave_pass(&mut self, seq: u64) {
        self.update_change(seq, |change| change.pass = 0);
    }

    pub(super) fn key_for(&self, effect: &Occurrence) -> String {
        format!("{:.32}", Fingerprint::of(&(self.data.meta.origin, effect)))
    }

    /// Stands for an order in this log, and for no order in any other.
    pub(super) fn order_scope(&self, order: &Order) -> Fingerprint {
        Fingerprint::of(&(self.data.meta.origin, order.id(), order.past.nonce))
    }

    /// The key that an action's runner was given, unless a copy of the log has left it out.
    pub(crate) fn idempotency_key(&self, action: &Action) -> Option<String> {
        let keyed = action.change.as_ref()?.key.map(|key| (key, 0));
        let effect = keyed.or(action.effect).filter(|(hash, _)| *hash != Fingerprint::ERASED)?;
        Some(self.key_for(&effect))
    }

    /// Where the `nth` time that the present pass makes a request belongs. A try that did not
    /// happen leaves its place, and so its idempotency key, to the next, in whichever pass.
    pub(super) fn place(&self, order: &Order, request: Fingerprint, nth: u32) -> Place {
        let (id, revision, mut taken) = (order.id(), order.counts.revision, 0u32);
        loop {
            let hash = match taken {
                0 => Fingerprint::of(&(id, revision, request)),
                _ => Fingerprint::of(&(id, revision, request, taken)),
            };
            let seq = self.data.effects.get(&(hash, nth)).copied();
            let action = seq.and_then(|seq| self.data.actions.get(&seq));
            let own = action.is_some_and(|it| it.pass() == order.past.pass);
            if own || !action.is_some_and(Action::stands) {
                let unsure = action.is_some_and(Action::leaves_doubt);
                return Place { effect: (hash, nth), tried: seq.filter(|_| own), unsure };
            }
            taken += 1;
        }
    }

    /// The same for a host that does not count: the first time whose outcome it has not been told.
    pub(super) fn next_place(&self, order: &Order, request: Fingerprint) -> Place {
        let told = |it: &Action| it.change.as_ref().is_some_and(|change| !change.untold);
        let mut nth = 0;
        loop {
            let place = self.place(order, request, nth);
            let tried = place.tried.and_then(|seq| self.data.actions.get(&seq));
            if !tried.is_some_and(|it| it.outcome.is_none() || (it.is_done() && told(it))) {
                return place;
            }
            nth += 1;
        }
    }
}
