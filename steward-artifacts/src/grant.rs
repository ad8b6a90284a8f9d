//! Authority as it is written. What it means is for `steward-policy` to say.

use std::collections::BTreeMap;

use crate::field::texts;
use crate::record::{Form, record};
use crate::{
    ArtifactError, Budget, Charge, Effect, GoalId, GrantId, Id, ParticipantId, Rule, Timestamp,
};

record! {
    /// Bounded authority for one holder and one goal (§10.4). It can only narrow what it derives
    /// from.
    pub struct AuthorityGrant {
        /// The grant's id.
        pub authority_grant_id: GrantId,
        ..
        /// Who issued it.
        pub granted_by: Option<ParticipantId>,
        /// The standing policy, grant or approval that it narrows; by default its issuer's own.
        pub derived_from: Option<Id>,
        /// The goal that it belongs to.
        pub goal_contract_id: Option<GoalId>,
        /// Short for an allow rule without `resources`. An empty list covers nothing.
        pub allowed_actions: Option<Vec<String>>,
        /// Short for a forbid rule without `resources`.
        pub forbidden_actions: Vec<String>,
        /// Patterns outside which nothing is covered. Omitted, it adds no bound; an empty list
        /// covers nothing.
        pub resource_scope: Option<Vec<String>>,
        /// Further rules, in any order.
        pub rules: Vec<Rule>,
        /// From this time on it denies everything.
        pub expires_at: Option<Timestamp>,
        /// Every grant can be revoked: one that says `false` cannot be derived.
        pub revocable: Option<bool>,
        /// What may be spent under it. Under other names it draws on its parent.
        pub budget: Budget,
        /// How far its holder may delegate on.
        pub delegation_depth: u32,
        /// Whether its holder may only delegate it, and not act under it.
        pub delegate_only: bool,
    }
}

impl Form for AuthorityGrant {}

impl AuthorityGrant {
    /// A grant that covers nothing yet.
    ///
    /// # Errors
    ///
    /// If `id` is not an id.
    pub fn new(id: impl AsRef<str>) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(GrantId::new(id)?))
    }

    /// Allows these actions too.
    #[must_use]
    pub fn allow(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.allowed_actions.get_or_insert_default().extend(texts(actions));
        self
    }

    /// Has the Principal approve each of these actions.
    #[must_use]
    pub fn confirm(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.rules.extend(rule_about(Effect::Confirm, actions));
        self
    }

    /// Forbids these actions too.
    #[must_use]
    pub fn forbid(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.forbidden_actions.extend(texts(actions));
        self
    }

    /// Bounds the grant to these path patterns, and any given before.
    #[must_use]
    pub fn scope(mut self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.resource_scope.get_or_insert_default().extend(texts(patterns));
        self
    }

    /// Adds a rule.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Sets one amount of the budget.
    #[must_use]
    pub fn budget(mut self, name: impl Into<String>, amount: u64) -> Self {
        self.budget.insert(name.into(), amount);
        self
    }

    /// Sets how far the holder may delegate on.
    #[must_use]
    pub fn depth(mut self, depth: u32) -> Self {
        self.delegation_depth = depth;
        self
    }

    /// Sets when the grant expires.
    #[must_use]
    pub fn until(mut self, expiry: Timestamp) -> Self {
        self.expires_at = Some(expiry);
        self
    }
}

/// No actions make no rule, as in `forbidden_actions: []`.
pub(crate) fn rule_about(
    effect: Effect,
    actions: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<Rule> {
    Some(Rule::new(effect, actions)).filter(|rule| !rule.actions.is_empty())
}

record! {
    /// The Principal's standing policy: the grant that all others derive from. By default it covers
    /// nothing.
    pub struct StandingAuthority {
        ..
        /// Short for an allow rule without `resources`.
        pub allowed_without_confirmation: Vec<String>,
        /// Short for a confirm rule without `resources`.
        pub always_confirm: Vec<String>,
        /// Patterns outside which nothing is covered. Omitted, it adds no bound; an empty list
        /// covers nothing.
        pub resource_scope: Option<Vec<String>>,
        /// Further rules, in any order.
        pub rules: Vec<Rule>,
        /// What may be spent in the whole relationship.
        pub budget: Budget,
        /// What each action takes from each amount: `{purchase: {cost: amount}}`.
        pub charges: BTreeMap<String, BTreeMap<String, Charge>>,
        /// How far the Steward may delegate.
        pub delegation_depth: u32 = 3,
        /// From this time on it denies everything.
        pub expires_at: Option<Timestamp>,
    }
}

impl Form for StandingAuthority {}
