//! A clock that stands still past its limit is still past it.

use std::time::Duration;

use steward_core::artifacts::GoalContract;
use steward_core::engine::{Actor, Park, Ruling, State};
use steward_core::{Plan, Request};

use crate::desk::{self, Desk, attempt, order};

#[test]
fn an_attempt_that_parked_after_its_time_ran_out_gets_no_permit() {
    const LIMIT: Duration = Duration::from_secs(3);
    for bound in ["attempt", "order", "goal"] {
        for (worked, permitted) in [(LIMIT / 2, true), (LIMIT, false)] {
            let (mut relationship, mut job) = (desk::relationship(), order("job", "ann"));
            let mut goal = GoalContract::new("timed", "intent", "Be quick.").unwrap();
            job.goal_contract_id = goal.goal_contract_id.clone();
            match bound {
                "attempt" => relationship.work_policy.attempt_timeout = LIMIT.into(),
                "order" => job.budget.time = Some(LIMIT.into()),
                _ => goal.budget.max_time = Some(LIMIT.into()),
            }
            let mut desk = Desk::new(relationship.allow(["write"]), ["repo", "shop"]);
            desk.give(&Actor::Steward(0), Plan::from(goal).order(job)).unwrap();
            assert!(desk.start(0, "job"));
            desk.now = desk.now.saturating_add(worked);
            desk.give(&attempt("job", 1), Park).unwrap();
            desk.now = desk.now.saturating_add(LIMIT * 10);

            let ruling = desk.ask(&attempt("job", 1), Request::new("write", "repo/a")).unwrap();
            assert_eq!(matches!(ruling, Ruling::Permitted(_)), permitted, "{bound}: {ruling:?}");
            let mut copy = State::new();
            desk.log.iter().try_for_each(|record| copy.audit(record)).unwrap();
        }
    }
}
