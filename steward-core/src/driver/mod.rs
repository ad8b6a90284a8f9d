//! The part that has effects: it appends what the engine decides, and only then lets things happen.

pub(crate) mod bindings;
mod cache;
mod content;
pub(crate) mod crew;
mod doubt;
pub(crate) mod end_hook;
pub(crate) mod follow;
mod job;
pub(crate) mod journal;
pub(crate) mod live;
pub(crate) mod patrol;
mod recall;
mod replica;
mod requests;
mod sweep;
pub(crate) mod task;
pub(crate) mod transfer;
