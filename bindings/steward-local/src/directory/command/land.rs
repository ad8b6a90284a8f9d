//! Putting a command's changes through the gate, and carrying out its answer.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use steward_core::policy::Verdict;
use steward_core::{ActError, Effect, Permit, Proposed};

use super::changes::{Change, Changes};
use super::judge::Judge;
use super::view::View;
use super::walk::Walk;
use crate::directory::exec::Command;
use crate::directory::git::git_part;
use crate::directory::place::resource;
use crate::directory::state::State;
use crate::directory::undo::{Outcome, Undo};
use crate::directory::{Directory, Ran, Root};
use crate::error::cause;
use crate::local::lock;

/// How many changes a reply lists, and how many paths a sentence names.
const LISTED: usize = 20;
const NAMED: usize = 5;
/// How much of a command's output goes with the news that its changes were discarded.
const TAIL: usize = 2_000;

/// A command that has run, and its changes.
pub(super) struct Landing {
    pub ran: Ran,
    pub changes: Changes,
    /// Whether it has done something that cannot be taken back.
    pub is_outward: bool,
    /// The view, and the by-products in it that its order keeps.
    pub private: Option<(View, Vec<PathBuf>)>,
}

impl Directory {
    pub(super) async fn land(
        &self,
        ran: Ran,
        view: View,
        is_outward: bool,
        command: Arc<Command>,
        permit: &Permit,
    ) -> Result<Value, ActError> {
        let asked = command.clone();
        let landing = self.blocking(move |root| root.landing(ran, view, is_outward, &asked)).await;
        self.propose_and_apply(landing.map_err(ActError::Unknown)??, command, permit).await
    }

    pub(super) async fn propose_and_apply(
        &self,
        mut landing: Landing,
        command: Arc<Command>,
        permit: &Permit,
    ) -> Result<Value, ActError> {
        if !landing.changes.list.is_empty() {
            let (asked, undoable) = (command.clone(), permit.may_be_undone());
            let prepare =
                move |root: &Root| (root.proposal(&mut landing, &asked, undoable), landing);
            let ((effects, kept), prepared) =
                self.blocking(prepare).await.map_err(ActError::Unknown)?;
            landing = prepared;
            match permit.propose(effects.clone(), kept.as_ref()).await {
                Ok(Proposed::Permitted) => {}
                Ok(Proposed::NeedsApproval) if !landing.is_outward => {
                    return Err(self.hold(landing, effects, command, permit).await);
                }
                Err(error) if !landing.is_outward => {
                    return Err(self.0.discarded(error, &landing.ran));
                }
                Ok(Proposed::NeedsApproval) => landing.give_up("they now need approval"),
                Err(error) => landing.give_up(error),
            }
        }
        let seen = permit.seen().clone();
        let apply = move |root: &Root| {
            match root.apply(&landing.changes) {
                Err(error @ ActError::Failed(_)) if landing.is_outward => landing.give_up(error),
                applied => applied.map_err(|error| root.discarded(error, &landing.ran))?,
            }
            for change in &landing.changes.list {
                // If the order had read an older version, it still has to read the file again.
                let name = resource(&root.id, &change.path);
                if seen.expected().get(&name) == Some(&change.before.version()) {
                    seen.note(name, change.after.version());
                }
            }
            landing.keep_by_products();
            Ok(json!(landing.ran))
        };
        self.blocking(apply).await.map_err(ActError::Unknown)?
    }
}

impl Landing {
    /// For an outward command, which is never reported as discarded.
    fn give_up(&mut self, why: impl std::fmt::Display) {
        (self.changes, self.ran.changes, self.ran.changed) = Default::default();
        self.ran.notes.push(format!("none of its changes to files was applied: {why}"));
    }

    pub fn keep_by_products(&mut self) {
        if let Some((view, tops)) = self.private.as_mut().filter(|(_, tops)| !tops.is_empty())
            && let Err(error) = view.private.keep(&view.upper, &view.root, tops)
        {
            self.ran.notes.push(format!("its by-products could not be kept: {}", cause(error)));
        }
    }
}

