//! The gate: every action is judged against the live chain and recorded before it happens.

mod action;
mod approve;
mod ask;
mod call;
mod deed;
mod edit;
mod effect;
mod evidence;
mod judge;
mod key;
mod permit;
mod recall;
mod repeat;
mod request;
mod seen;
mod settle;

pub(crate) use action::Action;
pub(crate) use approve::Inspected;
pub use ask::{Ask, Permitted, Ruling};
pub use call::Call;
pub(crate) use call::{CONTENT, Whole};
pub use deed::Deed;
pub(crate) use deed::DeedKind;
pub(crate) use effect::{
    ApprovedEffects, EffectRules, EffectVerdict, EffectsPermitted, Held, HeldChanges, Hold,
    Proposal, Propose,
};
pub use effect::{Effect, Proposed};
pub use evidence::{ChangedAfter, Evidence};
pub(crate) use key::KeyUse;
pub(crate) use permit::{ActionDenied, ActionPermitted};
pub(crate) use recall::Recalled;
pub(crate) use recall::{ActionAwaited, ActionReplayed, ActionUndelivered};
pub(crate) use request::{BARRED, is_background, resource_id};
pub use request::{Repeat, Request, Resolution, Touch};
pub(crate) use seen::Version;
pub use seen::Versions;
pub(crate) use settle::{ActionSettled, Exit, Output, SettleDoubt};
pub use settle::{Outcome, Settle, recorded_output};
