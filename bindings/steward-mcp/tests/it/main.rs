#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod client;
mod commands;
mod filesystem;
mod gateway;
mod git;
mod resuming;
mod support;
