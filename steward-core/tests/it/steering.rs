use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;
use steward_core::artifacts::{GoalStatus, Health, OrderStatus, ResourceCard, RiskLevel};
use steward_core::testing::Scripted;
use steward_core::{ActError, Code, NoteKind, Passage, Permit, Request, Runner, async_trait};

use crate::support::*;

/// An order that hangs, with a suborder that hangs under a grant of its own.
async fn nested() -> World {
    let world = World::new().await;
    let child = (order("child", "helper"), folder("auth-child", "a/b"));
    world.hire("lead", Scripted::new().delegate(child).hang()).await;
    world.hire("helper", Scripted::new().hang()).await;
    world.hire("other", Scripted::new().hang()).await;
    world.submit((order("top", "lead"), folder("auth-top", "a").depth(1))).await;
    world
        .submit((order("apart", "other"), grant("auth-apart").allow(["read"]).scope(["shop"])))
        .await;
    assert_eq!(world.at_work().await, ["top", "apart", "child"]);
    world
}

#[test]
fn revocation_reaches_all_descendants_and_nothing_else() {
    for (id, left) in [
        ("child", &["top", "apart"][..]),
        ("auth-child", &["top", "apart"]),
        ("top", &["apart"]),
        ("auth-top", &["apart"]),
        ("lead", &["apart"]),
        ("repo", &["apart"]),
        ("goal", &[]),
        ("standing-policy", &[]),
    ] {
        block_on(async {
            let world = nested().await;
            world.principal.revoke(id, "changed my mind").await.unwrap();
            assert_eq!(world.at_work().await, left, "{id}");
            assert_eq!(
                work(&world.principal.digest().await.unwrap(), "child").status,
                OrderStatus::Revoked
            );
            steward_core::verify(&world.store, None).await.unwrap();
        });
    }
}

#[test]
fn a_revoked_relationship_takes_no_more_work() {
    block_on(async {
        let world = nested().await;
        world.principal.revoke("rel", "").await.unwrap();
        assert_eq!(world.run().await.goal_status, GoalStatus::Revoked);
        assert_eq!(
            world.steward.submit(order("more", "other")).await.unwrap_err().code(),
            Code::Revoked
        );
        world.principal.establish(relationship().allow(["publish"])).await.unwrap_err();
        world.principal.take_over(None).await.err().unwrap();
    });
}

#[test]
fn no_permit_follows_a_revocation_from_another_process() {
    block_on(async {
        let world = World::new().await;
        world.submit((order("work", "steward"), folder("auth", "a").depth(1))).await;
        let attempt = world.steward.begin("work").await.unwrap();
        attempt.act(write("a/1")).await.unwrap();
        world.beside().await.principal.revoke("auth", "").await.unwrap();

        assert!(matches!(attempt.act(write("a/2")).await, Err(ActError::Denied(_))));
        assert_eq!(
            attempt.delegate(order("late", "steward")).await.unwrap_err().code(),
            Code::StaleAttempt
        );
        assert!(attempt.is_cancelled());
        assert_eq!(world.ledger.entries(), ["write repo/a/1"]);
    });
}

#[test]
fn a_revoked_id_stays_revoked_when_the_program_starts_again() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new().act(write("a/x"))).await;
        let plan = || (order("work", "w"), folder("auth", "a"));
        world.submit(plan()).await;
        world.principal.revoke("standing-policy", "").await.unwrap();

        world.principal.establish(relationship()).await.unwrap();
        world.submit(plan()).await;
        assert_eq!(
            world.steward.submit(order("other", "w")).await.unwrap_err().code(),
            Code::Revoked
        );
        world.run().await;
        assert!(world.ledger.entries().is_empty());

        let change = world.principal.set_policy(relationship().standing_authority).await.unwrap();
        assert!(change.broader_at.is_some());
        world.submit(order("other", "w")).await;
        assert_eq!(work(&world.run().await, "work").status, OrderStatus::Revoked);
        assert_eq!(world.ledger.entries().len(), 1);
    });
}

#[test]
fn a_narrower_policy_binds_grants_that_were_derived_before() {
    block_on(async {
        let world = World::new().await;
        world.submit((order("work", "steward"), folder("auth", "a"))).await;
        let attempt = world.steward.begin("work").await.unwrap();
        attempt.act(write("a/1")).await.unwrap();
        let change = world
            .principal
            .set_policy(relationship().forbid(["write"]).standing_authority)
            .await
            .unwrap();
        assert_eq!(
            (change.broader_at, change.narrower_at.unwrap().action.as_str()),
            (None, "write")
        );
        attempt.act(write("a/2")).await.unwrap_err();
    });
}

#[test]
fn an_interrupted_goal_is_held_until_it_is_resumed() {
    block_on(async {
        let world = nested().await;
        world.principal.interrupt("goal").await.unwrap();
        world.submit((order("added", "other"), folder("auth-added", "z"))).await;
        assert_eq!(world.run().await.goal_status, GoalStatus::Blocked);
        world.principal.resume("goal").await.unwrap();
        assert_eq!(world.at_work().await, ["top", "apart", "child", "added"]);
    });
}

