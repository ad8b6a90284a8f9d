#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod authority;
mod confinement;
mod conflicts;
mod contract;
mod crashes;
mod doubles;
mod exec;
mod files;
mod lifetime;
mod links;
mod misbehaviour;
mod network;
mod protocol;
mod repositories;
mod resuming;
mod support;
mod toolchains;
mod transactions;
mod undo;
mod versions;
mod watch;