/// The first few of some texts.
fn some_of(texts: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = texts
        .len()
        .checked_sub(NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    Vec::from_iter(texts.take(NAMED).chain(more)).join(separator)
}

impl Root {
    /// An error, with the news that nothing was changed and the end of the command's output.
    pub(super) fn discarded(&self, error: ActError, ran: &Ran) -> ActError {
        let output = format!("{}\n{}", ran.stdout.trim(), ran.stderr.trim());
        let output = output[output.ceil_char_boundary(output.len().saturating_sub(TAIL))..].trim();
        let output = if output.is_empty() || self.local.given_console().is_some() {
            String::new()
        } else {
            format!(", and ended with:\n{output}")
        };
        let but = if self.cache.inside.is_empty() { "" } else { " outside its caches" };
        let told =
            |why| format!("{why}. All its changes{but} were discarded. {}{output}", ran.summary);
        match error {
            ActError::Denied(why) => ActError::Denied(told(why)),
            ActError::Failed(why) => ActError::Failed(told(why)),
            unknown @ ActError::Unknown(_) => unknown,
        }
    }

    fn names<'a>(&self, paths: impl ExactSizeIterator<Item = &'a PathBuf>) -> String {
        some_of(paths.map(|it| resource(&self.id, it)), ", ")
    }

    pub(super) fn conflict(&self, paths: &[PathBuf]) -> ActError {
        ActError::Failed(format!(
            "conflict: somebody else changed {} after the command started, or has it open for writing",
            self.names(paths.iter())
        ))
    }

    fn landing(
        &self,
        mut ran: Ran,
        mut view: View,
        is_outward: bool,
        command: &Command,
    ) -> Result<Landing, ActError> {
        ran.notes.append(&mut view.notes);
        let appeared = self.ensure_nothing_appeared(&view.withheld.unreadable, command);
        if appeared.is_err() {
            ran = Ran::new(&command.call.program, ran.ending, String::new(), String::new());
        }
        let mut landing = Landing { ran, changes: Changes::default(), is_outward, private: None };
        match appeared
            .map_err(ActError::Failed)
            .and_then(|()| self.sort_out(&mut landing, &view, command))
        {
            Ok(private) => landing.private = Some((view, private)),
            Err(error) if is_outward => landing.give_up(error),
            Err(error) => return Err(self.discarded(error, &landing.ran)),
        }
        Ok(landing)
    }

    /// Gives a landing its changes, and returns the by-products.
    fn sort_out(
        &self,
        landing: &mut Landing,
        view: &View,
        command: &Command,
    ) -> Result<Vec<PathBuf>, ActError> {
        let (guard, notes) = (self.local.guard(), &mut landing.ran.notes);
        let unlisted =
            |error| ActError::Failed(format!("its changes cannot be listed: {}", cause(error)));
        let Walk { mut touched, private: earlier, .. } =
            Walk::of(self, view, &guard).map_err(unlisted)?;
        // The kernel stops a file at the limit, and a quick command can end before the host looks.
        let (limit, sizes) = (self.terms.limits.disk_mb, touched.iter().flat_map(|it| &it.new));
        if sizes.map(|(it, _)| it.len()).sum::<u64>() >= u64::from(limit) << 20 {
            return Err(ActError::Failed(format!(
                "it passed its limit of {limit}; raise `limits.disk_mb` on the card"
            )));
        }
        let judge = Judge::new(self, &command.rules, &guard);
        let (mut private, mut barred) = judge.sort(&mut touched, view);
        // An earlier by-product that is now judged like any other must not hide what lands.
        let is_judged =
            |top: &PathBuf| touched.iter().any(|it| it.path == *top && it.by_products.is_some());
        let (outdated, earlier): (Vec<_>, Vec<_>) = earlier.into_iter().partition(is_judged);
        view.private.forget(&outdated);
        let mut changes = self.changes(touched, view, &judge).map_err(unlisted)?;
        let is_cache =
            |it: &mut Change| it.after == State::Absent && self.cache.inside.contains(&it.path);
        changes.removed_caches.extend(changes.list.extract_if(.., is_cache).map(|it| it.path));
        barred.dedup_by(|later, earlier| {
            later.0.starts_with(&earlier.0)
                && self.local.guard().sealed.cover(&self.path.join(&earlier.0))
        });
        // To write what was there already is no change, wherever it is.
        barred.retain(|(path, _)| {
            changes.list.binary_search_by(|it| it.path.cmp(path)).is_ok()
                || view.withheld.unreadable.around(path).is_some()
                || self.holder(path).1 != path
        });
        changes.times.retain(|(path, _)| {
            judge.may_write(path)
                && git_part(path).is_none()
                && !guard.frozen.cover(&self.path.join(path))
        });
        private.extend(earlier);
        private.sort_unstable();
        private.dedup();
        private.retain(|it| !self.cache.covers(it));
        if !private.is_empty() {
            let names = self.names(private.iter());
            notes.push(format!(
                "only this order's later commands see its changes to {names}, which Git ignores \
                 and the grant does not let it change"
            ));
        }
        if landing.is_outward {
            let refused = barred.into_iter().map(|it| it.0).chain(changes.contested.drain(..));
            let dropped = judge.keep_allowed(&mut changes.list, refused, &lock(&view.renames));
            if !dropped.is_empty() {
                notes.push(format!(
                    "its changes to {} were not applied: the grant does not allow them outright, \
                     or somebody else changed the same files",
                    self.names(dropped.iter())
                ));
            }
        } else if !barred.is_empty() {
            let reasons =
                barred.iter().map(|(path, why)| format!("{} {why}", resource(&self.id, path)));
            return Err(ActError::Denied(some_of(reasons, "; ")));
        } else if !changes.contested.is_empty() {
            return Err(self.conflict(&changes.contested));
        }
        landing.changes = changes;
        Ok(private)
    }

    /// The effects and what is kept with them. The reply gets its list of changes.
    fn proposal(
        &self,
        landing: &mut Landing,
        command: &Command,
        undoable: bool,
    ) -> (Vec<Effect>, Option<Value>) {
        let (guard, Landing { ran, changes: Changes { list, .. }, .. }) =
            (self.local.guard(), landing);
        let effects = Judge::new(self, &command.rules, &guard).effects(list);
        // What a person would want to hear of comes first.
        let by_rank =
            |minor| list.iter().zip(&effects).filter(move |(it, _)| it.is_minor() == minor);
        let effects = Vec::from_iter(
            by_rank(false).chain(by_rank(true)).flat_map(|(_, it)| it.iter().cloned()),
        );
        (ran.changes, ran.changed) =
            (effects.iter().take(LISTED).map(Effect::to_string).collect(), effects.len() as u64);
        if !undoable || effects.iter().any(|it| command.rules.of_effect(it) == Verdict::Deny) {
            return (effects, None);
        }
        let mut undo = self.plan_command(list).unwrap_or_else(|why| {
            let note = format!("this cannot be undone: {why}");
            ran.notes.extend(Some(note).filter(|it| !ran.notes.contains(it)));
            Undo::impossible(why)
        });
        let telling = list
            .iter()
            .filter(|it| it.path.to_str().is_some() && it.before.portable() != it.after.portable());
        let samples =
            telling.clone().step_by(list.len().div_ceil(LISTED)).chain(telling.clone().next_back());
        let samples = samples
            .map(|it| (it.path.clone(), it.before.portable(), it.after.portable()))
            .collect();
        undo.outcome = Some(Outcome { output: json!(ran), samples });
        (effects, Some(json!(undo)))
    }
}
