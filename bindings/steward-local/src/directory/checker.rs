//! A project's folder, as its checks run in it.

use std::path::Path;

use steward_core::artifacts::ResourceCard;

use super::Directory;
use crate::{Local, LocalError};

impl Local {
    /// The runner of a project's checks, for [`Host::attach_checker`](steward_core::Host::attach_checker).
    ///
    /// It differs from [`directory`](Local::directory) in that a program can be named by any path,
    /// since the Principal chose each command, and a Rust project's `target` is a cache.
    ///
    /// # Errors
    ///
    /// If the card's `path` is no folder, leads through a link, or overlaps a protected place.
    pub fn checker(&self, card: &ResourceCard) -> Result<Directory, LocalError> {
        let refuse = |cause: String| Err(LocalError::new(&card.resource_id, cause));
        let (written, mut card) = (card.path.as_deref().unwrap_or_default(), card.clone());
        if Path::new(written).join("Cargo.toml").is_file() {
            card.cache.push("target".to_owned());
        }
        let directory = match Directory::open(self, &card, true) {
            Ok(directory) => directory,
            Err(cause) => return refuse(cause),
        };
        let real = &directory.0.path;
        // Whoever can replace a link would choose where the checks run, and what they may change.
        if real != Path::new(written) {
            return refuse(format!(
                "{written} leads to {}; open it by its real path",
                real.display()
            ));
        }
        if self.guard().sealed.lie_within(real) {
            return refuse(format!(
                "the store lies in {written}, where checks build; keep the store outside the project"
            ));
        }
        Ok(directory)
    }
}
