//! Accountable delegation among AI agents.
#![allow(dead_code)]

mod store;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use steward_artifacts as artifacts;
pub use steward_policy as policy;
pub use store::{FORMAT_VERSION, Head, Lock, MemoryStore, Record, Store, StoreError};
