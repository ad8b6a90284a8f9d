//! Where the records are: a directory, or a PostgreSQL database.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use steward_core::Store;
use steward_core::artifacts::RelationshipId;
use steward_fs_store::FsStore;
use steward_pg_store::PgStore;

use crate::exit::Failure;

/// A place that holds any number of relationships. It never displays a URL, which may hold a password.
pub enum Location {
    Directory(PathBuf),
    Postgres(String),
}

impl Location {
    /// The place that `--store` names, or else the one in the user's state directory.
    pub fn new(named: Option<&OsStr>) -> Result<Self, Failure> {
        let Some(named) = named else { return default_directory().map(Self::Directory) };
        match named.to_str().and_then(|text| Some((text, text.split_once("://")?.0))) {
            Some((url, "postgres" | "postgresql")) => Ok(Self::Postgres(url.to_owned())),
            other if other.is_some() || is_connection(&named.to_string_lossy()) => {
                Err(Failure::bad_input("a store is a directory or a postgres:// URL"))
            }
            // An unset variable in a script must not send its work to the default store.
            _ if named.is_empty() => Err(Failure::bad_input("the name of the store is empty")),
            _ => Ok(Self::Directory(named.into())),
        }
    }

    /// The directory that no grant may reach.
    pub fn directory(&self) -> Option<&Path> {
        if let Self::Directory(directory) = self { Some(directory) } else { None }
    }

    pub async fn relationships(&self) -> Result<Vec<RelationshipId>, Failure> {
        Ok(match self {
            Self::Directory(directory) => FsStore::relationships(directory)?,
            Self::Postgres(url) => PgStore::relationships(url).await?,
        })
    }

    /// Opens one relationship's records. No directory is created before the first is written.
    pub async fn open(&self, id: &RelationshipId) -> Result<Arc<dyn Store>, Failure> {
        Ok(match self {
            Self::Directory(directory) => Arc::new(FsStore::open(directory, id)?),
            Self::Postgres(url) => Arc::new(PgStore::connect(url, id).await?),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(directory) => write!(f, "the store {}", directory.display()),
            Self::Postgres(_) => f.write_str("the PostgreSQL store"),
        }
    }
}

/// Whether `text` is meant as a database's address, well formed or not.
pub fn is_connection(text: &str) -> bool {
    ["postgres:", "postgresql:", "password="].iter().any(|sign| text.contains(sign))
}

fn default_directory() -> Result<PathBuf, Failure> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = || Some(std::env::home_dir()?.join(".local/state"));
    let state = stated.filter(|path| path.is_absolute()).or_else(usual);
    state
        .map(|state| state.join("steward"))
        .ok_or_else(|| Failure::bad_input("there is no home directory; name a store with --store"))
}
