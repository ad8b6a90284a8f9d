//! Reading from a view's topmost layer which places a command has touched.
//!
//! A deletion is a whiteout there. A folder that was made in place of another is marked as opaque.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::lgetxattr;

use super::changes::Role;
use super::masks::{Attributes, is_anothers};
use super::view::View;
use crate::directory::Root;
use crate::directory::git::{Ignores, git_part};
use crate::directory::place::resource;
use crate::directory::state::{changed_at, owner_of};
use crate::error::cause;
use crate::guard::Guard;
use crate::local::lock;

pub(super) const OPAQUE: &str = "user.overlay.opaque";
/// Marks what was copied up from a lower layer.
pub(super) const ORIGIN: &str = "user.overlay.origin";
/// The most entries and levels that a command may change.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_DEPTH: usize = 200;

pub(super) fn is_opaque(folder: &Path) -> bool {
    let mut value = [0; 1];
    lgetxattr(folder, OPAQUE, &mut value).is_ok() && value == *b"y"
}

/// A place that may have changed.
pub(super) struct Touched {
    /// Below the directory's root.
    pub path: PathBuf,
    /// What is really there.
    pub old: Option<Metadata>,
    /// What the command has left, and where that is.
    pub new: Option<(Metadata, PathBuf)>,
    pub role: Role,
    /// Whether somebody else has changed it since the command started.
    pub is_contested: bool,
    /// For a topmost by-product, how many entries follow that are in it.
    pub by_products: Option<usize>,
}

impl Touched {
    /// A folder that is there before and after is in the layer only because of what is in it.
    pub fn is_passed_through(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some((new, _))) if is_same_folder(old, new))
    }
}

fn is_same_folder(old: &Metadata, new: &Metadata) -> bool {
    old.is_dir()
        && new.is_dir()
        && (is_anothers(old) || (old.mode(), owner_of(old)) == (new.mode(), owner_of(new)))
}

/// One folder in the layer and in the real directory. Either may be missing.
#[derive(Clone, Copy)]
struct Level<'a> {
    upper: Option<&'a Path>,
    real: Option<&'a Path>,
    path: &'a Path,
    /// Whether the layer shows nothing of the real folder.
    is_replaced: bool,
    /// Whether somebody has moved the real folder here.
    is_contested: bool,
    role: Role,
}

pub(super) struct Walk<'a> {
    root: &'a Root,
    view: &'a View,
    guard: &'a Guard,
    /// Each folder comes before what is in it.
    pub touched: Vec<Touched>,
    /// What it changed of its order's earlier by-products.
    pub private: Vec<PathBuf>,
}

impl<'a> Walk<'a> {
    pub fn of(root: &'a Root, view: &'a View, guard: &'a Guard) -> io::Result<Self> {
        let mut walk = Self { root, view, guard, touched: Vec::new(), private: Vec::new() };
        let (upper, real) = (view.upper.as_path(), root.path.as_path());
        let new = upper.metadata()?;
        if Attributes::of(&new) != view.top {
            let (old, new, path) = (None, Some((new, upper.to_owned())), PathBuf::new());
            walk.touched.push(Touched {
                path,
                old,
                new,
                role: Role::Source,
                is_contested: false,
                by_products: None,
            });
        }
        let top = Level {
            upper: Some(upper),
            real: Some(real),
            path: "".as_ref(),
            is_replaced: false,
            is_contested: false,
            role: Role::Source,
        };
        if upper.read_dir().map_or(true, |mut it| it.next().is_some()) {
            walk.folder(top, Some(&Ignores::of_user(real, guard, &root.git_user().ignores)))?;
        }
        if let Some((upper, linked)) = view.linked_upper.as_deref().zip(root.linked()) {
            walk.folder(
                Level {
                    upper: Some(upper),
                    real: Some(&linked.path),
                    path: ".git".as_ref(),
                    ..top
                },
                None,
            )?;
        }
        Ok(walk)
    }

