//! The handles. Each stamps who is asking, and none leads to one with more power.

mod admit;
mod attempt;
pub(crate) mod conversation;
mod cycle;
mod gate;
mod host;
pub(crate) mod inbox;
mod line;
mod ordinal;
mod permit;
mod principal;
mod project;
mod reader;
pub(crate) mod returns;
mod steward;

pub use attempt::Attempt;
pub use gate::{Acted, Gate, Passage};
pub use host::{Host, HostBuilder};
pub use permit::{ActError, Done, Permit};
pub use principal::{Interruptions, Principal};
pub use reader::Reader;
pub use steward::Steward;
