//! What a person reads. Every view is worked out from the state; nobody writes one.

mod digest;
mod pending;
mod plain;
pub(crate) mod portfolio;
mod print;
pub(crate) mod project;
mod show;
mod trace;
mod work;

pub use digest::{Digest, GoalSummary, Spending};
pub use pending::{Matter, Pending};
pub use plain::Plain;
pub use show::GrantSummary;
pub use trace::{ActionSummary, Trace};
pub use work::{Acceptance, ResultSummary, Work};
