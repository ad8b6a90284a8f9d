//! Who takes part in a run, and what each has to do.

use std::time::Duration;

use fastrand::Rng;
use steward_core::artifacts::{
    AuthorityGrant, Charge, Resume, RiskLevel, StewardRelationship, WorkOrder,
};

use crate::simulation::generate::{one_in, pick};

/// A word that is in all of a run's content, and nowhere else.
pub const MARK: &str = "quince";

const ACTIONS: [&str; 4] = ["read", "write", "exec", "pay"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A script that starts from the top, and whose card does not say so.
    Script,
    /// The same, with `resume: replay`.
    Replaying,
    /// A script that keeps its own place, with `resume: continue`.
    Continuing,
    /// The same, whose card does not say so.
    Undeclared,
    /// A script that keeps its place in checkpoints.
    Checkpointing,
    /// It plans again, in another order and other words, at every attempt.
    Model,
    /// The same, but it makes its plan in a step.
    SteppingModel,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Script,
        Self::Replaying,
        Self::Continuing,
        Self::Undeclared,
        Self::Checkpointing,
        Self::Model,
        Self::SteppingModel,
    ];

    pub fn participant(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn resume(self) -> Option<Resume> {
        match self {
            Self::Replaying => Some(Resume::Replay),
            Self::Continuing => Some(Resume::Continue),
            _ => None,
        }
    }

    pub fn is_model(self) -> bool {
        matches!(self, Self::Model | Self::SteppingModel)
    }

    /// Whether it looks for its own line before it adds it.
    pub fn looks_first(self) -> bool {
        !self.starts_from_the_top() && self != Self::Checkpointing
    }

    /// Whether it does all of its program at every attempt, without looking at what is there.
    pub fn starts_from_the_top(self) -> bool {
        matches!(self, Self::Script | Self::Replaying)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    /// Reads its notes, and writes them back with one more line.
    Append,
    /// Draws a random word in a step, and uses it in this and in later requests.
    Stamp,
    /// Has a local command add a line to its notes.
    Generate,
    /// Overwrites its code with some that works, or that does not.
    Code {
        works: bool,
    },
    /// Runs a local command that fails unless its code works.
    Test,
    Pay {
        keyed: bool,
    },
    /// Makes the very same payment twice, on purpose.
    PayTwice,
    /// Runs an outward command.
    Push,
    /// Appends and pays at once.
    Both,
    /// Has the part below it done by a suborder.
    Delegate,
}

impl Task {
    pub fn adds_a_line(self) -> bool {
        matches!(self, Self::Append | Self::Stamp | Self::Generate | Self::Both)
    }

    /// How many outward effects it is meant to have.
    pub fn effects(self) -> usize {
        match self {
            Self::Pay { .. } | Self::Push | Self::Both => 1,
            Self::PayTwice => 2,
            _ => 0,
        }
    }
}

/// The work of one order. A model may give the same part to several suborders.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub kind: Kind,
    pub tasks: Vec<Task>,
    pub is_top: bool,
    /// Whether it fails its attempt at the first error, and does not try again.
    pub hasty: bool,
    /// Whether it reads again after any failed write, and not only after a conflict.
    pub rereads: bool,
    pub checked: bool,
    pub verified: bool,
}

impl Part {
    fn new(rng: &mut Rng, name: String, kind: Kind, is_top: bool) -> Self {
        let mut tasks = Vec::new();
        for _ in 0..rng.u8(if is_top { 2..5 } else { 1..3 }) {
            let task = match rng.u8(0..16) {
                0..=2 => Task::Append,
                3 => Task::Stamp,
                4 => Task::Generate,
                5..=7 => Task::Code { works: rng.bool() },
                8 | 9 => Task::Test,
                10 if kind.starts_from_the_top() => Task::PayTwice,
                11 => Task::Push,
                12 => Task::Both,
                _ => Task::Pay { keyed: one_in(rng, 3) },
            };
            // Two suborders with one part would overwrite each other's code.
            let shared = kind.is_model() && !is_top;
            let clashes = matches!(task, Task::Code { .. } | Task::Test | Task::Generate);
            tasks.push(if shared && clashes { Task::Pay { keyed: false } } else { task });
        }
        let (hasty, rereads, verified) = (rng.bool(), rng.bool(), is_top && one_in(rng, 3));
        let mut part = Self { name, kind, tasks, is_top, hasty, rereads, checked: false, verified };
        part.checked = is_top && one_in(rng, 3) && (kind.is_model() || part.code() != Some(false));
        part
    }

