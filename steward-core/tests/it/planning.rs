use steward_core::artifacts::{
    CostClass, EscalationReason, EscalationRequest, GoalStatus, Health, IntentRecord,
    InterruptPolicy, Knowledge, KnowledgeKind, OrderStatus, ParticipantCard, StewardDigest,
    WorkOrder,
};
use steward_core::testing::Scripted;
use steward_core::{Attempt, Code, Failure, Plan, Report, Request};

use crate::support::*;

#[test]
fn an_action_traces_to_intent_order_grant_participant_and_outcome() {
    block_on(async {
        let world = World::new().await;
        let writer = Scripted::new().act(write("notes/a"));
        world.hire("writer", writer.clone()).await;
        world.submit((order("work", "writer"), folder("auth", "notes"))).await;
        world.run().await;

        let evidence = writer.outcomes()[0].clone().unwrap().evidence;
        let trace = world.principal.why(&evidence).await.unwrap();
        assert_eq!(trace.intent.principal_statement, "Please get it done.");
        assert_eq!(trace.orders[0].work_order_id, "work");
        assert_eq!(trace.grants[0].grant.authority_grant_id, "auth");
        assert_eq!(trace.work.unwrap().assigned_to, "writer");
        assert!(matches!(trace.actions[0].outcome, Some(steward_core::Outcome::Done(_))));
    });
}

#[test]
fn an_intent_is_kept_word_for_word_and_never_rewritten() {
    block_on(async {
        let world = World::new().await;
        let words = "  Tidy up,\r\n\tbut NOT the drafts — ça va? ";
        world.principal.submit(IntentRecord::new("second", words).unwrap()).await.unwrap();
        let rewritten =
            world.steward.submit(IntentRecord::new("second", "Tidy up.").unwrap()).await;
        assert_eq!(rewritten.unwrap_err().code(), Code::IdTaken);
        let shown =
            serde_json::to_value(world.restarted().await.principal.show("second").await.unwrap());
        assert_eq!(shown.unwrap()["principal_statement"], words);
    });
}

#[test]
fn the_steward_can_do_an_order_itself_through_the_gate() {
    block_on(async {
        let world = World::new().await;
        world.submit(order("work", "steward")).await;
        let attempt = world.steward.begin("work").await.unwrap();
        let done = attempt.act(write("a")).await.unwrap();
        attempt.act(Request::new("publish", "repo")).await.unwrap_err();
        attempt.report(Report::completed().evidence(done.evidence)).await.unwrap();
        let digest = world.steward.close("goal", "Written.", &["publish it"]).await.unwrap();
        assert_eq!(digest.goal_status, GoalStatus::Completed);
        assert_eq!(digest.goals[0].closed.as_ref().unwrap().follow_ups, ["publish it"]);
        assert_eq!(world.ledger.entries(), ["write repo/a"]);
    });
}

#[test]
fn the_steward_cannot_take_a_participants_order() {
    block_on(async {
        let world = World::new().await;
        world.hire("writer", Scripted::new()).await;
        world.submit(order("work", "writer")).await;
        assert_eq!(world.steward.begin("work").await.err().unwrap().code(), Code::Forbidden);
    });
}

#[test]
fn routing_goes_by_capability_health_cost_and_independence() {
    block_on(async {
        let world = World::new().await;
        for (id, health, cost, group) in [
            ("down", Health::Unavailable, CostClass::Low, "a"),
            ("shaky", Health::Degraded, CostClass::Low, "a"),
            ("dear", Health::Available, CostClass::High, "b"),
            ("fair", Health::Available, CostClass::Medium, "a"),
        ] {
            let (cost_class, independence_group) = (Some(cost), Some(group.to_owned()));
            let card = ParticipantCard {
                health,
                cost_class,
                independence_group,
                ..card(id).can(["research"])
            };
            world.host.add_participant(card, Scripted::new()).await.unwrap();
        }
        world.hire("unable", Scripted::new()).await;
        let open = |id: &str, need| WorkOrder { assigned_to: None, ..order(id, "x").needs([need]) };
        let second = WorkOrder {
            independent_of: vec!["first".parse().unwrap()],
            ..open("second", "research")
        };
        world.submit(Plan::new().order(second).order(open("first", "research"))).await;
        assert_eq!(
            world.steward.submit(open("third", "juggling")).await.unwrap_err().code(),
            Code::NoRoute
        );

        let digest = world.run().await;
        assert_eq!(work(&digest, "first").assigned_to, "fair");
        assert_eq!(work(&digest, "second").assigned_to, "dear");
        let reason = work(&digest, "first").routing.as_deref().unwrap();
        assert_eq!(reason, "best of 3 with research: health available, cost medium");
    });
}

