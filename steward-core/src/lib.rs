//! Accountable delegation among AI agents.
//!
//! One person, the *Principal*, deals with one *Steward*, which coordinates many *participants*.
//! Models propose; this crate decides, records, and only then lets things happen:
//!
//! - Authority only narrows, and only the Principal approves.
//! - Every action is on record before it happens, and "done" needs evidence.
//! - A crash loses nothing, and no effect is repeated silently.
//!
//! | You have | It is |
//! |---|---|
//! | [`Host`] | your program: it opens a [`Store`], hands out the handles and runs participants |
//! | [`Principal`] | the person's handle: policy, approvals, revocation |
//! | [`Steward`] | the planner's handle, safe to give to a model: goals, orders, grants |
//! | [`Attempt`] | a [`Participant`]'s handle on one order: act, delegate, report |
//! | [`Runner`] | what carries out permitted actions on one resource |
//!
//! # A first order
//!
//! The Principal sets a standing policy and states an intent. The Steward makes a goal of it and
//! issues an order, under a grant that is narrower than the policy. The participant asks the
//! [`Gate`] before it uses a tool, and cites what it did.
//!
//! ```
//! use steward_core::artifacts::*;
//! use steward_core::{Attempt, Failure, Host, MemoryStore, Report, Request};
//!
//! async fn reader(attempt: Attempt) -> Result<Report, Failure> {
//!     let mut report = Report::completed();
//!     for path in ["repo/docs/guide.md", "repo/.env"] {
//!         let tool = async || Ok("what your own tool read".into());
//!         if let Ok(done) = attempt.gate().run(Request::new("read", path), tool).await {
//!             report = report.claim(format!("{path} reads well")).evidence(done.evidence);
//!         }
//!     }
//!     Ok(report)
//! }
//!
//! # futures::executor::block_on(async {
//! let host = Host::open(MemoryStore::new()).await?;
//! let (principal, steward) = (host.principal(), host.steward());
//! principal.establish(StewardRelationship::new("rel", "me", "steward")?.allow(["read"])).await?;
//! principal.register(ResourceCard::new("repo", "directory")?).await?;
//! host.add_participant(ParticipantCard::new("reader")?, reader).await?;
//!
//! principal.submit(IntentRecord::new("intent", "Are the docs any good?")?).await?;
//! steward.submit(GoalContract::new("goal", "intent", "The docs are reviewed.")?).await?;
//! let order = WorkOrder::new("work", "goal", "Read the docs.")?.criterion("every page was read");
//! let grant = AuthorityGrant::new("auth")?.allow(["read"]).scope(["repo/docs"]);
//! steward.submit((order, grant)).await?;
//!
//! let digest = host.run().await?;
//! let work = &digest.completed[0];
//! assert_eq!(work.results[0].claims, ["repo/docs/guide.md reads well"]);
//! // The denial stands beside the result, although the participant did not mention it.
//! assert!(work.notes[0].text.starts_with("read repo/.env"));
//! # Ok::<(), Failure>(()) }).unwrap();
//! ```
//!
//! # Approvals, and a crash
//!
//! With a [`Runner`] for a resource, a participant just calls [`Attempt::act`]. An action that the
//! policy wants confirmed waits, and [`Host::run`] returns once nothing else can happen.
//!
//! Ids are yours to choose, and stating the same thing again changes nothing. So a program resumes
//! after a crash by running from the top: finished orders do not run again, approvals are read
//! from the record, and an unfinished order is given the answers that it got before. A participant
//! that does not repeat itself, such as a model, takes its [steps](Attempt::step) on the record.
//!
//! ```
//! use serde_json::Value;
//! use steward_core::artifacts::*;
//! use steward_core::*;
//!
//! struct Shop;
//!
//! #[async_trait]
//! impl Runner for Shop {
//!     async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
//!         // Pass `permit.idempotency_key()` to the real service here.
//!         Ok(format!("bought {}", permit.request().resources[0]).into())
//!     }
//! }
//!
//! async fn buyer(attempt: Attempt) -> Result<Report, Failure> {
//!     let done = attempt.act(Request::new("purchase", "shop/book").param("amount", 12)).await?;
//!     Ok(Report::completed().claim("The book is on its way.").evidence(done.evidence))
//! }
//!
//! async fn start(store: impl Store) -> Result<Host, Failure> {
//!     let host = Host::open(store).await?;
//!     let relationship = StewardRelationship::new("rel", "me", "steward")?.confirm(["purchase"]);
//!     host.principal().establish(relationship).await?;
//!     host.add_resource(ResourceCard::new("shop", "service")?, Shop).await?;
//!     host.add_participant(ParticipantCard::new("buyer")?, buyer).await?;
//!     let plan = Plan::new()
//!         .intent(IntentRecord::new("intent", "Get me that book.")?)
//!         .goal(GoalContract::new("goal", "intent", "The book is ordered.")?)
//!         .order(WorkOrder::new("buy", "goal", "Order it.")?.criterion("it is paid for"));
//!     host.principal().submit(plan).await?;
//!     Ok(host)
//! }
//!
//! # futures::executor::block_on(async {
//! // `steward_fs_store::FsStore` keeps the same records on disk.
//! let store = MemoryStore::new();
//! let host = start(store.clone()).await?;
//! let asked = host.run().await?.decisions_needed.remove(0);
//! assert_eq!(asked.summary, "purchase shop/book");
//! host.principal().approve(&asked.id).await?;
//! drop(host); // The crash.
//!
//! let host = start(store).await?;
//! let digest = host.run().await?;
//! assert_eq!(digest.goal_status, GoalStatus::Completed);
//!
//! let trace = host.reader().why(&digest.completed[0].results[0].evidence_refs[0]).await?;
//! assert_eq!(trace.intent.principal_statement, "Get me that book.");
//! assert_eq!(trace.actions[0].approval, Some(asked.id));
//! # Ok::<(), Failure>(()) }).unwrap();
//! ```
//!
//! # A verified answer
//!
//! A result is a claim. Above low risk it is accepted only once a verifier has found each success
//! criterion met. The Steward then closes the goal, and its words stand beside the record.
//! [`Host::run_until`] keeps orders running while the Steward's own program plans and waits.
//!
//! ```
//! use steward_core::artifacts::*;
//! use steward_core::*;
//!
//! async fn adder(_: Attempt) -> Result<Report, Failure> {
//!     Ok(Report::completed().claim("4").dissent("The question was too easy."))
//! }
//!
//! async fn checker(attempt: Attempt) -> Result<Report, Failure> {
//!     let result = attempt.assignment().verifies.as_ref().ok_or("nothing to verify")?;
//!     let finding = if result.claims == ["4"] { Finding::Met } else { Finding::NotMet };
//!     Ok(Report::completed().check("the sum is right", finding, "added it again"))
//! }
//!
//! # futures::executor::block_on(async {
//! let host = Host::open(MemoryStore::new()).await?;
//! host.principal().establish(StewardRelationship::new("rel", "me", "steward")?).await?;
//! host.add_participant(ParticipantCard::new("adder")?.can(["sums"]), adder).await?;
//! host.add_participant(ParticipantCard::new("checker")?.can(["verification"]), checker).await?;
//! host.principal().submit(IntentRecord::new("intent", "What is 2 + 2?")?).await?;
//!
//! let steward = host.steward();
//! let program = async {
//!     steward.submit(GoalContract::new("goal", "intent", "Add.")?.risk(RiskLevel::High)).await?;
//!     let order = WorkOrder::new("add", "goal", "Add 2 and 2.")?.criterion("the sum is right");
//!     steward.submit(order.needs(["sums"])).await?;
//!     steward.wait("add").await?;
//!     steward.close("goal", "It is 4.", &[]).await
//! };
//! let answer = host.run_until(program).await??;
//! assert_eq!(answer.completed[0].results[0].acceptance, Acceptance::Verified);
//! assert_eq!(answer.material_risks[0], "add: adder dissents: The question was too easy.");
//! // Neither of them cited an action, and two that agree are no evidence.
//! assert_eq!(answer.material_risks[1], "results verified with no action as evidence: 1");
//! # Ok::<(), Failure>(()) }).unwrap();
//! ```
//!
//! # Further on
//!
//! - [`Attempt::delegate`] issues suborders under narrower grants, and [`policy`] is their algebra.
//! - [`Principal::revoke`], [`Principal::redirect`] and [`Principal::take_over`] steer running work.
//! - [`verify`], [`export`], [`Bundle`] and [`conformance`] work on a store alone.
//! - [`conversation`] has coordinators, inboxes and return routes; [`project`] has levels of
//!   autonomy, measured health and initiatives; [`engine`] is the kernel without the driver.
//! - The crates `steward-local`, `steward-rig` and `steward-mcp` bind directories and programs, Rig
//!   agents and MCP.
//!
//! # Features
//!
//! Neither is on by default, and the crate works under any async executor.
//!
//! - `testing`: checks for your own [`Store`] and [`Runner`], a scripted participant, a manual clock.
//! - `tracing`: a `goal` and an `order` span around each attempt, and a `gate` span around each
//!   request, with its ruling.