    /// Whether the last code that it writes works.
    pub fn code(&self) -> Option<bool> {
        self.tasks
            .iter()
            .rev()
            .find_map(|it| if let Task::Code { works } = it { Some(*works) } else { None })
    }

    /// The name of a task, by which the world knows its effects whatever words ask for them.
    pub fn purpose(&self, place: usize) -> String {
        format!("{}.{place}", self.name)
    }

    pub fn grant(&self) -> AuthorityGrant {
        AuthorityGrant::new(format!("for-{}", self.name)).unwrap().allow(ACTIONS).depth(1)
    }

    pub fn order(&self, id: &str, words: u32) -> WorkOrder {
        let order = WorkOrder::new(id, "goal", format!("{} {MARK} {words}", self.name)).unwrap();
        let mut order = order.criterion(MARK).assign(self.kind.participant()).unwrap();
        order.risk_level = self.verified.then_some(RiskLevel::Medium);
        if self.is_top {
            order = order.under(self.grant().authority_grant_id).unwrap();
        }
        if self.checked {
            order = order.checked_by(format!("test {MARK}"));
            order.checks_in = Some(format!("repo/{}", self.name));
        }
        order
    }
}

/// What the payment of the task at a place costs.
pub fn price(place: usize) -> u64 {
    place as u64 + 1
}

pub fn parts(rng: &mut Rng) -> Vec<Part> {
    let mut parts = Vec::new();
    for number in 0..1 + u8::from(one_in(rng, 8)) {
        let kind = pick(rng, &Kind::ALL);
        let mut top = Part::new(rng, format!("job{number}"), kind, true);
        if one_in(rng, 3) {
            top.tasks.insert(rng.usize(0..=top.tasks.len()), Task::Delegate);
            let below = match kind {
                Kind::Script => Kind::Script,
                Kind::Model | Kind::SteppingModel => pick(rng, &Kind::ALL[5..]),
                _ => pick(rng, &Kind::ALL[1..5]),
            };
            parts.push(Part::new(rng, format!("job{number}-sub"), below, false));
        }
        parts.push(top);
    }
    parts
}

/// What all of the payments cost, if each is made as often as it is meant to be.
pub fn cost(parts: &[Part]) -> u64 {
    let tasks = parts.iter().flat_map(|part| part.tasks.iter().enumerate());
    let payments = tasks.filter(|(_, task)| **task != Task::Push);
    payments.map(|(place, task)| price(place) * task.effects() as u64).sum()
}

pub fn relationship(rng: &mut Rng, budget: u64) -> StewardRelationship {
    let mut it = StewardRelationship::new("rel", "owner", "steward").unwrap();
    it = it.allow(ACTIONS).budget("cost", budget);
    for action in ["write", "exec", "pay"] {
        if one_in(rng, 4) {
            it = it.confirm([action]);
        }
    }
    let charges = [("cost".to_owned(), Charge::Param("amount".into()))];
    it.standing_authority.charges.insert("pay".into(), charges.into());
    it.standing_authority.delegation_depth = 2;
    let work = &mut it.work_policy;
    (work.max_parallel, work.exclusive_writes) = (rng.u32(1..4), one_in(rng, 4));
    (work.max_attempts, work.max_revisions) = (rng.u32(1..4), rng.u32(0..3));
    work.lease = Duration::from_secs(1).into();
    it
}
