use std::time::Duration;

use steward_core::artifacts::{AuthorityGrant, Charge, GoalContract, OrderStatus, WorkOrder};
use steward_core::testing::Scripted;
use steward_core::{ActError, Attempt, Code, Failure, NoteKind, Passage, Report, Request};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_childs_budget_is_reserved_and_what_is_unspent_returns() {
    block_on(async {
        let world = World::under(relationship().budget("calls", 10)).await;
        world.hire("w", Scripted::new().act(write("a/x"))).await;
        let taking = |id: &str, calls| {
            (order(id, "w"), folder(&format!("auth-{id}"), "a").budget("calls", calls))
        };
        world.submit(taking("first", 8)).await;
        assert_eq!(
            world.steward.submit(taking("second", 3)).await.unwrap_err().code(),
            Code::OverBudget
        );
        world.run().await;
        world.steward.submit(taking("second", 10)).await.unwrap_err();
        world.submit(taking("second", 9)).await;
        assert_eq!(world.run().await.spending["calls"].spent, 2);
    });
}

#[test]
fn orders_without_a_budget_share_what_is_above_them() {
    block_on(async {
        let world = World::under(relationship().budget("calls", 3)).await;
        world.hire("w", Scripted::new().act(write("a")).act(write("b"))).await;
        world.submit(order("first", "w")).await;
        world.submit(order("second", "w")).await;
        world.run().await;
        assert_eq!(world.ledger.entries().len(), 3);
    });
}

#[test]
fn a_charge_is_rounded_up_and_an_unreadable_one_is_denied() {
    block_on(async {
        let mut relationship = relationship().allow(["pay"]).budget("cost", 100);
        relationship
            .standing_authority
            .charges
            .insert("pay".into(), [("cost".into(), Charge::Param("amount".into()))].into());
        let world = World::under(relationship).await;
        world.submit(order("work", "steward")).await;
        let attempt = world.steward.begin("work").await.unwrap();
        let paid = async |amount: serde_json::Value| {
            attempt.act(Request::new("pay", "shop").param("amount", amount)).await.is_ok()
        };
        assert!(paid(59.2.into()).await);
        assert!(!paid(41.into()).await && !paid((-5).into()).await && !paid("1".into()).await);
        assert!(paid(40.into()).await);
    });
}

#[test]
fn an_overrun_is_recorded_in_full_and_stops_further_permits() {
    block_on(async {
        let world = World::new().await;
        let mut goal = GoalContract::new("thrifty", "intent", "Be brief.").unwrap();
        goal.budget.max_tokens = Some(100);
        world.hire("w", Scripted::new().spend("tokens", 150).act(write("a"))).await;
        world.submit(goal).await;
        world
            .submit(WorkOrder {
                goal_contract_id: "thrifty".parse().unwrap(),
                ..order("work", "w")
            })
            .await;
        let digest = world.run().await;
        assert_eq!(digest.spending["tokens"].spent, 150);
        let kinds: Vec<_> = work(&digest, "work").notes.iter().map(|note| note.kind).collect();
        assert_eq!(kinds, [NoteKind::Overrun, NoteKind::Denial]);
        assert!(world.ledger.entries().is_empty());
    });
}

#[test]
fn depth_and_count_of_suborders_come_from_the_parent() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.max_suborders = 5;
        let world = World::under(relationship).await;
        let spawner = |attempt: Attempt| async move {
            let own = attempt.order().work_order_id.clone();
            let mut issued = 0;
            while attempt.delegate(order(&format!("{own}.{issued}"), "spawner")).await.is_ok() {
                attempt.wait(format!("{own}.{issued}")).await?;
                issued += 1;
            }
            Ok::<_, Failure>(Report::completed())
        };
        world.hire("spawner", spawner).await;
        world.submit((order("wide", "spawner"), grant("auth-wide").allow(["read"]).depth(2))).await;
        world
            .submit((
                order("few", "spawner"),
                grant("auth-few").allow(["read"]).depth(2).budget("orders", 2),
            ))
            .await;
        world.submit(order("flat", "spawner")).await;
        assert_eq!(world.run().await.completed.len(), (1 + 5) + (1 + 2) + 1);
    });
}

