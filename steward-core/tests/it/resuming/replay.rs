//! An attempt is in the past or in the present, never in a mix.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::join;
use steward_core::artifacts::{RiskLevel, WorkOrder};
use steward_core::conversation::{Decision, Handoff, Scope};

use super::*;

async fn appends_then_deletes(attempt: Attempt) -> Ended {
    append(&attempt, "ledger", "x").await?;
    attempt.act(delete_draft()).await?;
    Ok(Report::completed())
}

#[test]
fn a_line_that_was_appended_before_an_approval_is_there_once() {
    block_on(async {
        let desk = Desk::new().await.start(appends_then_deletes).await.approve_between_runs().await;
        let digest = desk.finish().await;
        assert_eq!((&*desk.outside.file("ledger"), digest.spending["calls"].spent), ("x", 3));
    });
}

#[test]
fn a_write_that_a_crash_left_unknown_is_made_from_the_same_read() {
    block_on(async {
        let desk = Desk::new().await.start(appends_then_deletes).await;
        desk.outside.things().dies = true;
        let desk = desk.crash().await.approve_between_runs().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "x");
    });
}

#[test]
fn a_write_in_doubt_that_somebody_has_written_over_is_put_to_the_principal() {
    block_on(async {
        let desk = Desk::new().await.start(appends_then_deletes).await;
        desk.outside.things().dies = true;
        let desk = desk.crash().await;
        desk.outside.put("ledger", "x, owner");
        assert!(matches!(
            desk.run().await.decisions_needed[0].matter,
            Matter::UnknownOutcome { .. }
        ));
        desk.answer("done").await;
        let desk = desk.approve_between_runs().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "x, owner");
    });
}

#[test]
fn tests_that_passed_before_an_edit_do_not_pass_after_it() {
    async fn breaks_the_app(attempt: Attempt) -> Ended {
        if read(&attempt, "app").await? == "good" {
            attempt.act(tests()).await?;
            put(&attempt, "app", "broken").await?;
        }
        attempt.act(delete_draft()).await?;
        Ok(Report::completed().claim(attempt.act(tests()).await?.output["success"].to_string()))
    }
    for resume in [None, Some(Resume::Replay), Some(Resume::Continue)] {
        block_on(async {
            let desk = Desk::new().await.start_as(resume, breaks_the_app).await;
            desk.outside.put("app", "good");
            let desk = desk.approve_between_runs().await;
            assert_eq!(claims(&desk.finish().await, "work"), ["false"]);
        });
    }
}

#[test]
fn the_same_calls_in_a_sequence_that_matters_are_a_departure() {
    async fn reorders(attempt: Attempt) -> Ended {
        if attempt.assignment().attempt == 1 {
            attempt.act(tests()).await?;
        }
        put(&attempt, "app", "broken").await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed().claim(attempt.act(tests()).await?.output["success"].to_string()))
    }
    block_on(async {
        let desk = Desk::new().await.start(reorders).await;
        desk.outside.put("app", "good");
        let digest = desk.crash().await.finish().await;
        assert_eq!(
            (claims(&digest, "work"), work(&digest, "work").attempts),
            (vec!["false".into()], 3)
        );
    });
}

#[test]
fn parallel_calls_that_arrive_in_another_order_are_no_departure() {
    async fn both(attempt: Attempt) -> Ended {
        let [a, b] = if attempt.assignment().attempt == 1 { ["a", "b"] } else { ["b", "a"] };
        let branch = async |name| {
            append(&attempt, name, "x").await?;
            attempt.act(refund(name)).await
        };
        let (one, other) = join(branch(a), branch(b)).await;
        hang_at_first(&attempt).await;
        Ok(Report::completed().evidence(one?.evidence).evidence(other?.evidence))
    }
    block_on(async {
        let desk = Desk::new().await.start(both).await.crash().await;
        assert_eq!(work(&desk.finish().await, "work").attempts, 2);
        assert_eq!(
            (desk.outside.file("a") + &desk.outside.file("b"), desk.outside.payments()),
            ("xx".into(), 2)
        );
    });
}

#[test]
fn a_branch_that_waited_for_approval_lets_the_other_finish_its_replay() {
    async fn both(attempt: Attempt) -> Ended {
        let slow = async {
            append(&attempt, "a", "x").await?;
            if attempt.is_replaying() {
                settle().await;
            }
            append(&attempt, "a", "y").await
        };
        let (deleted, written) = join(attempt.act(delete_draft()), slow).await;
        Ok(Report::completed().evidence(deleted?.evidence).evidence(written?.evidence))
    }
    block_on(async {
        let desk = Desk::new().await.start(both).await.approve_between_runs().await;
        assert_eq!(
            (work(&desk.finish().await, "work").attempts, &*desk.outside.file("a")),
            (2, "xy")
        );
    });
}

