use std::future::ready;

use steward_core::artifacts::AuthorityGrant;
use steward_core::{Acted, Code};

use crate::support::*;

#[test]
fn a_wait_that_is_given_up_leaves_its_approval_for_the_same_request() {
    block_on(async {
        let world = World::new().await;
        world.principal.register(card("buyer")).await.unwrap();
        world.submit(order("work", "buyer")).await;
        let attempt = world.host.begin("work").await.unwrap();
        let hurried = || attempt.act_unless(buy("book"), ready(()));

        let Ok(Acted::Pending(id)) = hurried().await else { panic!("it did not wait") };
        assert_eq!(hurried().await, Ok(Acted::Pending(id.clone())));
        world.principal.approve(&id).await.unwrap();
        assert!(world.ledger.entries().is_empty());
        assert!(matches!(hurried().await, Ok(Acted::Done(_))));
        assert_eq!(world.ledger.entries(), ["purchase shop/book"]);
    });
}

#[test]
fn an_attempt_can_ask_what_it_could_do_and_afford() {
    block_on(async {
        let world = World::new().await;
        world.principal.register(card("reader")).await.unwrap();
        let mut grant = AuthorityGrant::new("grant").unwrap().allow(["read"]).scope(["repo/a"]);
        grant.budget.insert("tokens".into(), 10);
        world.submit((order("work", "reader"), grant)).await;
        let attempt = world.host.begin("work").await.unwrap();

        let gate = attempt.gate();
        assert!(gate.could_allow("read", "repo").await.unwrap());
        assert!(!gate.could_allow("read", "shop").await.unwrap());
        assert!(!gate.could_allow("write", "repo").await.unwrap());

        attempt.spend("tokens", 9).await.unwrap();
        attempt.ensure_affordable("tokens", 1).await.unwrap();
        let refused = attempt.ensure_affordable("tokens", 2).await.unwrap_err();
        assert_eq!(refused.code(), Code::OverBudget);
    });
}
