//! The folder in which a command's new files and the plan for them wait to be applied.

use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use rustix::fs::{SeekFrom, XattrFlags, fsetxattr, lremovexattr, seek, syncfs};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::changes::{Change, Changes, Stamp, attributes, stamp as stamp_of};
use super::walk::ORIGIN;
use crate::directory::Root;
use crate::directory::drafts::STAGING;
use crate::directory::state::{Owner, State};
use crate::process::Scratch;

const PLAN: &str = "plan";
/// With many changes, the command's whole layer is moved here. It takes in the old files too, and is
/// then moved back, so that they are freed only after the reply.
const LAYER: &str = "layer";
/// With more files or folders than this, it is quicker to sync their whole file system.
pub(super) const FEW: usize = 16;

/// What becomes of one path.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    #[serde(with = "crate::directory::name")]
    pub path: PathBuf,
    /// The file or link that it replaces or removes.
    pub old: Option<Stamp>,
    pub was_folder: bool,
    pub new: New,
    /// The file or link that it puts there.
    #[serde(default)]
    pub placed: Option<Stamp>,
    /// Whether its new file lies under its own path in [`LAYER`]. Otherwise that has the step's number
    /// as its name.
    #[serde(default)]
    pub in_layer: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum New {
    Nothing,
    Entry,
    Folder { mode: u32, owner: Option<Owner>, modified: Option<SystemTime> },
}

/// A folder with new files. Its lock shows that its process is alive.
pub(super) struct Staging {
    pub path: PathBuf,
    pub lock: File,
}

/// Moves a file or a link, to another file system if need be. If it `is_final`, it appears there whole
/// and durable.
pub(super) fn move_entry(from: &Path, to: &Path, is_final: bool) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        moved => return moved,
    }
    let (found, copy) = (
        from.symlink_metadata()?,
        if is_final { to.with_file_name(format!("{STAGING}-copy")) } else { to.to_owned() },
    );
    fs::remove_file(&copy).ok();
    if found.is_symlink() {
        symlink(from.read_link()?, &copy)?;
    } else {
        let mut file = File::create_new(&copy)?;
        file.set_permissions(found.permissions())?;
        copy_sparsely(&File::open(from)?, &mut file, found.len())?;
        for (name, value) in attributes(from) {
            fsetxattr(&file, &name[..], &value, XattrFlags::empty())?;
        }
        file.set_times(FileTimes::new().set_modified(found.modified()?))?;
        is_final.then(|| file.sync_all()).transpose()?;
    }
    // Only root can give a file away.
    lchown(&copy, Some(found.uid()), Some(found.gid())).ok();
    if is_final { fs::rename(copy, to).and_then(|()| fs::remove_file(from)) } else { Ok(()) }
}

fn copy_sparsely(from: &File, to: &mut File, length: u64) -> io::Result<()> {
    let mut end = 0;
    loop {
        let start = match seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(length),
            start => start?,
        };
        end = seek(from, SeekFrom::Hole(start))?;
        [from, to].into_iter().try_for_each(|it| seek(it, SeekFrom::Start(start)).map(drop))?;
        io::copy(&mut from.take(end - start), to)?;
    }
}

impl Staging {
    pub fn new(root: &Root) -> io::Result<Self> {
        let all = root.path.join(STAGING);
        match fs::DirBuilder::new().mode(0o700).create(&all) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                drop(root.dir.open_dir_nofollow(STAGING)?)
            }
            made => made?,
        }
        let path = tempfile::tempdir_in(all)?.keep();
        // Git must neither add the folder nor clean it away.
        fs::write(path.join(".gitignore"), "*")?;
        let lock = File::open(&path)?;
        lock.lock().map(|()| Self { path, lock })
    }

    /// Takes in the new files and writes the plan under another name, all durably.
    pub fn fill(&self, Changes { list: changes, layer, .. }: &Changes) -> io::Result<Vec<Step>> {
        let (mut steps, mut files) = (Vec::new(), Vec::new());
        let is_many = changes.len() > FEW;
        let layer =
            layer.as_ref().filter(|it| is_many && fs::rename(it, self.path.join(LAYER)).is_ok());
        layer.iter().try_for_each(|_| fs::create_dir_all(self.path.join(LAYER).join(STAGING)))?;
        for (index, Change { path, before, after, stamp, source, owner, modified, .. }) in
            changes.iter().enumerate()
        {
            let in_layer =
                layer.is_some_and(|it| source.starts_with(it) || *after == State::Absent);
            let staged = self.place_of(index, path, in_layer);
            let new = match after {
                State::Absent | State::Other => New::Nothing,
                State::Folder { mode } => New::Folder {
                    mode: mode.unwrap_or(0o755),
                    owner: *owner,
                    modified: modified.filter(|_| !before.is_folder()),
                },
                State::File { .. } | State::Link { .. } if in_layer => New::Entry,
                State::File { .. } | State::Link { .. } => {
                    move_entry(source, &staged, false).map(|()| New::Entry)?
                }
            };
            if let State::File { mode: Some(mode), .. } = after {
                lremovexattr(&staged, ORIGIN).ok();
                files.extend((!is_many).then(|| File::open(&staged)).transpose()?);
                if mode & 0o600 != 0o600 {
                    fs::set_permissions(&staged, Permissions::from_mode(mode & 0o777))?;
                }
            }
            let was_folder = before.is_folder();
            steps.push(Step {
                path: path.clone(),
                old: stamp.filter(|_| !was_folder),
                was_folder,
                new,
                in_layer,
                placed: (new == New::Entry)
                    .then(|| staged.symlink_metadata())
                    .transpose()?
                    .as_ref()
                    .map(stamp_of),
            });
        }
        let mut plan = File::create_new(self.path.join("draft"))?;
        plan.write_all(&serde_json::to_vec(&steps)?)?;
        if is_many {
            return Ok(syncfs(&plan).map(|()| steps)?);
        }
        let above = self.path.ancestors().skip(1).take(2).flat_map(File::open);
        files
            .into_iter()
            .chain([plan])
            .chain(above)
            .try_for_each(|it| it.sync_all())
            .map(|()| steps)
    }

    /// Where a step's new file or link is.
    pub fn place_of(&self, index: usize, path: &Path, in_layer: bool) -> PathBuf {
        if in_layer { self.path.join(LAYER).join(path) } else { self.path.join(index.to_string()) }
    }

    /// Where a step can put the file that it removes, if it is in the layer.
    pub fn bin_of(&self, index: usize) -> PathBuf {
        self.path.join(format!("{LAYER}/{STAGING}/{index}"))
    }

    pub fn commit(&self) -> io::Result<()> {
        fs::rename(self.path.join("draft"), self.path.join(PLAN))
            .and_then(|()| self.lock.sync_all())
    }

    pub fn plan(&self) -> Option<Vec<Step>> {
        let file = Some(self.path.join(PLAN))
            .filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()))?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    /// Gives the `layer` back, if it has that.
    pub fn remove(&self, layer: Option<&Path>) {
        // The plan goes first, since part of one must never be carried out.
        fs::remove_file(self.path.join(PLAN)).ok();
        layer.map(|layer| fs::rename(self.path.join(LAYER), layer));
        Scratch::remove(&self.path);
        self.path.parent().map(fs::remove_dir);
    }
}
