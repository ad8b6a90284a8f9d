//! Applying a command's changes: all of them or none, whenever the process dies.
//!
//! The new files are made durable in a folder of their own within the directory. A plan is then put
//! beside them in one step, and from that moment whoever finds the folder abandoned carries it out.
//! Each step can be taken twice.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, FileTimes, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use rustix::fs::{lremovexattr, syncfs};
use serde::{Deserialize, Serialize};
use steward_core::ActError;

use super::changes::{Change, Changes, Parents, Role, Stamp, stamp};
use crate::directory::Root;
use crate::directory::drafts::{STAGING, is_draft};
use crate::directory::git::{git_part, is_setting, is_usual};
use crate::directory::place::resource;
use crate::directory::state::{State, is_plain};
use crate::error::cause;
use crate::guard::entries;

const PLAN: &str = "plan";
/// With more files or folders than this, it is quicker to sync their whole file system.
const FEW: usize = 16;

/// What becomes of one path. The new file or link has the step's number as its name.
#[derive(Serialize, Deserialize)]
struct Step {
    path: OsString,
    /// The file or link that it replaces or removes.
    old: Option<Stamp>,
    was_folder: bool,
    new: New,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum New {
    Nothing,
    Entry,
    Folder { mode: u32 },
}

/// A folder with new files. Its lock shows that its process is alive.
struct Staging {
    path: PathBuf,
    lock: File,
}

/// A path to an entry of an open folder, whatever that folder's name is by now.
fn entry_of(dir: &Dir, name: impl AsRef<Path>) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name)
}

impl Root {
    /// [`ActError::Failed`] means that nothing was changed.
    pub(super) fn apply(&self, changes: &Changes) -> Result<(), ActError> {
        let mut parents = Parents::new(self);
        for (path, time) in &changes.times {
            // This only keeps a build from being done again.
            let file = parents.of(path).and_then(|(dir, name)| self.open(dir, name));
            file.and_then(|(file, _)| file.into_std().set_modified(*time)).ok();
        }
        if changes.list.is_empty() {
            return Ok(());
        }
        let failed = |error| {
            ActError::Failed(format!(
                "its changes cannot be written to {}: {}",
                self.id,
                cause(error)
            ))
        };
        let staging = self.exclusively(|| Staging::new(self)).map_err(failed)?;
        let steps = staging.fill(&changes.list);
        let _alone = self.local.layout().write().unwrap_or_else(PoisonError::into_inner);
        self.exclusively(|| {
            let committed = steps.map_err(failed).and_then(|steps| {
                self.ensure_as_found(&changes.list)?;
                staging.commit().map_err(failed).map(|()| steps)
            });
            let applied = committed.and_then(|steps| {
                self.carry_out(&staging, &steps, false).map_err(ActError::Unknown)
            });
            // After a failure half way, the next change to the directory tries again.
            if !matches!(applied, Err(ActError::Unknown(_))) {
                staging.remove();
            }
            applied
        })
    }

    fn ensure_as_found(&self, changes: &[Change]) -> Result<(), ActError> {
        let (mut parents, mut contested) = (Parents::new(self), Vec::new());
        let paths = BTreeSet::from_iter(changes.iter().map(|it| it.path.as_path()));
        let mut new_folder = None::<&Path>;
        for Change { path, before, after, role, stamp: old, .. } in changes {
            if new_folder.is_some_and(|it| path.starts_with(it)) {
                continue;
            }
            let Ok(place) = parents.of(path).map(|(dir, name)| entry_of(dir, name)) else {
                contested.push(path.clone());
                continue;
            };
            let is_same = match place.symlink_metadata() {
                Ok(found) if found.is_dir() && after.is_folder() => true,
                Ok(found) if found.is_dir() => {
                    let is_known = |it: PathBuf| {
                        paths.contains(path.join(it.file_name().unwrap_or_default()).as_path())
                    };
                    before.is_folder() && entries(&place).all(is_known)
                }
                found => {
                    new_folder = after.is_folder().then_some(path);
                    *role == Role::Cache || found.ok().as_ref().map(stamp) == *old
                }
            };
            contested.extend((!is_same).then(|| path.clone()));
        }
        if contested.is_empty() { Ok(()) } else { Err(self.conflict(&contested)) }
    }

