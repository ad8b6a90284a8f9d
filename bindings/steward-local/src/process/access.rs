//! Which places a program may reach.

use std::path::{Path, PathBuf};

use crate::guard::{Guard, Places, entries, real};
use crate::local::on_card;

/// What a program may do at a place and below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    /// See names.
    List,
    /// See names, read files and run them.
    Read,
    /// Make, change and remove files.
    Write,
}

/// A right to a real path.
pub(super) struct Opening {
    pub path: PathBuf,
    pub right: Right,
    /// Whether it holds in managed directories too.
    pub inside: bool,
}

/// What a program may reach. All else is out of reach, and so are the stores.
pub(crate) struct Access<'a> {
    pub(super) guard: &'a Guard,
    pub(super) openings: Vec<Opening>,
    /// The paths by which it knows those places, with links on the way.
    pub(super) ways: Vec<PathBuf>,
    /// The folders that it serves, and the places in them that it must not change.
    pub(super) served: (Vec<PathBuf>, Places),
    /// What it must not open in the places outside managed directories.
    pub hidden: Places,
}

impl<'a> Access<'a> {
    pub fn new(guard: &'a Guard) -> Self {
        Self {
            guard,
            openings: Vec::new(),
            ways: Vec::new(),
            served: Default::default(),
            hidden: Places::default(),
        }
    }

    /// Gives a right to a place, less the protected places and those that are `fenced`.
    pub fn inside(&mut self, path: &Path, right: Right, fenced: &Places) {
        let frozen = (right == Right::Write).then_some(&self.guard.frozen);
        let fences: Vec<_> = frozen.into_iter().chain([fenced]).collect();
        let places = carve(path, &fences).into_iter();
        self.openings.extend(places.map(|path| Opening { path, right, inside: true }));
    }

    /// Gives the right to read a place, less the managed places in it.
    pub fn outside(&mut self, path: &Path) {
        self.openings.push(Opening { path: path.to_owned(), right: Right::Read, inside: false });
    }

    /// Gives the right to read a place that a card names. One within a managed directory is meant;
    /// one around a managed directory does not open that.
    pub fn named(&mut self, path: &Path) {
        self.follow(path);
        let path = real(path);
        let inside = path.parent().is_some_and(|parent| self.guard.managed.cover(parent));
        self.openings.push(Opening { path, right: Right::Read, inside });
    }

    /// Makes a path lead where it does on the host, if that place is open.
    pub fn follow(&mut self, path: &Path) {
        self.ways.push(path.to_owned());
    }

    /// Gives the right to read and change a place, less the protected and the managed places in it.
    pub fn writable(&mut self, path: &Path) {
        self.follow(path);
        let path = real(path);
        if !self.guard.managed.cover(&path) {
            self.prepare(&path);
        }
        self.outside(&path);
        let places = carve(&path, &[&self.guard.frozen, &self.guard.managed]).into_iter();
        self.openings.extend(places.map(|path| Opening {
            path,
            right: Right::Write,
            inside: false,
        }));
    }

    /// Opens the places under a card's `readable` and `writable`, none of them managed.
    pub fn on_card(&mut self, base: &Path, readable: &[String], writable: &[String]) {
        readable.iter().for_each(|path| self.named(&on_card(base, path)));
        writable.iter().for_each(|path| self.writable(&on_card(base, path)));
    }

    /// Gives a resource's program a folder to read and change, but for the places that are `kept`.
    pub fn serve(&mut self, folder: &Path, kept: impl IntoIterator<Item = PathBuf>) {
        self.served.0.push(folder.to_owned());
        let frozen = self.guard.frozen.within(folder).cloned();
        kept.into_iter().chain(frozen).for_each(|place| self.served.1.insert(place));
    }

    /// Makes a writable place that is missing, since a rule needs something to hold on to: an empty
    /// file if its name has an extension, and otherwise a folder.
    pub fn prepare(&self, path: &Path) {
        if !self.guard.frozen.cover(path) && real(path) == path {
            // If this fails, the program finds that it cannot write there, and says so.
            match path.extension().zip(path.parent()) {
                Some((_, folder)) => std::fs::create_dir_all(folder)
                    .and_then(|()| std::fs::File::create_new(path).map(drop))
                    .ok(),
                None => std::fs::create_dir_all(path).ok(),
            };
        }
    }

    /// Makes a folder that is missing, whatever its name.
    pub fn prepare_folder(&self, path: &Path) {
        if !self.guard.frozen.cover(path) && real(path) == path {
            std::fs::create_dir_all(path).ok();
        }
    }

    /// The same as rules that only give, each for all that is below its place.
    pub(super) fn rules(mut self) -> Vec<(PathBuf, Right)> {
        let (guard, (served, kept)) = (self.guard, std::mem::take(&mut self.served));
        for folder in served {
            let none = Places::default();
            [Right::List, Right::Read]
                .into_iter()
                .for_each(|right| self.inside(&folder, right, &none));
            self.inside(&folder, Right::Write, &kept);
        }
        let hidden = self.hidden;
        let rules = |Opening { path, right, inside }| {
            let places = match right {
                Right::Read if inside => carve(&path, &[&guard.sealed, &hidden]),
                Right::Read => carve(&path, &[&guard.sealed, &guard.managed, &hidden]),
                Right::Write if !inside => carve(&path, &[&hidden]),
                Right::List if guard.sealed.cover(&path) => Vec::new(),
                Right::List | Right::Write => vec![path],
            };
            places.into_iter().map(move |place| (place, right))
        };
        self.openings.into_iter().flat_map(rules).collect()
    }
}

/// The fewest places that hold all of `path` but what is fenced. A folder with a fenced place in it
/// is not among them, and each of its other entries is.
fn carve(path: &Path, fences: &[&Places]) -> Vec<PathBuf> {
    if fences.iter().any(|fence| fence.cover(path)) {
        Vec::new()
    } else if fences.iter().any(|fence| fence.lie_within(path)) {
        entries(path).filter(|it| !it.is_symlink()).flat_map(|it| carve(&it, fences)).collect()
    } else {
        vec![path.to_owned()]
    }
}
