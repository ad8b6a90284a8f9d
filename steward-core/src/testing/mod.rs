//! Checks and stand-ins for authors of bindings.

mod store;
mod store_rules;

pub use store::{BrokenStore, check_store, records};