#[test]
fn a_delegate_only_grant_is_handed_on_but_never_used_by_its_holder() {
    block_on(async {
        let world = World::new().await;
        let lead = |attempt: Attempt| async move {
            assert!(matches!(attempt.act(write("a/own")).await, Err(ActError::Denied(_))));
            assert_eq!(
                attempt.delegate(order("mine", "lead")).await.unwrap_err().code(),
                Code::Forbidden
            );
            attempt.delegate((order("mine", "lead"), folder("own", "a"))).await.unwrap_err();
            attempt.delegate((order("theirs", "w"), folder("auth-w", "a"))).await?;
            attempt.wait("theirs").await?;
            Ok::<_, Failure>(Report::completed())
        };
        world.hire("lead", lead).await;
        world.hire("w", Scripted::new().act(write("a/x"))).await;
        world
            .submit((
                order("top", "lead"),
                AuthorityGrant { delegate_only: true, ..folder("auth", "a").depth(1) },
            ))
            .await;
        assert_eq!(world.run().await.completed.len(), 2);
        assert_eq!(world.ledger.entries(), ["write repo/a/x"]);
    });
}

#[test]
fn a_grant_has_one_holder_and_ends_with_its_order() {
    block_on(async {
        let world = World::new().await;
        world.hire("a", Scripted::new()).await;
        world.hire("b", Scripted::new()).await;
        world.submit((order("first", "a"), folder("auth", "a"))).await;
        let citing = |who| order("second", who).under("auth").unwrap();
        assert_eq!(world.steward.submit(citing("b")).await.unwrap_err().code(), Code::Forbidden);
        world.run().await;
        assert_eq!(world.steward.submit(citing("a")).await.unwrap_err().code(), Code::Ended);
    });
}

#[test]
fn an_order_that_runs_out_of_time_fails_for_good() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        world.hire("w", Scripted::new().hang()).await;
        world.submit(order("work", "w").within(Duration::from_secs(5))).await;
        let digest = in_virtual_time(&clock, world.run()).await;
        assert_eq!(digest.incomplete[0].reason.as_deref(), Some("its time of 5s ran out"));
        assert_eq!(digest.incomplete[0].attempts, 1);
    });
}

#[test]
fn a_goal_that_runs_out_of_time_ends_its_orders() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        let mut goal = GoalContract::new("quick", "intent", "Be quick.").unwrap();
        goal.budget.max_time = Some(Duration::from_secs(3).into());
        world.hire("w", Scripted::new().hang()).await;
        world.submit(goal).await;
        world
            .submit(WorkOrder { goal_contract_id: "quick".parse().unwrap(), ..order("work", "w") })
            .await;
        let digest = in_virtual_time(&clock, world.run()).await;
        assert_eq!(digest.incomplete[0].reason.as_deref(), Some("the goal's max_time ran out"));
    });
}

#[test]
fn a_deadline_stands_still_while_the_principal_decides() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        world
            .hire(
                "lead",
                Scripted::new().delegate(order("child", "buyer").within(MINUTE)).wait("child"),
            )
            .await;
        world.hire("buyer", Scripted::new().act(buy("book"))).await;
        world
            .submit((
                order("top", "lead").within(MINUTE),
                grant("auth").allow(["purchase"]).depth(1),
            ))
            .await;
        world.run().await;
        clock.advance(60 * MINUTE);
        world.run().await;
        world.principal.approve(world.only_pending().await).await.unwrap();
        assert_eq!(work(&world.run().await, "top").status, OrderStatus::Completed);
        assert_eq!(world.ledger.entries().len(), 1);
    });
}

