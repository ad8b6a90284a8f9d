//! Programs: found on the host's PATH, confined by the kernel, and killed as a whole.

mod access;
mod child;
mod console;
mod git_user;
mod group;
mod hints;
#[cfg(target_os = "linux")]
mod isolated;
mod launch;
#[cfg(target_os = "linux")]
mod limits;
mod machine;
mod output;
mod program;
mod scratch;

pub(crate) use access::{Access, Right};
pub use child::{Child, Process};
pub use console::Console;
pub(crate) use git_user::GitUser;
pub(crate) use hints::Complaint;
#[cfg(target_os = "linux")]
pub(crate) use isolated::{View, probe};
pub(crate) use launch::{Launch, Terms};
pub(crate) use machine::{Machine, is_program};
pub(crate) use output::{Capture, EchoFilter, Secrets};
pub use program::Program;
pub(crate) use scratch::Scratch;
