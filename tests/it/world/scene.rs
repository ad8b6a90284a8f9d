//! The files and the ledger, and what really happened to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use super::cast::{MARK, Part};
use crate::simulation::world::World;

/// An outward effect that happened.
pub struct Effect {
    pub purpose: String,
    pub amount: u64,
    pub idempotency_key: String,
}

/// An action that a runner carried out.
pub struct Happening {
    /// How many came before it.
    pub turn: usize,
    pub success: bool,
}

/// What an attempt was told of its own part.
#[derive(Clone, Default)]
pub struct Belief {
    pub part: String,
    pub lines: Vec<String>,
    pub code: Option<bool>,
    pub edition: String,
}

#[derive(Default)]
pub struct Truth {
    files: BTreeMap<String, String>,
    /// How often each file has been written, which tells equal contents apart.
    edits: BTreeMap<String, u64>,
    /// Each line that the owner has added, with its file.
    owners_lines: Vec<(String, String)>,
    pub ledger: Vec<Effect>,
    /// How many more effects than were planned the owner has asked for, by purpose.
    pub extras: BTreeMap<String, usize>,
    pub happened: BTreeMap<u64, Happening>,
    /// By part, the last action that changed its files and the last that ran its check.
    pub last_change: BTreeMap<String, u64>,
    pub last_check: BTreeMap<String, u64>,
    /// The attempts whose programs are running, whether or not they are over on record.
    pub running: BTreeSet<(String, u32)>,
    pub beliefs: BTreeMap<(String, u32), Belief>,
    /// How far each script with a state of its own has got.
    pub places: BTreeMap<String, usize>,
    /// The questions for which the owner has cleared up by hand.
    pub cleared: BTreeSet<String>,
}

pub fn notes(part: &str) -> String {
    format!("repo/{part}/notes")
}

pub fn code(part: &str) -> String {
    format!("repo/{part}/code")
}

pub fn source(works: bool) -> String {
    format!("{MARK} {}", if works { "works" } else { "is broken" })
}

pub fn version(content: &str) -> String {
    blake3::hash(content.as_bytes()).to_hex()[..16].to_owned()
}

/// The number in an id such as `act-9`.
pub fn number(id: &str) -> u64 {
    id.trim_start_matches("act-").parse().unwrap()
}

impl Truth {
    pub fn read(&self, path: &str) -> String {
        self.files.get(path).cloned().unwrap_or_default()
    }

    pub fn edits(&self, path: &str) -> u64 {
        self.edits.get(path).copied().unwrap_or(0)
    }

    pub fn has_line(&self, path: &str, line: &str) -> bool {
        self.read(path).lines().any(|it| it == line)
    }

    /// The lines of a part's notes that are not the owner's.
    pub fn work_lines(&self, part: &str) -> Vec<String> {
        self.read(&notes(part))
            .lines()
            .filter(|it| !it.starts_with("owner"))
            .map(Into::into)
            .collect()
    }

    pub fn works(&self, part: &str) -> bool {
        self.read(&code(part)) != source(false)
    }

    pub fn times(&self, purpose: &str) -> usize {
        self.ledger.iter().filter(|it| it.purpose == purpose).count()
    }

    pub fn owner_edits(&mut self, part: &str) {
        let line = format!("owner {MARK} {}", self.owners_lines.len());
        *self.files.entry(notes(part)).or_default() += &format!("{line}\n");
        self.owners_lines.push((notes(part), line));
    }

    /// The owner takes all of a part's work out of its files, and keeps their own.
    pub fn owner_clears(&mut self, part: &str) {
        let own = self.owners_lines.iter().filter(|(path, _)| *path == notes(part));
        self.files.insert(notes(part), own.map(|(_, line)| format!("{line}\n")).collect());
        self.files.remove(&code(part));
    }
}

#[derive(Clone)]
pub struct Scene {
    pub world: World,
    pub parts: Arc<[Part]>,
    /// Whether the budget is exactly what the work costs.
    pub tight: bool,
    truth: Arc<Mutex<Truth>>,
}

impl Scene {
    pub fn new(world: World, parts: Vec<Part>, tight: bool) -> Self {
        Self { world, parts: parts.into(), tight, truth: Arc::default() }
    }

    pub fn truth(&self) -> MutexGuard<'_, Truth> {
        self.truth.lock().unwrap()
    }

    pub fn part(&self, name: &str) -> &Part {
        self.parts.iter().find(|it| it.name == name).unwrap()
    }

    /// Ends the run unless a promise holds. `broken` starts with the kind of fault and a colon.
    pub fn require(&self, holds: bool, broken: impl FnOnce() -> String) {
        if !holds {
            let broken = broken();
            self.world.facts().judge(Err(broken));
        }
    }

    /// How often the effect with this purpose is meant to happen.
    pub fn planned(&self, purpose: &str) -> usize {
        let (part, place) = purpose.split_once('.').unwrap();
        self.part(part).tasks[place.parse::<usize>().unwrap()].effects()
    }

    pub fn write(&self, path: &str, content: String) {
        let lost = {
            let mut truth = self.truth();
            truth.files.insert(path.to_owned(), content);
            *truth.edits.entry(path.to_owned()).or_default() += 1;
            truth.owners_lines.iter().find(|(path, line)| !truth.has_line(path, line)).cloned()
        };
        self.require(lost.is_none(), || format!("lost edit: {lost:?}"));
    }

    pub fn send_out(&self, effect: Effect) {
        let (purpose, mut truth) = (effect.purpose.clone(), self.truth());
        truth.ledger.push(effect);
        let (times, planned) = (truth.times(&purpose), self.planned(&purpose));
        let allowed = planned + truth.extras.get(&purpose).unwrap_or(&0);
        drop(truth);
        self.require(times <= allowed, || format!("second effect: {purpose}, {times} times"));
        if times > planned {
            self.world.count("effect: a second one, on the owner's word");
        }
    }
}
