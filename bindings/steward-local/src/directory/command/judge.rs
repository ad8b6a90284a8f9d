//! Turning a command's changes into effects, and sorting out those that cannot land.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use steward_core::Effect;
use steward_core::policy::Verdict;
use steward_sandbox::Renames;

use super::changes::{Change, Role};
use super::held::MAX_HELD;
use super::view::View;
use super::walk::Touched;
use crate::directory::Root;
use crate::directory::drafts::is_draft;
use crate::directory::git::{git_part, is_harmless, is_setting};
use crate::directory::place::resource;
use crate::directory::rules::{Listed, Rules};
use crate::directory::state::State;
use crate::guard::Guard;

pub(super) struct Judge<'a> {
    root: &'a Root,
    rules: &'a Rules,
    guard: &'a Guard,
    writable: Listed,
}

impl<'a> Judge<'a> {
    pub fn new(root: &'a Root, rules: &'a Rules, guard: &'a Guard) -> Self {
        Self { root, rules, guard, writable: root.listed(&root.terms.writable) }
    }

    fn effect_at(&self, path: &Path, is_deleted: bool) -> Effect {
        let mut effect =
            Effect::new(if is_deleted { "delete" } else { "write" }, resource(&self.root.id, path));
        effect.by_card = (self.writable.covers(path) || self.root.cache.covers(path))
            && git_part(path).is_none();
        effect
    }

    pub fn may_write(&self, path: &Path) -> bool {
        self.rules.of_effect(&self.effect_at(path, false)) == Verdict::Allow
    }

    /// The effects of one change. To put one kind of thing in place of a folder, or a folder in place
    /// of something else, is to delete that as well.
    fn effects_of(&self, change: &Change, is_leaf: bool) -> impl Iterator<Item = Effect> {
        let Change { path, before, after, role, .. } = change;
        let deletes = *before != State::Absent
            && (*after == State::Absent || before.is_folder() != after.is_folder());
        // As with `write`, the folders on the way to a new file need no permission of their own.
        let writes =
            *after != State::Absent && (is_leaf || !after.is_folder() || before.is_folder());
        let write = writes.then(|| {
            let mut effect = self.effect_at(path, false);
            effect.version = Some(after.version());
            // A build rewrites what Git ignores every time, so there only an append counts.
            effect.builds_on_old = change.replaces_content()
                && match role {
                    Role::Source => git_part(path).is_none(),
                    Role::Ignored => change.appends,
                    Role::Cache => false,
                };
            effect.appends = effect.builds_on_old && *role == Role::Source && change.appends;
            effect
        });
        deletes.then(|| self.effect_at(path, true)).into_iter().chain(write)
    }

    /// The effects of each change, in the same sequence.
    pub fn effects(&self, changes: &[Change]) -> Vec<Vec<Effect>> {
        let is_leaf = |index: usize| {
            changes.get(index + 1).is_none_or(|next| !next.path.starts_with(&changes[index].path))
        };
        changes
            .iter()
            .enumerate()
            .map(|(index, it)| self.effects_of(it, is_leaf(index)).collect())
            .collect()
    }

