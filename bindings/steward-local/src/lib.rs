//! Directories and confined programs as Steward resources and participants.
//!
//! A [`Local`] turns cards into a [`Directory`], which is a runner, and a [`CommandParticipant`].
//! Every program that they start is confined by the kernel to what its card and its grant allow,
//! and dies with the host. It all runs within a Tokio runtime, on Unix; confinement takes Linux.
//! `docs/local.md` says what is enforced and what rests on trust.
//!
//! ```no_run
//! use steward_core::Host;
//! use steward_core::artifacts::{ParticipantCard, ResourceCard};
//! use steward_local::Local;
//!
//! # async fn set_up(host: Host) -> Result<(), steward_core::Failure> {
//! let local = Local::new(".").protect("state");
//!
//! let mut repo = ResourceCard::new("repo", "directory")?;
//! repo.path = Some("project".into());
//! repo.writable = vec!["target".into()];
//! host.add_resource(repo.clone(), local.directory(&repo)?).await?;
//!
//! let mut worker = ParticipantCard::new("worker")?;
//! worker.command = vec!["python3".into(), "worker.py".into()];
//! host.add_participant(worker.clone(), local.participant(&worker)?).await?;
//! # Ok(()) }
//! ```

mod directory;
mod error;
mod guard;
mod local;
mod participant;
mod process;

pub use directory::{Directory, Ending, Entry, EntryKind, Ran, Survey, Watch};
pub use error::LocalError;
pub use local::Local;
pub use participant::CommandParticipant;
pub use process::{Child, Console, Process, Program};
