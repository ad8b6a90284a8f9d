//! An outward effect happens twice only if somebody says so.

use steward_core::artifacts::{RiskLevel, WorkOrder};
use steward_core::{InDoubt, Reconciled};

use super::*;

async fn rewords(attempt: Attempt) -> Ended {
    let done = attempt.act(refund(&format!("wording {}", attempt.assignment().attempt))).await?;
    hang_at_first(&attempt).await;
    Ok(Report::completed().claim(done.output["id"].to_string()).evidence(done.evidence))
}

async fn refunds(attempt: Attempt) -> Ended {
    let done = attempt.act(refund("broken")).await?;
    Ok(Report::completed().claim(format!("{:?}", done.from_record)).evidence(done.evidence))
}

async fn waits(attempt: &Attempt, request: Request) -> bool {
    matches!(attempt.gate().check(request).await.unwrap(), Passage::Pending(_))
}

#[test]
fn a_result_that_is_sent_back_for_its_tone_is_paid_once() {
    async fn picky(attempt: Attempt) -> Ended {
        let first = attempt.assignment().verifies.as_ref().unwrap().claims == ["None"];
        let finding = if first { Finding::NotMet } else { Finding::Met };
        Ok(Report::completed().check("it is done", finding, "the tone"))
    }
    block_on(async {
        let desk =
            Desk::new().await.employ(card("w"), refunds).await.employ(card("v"), picky).await;
        desk.submit(order("work", "w").verified_by("v").unwrap()).await;
        let digest = desk.finish().await;
        assert_eq!(
            (claims(&digest, "work"), desk.outside.payments()),
            (vec!["Some(Repeated)".into()], 1)
        );
    });
}

#[test]
fn a_report_that_cites_the_wrong_id_is_paid_once() {
    async fn miscites(attempt: Attempt) -> Ended {
        let done = attempt.act(refund("broken")).await?;
        Ok(Report::completed().evidence(done.output["id"].as_str().unwrap()))
    }
    block_on(async {
        let desk = Desk::new().await.start(miscites).await;
        assert_eq!(
            (work(&desk.run().await, "work").results.len(), desk.outside.payments()),
            (3, 1)
        );
    });
}

#[test]
fn the_same_effect_in_other_words_is_shown_beside_the_first() {
    for (answer, payments, id) in [("same", 1, "\"re_1\""), ("new", 2, "\"re_2\"")] {
        block_on(async {
            let desk =
                Desk::new().await.start_as(Some(Resume::Continue), rewords).await.crash().await;
            let asked = desk.run().await.decisions_needed.remove(0);
            let Matter::PossibleRepeat { request, earlier, .. } = &asked.matter else {
                panic!("{asked}")
            };
            let reasons = [&earlier.request.params["reason"], &request.params["reason"]];
            assert_eq!(
                (reasons, desk.outside.payments()),
                ([&json!("wording 1"), &json!("wording 2")], 1)
            );
            assert_eq!(
                desk.principal.answer(&asked.id, "yes").await.unwrap_err().code(),
                Code::Invalid
            );
            desk.answer(answer).await;
            assert_eq!(
                (claims(&desk.finish().await, "work"), desk.outside.payments()),
                (vec![id.into()], payments)
            );
        });
    }
}

/// Delegates once, under the id and in the words that each attempt comes up with.
fn lead(id: fn(u32) -> String) -> impl Participant {
    move |attempt: Attempt| async move {
        let number = attempt.assignment().attempt;
        let (id, task) = (id(number), format!("Refund, take {number}."));
        let auth = grant(&format!("auth-{number}")).allow(["refund"]);
        attempt.delegate((WorkOrder { task, ..order(&id, "payer") }, auth)).await?;
        let ended = attempt.wait(&id).await?;
        hang_at_first(&attempt).await;
        let cited = &ended.result.ok_or("no result")?.evidence_refs;
        Ended::Ok(cited.iter().fold(Report::completed(), Report::evidence))
    }
}

async fn led_by(lead: impl Participant, payer: impl Participant) -> Desk {
    let desk =
        Desk::new().await.employ(card("lead"), lead).await.employ(card("payer"), payer).await;
    desk.submit((order("work", "lead"), grant("auth").allow(["refund"]).depth(1))).await;
    desk
}

