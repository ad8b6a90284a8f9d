#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod approvals;
mod hosts;
mod patience;
mod support;
