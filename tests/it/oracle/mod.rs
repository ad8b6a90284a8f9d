//! A second opinion on a log. It reads records as plain JSON, keeps its own books, and shares
//! nothing with the engine but the verdict of one grant on one request.

mod gate;
mod repeats;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use steward_core::Record;
use steward_core::artifacts::{
    AuthorityGrant, Budget, GoalContract, RiskLevel, StewardRelationship, Timestamp, WorkOrder,
};
use steward_core::engine::Actor;
use steward_core::policy::Authority;

/// `Err` says which promise was broken.
pub type Ruling = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}
pub(crate) use require;

/// What stands in a record's `data` for content.
const HOLE: &str = r#""\u005bcontent]""#;

#[derive(Clone, Deserialize)]
pub struct Entry {
    pub rev: u64,
    pub at: Timestamp,
    pub by: Actor,
    pub event: String,
    pub data: Value,
}

impl Entry {
    /// The record with its text put back into the holes of its `data`, and nothing masked.
    pub fn of(record: &Record) -> Self {
        #[derive(Deserialize)]
        struct Apart<'a> {
            /// A salt, and then what belongs in each hole.
            #[serde(borrow, default)]
            text: Vec<&'a RawValue>,
        }
        let line = record.as_str();
        let Some((chained, _)) = line.split_once('\t') else {
            return serde_json::from_str(line).unwrap();
        };
        let Apart { text } = serde_json::from_str(line).unwrap();
        let fillings = text.iter().skip(1).map(|it| it.get()).chain(["}"]);
        let whole: String = chained.split(HOLE).zip(fillings).flat_map(|(a, b)| [a, b]).collect();
        serde_json::from_str(&whole).unwrap()
    }

    pub fn text(&self, name: &str) -> &str {
        self.data[name].as_str().unwrap_or_default()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> T {
        T::deserialize(&self.data[name]).unwrap()
    }

    /// The order whose attempt wrote it.
    pub fn author(&self) -> Option<&str> {
        if let Actor::Attempt(order, _) = &self.by { Some(order.as_str()) } else { None }
    }
}

struct Policy {
    document: StewardRelationship,
    whole: Authority,
    /// What still holds under an approved grant beyond it.
    restrictions: Authority,
}

#[derive(Clone)]
pub struct Grant {
    document: Arc<AuthorityGrant>,
    alone: Arc<Authority>,
    parent: Option<String>,
    beyond: bool,
    approved: bool,
}

#[derive(Clone)]
pub struct Order {
    pub document: Arc<WorkOrder>,
    pub assignee: String,
    pub parent: Option<String>,
    pub verifies: Option<String>,
    pub attempt: Option<u32>,
    pub ended: Option<String>,
    grant: Option<String>,
    /// Whether its grant was made for it, and is not borrowed.
    holds: bool,
    read_only: bool,
    /// The action that last ran each of its checks since its last result was sent back.
    checks: BTreeMap<u64, u64>,
    risk: RiskLevel,
    active: bool,
    result: Option<Value>,
    verification: Option<Entry>,
}

#[derive(Clone)]
pub struct Approval {
    subject: Value,
    /// Whether it showed an effect that the request may repeat.
    shows_earlier: bool,
    pub approved: bool,
    pub used: bool,
    pub void: bool,
    expires: Timestamp,
}

#[derive(Clone)]
pub struct Action {
    pub order: String,
    pub request: Value,
    /// `None`, `done`, `failed`, `unknown` or `abandoned`.
    pub outcome: Option<String>,
    /// Whether the Principal has said that it did not happen, or that its program has stopped.
    pub written_off: bool,
    /// Whether the Principal saw it beside an earlier effect, and called it new.
    pub called_new: bool,
    key: Option<String>,
    /// The attempt of its order that knows of it, or `None` once it can hold up no other request.
    known_to: Option<u32>,
    /// The orders that were given its outcome for a request of their own.
    answered: BTreeSet<String>,
    charges: Budget,
    /// Whether it is a command that ended well.
    passed: bool,
    is_check: bool,
    undone: bool,
}

#[derive(Clone, Default)]
pub struct Oracle {
    policy: Option<Arc<Policy>>,
    pub steward: String,
    pub term: u32,
    imported: bool,
    pub revoked: BTreeSet<String>,
    pub goals: BTreeMap<String, Arc<GoalContract>>,
    pub grants: BTreeMap<String, Grant>,
    pub orders: BTreeMap<String, Order>,
    pub approvals: BTreeMap<String, Approval>,
    pub actions: BTreeMap<u64, Action>,
    /// What was spent at or below each node of the budget tree.
    spent: BTreeMap<String, Budget>,
}