    fn folder(&mut self, level: Level, ignores: Option<&Ignores<'a>>) -> io::Result<()> {
        if level.path.iter().count() > MAX_DEPTH || self.touched.len() > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "they have over {MAX_ENTRIES} entries or {MAX_DEPTH} levels"
            )));
        }
        let mut names = BTreeSet::new();
        for folder in level.upper.into_iter().chain(level.real.filter(|_| level.is_replaced)) {
            let named = |error| {
                io::Error::other(format!(
                    "{}: {}",
                    resource(&self.root.id, level.path),
                    cause(error)
                ))
            };
            for entry in folder.read_dir().map_err(named)? {
                names.insert(entry?.file_name());
            }
        }
        names.into_iter().try_for_each(|name| self.entry(level, name, ignores))
    }

    fn entry(
        &mut self,
        level: Level,
        name: OsString,
        ignores: Option<&Ignores<'a>>,
    ) -> io::Result<()> {
        let look = |folder: Option<&Path>| match folder
            .map(|it| it.join(&name))
            .map(|it| (it.symlink_metadata(), it))
        {
            Some((Ok(found), path)) => Ok(Some((found, path))),
            Some((Err(error), _)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        };
        let (path, old, new) = (level.path.join(&name), look(level.real)?, look(level.upper)?);
        if new.is_some() && !level.is_replaced && self.view.private.holds(&path) {
            self.private.push(path.clone());
        }
        // A socket is of no use once its program has ended.
        let new =
            new.filter(|(it, _)| !it.file_type().is_char_device() && !it.file_type().is_socket());
        let folder = |it: &Option<(Metadata, PathBuf)>| {
            it.as_ref().filter(|it| it.0.is_dir()).map(|it| it.1.clone())
        };
        let (real, upper) = (folder(&old), folder(&new));
        if old.is_none() && new.is_none() {
            return Ok(());
        }

        let (absolute, started) = (self.root.path.join(&path), self.view.started);
        let is_folder = upper.is_some() || (new.is_none() && real.is_some());
        let ignores = ignores.filter(|_| git_part(name.as_ref()).is_none());
        // To remove a whole cache, or to call a folder that is there one, is more than a tool's upkeep.
        let is_cache =
            || upper.as_ref().is_some_and(|upper| is_cache(&name, real.as_ref().unwrap_or(upper)));
        let was_cache = || real.as_ref().is_some_and(|real| self::is_cache(&name, real));
        let role = match (level.role, ignores) {
            _ if self.root.cache.covers(&path) => Role::Cache,
            (Role::Source, Some(it)) if is_cache() && !it.tracks(&absolute) => Role::Cache,
            (Role::Source, Some(it)) if it.ignores(&absolute, is_folder) => Role::Ignored,
            (Role::Source, Some(it))
                if is_folder
                    && (was_cache()
                        || real
                            .as_ref()
                            .or(upper.as_ref())
                            .is_some_and(|it| ignores_itself(it)))
                    && !it.tracks(&absolute) =>
            {
                Role::Ignored
            }
            (Role::Ignored, _) if is_cache() => Role::Cache,
            (role, _) => role,
        };
        let is_contested = level.is_contested
            || match (&old, &new) {
                // A change to its entries sets both of a folder's times, and a move only one.
                (Some((old, _)), new) if old.is_dir() => {
                    let differs = new
                        .as_ref()
                        .is_some_and(|(new, _)| new.is_dir() && !is_same_folder(old, new));
                    changed_at(old) > started && (differs || old.modified()? < started)
                }
                (Some((old, _)), _) => changed_at(old) > started,
                (None, new) => new
                    .as_ref()
                    .is_some_and(|(found, copy)| self.was_removed(&absolute, found, copy)),
            };
        // Only the layer's own copy is opened up, and its real mode has been noted.
        if let Some((found, copy)) =
            new.as_ref().filter(|(it, _)| it.is_dir() && it.mode() & 0o700 != 0o700)
        {
            fs::set_permissions(copy, Permissions::from_mode(found.mode() | 0o700))?;
        }
        let index = self.touched.len();
        let old = old.map(|(found, _)| found);
        self.touched.push(Touched {
            path: path.clone(),
            old,
            new,
            role,
            is_contested,
            by_products: None,
        });
        if real.is_some() || upper.is_some() {
            let is_replaced = level.is_replaced || upper.as_deref().is_none_or(is_opaque);
            let inner = ignores.filter(|_| role == Role::Source).map(|it| match real.is_some() {
                true => Ignores::at(&absolute, self.guard).unwrap_or_else(|| it.enter(&absolute)),
                false => it.enter(&absolute),
            });
            self.folder(
                Level {
                    upper: upper.as_deref(),
                    real: real.as_deref(),
                    path: &path,
                    is_replaced,
                    is_contested,
                    role,
                },
                inner.as_ref(),
            )?;
        }
        if level.role == Role::Source && role != Role::Source {
            self.touched[index].by_products = Some(self.touched.len() - index - 1);
        }
        Ok(())
    }

    /// Whether the command built on something that is no longer in the real directory.
    fn was_removed(&self, path: &Path, found: &Metadata, copy: &Path) -> bool {
        let renames = lock(&self.view.renames);
        let is_copy = || {
            (found.is_dir() || found.nlink() == 1) && lgetxattr(copy, ORIGIN, &mut [0; 256]).is_ok()
        };
        let was_moved = || path.ancestors().any(|it| renames.contains_key(it));
        let has_lost_entry = || {
            let nearest = path.ancestors().find_map(|it| it.symlink_metadata().ok());
            nearest.is_some_and(|it| changed_at(&it) > self.view.started)
        };
        renames.get(path).is_some_and(|it| it.replaced)
            || (is_copy() && !was_moved() && has_lost_entry())
    }
}

/// Whether a folder says of itself that it can be made again. A virtual environment says so too, but
/// what was installed in it matters.
fn is_cache(name: &OsString, folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    name == "__pycache__" || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"))
}

fn ignores_itself(folder: &Path) -> bool {
    let file = folder.join(".gitignore");
    let is_small = file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < 1024);
    let is_pattern = |line: &&str| !line.is_empty() && !line.starts_with('#');
    is_small && fs::read_to_string(file).is_ok_and(|it| it.lines().filter(is_pattern).eq(["*"]))
}
