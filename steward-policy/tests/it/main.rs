#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod charges;
mod check;
mod compare;
mod derive;
mod exact;
mod footprint;
mod laws;
mod messages;
mod reference;
mod size;
mod support;
mod syntax;
mod universe;
mod web;