#[test]
fn a_plan_with_a_cycle_or_any_other_fault_records_nothing() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new()).await;
        let before = world.log().await;
        let fine = || Plan::new().order_under(order("fine", "w"), folder("auth", "a"));
        for (plan, code) in [
            (
                fine()
                    .order(order("a", "w").after("b").unwrap())
                    .order(order("b", "w").after("a").unwrap()),
                Code::Cycle,
            ),
            (fine().order(order("a", "w").after("a").unwrap()), Code::Cycle),
            (fine().order(order("a", "w").after("nothing").unwrap()), Code::NotFound),
            (fine().order(order("a", "nobody")), Code::NotFound),
            (
                fine().order(WorkOrder { success_criteria: vec![], ..order("a", "w") }),
                Code::Invalid,
            ),
            (fine().order(order("act-7", "w")), Code::IdTaken),
            (fine().order(order("repo", "w")), Code::IdTaken),
            (
                fine().order_under(order("a", "w"), grant("g").allow(["read"]).scope(["*.md"])),
                Code::Invalid,
            ),
        ] {
            assert_eq!(world.steward.submit(plan).await.unwrap_err().code(), code);
            assert_eq!(world.log().await, before);
        }
        world.submit(fine()).await;
        assert_eq!(world.run().await.completed.len(), 1);
    });
}

#[test]
fn the_same_plan_again_changes_nothing() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new().act(write("a/x"))).await;
        let plan =
            Plan::new().goal(goal("goal")).order_under(order("work", "w"), folder("auth", "a"));
        world.submit(plan.clone()).await;
        world.run().await;
        let before = world.log().await;
        world.submit(plan).await;
        world.run().await;
        assert_eq!(world.log().await, before);
    });
}

#[test]
fn a_participant_sees_only_the_results_that_it_depends_on() {
    block_on(async {
        let world = World::new().await;
        let last = Scripted::new();
        world.hire("source", Scripted::new().report(Report::completed().claim("needed"))).await;
        world.hire("other", Scripted::new().report(Report::completed().claim("private"))).await;
        world.hire("last", last.clone()).await;
        let plan = Plan::new().order(order("c", "last").after("a").unwrap());
        world.submit(plan.order(order("b", "other")).order(order("a", "source"))).await;
        world.run().await;
        let told = serde_json::to_string(&last.assignments()).unwrap();
        assert!(
            told.contains("needed") && !told.contains("private") && !told.contains("Please"),
            "{told}"
        );
    });
}

#[test]
fn a_suborder_cannot_be_used_to_read_a_strangers_result() {
    block_on(async {
        let world = World::new().await;
        world.hire("other", Scripted::new()).await;
        let spy = |attempt: Attempt| async move {
            let refused =
                attempt.delegate(order("peek", "other").after("private")?).await.unwrap_err();
            let waited = attempt.wait("private").await.unwrap_err();
            Ok::<_, Failure>(Report::completed().claim(format!(
                "{:?} {:?}",
                refused.code(),
                waited.code()
            )))
        };
        world.hire("spy", spy).await;
        world.submit(order("private", "other")).await;
        world.submit((order("work", "spy"), grant("auth").allow(["read"]).depth(1))).await;
        assert_eq!(work(&world.run().await, "work").results[0].claims, ["NotFound Forbidden"]);
    });
}

#[test]
fn no_more_orders_run_at_once_than_the_bound() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.max_parallel = 2;
        let world = World::under(relationship).await;
        world.hire("w", Scripted::new().hang()).await;
        for id in ["a", "b", "c"] {
            world.submit((order(id, "w"), folder(&format!("auth-{id}"), id))).await;
        }
        assert_eq!(world.at_work().await, ["a", "b"]);
        world.steward.cancel("a", "enough").await.unwrap();
        assert_eq!(world.at_work().await, ["b", "c"]);
    });
}

