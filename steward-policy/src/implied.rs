//! A quick proof that a child stays inside one of its parent's gates.
//!
//! It looks for a single rule of the parent that covers each thing the child gives, which is how
//! nearly every real child is written. It never wrongly says yes. A no means nothing: the exact
//! search then decides.

use crate::Params;
use crate::authority::Chain;
use crate::document::Document;
use crate::error::Work;
use crate::outline::may_meet;
use crate::pattern::{Mode, Pattern};
use crate::rule::{Request, Rule};
use crate::rule_set::Gate;

/// Whether a gate of `parent` can be left out of the chain once `child` is at its end.
pub(crate) fn is_redundant(gate: &Gate, parent: &Chain, child: &Document) -> bool {
    let work = &mut Work::brief();
    if gate.is_scope {
        // Only a narrower scope replaces a scope, since a grandchild that states none inherits it.
        return child.scope.as_ref().is_some_and(|scope| gives_within(scope, None, gate, work));
    }
    let scope = child.scope.as_ref().or_else(|| parent.gates.iter().rfind(|gate| gate.is_scope));
    gives_within(&child.gives, scope.map(|scope| &**scope), gate, work)
}

fn gives_within(inner: &Gate, scope: Option<&Gate>, outer: &Gate, work: &mut Work) -> bool {
    inner.set.rules().iter().all(|rule| {
        let params = rule.example_params();
        rule.patterns.iter().all(|pattern| {
            let in_scope = |scope: &Gate, work: &mut Work| {
                scope.patterns().all(|bound| {
                    let apart = || !may_meet(pattern.text(Mode::Strict), bound.text(Mode::Strict));
                    work.spend(8).is_ok() && (apart() || covered(rule, bound, &params, outer, work))
                })
            };
            covered(rule, pattern, &params, outer, work)
                || scope.is_some_and(|scope| in_scope(scope, work))
        })
    })
}

/// Whether `outer` gives each of the rule's actions on `pattern`, whenever the rule's conditions hold.
fn covered(rule: &Rule, pattern: &Pattern, params: &Params, outer: &Gate, work: &mut Work) -> bool {
    let mut last: Option<&Rule> = None;
    rule.actions.names().all(|name| {
        let request = Request { action: name.as_bytes(), path: pattern.subject(), params };
        last.is_some_and(|giver| giver.actions.covers(request.action))
            || work.spend(1 + outer.set.unfiled()).is_ok()
                && outer.set.any(&request, |giver| {
                    last = Some(giver);
                    work.spend(1 + giver.conditions.len() * rule.conditions.len()).is_ok()
                        && giver
                            .conditions
                            .iter()
                            .all(|theirs| rule.conditions.iter().any(|ours| ours.implies(theirs)))
                })
    })
}
