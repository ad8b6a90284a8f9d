//! Talking to the members of a goal while they work, and the parts that a Steward composes with.
//!
//! A host opens a [`Conversation`] and records each message in it, which gives a [`Turn`] that is
//! safe in a model's hands. A turn hands a request to a member, who answers through its [`Inbox`].
//! The answer returns through a [`Channel`], once, to the conversation that asked.
//!
//! ```
//! use steward_core::artifacts::*;
//! use steward_core::conversation::{Decision, Fate, Handoff, Scope, Ticket};
//! use steward_core::{Host, MemoryStore, Plan};
//!
//! # futures::executor::block_on(async {
//! let host = Host::open(MemoryStore::new()).await?;
//! let principal = host.principal();
//! principal.establish(StewardRelationship::new("rel", "owner", "steward")?).await?;
//! principal.register(ParticipantCard::new("writer")?).await?;
//! let order = WorkOrder::new("draft", "book", "Draft it.")?.criterion("it is drafted");
//! let plan = Plan::new()
//!     .intent(IntentRecord::new("intent", "I want a book.")?)
//!     .goal(GoalContract::new("book", "intent", "A book.")?)
//!     .order(order.assign("writer")?);
//! principal.submit(plan).await?;
//!
//! let chat = principal.converse("chat", Scope::Goal("book".parse()?)).await?;
//! let turn = chat.say("Keep it under 200 pages.").await?;
//! let request = turn.hand_off(Handoff::new("book", "writer", "Shorten the book.")?).await?;
//!
//! let inbox = host.inbox("writer")?;
//! assert_eq!(inbox.read(None).await?[0].message(), Some(turn.message()));
//! inbox.acknowledge(&request, Decision::Adopt, "").await?;
//! inbox.report(&request, "It will be 180.").await?;
//!
//! let screen = |_: &Ticket| Fate::Sent;
//! assert_eq!(chat.deliver(&screen).await?.len(), 1);
//! assert_eq!(chat.deliver(&screen).await?.len(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::council::Council;
pub use crate::engine::adoption::Exact;
pub use crate::engine::conversation::{
    Aim, Brief, Decision, Fate, Handoff, Hint, Message, Return, Route, Scope, Stage, Ticket,
};
pub use crate::handle::conversation::{Context, Conversation, Turn};
pub use crate::handle::inbox::Inbox;
pub use crate::handle::returns::Channel;
pub use crate::memory::{Memory, Recollection};
pub use crate::view::portfolio::{Member, Outline, Portfolio};