#[test]
fn a_request_that_departs_does_not_happen_and_is_no_failure() {
    async fn wanders(attempt: Attempt) -> Ended {
        let told = attempt.assignment();
        put(&attempt, &told.attempt.to_string(), "x").await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed().claim(format!("{:?} {}", told.resume, told.already_done[0].request)))
    }
    block_on(async {
        let mut policy = policy();
        policy.work_policy.max_attempts = 1;
        let desk = Desk::under(policy).await.start(wanders).await.crash().await;
        assert_eq!(claims(&desk.finish().await, "work"), ["Some(Continue) write repo/1"]);
        assert_eq!(Vec::from_iter(desk.outside.things().files.keys()), ["repo/1", "repo/3"]);
    });
}

#[test]
fn a_report_before_the_end_of_the_record_is_void() {
    async fn gives_up_early(attempt: Attempt) -> Ended {
        let passed = attempt.act(tests()).await?.output["success"].to_string();
        if attempt.assignment().attempt == 1 {
            put(&attempt, "app", "broken").await?;
        }
        hang_at_first(&attempt).await;
        Ok(Report::completed().claim(passed))
    }
    block_on(async {
        let desk = Desk::new().await.start(gives_up_early).await;
        desk.outside.put("app", "good");
        let digest = desk.crash().await.finish().await;
        assert_eq!(
            (claims(&digest, "work"), work(&digest, "work").results.len()),
            (vec!["false".into()], 1)
        );
    });
}

#[test]
fn denials_and_failures_are_replayed_exactly_and_take_nothing() {
    async fn stumbles(attempt: Attempt) -> Ended {
        let denied = attempt.act(Request::new("burn", "shop")).await.unwrap_err();
        let failed = attempt.act(refund("first")).await.unwrap_err();
        let url = read(&attempt, "url").await?;
        append(&attempt, "log", &format!("{denied:?}{failed:?}{url}")).await?;
        attempt.progress("half way").await?;
        attempt.act(delete_draft()).await?;
        Ok(Report::completed().evidence(put(&attempt, "copy", &url).await?.evidence))
    }
    block_on(async {
        let (desk, url) =
            (Desk::new().await.start(stumbles).await, "postgres://app:hunter2@db/app");
        desk.outside.things().outages = 1;
        desk.outside.put("url", url);
        let desk = desk.approve_between_runs().await;
        let digest = desk.finish().await;
        assert_eq!((work(&digest, "work").attempts, work(&digest, "work").notes.len()), (2, 1));
        assert_eq!((&*desk.outside.file("copy"), desk.outside.payments()), (url, 0));
    });
}

#[test]
fn calls_that_failed_at_the_end_are_tried_again_and_earlier_edits_are_not() {
    async fn insists(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", "x").await?;
        attempt.act(refund("broken")).await?;
        let passed = attempt.act(tests()).await?.output["success"] == true;
        if passed { Ok(Report::completed()) } else { Err("the tests fail".into()) }
    }
    block_on(async {
        let mut policy = policy();
        policy.work_policy.max_attempts = 5;
        let desk = Desk::under(policy).await.start(insists).await;
        desk.outside.things().outages = 2;
        assert_eq!(work(&desk.run().await, "work").status, OrderStatus::Failed);
        assert_eq!((&*desk.outside.file("ledger"), desk.outside.payments()), ("x", 1));
        assert_eq!(desk.outside.things().runs, 3);
    });
}

#[test]
fn a_live_call_of_any_kind_that_keeps_failing_doubles_no_edit() {
    async fn stumbles(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", "x").await?;
        match attempt.order().task.as_str() {
            "denial" => drop(attempt.act(Request::new("burn", "shop")).await?),
            "step" => attempt.step("model", async || Err("503".into())).await?,
            _ => drop(attempt.wait("nothing").await?),
        }
        Ok(Report::completed())
    }
    for task in ["denial", "step", "wait"] {
        block_on(async {
            let desk = Desk::new().await.employ(card("w"), stumbles).await;
            desk.submit(WorkOrder { task: task.into(), ..order("work", "w") }).await;
            desk.run().await;
            desk.principal.retry("work").await.unwrap();
            assert_eq!(work(&desk.run().await, "work").status, OrderStatus::Failed);
            assert_eq!(desk.outside.file("ledger"), "x", "{task}");
        });
    }
}

#[test]
fn a_retry_asks_again_what_was_rejected() {
    block_on(async {
        let desk = Desk::new().await.start(appends_then_deletes).await;
        desk.run().await;
        desk.principal.reject(desk.only_pending().await, "not now").await.unwrap();
        assert_eq!(work(&desk.run().await, "work").status, OrderStatus::Failed);
        desk.principal.retry("work").await.unwrap();
        let desk = desk.approve_between_runs().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "x");
    });
}

