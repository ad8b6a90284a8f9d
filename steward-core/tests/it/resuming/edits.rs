//! A program that starts afresh, or from a checkpoint, makes no edit twice.

use futures::executor::block_on;
use steward_core::artifacts::{RiskLevel, WorkOrder};

use super::*;

async fn appends(attempt: Attempt) -> Ended {
    append(&attempt, "ledger", "x\n").await?;
    append(&attempt, "ledger", "y\n").await?;
    Ok(Report::completed())
}

async fn sent_back(resume: Option<Resume>, participant: impl Participant) -> Desk {
    let desk = Desk::new().await.employ(ParticipantCard { resume, ..card("w") }, participant).await;
    desk.submit(order("work", "w").risk(RiskLevel::Medium)).await;
    desk.run().await;
    desk.principal.reject(desk.only_pending().await, "again").await.unwrap();
    desk
}

/// Runs until the order waits, and tells whether that is over a possible repeat.
async fn asks(desk: &Desk) -> bool {
    matches!(desk.run().await.decisions_needed[0].matter, Matter::PossibleRepeat { .. })
}

#[test]
fn an_edit_that_would_be_doubled_after_a_send_back_is_put_to_the_principal() {
    let cases = [
        (&["same", "same"][..], "x\ny\n"),
        (&["new", "same"], "x\ny\nx\n"),
        (&["all-new"], "x\ny\nx\ny\n"),
    ];
    for ((answers, left), restarts) in cases.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        block_on(async {
            let mut desk = sent_back(None, appends).await;
            for answer in answers {
                assert!(asks(&desk).await);
                if restarts {
                    desk = desk.restart().await;
                }
                desk.answer(answer).await;
            }
            assert!(!asks(&desk).await);
            assert_eq!(desk.outside.file("ledger"), left);
        });
    }
}

#[test]
fn other_edits_after_a_send_back_ask_nobody() {
    let cases = [
        ("a = 1\n", "a = 2\n"),
        ("a = 1\n", "a = 1\n"),
        ("a = 1\n", "a = 1\na = 1\nb = 2\n"),
        ("f() {\n}\n", "f() {\n}\n}\n\n"),
        ("helo there\n", "hello there\n"),
        ("a\nb\n", "b\na\n\n"),
        ("#[test]\nfn a\nfn b\n", "#[test]\nfn a\n#[test]\nfn b\n"),
    ];
    for (first, second) in cases {
        let mends = move |attempt: Attempt| async move {
            read(&attempt, "app").await?;
            put(&attempt, "app", [first, second][attempt.assignment().revision as usize]).await?;
            Ended::Ok(Report::completed())
        };
        block_on(async {
            let desk = sent_back(None, mends).await;
            assert!(!asks(&desk).await, "{second:?}");
            assert_eq!(desk.outside.file("app"), second);
        });
    }
}

#[test]
fn a_program_that_keeps_its_place_or_asks_again_adds_what_it_likes() {
    async fn insists(attempt: Attempt) -> Ended {
        let content = read(&attempt, "ledger").await? + "x\n";
        attempt.act(write("ledger").param("content", content).again()).await?;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = sent_back(Some(Resume::Continue), appends).await;
        assert_eq!((asks(&desk).await, &*desk.outside.file("ledger")), (false, "x\ny\nx\ny\n"));
        let desk = sent_back(None, insists).await;
        assert_eq!((asks(&desk).await, &*desk.outside.file("ledger")), (false, "x\nx\n"));
    });
}

#[test]
fn calling_all_edits_new_lets_no_payment_through() {
    async fn pays(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", "x\n").await?;
        attempt.act(refund(&attempt.assignment().revision.to_string())).await?;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = sent_back(None, pays).await;
        assert!(asks(&desk).await);
        desk.answer("all-new").await;
        assert_eq!((asks(&desk).await, desk.outside.payments()), (true, 1));
    });
}

#[test]
fn a_suborder_under_a_new_id_does_not_double_the_edit_of_the_first() {
    async fn leads(attempt: Attempt) -> Ended {
        let id = format!("sub-{}", attempt.assignment().attempt);
        attempt.delegate(order(&id, "w")).await?;
        attempt.wait(&id).await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = Desk::new().await.employ(card("lead"), leads).await;
        let desk = desk.employ(card("w"), appends).await;
        desk.submit((order("work", "lead"), grant("auth").allow(["read", "write"]).depth(1))).await;
        let desk = desk.crash().await;
        assert_eq!((asks(&desk).await, &*desk.outside.file("ledger")), (true, "x\ny\n"));
    });
}

#[test]
fn a_second_deletion_is_asked_about_unless_the_attempt_made_the_file() {
    for makes in [false, true] {
        let deletes = move |attempt: Attempt| async move {
            if makes {
                put(&attempt, "draft", "its own").await?;
            }
            attempt.act(delete_draft()).await?;
            Ended::Ok(Report::completed())
        };
        block_on(async {
            let desk = Desk::new().await.employ(card("w"), deletes).await;
            desk.submit(order("work", "w").risk(RiskLevel::Medium)).await;
            let desk = desk.approve_between_runs().await;
            desk.run().await;
            desk.principal.reject(desk.only_pending().await, "again").await.unwrap();
            assert_eq!(asks(&desk).await, !makes);
        });
    }
}

