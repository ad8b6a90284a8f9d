//! The record of effects that were permitted.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{ApprovedEffects, Effect, changes_file};
use crate::artifacts::Id;
use crate::engine::State;
use crate::engine::actor::{Actor, Roles};
use crate::engine::content::ERASED;
use crate::engine::event::{Event, Stamp};
use crate::engine::gate::Action;
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::{is_default, masked};
use crate::engine::work::Order;
use crate::error::{Refusal, ensure};
use crate::policy::Verdict;

/// What the state knows of an action's permitted effects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct EffectTally {
    /// The records that list them.
    pub(crate) records: Vec<u64>,
    pub(crate) count: u64,
    /// How many of them change something in a managed resource.
    pub(crate) files: u64,
}

/// Consecutive effects that differ only in resource and version.
#[derive(Serialize, Deserialize)]
struct Group {
    action: String,
    #[serde(default, skip_serializing_if = "is_default")]
    by_card: bool,
    /// Whether the action's approval covers them.
    #[serde(default, skip_serializing_if = "is_default")]
    approved: bool,
    resources: Vec<String>,
    /// One for each resource, or none at all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    versions: Vec<String>,
}

impl Group {
    fn effects(&self) -> impl Iterator<Item = Effect> {
        self.resources.iter().enumerate().map(|(index, resource)| Effect {
            version: self.versions.get(index).cloned(),
            by_card: self.by_card,
            ..Effect::new(&self.action, resource)
        })
    }
}

fn is_masked(effect: &Effect) -> bool {
    [&effect.action, &effect.resource].iter().any(|name| name.contains("[masked "))
}

/// A runner may carry out these effects of an action that is under way.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EffectsPermitted {
    pub(crate) action: Id,
    effects: Arc<[Group]>,
    /// The rest of what the action's approval covers. Together with the effects that are marked as
    /// approved, it must give the hash that the state has of that approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    also_approved: Option<Arc<ApprovedEffects>>,
    /// Whether the payload is what the runner needs to undo or reconcile the action.
    #[serde(default, skip_serializing_if = "is_default")]
    kept: bool,
    #[serde(skip)]
    payload: Option<Arc<RawValue>>,
    /// Whether the command that emits it has just judged the effects itself. No record says so.
    #[serde(skip)]
    judged: bool,
}

impl EffectsPermitted {
    /// The record of `effects`, to emit once they have been judged.
    pub(super) fn new(
        action: Id,
        effects: &[Effect],
        approved: &ApprovedEffects,
        kept: Option<Arc<RawValue>>,
    ) -> Self {
        let (mut groups, mut rest) = (Vec::<Group>::new(), approved.clone());
        for effect in effects {
            let Effect { action, resource, version, by_card, .. } = effect;
            let (action, resource, by_card) = (masked(action), masked(resource), *by_card);
            // A masked name no longer gives the hash that was approved.
            let exact = action == effect.action && resource == effect.resource;
            let approved = exact && approved.covers(effect);
            if approved {
                rest.remove(effect);
            }
            let fits = |it: &&mut Group| {
                (&it.action, it.by_card, it.approved) == (&action, by_card, approved)
                    && it.versions.is_empty() == version.is_none()
            };
            match groups.last_mut().filter(fits) {
                Some(group) => {
                    group.resources.push(resource);
                    group.versions.extend(version.clone());
                }
                None => {
                    let (resources, versions) = (vec![resource], Vec::from_iter(version.clone()));
                    groups.push(Group { action, by_card, approved, resources, versions });
                }
            }
        }
        let needed = !rest.is_empty() && groups.iter().any(|group| group.approved);
        Self {
            action,
            effects: groups.into(),
            also_approved: needed.then(|| rest.into()),
            kept: kept.is_some(),
            payload: kept,
            judged: true,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.effects.is_empty() && !self.kept
    }

    /// The effects as they are recorded, with secrets in their names masked.
    pub(crate) fn effects(&self) -> impl Iterator<Item = Effect> {
        self.effects.iter().flat_map(Group::effects)
    }

    /// Refuses effects that are marked as approved, unless the action's approval covers them.
    fn ensure_approved(&self, state: &State, action: &Action, erased: bool) -> Result<(), Refusal> {
        let marked = self.effects.iter().filter(|group| group.approved);
        let marked: Vec<_> = marked.flat_map(Group::effects).collect();
        if marked.is_empty() {
            return Ok(());
        }
        let rest = self.also_approved.as_deref().cloned().unwrap_or_default();
        let covered = state.hold_behind(action).is_some_and(|held| {
            erased || [Fingerprint::ERASED, rest.with(&marked).digest()].contains(&held.digest)
        });
        ensure!(covered, Forbidden, "no approval covers these effects of {}", self.action);
        Ok(())
    }

    /// Judges a record that is read back, as far as the log still holds what the rules looked at.
    fn judge_again(
        &self,
        state: &State,
        (order, action): (&Order, &Action),
        stamp: &Stamp,
    ) -> Result<(), Refusal> {
        self.ensure_approved(state, action, stamp.erased)?;
        let paths = self.effects.iter().flat_map(|group| &group.resources).map(String::as_str);
        let (rules, call) = (state.effect_rules(order, paths)?, &action.call);
        let erased = call.params.iter().filter(|(_, value)| *value == ERASED);
        let mut lacking = call.altered.iter().chain(erased.map(|(name, _)| name));
        if lacking.any(|name| name.is_empty() || rules.reads_param(name)) {
            return Ok(());
        }
        for group in self.effects.iter() {
            for effect in group.effects().filter(|effect| !is_masked(effect)) {
                let Some(why) = rules.objection(&effect, &call.params, stamp.at) else { continue };
                ensure!(why.verdict() != Verdict::Deny, ExceedsAuthority, "{effect}: {why}");
                ensure!(group.approved, Forbidden, "{effect} needs approval");
            }
        }
        Ok(())
    }
}

impl State {
    /// An action that an attempt has under way, and its order. It is refused unless the attempt can
    /// still act.
    pub(super) fn open_action(
        &self,
        by: &Actor,
        id: &Id,
        now: crate::artifacts::Timestamp,
    ) -> Result<(&Order, &Action), Refusal> {
        let ((order, _), (_, action)) = (self.attempt(by)?, self.action(id.as_str())?);
        ensure!(action.order == *order.id(), Forbidden, "{id} is no action of {}", order.id());
        ensure!(action.outcome.is_none(), Ended, "{id} is settled");
        self.ensure_may_act(order, now)?;
        Ok((order, action))
    }
}

impl Event for EffectsPermitted {
    const BY: Roles = Roles::ATTEMPT;
    const TEXT: &'static [&'static str] = &["versions", "also_approved"];

    fn payload(&self) -> Option<&RawValue> {
        self.payload.as_deref()
    }

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let open = state.open_action(stamp.by, &self.action, stamp.at)?;
        if self.judged { Ok(()) } else { self.judge_again(state, open, stamp) }
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let Some(seq) = Serial::Action.revision(self.action.as_str()) else { return };
        if self.kept {
            state.update_change(seq, |change| change.undo = Some(stamp.seq));
        }
        let action = state.data.actions.get_mut(&seq).filter(|_| !self.effects.is_empty());
        let Some(action) = action else { return };
        let tally = action.effects.get_or_insert_default();
        tally.records.push(stamp.seq);
        for Group { action, resources, .. } in self.effects.iter() {
            tally.count += resources.len() as u64;
            tally.files += resources.iter().filter(|it| changes_file(action, it)).count() as u64;
        }
        state.index_deed(seq, true);
    }
}
