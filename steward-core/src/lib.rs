//! Accountable delegation among AI agents.

mod clock;
pub mod conformance;
pub mod conversation;
mod council;
mod driver;
pub mod engine;
mod error;
mod handle;
mod memory;
mod participant;
pub mod project;
mod runner;
mod store;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod view;

pub use async_trait::async_trait;
pub use clock::Clock;
pub use driver::transfer::{Audited, Bundle, export, verify};
pub use engine::admit::{Admission, Amendment, FieldChange, Placed, RunFile, Setup};
pub use engine::approval::Subject;
pub use engine::gate::{Call, Repeat, Request, Resolution, Touch};
pub use engine::goal::ClosedGoal;
pub use engine::grant::Standing;
pub use engine::note::{Note, NoteKind};
pub use engine::plan::Plan;
pub use engine::work::{Assignment, Concluded, Progress, Report, Verification};
pub use error::{Code, Error, Refusal, Remedy};
pub use handle::{
    ActError, Acted, Attempt, Done, Gate, Host, HostBuilder, Interruptions, Passage, Permit,
    Principal, Reader, Steward,
};
pub use participant::{Failure, Participant};
pub use runner::{InDoubt, Reconciled, Runner};
pub use steward_artifacts as artifacts;
pub use steward_policy as policy;
pub use store::{FORMAT_VERSION, Head, Lock, MemoryStore, Record, Store, StoreError};
pub use view::{
    Acceptance, ActionSummary, Digest, GoalSummary, GrantSummary, Matter, Pending, Plain,
    ResultSummary, Spending, Trace, Work,
};