#[test]
fn failing_twice_on_the_record_alone_ends_replay() {
    block_on(async {
        let desk = Desk::new().await;
        let outside = desk.outside.clone();
        let needs_setting = move |attempt: Attempt| {
            let outside = outside.clone();
            async move {
                let setting = read(&attempt, "setting").await?;
                put(&attempt, "out", &setting).await?;
                outside.put("setting", "mended");
                if setting.is_empty() {
                    Err("no setting".into())
                } else {
                    Ended::Ok(Report::completed())
                }
            }
        };
        let desk = desk.start(needs_setting).await;
        assert_eq!(
            (work(&desk.finish().await, "work").attempts, &*desk.outside.file("out")),
            (3, "mended")
        );
    });
}

#[test]
fn steps_are_taken_and_charged_once_however_many_orders_wait() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    async fn model(attempt: Attempt) -> Ended {
        let ask = async || Ok(format!("wording {}", CALLS.fetch_add(1, Relaxed)));
        let words: String = attempt.step("model", ask).await?;
        attempt.spend("tokens", 10).await?;
        Ok(Report::completed()
            .evidence(attempt.act(buy("book").param("note", words)).await?.evidence))
    }
    block_on(async {
        let desk = Desk::new().await.employ(card("w"), model).await;
        for n in 0..500 {
            desk.submit(order(&format!("work-{n}"), "w")).await;
        }
        let asked = desk.run().await.decisions_needed;
        let desk = desk.restart().await;
        for pending in asked {
            desk.principal.approve(pending.id).await.unwrap();
        }
        let tokens = desk.finish().await.spending["tokens"].spent;
        assert_eq!((CALLS.load(Relaxed), tokens, desk.outside.payments()), (500, 5_000, 500));
    });
}

#[test]
fn spending_that_was_reported_for_a_replayed_call_is_charged_once() {
    async fn pays_for_tests(attempt: Attempt) -> Ended {
        attempt.act(tests()).await?;
        attempt.spend("minutes", 60).await?;
        appends_then_deletes(attempt).await
    }
    block_on(async {
        let desk = Desk::new().await.start(pays_for_tests).await.approve_between_runs().await;
        assert_eq!(desk.finish().await.spending["minutes"].spent, 60);
    });
}

#[test]
fn spending_before_the_first_call_is_charged_again_only_if_the_attempt_departs() {
    for (departs, charged) in [(false, 60), (true, 180)] {
        let spends = move |attempt: Attempt| async move {
            attempt.spend("cost", 60).await?;
            let varies = departs && attempt.assignment().attempt > 1;
            put(&attempt, "file", &varies.to_string()).await?;
            hang_at_first(&attempt).await;
            Ended::Ok(Report::completed())
        };
        block_on(async {
            let desk = Desk::new().await.start(spends).await.crash().await;
            assert_eq!(desk.finish().await.spending["cost"].spent, charged);
        });
    }
}

#[test]
fn approvals_in_a_row_write_the_same_number_of_records_each() {
    async fn buys_on(attempt: Attempt) -> Ended {
        loop {
            append(&attempt, "ledger", "x").await?;
            attempt.act(buy("book")).await?;
        }
    }
    block_on(async {
        let (mut desk, mut sizes) = (Desk::new().await.start(buys_on).await, Vec::new());
        for _ in 0..30 {
            desk = desk.approve_between_runs().await;
            sizes.push(desk.log().await.lines().count());
        }
        assert!(sizes[1..].windows(2).all(|it| it[1] - it[0] == sizes[2] - sizes[1]), "{sizes:?}");
        assert_eq!((desk.outside.file("ledger").len(), desk.outside.payments()), (30, 29));
    });
}

#[test]
fn an_attempt_with_a_checkpoint_continues_from_it() {
    async fn counts(attempt: Attempt) -> Ended {
        let from = attempt.assignment().checkpoint.as_ref().and_then(Value::as_u64).unwrap_or(0);
        for n in from..3 {
            append(&attempt, "ledger", &n.to_string()).await?;
            attempt.checkpoint(&(n + 1)).await?;
            if n == 1 {
                hang_at_first(&attempt).await;
            }
        }
        Ok(Report::completed())
    }
    block_on(async {
        let desk = Desk::new().await.start(counts).await.crash().await;
        assert_eq!(
            (work(&desk.finish().await, "work").attempts, &*desk.outside.file("ledger")),
            (2, "012")
        );
    });
}

