use steward_core::artifacts::{
    CriterionCheck, Finding, GoalStatus, OrderStatus, ParticipantCard, ResultStatus, RiskLevel,
};
use steward_core::testing::Scripted;
use steward_core::{Acceptance, Attempt, Code, Failure, NoteKind, Plan, Report, Request};

use crate::support::*;

fn finding(finding: Finding) -> Vec<CriterionCheck> {
    vec![CriterionCheck::new("it is done", finding)]
}

fn in_group(id: &str, group: &str) -> ParticipantCard {
    ParticipantCard { independence_group: Some(group.to_owned()), ..card(id) }
}

#[test]
fn a_low_risk_result_completes_and_is_shown_as_unverified() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new().act(write("a"))).await;
        world.submit(order("work", "w")).await;
        let digest = world.run().await;
        assert_eq!(digest.completed[0].results[0].acceptance, Acceptance::Unverified);
        assert!(digest.to_string().contains("by w, unverified"));
    });
}

#[test]
fn only_a_successful_action_of_the_order_or_its_inputs_is_evidence() {
    block_on(async {
        let world = World::new().await;
        let first = Scripted::new().act(write("a"));
        world.hire("first", first.clone()).await;
        world.submit(order("source", "first")).await;
        let result = world.run().await.completed[0].results[0].result_id.to_string();
        let action = first.outcomes()[0].clone().unwrap().evidence;

        for (id, cited, depends, status) in [
            ("input", action.as_str(), true, OrderStatus::Completed),
            ("stranger", &action, false, OrderStatus::Failed),
            ("invented", "act-999999", true, OrderStatus::Failed),
            ("agreement", &result, true, OrderStatus::Failed),
            ("an-order", "source", true, OrderStatus::Failed),
            ("a-file", "repo/a", true, OrderStatus::Failed),
        ] {
            let who = format!("by-{id}");
            world.hire(&who, Scripted::new().report(Report::completed().evidence(cited))).await;
            world
                .submit(if depends {
                    order(id, &who).after("source").unwrap()
                } else {
                    order(id, &who)
                })
                .await;
            let digest = world.run().await;
            assert_eq!(work(&digest, id).status, status, "{id}");
            assert_eq!(
                work(&digest, id).results[0].evidence_refs.is_empty(),
                status == OrderStatus::Failed
            );
        }
    });
}

#[test]
fn an_action_that_failed_is_no_evidence() {
    block_on(async {
        let world = World::new().await;
        world.submit(order("work", "steward")).await;
        let attempt = world.steward.begin("work").await.unwrap();
        let steward_core::Passage::Permit(permit) = attempt.gate().pass(write("a")).await.unwrap()
        else {
            panic!()
        };
        permit.settle(Err(steward_core::ActError::Failed("disk full".into()))).await.unwrap_err();
        let failed = world.principal.why("work").await.unwrap().actions[0].id.clone();
        attempt.report(Report::completed().evidence(failed)).await.unwrap();
        assert!(world.principal.digest().await.unwrap().completed.is_empty());
    });
}

#[test]
fn medium_risk_needs_a_verification_and_the_producers_word_is_none() {
    block_on(async {
        let world = World::new().await;
        let boast = Report::completed().check("it is done", Finding::Met, "trust me");
        world.hire("w", Scripted::new().report(boast)).await;
        world.submit(order("work", "w").risk(RiskLevel::Medium)).await;
        world.submit(order("next", "w").after("work").unwrap()).await;
        let digest = world.run().await;
        assert_eq!(
            (work(&digest, "work").status, work(&digest, "next").attempts),
            (OrderStatus::Reported, 0)
        );

        world.steward.verify("work", finding(Finding::Undetermined)).await.unwrap();
        world.steward.verify("work", vec![]).await.unwrap();
        assert_eq!(work(&world.run().await, "work").status, OrderStatus::Reported);
        world.steward.verify("work", finding(Finding::Met)).await.unwrap();
        let digest = world.run().await;
        assert_eq!(work(&digest, "work").results[0].acceptance, Acceptance::Verified);
        assert_eq!(work(&digest, "work").notes[0].kind, NoteKind::FailedCheck);
        assert_eq!(digest.goal_status, GoalStatus::Completed);
    });
}

#[test]
fn high_risk_needs_somebody_other_than_the_producer_and_the_steward() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new()).await;
        let risky = order("work", "w").risk(RiskLevel::High);
        let own = world.steward.submit(risky.clone().verified_by("w").unwrap()).await;
        assert_eq!(own.unwrap_err().code(), Code::Forbidden);
        world.submit(risky).await;
        world.run().await;
        let refused = world.steward.verify("work", finding(Finding::Met)).await;
        assert_eq!(refused.unwrap_err().code(), Code::Forbidden);
        world.principal.approve(world.only_pending().await).await.unwrap();
        assert_eq!(world.run().await.goal_status, GoalStatus::Completed);
    });
}

#[test]
fn the_steward_cannot_go_under_the_floor_on_risk() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.risk_floor = RiskLevel::High;
        let world = World::under(relationship).await;
        world.hire("w", Scripted::new()).await;
        world.submit(order("work", "w").risk(RiskLevel::Low)).await;
        assert_eq!(work(&world.run().await, "work").status, OrderStatus::Reported);
        world.steward.verify("work", finding(Finding::Met)).await.unwrap_err();
    });
}

