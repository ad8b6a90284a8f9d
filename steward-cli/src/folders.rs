//! The relationships that `steward exec` keeps, one for each folder that it has run in.

use std::path::{Path, PathBuf};

use steward_core::Setup;
use steward_core::artifacts::RelationshipId;

use crate::exit::Failure;
use crate::files;

const PREFIX: &str = "exec:";

/// The current folder, free of links.
pub fn current() -> Result<PathBuf, Failure> {
    std::env::current_dir().map_err(|error| files::unusable(".".as_ref(), &error))
}

/// The top of the Git work tree that `folder` lies in, or else that folder itself. A repository of
/// the whole home directory does not count.
pub fn project_of(folder: &Path) -> &Path {
    let top = folder.ancestors().find(|it| it.join(".git").exists());
    top.filter(|it| !holds_home(it)).unwrap_or(folder)
}

/// Whether a folder is the user's home or lies above it.
pub fn holds_home(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

/// The id of a folder's relationship.
pub fn relationship_of(folder: &Path) -> Result<RelationshipId, Failure> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let hash = blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex();
    Ok(RelationshipId::new(format!("{PREFIX}{name:.24}-{hash:.10}"))?)
}

/// Whether a relationship is that of a folder.
pub fn is_of_folder(id: &RelationshipId) -> bool {
    id.as_str().starts_with(PREFIX)
}

/// The nearest folder, from the current one up to the top of its Git work tree, whose relationship is
/// among `all`.
pub fn nearest(all: &[RelationshipId]) -> Option<(PathBuf, RelationshipId)> {
    for folder in current().ok()?.ancestors() {
        if let Some(id) = relationship_of(folder).ok().filter(|id| all.contains(id)) {
            return Some((folder.to_owned(), id));
        }
        if folder.join(".git").exists() {
            break;
        }
    }
    None
}

/// Whether a relationship has a run file or a resource in `folder`, or manages a folder around it.
pub fn works_in(setup: &Setup, folder: &Path) -> bool {
    let mut paths = setup.resources.iter().filter_map(|it| it.card.path.as_deref()).map(Path::new);
    paths.any(|path| path.starts_with(folder) || folder.starts_with(path))
        || setup.run_files.iter().any(|file| Path::new(&**file).starts_with(folder))
}