#[test]
fn delegating_again_after_a_crash_pays_once_under_a_new_id_or_the_same() {
    for id in [(|n| format!("sub-{n}")) as fn(u32) -> String, |_| "sub".into()] {
        block_on(async {
            let desk = led_by(lead(id), refunds).await.crash().await;
            let digest = desk.finish().await;
            assert_eq!(desk.outside.payments(), 1);
            assert_eq!(work(&digest, "work").results[0].evidence[0].action, "refund shop");
        });
    }
}

#[test]
fn an_id_that_is_used_again_for_another_task_has_that_task_done() {
    async fn plans_again(attempt: Attempt) -> Ended {
        let task = if attempt.assignment().attempt == 1 { "first" } else { "second" };
        attempt.delegate(WorkOrder { task: task.into(), ..order("sub", "payer") }).await?;
        attempt.wait("sub").await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed())
    }
    async fn pays_for_its_task(attempt: Attempt) -> Ended {
        let task = &attempt.order().task;
        attempt.act(refund(task).key(task)).await?;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = led_by(plans_again, pays_for_its_task).await.crash().await;
        desk.finish().await;
        let paid = desk.outside.things().paid.clone();
        assert_eq!(Vec::from_iter(paid.iter().map(|it| &it["reason"])), ["first", "second"]);
    });
}

#[test]
fn a_lead_that_rewords_after_every_restart_comes_to_an_end() {
    async fn leads(attempt: Attempt) -> Ended {
        let task = format!("Refund, take {}.", attempt.assignment().attempt);
        attempt
            .delegate(WorkOrder { task, ..order("sub", "payer").risk(RiskLevel::Medium) })
            .await?;
        attempt.wait("sub").await?;
        Ok(Report::completed())
    }
    block_on(async {
        let mut desk = led_by(leads, refunds).await;
        for _ in 0..5 {
            let waiting = desk.run().await.decisions_needed;
            desk = desk.restart().await;
            for it in waiting {
                match it.matter {
                    Matter::Escalation { .. } => desk.principal.answer(&it.id, "same").await,
                    _ => desk.principal.approve(&it.id).await,
                }
                .unwrap();
            }
        }
        desk.finish().await;
        assert_eq!(desk.outside.payments(), 1);
    });
}

#[test]
fn an_outcome_that_may_not_have_arrived_is_guarded_as_after_a_break() {
    block_on(async {
        let desk = Desk::new().await;
        let attempt = client(&desk, "work").await;
        let first = attempt.act(refund("broken")).await.unwrap();
        attempt.doubt_delivery(&first).await.unwrap();
        let reworded = attempt.gate().check(refund("damaged")).await.unwrap();
        assert!(matches!(reworded, Passage::Pending(_)), "{reworded:?}");
        let again = attempt.act(refund("broken")).await.unwrap();
        assert_eq!((again.evidence, desk.outside.payments()), (first.evidence, 1));
    });
}

#[test]
fn a_suborder_that_takes_the_place_of_a_failed_one_does_not_pay_again() {
    async fn tries_another(attempt: Attempt) -> Ended {
        for id in ["one", "two"] {
            attempt.delegate(order(id, "payer")).await?;
            attempt.wait(id).await?;
        }
        Ok(Report::completed())
    }
    async fn pays_and_fails(attempt: Attempt) -> Ended {
        attempt.act(refund(attempt.order().work_order_id.as_str())).await?;
        Ok(Report::new(steward_core::artifacts::ResultStatus::Failed))
    }
    block_on(async {
        let desk = led_by(tries_another, pays_and_fails).await;
        assert!(matches!(
            desk.run().await.decisions_needed[0].matter,
            Matter::PossibleRepeat { .. }
        ));
        assert_eq!(desk.outside.payments(), 1);
    });
}

