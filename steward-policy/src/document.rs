//! Compiles one grant or standing policy.

use std::sync::Arc;

use steward_artifacts::{AuthorityGrant, Effect, StandingAuthority};

use crate::action::{Actions, Classes};
use crate::condition::Condition;
use crate::error::PolicyError;
use crate::pattern::{Mode, Pattern};
use crate::rule::{Place, Rule, Source};
use crate::rule_set::{Gate, RuleSet};
use crate::text::quote;

/// The most actions (members of classes included), patterns and texts in one document.
const MAX_ENTRIES: usize = 100_000;

/// The rules of one document.
pub(crate) struct Document {
    pub scope: Option<Arc<Gate>>,
    pub gives: Arc<Gate>,
    pub restrictions: Vec<Arc<Rule>>,
}

impl Document {
    pub fn grant(grant: &AuthorityGrant, classes: &Classes) -> Result<Self, PolicyError> {
        let mut compiler = Compiler::new(
            Source { id: (&grant.authority_grant_id).into(), standing: false },
            classes,
        );
        compiler.list(
            "allowed_actions",
            Effect::Allow,
            grant.allowed_actions.as_deref().unwrap_or_default(),
        )?;
        compiler.list("forbidden_actions", Effect::Forbid, &grant.forbidden_actions)?;
        compiler.finish(&grant.rules, grant.resource_scope.as_deref())
    }

    pub fn standing(
        source: Source,
        policy: &StandingAuthority,
        classes: &Classes,
    ) -> Result<Self, PolicyError> {
        let mut compiler = Compiler::new(source, classes);
        compiler.list(
            "allowed_without_confirmation",
            Effect::Allow,
            &policy.allowed_without_confirmation,
        )?;
        compiler.list("always_confirm", Effect::Confirm, &policy.always_confirm)?;
        compiler.finish(&policy.rules, policy.resource_scope.as_deref())
    }

    pub fn gates(&self) -> impl Iterator<Item = &Arc<Gate>> {
        self.scope.iter().chain([&self.gives])
    }
}

struct Compiler<'a> {
    source: Source,
    classes: &'a Classes,
    gives: Vec<Arc<Rule>>,
    restrictions: Vec<Arc<Rule>>,
    entries: usize,
}

impl<'a> Compiler<'a> {
    fn new(source: Source, classes: &'a Classes) -> Self {
        Self { source, classes, gives: Vec::new(), restrictions: Vec::new(), entries: 0 }
    }

    fn list(
        &mut self,
        field: &'static str,
        effect: Effect,
        actions: &[String],
    ) -> Result<(), PolicyError> {
        if actions.is_empty() {
            return Ok(());
        }
        let place = Place::Field(field);
        let rule = self.rule(place, effect, actions, None);
        rule.map(|rule| self.keep(rule))
            .map_err(|cause| PolicyError::new(&self.source, place, cause))
    }

    fn finish(
        mut self,
        rules: &[steward_artifacts::Rule],
        scope: Option<&[String]>,
    ) -> Result<Document, PolicyError> {
        for (at, rule) in rules.iter().enumerate() {
            let place = Place::Rule(at + 1);
            self.written(place, rule)
                .map_err(|cause| PolicyError::new(&self.source, place, cause))?;
        }
        let place = Place::Field("resource_scope");
        let scope = scope.map(|scope| self.patterns(scope)).transpose();
        let scope = scope.map_err(|cause| PolicyError::new(&self.source, place, cause))?;
        let source = self.source;
        let gate = |is_scope, rules| {
            Arc::new(Gate {
                source: source.clone(),
                is_scope,
                set: RuleSet::new(rules, Mode::Strict),
            })
        };
        let scope = scope.map(|patterns| {
            let (actions, conditions) = (Actions::all(), Vec::new());
            let rule = Rule {
                source: source.clone(),
                place,
                effect: Effect::Allow,
                actions,
                patterns,
                conditions,
            };
            gate(true, vec![Arc::new(rule)])
        });
        Ok(Document { scope, gives: gate(false, self.gives), restrictions: self.restrictions })
    }

    fn written(&mut self, place: Place, written: &steward_artifacts::Rule) -> Result<(), String> {
        if written.actions.is_empty() {
            return Err("the list of actions is empty; name one or remove the rule".into());
        }
        if written.resources.as_ref().is_some_and(Vec::is_empty) {
            return Err("the list of resources is empty; name one, or remove it to mean all".into());
        }
        let mut rule =
            self.rule(place, written.effect, &written.actions, written.resources.as_deref())?;
        for (param, condition) in &written.conditions {
            self.count(if let steward_artifacts::Condition::Texts(texts) = condition {
                texts.len()
            } else {
                1
            })?;
            let condition = Condition::new(param, condition);
            rule.conditions.push(
                condition
                    .map_err(|cause| format!("in the condition on {}, {cause}", quote(param)))?,
            );
        }
        self.keep(rule);
        Ok(())
    }

    fn rule(
        &mut self,
        place: Place,
        effect: Effect,
        actions: &[String],
        on: Option<&[String]>,
    ) -> Result<Rule, String> {
        let actions = Actions::parse(actions, self.classes)?;
        self.count(actions.names().len())?;
        let patterns = on.map_or_else(|| Ok(vec![Pattern::default()]), |on| self.patterns(on))?;
        Ok(Rule {
            source: self.source.clone(),
            place,
            effect,
            actions,
            patterns,
            conditions: Vec::new(),
        })
    }

    fn patterns(&mut self, written: &[String]) -> Result<Vec<Pattern>, String> {
        self.count(written.len())?;
        let mut patterns = Vec::with_capacity(written.len());
        for text in written {
            patterns.push(
                Pattern::parse(text).map_err(|cause| format!("in {}, {cause}", quote(text)))?,
            );
        }
        Ok(patterns)
    }

    fn count(&mut self, entries: usize) -> Result<(), String> {
        self.entries += entries;
        if self.entries > MAX_ENTRIES {
            return Err(format!(
                "the document has more than {MAX_ENTRIES} actions, patterns and texts"
            ));
        }
        Ok(())
    }

    fn keep(&mut self, rule: Rule) {
        let rule = Arc::new(rule);
        match rule.effect {
            Effect::Allow => self.gives.push(rule),
            Effect::Forbid => self.restrictions.push(rule),
            Effect::Confirm => {
                self.gives.push(Arc::clone(&rule));
                self.restrictions.push(rule);
            }
        }
    }
}