const ONLY_THE_PRINCIPAL: [&str; 9] = [
    "relationship_set",
    "taken_over",
    "participant_registered",
    "resource_registered",
    "approval_decided",
    "escalation_answered",
    "revoked",
    "interrupted",
    "redirected",
];

impl Oracle {
    pub fn take(&mut self, entry: &Entry) -> Ruling {
        let ruling = self.admit(entry).and_then(|()| self.fold(entry));
        ruling.map_err(|broken| format!("record {} ({}): {broken}", entry.rev, entry.event))
    }

    pub fn take_all(&mut self, records: &[Record]) -> Ruling {
        records.iter().try_for_each(|record| self.take(&Entry::of(record)))
    }

    pub fn relationship(&self) -> &StewardRelationship {
        &self.policy.as_ref().unwrap().document
    }

    pub fn open_orders(&self) -> impl Iterator<Item = (&String, &Order)> {
        self.orders.iter().filter(|(_, order)| order.ended.is_none())
    }

    fn admit(&self, entry: &Entry) -> Ruling {
        let reserved = ONLY_THE_PRINCIPAL.contains(&entry.event.as_str());
        require!(!reserved || entry.by == Actor::Principal, "only the Principal may do this");
        let current = match &entry.by {
            Actor::Steward(term) | Actor::Worker(term) => *term == self.term,
            Actor::Attempt(id, number) => {
                self.orders.get(id.as_str()).is_some_and(|order| order.attempt == Some(*number))
            }
            _ => return Ok(()),
        };
        require!(current && !self.imported, "{:?} should have been fenced off", entry.by);
        Ok(())
    }

    fn fold(&mut self, entry: &Entry) -> Ruling {
        match entry.event.as_str() {
            "relationship_set" => self.set_policy(entry),
            "imported" => self.imported = true,
            "taken_over" => {
                (self.term, self.imported) = (self.term + 1, false);
                self.steward = entry.text("steward").to_owned();
                self.orders.values_mut().for_each(|order| order.attempt = None);
                let of_actions = self.approvals.values_mut();
                of_actions.for_each(|it| it.void |= it.subject["kind"] == "action");
            }
            "revoked" => drop(self.revoked.insert(entry.text("id").to_owned())),
            "interrupted" if entry.data["held"] == true => self.stop_under(entry.text("id")),
            "goal_opened" => {
                let goal: GoalContract = entry.read("goal");
                self.goals.insert(goal.goal_contract_id.to_string(), Arc::new(goal));
            }
            _ => {
                self.fold_repeats(entry)?;
                self.fold_gate(entry)?;
                self.fold_work(entry)?;
            }
        }
        Ok(())
    }

    fn set_policy(&mut self, entry: &Entry) {
        let document: StewardRelationship = entry.read("relationship");
        let mut lifted = document.clone().allow(["*"]);
        lifted.standing_authority.resource_scope = None;
        if self.policy.is_none() {
            self.steward = document.steward_identity.to_string();
        }
        if entry.data["restores"] == true {
            self.revoked.remove("standing-policy");
        }
        let [whole, restrictions] = [&document, &lifted].map(|it| Authority::standing(it).unwrap());
        self.policy = Some(Arc::new(Policy { document, whole, restrictions }));
    }

    fn stop_under(&mut self, id: &str) {
        let under = |order: &&String| self.supports(order).contains(id);
        for order in self.orders.keys().filter(under).cloned().collect::<Vec<_>>() {
            self.orders.get_mut(&order).unwrap().attempt = None;
        }
    }

    /// An order and those that issued it, nearest first.
    fn lineage<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(id), |id| self.orders[*id].parent.as_deref())
    }

    /// The grants that an order acts under, nearest first.
    fn chain<'a>(&'a self, order: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let first = self.orders[order].grant.as_deref();
        std::iter::successors(first, |id| self.grants[*id].parent.as_deref())
    }

    /// The nodes of the budget tree that pay for what an order does.
    fn payers(&self, id: &str) -> BTreeSet<String> {
        let own = self.lineage(id).flat_map(|order| self.chain(order).chain([order]));
        let goal = self.orders[id].document.goal_contract_id.as_str();
        let root = self.relationship().relationship_id.as_str();
        own.chain([goal, root]).map(str::to_owned).collect()
    }

    /// Everything whose revocation must stop an order.
    fn supports(&self, id: &str) -> BTreeSet<String> {
        let mut all = self.payers(id);
        all.extend(self.lineage(id).map(|order| self.orders[order].assignee.clone()));
        all.extend(self.orders[id].verifies.iter().flat_map(|checked| self.supports(checked)));
        all.insert("standing-policy".to_owned());
        all
    }
}
