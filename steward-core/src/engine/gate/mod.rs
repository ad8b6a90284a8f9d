//! The gate: every action is judged against the live chain and recorded before it happens.

mod ask;
mod call;
mod deed;
mod judge;
mod permit;
mod settle;

#[cfg(feature = "testing")]
pub(crate) use ask::RECORDED;
pub use ask::{Ask, Permitted, Ruling};
pub(crate) use call::{BARRED, resource_id};
pub use call::{Call, Repeat, Request, Resolution, Touch};
pub use deed::Deed;
pub(crate) use permit::{Action, ActionDenied, ActionPermitted, ActionReplayed};
pub(crate) use settle::ActionSettled;
pub use settle::{Outcome, Settle};
