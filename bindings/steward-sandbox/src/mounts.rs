//! Turning a layout into steps that a child can take without allocating, and taking them.

use std::collections::HashSet;
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{
    CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdir, mknodat, openat2, symlink,
};
use rustix::io::{Errno, Result};
use rustix::mount::*;
use rustix::process::{fchdir, geteuid, pivot_root};

use crate::layout::{Layout, Mount, Overlay};
use crate::sys::restrict_mount;

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

/// What is done at a path below the new root.
enum Step {
    MakeFolder,
    MakeLink(CString),
    MakeFile(String),
    /// `make` says that the place may be made, since it is not in one of the host's folders.
    Bind {
        source: CString,
        flags: u64,
        make: bool,
    },
    New {
        kind: &'static CStr,
        flags: MountFlags,
        options: CString,
    },
    Hide,
    Freeze,
}

pub(crate) struct Mounts(Vec<(CString, Step)>);

impl Mounts {
    pub fn new(mut layout: Layout) -> io::Result<Self> {
        layout.seal_ways();
        let (mut steps, mut made, mut hidden) = (Vec::new(), HashSet::new(), Vec::new());
        let relative = |path: &Path| c_string(path.strip_prefix("/").unwrap_or(path));
        for (path, mount) in &layout.0 {
            let around = path.parent().and_then(|it| layout.around(it));
            let make = around.is_none_or(|it| matches!(it.1, Mount::Temporary(_) | Mount::Hidden));
            let is_folder = !matches!(
                mount,
                Mount::ReadOnly(_) | Mount::Writable(_) | Mount::Link(_) | Mount::Text(_)
            );
            let way = path.ancestors().skip(usize::from(!is_folder));
            let way =
                way.filter(|it| make && it.parent().is_some()).take_while(|it| made.insert(*it));
            for folder in way.collect::<Vec<_>>().into_iter().rev() {
                steps.push((relative(folder)?, Step::MakeFolder));
            }
            let new = |kind, flags, options: &[u8]| {
                let flags = flags | MountFlags::NOSUID;
                io::Result::Ok(Step::New { kind, flags, options: CString::new(options)? })
            };
            let bind = |source: &PathBuf, flags| {
                io::Result::Ok(Step::Bind { source: c_string(source)?, flags, make })
            };
            let step = match mount {
                Mount::Link(_) | Mount::Text(_) if !make => continue,
                Mount::Link(target) => Step::MakeLink(c_string(target)?),
                Mount::Text(text) => Step::MakeFile(text.clone()),
                Mount::ReadOnly(source) => bind(source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)?,
                Mount::Writable(source) => bind(source, MOUNT_ATTR_NOSUID)?,
                Mount::Overlay(overlay) => new(c"overlay", MountFlags::NODEV, &options(overlay))?,
                Mount::Temporary(size) => {
                    new(c"tmpfs", MountFlags::NODEV, format!("mode=1777,size={size}").as_bytes())?
                }
                Mount::Terminals => new(c"devpts", MountFlags::NOEXEC, b"ptmxmode=666,mode=620")?,
                Mount::Processes => {
                    // Root owns the kernel's settings there, and needs no capability to write them.
                    let mut flags = MountFlags::NODEV | MountFlags::NOEXEC;
                    flags.set(MountFlags::RDONLY, geteuid().is_root());
                    new(c"proc", flags, b"")?
                }
                Mount::Hidden => {
                    hidden.push((relative(path)?, Step::Freeze));
                    Step::Hide
                }
            };
            steps.push((relative(path)?, step));
        }
        steps.extend(hidden);
        Ok(Self(steps))
    }

    /// Makes them the root of the calling child's mount namespace. An error names its place.
    pub fn enter(&self) -> std::result::Result<(), (&CStr, Errno)> {
        let root = new_root().map_err(|errno| (c"", errno))?;
        for (path, step) in &self.0 {
            step.take(path).map_err(|errno| (path.as_c_str(), errno))?;
        }
        let switched = restrict_mount(root.as_fd(), MOUNT_ATTR_RDONLY, false)
            .and_then(|()| pivot_root(c".", c"."))
            .and_then(|()| unmount(c".", UnmountFlags::DETACH));
        switched.map_err(|errno| (c"", errno))
    }
}

/// Mounts an empty folder over `/` and enters it. Absolute paths still lead to the host's files.
fn new_root() -> Result<OwnedFd> {
    mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let tmpfs = fsopen(c"tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&tmpfs, c"mode", c"755")?;
    fsconfig_create(&tmpfs)?;
    let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    let root = fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, flags)?;
    move_mount(&root, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    fchdir(&root).map(|()| root)
}

fn options(Overlay { lower, upper, work }: &Overlay) -> Vec<u8> {
    let escaped = |path: &PathBuf| {
        let escape = |byte: &u8| b",:\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
        path.as_os_str().as_bytes().iter().flat_map(escape).collect::<Vec<_>>()
    };
    let lower = lower.iter().map(escaped).collect::<Vec<_>>().join(&b':');
    let start = b"userxattr,volatile,index=off,lowerdir=";
    [&start[..], &lower, b",upperdir=", &escaped(upper), b",workdir=", &escaped(work)].concat()
}

/// Opens a place without passing a link, and tells whether it is a folder. `None` if it is not there.
fn place(path: &CStr) -> Result<Option<(OwnedFd, bool)>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
        Ok(place) => {
            let is_folder = FileType::from_raw_mode(fstat(&place)?.st_mode).is_dir();
            Ok(Some((place, is_folder)))
        }
        Err(errno) => Err(errno),
    }
}

fn bind(source: &OwnedFd, target: &OwnedFd, flags: u64) -> Result<()> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(source, c"", how)?;
    restrict_mount(tree.as_fd(), flags, true)?;
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    move_mount(&tree, c"", target, c"", how)
}

impl Step {
    fn take(&self, path: &CStr) -> Result<()> {
        let made = |made| if made == Err(Errno::EXIST) { Ok(()) } else { made };
        let mode = Mode::from_raw_mode(0o755);
        match self {
            Self::MakeFolder => made(mkdir(path, mode)),
            Self::MakeLink(target) => made(symlink(target.as_c_str(), path)),
            Self::MakeFile(text) => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let file = rustix::fs::open(path, flags, Mode::from_raw_mode(0o644))?;
                rustix::io::write(file, text.as_bytes()).map(drop)
            }
            Self::Bind { source, flags, make } => {
                let Some((source, is_folder)) = place(source)? else { return Ok(()) };
                match (make, is_folder) {
                    (false, _) => {}
                    (true, true) => made(mkdir(path, mode))?,
                    (true, false) => made(mknodat(CWD, path, FileType::RegularFile, mode, 0))?,
                }
                place(path)?.map_or(Ok(()), |(target, _)| bind(&source, &target, *flags))
            }
            Self::New { kind, flags, options } => mount(*kind, path, *kind, *flags, &**options),
            Self::Hide => match place(path)? {
                None => Ok(()),
                Some((_, true)) => mount(c"tmpfs", path, c"tmpfs", MountFlags::NODEV, c"mode=111"),
                // Nobody can open a device on a mount that has none.
                Some((target, false)) => {
                    let (null, _) = place(c"/dev/null")?.ok_or(Errno::NOENT)?;
                    bind(&null, &target, MOUNT_ATTR_NODEV)
                }
            },
            Self::Freeze => place(path)?
                .map_or(Ok(()), |(it, _)| restrict_mount(it.as_fd(), MOUNT_ATTR_RDONLY, false)),
        }
    }
}
