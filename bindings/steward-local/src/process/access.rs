//! Which places a program may reach.

use std::path::{Path, PathBuf};

use crate::guard::{Guard, Places, entries, real};
use crate::local::on_card;

/// What a program may do at a place and below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Right {
    /// See names.
    List,
    /// See names, read files and run them.
    Read,
    /// Make, change and remove files.
    Write,
}

/// Real paths, each with a right. All else is out of reach.
pub(crate) struct Access<'a> {
    guard: &'a Guard,
    pub rules: Vec<(PathBuf, Right)>,
}

impl<'a> Access<'a> {
    pub fn new(guard: &'a Guard) -> Self {
        Self { guard, rules: Vec::new() }
    }

    /// Gives a right to a place, less the protected places in it.
    pub fn inside(&mut self, path: &Path, right: Right) {
        self.carve(path, right, &[self.protected(right)]);
    }

    /// Gives a right to a place, less the protected and the managed places in it.
    pub fn outside(&mut self, path: &Path, right: Right) {
        self.carve(path, right, &[self.protected(right), &self.guard.managed]);
    }

    /// Gives the right to read a place that a card names. One within a managed directory is meant;
    /// one around a managed directory does not open that.
    pub fn named(&mut self, path: &Path) {
        match path.parent().is_some_and(|parent| self.guard.managed.cover(parent)) {
            true => self.inside(path, Right::Read),
            false => self.outside(path, Right::Read),
        }
    }

    /// Opens the places under a card's `readable` and `writable`, none of them managed.
    pub fn on_card(&mut self, base: &Path, readable: &[String], writable: &[String]) {
        readable.iter().for_each(|path| self.named(&real(&on_card(base, path))));
        for path in writable.iter().map(|path| real(&on_card(base, path))) {
            if !self.guard.managed.cover(&path) {
                self.prepare(&path);
            }
            self.outside(&path, Right::Read);
            self.outside(&path, Right::Write);
        }
    }

    /// Makes a writable place that is missing, since a rule needs something to hold on to: an empty
    /// file if its name has an extension, and otherwise a folder.
    pub fn prepare(&self, path: &Path) {
        if !self.guard.frozen.cover(path) && real(path) == path {
            // If this fails, the program finds that it cannot write there, and says so.
            match path.extension() {
                Some(_) => std::fs::File::create_new(path).map(drop).ok(),
                None => std::fs::create_dir_all(path).ok(),
            };
        }
    }

    fn protected(&self, right: Right) -> &'a Places {
        match right {
            Right::List | Right::Read => &self.guard.sealed,
            Right::Write => &self.guard.frozen,
        }
    }

    /// The kernel's rules only give, and hold for all below them. So a folder with a fenced place
    /// in it gets no rule, and each of its other entries gets its own.
    fn carve(&mut self, path: &Path, right: Right, fences: &[&Places]) {
        if fences.iter().any(|fence| fence.cover(path)) {
            return;
        }
        if fences.iter().any(|fence| fence.lie_within(path)) {
            entries(path).for_each(|entry| self.carve(&entry, right, fences));
        } else {
            self.rules.push((path.to_owned(), right));
        }
    }
}
