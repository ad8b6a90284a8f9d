//! Reading, listing and writing.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_core::{ActError, Seen};

use super::Root;
use super::drafts::Draft;
use super::fence::Fence;
use super::job::{Encoding, MAX_CONTENT, Verb};
use super::place::{inode, judged, resource, sync};
use super::route::Route;
use super::state::{ABSENT, version_of};

/// The most entries in a folder that is listed.
const MAX_ENTRIES: usize = 200_000;

/// One entry in the output of `list`, which is sorted by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its name in the folder.
    pub name: String,
    /// What it is. A link is not followed.
    pub kind: EntryKind,
    /// A file's length in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// An ordinary file.
    File,
    /// A folder.
    Directory,
    /// A symbolic link.
    Link,
    /// A pipe, a socket or a device, or anything whose name no resource can hold.
    Other,
}

pub(super) fn ordinary(metadata: Metadata) -> io::Result<Metadata> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(metadata),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not an ordinary file")),
    }
}

impl Root {
    pub(super) fn read(
        &self,
        route: &Route,
        encoding: Encoding,
        seen: &Seen,
    ) -> Result<Value, ActError> {
        let content = self.content(&route.path);
        self.note_file(seen, route, || match &content {
            Ok(bytes) => version_of(bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => ABSENT.to_owned(),
            Err(_) => self.state(&route.path).version(),
        });
        encoding.encode(content.map_err(|it| route.failed(it))?, &route.typed)
    }

    /// Opens an ordinary file for reading.
    pub(super) fn open(&self, dir: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
        // Merely opening a pipe or a device has effects. The second look is at what was opened.
        ordinary(dir.symlink_metadata(name)?)?;
        let mut options = OpenOptions::new();
        let file =
            dir.open_with(name, options.read(true).follow(FollowSymlinks::No).nonblock(true))?;
        let found = ordinary(file.metadata()?)?;
        if found.nlink() > 1 && self.local.guard().sealed.hard_linked().contains(&inode(&found)) {
            return Err(io::Error::other("it is a hard link into the store"));
        }
        Ok((file, found))
    }

    pub(super) fn content(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (dir, name) = self.parent(path)?;
        let (file, found) = self.open(&dir, name)?;
        let (limit, mut bytes) = (MAX_CONTENT as u64, Vec::new());
        if found.len() <= limit {
            bytes.reserve_exact(found.len() as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        match found.len().max(bytes.len() as u64) > limit {
            true => Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20))),
            false => Ok(bytes),
        }
    }

    pub(super) fn list(
        &self,
        route: &Route,
        shown: impl Fn(String) -> bool,
    ) -> Result<Value, ActError> {
        let list = || {
            let (mut entries, dir) = (Vec::new(), self.folder(&route.path)?);
            for (count, entry) in dir.entries()?.enumerate() {
                if count == MAX_ENTRIES {
                    return Err(io::Error::other(format!("it has over {MAX_ENTRIES} entries")));
                }
                let entry = entry?;
                let (spelt, name) = (entry.file_name(), judged(&entry.file_name()));
                let path = route.path.join(&spelt);
                super::drafts::remove_if_abandoned(&dir, &spelt);
                // By way of a link, an entry has two names, and either may be denied.
                let names = [resource(&self.id, &path), format!("{}/{name}", route.typed)];
                if self.bar(&path, Verb::List).is_some() || !names.into_iter().all(&shown) {
                    continue;
                }
                // An entry that went away meanwhile is no longer one.
                let Ok(found) = entry.metadata() else { continue };
                let kind = match found.file_type() {
                    _ if *spelt != *name => EntryKind::Other,
                    kind if kind.is_file() => EntryKind::File,
                    kind if kind.is_dir() => EntryKind::Directory,
                    kind if kind.is_symlink() => EntryKind::Link,
                    _ => EntryKind::Other,
                };
                entries.push(Entry {
                    name,
                    kind,
                    size: (kind == EntryKind::File).then(|| found.len()),
                });
            }
            entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            Ok(json!(entries))
        };
        list().map_err(|error| route.failed(error))
    }

    /// Gets a write ready, so that only one step is left.
    pub(super) fn draft(
        &self,
        route: &Route,
        bytes: &[u8],
        seen: &Seen,
    ) -> Result<Write, ActError> {
        let leaves = Vec::from_iter(seen.is_tracked().then(|| version_of(bytes)));
        let folders = self.missing_folders(&route.path);
        if !folders.is_empty() {
            // A conflict must not leave new folders behind.
            self.ensure_unchanged(seen, None, &leaves)?;
        }
        let (dir, name) = self.made_parent(&route.path).map_err(|it| route.failed(it))?;
        self.note_folders(seen, &folders);
        self.sweep_once(&dir, seen.is_redo());
        let draft = Draft::new(dir, name, bytes, None).map_err(|it| route.failed(it))?;
        Ok(Write { draft, leaves })
    }

    /// Replaces the file in one step, so its other hard links keep what they had. Returns `false`,
    /// and does nothing, if the fence has to be set again.
    pub(super) fn publish(
        &self,
        route: &Route,
        write: &mut Write,
        fence: &Fence,
        seen: &Seen,
    ) -> Result<bool, ActError> {
        let published = self.exclusively(|| {
            self.ensure_unchanged(seen, None, &write.leaves)?;
            let stands = self.stands(fence);
            stands.then(|| write.draft.publish().map_err(|it| route.failed(it))).transpose()
        })?;
        if published.is_some() {
            self.note_file(seen, route, || write.leaves.concat());
            sync(&write.draft.dir).map_err(|error| route.unsure(error))?;
        }
        Ok(published.is_some())
    }
}

/// A write that has yet to be published.
pub(super) struct Write {
    draft: Draft,
    /// The version that it leaves, if that is of any use.
    leaves: Vec<String>,
}

pub(super) fn written(bytes: usize) -> Value {
    json!({"bytes": bytes})
}
