//! An exact algebra of authority: judge a request, derive a narrower grant, compare two grants.
//!
//! A grant is a function from requests to verdicts, ordered `deny < confirm < allow`. An
//! [`Authority`] is a compiled chain of grants, and gives each request the lowest of their verdicts,
//! so adding to a chain cannot broaden it. Nothing here reads a clock or does I/O.
//!
//! ```
//! use steward_artifacts::{AuthorityGrant, Rule, Timestamp};
//! use steward_policy::{Authority, Params, Relation, Verdict};
//!
//! let secrets = Rule::forbid(["*"]).on([".env", "*.pem"]);
//! let lead = Authority::new(&AuthorityGrant::new("lead")?.allow(["read", "write"]).scope(["repo"]).rule(secrets))?;
//! let writer = lead.derive(&AuthorityGrant::new("writer")?.allow(["write"]).scope(["repo/docs"]))?;
//!
//! let (params, now) = (Params::new(), Timestamp::EPOCH);
//! assert_eq!(writer.check("write", "repo/docs/index.md", &params, now).verdict(), Verdict::Allow);
//! assert_eq!(
//!     writer.check("write", "repo/docs/KEY.PEM", &params, now).to_string(),
//!     "grant lead forbids every action on .env, *.pem (rule 1)",
//! );
//! assert_eq!(writer.compare(&lead)?.relation, Relation::Narrower);
//!
//! // A refusal shows what was too much.
//! let refusal = writer.derive(&AuthorityGrant::new("greedy")?.allow(["write"]).scope(["repo/src"])).unwrap_err();
//! assert_eq!(refusal.to_string(), "grant greedy asks for more than its parent covers, such as write on repo/src");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The verdict
//!
//! What gives authority is matched *strictly*: letter case has to agree, a pattern starts at the
//! resource's id, and a missing or mistyped parameter fails its condition. What takes authority away
//! is matched *loosely*: letter case is ignored, a pattern starts at any depth, and such a parameter
//! meets its condition. For each grant, the first line that applies decides:
//!
//! 1. Deny if it has expired.
//! 2. Deny unless its `resource_scope` matches strictly, and an allow or confirm rule does too.
//! 3. Deny if a forbid rule matches loosely.
//! 4. Confirm if a confirm rule matches loosely.
//! 5. Allow.
//!
//! # Features
//!
//! - `url`: `url_resource`, which turns a URL into a resource.
//! - `proptest`: the module `strategy`, which generates grants and requests for property tests.

mod action;
mod authority;
mod charges;
mod check;
mod compare;
mod condition;
mod decision;
mod derive;
mod document;
mod error;
mod footprint;
mod implied;
mod index;
mod limits;
mod outline;
mod path;
mod pattern;
mod range;
mod rule;
mod rule_set;
mod search;
#[cfg(feature = "proptest")]
pub mod strategy;
mod table;
mod text;
mod unmatched;
#[cfg(feature = "url")]
mod web;
mod witness;
mod word;

pub use action::only_reads;
pub use authority::Authority;
pub use charges::ChargeError;
pub use compare::{Change, Comparison, Relation};
pub use decision::{Basis, Decision, Denial, Verdict};
pub use derive::DeriveError;
pub use error::{PolicyError, TooComplex};
pub use footprint::Footprint;
pub use path::{PathError, normalize_resource};
pub use unmatched::{UnmatchedPattern, unmatched_pattern};
#[cfg(feature = "url")]
pub use web::{UrlError, url_resource};
pub use witness::Witness;

/// The parameters of a request, by name.
pub type Params = serde_json::Map<String, serde_json::Value>;
