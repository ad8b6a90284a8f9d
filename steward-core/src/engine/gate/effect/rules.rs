//! The verdict on one effect.

use std::fmt;

use super::Effect;
use crate::artifacts::{Timestamp, WorkOrderId};
use crate::engine::State;
use crate::engine::gate::request::resource_id;
use crate::engine::ids::Serial;
use crate::engine::project::ProjectLimits;
use crate::engine::text::masked;
use crate::engine::work::Order;
use crate::error::Refusal;
use crate::policy::{Authority, Decision, Params, Verdict, only_reads};

/// How many effects a message names.
const NAMED: usize = 5;

/// All that effects are judged by, copied out of the state.
#[derive(Clone, Debug)]
pub(crate) struct EffectRules {
    authority: Authority,
    projects: ProjectLimits,
    /// The order, if it may only read.
    read_only: Option<WorkOrderId>,
    pub(crate) earlier_run: Option<EarlierRun>,
}

/// The run of the same command, from before a break, whose changes this one could double.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EarlierRun {
    pub(crate) action: u64,
    /// Whether the attempt has made a new edit first. A formatter then has good reason to change a
    /// file again, so only what adds to one is in doubt.
    pub(crate) after_new_work: bool,
}

/// Why an effect is not simply allowed.
pub(super) enum Objection<'a> {
    Rule(Decision<'a>),
    ReadOnly(&'a WorkOrderId),
    Doubles(u64),
}

impl Objection<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        match self {
            Self::Rule(decision) => decision.verdict(),
            Self::ReadOnly(_) => Verdict::Deny,
            Self::Doubles(_) => Verdict::Confirm,
        }
    }
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(decision) => decision.fmt(f),
            Self::ReadOnly(order) => write!(f, "{order} may only read"),
            Self::Doubles(earlier) => write!(
                f,
                "{} ran the same command and changed files before a break, and this may make the \
                 same change again",
                Serial::Action.text(*earlier)
            ),
        }
    }
}

/// The lowest verdict on a list of effects. The text names the effects that have it, and the rule.
pub(crate) enum EffectVerdict {
    Allow,
    Confirm(String),
    Deny(String),
}

impl EffectRules {
    /// The rules of a chain alone.
    pub(crate) fn of(authority: Authority) -> Self {
        Self { authority, projects: ProjectLimits::default(), read_only: None, earlier_run: None }
    }

    pub(super) fn reads_param(&self, name: &str) -> bool {
        self.authority.reads_param(name)
    }

    pub(super) fn objection(
        &self,
        effect: &Effect,
        params: &Params,
        now: Timestamp,
    ) -> Option<Objection<'_>> {
        let Effect { action, resource, by_card, builds_on_old, appends, .. } = effect;
        let mut lowest: Option<Decision> = None;
        let chain = [(&self.authority, resource.into())].into_iter();
        for (authority, path) in chain.chain(self.projects.over(resource)) {
            let decision = match by_card {
                true => authority.check_restrictions(action, &path, params, now),
                false => Some(authority.check(action, &path, params, now)),
            };
            let so_far = lowest.map_or(Verdict::Allow, |it| it.verdict());
            lowest = decision.filter(|it| it.verdict() < so_far).or(lowest);
        }
        let read_only = self.read_only.as_ref().filter(|_| !by_card && !only_reads(action));
        let doubles =
            self.earlier_run.filter(|it| *appends || (*builds_on_old && !it.after_new_work));
        let all = [
            read_only.map(Objection::ReadOnly),
            doubles.map(|it| Objection::Doubles(it.action)),
            lowest.map(Objection::Rule),
        ];
        all.into_iter().flatten().min_by_key(Objection::verdict)
    }

    /// The verdict on one effect, apart from any approval.
    pub(crate) fn verdict(&self, effect: &Effect, params: &Params, now: Timestamp) -> Verdict {
        self.objection(effect, params, now).map_or(Verdict::Allow, |it| it.verdict())
    }

    /// Judges a list of effects. One that `is_approved` needs no further approval.
    pub(crate) fn judge(
        &self,
        effects: &[Effect],
        is_approved: impl Fn(&Effect) -> bool,
        params: &Params,
        now: Timestamp,
    ) -> EffectVerdict {
        let (mut denied, mut unconfirmed) = (Vec::new(), Vec::new());
        for effect in effects {
            match self.objection(effect, params, now) {
                Some(why) if why.verdict() == Verdict::Deny => denied.push((effect, why)),
                Some(why) if !is_approved(effect) => unconfirmed.push((effect, why)),
                Some(_) | None => {}
            }
        }
        match () {
            () if !denied.is_empty() => EffectVerdict::Deny(explain(&denied)),
            () if unconfirmed.is_empty() => EffectVerdict::Allow,
            () => {
                // A possible repeat is what the Principal could not guess from the list.
                unconfirmed.sort_by_key(|(_, why)| !matches!(why, Objection::Doubles(_)));
                EffectVerdict::Confirm(explain(&unconfirmed))
            }
        }
    }
}

/// Names the first few effects, each group with its reason.
fn explain(objections: &[(&Effect, Objection)]) -> String {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for (effect, why) in objections.iter().take(NAMED) {
        let (why, name) = (why.to_string(), masked(&effect.to_string()));
        match groups.iter_mut().find(|(known, _)| *known == why) {
            Some((_, names)) => names.push(name),
            None => groups.push((why, vec![name])),
        }
    }
    let groups = groups.iter().map(|(why, names)| format!("{}: {why}", names.join(", ")));
    let more = objections.len().checked_sub(NAMED).filter(|more| *more > 0);
    Vec::from_iter(groups.chain(more.map(|more| format!("and {more} more")))).join("; ")
}

impl State {
    /// The rules for an order's effects on the managed resources that these paths lie in.
    pub(in crate::engine::gate) fn effect_rules<'a>(
        &self,
        order: &Order,
        paths: impl Iterator<Item = &'a str>,
    ) -> Result<EffectRules, Refusal> {
        Ok(EffectRules {
            authority: self.authority(order.grant.as_ref())?.authority.clone(),
            projects: self.project_limits(order, paths.map(resource_id))?,
            read_only: order.read_only.then(|| order.id().clone()),
            earlier_run: None,
        })
    }
}
