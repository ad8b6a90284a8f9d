//! The artifacts of the Steward protocol as plain data: no clock, no I/O, no async.
//!
//! Every artifact is a struct with public fields under the protocol's own names. It reads from any
//! self-describing serde format, and refuses whatever could silently drop a restriction: an unknown
//! key, a repeated key, or a key with no value.
//!
//! ```
//! use steward_artifacts::{AuthorityGrant, Rule, WorkOrder};
//!
//! let grant = AuthorityGrant::new("auth-1")?
//!     .allow(["read", "write"])
//!     .scope(["repo/notes"])
//!     .rule(Rule::forbid(["*"]).on([".env"]));
//! let order = WorkOrder::new("work-1", "goal-1", "Write the index.")?
//!     .criterion("index.md lists every note")
//!     .under(&grant.authority_grant_id)?;
//!
//! let json = serde_json::to_string(&order)?;
//! assert_eq!(serde_json::from_str::<WorkOrder>(&json)?, order);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! - `yaml`: `read_artifacts` and `read_document`, which read files that people wrote.
//! - `schema`: `schemas`, and `schemars::JsonSchema` for every type.

mod artifact;
mod budget;
mod card;
mod condition;
mod decision;
mod digest;
mod error;
mod escalation;
mod field;
mod goal;
mod grant;
mod id;
mod intent;
mod knowledge;
mod order;
mod progress;
#[cfg(feature = "yaml")]
mod read;
mod record;
mod relationship;
mod result;
mod rule;
#[cfg(feature = "schema")]
mod schema;
mod secret;
mod time;
mod unique;
mod vocabulary;
mod work_policy;

pub use artifact::Artifact;
#[cfg(feature = "schema")]
pub use artifact::schemas;
pub use budget::{Budget, Charge, GoalBudget, OrderBudget};
pub use card::{
    Confinement, CostClass, Delivery, Health, Limits, ParticipantCard, ParticipantKind,
    ResourceCard, Resume,
};
pub use condition::{Condition, Range};
pub use decision::{DecisionRecord, RejectedArtifact};
pub use digest::{GoalStatus, StewardDigest};
pub use error::ArtifactError;
pub use escalation::{EscalationReason, EscalationRequest};
pub use goal::{GoalContract, RiskLevel};
pub use grant::{AuthorityGrant, StandingAuthority};
pub use id::{
    DecisionId, EscalationId, EventId, GoalId, GrantId, Id, IntentId, ParticipantId,
    RelationshipId, ResourceId, ResultId, WorkOrderId,
};
pub use intent::{IntentRecord, IntentStatus};
pub use knowledge::{Knowledge, KnowledgeKind};
pub use order::{OrderStatus, WorkOrder};
pub use progress::{ProgressEvent, ProgressStatus};
#[cfg(feature = "yaml")]
pub use read::{Located, MAX_FILE_BYTES, ReadError, read_artifacts, read_document};
pub use relationship::{
    Disclosure, Inspection, InteractionPreferences, InterruptPolicy, MemoryPolicy,
    RelationshipStatus, StewardRelationship, SummaryDepth,
};
pub use result::{CriterionCheck, Finding, ResultEnvelope, ResultStatus};
pub use rule::{Effect, Rule};
pub use secret::{find_secret, mask_secrets, mask_value, secret_in};
pub use time::{Span, Timestamp};
pub use work_policy::{Recovery, WorkPolicy};
