//! The verdict on one request.

use std::collections::{BTreeSet, HashSet};

use steward_artifacts::Timestamp;

use crate::condition::elements;
use crate::decision::{Basis, Cause, Decision, Denial, family};
use crate::error::{TooComplex, Work};
use crate::pattern::{Mode, Subject};
use crate::rule::{Request, Rule};
use crate::rule_set::Gate;
use crate::text::Scratch;
use crate::{Authority, Params, action, path};

/// How many lists of one request may need several rules to cover them.
const MAX_LISTS: usize = 64;

impl Authority {
    /// Judges a request, given as the text that it came in. An invalid action or path is denied.
    ///
    /// The cost hardly depends on the length of the chain or the number of rules. Nothing is
    /// allocated for an ASCII path of up to 256 bytes that is in normal form.
    ///
    /// A request is also denied if matching it takes more than a fixed amount of work, about a fifth of
    /// a second, which takes very long lists or texts and many rules on them.
    ///
    /// For a call that touches several resources, take the lowest [`verdict`](Decision::verdict).
    /// Revocation, budgets and `delegate_only` depend on state and on who asks, and are the caller's.
    pub fn check(
        &self,
        action: &str,
        resource: &str,
        params: &Params,
        now: Timestamp,
    ) -> Decision<'_> {
        self.judge(action, resource, params, now, |request| self.decide(request, &mut Work::new()))
    }

    /// Judges a request that reaches into a folder whose entries cannot be listed. Anything might be
    /// in there, so every forbid and confirm rule on the action is taken to match.
    pub fn check_unlisted(
        &self,
        action: &str,
        resource: &str,
        params: &Params,
        now: Timestamp,
    ) -> Decision<'_> {
        self.judge(action, resource, params, now, |request| {
            let listed = self.decide(request, &mut Work::new())?;
            let on_action = self.restrictions().filter(|rule| rule.actions.covers(request.action));
            match on_action.min_by_key(|rule| !rule.forbids()) {
                Some(rule) if rule.forbids() => Err(Cause::ForbiddenInside(rule)),
                Some(rule) => Ok(Decision::Confirm(Basis(rule))),
                None => Ok(listed),
            }
        })
    }

    /// What the forbid and confirm rules alone say of a request: `None` if none matches, or if no rule
    /// could name the action. Use it for the name of a tool that is judged as other actions, so that a
    /// restriction on that name still holds.
    pub fn check_restrictions(
        &self,
        action: &str,
        resource: &str,
        params: &Params,
        now: Timestamp,
    ) -> Option<Decision<'_>> {
        let mut free = action::glance(action.as_bytes()).is_none();
        let decision = self.judge(action, resource, params, now, |request| {
            let restriction = self.restriction(request, &mut Work::new())?;
            free = restriction.is_none();
            restriction.map(|rule| Decision::Confirm(Basis(rule))).ok_or(Cause::Action)
        });
        (!free).then_some(decision)
    }

    /// Applies line 1, and hands `decide` the request in normal form.
    #[inline(always)]
    fn judge<'a>(
        &'a self,
        action: &str,
        resource: &str,
        params: &Params,
        now: Timestamp,
        decide: impl FnOnce(&Request<'_>) -> Result<Decision<'a>, Cause<'a>>,
    ) -> Decision<'a> {
        let deny = |cause| Decision::Deny(Denial(cause));
        if let Some(expiry) = self.0.limits.expiry.as_ref().filter(|(at, _)| now >= *at) {
            return deny(Cause::Expired(expiry));
        }
        let (mut action_room, mut path_room, normal);
        let action = match action::glance(action.as_bytes()) {
            Some(false) => action.as_bytes(),
            Some(true) => {
                action_room = Scratch::default();
                action_room.fold(action)
            }
            None => return deny(Cause::Action),
        };
        let (exact, capitals) = match path::glance(resource.as_bytes()) {
            Some(capitals) => (resource, capitals),
            None => match path::normalize(resource) {
                Ok(path) => {
                    normal = path;
                    (&*normal, true)
                }
                Err(error) => return deny(Cause::Path(error)),
            },
        };
        let folded = if capitals {
            path_room = Scratch::default();
            path_room.fold(exact)
        } else {
            exact.as_bytes()
        };
        let path = Subject { exact: exact.as_bytes(), folded, is_pattern: false };
        decide(&Request { action, path, params }).unwrap_or_else(deny)
    }

    /// Applies lines 2 to 5.
    #[inline]
    pub(crate) fn decide(
        &self,
        request: &Request<'_>,
        work: &mut Work,
    ) -> Result<Decision<'_>, Cause<'_>> {
        let mut giver = None;
        for gate in &self.0.gates {
            giver = Some(
                pass(gate, request, work)
                    .map_err(|cause| if work.afford(0) { cause } else { Cause::TooCostly })?,
            );
        }
        match (self.restriction(request, work)?, giver) {
            (Some(rule), _) => Ok(Decision::Confirm(Basis(rule))),
            // Every chain ends in a gate of rules, so there is a giver and it is not a scope.
            (None, giver) => giver.map(|rule| Decision::Allow(Basis(rule))).ok_or(Cause::TooCostly),
        }
    }

    /// Applies lines 3 and 4, and returns a confirm rule that matches.
    #[inline(always)]
    fn restriction(
        &self,
        request: &Request<'_>,
        work: &mut Work,
    ) -> Result<Option<&Rule>, Cause<'_>> {
        let mut restriction = None;
        self.0.restrictions.iter().any(|layer| {
            layer.any(request, work, |rule, work| {
                let matches = rule.conditions_hold(request.params, Mode::Loose, work);
                if matches {
                    restriction = Some(rule);
                }
                matches && rule.forbids()
            })
        });
        match restriction {
            Some(rule) if rule.forbids() => Err(Cause::Forbidden(rule)),
            confirm if work.afford(0) => Ok(confirm),
            // Some forbid rule may not have been tried.
            _ => Err(Cause::TooCostly),
        }
    }
}

