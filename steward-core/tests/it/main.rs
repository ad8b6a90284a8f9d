#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod approvals;
mod conformance;
mod conversations;
mod effects;
mod hosts;
mod limits;
mod patience;
mod planning;
mod project;
mod recovery;
mod results;
mod resuming;
mod secrets;
mod steering;
mod support;
mod transfer;
