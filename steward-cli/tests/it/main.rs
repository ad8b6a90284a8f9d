#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod changes;
mod crashes;
mod deciding;
mod erasing;
mod exec;
mod inbox;
mod mcp;
mod projects;
mod reading;
mod report;
mod retrying;
mod running;
mod screen;
mod secrets;
// The store's own tests use more of it.
#[allow(dead_code)]
#[path = "../../../bindings/steward-pg-store/tests/it/server.rs"]
mod server;
mod stores;
mod support;
mod terminal;
mod undo;
mod upgrade;