#[test]
fn orders_that_can_change_the_same_paths_do_not_run_at_once() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new().hang()).await;
        for (id, path) in [
            ("app", "app"),
            ("inside", "app/src"),
            ("beside", "app2"),
            ("case", "APP"),
            ("rs", "d/*.rs"),
            ("md", "d/*.md"),
        ] {
            world.submit((order(id, "w"), folder(&format!("auth-{id}"), path))).await;
        }
        world.submit((order("reader", "w"), grant("auth-reader").allow(["read"]))).await;
        assert_eq!(world.at_work().await, ["app", "beside", "rs", "md", "reader"]);
        world.steward.cancel("app", "enough").await.unwrap();
        assert_eq!(world.at_work().await, ["inside", "beside", "rs", "md", "reader"]);
    });
}

#[test]
fn a_suborder_runs_beside_its_parent_on_the_same_paths() {
    block_on(async {
        let world = World::new().await;
        world.hire("lead", Scripted::new().delegate(order("child", "w")).hang()).await;
        world.hire("w", Scripted::new().hang()).await;
        world.submit((order("top", "lead"), folder("auth", "a").depth(1))).await;
        assert_eq!(world.at_work().await, ["top", "child"]);
    });
}

#[test]
fn an_approved_order_waits_for_the_paths_that_it_gave_up() {
    block_on(async {
        let world = World::new().await;
        world.hire("buyer", Scripted::new().act(buy("book"))).await;
        world.hire("w", Scripted::new().hang()).await;
        world
            .submit(
                Plan::new()
                    .order(order("first", "buyer"))
                    .order(order("second", "w"))
                    .order(order("third", "w")),
            )
            .await;
        assert_eq!(world.at_work().await, ["second"]);
        world.principal.approve(world.only_pending().await).await.unwrap();
        world.at_work().await;
        assert!(world.ledger.entries().is_empty());
        world.steward.cancel("second", "enough").await.unwrap();
        assert_eq!(world.at_work().await, ["third"]);
        assert_eq!(world.ledger.entries(), ["purchase shop/book"]);
    });
}

#[test]
fn orders_can_be_added_while_a_goal_runs() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new()).await;
        let steer = async {
            world.submit(order("first", "w")).await;
            world.steward.wait("first").await.unwrap();
            world.submit(order("second", "w").after("first").unwrap()).await;
            world.steward.wait("second").await.unwrap().status
        };
        assert_eq!(world.host.run_until(steer).await.unwrap(), OrderStatus::Completed);
    });
}

#[test]
fn a_long_chain_is_cancelled_when_its_first_order_fails() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new().fail_attempts(usize::MAX)).await;
        let next = |n: usize| order(&format!("w{n}"), "w").after(format!("w{}", n - 1)).unwrap();
        world
            .submit(
                (1..5_000).rev().map(next).fold(Plan::new(), Plan::order).order(order("w0", "w")),
            )
            .await;
        let digest = world.host.run().await.unwrap();
        assert_eq!((digest.goal_status, digest.incomplete.len()), (GoalStatus::Failed, 5_000));
    });
}

fn question(id: &str, reason: EscalationReason) -> EscalationRequest {
    let options = vec!["fast".to_owned(), "cheap".to_owned()];
    let (recommended_default, deadline) =
        (Some("cheap".to_owned()), "2030-01-01T00:01:00Z".parse().ok());
    EscalationRequest {
        options,
        recommended_default,
        deadline,
        ..EscalationRequest::new(id, "goal", reason).unwrap()
    }
}

#[test]
fn a_recommended_default_never_applies_itself() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        let asker = |attempt: Attempt| async move {
            let answer =
                attempt.escalate(question("esc", EscalationReason::ValueChoiceRequired)).await?;
            Ok::<_, Failure>(Report::completed().claim(&*answer))
        };
        world.hire("asker", asker).await;
        world.submit(order("work", "asker")).await;
        world.run().await;
        clock.advance(std::time::Duration::from_secs(30 * 86_400));
        assert_eq!(world.run().await.goal_status, GoalStatus::Blocked);

        assert_eq!(
            world.principal.answer("esc", "neither").await.unwrap_err().code(),
            Code::Invalid
        );
        world.principal.answer("esc", "FAST").await.unwrap();
        assert_eq!(work(&world.run().await, "work").results[0].claims, ["fast"]);
    });
}

