//! A wider policy reaches running work, and so does the rule against overlapping writers.

use steward_core::artifacts::AuthorityGrant;
use steward_core::engine::{Actor, Establish, Ruling};
use steward_core::{Plan, Request};

use crate::desk::{self, Desk, attempt, order};

#[test]
fn attempts_that_a_new_policy_lets_write_the_same_paths_take_turns() {
    let mut desk = Desk::new(desk::relationship().allow(["read"]), ["repo", "shop"]);
    let reading = AuthorityGrant::new("reading").unwrap().allow(["read"]);
    let plan = Plan::from(order("one", "ann")).order(order("two", "bob"));
    desk.give(&Actor::Steward(0), plan.order_under(order("reader", "bob"), reading)).unwrap();
    assert!(["one", "two", "reader"].iter().all(|id| desk.start(0, id)));

    let relationship = desk::relationship().allow(["read", "write"]);
    desk.give(&Actor::Principal, Establish(relationship)).unwrap();
    let mut may = |id, action| {
        matches!(
            desk.ask(&attempt(id, 1), Request::new(action, "repo/a/1")),
            Ok(Ruling::Permitted(_))
        )
    };
    assert_eq!(
        [may("one", "write"), may("two", "write"), may("reader", "read")],
        [true, false, true]
    );
    assert!(!desk.start(0, "two"));
}
