//! The long-lived contract between one Principal and one Steward.

use std::collections::BTreeMap;

use crate::field::texts;
use crate::grant::rule_about;
use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{
    ArtifactError, Effect, ParticipantId, RelationshipId, Rule, StandingAuthority, WorkPolicy,
};

record! {
    /// The reviewable contract between a Principal and a Steward (§8).
    pub struct StewardRelationship {
        /// The relationship's id, which also names its standing policy.
        pub relationship_id: RelationshipId,
        /// The one who approves.
        pub principal_id: ParticipantId,
        /// The one who is accountable for the work.
        pub steward_identity: ParticipantId,
        ..
        /// Whether work may go on.
        pub status: RelationshipStatus,
        /// What the relationship is for.
        pub purpose: Vec<String>,
        /// How the Principal wants to be kept informed.
        pub interaction_preferences: InteractionPreferences,
        /// What may be done without a further decision.
        pub standing_authority: StandingAuthority,
        /// Classes of actions and their members, beyond the built-in ones.
        pub action_classes: BTreeMap<String, Vec<String>>,
        /// What may be remembered.
        pub memory_policy: MemoryPolicy,
        /// What the Principal can look into.
        pub inspection: Inspection,
        /// How work is scheduled, retried and checked.
        pub work_policy: WorkPolicy,
    }
}

impl Form for StewardRelationship {}

impl StewardRelationship {
    /// An active relationship whose standing policy covers nothing yet.
    ///
    /// # Errors
    ///
    /// If one of the three is not an id.
    pub fn new(
        id: impl AsRef<str>,
        principal: impl AsRef<str>,
        steward: impl AsRef<str>,
    ) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(
            RelationshipId::new(id)?,
            ParticipantId::new(principal)?,
            ParticipantId::new(steward)?,
        ))
    }

    /// Allows these actions without confirmation.
    #[must_use]
    pub fn allow(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.standing_authority.allowed_without_confirmation.extend(texts(actions));
        self
    }

    /// Has the Principal approve each of these actions.
    #[must_use]
    pub fn confirm(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.standing_authority.always_confirm.extend(texts(actions));
        self
    }

    /// Forbids these actions.
    #[must_use]
    pub fn forbid(mut self, actions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.standing_authority.rules.extend(rule_about(Effect::Forbid, actions));
        self
    }

    /// Bounds the standing policy to these path patterns, and any given before.
    #[must_use]
    pub fn scope(mut self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.standing_authority.resource_scope.get_or_insert_default().extend(texts(patterns));
        self
    }

    /// Adds a rule to the standing policy.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.standing_authority.rules.push(rule);
        self
    }

    /// Sets one amount of the standing policy's budget.
    #[must_use]
    pub fn budget(mut self, name: impl Into<String>, amount: u64) -> Self {
        self.standing_authority.budget.insert(name.into(), amount);
        self
    }

    /// Sets how far the Steward may delegate.
    #[must_use]
    pub fn depth(mut self, depth: u32) -> Self {
        self.standing_authority.delegation_depth = depth;
        self
    }
}

vocabulary! {
    /// Whether work may go on in a relationship.
    #[derive(Default)]
    pub enum RelationshipStatus as "relationship status" {
        /// It may.
        #[default]
        Active = "active",
        /// Not until the Principal resumes it.
        Paused = "paused",
        /// Never again.
        Revoked = "revoked",
    }
}

record! {
    /// How the Principal wants to be kept informed.
    pub struct InteractionPreferences {
        ..
        /// How much a summary says.
        pub default_summary_depth: SummaryDepth,
        /// When the participants at work are shown.
        pub surface_parallel_sessions: Disclosure,
        /// Which escalations interrupt the Principal.
        pub interrupt_policy: InterruptPolicy,
    }
}

impl Form for InteractionPreferences {}

vocabulary! {
    /// How much a summary says.
    #[derive(Default)]
    pub enum SummaryDepth as "summary depth" {
        /// Outcomes, exceptions and decisions.
        #[default]
        Concise = "concise",
        /// Those, and the state of the work.
        Standard = "standard",
        /// Everything that is known.
        Detailed = "detailed",
    }
}

vocabulary! {
    /// When details are shown. They can always be asked for.
    #[derive(Default)]
    pub enum Disclosure as "disclosure" {
        /// When the Principal asks.
        #[default]
        OnRequest = "on_request",
        /// In every update.
        Always = "always",
    }
}

vocabulary! {
    /// Which escalations interrupt the Principal.
    #[derive(Default)]
    pub enum InterruptPolicy as "interrupt policy" {
        /// All of them.
        Always = "always",
        /// Those whose reason [is material](crate::EscalationReason::is_material).
        #[default]
        MaterialOnly = "material_only",
        /// None: they wait until the Principal looks.
        OnRequest = "on_request",
    }
}

record! {
    /// What may be remembered.
    pub struct MemoryPolicy {
        ..
        /// The scopes of memory that may supply context, such as `relationship` and `project`.
        pub allowed_scopes: Vec<String>,
        /// Whether a person reviews changes to the Principal's identity or values.
        pub human_review_for_identity_or_value_changes: bool = true,
    }
}

impl Form for MemoryPolicy {}

record! {
    /// What the Principal can look into (§15).
    pub struct Inspection {
        ..
        /// Who produced what.
        pub participant_provenance_visible: bool = true,
        /// Who delegated what to whom.
        pub delegation_log_available: bool = true,
        /// Whether the state can be taken elsewhere.
        pub export_supported: bool = true,
        /// Whether the Principal can work around the Steward.
        pub bypass_supported: bool = true,
    }
}

impl Form for Inspection {}
