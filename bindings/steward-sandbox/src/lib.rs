//! Linux confinement for the programs that `steward-local` starts. It knows nothing of grants, and
//! its API follows the needs of that crate.
//!
//! A [`Sandbox`] starts a program in its own user, mount, process and IPC namespaces, where it sees
//! only a [`Layout`]. A [`Network`] gives several programs one private loopback, and reports each
//! connection that they try. Where namespaces are not available, [`spawn_restricted`] uses Landlock
//! and seccomp alone.

#![cfg(target_os = "linux")]

mod call;
mod dns;
mod filter;
mod kept;
mod layout;
mod metadata;
mod mounts;
mod namespaces;
mod netlink;
mod network;
mod rename;
mod restricted;
mod running;
mod sockets;
mod start;
#[allow(unsafe_code)]
mod sys;

pub use kept::Kept;
pub use layout::{Layout, Mount, Overlay};
pub use namespaces::{Namespaces, unmapped_id};
pub use network::{Connection, Network};
pub use rename::{Renamed, Renames};
pub use restricted::{Restricted, Right, spawn_restricted};
pub use running::{Running, Usage};
pub use start::{Sandbox, StartError};
pub use sys::is_being_written;
