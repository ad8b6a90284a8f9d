//! What the Rig and MCP bindings share, with no dependency on either.
//!
//! [`Tools`] are Steward's own verbs, defined once for any framework to serve.

mod tool;
mod verbs;

pub use tool::{NoArguments, Tool, Tools};
