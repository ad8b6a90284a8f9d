//! The registry's cards: who can work, and what can be worked on.

use std::collections::BTreeMap;

use crate::field::texts;
use crate::record::{Form, record};
use crate::vocabulary::vocabulary;
use crate::{ArtifactError, ParticipantId, ResourceId, RiskLevel, Timestamp};

record! {
    /// What a participant can do, for routing (§9.1). A card gives no authority.
    pub struct ParticipantCard {
        /// The participant's id.
        pub participant_id: ParticipantId,
        ..
        /// What sort of participant it is.
        pub kind: ParticipantKind,
        /// What it can do, in the words that orders ask by.
        pub capabilities: Vec<String>,
        /// What it cannot do.
        pub limitations: Vec<String>,
        /// The kinds of context that it can work in.
        pub context_modes: Vec<String>,
        /// The tools that it brings.
        pub tools: Vec<String>,
        /// How dear it is, compared with others.
        pub cost_class: Option<CostClass>,
        /// How soon it answers, such as `interactive`.
        pub latency_class: Option<String>,
        /// Participants of one group are likely to make the same mistakes.
        pub independence_group: Option<String>,
        /// Whether it can take work.
        pub health: Health,
        /// When the card was last found to be true.
        pub last_verified_at: Option<Timestamp>,
        /// The provider, model, effort and the like that it runs with. It grants nothing, and is no
        /// sign of readiness.
        pub profile: BTreeMap<String, String>,
        /// The session or runtime that it lives in, which one worker at a time may drive.
        pub binding: Option<String>,
        /// How it can be reached, besides through its inbox.
        pub delivery: Vec<Delivery>,
        /// For a council, the participants who sit on it.
        pub seats: Vec<ParticipantId>,
        /// How many of its seats have to agree. Omitted, more than half.
        pub quorum: Option<u32>,
        /// How it takes an order up again after a break. Omitted, it is given the answers that it
        /// got before for as long as it asks the same.
        pub resume: Option<Resume>,
        /// The program and arguments that start it, without a shell.
        pub command: Vec<String>,
        /// The names of the environment variables that are passed on to a child process.
        pub env: Vec<String>,
        /// Variables for a child process, each with the reference of the credential that fills it.
        pub credentials: BTreeMap<String, String>,
        /// Further paths that a child process may read.
        pub readable: Vec<String>,
        /// Further paths that a child process may change.
        pub writable: Vec<String>,
        /// Whether a child process may use the network.
        pub network: bool,
        /// What holds a child process to these bounds.
        pub confinement: Confinement,
        /// How much of the machine a child process may take.
        pub limits: Limits,
    }
}

impl Form for ParticipantCard {}

impl ParticipantCard {
    /// The card of an available agent.
    ///
    /// # Errors
    ///
    /// If `id` is not an id.
    pub fn new(id: impl AsRef<str>) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(ParticipantId::new(id)?))
    }

    /// Adds capabilities.
    #[must_use]
    pub fn can(mut self, capabilities: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.capabilities.extend(texts(capabilities));
        self
    }
}

record! {
    /// Something that participants act on (§9.2). It never owns a decision.
    pub struct ResourceCard {
        /// The resource's id.
        pub resource_id: ResourceId,
        /// What sort of resource it is, such as `directory`.
        pub kind: String,
        ..
        /// What can be done with it.
        pub capabilities: Vec<String>,
        /// Whose it is.
        pub owner: Option<ParticipantId>,
        /// The project or audience that it is meant for.
        pub access_scope: Option<String>,
        /// How risky it is to change.
        pub mutation_risk: Option<RiskLevel>,
        /// A reference that the host resolves for the runner alone. Never the secret itself.
        pub credential_ref: Option<String>,
        /// Whether it can be used.
        pub health: Health,
        /// When the card was last found to be true.
        pub last_verified_at: Option<Timestamp>,
        /// Where it is. In a run file, relative to that file.
        pub path: Option<String>,
        /// The program and arguments that serve it, without a shell.
        pub command: Vec<String>,
        /// What the tools of its MCP server do: `filesystem`, `git`, or the path of a mapping file.
        pub mapping: Option<String>,
        /// The commands that are safe to run twice although they can reach outside, each as its
        /// first words, such as `cargo test`.
        pub repeatable: Vec<String>,
        /// The folders, such as `target`, that commands change directly. What is in them is never
        /// judged, recorded or undone.
        pub cache: Vec<String>,
        /// The names of the environment variables that are passed on to a child process.
        pub env: Vec<String>,
        /// Variables for a child process, each with the reference of the credential that fills it.
        pub credentials: BTreeMap<String, String>,
        /// Further paths that a child process may read.
        pub readable: Vec<String>,
        /// Further paths that a child process may change.
        pub writable: Vec<String>,
        /// Whether a child process may use the network.
        pub network: bool,
        /// What holds a child process to these bounds.
        pub confinement: Confinement,
        /// How much of the machine a child process may take.
        pub limits: Limits,
    }
}