#[test]
fn an_approval_expires_whether_it_is_pending_or_granted() {
    block_on(async {
        let clock = clock();
        let mut relationship = relationship();
        relationship.work_policy.approval_ttl = MINUTE.into();
        let world = World::built(relationship, |it| it.clock(clock.clone())).await;
        world.submit(order("work", "steward")).await;
        let gate = world.steward.begin("work").await.unwrap().gate();
        let ask = async || match gate.check(buy("book")).await.unwrap() {
            Passage::Pending(id) => id,
            other => panic!("{other:?}"),
        };
        let first = ask().await;
        clock.advance(MINUTE);
        assert_eq!(world.principal.approve(&first).await.unwrap_err().code(), Code::Ended);
        let second = ask().await;
        world.principal.approve(&second).await.unwrap();
        clock.advance(MINUTE);
        assert!(![first, second].contains(&ask().await));
    });
}

#[test]
fn a_clock_that_jumps_back_revives_nothing_and_stops_no_expiry() {
    block_on(async {
        use steward_core::Clock;
        let clock = clock();
        let (start, world) =
            (clock.now(), World::built(relationship(), |it| it.clock(clock.clone())).await);
        let begin = async |id: &str, lasts| {
            world
                .submit((
                    order(id, "steward"),
                    folder(&format!("auth-{id}"), id).until(start.saturating_add(lasts)),
                ))
                .await;
            world.steward.begin(id).await.unwrap()
        };
        let (short, long) = (begin("short", MINUTE).await, begin("long", 3 * MINUTE).await);
        clock.advance(2 * MINUTE);
        long.act(write("long/1")).await.unwrap();
        clock.set("2001-01-01T00:00:00Z".parse().unwrap());
        short.act(write("short/1")).await.unwrap_err();
        clock.advance(2 * MINUTE);
        long.act(write("long/2")).await.unwrap_err();
    });
}

#[test]
fn an_attempt_cannot_flood_the_log_with_denials() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.max_attempts = 1;
        let world = World::under(relationship).await;
        let flood = |attempt: Attempt| async move {
            while attempt.act(Request::new("publish", "repo")).await.is_err() {}
            Ok::<_, Failure>(Report::completed())
        };
        world.hire("flood", flood).await;
        world.submit(order("work", "flood")).await;
        assert_eq!(
            world.run().await.incomplete[0].reason.as_deref(),
            Some("it was denied 1000 times")
        );
    });
}

#[test]
fn an_attempt_cannot_derive_grants_without_end_or_crowd_out_real_spending() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.max_suborders = 2;
        let world = World::under(relationship).await;
        world.submit((order("work", "steward"), folder("auth", "a").depth(1))).await;
        let (attempt, mut derived) = (world.steward.begin("work").await.unwrap(), 0);
        for n in 0..100 {
            let plan = steward_core::Plan::new().grant(folder(&format!("auth-{n}"), "a"));
            derived += usize::from(attempt.delegate(plan).await.is_ok());
            attempt.spend(&format!("made-up-{n}"), 1).await.ok();
        }
        attempt.spend("tokens", 7).await.unwrap();
        let spending = world.principal.digest().await.unwrap().spending;
        assert_eq!((derived, spending.len(), spending["tokens"].spent), (8, 65, 7));
    });
}

#[test]
fn an_attempt_cannot_flood_the_log_with_spending() {
    block_on(async {
        let world = World::new().await;
        world.submit(order("work", "steward")).await;
        let attempt = world.steward.begin("work").await.unwrap();
        for _ in 0..100 {
            assert!(!attempt.is_cancelled());
            let spendings = (0..1_000).map(|_| attempt.spend("tokens", 1));
            futures::future::try_join_all(spendings).await.unwrap();
        }
        assert!(attempt.is_cancelled());
        assert_eq!(attempt.spend("tokens", 1).await.unwrap_err().code(), Code::TooLarge);
        assert_eq!(world.steward.digest().await.unwrap().spending["tokens"].spent, 100_000);
    });
}
