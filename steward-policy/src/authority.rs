//! A compiled chain of grants, and the ways to make one.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, LazyLock};

use steward_artifacts::{AuthorityGrant, Budget, StewardRelationship, Timestamp};

use crate::action::{self, Classes};
use crate::charges::Tariff;
use crate::document::Document;
use crate::error::{PolicyError, TooComplex, Work};
use crate::implied;
use crate::limits::Limits;
use crate::pattern::Mode;
use crate::rule::{Rule, Source};
use crate::rule_set::{Gate, RuleSet};
use crate::search::{self, Group};
use crate::text::list;

/// A layer of restrictions up to this size is copied to take a child's in; a larger one is shared.
const SMALL_LAYER: usize = 48;

/// A chain of grants, compiled: a function from requests to verdicts.
///
/// It carries the action classes that its documents are read under. Clones share everything, and a
/// child shares most of its parent. It displays as what it holds, one line for each rule and limit.
#[derive(Clone)]
pub struct Authority(pub(crate) Arc<Chain>);

#[derive(Clone)]
pub(crate) struct Chain {
    /// Line 2 of each document, without the gates that later ones make redundant.
    pub gates: Vec<Arc<Gate>>,
    /// The forbid and confirm rules of all the documents.
    pub restrictions: Vec<Arc<RuleSet>>,
    pub limits: Limits,
    pub tariffs: Vec<Arc<Tariff>>,
    pub classes: Arc<Classes>,
    params: Arc<BTreeSet<Box<str>>>,
}

/// What a chain starts from. With no gate it is no authority yet.
static ROOT: LazyLock<Chain> = LazyLock::new(|| Chain {
    gates: Vec::new(),
    restrictions: Vec::new(),
    limits: Limits::unbounded(),
    tariffs: Vec::new(),
    classes: Arc::default(),
    params: Arc::default(),
});

impl Chain {
    /// The chain with a document at its end, and of its own gates those that are to `keep`.
    pub fn with(
        &self,
        document: &Document,
        limits: Limits,
        keep: impl Fn(&Gate) -> bool,
    ) -> Authority {
        let mut chain = Self {
            gates: self
                .gates
                .iter()
                .filter(|gate| keep(gate))
                .chain(document.gates())
                .cloned()
                .collect(),
            restrictions: self.restrictions.clone(),
            limits,
            tariffs: self.tariffs.clone(),
            classes: Arc::clone(&self.classes),
            params: Arc::clone(&self.params),
        };
        chain.restrict(&document.restrictions);
        let rules = document.gives.set.rules().iter().chain(&document.restrictions);
        chain.note_params(
            rules.flat_map(|rule| &rule.conditions).map(|condition| &*condition.param),
        );
        Authority(Arc::new(chain))
    }

    pub fn with_grant(
        &self,
        grant: &AuthorityGrant,
        document: &Document,
        keep: impl Fn(&Gate) -> bool,
    ) -> Authority {
        self.with(document, self.limits.child(grant, &document.gives.source), keep)
    }

    fn restrict(&mut self, rules: &[Arc<Rule>]) {
        match self.restrictions.last_mut() {
            _ if rules.is_empty() => {}
            Some(layer) if layer.size <= SMALL_LAYER => {
                Arc::make_mut(layer).extend(rules.iter().cloned())
            }
            _ => self.restrictions.push(Arc::new(RuleSet::new(rules.to_vec(), Mode::Loose))),
        }
    }

    fn note_params<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        for name in names {
            if !self.params.contains(name) {
                Arc::make_mut(&mut self.params).insert(name.into());
            }
        }
    }
}

impl Authority {
    /// Compiles one grant by itself, under the built-in action classes.
    ///
    /// # Errors
    /// If an action, pattern or condition is not valid, or the document is too large.
    pub fn new(grant: &AuthorityGrant) -> Result<Self, PolicyError> {
        let document = Document::grant(grant, &ROOT.classes)?;
        let limits = Limits {
            depth: grant.delegation_depth,
            ..ROOT.limits.child(grant, &document.gives.source)
        };
        Ok(ROOT.with(&document, limits, |_| true))
    }

