//! What the log says so far.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::approval::Approval;
use super::budget::Account;
use super::conversation::{Conversation, Hint, Open};
use super::erase::Erasure;
use super::escalation::Escalation;
use super::gate::{Action, DeedKind, KeyUse, Recalled};
use super::goal::{Goal, Intent};
use super::grant::Grant;
use super::ids::{Fingerprint, WorkerId};
use super::knowledge::Known;
use super::note::Note;
use super::project::Project;
use super::registry::Card;
use super::relationship::Meta;
use super::resume::Taped;
use super::retire::Retired;
use super::table::{Index, Slot, Table, Undo};
use super::work::{Claim, Order};
use crate::artifacts::{
    EscalationId, GoalId, GrantId, Id, IntentId, ParticipantCard, ParticipantId, ResourceCard,
    ResourceId, Timestamp, WorkOrderId,
};
use crate::debug::debug;
use crate::store::Head;

/// The end of the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub(crate) revision: u64,
    pub(crate) head: Head,
    pub(crate) at: Timestamp,
}

impl Default for Tip {
    fn default() -> Self {
        Self { revision: 0, head: Head::EMPTY, at: Timestamp::EPOCH }
    }
}

/// The secret from which the salts of records are derived.
#[derive(Clone, Copy)]
pub(crate) struct SaltKey(pub(crate) [u8; 32]);

impl Default for SaltKey {
    /// The standard library seeds its hashers with 128 random bits from the system.
    fn default() -> Self {
        let random = RandomState::new();
        let words = [0u8, 1, 2, 3].map(|word| random.hash_one(word).to_le_bytes());
        Self(blake3::hash(words.as_flattened()).into())
    }
}

