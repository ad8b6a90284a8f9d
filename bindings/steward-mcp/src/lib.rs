//! MCP on both sides of the gate.
//!
//! - [`McpResource`] makes an MCP server a managed resource.
//! - [`Gateway`] is an MCP server through which any client can be the Steward, or a participant.
//!
//! Both run within a Tokio runtime. `docs/mcp.md` says what is enforced and what rests on trust.

mod command;
mod connection;
mod gateway;
mod resource;

pub use gateway::Gateway;
pub use resource::{McpError, McpResource};
pub use steward_tools::Tools;

fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("steward", env!("CARGO_PKG_VERSION"))
}