    /// Compiles a relationship's standing policy, with its action classes and charges.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn standing(relationship: &StewardRelationship) -> Result<Self, PolicyError> {
        let policy = &relationship.standing_authority;
        let source = Source { id: (&relationship.relationship_id).into(), standing: true };
        let mut classes = Classes::default();
        for (class, members) in &relationship.action_classes {
            classes
                .add(class, members)
                .map_err(|cause| PolicyError::new(&source, "action_classes", cause))?;
        }
        let tariff = Tariff::new(&policy.charges, &classes)
            .map_err(|cause| PolicyError::new(&source, "charges", cause))?;
        let document = Document::standing(source.clone(), policy, &classes)?;
        let limits = Limits {
            expiry: policy.expires_at.map(|at| (at, source)),
            budget: Arc::new(policy.budget.clone()),
            depth: policy.delegation_depth,
            delegate_only: false,
        };
        let mut root = Chain { classes: Arc::new(classes), ..ROOT.clone() };
        root.note_params(tariff.params());
        root.tariffs.extend((!policy.charges.is_empty()).then(|| Arc::new(tariff)));
        Ok(root.with(&document, limits, |_| true))
    }

    /// Gives every request the lower of its two verdicts, and takes the tighter of each limit. The
    /// result carries the classes and charges of both.
    #[must_use]
    pub fn meet(&self, other: &Self) -> Self {
        let (mut chain, other) = (Chain::clone(&self.0), &*other.0);
        // Two chains from one root share its parts, which are not taken twice.
        chain.gates.retain(|gate| !other.gates.iter().any(|theirs| Arc::ptr_eq(gate, theirs)));
        chain.gates.extend(other.gates.iter().cloned());
        let ours: BTreeSet<_> = self.restrictions().map(std::ptr::from_ref).collect();
        let theirs = other.restrictions.iter().flat_map(|layer| layer.rules());
        chain.restrict(
            &theirs.filter(|rule| !ours.contains(&Arc::as_ptr(rule))).cloned().collect::<Vec<_>>(),
        );
        chain.tariffs.extend(
            other.tariffs.iter().filter(|tariff| !self.0.tariffs.contains(tariff)).cloned(),
        );
        chain.limits = chain.limits.meet(&other.limits);
        chain.note_params(other.params.iter().map(|name| &**name));
        if !Arc::ptr_eq(&chain.classes, &other.classes) {
            Arc::make_mut(&mut chain.classes).absorb(&other.classes);
        }
        Self(Arc::new(chain))
    }

    /// The meet with a grant that is read under this authority's classes. Unlike
    /// [`derive`](Self::derive) it does not mind a grant that asks for too much, which simply does
    /// not get it. Use it to rebuild a chain after its root has changed.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn narrow(&self, grant: &AuthorityGrant) -> Result<Self, PolicyError> {
        Ok(self.narrowed(grant, &Document::grant(grant, &self.0.classes)?))
    }

    pub(crate) fn narrowed(&self, grant: &AuthorityGrant, document: &Document) -> Self {
        self.0.with_grant(grant, document, |gate| !implied::is_redundant(gate, &self.0, document))
    }

    /// What a grant that the Principal approved holds: it may reach where this authority gives
    /// nothing. This authority's forbid and confirm rules, expiry, budget and charges still hold, and
    /// so does its scope unless the grant states one.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn beyond(&self, grant: &AuthorityGrant) -> Result<Self, PolicyError> {
        Ok(self.lifted(grant, &Document::grant(grant, &self.0.classes)?))
    }

    pub(crate) fn lifted(&self, grant: &AuthorityGrant, document: &Document) -> Self {
        self.0.with_grant(grant, document, |gate| gate.is_scope && document.scope.is_none())
    }

    /// Whether some request with this action is not denied, expiry aside. A binding can hide a tool
    /// for which it is false. Where the exact answer is too much work, it is true.
    pub fn may_ever(&self, action: &str) -> bool {
        action::normalize(action).is_some_and(|action| {
            let (required, avoided) = (self.gate_groups(), [Group::loose(self.forbids())]);
            !matches!(
                search::find_among([&*action], &required, &avoided, &mut Work::new()),
                Ok(None)
            )
        })
    }

    /// Whether some request with this action or one below it is not denied.
    pub(crate) fn leaves_any(&self, action: &str, work: &mut Work) -> Result<bool, TooComplex> {
        Ok(search::find(action, &self.gate_groups(), &[Group::loose(self.forbids())], work)?
            .is_some())
    }

    /// Whether the two are clones of one compiled chain. If so they give the same verdicts, so this
    /// can key a cache. Two that were compiled apart are never the same, whatever they hold.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The patterns of the chain's forbid and confirm rules, in normal form. With them a binding can
    /// tell whether a rule is about something within a place that it can only open as a whole.
    pub fn restricted_patterns(&self) -> impl Iterator<Item = &str> {
        let patterns = self.restrictions().flat_map(|rule| &rule.patterns);
        patterns.map(|pattern| pattern.text(crate::pattern::Mode::Strict))
    }

    /// Whether any condition or charge in the chain looks at a parameter.
    pub fn reads_param(&self, name: &str) -> bool {
        self.0.params.contains(name)
    }

    /// The earliest expiry in the chain.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.0.limits.expiry.as_ref().map(|(at, _)| *at)
    }

    /// The least amount that the chain states under each name. What has been spent is not known here.
    pub fn budget(&self) -> &Budget {
        &self.0.limits.budget
    }

    /// How far the holder may delegate on.
    pub fn delegation_depth(&self) -> u32 {
        self.0.limits.depth
    }

    /// Whether the holder may only delegate this authority, and not act under it.
    pub fn delegate_only(&self) -> bool {
        self.0.limits.delegate_only
    }

    pub(crate) fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.0.restrictions.iter().flat_map(|layer| layer.rules()).map(|rule| &**rule)
    }

    pub(crate) fn forbids(&self) -> impl Iterator<Item = &Rule> {
        self.restrictions().filter(|rule| rule.forbids())
    }

    /// The gates, the last first, as it tends to be the narrowest.
    pub(crate) fn gate_groups(&self) -> Vec<Group<'_>> {
        self.0.gates.iter().rev().map(|gate| Group::gate(gate)).collect()
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for gate in &self.0.gates {
            if gate.set.size == 0 {
                lines.push(format!("{} covers nothing", gate.source));
            } else if gate.is_scope {
                lines.push(format!(
                    "{} reaches only {} (resource_scope)",
                    gate.source,
                    list(gate.patterns(), usize::MAX)
                ));
            } else {
                let allows = gate
                    .set
                    .rules()
                    .iter()
                    .filter(|rule| rule.effect == steward_artifacts::Effect::Allow);
                lines.extend(allows.map(|rule| format!("{rule:#}")));
            }
        }
        lines.extend(self.restrictions().map(|rule| format!("{rule:#}")));
        lines.extend(self.expires_at().map(|at| format!("expires at {at}")));
        if !self.budget().is_empty() {
            let amounts = self
                .budget()
                .iter()
                .map(|(name, amount)| format!("{} {amount}", name.escape_debug()));
            lines.push(format!("budget: {}", list(amounts, usize::MAX)));
        }
        lines.push(format!("delegation depth: {}", self.delegation_depth()));
        lines.extend(self.delegate_only().then(|| "the holder may only delegate".to_owned()));
        lines
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Authority").field(&self.lines()).finish()
    }
}