macro_rules! state {
    ($($(#[$doc:meta])* $field:ident: $container:ty,)+) => {
        /// A relationship as its records describe it: a fold of the log.
        #[derive(Clone, Default)]
        pub struct State {
            pub(crate) data: Data,
            /// Where the last [`commit`](State::commit) left the log.
            pub(crate) committed: Tip,
            pub(crate) retired: Retired,
            /// The orders that changed since the driver last looked.
            pub(crate) touched: Vec<WorkOrderId>,
            /// Rises whenever an order may have become able to start.
            pub(crate) stirred: u64,
            /// What costly records have added to a replay, counted in ordinary records.
            pub(crate) toil: u64,
            pub(crate) salt_key: SaltKey,
            /// Whether a record that was read back is being checked, and not a new one.
            pub(crate) auditing: bool,
        }

        /// The part of the state that a snapshot holds. A thing's `seq` is the revision of the
        /// record that made it; keys of two of them read (owner, member).
        #[derive(Clone, Default, Serialize, Deserialize)]
        pub(crate) struct Data {
            pub(crate) tip: Tip,
            $($(#[$doc])* pub(crate) $field: $container,)+
        }

        /// A point to which changes can be undone.
        #[derive(Default)]
        pub(crate) struct Mark {
            tip: Tip,
            $($field: usize,)+
        }

        impl Data {
            pub(crate) fn mark(&self) -> Mark {
                Mark { tip: self.tip, $($field: self.$field.depth(),)+ }
            }

            pub(crate) fn undo_to(&mut self, mark: &Mark) {
                self.tip = mark.tip;
                $(self.$field.undo_to(mark.$field);)+
            }

            fn keep(&mut self) {
                $(self.$field.keep();)+
            }
        }
    };
}

state! {
    meta: Slot<Meta>,
    knowledge: Index<Id, Known>,
    participants: Index<ParticipantId, Card<ParticipantCard>>,
    resources: Index<ResourceId, Card<ResourceCard>>,
    /// Where the command on a card starts.
    folders: Index<Id, Arc<str>>,
    run_files: Index<Arc<str>, ()>,
    /// What a run file says of a grant that has ended, once the Principal has approved that.
    restated: Table<GrantId, Fingerprint>,
    intents: Table<IntentId, Intent>,
    goals: Table<GoalId, Goal>,
    grants: Table<GrantId, Grant>,
    orders: Table<WorkOrderId, Order>,
    /// The nodes of the budget tree that state or have spent something.
    accounts: Table<Id, Account>,
    /// Every result that was reported, by order.
    results: Index<(u64, u64), Claim>,
    actions: Index<u64, Action>,
    approvals: Index<u64, Approval>,
    escalations: Table<EscalationId, Escalation>,
    /// What the digest must not lose, by goal; the relationship's own are under 0.
    notes: Index<(u64, u64), Note>,
    /// When each worker with attempts last showed that it was alive.
    workers: Index<WorkerId, Timestamp>,
    conversations: Table<Id, Conversation>,
    /// The requests to members that are not settled.
    requests: Index<u64, Open>,
    hints: Index<u64, Hint>,
    projects: Index<ResourceId, Project>,
    /// The trigger keys of the cycles that were completed since things were last retired.
    triggers: Index<Id, u64>,

    /// The orders and grants of a goal.
    members: Index<(u64, u64), Id>,
    /// What ends with an order or a grant.
    below: Index<(u64, u64), Id>,
    /// The orders that wait for an order to finish or a grant to be approved.
    dependents: Index<(u64, u64), WorkOrderId>,
    /// What an order waits for the Principal to approve, answer or say the outcome of.
    asks: Index<(u64, u64), Id>,
    /// The approvals of an order that are pending, or approved and not used.
    unspent: Index<(u64, u64), ()>,
    /// An order's approvals of effects that are open, or rejected with nobody told so yet.
    holds: Index<(u64, u64), ()>,
    /// The orders that could start, by lane.
    ready: Index<(u64, u64), WorkOrderId>,
    /// The first order of each lane.
    heads: Index<u64, WorkOrderId>,
    /// The orders that have an attempt.
    running: Index<u64, WorkOrderId>,
    /// The orders whose result is neither accepted nor rejected.
    reported: Index<u64, WorkOrderId>,
    /// The attempts that hold a slot.
    active: Index<u64, ()>,
    /// The attempts that want their slot back.
    queued: Index<u64, WorkOrderId>,
    /// Where active attempts can change things.
    claims: Index<(Arc<str>, u64), WorkOrderId>,
    /// When an order, goal or approval runs out of time.
    timers: Index<(Timestamp, u64), Id>,
    /// When a failed order may be tried again.
    retries: Index<(Timestamp, u64), WorkOrderId>,
    /// The permitted actions of an order that are not settled.
    unsettled: Index<(u64, u64), ()>,
    /// The actions whose outcome nobody knows.
    unknown: Index<u64, ()>,
    /// The orders that wait to hear what became of another's action, by that action.
    awaiting: Index<(u64, u64), WorkOrderId>,
    /// The changes that an order or those below it have made, or may have.
    deeds: Index<(u64, DeedKind, u64), ()>,
    /// Those of them that are commands and may have changed files, by whether that is known.
    changing_commands: Index<(u64, bool, u64), ()>,
    /// The latest action for the n-th time that an order made a request.
    effects: Table<(Fingerprint, u32), u64>,
    /// The outward effects by top-level order, by a hash of what they are like, and by the pass
    /// that knows of them.
    outward: Index<(u64, u64, u64, u64), ()>,
    /// The latest local change by top-level order, by a hash of its request or of what it adds, and
    /// by pass.
    edits: Index<(u64, u64, u64), u64>,
    /// The keys that requests have used, whatever became of their goals.
    keys: Table<Fingerprint, KeyUse>,
    /// The orders that got the outcome of another's action, by that action.
    recalled: Index<(u64, u64), Recalled>,
    /// The versions of a resource that an order has seen, by the record at which it saw each.
    seen: Index<(u64, Arc<str>, u64), Arc<str>>,
    /// The latest run of each of an order's checks.
    checks: Index<(u64, u64), u64>,
    /// The calls that an order's next attempt can replay, by record.
    tapes: Index<(u64, u64), Taped>,
    /// The spending that was reported among them, which replay does not charge again.
    taped_spending: Index<(u64, u64), (Arc<str>, u64)>,
    /// The records of an order whose content is only for resuming it.
    scratch: Index<(u64, u64), ()>,
    /// The actions that the Principal has started to undo, with no outcome on record.
    undoing: Index<u64, WorkOrderId>,
    /// The actions whose files the Principal has put back, and whether that undid them wholly. It
    /// outlasts their goals.
    undone: Index<u64, bool>,
    /// The content that the store has yet to remove, by the record that it is or is ordered in.
    erasures: Index<u64, Erasure>,
    /// The erased goals that have yet to leave the state.
    erased: Index<GoalId, ()>,
    /// The goals after the first that share an intent, and whether each is erased. `None` is the first.
    intent_goals: Index<(IntentId, Option<GoalId>), bool>,
    /// The latest approval for an exact request.
    asked: Table<Fingerprint, u64>,
    /// A member's unanswered requests.
    inboxes: Index<(ParticipantId, u64), ()>,
    /// The steers that have not been read.
    steers: Index<u64, ()>,
    /// The answers that a conversation is owed.
    returns: Index<(Id, u64), ()>,
    /// The answers that have arrived and are not accepted: conversations' under 0, peers' under 1.
    arrived: Index<(u64, u64), Id>,
}

debug!(State);

impl State {
    /// The state of an empty log.
    pub fn new() -> Self {
        Self::default()
    }

    /// The revision of the last record that it reflects.
    pub fn revision(&self) -> u64 {
        self.data.tip.revision
    }

    /// The hash of that record.
    pub fn head(&self) -> Head {
        self.data.tip.head
    }

    /// Keeps what was decided since the last commit. Call it once the store has those records.
    pub fn commit(&mut self) {
        self.data.keep();
        self.committed = self.data.tip;
        self.touched.clear();
    }

    /// Undoes what was decided since the last commit, because the store did not take its records.
    pub fn rollback(&mut self) {
        self.data.undo_to(&Mark { tip: self.committed, ..Mark::default() });
        self.touched.clear();
        self.stirred += 1;
    }
}
