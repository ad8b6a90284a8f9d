//! Private folders for programs, in one area of the temporary folder that no program reaches.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};
use std::time::Duration;

use crate::guard::{entries, real};

/// How the name begins of a folder that goes with its process.
const PASSING: &str = "run-";
/// Such a folder is locked a moment after it is made.
const NEW: Duration = Duration::from_secs(2);
/// Any other entry is removed once it has not been used for this long.
const UNUSED: Duration = Duration::from_hours(30 * 24);

/// A folder that is in use. Its lock tells other processes so.
#[derive(Debug)]
pub(crate) struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn area() -> &'static Path {
        static AREA: LazyLock<PathBuf> = LazyLock::new(|| {
            real(&std::env::temp_dir())
                .join(format!("steward-{}", rustix::process::geteuid().as_raw()))
        });
        &AREA
    }

    /// The area, made if it is missing. The first call removes what dead processes have left.
    pub fn ready_area() -> io::Result<&'static Path> {
        static SWEPT: Once = Once::new();
        let area = Self::area();
        make(area)?;
        let found = area.symlink_metadata()?;
        if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
            let why =
                format!("{} is not this user's alone; remove it or set TMPDIR", area.display());
            return Err(io::Error::other(why));
        }
        SWEPT.call_once(|| entries(area).filter(|it| is_abandoned(it)).for_each(remove_later));
        Ok(area)
    }

    /// A new folder, which is removed when this is dropped.
    pub fn new() -> io::Result<Self> {
        Self::hold(tempfile::Builder::new().prefix(PASSING).tempdir_in(Self::ready_area()?)?.keep())
    }

    /// The folder with this name, which stays until it is [discarded](Self::discard).
    pub fn lasting(name: &str) -> io::Result<Self> {
        let path = Self::ready_area()?.join(name);
        make(&path)?;
        Self::hold(path)
    }

    fn hold(path: PathBuf) -> io::Result<Self> {
        let lock = File::open(&path)?;
        lock.lock_shared()?;
        lock.set_modified(std::time::SystemTime::now())?;
        Ok(Self { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder in it, made if it is missing.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        make(&path).map(|()| path)
    }

    /// Removes a lasting folder. If this process ends first, the next one finishes that.
    pub fn discard(name: &str) {
        let doomed = Self::area().join(format!("{PASSING}{name}"));
        if fs::rename(Self::area().join(name), &doomed).is_ok() {
            remove_later(doomed);
        }
    }

    /// Removes a file, or a folder whatever the modes in it.
    pub fn remove(path: &Path) {
        if fs::remove_file(path).is_err() && fs::remove_dir_all(path).is_err() {
            let mut closed = vec![path.to_owned()];
            while let Some(folder) = closed.pop() {
                if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
                    closed.extend(entries(&folder));
                }
            }
            fs::remove_dir_all(path).ok();
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if is_passing(&self.path) {
            remove_later(std::mem::take(&mut self.path));
        }
    }
}

fn make(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

fn is_passing(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PASSING.as_bytes()))
}

fn is_abandoned(path: &Path) -> bool {
    let age = || path.metadata().and_then(|it| it.modified()).ok()?.elapsed().ok();
    age() > Some(if is_passing(path) { NEW } else { UNUSED })
        && File::open(path).is_ok_and(|it| it.try_lock().is_ok())
}

/// The folder may be large. A runtime that shuts down in good order waits for this.
fn remove_later(path: PathBuf) {
    /// It also does its work if the runtime drops it unrun.
    struct Removal(PathBuf);
    impl Drop for Removal {
        fn drop(&mut self) {
            Scratch::remove(&self.0);
        }
    }
    let removal = Removal(path);
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn_blocking(move || drop(removal));
    }
}