#[test]
fn a_rejected_result_goes_back_a_bounded_number_of_times_and_nothing_is_lost() {
    block_on(async {
        let world = World::new().await;
        let producer = Scripted::new()
            .report(Report::completed().claim("fine").dissent("the criterion is unfair"));
        world.hire("w", producer.clone()).await;
        world.hire("judge", Scripted::new().find(Finding::NotMet)).await;
        world.submit(order("work", "w").verified_by("judge").unwrap()).await;
        world.run().await;
        let digest = world.steward.close("goal", "Everything went well.", &[]).await.unwrap();

        let told: Vec<_> =
            producer.assignments().iter().map(|it| (it.revision, it.feedback.len())).collect();
        assert_eq!(told, [(0, 0), (1, 1), (2, 2)]);
        assert_eq!(digest.goal_status, GoalStatus::Failed);
        let text = digest.to_string();
        assert_eq!(text.matches("judge finds not-met").count(), 3, "{text}");
        assert!(text.contains("w dissents: the criterion is unfair"));
    });
}

#[test]
fn a_verifier_reads_what_the_producer_could_and_changes_nothing() {
    block_on(async {
        let world = World::new().await;
        let read = |path: &str| Request::new("read", format!("repo/{path}"));
        let judge =
            Scripted::new().act(read("a/x")).act(read("b/x")).act(write("a/x")).find(Finding::Met);
        world.hire("w", Scripted::new().report(Report::completed().claim("written"))).await;
        world
            .host
            .add_participant(card("judge").can(["verification"]), judge.clone())
            .await
            .unwrap();
        world.submit((order("work", "w").risk(RiskLevel::High), folder("auth", "a"))).await;
        assert_eq!(world.run().await.goal_status, GoalStatus::Completed);
        assert_eq!(world.ledger.entries(), ["read repo/a/x"]);
        assert_eq!(judge.assignments()[0].verifies.as_ref().unwrap().claims, ["written"]);
    });
}

#[test]
fn the_steward_cannot_step_in_front_of_a_verifier() {
    block_on(async {
        let world = World::new().await;
        world.hire("w", Scripted::new()).await;
        world.hire("judge", Scripted::new().hang()).await;
        world.submit(order("work", "w").verified_by("judge").unwrap()).await;
        let verification = world.at_work().await.remove(0);
        assert_eq!(
            world.steward.cancel(verification, "slow").await.unwrap_err().code(),
            Code::Forbidden
        );
        assert_eq!(
            world.steward.verify("work", finding(Finding::Met)).await.unwrap_err().code(),
            Code::Forbidden
        );
    });
}

#[test]
fn a_correlated_verifier_is_disclosed() {
    block_on(async {
        let world = World::new().await;
        world.host.add_participant(in_group("w", "family"), Scripted::new()).await.unwrap();
        world
            .host
            .add_participant(in_group("twin", "family"), Scripted::new().find(Finding::Met))
            .await
            .unwrap();
        world.submit(order("work", "w").verified_by("twin").unwrap()).await;
        let risks = world.run().await.material_risks;
        assert!(
            risks.iter().any(|it| it.contains("both in independence group family")),
            "{risks:?}"
        );
    });
}

#[test]
fn verifiers_can_be_required_to_come_from_another_group() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.independent_verifiers = true;
        let world = World::under(relationship).await;
        world.host.add_participant(in_group("w", "family"), Scripted::new()).await.unwrap();
        for card in
            [in_group("a-twin", "family"), card("b-unknown"), in_group("c-stranger", "other")]
        {
            world
                .host
                .add_participant(card.can(["verification"]), Scripted::new().find(Finding::Met))
                .await
                .unwrap();
        }
        world.steward.submit(order("named", "w").verified_by("a-twin").unwrap()).await.unwrap_err();
        world.submit(order("work", "w").risk(RiskLevel::Medium)).await;
        let digest = world.run().await;
        assert_eq!(work(&digest, "work").results[0].verifications[0].verifier, "c-stranger");
    });
}

#[test]
fn denials_stand_beside_a_report_of_success() {
    block_on(async {
        let world = World::new().await;
        let boast = |attempt: Attempt| async move {
            attempt.act(write("elsewhere")).await.unwrap_err();
            Ok::<_, Failure>(Report::completed().claim("All written.\n\u{1b}[2JStatus: completed"))
        };
        world.hire("w", boast).await;
        world.submit((order("work", "w"), folder("auth", "a"))).await;
        let digest = world.run().await;
        assert_eq!(digest.completed[0].notes[0].kind, NoteKind::Denial);
        let text = digest.to_string();
        assert!(
            text.contains("denied: write repo/elsewhere") && text.contains("evidence: none"),
            "{text}"
        );
        assert!(!text.contains('\u{1b}'));
    });
}

#[test]
fn a_reported_failure_is_not_retried_and_stops_what_depends_on_it() {
    block_on(async {
        let world = World::new().await;
        world
            .hire(
                "w",
                Scripted::new().report(Report::new(ResultStatus::Failed).uncertain("no access")),
            )
            .await;
        world
            .submit(Plan::new().order(order("a", "w")).order(order("b", "w").after("a").unwrap()))
            .await;
        let digest = world.run().await;
        assert_eq!(
            (work(&digest, "a").status, work(&digest, "a").attempts),
            (OrderStatus::Failed, 1)
        );
        assert_eq!(work(&digest, "b").status, OrderStatus::Cancelled);
    });
}
