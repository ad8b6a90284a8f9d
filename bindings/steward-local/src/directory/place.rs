//! From a path as it was typed to the place that it really is.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use unicode_normalization::UnicodeNormalization;

use super::Root;
use super::state::is_plain;
use crate::guard::{Inode, real};

/// The most links that one path may pass, as in Linux.
const MAX_LINKS: usize = 40;

/// Where a path leads.
pub(super) struct Located {
    /// Each name, below the root, that the path had on its way. The last is the real one.
    pub names: Vec<PathBuf>,
    /// What is wrong with it, if it leads to no place in the directory.
    pub astray: Option<&'static str>,
}

impl Root {
    /// Follows the links in a path; that in its last segment only if `through_last`. What is
    /// missing is taken to be where it was typed.
    pub(super) fn locate(&self, typed: &Path, through_last: bool) -> Located {
        if is_plain(typed) && self.is_direct(typed) {
            return Located { names: vec![typed.iter().collect()], astray: None };
        }
        let mut names = vec![typed.to_owned()];
        let mut ahead: Vec<OsString> = typed.iter().rev().map(OsStr::to_owned).collect();
        let (mut here, mut links) = (PathBuf::new(), 0);
        while let Some(name) = ahead.pop() {
            if name == ".." && !here.pop() {
                // It may come straight back in.
                ahead.push(name);
                match self.reenter(ahead.drain(..).rev().collect()) {
                    Some(inside) => ahead.extend(inside.iter().rev().map(OsStr::to_owned)),
                    None => return Located { names, astray: Some("leads out of the directory") },
                }
                continue;
            }
            if name == ".." || name == "." {
                continue;
            }
            here.push(self.spelling(&here, name));
            let link =
                (through_last || !ahead.is_empty()).then(|| self.dir.read_link_contents(&here));
            let Some(Ok(target)) = link else { continue };
            links += 1;
            if links > MAX_LINKS {
                return Located { names, astray: Some("passes too many links") };
            }
            let rest = ahead.iter().rev().take_while(|name| *name != "..");
            names.push(here.iter().chain(rest.map(OsString::as_os_str)).collect());
            here.pop();
            let target = match target.is_absolute() {
                true => self.reenter(target).inspect(|_| here.clear()),
                false => Some(target),
            };
            match target {
                Some(target) => ahead.extend(target.iter().rev().map(OsStr::to_owned)),
                None => return Located { names, astray: Some("leads out of the directory") },
            }
        }
        names.push(here);
        names.dedup();
        Located { names, astray: None }
    }

    /// Where a path that starts outside the directory is within it. Its own last segment is kept,
    /// so that a link there is judged like any other.
    pub(super) fn reenter(&self, path: PathBuf) -> Option<PathBuf> {
        let path = self.path.join(path);
        let ways: Vec<_> = path.ancestors().collect();
        ways.into_iter().rev().find_map(|start| {
            let rest = path.strip_prefix(start).ok().filter(|rest| !rest.starts_with(".."))?;
            let inside = real(start).strip_prefix(&self.path).ok()?.join(rest);
            Some(inside).filter(|it| !it.iter().any(|name| name == ".."))
        })
    }

    /// The entry that a name means. Grants take all Unicode forms of a name for one, so a name
    /// that is not there as typed means the entry that reads the same.
    fn spelling(&self, folder: &Path, name: OsString) -> OsString {
        // These three are the only ASCII characters that another character normalises to.
        let has_twins = |text: &&str| !text.is_ascii() || text.contains(['K', ';', '`']);
        let Some(text) = name.to_str().filter(has_twins) else { return name };
        if self.dir.symlink_metadata(folder.join(text)).is_ok() {
            return name;
        }
        let entries =
            self.dir.read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let same = |other: &OsString| other.to_str().is_some_and(|it| it.nfc().eq(text.nfc()));
        entries.map(|entry| entry.file_name()).filter(same).min().unwrap_or(name)
    }

    /// Opens a real folder. A link on the way is an error, so nothing can be swapped in.
    pub(super) fn folder(&self, path: &Path) -> io::Result<Dir> {
        path.iter().try_fold(self.dir.try_clone()?, |dir, name| dir.open_dir_nofollow(name))
    }

    /// The real folder that a place is in, and its name there.
    pub(super) fn parent<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        Ok((self.folder(parent)?, name))
    }

    /// The same, with the folders on the way made if they are missing.
    pub(super) fn made_parent<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let enter = |dir: Dir, name| match dir.open_dir_nofollow(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                match dir.create_dir(name) {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                    Ok(()) | Err(_) => sync(&dir)?,
                }
                dir.open_dir_nofollow(name)
            }
            entered => entered,
        };
        Ok((parent.iter().try_fold(self.dir.try_clone()?, enter)?, name))
    }
}

/// Makes a folder's entries durable.
pub(super) fn sync(dir: &Dir) -> io::Result<()> {
    // The handle itself may be one that only names the folder.
    dir.open(".")?.sync_all()
}

/// A command may have opened up a read-only folder of the user's, changed it, and closed it again.
pub(super) fn despite_mode(folder: &Path, change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    change().or_else(|error| {
        let Ok(mode) = folder.metadata().map(|it| it.permissions()) else { return Err(error) };
        if error.kind() != ErrorKind::PermissionDenied
            || fs::set_permissions(folder, Permissions::from_mode(mode.mode() | 0o700)).is_err()
        {
            return Err(error);
        }
        change().and(fs::set_permissions(folder, mode))
    })
}

pub(super) fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// A name as grants see it. What no resource can hold stands as U+FFFD, so that a pattern such as
/// `*.pem` still holds for the name.
pub(super) fn judged(name: &OsStr) -> String {
    name.to_string_lossy().replace(|c: char| c == '\\' || c.is_control(), "\u{fffd}")
}

/// A path below the root, as grants see it.
pub(super) fn resource(id: &str, path: &Path) -> String {
    match path.as_os_str().is_empty() {
        true => id.to_owned(),
        false => format!("{id}/{}", judged(path.as_os_str())),
    }
}
