//! The handles. Each stamps who is asking, and none leads to one with more power.

mod admit;
mod answers;
mod attempt;
mod checks;
pub(crate) mod conversation;
mod cycle;
mod effects;
mod gate;
mod host;
pub(crate) mod inbox;
mod lease;
mod line;
mod ordinal;
mod permit;
mod principal;
mod project;
mod reader;
mod replay;
mod resume;
pub(crate) mod returns;
mod ruling;
mod seen;
mod services;
mod step;
mod steward;
mod texts;

pub use attempt::Attempt;
pub use gate::{Acted, Gate, Passage};
pub use host::{Host, HostBuilder};
pub use lease::Lease;
pub use permit::{ActError, Done, FromRecord, Permit};
pub use principal::{Interruptions, Principal};
pub use reader::Reader;
pub use seen::Seen;
pub use step::{OpenStep, Step};
pub use steward::Steward;
