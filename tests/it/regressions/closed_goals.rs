//! Processes drop a closed goal at different times, and must still agree on every record.

use futures::executor::block_on;
use steward_core::artifacts::{GoalContract, ResourceCard};
use steward_core::engine::{Actor, Ask, Close, Register, Ruling, Settle};
use steward_core::{MemoryStore, Outcome, Plan, Repeat, Report, Resolution, Store};

use super::buy;
use crate::desk::{self, Desk, attempt, order};

#[test]
fn a_late_outcome_in_a_closed_goal_leaves_a_log_that_verifies() {
    let mut desk = Desk::new(desk::relationship().allow(["purchase"]), ["repo", "shop"]);
    let (principal, ann) = (Actor::Principal, attempt("job", 1));
    let later = GoalContract::new("later", "intent", "More.").unwrap();
    desk.give(&principal, Plan::from(later).order(order("job", "ann"))).unwrap();
    assert!(desk.start(0, "job"));
    let resolution = Resolution { repeat: Repeat::Safe, ..Resolution::literal(&buy()) };
    let ruling = desk.give(&ann, Ask::new(buy().into(), Ok(resolution), true));
    let Ok(Ruling::Permitted(permit)) = ruling else { panic!("no permit") };
    desk.give(&ann, Report::completed()).unwrap();
    for goal in ["goal", "later"].map(|id| id.parse().unwrap()) {
        desk.give(&principal, Close { goal, answer: "Done.".into(), follow_ups: Vec::new() })
            .unwrap();
    }
    // Enough for `verify` to drop the goal, which this state never does.
    for number in 0..2100 {
        let card = ResourceCard::new("spare", number.to_string()).unwrap();
        desk.give(&principal, Register::from(card)).unwrap();
    }
    desk.give(&Actor::Kernel, Settle { action: permit.id, outcome: Outcome::done(&().into()) })
        .ok();

    let store = MemoryStore::new();
    block_on(store.append(0, &desk.log)).unwrap();
    block_on(steward_core::verify(&store, None)).unwrap();
}