    /// Takes the steps of a plan. One that was `abandoned` leaves alone what has been changed since.
    fn carry_out(&self, staging: &Staging, steps: &[Step], abandoned: bool) -> Result<(), String> {
        let stuck = |step: &Step, error| {
            format!("cannot change {}: {}", resource(&self.id, step.path.as_ref()), cause(error))
        };
        let (mut parents, mut changed) = (Parents::new(self), BTreeSet::new());
        let mut each =
            |order: &mut dyn Iterator<Item = usize>,
             take: &dyn Fn(&Step, &Path, &Path) -> io::Result<()>| {
                for index in order {
                    let (step, staged) = (&steps[index], staging.path.join(index.to_string()));
                    let taken = parents.of(step.path.as_ref()).and_then(|(dir, name)| {
                        let place = entry_of(dir, name);
                        let is_others = || {
                            place
                                .symlink_metadata()
                                .is_ok_and(|it| !it.is_dir() && Some(stamp(&it)) != step.old)
                        };
                        if abandoned && is_others() {
                            Ok(())
                        } else {
                            despite_mode(dir, || take(step, &place, &staged))
                        }
                    });
                    // Where a step has been taken already, or its folder has gone, there is nothing to do.
                    taken.or_else(|it| {
                        if abandoned && is_outdated(&it) { Ok(()) } else { Err(stuck(step, it)) }
                    })?;
                }
                Ok::<_, String>(())
            };
        let those =
            |wanted: fn(&Step) -> bool| (0..steps.len()).filter(move |it| wanted(&steps[*it]));
        each(&mut those(Step::clears).rev(), &|step, place, _| match step.was_folder {
            true => fs::remove_dir(place),
            false => fs::remove_file(place)
                .or_else(|it| if it.kind() == ErrorKind::NotFound { Ok(()) } else { Err(it) }),
        })?;
        each(&mut those(|it| it.new != New::Nothing), &|step, place, staged| match step.new {
            New::Entry => move_entry(staged, place, true),
            _ => fs::create_dir(place)
                .or_else(|it| if it.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(it) }),
        })?;
        // Last, since a folder's new mode may not let anything be made in it.
        each(&mut those(|it| matches!(it.new, New::Folder { .. })).rev(), &|step, place, _| {
            match step.new {
                New::Folder { mode } if place.symlink_metadata()?.is_dir() => {
                    fs::set_permissions(place, Permissions::from_mode(mode))
                }
                _ => Ok(()),
            }
        })?;

        changed.extend(
            steps
                .iter()
                .map(|it| self.holder(it.path.as_ref()))
                .filter_map(|(holder, it)| Some((holder.id != self.id, it.parent()?))),
        );
        let holder = |is_linked| self.linked().filter(|_| is_linked).unwrap_or(self);
        let synced = match changed.len() > FEW {
            true => [false, true]
                .into_iter()
                .filter(|it| changed.iter().any(|(linked, _)| linked == it))
                .try_for_each(|it| Ok(syncfs(holder(it).dir.open(".")?)?)),
            // A folder that has gone or is closed cannot be opened, and its entry is synced with its parent.
            false => changed
                .iter()
                .flat_map(|(linked, it)| holder(*linked).folder(it)?.open("."))
                .try_for_each(|it| it.sync_all()),
        };
        synced.map_err(|error: io::Error| {
            format!("its changes to {} may not last: {}", self.id, cause(error))
        })
    }

    /// Carries out or removes what dead processes have left.
    pub(in crate::directory) fn recover(&self) {
        if self.dir.symlink_metadata(STAGING).is_ok() {
            self.exclusively(|| ());
        }
    }

    /// The same from within [`exclusively`](Root::exclusively).
    pub(in crate::directory) fn finish_abandoned(&self) {
        let Ok(all) = self.dir.open_dir_nofollow(STAGING) else { return };
        for name in all.entries().into_iter().flatten().flatten().map(|it| it.file_name()) {
            let Ok(lock) = all.open_dir_nofollow(&name).and_then(|it| it.open(".")) else {
                continue;
            };
            let staging =
                Staging { path: self.path.join(STAGING).join(name), lock: lock.into_std() };
            if staging.lock.try_lock().is_err() {
                continue;
            }
            // Anybody who can write the directory can leave a plan, so it may do no more than they could.
            let is_fit = |(index, step): (usize, &Step)| {
                let staged = staging.path.join(index.to_string());
                let source = (step.new == New::Entry).then_some(&*staged);
                source.is_some_and(|it| it.symlink_metadata().is_err())
                    || self.may_ever_change(step.path.as_ref(), source)
            };
            let steps = staging.plan().filter(|steps| steps.iter().enumerate().all(is_fit));
            if steps.is_none_or(|steps| self.carry_out(&staging, &steps, true).is_ok()) {
                staging.remove();
            }
        }
        self.dir.remove_dir(STAGING).ok();
    }

    /// Whether any command could put this new file or link at a path or, without one, change a folder
    /// or remove something there.
    pub(super) fn may_ever_change(&self, path: &Path, source: Option<&Path>) -> bool {
        let (holder, below) = self.holder(path);
        let leaves_git_alone = |source: &Path| {
            let is_file = || source.symlink_metadata().is_ok_and(|it| it.is_file());
            git_part(path).is_none_or(|git| {
                git != path
                    && is_file()
                    && (!is_setting(path) || is_usual(path, || fs::read_to_string(source).ok()))
            })
        };
        let is_fit = |source: &Path| {
            source.symlink_metadata().is_ok_and(|it| !it.is_dir()) && leaves_git_alone(source)
        };
        is_plain(path)
            && !path.iter().any(is_draft)
            && !self.local.guard().frozen.cover(&holder.path.join(below))
            && source.is_none_or(is_fit)
    }
}