#[test]
fn a_redirected_order_starts_again_with_the_correction_and_repeats_no_effect() {
    block_on(async {
        let world = World::new().await;
        let script = Scripted::new().act(write("a")).act(buy("yacht"));
        world.hire("w", script.clone()).await;
        world.submit(order("work", "w")).await;
        world.run().await;
        let asked = world.only_pending().await;
        world.principal.redirect("goal", "Spend less.").await.unwrap();
        world.run().await;

        assert_eq!(&*script.assignments()[1].feedback[0], "Spend less.");
        assert_eq!(world.ledger.entries(), ["write repo/a"]);
        assert_eq!(world.principal.approve(asked).await.unwrap_err().code(), Code::Ended);
    });
}

#[derive(Clone)]
struct Probed(Arc<AtomicUsize>, Health);

#[async_trait]
impl Runner for Probed {
    async fn run(&self, _: &Permit) -> Result<Value, ActError> {
        Ok(Value::Null)
    }

    async fn probe(&self) -> Health {
        self.0.fetch_add(1, Ordering::Relaxed);
        self.1
    }
}

async fn with_server(world: &World, health: Health) -> (Arc<AtomicUsize>, steward_core::Attempt) {
    let probes = Arc::new(AtomicUsize::new(0));
    let card = ResourceCard {
        mutation_risk: Some(RiskLevel::High),
        ..ResourceCard::new("server", "host").unwrap()
    };
    world.host.add_resource(card, Probed(probes.clone(), health)).await.unwrap();
    world.submit(order("work", "steward").within(std::time::Duration::from_secs(86_400))).await;
    (probes, world.steward.begin("work").await.unwrap())
}

#[test]
fn a_stale_card_is_probed_before_a_high_risk_action() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        let (probes, attempt) = with_server(&world, Health::Available).await;
        let probes_after = async |action: &str| {
            attempt.act(Request::new(action, "server")).await.unwrap();
            probes.load(Ordering::Relaxed)
        };
        assert_eq!(
            [probes_after("read").await, probes_after("write").await, probes_after("write").await],
            [0, 1, 1]
        );
        clock.advance(std::time::Duration::from_secs(16 * 60));
        assert_eq!(probes_after("write").await, 2);

        world.principal.bypass("server", "Restarted it by hand.").await.unwrap();
        assert_eq!(probes_after("write").await, 3);
        assert_eq!(world.principal.digest().await.unwrap().notes[0].kind, NoteKind::Intervention);
    });
}

#[test]
fn a_failed_resource_stops_only_the_actions_on_it() {
    block_on(async {
        let world = World::new().await;
        let (_, attempt) = with_server(&world, Health::Unavailable).await;
        let denied = attempt.act(Request::new("write", "server")).await;
        assert_eq!(denied, Err(ActError::Denied("server is unavailable".into())));
        attempt.act(write("a")).await.unwrap();
    });
}

#[test]
fn a_high_risk_action_on_what_cannot_be_probed_needs_approval() {
    block_on(async {
        let world = World::new().await;
        let (_, attempt) = with_server(&world, Health::Unknown).await;
        let passage = attempt.gate().check(Request::new("write", "server")).await.unwrap();
        assert!(matches!(passage, Passage::Pending(_)));
    });
}

#[test]
fn starting_from_the_top_does_not_undo_a_policy_that_was_set_since() {
    block_on(async {
        let world = World::new().await;
        let narrower = relationship().forbid(["write"]).standing_authority;
        world.principal.set_policy(narrower.clone()).await.unwrap();
        let world = world.restarted().await;
        let in_force = async |stated| {
            world.principal.establish(stated).await.unwrap();
            world.principal.relationship().await.unwrap().unwrap()
        };
        assert_eq!(in_force(relationship()).await.standing_authority, narrower);

        let mut reworded = relationship();
        reworded.work_policy.max_parallel = 3;
        let now = in_force(reworded).await;
        assert_eq!((now.standing_authority, now.work_policy.max_parallel), (narrower, 3));

        // A program that states another policy means it, and so does its return to the first.
        for stated in [relationship().allow(["mail"]), relationship()] {
            assert_eq!(in_force(stated.clone()).await, stated);
        }
        steward_core::verify(&world.store, None).await.unwrap();
    });
}

#[test]
fn a_request_that_waits_when_its_grant_is_revoked_is_no_denial() {
    block_on(async {
        let world = World::new().await;
        world.submit((order("work", "steward"), grant("auth").allow(["purchase"]))).await;
        let attempt = world.steward.begin("work").await.unwrap();
        let revoke = async {
            let asked = world.principal.interruptions().next().await.unwrap().to_string();
            assert!(asked.contains(r#""note": "two\nlines \u{202e}""#), "{asked}");
            world.principal.revoke("auth", "").await.unwrap();
        };
        let request = buy("book").param("note", "two\nlines \u{202e}");
        let (acted, ()) = futures::join!(attempt.act(request), revoke);
        assert!(matches!(acted, Err(steward_core::ActError::Denied(_))), "{acted:?}");
        let denials = async || {
            let digest = world.principal.digest().await.unwrap();
            let notes = work(&digest, "work").notes.iter();
            notes.filter(|it| it.kind == steward_core::NoteKind::Denial).count()
        };
        assert_eq!(denials().await, 0);
        attempt.act(write("a")).await.unwrap_err();
        assert_eq!(denials().await, 1, "a new request is one");
    });
}