#[test]
fn an_edit_after_the_last_checkpoint_is_replayed() {
    // The same requests on both sides of a checkpoint, and an edit that no guard could recognise.
    async fn counts(attempt: Attempt) -> Ended {
        let from = attempt.assignment().checkpoint.as_ref().and_then(Value::as_u64).unwrap_or(0);
        for n in from..4 {
            attempt.checkpoint(&n).await?;
            let count = read(&attempt, "count").await?.parse().unwrap_or(0);
            put(&attempt, "count", &(count + 1).to_string()).await?;
            if n == 1 {
                hang_at_first(&attempt).await;
            }
            attempt.act(refund("monthly")).await?;
        }
        Ok(Report::completed())
    }
    for resume in [None, Some(Resume::Replay)] {
        block_on(async {
            let desk = Desk::new().await.start_as(resume, counts).await.crash().await;
            assert_eq!(work(&desk.finish().await, "work").attempts, 2);
            assert_eq!((&*desk.outside.file("count"), desk.outside.payments()), ("4", 4));
        });
    }
}

#[test]
fn undoing_goes_back_to_the_last_checkpoint() {
    async fn saves(attempt: Attempt) -> Ended {
        if attempt.assignment().checkpoint.is_none() {
            append(&attempt, "ledger", "head ").await?;
            attempt.checkpoint(&1).await?;
        }
        append(&attempt, "ledger", &attempt.assignment().revision.to_string()).await?;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = sent_back(Some(Resume::Replay), saves).await;
        assert_eq!((asks(&desk).await, &*desk.outside.file("ledger")), (false, "head 1"));
    });
}

#[test]
fn a_lease_is_not_held_once_another_process_has_ended_the_attempt() {
    block_on(async {
        let desk = Desk::new().await;
        let attempt = client(&desk, "work").await;
        let passage = attempt.gate().pass(write("file").param("content", "A")).await.unwrap();
        let Passage::Permit(permit) = passage else { panic!("{passage:?}") };
        permit.lease().ensure_held().await.unwrap();
        desk.beside().await.principal.redirect("work", "Write B.").await.unwrap();
        assert!(matches!(permit.lease().ensure_held().await, Err(ActError::Failed(_))));
    });
}

#[test]
fn an_edit_whose_outcome_was_lost_is_not_doubled_either() {
    async fn saves(attempt: Attempt) -> Ended {
        if attempt.assignment().checkpoint.is_none() {
            append(&attempt, "ledger", "x\n").await?;
            attempt.checkpoint(&1).await?;
            std::future::pending::<()>().await;
        }
        append(&attempt, "ledger", "y\n").await?;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = Desk::new().await.start(saves).await.crash().await;
        desk.outside.things().dies = true;
        let desk = desk.crash().await;
        desk.principal.redirect("work", "Mind the tone.").await.unwrap();
        assert!(asks(&desk).await);
        desk.answer("same").await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "x\ny\n");
    });
}

#[test]
fn a_program_that_reads_its_settings_first_still_replays_from_its_checkpoint() {
    async fn counts(attempt: Attempt) -> Ended {
        read(&attempt, "count.settings").await?;
        attempt.checkpoint(&1).await?;
        read(&attempt, "count.settings").await?;
        let count = read(&attempt, "count").await?.parse().unwrap_or(0);
        put(&attempt, "count", &(count + 1).to_string()).await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed())
    }
    block_on(async {
        let desk = Desk::new().await.start(counts).await.crash().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("count"), "1");
    });
}

#[test]
fn what_a_suborder_has_delivered_is_not_undone_when_it_gets_other_words() {
    async fn leads(attempt: Attempt) -> Ended {
        let task = if attempt.assignment().attempt == 1 { "a" } else { "b" }.to_owned();
        attempt.delegate(WorkOrder { task, ..order("sub", "w") }).await?;
        attempt.wait("sub").await?;
        hang_at_first(&attempt).await;
        Ok(Report::completed())
    }
    async fn adds_its_task(attempt: Attempt) -> Ended {
        append(&attempt, "ledger", &attempt.order().task).await?;
        Ok(Report::completed())
    }
    block_on(async {
        let top = ParticipantCard { resume: Some(Resume::Replay), ..card("w") };
        let desk = Desk::new().await.employ(card("lead"), leads).await;
        let desk = desk.employ(top, adds_its_task).await;
        desk.submit((order("work", "lead"), grant("auth").allow(["read", "write"]).depth(1))).await;
        let desk = desk.crash().await;
        desk.finish().await;
        assert_eq!(desk.outside.file("ledger"), "ab");
    });
}
