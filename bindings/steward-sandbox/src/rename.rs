//! Renaming a folder in an overlay.
//!
//! Without privileges, an overlay renames only folders that lie wholly in its upper layer, and says
//! `EXDEV` of any other. So each rename is stopped, and such a folder is first rebuilt there.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::*;
use rustix::io::{Errno, Result};

use crate::call::Call;

const MAX_DEPTH: usize = 200;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// `overlays` has each mount point with its lower layers.
pub(crate) fn prepare(call: Call, overlays: &[(PathBuf, Vec<PathBuf>)]) {
    let plain = ![libc::SYS_renameat, libc::SYS_renameat2].contains(&call.number());
    let exchange =
        call.number() == libc::SYS_renameat2 && call.arg(4) as u32 & libc::RENAME_EXCHANGE != 0;
    let source = if plain { (None, 0) } else { (Some(0), 1) };
    for (base, path) in [source].into_iter().chain(exchange.then_some((Some(2), 3))) {
        // If this fails, the kernel gives the caller its own error.
        copy_up(&call, base, path, overlays).ok();
    }
    call.proceed();
}

fn copy_up(
    call: &Call,
    base: Option<usize>,
    path: usize,
    overlays: &[(PathBuf, Vec<PathBuf>)],
) -> io::Result<()> {
    let path = call.descriptor(base).read_link()?.join(call.path(path)?);
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let way = OFlags::PATH | OFlags::CLOEXEC;
    let root = open(call.entry("root"), way, Mode::empty())?;
    let parent = openat2(root, parent, way, Mode::empty(), ResolveFlags::IN_ROOT)?;
    // This fails for anything but a folder, and for one that is a mount point.
    openat2(&parent, name, way | FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    let real = Path::new(&format!("/proc/self/fd/{}", parent.as_raw_fd())).read_link()?.join(name);
    let in_lower = |(top, layers): &(PathBuf, Vec<PathBuf>)| {
        real.strip_prefix(top).is_ok_and(|below| layers.iter().any(|it| it.join(below).is_dir()))
    };
    if !overlays.iter().any(in_lower) || fstatfs(&parent)?.f_type != libc::OVERLAYFS_SUPER_MAGIC {
        return Ok(());
    }
    let (name, spare) = (crate::mounts::c_string(name)?, c".steward-rename");
    let moved = move_entry((&parent, &name), (&parent, spare), 0);
    // After a failure, this puts back what was moved so far.
    move_entry((&parent, spare), (&parent, &name), 0)?;
    Ok(moved?)
}

/// Moves an entry. A folder that the overlay will not move is made anew and filled entry by entry.
fn move_entry(from: (&OwnedFd, &CStr), to: (&OwnedFd, &CStr), depth: usize) -> Result<()> {
    match renameat_with(from.0, from.1, to.0, to.1, RenameFlags::NOREPLACE) {
        Err(Errno::XDEV | Errno::EXIST) if depth < MAX_DEPTH => {}
        moved => return moved,
    }
    let old = openat2(from.0, from.1, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    let found = fstat(&old)?;
    let is_new = mkdirat(to.0, to.1, Mode::RWXU).is_ok();
    let new = openat2(to.0, to.1, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)?;
    let names = Dir::read_from(&old)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let names = names.collect::<Result<Vec<CString>>>()?;
    for name in names.iter().filter(|name| ![c".", c".."].contains(&name.as_c_str())) {
        move_entry((&old, name), (&new, name), depth + 1)?;
    }
    if is_new {
        let (user, group) = (Uid::from_raw(found.st_uid), Gid::from_raw(found.st_gid));
        fchown(&new, Some(user), Some(group))?;
        fchmod(&new, Mode::from_raw_mode(found.st_mode))?;
    }
    unlinkat(from.0, from.1, AtFlags::REMOVEDIR)
}
