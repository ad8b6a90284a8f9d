//! A hash-chained JSON Lines journal that stores Steward relationships.
//!
//! [`FsStore`] is the reference [`Store`](steward_core::Store). It syncs each append once before
//! acknowledging it, is safe for several processes on one Unix machine, and needs no async runtime.
//!
//! ```
//! use steward_core::Store;
//! use steward_fs_store::FsStore;
//!
//! # let dir = tempfile::tempdir()?;
//! let store = FsStore::open(&dir, &"rel-1".parse()?)?;
//! assert!(futures::executor::block_on(store.read(0, 100))?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod fault;
mod files;
mod header;
mod journal;
mod layout;
mod lines;
mod locks;
mod mark;
mod shared;
#[cfg(test)]
mod simulation;
mod store;
mod watch;

pub use store::FsStore;
