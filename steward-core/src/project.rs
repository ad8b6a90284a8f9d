//! Project stewardship: levels of autonomy, measured health, and initiatives that a person approves.
//!
//! A project is a directory resource with a level, which bounds every order that touches it, and
//! with checks, which measure it. These are the calls:
//!
//! | Handle | Calls |
//! |---|---|
//! | [`Reader`](crate::Reader) | `project`, `projects` |
//! | [`Steward`](crate::Steward) | `change_project`, `cycle`, `propose` |
//! | [`Principal`](crate::Principal) | `open_project`, `cycle`, `propose`, `set_mode`, `set_critical` |
//!
//! This crate starts no process. A cycle hands each check, as `exec` with the parameters `program`,
//! `args` and `timeout` (in seconds), to a [`Runner`](crate::Runner) from the host's
//! [checker](crate::Host::attach_checker). That answers with `stdout`, `stderr` and one of
//! `exit_code`, `signal` and `"ending": "timed_out"`, as `steward-local` does.
//!
//! ```
//! use steward_core::project::{Autonomy, Change, Health};
//! use steward_core::{Host, MemoryStore};
//!
//! # futures::executor::block_on(async {
//! let host = Host::open(MemoryStore::new()).await?;
//! let settings = Change {
//!     path: Some("/srv/app".into()),
//!     autonomy: Some(Autonomy::Builder),
//!     allow: Some(vec!["cargo".into()]),
//!     checks: Some(vec!["!tests: cargo test".parse()?]),
//!     ..Change::default()
//! };
//! let app = host.principal().open_project("app", settings).await?;
//! assert_eq!(app.health, Health::Unknown);
//!
//! // More autonomy is not the Steward's to take.
//! let more = Change { autonomy: Some(Autonomy::Steward), ..Change::default() };
//! assert!(host.steward().change_project("app", more).await?.is_some());
//! assert_eq!(host.reader().project("app").await?.settings.autonomy, Autonomy::Builder);
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

pub use crate::engine::project::{
    Autonomy, Change, Check, CheckOutcome, Health, Measurement, Mode, Proposal, Reading, Settings,
    Stage,
};
pub use crate::view::project::{Cycled, Initiative, Status};

/// The id of the relationship that opening a project starts in an empty store.
pub const RELATIONSHIP: &str = "rel-projects";
