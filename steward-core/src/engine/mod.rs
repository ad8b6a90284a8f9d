//! The deterministic kernel, for hosts that have their own loop.
//!
//! Most programs use [`Host`](crate::Host) and never name this module. The engine does no I/O and
//! reads no clock: [`State::decide`] takes an [`Actor`], a [`Command`] and the time, and gives a
//! reply and the records to append. A host that drives it takes on two duties: to stamp each
//! command with who really gave it, and to act on a reply only once its records are durable.
//!
//! ```
//! use steward_core::artifacts::{StewardRelationship, Timestamp};
//! use steward_core::engine::{Actor, Establish, State};
//!
//! let relationship = StewardRelationship::new("rel-1", "owner", "steward")?;
//! let (mut state, mut records) = (State::new(), Vec::new());
//! let command = Establish(relationship);
//! state.decide(&Actor::Principal, &command, Timestamp::EPOCH, &mut records)?;
//! // Append `records` to a store here, and roll back if it refuses them.
//! state.commit();
//!
//! let mut copy = State::new();
//! records.iter().try_for_each(|record| copy.audit(record))?;
//! assert_eq!(copy.head(), state.head());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actor;
pub(crate) mod admit;
pub(crate) mod adoption;
pub(crate) mod approval;
pub(crate) mod budget;
mod command;
pub(crate) mod content;
pub(crate) mod conversation;
pub(crate) mod council;
pub(crate) mod delegate;
pub(crate) mod erase;
pub(crate) mod escalation;
pub(crate) mod event;
pub(crate) mod gate;
pub(crate) mod goal;
pub(crate) mod grant;
pub(crate) mod ids;
mod keep;
mod knowledge;
mod misplaced;
pub(crate) mod note;
pub(crate) mod plan;
pub(crate) mod project;
mod registry;
pub(crate) mod relationship;
pub(crate) mod resume;
pub(crate) mod retire;
mod revoke;
pub(crate) mod state;
mod steer;
mod stopwatch;
mod table;
pub(crate) mod takeover;
mod target;
pub(crate) mod text;
pub(crate) mod undo;
pub(crate) mod work;

pub use actor::Actor;
pub use adoption::Adopt;
pub use approval::Decide;
pub use budget::Spent;
pub use command::Command;
pub use conversation::{
    Advance, AwaitConclusion, AwaitRequest, Bind, Converse, HandOff, ReadInbox, Say, Step,
};
pub use escalation::{Answer, Escalate};
pub(crate) use gate::Outcome;
pub use gate::{Ask, Permitted, Ruling, Settle, recorded_output};
pub use goal::Close;
pub use ids::WorkerId;
pub use keep::Keep;
pub use knowledge::{Confirm, Forget, Remember};
pub use registry::{Probed, Register};
pub use relationship::{Establish, SetPolicy};
pub use revoke::Revoke;
pub use state::State;
pub use steer::{Bypass, Interrupted, Redirect};
pub use takeover::TakeOver;
pub use work::{
    AwaitOrder, AwaitReport, Begin, Cancel, DeclareLost, Dispatch, GiveUp, Park, RenewLease,
    Resume, Retry, Tick, Verify, Wait,
};