#[test]
fn escalations_interrupt_as_the_relationship_asks() {
    use InterruptPolicy::{Always, MaterialOnly, OnRequest};
    for (policy, expected) in
        [(Always, [true, true]), (MaterialOnly, [false, true]), (OnRequest, [false, false])]
    {
        block_on(async {
            let mut relationship = relationship();
            relationship.interaction_preferences.interrupt_policy = policy;
            let world = World::under(relationship).await;
            world.steward.escalate(question("minor", EscalationReason::Information)).await.unwrap();
            world
                .steward
                .escalate(question("major", EscalationReason::ValueChoiceRequired))
                .await
                .unwrap();
            let pending = world.principal.pending().await.unwrap();
            assert_eq!(pending.iter().map(|it| it.interrupts).collect::<Vec<_>>(), expected);
            if policy == MaterialOnly {
                assert_eq!(world.principal.interruptions().next().await.unwrap().id, "major");
            }
        });
    }
}

#[test]
fn an_unanswered_question_becomes_a_follow_up() {
    block_on(async {
        let world = World::new().await;
        world
            .steward
            .escalate(question("esc", EscalationReason::ValueChoiceRequired))
            .await
            .unwrap();
        let digest = world.steward.close("goal", "All done!", &[]).await.unwrap();
        let closed = digest.goals[0].closed.as_ref().unwrap();
        assert_eq!(closed.follow_ups, ["unanswered: value choice required [fast | cheap]"]);
        assert_eq!(closed.status, GoalStatus::Cancelled);
    });
}

#[test]
fn only_the_principal_turns_an_inference_into_a_statement() {
    block_on(async {
        let world = World::new().await;
        let as_kind = |kind| Knowledge::new("k", kind, "Prefers short answers.").unwrap();
        let refused = world.steward.remember(as_kind(KnowledgeKind::Statement)).await;
        assert_eq!(refused.unwrap_err().code(), Code::Forbidden);
        world.steward.remember(as_kind(KnowledgeKind::Inference)).await.unwrap();
        world.principal.confirm("k").await.unwrap();
        world.steward.remember(as_kind(KnowledgeKind::Preference)).await.unwrap_err();
        world.steward.forget("k").await.unwrap_err();
        assert_eq!(world.steward.knowledge().await.unwrap()[0].kind, KnowledgeKind::Statement);
    });
}

#[test]
fn the_digest_reads_as_the_protocols() {
    block_on(async {
        let world = World::new().await;
        world.hire("buyer", Scripted::new().act(buy("book"))).await;
        world.submit(order("work", "buyer")).await;
        let json = serde_json::to_value(world.run().await).unwrap();
        let digest: StewardDigest = serde_json::from_value(json).unwrap();
        assert_eq!((digest.blocked.len(), digest.decisions_needed.len()), (1, 1));
    });
}

#[test]
fn a_restriction_by_a_path_on_the_disk_is_refused_whichever_comes_first() {
    use steward_core::artifacts::{ResourceCard, Rule};
    block_on(async {
        let world = World::new().await;
        let card = |id, path: &str| ResourceCard {
            path: Some(path.into()),
            ..ResourceCard::new(id, "directory").unwrap()
        };
        let hiding = |path| Rule::forbid(["*"]).on([path]);
        let policy = |path| relationship().rule(hiding(path));
        let (principal, keys) = (&world.principal, "/srv/app/keys");
        principal.register(card("app", "/srv/app")).await.unwrap();
        principal.establish(policy("/srv/lib/keys")).await.unwrap();
        for (refused, meant) in [
            (principal.establish(policy(keys)).await, "app/keys"),
            (
                principal.submit((order("w", "steward"), grant("g").rule(hiding(keys)))).await,
                "app/keys",
            ),
            (principal.register(card("lib", "/srv/lib")).await, "lib/keys"),
        ] {
            assert!(refused.unwrap_err().to_string().ends_with(&format!("means {meant:?}")));
        }
    });
}
