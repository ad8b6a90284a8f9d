//! Renaming and removing the folders that an overlay would refuse to.
//!
//! Without privileges, an overlay renames only folders that lie wholly in its upper layer, and says
//! `EXDEV` of any other. So each rename is stopped, and such a folder is first rebuilt there.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::*;
use rustix::io::{Errno, Result};

use crate::Kept;
use crate::call::Call;

const MAX_DEPTH: usize = 200;
const MAX_NOTED: usize = 2_000_000;
const WAY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Each rename, by the path that it led to.
pub type Renames = HashMap<PathBuf, Renamed>;

/// What is known of a path that something was renamed to.
#[derive(Debug, Default)]
pub struct Renamed {
    /// Where that was at first.
    pub from: PathBuf,
    /// Whether the overlay's lowest layer had something at this path then.
    pub replaced: bool,
}

/// `overlays` has each mount point with its lower layers.
pub(crate) fn prepare(
    call: Call,
    overlays: &[(PathBuf, Vec<PathBuf>)],
    renames: &Mutex<Renames>,
    kept: Option<&Kept>,
) {
    let plain = ![libc::SYS_renameat, libc::SYS_renameat2].contains(&call.number());
    let exchange =
        call.number() == libc::SYS_renameat2 && call.arg(4) as u32 & libc::RENAME_EXCHANGE != 0;
    let ends = if plain { [(None, 0), (None, 1)] } else { [(Some(0), 1), (Some(2), 3)] };
    let mut from = PathBuf::new();
    for (is_target, (base, path)) in [false, true].into_iter().zip(ends) {
        // If any of this fails, the kernel gives the caller its own error.
        let Ok((parent, real)) = locate(&call, base, path) else { continue };
        let layers =
            overlays.iter().find_map(|(top, layers)| Some((real.strip_prefix(top).ok()?, layers)));
        let Some((below, layers)) = layers else { continue };
        if (!is_target || exchange) && layers.iter().any(|it| it.join(below).is_dir()) {
            copy_up(&parent, &real).ok();
        }
        let mut renames = renames.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_target {
            from = renames.get(&real).map_or(&real, |it| &it.from).clone();
        }
        if (is_target || exchange) && renames.len() < MAX_NOTED {
            let existed = layers.last().is_some_and(|it| it.join(below).symlink_metadata().is_ok());
            let known = renames.entry(real).or_default();
            (known.from, known.replaced) = (from.clone(), known.replaced || existed);
        }
    }
    let Some(kept) = kept else { return call.proceed() };
    let renamed = || {
        let [from, to] = ends.map(|(base, path)| locate(&call, base, path));
        let (from, to) = (from?, to?);
        kept.check(&from, false).and(kept.check(&to, !exchange))?;
        let flags = if call.number() == libc::SYS_renameat2 { call.arg(4) as u32 } else { 0 };
        let flags = RenameFlags::from_bits(flags).filter(|it| !it.contains(RenameFlags::WHITEOUT));
        let [old, new] = [&from, &to].map(|(_, path)| path.file_name().unwrap_or_default());
        Ok(renameat_with(&from.0, old, &to.0, new, flags.ok_or(Errno::INVAL)?)?)
    };
    let outcome = renamed();
    call.finish(outcome);
}

/// A program cannot remove a folder that something is mounted on, but the host can, and that takes
/// the mount away. So this removes one of `folders` for it, if the overlay shows that as empty.
pub(crate) fn remove(call: Call, folders: &[PathBuf], kept: Option<&Kept>) {
    let (place, flags) = match call.number() {
        libc::SYS_unlinkat => {
            (locate(&call, Some(0), 1), AtFlags::from_bits_retain(call.arg(2) as u32))
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink => (locate(&call, None, 0), AtFlags::empty()),
        _ => (locate(&call, None, 0), AtFlags::REMOVEDIR),
    };
    let allowed = match kept {
        _ if place.as_ref().is_ok_and(|(_, real)| folders.contains(real)) => place,
        Some(kept) => place.and_then(|place| kept.check(&place, false).map(|()| place)),
        None => return call.proceed(),
    };
    call.finish(allowed.and_then(|(parent, real)| {
        Ok(unlinkat(parent, real.file_name().unwrap_or_default(), flags)?)
    }));
}

/// The folder that a path in a call lies in, and the path with its links resolved.
fn locate(call: &Call, base: Option<usize>, path: usize) -> io::Result<(OwnedFd, PathBuf)> {
    let path = call.path(path)?;
    // `Path` would drop a last `.`, and so name the folder itself.
    if path
        .as_os_str()
        .as_bytes()
        .split(|byte| *byte == b'/')
        .rfind(|it| !it.is_empty())
        .is_none_or(|it| it == b".")
    {
        return Err(Errno::INVAL.into());
    }
    let path = call.descriptor(base).read_link()?.join(path);
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let root = open(call.entry("root"), WAY, Mode::empty())?;
    let parent = openat2(root, parent, WAY, Mode::empty(), ResolveFlags::IN_ROOT)?;
    let real = Path::new(&format!("/proc/self/fd/{}", parent.as_raw_fd())).read_link()?.join(name);
    Ok((parent, real))
}

fn copy_up(parent: &OwnedFd, path: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default();
    // This fails for anything but a folder, and for one that is a mount point.
    openat2(parent, name, WAY | FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    if fstatfs(parent)?.f_type != libc::OVERLAYFS_SUPER_MAGIC {
        return Ok(());
    }
    let (name, spare) = (crate::mounts::c_string(name)?, c".steward-draft-rename");
    let moved = move_entry((parent, &name), (parent, spare), 0);
    // After a failure, this puts back what was moved so far.
    move_entry((parent, spare), (parent, &name), 0)?;
    Ok(moved?)
}

/// Moves an entry. A folder that the overlay will not move is made anew and filled entry by entry.
fn move_entry(from: (&OwnedFd, &CStr), to: (&OwnedFd, &CStr), depth: usize) -> Result<()> {
    match renameat_with(from.0, from.1, to.0, to.1, RenameFlags::NOREPLACE) {
        // To move a folder elsewhere takes the right to write it.
        Err(Errno::XDEV | Errno::EXIST | Errno::ACCESS) if depth < MAX_DEPTH => {}
        moved => return moved,
    }
    let old = openat2(from.0, from.1, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    let found = fstat(&old)?;
    let is_new = mkdirat(to.0, to.1, Mode::RWXU).is_ok();
    let new = openat2(to.0, to.1, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    let kept = if is_new { found } else { fstat(&new)? };
    let names = Dir::read_from(&old)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let names = names.collect::<Result<Vec<CString>>>()?;
    let moved = [&old, &new].into_iter().try_for_each(|it| fchmod(it, Mode::RWXU)).and_then(|()| {
        let mut names = names.iter().filter(|name| ![c".", c".."].contains(&name.as_c_str()));
        names.try_for_each(|name| move_entry((&old, name), (&new, name), depth + 1))
    });
    let (user, group) = (Uid::from_raw(kept.st_uid), Gid::from_raw(kept.st_gid));
    let restored =
        fchown(&new, Some(user), Some(group)).and(fchmod(&new, Mode::from_raw_mode(kept.st_mode)));
    match moved {
        Ok(()) => restored.and(unlinkat(from.0, from.1, AtFlags::REMOVEDIR)),
        Err(errno) => fchmod(&old, Mode::from_raw_mode(found.st_mode)).and(Err(errno)),
    }
}
