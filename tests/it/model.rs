//! Every order in which an approval, a revocation, a takeover and an expiry can race.
//!
//! Processes meet only at the store's compare-and-append, so a race is an order of commands. Two
//! states are merged only if their whole logs are the same.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use stateright::{Checker, Model, Property};
use steward_core::artifacts::AuthorityGrant;
use steward_core::engine::{Actor, Revoke, Ruling, Settle, TakeOver};
use steward_core::{Outcome, Plan, Request};

use crate::desk::{self, Desk, attempt, order};

/// How many requests the attempts make in one history.
const ASKS: u8 = 4;

#[derive(Clone, Debug, PartialEq)]
enum Step {
    /// The attempt with this number, which may be stale, asks to pay.
    Ask(u32),
    Settle(u64),
    /// A worker of this term, which may be over, starts the order.
    Start(u32),
    Approve(String),
    Reject(String),
    Revoke(String),
    TakeOver,
    Expire,
}

#[derive(Clone)]
struct History {
    desk: Desk,
    asks: u8,
    /// Whether the Principal has said no, by a rejection or a revocation.
    refused: bool,
    expired: bool,
    /// Whether a permit was handed out that the log does not hold.
    unrecorded: bool,
}

impl History {
    fn key(&self) -> impl Hash + Eq + use<> {
        (self.desk.state.head(), self.asks, self.refused, self.expired, self.unrecorded)
    }

    fn permits(&self) -> usize {
        self.desk.oracle.actions.len()
    }

    fn voids_an_approval(&self) -> bool {
        self.desk.oracle.approvals.values().any(|it| it.approved && it.void)
    }
}

impl Hash for History {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl std::fmt::Debug for History {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} records, broken: {:?}", self.desk.log.len(), self.desk.broken)
    }
}

struct Race;

impl Model for Race {
    type State = History;
    type Action = Step;

    fn init_states(&self) -> Vec<History> {
        let mut desk = Desk::new(desk::relationship().confirm(["purchase"]), ["repo", "shop"]);
        let grant = AuthorityGrant::new("grant").unwrap().allow(["purchase"]);
        desk.give(&Actor::Steward(0), Plan::from((order("job", "ann"), grant))).unwrap();
        assert!(desk.start(0, "job"));
        vec![History { desk, asks: 0, refused: false, expired: false, unrecorded: false }]
    }

    fn actions(&self, history: &History, steps: &mut Vec<Step>) {
        let oracle = &history.desk.oracle;
        // Nothing but a request can lead to a permit, so a history ends with its last.
        if history.asks == ASKS {
            return;
        }
        steps.extend((1..=oracle.term + 1).map(Step::Ask));
        steps.extend((0..=oracle.term).map(Step::Start));
        let unsettled = oracle.actions.iter().filter(|(_, action)| action.outcome.is_none());
        steps.extend(unsettled.map(|(id, _)| Step::Settle(*id)));
        steps.extend(oracle.approvals.keys().cloned().map(Step::Approve));
        if !history.refused {
            steps.extend(
                oracle
                    .approvals
                    .keys()
                    .cloned()
                    .flat_map(|id| [Step::Reject(id.clone()), Step::Revoke(id)]),
            );
            steps.extend(["job", "grant"].map(|id| Step::Revoke(id.to_owned())));
        }
        steps.extend((oracle.term == 0).then_some(Step::TakeOver));
        let open = oracle.approvals.values().any(|it| !it.used && !it.void);
        steps.extend((open && !history.expired).then_some(Step::Expire));
    }

    fn next_state(&self, last: &History, step: Step) -> Option<History> {
        let mut next = last.clone();
        let (desk, principal) = (&mut next.desk, &Actor::Principal);
        next.refused |= matches!(step, Step::Reject(_) | Step::Revoke(_));
        match step {
            Step::Ask(number) => {
                let ruling = desk.ask(&attempt("job", number), Request::new("purchase", "shop/x"));
                let recorded = desk.oracle.actions.len() > last.permits();
                next.unrecorded |= matches!(ruling, Ok(Ruling::Permitted(_))) && !recorded;
                next.asks += 1;
            }
            Step::Settle(id) => {
                let action = format!("act-{id}").parse().unwrap();
                desk.give(&Actor::Kernel, Settle { action, outcome: Outcome::done(&().into()) })
                    .ok();
            }
            // A refusal may be recorded, and would make histories endless.
            Step::Start(term) => desk.start(term, "job").then_some(())?,
            Step::Approve(id) => drop(desk.decide(principal, &id, true)),
            Step::Reject(id) => drop(desk.decide(principal, &id, false)),
            Step::Revoke(id) => {
                drop(desk.give(principal, Revoke { id: id.parse().unwrap(), reason: None }))
            }
            Step::TakeOver => drop(desk.give(principal, TakeOver { steward: None })),
            Step::Expire => {
                let lifetime = desk.oracle.relationship().work_policy.approval_ttl;
                (desk.now, next.expired) =
                    (desk.now.saturating_add(Duration::from(lifetime)), true);
            }
        }
        let changed = next.desk.log.len() > last.desk.log.len()
            || (next.expired, next.unrecorded) != (last.expired, last.unrecorded);
        changed.then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("the oracle agrees", |_, it: &History| it.desk.broken.is_none()),
            Property::always("nothing happens off the record", |_, it: &History| !it.unrecorded),
            Property::always("each permit has an approval of its own", |_, it: &History| {
                it.permits() <= it.desk.oracle.approvals.values().filter(|it| it.approved).count()
            }),
            Property::sometimes("two payments are permitted", |_, it: &History| it.permits() == 2),
            Property::sometimes("a permit beats the revocation", |_, it: &History| {
                it.permits() == 1 && !it.desk.oracle.revoked.is_empty()
            }),
            Property::sometimes("a revocation beats the permit", |_, it: &History| {
                it.voids_an_approval() && !it.desk.oracle.revoked.is_empty()
            }),
            Property::sometimes("the next Steward has to ask again", |_, it: &History| {
                it.voids_an_approval()
                    && it.desk.oracle.term == 1
                    && it.permits() == 1
                    && !it.refused
            }),
        ]
    }
}

#[test]
fn no_race_of_approval_revocation_and_takeover_breaks_a_promise() {
    let checker = Race.checker().spawn_dfs().join();
    println!("{} states, {} steps deep", checker.unique_state_count(), checker.max_depth());
    checker.assert_properties();
}