/// The rule by which a request passes a gate.
#[inline(always)]
fn pass<'a>(gate: &'a Gate, request: &Request<'_>, work: &mut Work) -> Result<&'a Rule, Cause<'a>> {
    let mut nearest = None;
    let passed = gate.set.any(request, work, |rule, work| {
        nearest = Some(rule);
        rule.conditions_hold(request.params, Mode::Strict, work)
    });
    match nearest {
        Some(rule) if passed => Ok(rule),
        Some(rule) if request.params.values().any(|value| value.is_array()) => {
            pass_in_parts(gate, request, work)
                .map_err(|TooComplex| Cause::TooCostly)?
                .ok_or(Cause::Unmet(rule))
        }
        Some(rule) => Err(Cause::Unmet(rule)),
        None => Err(Cause::Uncovered(gate, family(request.action))),
    }
}

/// No one rule covers all the elements of the request's lists, but several together may.
#[cold]
fn pass_in_parts<'a>(
    gate: &'a Gate,
    request: &Request<'_>,
    work: &mut Work,
) -> Result<Option<&'a Rule>, TooComplex> {
    let is_list = |name: &str| elements(request.params, name).len() > 1;
    let (mut rules, mut seen) = (Vec::new(), HashSet::new());
    gate.set.any(request, work, |rule, work| {
        let mut others = rule.conditions.iter().filter(|condition| !is_list(&condition.param));
        if seen.insert(std::ptr::from_ref(rule))
            && others.all(|other| other.holds(request.params, Mode::Strict, work))
        {
            rules.push(rule);
        }
        false
    });
    let read = rules.iter().flat_map(|rule| &rule.conditions).map(|condition| &*condition.param);
    let lists = Vec::from_iter(read.filter(|name| is_list(name)).collect::<BTreeSet<_>>());
    if lists.len() > MAX_LISTS {
        return Err(TooComplex);
    }
    cover(&rules, &lists, request.params, work)
}

/// One of the rules, if some rule meets each combination of the elements of `lists`.
fn cover<'a>(
    rules: &[&'a Rule],
    lists: &[&str],
    params: &Params,
    work: &mut Work,
) -> Result<Option<&'a Rule>, TooComplex> {
    let Some((name, rest)) = lists.split_first() else { return Ok(rules.first().copied()) };
    let (mut seen, mut giver) = (HashSet::new(), None);
    for value in elements(params, name) {
        work.spend(40 + 8 * rules.len())?;
        let meets = |rule: &&Rule| {
            rule.condition_on(name).is_none_or(|on| on.accepts(value, Mode::Strict, work))
        };
        let left: Vec<&Rule> = rules.iter().copied().filter(meets).collect();
        // Elements that leave the same rules stand or fall together.
        if seen.insert(left.iter().map(|rule| std::ptr::from_ref(*rule)).collect::<Vec<_>>()) {
            giver = cover(&left, rest, params, work)?;
            if giver.is_none() {
                break;
            }
        }
    }
    Ok(giver)
}
