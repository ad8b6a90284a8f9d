//! Which files a store has, and who may read them.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use steward_core::StoreError;
use steward_core::artifacts::RelationshipId;

use crate::fault::unavailable;
use crate::header::{self, Header};

pub(crate) const JOURNAL: &str = "journal.jsonl";
pub(crate) const DRAFT: &str = "journal.new";
pub(crate) const MARK: &str = "acknowledged";
pub(crate) const CACHE: &str = "cache";
pub(crate) const LOCKS: &str = "locks";

const LONGEST_PLAIN_NAME: usize = 64;
const DISGUISED: char = '~';

/// The name of a relationship's directory: its id, unless some file system would refuse that,
/// misread it or confuse it with another id's.
pub(crate) fn directory_name(id: &str) -> String {
    let plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    if id.len() <= LONGEST_PLAIN_NAME && id.chars().all(plain) {
        return id.to_owned();
    }
    let hint = id.chars().map(|c| c.to_ascii_lowercase()).map(|c| if plain(c) { c } else { '_' });
    let hint: String = hint.take(LONGEST_PLAIN_NAME).collect();
    format!("{hint}{DISGUISED}{}", &blake3::hash(id.as_bytes()).to_hex()[..32])
}

/// The relationships that have, or once had, a journal under `root`, in order.
pub(crate) fn relationships(root: &Path) -> Result<Vec<RelationshipId>, StoreError> {
    let Some(entries) = found(fs::read_dir(root)).map_err(|error| unavailable(root, &error))?
    else {
        return Ok(Vec::new());
    };
    let mut ids = Vec::new();
    for entry in entries {
        let directory = entry.map_err(|error| unavailable(root, &error))?.path();
        ids.extend(relationship_in(&directory)?);
    }
    ids.sort();
    ids.dedup();
    Ok(ids)
}

fn relationship_in(directory: &Path) -> Result<Option<RelationshipId>, StoreError> {
    if ![JOURNAL, MARK].iter().any(|name| directory.join(name).exists()) {
        return Ok(None);
    }
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    if !name.contains(DISGUISED) {
        // A copy such as `rel-1.bak` is no relationship's directory.
        return Ok(name.parse().ok().filter(|_| directory_name(&name) == name));
    }
    let journal = directory.join(JOURNAL);
    let mut line = Vec::new();
    found(
        File::open(&journal).and_then(|file| {
            BufReader::new(file.take(header::LONGEST)).read_until(b'\n', &mut line)
        }),
    )
    .map_err(|error| unavailable(&journal, &error))?;
    let id = Header::parse(&line, &journal)?.relationship_id;
    Ok(id.parse().ok().filter(|_| directory_name(&id) == name))
}

/// The path of the cache entry or lock called `name`.
pub(crate) fn entry(directory: &Path, kind: &str, name: &str) -> Result<PathBuf, StoreError> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        let cause = format!("the name {name:?} is not made of ASCII letters, digits and `-`");
        return Err(StoreError::Unavailable(cause));
    }
    Ok(directory.join(kind).join(directory_name(name)))
}

pub(crate) fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens `path` for writing, creating it for its owner alone, and keeps what it holds.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(crate) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}
