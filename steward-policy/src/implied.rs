//! A quick proof that a rule says nothing which some others do not.
//!
//! It looks for a single other rule that covers each action and pattern, which is how nearly every
//! real child or revision is written. It never wrongly says yes. A no means nothing: the exact search
//! then decides.

use std::sync::Arc;

use crate::Params;
use crate::authority::Chain;
use crate::document::Document;
use crate::error::Work;
use crate::outline::may_meet;
use crate::pattern::{Mode, Pattern};
use crate::rule::{Request, Rule};
use crate::rule_set::{Gate, RuleSet};

/// Rules that may cover another, which is matched in the same mode as they are.
pub(crate) struct Cover<'a> {
    sets: Vec<&'a RuleSet>,
    only_forbids: bool,
    work: Work,
}

impl<'a> Cover<'a> {
    pub fn gate(gate: &'a Gate) -> Self {
        Self { sets: vec![&gate.set], only_forbids: false, work: Work::brief() }
    }

    pub fn restrictions(layers: &'a [Arc<RuleSet>], only_forbids: bool) -> Self {
        Self {
            sets: layers.iter().map(|layer| &**layer).collect(),
            only_forbids,
            work: Work::brief(),
        }
    }

    /// Whether each of the rule's actions on `pattern` is covered whenever the rule's conditions hold.
    /// `params` are the rule's example, by which the index finds what may cover it.
    pub fn covers(&mut self, rule: &Rule, pattern: &Pattern, params: &Params) -> bool {
        let Self { sets, only_forbids, work } = self;
        let mut last: Option<&Rule> = None;
        rule.actions.names().all(|name| {
            let request = Request { action: name.as_bytes(), path: pattern.subject(), params };
            last.is_some_and(|outer| outer.actions.covers(request.action))
                || sets.iter().any(|set| {
                    set.any(&request, work, |outer, work| {
                        last = Some(outer);
                        (outer.forbids() || !*only_forbids)
                            && work.afford(4 * outer.conditions.len())
                            && outer.conditions.iter().all(|theirs| {
                                rule.condition_on(&theirs.param)
                                    .is_some_and(|ours| ours.implies(theirs, set.mode, work))
                            })
                    })
                })
        })
    }

    /// The steps taken so far.
    pub fn spent(&self) -> usize {
        Work::brief().left() - self.work.left()
    }

    /// Whether all that passes `inner`, and `scope` if there is one, is covered.
    fn covers_gate(&mut self, inner: &Gate, scope: Option<&Gate>) -> bool {
        inner.set.rules().iter().all(|rule| {
            let params = rule.example_params();
            rule.patterns.iter().all(|pattern| {
                self.covers(rule, pattern, &params)
                    || scope.is_some_and(|scope| {
                        scope.patterns().all(|bound| {
                            let (a, b) = (pattern.text(Mode::Strict), bound.text(Mode::Strict));
                            self.work.afford(8 + (a.len() + b.len()) / 4)
                                && (!may_meet(a, b) || self.covers(rule, bound, &params))
                        })
                    })
            })
        })
    }
}

/// Whether a gate of `parent` can be left out of the chain once `child` is at its end.
pub(crate) fn is_redundant(gate: &Gate, parent: &Chain, child: &Document) -> bool {
    if gate.is_scope {
        // Only a narrower scope replaces a scope, since a grandchild that states none inherits it.
        return child
            .scope
            .as_ref()
            .is_some_and(|scope| Cover::gate(gate).covers_gate(scope, None));
    }
    let scope = child.scope.as_ref().or_else(|| parent.gates.iter().rfind(|gate| gate.is_scope));
    Cover::gate(gate).covers_gate(&child.gives, scope.map(|scope| &**scope))
}
