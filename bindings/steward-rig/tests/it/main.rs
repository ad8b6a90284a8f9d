#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod guard;
mod participant;
mod support;