async fn sent_back_once() -> Desk {
    async fn appends(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", "x").await?;
        append(&attempt, "ledger", "y").await?;
        attempt.act(tests()).await?;
        Ok(Report::completed())
    }
    let top = ParticipantCard { resume: Some(Resume::Replay), ..card("w") };
    let desk = Desk::new().await.employ(top, appends).await;
    desk.submit(order("work", "w").risk(RiskLevel::Medium)).await;
    desk.run().await;
    desk.principal.reject(desk.only_pending().await, "again").await.unwrap();
    desk
}

#[test]
fn a_program_that_starts_from_the_top_has_its_changes_undone_before_it_starts_afresh() {
    block_on(async {
        let desk = sent_back_once().await.approve_between_runs().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "xy");
    });
}

#[test]
fn an_undo_that_would_lose_an_edit_is_put_to_the_principal() {
    block_on(async {
        let mut desk = sent_back_once().await;
        desk.outside.put("ledger", "xy, owner");
        for _ in 0..2 {
            let asked = desk.run().await.decisions_needed.remove(0);
            assert!(asked.summary.contains("repo/ledger has changed"), "{asked}");
            assert_eq!(desk.outside.file("ledger"), "xy, owner");
            desk = desk.restart().await;
            desk.answer("go on").await;
        }
        desk.outside.put("ledger", "owner, ");
        desk.run().await;
        assert_eq!(desk.outside.file("ledger"), "owner, xy");
    });
}

#[test]
fn a_client_that_reconnects_is_live() {
    block_on(async {
        let desk = Desk::new().await.start(appends_then_deletes).await;
        let client = desk.host.begin("work").await.unwrap();
        put(&client, "file", "A").await.unwrap();
        put(&client, "file", "B").await.unwrap();
        drop(client);
        let done = put(&desk.host.begin("work").await.unwrap(), "file", "A").await.unwrap();
        assert_eq!((done.from_record, &*desk.outside.file("file")), (None, "A"));
    });
}

#[test]
fn the_stewards_own_attempt_is_void_only_if_it_departs_half_way() {
    block_on(async {
        let desk = Desk::new().await;
        desk.submit(order("own", "steward")).await;
        let begin = async || desk.steward.begin("own").await.unwrap();
        append(&begin().await, "a", "x").await.unwrap();
        let attempt = begin().await;
        read(&attempt, "a").await.unwrap();
        assert!(matches!(put(&attempt, "b", "x").await, Err(ActError::Denied(_))));
        drop(attempt);
        put(&begin().await, "c", "x").await.unwrap();
        put(&begin().await, "d", "x").await.unwrap();
        assert_eq!(
            Vec::from_iter(desk.outside.things().files.keys()),
            ["repo/a", "repo/c", "repo/d"]
        );
    });
}

#[test]
fn a_new_request_is_not_answered_with_what_was_done_for_an_old_one() {
    async fn tester(attempt: Attempt) -> Ended {
        let inbox = attempt.inbox();
        loop {
            let id = inbox.next().await?.request_id;
            let passed = attempt.act(tests()).await?.output["success"].to_string();
            inbox.acknowledge(&id, Decision::Adopt, "").await?;
            inbox.report(&id, &passed).await?;
        }
    }
    block_on(async {
        let mut desk = Desk::new().await.start(tester).await;
        for (app, passed) in [("good", "true"), ("broken", "false")] {
            desk.outside.put("app", app);
            let chat = desk.principal.converse("chat", Scope::Portfolio).await.unwrap();
            let handoff = Handoff::new("goal", "w", "Run the tests.").unwrap();
            let id = chat.say("Well?").await.unwrap().hand_off(handoff).await.unwrap();
            desk.run().await;
            let answer = desk.host.inbox("w").unwrap().status(id).await.unwrap().conclusion;
            assert_eq!(answer.as_deref(), Some(passed));
            drop(chat);
            desk = desk.restart().await;
        }
        assert_eq!(desk.outside.things().runs, 2);
    });
}

#[test]
fn a_credential_that_was_struck_from_a_read_is_not_written_back() {
    block_on(async {
        let world = World::built(policy(), |it| it.credentials(|_| Some("postgres".into()))).await;
        let card = ResourceCard::new("repo", "directory").unwrap();
        let card = ResourceCard { credential_ref: Some("db".into()), ..card };
        world.principal.register(card).await.unwrap();
        let desk = Desk { world, outside: Outside::default(), hired: Vec::new() }.attach().await;
        desk.outside.put("compose", "image: postgres:15");
        desk.submit(order("own", "steward")).await;
        let attempt = desk.steward.begin("own").await.unwrap();
        let refused = append(&attempt, "compose", "#").await.unwrap_err().to_string();
        assert!(refused.contains("nothing was written"), "{refused}");
        assert_eq!(desk.outside.file("compose"), "image: postgres:15");
    });
}
