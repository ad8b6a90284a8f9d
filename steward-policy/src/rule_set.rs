//! Rules that are matched together, with their index.

use std::sync::Arc;

use crate::error::Work;
use crate::index::Index;
use crate::pattern::{Mode, Pattern};
use crate::rule::{Request, Rule, Source};
use crate::table::Slot;

#[derive(Clone, Debug)]
pub(crate) struct RuleSet {
    rules: Vec<Arc<Rule>>,
    index: Index,
    pub mode: Mode,
    /// How many patterns the rules have.
    pub size: usize,
}

impl RuleSet {
    pub fn new(rules: Vec<Arc<Rule>>, mode: Mode) -> Self {
        let mut set = Self { rules, index: Index::default(), mode, size: 0 };
        set.index_from(0);
        set
    }

    pub fn extend(&mut self, rules: impl IntoIterator<Item = Arc<Rule>>) {
        let known = self.rules.len();
        self.rules.extend(rules);
        self.index_from(known);
    }

    fn index_from(&mut self, start: usize) {
        self.size += self.rules[start..].iter().map(|rule| rule.patterns.len()).sum::<usize>();
        // A strict pattern is tried in a few instructions; a loose one has to walk the path.
        let few = self.mode == Mode::Strict && self.size <= 4;
        for (at, rule) in self.rules.iter().enumerate().skip(start) {
            for (nth, pattern) in rule.patterns.iter().enumerate() {
                let slot = Slot { rule: at as u32, pattern: nth as u32 };
                if few {
                    self.index.push(slot)
                } else {
                    self.index.file(slot, rule, pattern, self.mode)
                }
            }
        }
    }

    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    /// Offers `visit` the rules that cover the request's action and path, until it returns true. Left
    /// out may be rules whose conditions no element of the parameters could meet.
    #[inline(always)]
    pub fn any<'a>(
        &'a self,
        request: &Request<'_>,
        work: &mut Work,
        mut visit: impl FnMut(&'a Rule, &mut Work) -> bool,
    ) -> bool {
        let mut found = false;
        self.index.any(request, work, |slot, work| {
            let rule = &*self.rules[slot.rule as usize];
            found = rule.patterns[slot.pattern as usize].covers(&request.path, self.mode, work)
                && rule.actions.covers(request.action)
                && visit(rule, work);
            found || !work.afford(4 + request.action.len() / 4)
        });
        found
    }
}

/// Half of line 2 of one document: its scope, or its allow and confirm rules. A request passes if
/// one of the rules matches strictly.
#[derive(Debug)]
pub(crate) struct Gate {
    pub source: Source,
    pub is_scope: bool,
    pub set: RuleSet,
}

impl Gate {
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.set.rules.iter().flat_map(|rule| &rule.patterns)
    }
}