impl Form for ResourceCard {}

impl ResourceCard {
    /// The card of an available resource.
    ///
    /// # Errors
    ///
    /// If `id` is not an id.
    pub fn new(id: impl AsRef<str>, kind: impl Into<String>) -> Result<Self, ArtifactError> {
        Ok(Self::with_defaults(ResourceId::new(id)?, kind.into()))
    }

    /// Adds capabilities.
    #[must_use]
    pub fn can(mut self, capabilities: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.capabilities.extend(texts(capabilities));
        self
    }
}

vocabulary! {
    /// What sort of participant a card describes.
    #[derive(Default)]
    pub enum ParticipantKind as "kind of participant" {
        /// A model with tools.
        #[default]
        Agent = "agent",
        /// A program that does one thing.
        Tool = "tool",
        /// A fixed sequence of steps.
        Workflow = "workflow",
        /// A person.
        Human = "human",
        /// Several members that answer one question with a decision.
        Council = "council",
    }
}

record! {
    /// How much of the machine one program may take, with all that it starts.
    pub struct Limits {
        ..
        /// Memory, in MiB.
        pub memory_mb: u32 = 16 << 10,
        /// Processes and threads.
        pub processes: u32 = 16 << 10,
        /// New files, in MiB.
        pub disk_mb: u32 = 64 << 10,
    }
}

impl Form for Limits {
    fn check(&self) -> Result<(), &'static str> {
        match [self.memory_mb, self.processes, self.disk_mb].contains(&0) {
            true => Err("each of `limits` has to be at least 1"),
            false => Ok(()),
        }
    }
}

vocabulary! {
    /// How a participant takes an order up again after a break.
    pub enum Resume as "way to resume" {
        /// It always starts from the top. Before it starts afresh, its local changes are undone.
        Replay = "replay",
        /// It keeps its own place, so each of its calls is live.
        Continue = "continue",
    }
}

vocabulary! {
    /// When a request reaches a participant.
    #[derive(Default)]
    pub enum Delivery as "delivery" {
        /// When it reads its inbox.
        #[default]
        Inbox = "inbox",
        /// At the start of its next attempt.
        Queue = "queue",
        /// During the attempt that the request is aimed at, or never.
        Steer = "steer",
    }
}

vocabulary! {
    /// How dear a participant is, from the cheapest up.
    pub enum CostClass as "cost class" {
        /// Cheap or free.
        Low = "low",
        /// Ordinary.
        Medium = "medium",
        /// Dear.
        High = "high",
    }
}

vocabulary! {
    /// Whether a participant or resource can be used.
    #[derive(Default)]
    pub enum Health as "health" {
        /// It can.
        #[default]
        Available = "available",
        /// It can, but works badly.
        Degraded = "degraded",
        /// It cannot.
        Unavailable = "unavailable",
        /// Nobody knows.
        Unknown = "unknown",
    }
}

vocabulary! {
    /// What holds a child process to the bounds on its card.
    #[derive(Default)]
    pub enum Confinement as "confinement" {
        /// The operating system.
        #[default]
        Kernel = "kernel",
        /// Nothing: the program is trusted as the host is.
        None = "none",
    }
}