mod clock;
pub mod conformance;
pub mod conversation;
mod council;
mod debug;
mod driver;
pub mod engine;
mod error;
mod handle;
mod memory;
mod participant;
pub mod project;
mod runner;
mod store;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod trace;
mod view;

pub use async_trait::async_trait;
pub use clock::Clock;
pub use driver::transfer::{Audited, Bundle, export, export_exactly, verify};
pub use engine::admit::{Admission, Amendment, FieldChange, Placed, RunFile, Setup};
pub use engine::approval::Subject;
pub use engine::gate::{
    Call, ChangedAfter, Deed, Effect, Evidence, Outcome, Proposed, Repeat, Request, Resolution,
    Touch, Versions,
};
pub use engine::goal::ClosedGoal;
pub use engine::grant::Standing;
pub use engine::note::{Note, NoteKind};
pub use engine::plan::Plan;
pub use engine::work::{Asked, Assignment, Concluded, Progress, Report, Suborder, Verification};
pub use error::{Code, Error, Refusal, Remedy};
pub use handle::{
    ActError, Acted, Attempt, Done, FromRecord, Gate, Host, HostBuilder, Interruptions, Lease,
    OpenStep, Passage, Permit, Principal, Reader, Seen, Step, Steward, UndoResult, UndoStep,
};
pub use participant::{Failure, Participant};
pub use runner::{InDoubt, Reconciled, Runner};
pub use serde_json;
pub use steward_artifacts as artifacts;
pub use steward_policy as policy;
pub use store::{FORMAT_VERSION, Head, Lock, MemoryStore, Record, Store, StoreError};
pub use view::{
    Acceptance, ActionSummary, Digest, GoalSummary, GrantSummary, Matter, Pending, Plain,
    ResultSummary, Spending, Trace, Work,
};
