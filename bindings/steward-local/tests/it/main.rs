#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod authority;
mod confinement;
mod conflicts;
mod contract;
mod doubles;
mod exec;
mod files;
mod lifetime;
mod links;
mod misbehaviour;
mod protocol;
mod resuming;
mod support;
mod toolchains;
mod undo;
mod versions;
mod watch;