    /// Why no grant lets a command do this.
    fn bar(&self, entry: &Touched, view: &View, removed: Option<&Path>) -> Option<&'static str> {
        let Touched { path, old, new, .. } = entry;
        let ((holder, below), kind) =
            (self.root.holder(path), new.as_ref().map(|it| it.0.file_type()));
        let (absolute, is_folder) = (holder.path.join(below), kind.is_some_and(|it| it.is_dir()));
        if path.as_os_str().is_empty() {
            return Some("is the managed directory itself");
        }
        if self.guard.frozen.cover(&absolute)
            || (!is_folder && self.guard.frozen.lie_within(&absolute))
            || path.iter().any(is_draft)
        {
            return Some(
                "is or holds a store, a run file or a file in a card's command, so no grant changes it",
            );
        }
        if view.withheld.unreadable.around(path).is_some() {
            return Some("may not be read, so no command can change, move or delete it");
        }
        if kind.is_some_and(|it| !it.is_dir() && !it.is_file() && !it.is_symlink()) {
            return Some("is a pipe, which cannot be kept");
        }
        if new.as_ref().is_some_and(|(it, _)| it.is_file() && it.mode() & 0o6000 != 0) {
            return Some("would run as its owner, which no grant allows");
        }
        let git = git_part(path)?;
        if !self.writable.covers(git) {
            return Some(
                "is Git's own; commands change it only if the card lists that `.git` under `writable`",
            );
        }
        let is_fit = match new {
            None => !is_setting(path) || removed.is_some_and(|it| git.starts_with(it)),
            Some((found, _)) if found.is_dir() => true,
            Some((found, _)) if found.is_symlink() || git == path => false,
            Some((_, copy)) => {
                !is_setting(path) || is_harmless(path, old.as_ref().map(|_| &*absolute), copy)
            }
        };
        (!is_fit).then_some("is among Git's hooks and settings, which no command changes")
    }

    /// Takes out the by-products that the grant does not cover, and returns their paths, and then
    /// each of the other places that no grant lets a command change, with the reason.
    pub fn sort(
        &self,
        touched: &mut Vec<Touched>,
        view: &View,
    ) -> (Vec<PathBuf>, Vec<(PathBuf, &'static str)>) {
        let (mut bars, mut removed) = (Vec::new(), None::<&Path>);
        for entry in &*touched {
            removed = removed
                .filter(|it| entry.path.starts_with(it))
                .or(entry.new.is_none().then_some(&entry.path));
            let is_touched = !entry.is_passed_through()
                || view.withheld.unreadable.around(&entry.path).is_some();
            bars.push(is_touched.then(|| self.bar(entry, view, removed)).flatten());
        }
        let (mut private, mut is_private) = (Vec::new(), vec![false; touched.len()]);
        for (index, top) in touched.iter().enumerate().filter(|(index, _)| bars[*index].is_none()) {
            let Some(count) = top.by_products else { continue };
            let all = index..=index + count;
            if !self.is_covered(&touched[all.clone()], &bars[all.clone()], view) {
                private.push(top.path.clone());
                is_private[all].fill(true);
            }
        }
        let barred = touched.iter().zip(bars).zip(&is_private).filter(|(_, private)| !**private);
        let barred =
            barred.filter_map(|((entry, bar), _)| Some((entry.path.clone(), bar?))).collect();
        let mut is_private = is_private.into_iter();
        touched.retain(|_| is_private.next() == Some(false));
        (private, barred)
    }

    /// Whether a by-product and what follows in it is judged like any other change.
    fn is_covered(&self, all: &[Touched], bars: &[Option<&str>], view: &View) -> bool {
        let (top, is_way) =
            (&all[0], |it: &Touched| it.new.as_ref().is_some_and(|it| it.0.is_dir()));
        let verdict =
            |it: &Touched| self.rules.of_effect(&self.effect_at(&it.path, it.new.is_none()));
        let mut entries = all.iter().filter(|it| all.len() == 1 || !is_way(it));
        // Nobody wants to hear of a cache, so it lands only if all of it may.
        if top.role == Role::Cache {
            let is_allowed =
                bars.iter().all(Option::is_none) && entries.all(|it| verdict(it) == Verdict::Allow);
            return is_allowed && !view.private.holds(&top.path) && self.may_write(&top.path);
        }
        // A large build cannot wait for approval.
        let size: u64 = all.iter().flat_map(|it| &it.new).map(|(it, _)| it.len()).sum();
        let lowest = if size <= MAX_HELD / 2 { Verdict::Confirm } else { Verdict::Allow };
        self.rules.of_effect(&self.effect_at(&top.path, false)) >= lowest
            || entries.any(|it| verdict(it) >= lowest)
            || self.is_singled_out(&self.effect_at(&top.path, top.new.is_none()), &top.path)
    }

    /// Whether a rule is about this very path, so that it is meant to be heard of.
    fn is_singled_out(&self, effect: &Effect, path: &Path) -> bool {
        let folder = resource(&self.root.id, path.parent().unwrap_or(path));
        self.rules.restriction(&effect.action, &effect.resource)
            < self.rules.restriction(&effect.action, &folder)
    }

    /// Takes out the changes at `refused`, those that are not allowed outright, and all that depends on
    /// either. Returns the paths of what it took out.
    pub fn keep_allowed(
        &self,
        changes: &mut Vec<Change>,
        refused: impl Iterator<Item = PathBuf>,
        renames: &Renames,
    ) -> BTreeSet<PathBuf> {
        let mut dropped = BTreeSet::from_iter(refused);
        loop {
            let count = changes.len();
            let is_allowed = |effects: &Vec<Effect>| {
                effects.iter().all(|it| self.rules.of_effect(it) == Verdict::Allow)
            };
            let effects = self.effects(changes);
            dropped.extend(
                changes
                    .iter()
                    .zip(&effects)
                    .filter(|(_, it)| !is_allowed(it))
                    .map(|(it, _)| it.path.clone()),
            );
            let lost = changes
                .iter()
                .filter(|it| dropped.contains(&it.path) && matches!(it.after, State::File { .. }));
            let lost = BTreeSet::from_iter(lost.map(|it| it.after.version()));
            // What was moved to a place that it cannot go to has to stay where it was.
            let origin = |path: &PathBuf| {
                let path = self.root.path.join(path);
                let (to, renamed) = path.ancestors().find_map(|it| renames.get_key_value(it))?;
                let from = renamed.from.strip_prefix(&self.root.path).ok()?;
                Some(PathBuf::from_iter(from.iter().chain(path.strip_prefix(to).ok()?)))
            };
            let origins = BTreeSet::from_iter(dropped.iter().filter_map(origin));
            let depends = |Change { path, before, after, .. }: &Change| {
                let is_needed =
                    || dropped.range(path.clone()..).next().is_some_and(|it| it.starts_with(path));
                let is_moved = || origins.contains(path) || lost.contains(&before.version());
                path.ancestors().any(|it| dropped.contains(it))
                    || (before.is_folder() && !after.is_folder() && is_needed())
                    || is_moved()
            };
            let gone = Vec::from_iter(changes.extract_if(.., |it| depends(it)).map(|it| it.path));
            dropped.extend(gone);
            if changes.len() == count {
                return dropped;
            }
        }
    }
}