#[test]
fn new_words_after_a_send_back_reopen_a_suborder() {
    async fn restates(attempt: Attempt) -> Ended {
        let task = format!("Revision {}.", attempt.assignment().revision);
        attempt.delegate(WorkOrder { task, ..order("sub", "payer") }).await?;
        Ok(Report::completed().claim(attempt.wait("sub").await?.result.unwrap().claims.join("")))
    }
    async fn echoes(attempt: Attempt) -> Ended {
        attempt.act(refund("broken")).await?;
        Ok(Report::completed().claim(&attempt.order().task))
    }
    block_on(async {
        let desk = Desk::new()
            .await
            .employ(card("lead"), restates)
            .await
            .employ(card("payer"), echoes)
            .await;
        let auth = grant("auth").allow(["refund"]).depth(1);
        desk.submit((order("work", "lead").risk(RiskLevel::Medium), auth)).await;
        desk.run().await;
        desk.principal.reject(desk.only_pending().await, "not so").await.unwrap();
        assert_eq!(
            (claims(&desk.run().await, "work"), desk.outside.payments()),
            (vec!["Revision 1.".into()], 1)
        );
    });
}

#[test]
fn a_mail_merge_goes_on_by_itself_also_through_suborders() {
    async fn merges(attempt: Attempt) -> Ended {
        for n in 0..6 {
            attempt.act(refund(&n.to_string())).await?;
            attempt.delegate(order(&format!("sub-{n}"), "payer")).await?;
            attempt.wait(format!("sub-{n}")).await?;
            if n == 2 {
                hang_at_first(&attempt).await;
            }
        }
        Ok(Report::completed())
    }
    block_on(async {
        let desk = led_by(merges, refunds).await;
        while desk.outside.payments() < 6 {
            desk.at_work().await;
        }
        let desk = desk.crash().await;
        desk.finish().await;
        assert_eq!(desk.outside.payments(), 12);
    });
}

#[test]
fn an_effect_answers_one_request_and_a_second_needs_the_principal() {
    block_on(async {
        let desk = Desk::new().await;
        client(&desk, "work").await.act(refund("broken")).await.unwrap();
        let attempt = desk.host.begin("work").await.unwrap();
        assert!(waits(&attempt, refund("broken").again()).await);
        desk.answer("new").await;
        assert_eq!(attempt.act(refund("broken").again()).await.unwrap().from_record, None);
        assert!(attempt.act(refund("broken")).await.unwrap().from_record.is_some());
        assert!(waits(&attempt, refund("broken")).await);
        assert_eq!(desk.outside.payments(), 2);
        assert!(desk.principal.digest().await.unwrap().material_risks[0].contains("done again"));
    });
}

#[test]
fn the_principal_can_say_that_all_of_an_orders_requests_are_new_until_its_next_break() {
    block_on(async {
        let desk = Desk::new().await;
        client(&desk, "work").await.act(refund("a")).await.unwrap();
        let attempt = desk.host.begin("work").await.unwrap();
        assert!(waits(&attempt, refund("b")).await);
        desk.answer("all-new").await;
        for reason in ["b", "c", "a", "d"] {
            attempt.act(refund(reason)).await.unwrap();
        }
        assert_eq!(desk.outside.payments(), 4);
        drop(attempt);
        assert!(waits(&desk.host.begin("work").await.unwrap(), refund("e")).await);
        steward_core::verify(&desk.store, None).await.unwrap();
    });
}

#[test]
fn the_same_outward_command_asks_and_never_gets_a_recorded_outcome_unasked() {
    block_on(async {
        let (desk, push) =
            (Desk::new().await, || Request::new("exec", "shop").param("program", "push"));
        client(&desk, "work").await.act(push().call_id("1")).await.unwrap();
        assert!(waits(&desk.host.begin("work").await.unwrap(), push().call_id("1")).await);
    });
}

#[test]
fn a_frameworks_id_recognises_a_retry_and_a_new_one_is_no_key() {
    block_on(async {
        let desk = Desk::new().await;
        let attempt = client(&desk, "work").await;
        for _ in 0..2 {
            attempt.act(refund("broken").call_id("call-1")).await.unwrap();
        }
        drop(attempt);
        assert!(
            waits(&desk.host.begin("work").await.unwrap(), refund("torn").call_id("call-2")).await
        );
        assert_eq!(desk.outside.payments(), 1);
    });
}

