//! Finishing the changes that a dead process was applying, and telling what became of them.

use std::path::Path;

use cap_fs_ext::DirExt;
use serde::Deserialize;
use steward_core::{InDoubt, Reconciled};

use super::changes::stamp;
use super::staging::{New, Staging, Step};
use crate::directory::Root;
use crate::directory::drafts::STAGING;
use crate::directory::state::is_plain;
use crate::directory::undo::{Outcome, Undo};
use crate::guard::real;

impl Root {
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
                let staged = staging.place_of(index, &step.path, step.in_layer);
                let source = (step.new == New::Entry).then_some(&*staged);
                let is_direct = |path: &Path| path.parent().is_some_and(|it| real(it) == it);
                let is_direct = is_direct(&staging.bin_of(index)) && source.is_none_or(is_direct);
                let is_gone = source.is_some_and(|it| it.symlink_metadata().is_err());
                is_plain(&step.path)
                    && is_direct
                    && (is_gone || self.may_ever_change(&step.path, source))
            };
            let steps = staging.plan().filter(|steps| steps.iter().enumerate().all(is_fit));
            let steps = steps.filter(|steps| !self.was_taken_back(&staging, steps));
            if steps.is_none_or(|steps| self.carry_out(&staging, &steps, true).is_ok()) {
                staging.remove(None);
            }
        }
        self.dir.remove_dir(STAGING).ok();
    }

    /// Whether somebody has replaced each of the files that a plan had put in place so far, as with
    /// `git checkout`. To go on would then leave the directory mixed.
    fn was_taken_back(&self, staging: &Staging, steps: &[Step]) -> bool {
        let has = |path: &Path, step: &Step| {
            path.symlink_metadata().ok().as_ref().map(stamp) == step.placed
        };
        let files = steps.iter().enumerate().filter(|(_, step)| step.placed.is_some());
        let mut taken = files
            .filter(|(index, step)| {
                !has(&staging.place_of(*index, &step.path, step.in_layer), step)
            })
            .peekable();
        taken.peek().is_some()
            && taken.all(|(_, step)| {
                let (holder, below) = self.holder(&step.path);
                holder.id == self.id && !has(&holder.path.join(below), step)
            })
    }

    /// Tells from the disk whether the changes of a command that a crash cut short were applied.
    pub(in crate::directory) fn reconcile_command(&self, action: &InDoubt) -> Reconciled {
        let kept = action.kept.as_ref().and_then(|it| Undo::deserialize(it).ok()?.outcome);
        let Some(Outcome { output, samples }) = kept else { return Reconciled::Unknown };
        let found = self.exclusively(|| {
            let state = |(holder, below): (&Self, &Path)| holder.state(below).portable();
            Vec::from_iter(samples.iter().map(|(path, ..)| state(self.holder(path))))
        });
        let pairs = || found.iter().zip(&samples);
        let (is_old, is_new) =
            (pairs().any(|(found, it)| *found == it.1), pairs().any(|(found, it)| *found == it.2));
        match (is_old, is_new) {
            (false, true) => Reconciled::Done(output),
            (true, false) if action.request.local => Reconciled::NotDone,
            _ => Reconciled::Unknown,
        }
    }
}