impl Step {
    /// Whether what is there has to go first. A file or a link replaces another in one step.
    fn clears(&self) -> bool {
        match self.new {
            New::Nothing => true,
            New::Entry => self.was_folder,
            New::Folder { .. } => self.old.is_some(),
        }
    }
}

fn is_outdated(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::DirectoryNotEmpty
    )
}

/// A command may have opened up a read-only folder of the user's, changed it, and closed it again.
fn despite_mode(dir: &Dir, change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    change().or_else(|error| {
        let folder = entry_of(dir, "");
        let mode = folder.metadata()?.permissions();
        if error.kind() != ErrorKind::PermissionDenied
            || fs::set_permissions(&folder, Permissions::from_mode(mode.mode() | 0o700)).is_err()
        {
            return Err(error);
        }
        change().and(fs::set_permissions(&folder, mode))
    })
}

/// Moves a file or a link, to another file system if need be. If it `is_final`, it appears there whole
/// and durable.
fn move_entry(from: &Path, to: &Path, is_final: bool) -> io::Result<()> {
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
        io::copy(&mut File::open(from)?, &mut file)?;
        file.set_times(FileTimes::new().set_modified(found.modified()?))?;
        is_final.then(|| file.sync_all()).transpose()?;
    }
    // Only root can give a file away.
    lchown(&copy, Some(found.uid()), Some(found.gid())).ok();
    if is_final { fs::rename(copy, to).and_then(|()| fs::remove_file(from)) } else { Ok(()) }
}

impl Staging {
    fn new(root: &Root) -> io::Result<Self> {
        let all = root.path.join(STAGING);
        match std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(&all)
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                drop(root.dir.open_dir_nofollow(STAGING)?)
            }
            made => made?,
        }
        let path = tempfile::tempdir_in(all)?.keep();
        let lock = File::open(&path)?;
        lock.lock().map(|()| Self { path, lock })
    }

    /// Takes in the new files and writes the plan under another name, all durably.
    fn fill(&self, changes: &[Change]) -> io::Result<Vec<Step>> {
        let (mut steps, mut files) = (Vec::new(), Vec::new());
        let is_many = changes.len() > FEW;
        for (index, Change { path, before, after, stamp, source, .. }) in changes.iter().enumerate()
        {
            let staged = self.path.join(index.to_string());
            let new = match after {
                State::Absent | State::Other => New::Nothing,
                State::Folder { mode } => New::Folder { mode: mode.unwrap_or(0o755) },
                State::File { .. } | State::Link { .. } => {
                    move_entry(source, &staged, false).map(|()| New::Entry)?
                }
            };
            if let State::File { mode: Some(mode), .. } = after {
                lremovexattr(&staged, "user.overlay.origin").ok();
                files.extend((!is_many).then(|| File::open(&staged)).transpose()?);
                if mode & 0o600 != 0o600 {
                    fs::set_permissions(&staged, Permissions::from_mode(*mode))?;
                }
            }
            let was_folder = before.is_folder();
            steps.push(Step {
                path: path.into(),
                old: stamp.filter(|_| !was_folder),
                was_folder,
                new,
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

    fn commit(&self) -> io::Result<()> {
        fs::rename(self.path.join("draft"), self.path.join(PLAN))
            .and_then(|()| self.lock.sync_all())
    }

    fn plan(&self) -> Option<Vec<Step>> {
        let file = Some(self.path.join(PLAN))
            .filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()))?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    fn remove(&self) {
        // The plan goes first, since part of one must never be carried out.
        fs::remove_file(self.path.join(PLAN)).ok();
        fs::remove_dir_all(&self.path).ok();
        self.path.parent().map(fs::remove_dir);
    }
}