#[test]
fn an_action_is_not_called_not_done_while_its_worker_lives() {
    block_on(async {
        let desk = Desk::new().await;
        let attempt = client(&desk, "work").await;
        let Passage::Permit(permit) = attempt.gate().pass(refund("broken")).await.unwrap() else {
            panic!()
        };
        let other = desk.beside().await;
        other.principal.interrupt("work").await.unwrap();
        let asked = other.run().await.decisions_needed.remove(0);
        assert!(asked.summary.contains("may still be running"));
        assert_eq!(
            other.principal.answer(&asked.id, "not-done").await.unwrap_err().code(),
            Code::NotReady
        );
        drop((permit, attempt, desk));
        other.host.notice_crashes().await.unwrap();
        other.principal.answer(&asked.id, "not-done").await.unwrap();
    });
}

#[test]
fn an_effect_that_has_answered_a_request_still_guards_against_other_words() {
    for word in ["nothing", "reject", "same"] {
        block_on(async {
            let desk = Desk::new().await;
            client(&desk, "work").await.act(refund("broken")).await.unwrap();
            let second = desk.host.begin("work").await.unwrap();
            assert!(waits(&second, refund("torn")).await);
            match word {
                "reject" => desk.principal.reject(desk.only_pending().await, "").await.unwrap(),
                "same" => desk.answer("same").await,
                _ => {}
            }
            let answered = second.act(refund(if word == "same" { "torn" } else { "broken" })).await;
            assert!(answered.unwrap().from_record.is_some());
            let again = second.gate().check(refund("torn")).await.unwrap();
            assert!(!matches!(again, Passage::Permit(_)), "{word}");
            assert!(waits(&second, refund("bent")).await, "{word}");
            assert_eq!(desk.outside.payments(), 1);
        });
    }
}

#[test]
fn an_outward_command_that_keeps_failing_is_asked_about_and_no_edit_is_doubled() {
    async fn pushes(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", "x").await?;
        let mut push = Request::new("exec", "shop").param("program", "push");
        push.key = (attempt.order().task == "keyed").then(|| "k".to_owned());
        let pushed = attempt.act(push).await?.output["success"] == true;
        if pushed { Ok(Report::completed()) } else { Err("the push failed".into()) }
    }
    for task in ["keyed", "plain"] {
        block_on(async {
            let desk = Desk::new().await.employ(card("w"), pushes).await;
            desk.submit(WorkOrder { task: task.into(), ..order("work", "w") }).await;
            desk.run().await;
            assert_eq!(desk.outside.things().runs, 1);
            desk.outside.put("app", "good");
            // The first answer is void, since a file has changed after the question was asked.
            desk.answer("new").await;
            assert!(
                desk.run().await.decisions_needed[0].summary.contains("failed with exit code 1")
            );
            desk.answer("new").await;
            desk.finish().await;
            let runs = desk.outside.things().runs;
            assert_eq!((&*desk.outside.file("ledger"), runs), ("x", 2));
            desk.restart().await.finish().await;
        });
    }
}

#[test]
fn what_a_runner_finds_too_late_does_not_overrule_a_known_outcome() {
    /// The Principal decides while it is still looking.
    struct Slow(steward_core::Principal);

    #[async_trait]
    impl Runner for Slow {
        async fn run(&self, _: &Permit) -> Result<Value, ActError> {
            Err(ActError::Unknown("it timed out".into()))
        }

        async fn reconcile(&self, _: &InDoubt) -> Reconciled {
            let doubt = self.0.pending().await.unwrap().remove(0).id;
            self.0.answer(doubt, "not-done").await.unwrap();
            Reconciled::Done(Value::Null)
        }
    }
    block_on(async {
        let desk = Desk::new().await;
        desk.host.attach_runner("shop".parse().unwrap(), Slow(desk.host.principal()));
        client(&desk, "work").await.act(refund("broken")).await.unwrap_err();
        desk.run().await;
        let notes = work(&desk.principal.digest().await.unwrap(), "work").notes.clone();
        let notes = format!("{notes:?}");
        assert!(
            notes.contains("not to have happened") && !notes.contains("out to have"),
            "{notes}"
        );
    });
}
