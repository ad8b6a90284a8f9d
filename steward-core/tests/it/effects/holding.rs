//! Effects that wait for the Principal.

use std::time::Duration;

use super::*;

#[test]
fn approved_changes_are_applied_after_a_restart_without_running_again() {
    block_on(async {
        let requests = vec![put("before", "1"), exec("set:a=1 count:ci/x"), put("after", "1")];
        let site = Site::new().await.start(acting(requests)).await;
        assert_eq!(site.run().await.goal_status, GoalStatus::Blocked);
        // It goes on waiting for the same approval.
        let site = site.crash().await.crash().await;
        let matter = site.matter().await;
        assert_eq!(matter.summary, "2 effects of exec repo (sh set:a=1 count:ci/x)");
        let Matter::Approval { subject, reason, .. } = &matter.matter else { panic!() };
        let Subject::Changes { effects, diff, .. } = &**subject else { panic!() };
        assert_eq!((effects.len(), &**diff), (2, "+++ repo/a\n+1\n+++ repo/ci/x\n+1\n"));
        assert!(reason.starts_with("write repo/ci/x: "), "{reason}");
        assert_eq!(site.shell.file("a"), None);

        site.approve().await;
        let digest = site.finish().await;
        assert_eq!((site.shell.runs(), site.shell.file("ci/x").unwrap()), (1, "1".into()));
        assert_eq!(site.shell.machine().verdicts, [Verdict::Allow; 2]);
        assert_eq!((claims(&digest), digest.spending["calls"].spent), (vec!["done".into(); 3], 3));
    });
}

#[test]
fn the_last_call_of_a_budget_can_be_held() {
    block_on(async {
        let mut policy = policy();
        policy.standing_authority.budget.insert("calls".into(), 1);
        let site = Site::under(policy).await.start(acting(vec![exec("set:ci/x=1")])).await;
        site.run().await;
        site.approve().await;
        assert_eq!(claims(&site.finish().await), ["done"]);
    });
}

#[test]
fn a_client_takes_an_approval_up_by_its_id_and_only_once() {
    block_on(async {
        let site = Site::new().await;
        let attempt = site.client("work").await;
        let id = held(&attempt, exec("count:ci/x")).await;
        assert_eq!(held(&attempt, exec("count:ci/x")).await, id);
        drop(attempt);
        site.approve().await;
        let attempt = site.host.begin("work").await.unwrap();
        assert!(attempt.assignment().approvals[0].approved);
        done(&attempt, attempt.approved(&id).await.unwrap()).await;
        assert_ne!(held(&attempt, exec("count:ci/x")).await, id);
        assert_eq!(site.shell.runs(), 2);
        site.verify().await;
    });
}

#[test]
fn a_rejection_denies_the_waiting_call_and_later_only_the_same_effects() {
    block_on(async {
        let requests = ["count:ci/x", "set:ci/x=1", "count:ci/x"].map(exec).into();
        let site = Site::new().await.start(acting(requests)).await.crash().await;
        let first = site.only_pending().await;
        site.principal.reject(&first, "not CI").await.unwrap();
        site.run().await;
        assert_eq!(site.shell.runs(), 3);
        let second = site.only_pending().await;
        site.principal.reject(&second, "").await.unwrap();
        let not_ci = format!("denied: the Principal rejected {first}: not CI");
        let expected = [not_ci.clone(), not_ci, format!("denied: the Principal rejected {second}")];
        assert_eq!(claims(&site.finish().await), expected);
        assert!(site.shell.machine().files.is_empty());
    });
}

#[test]
fn hosts_that_were_approved_one_by_one_stay_approved_for_the_rerun() {
    block_on(async {
        let policy = policy().confirm(["exec"]);
        let script = exec("web:a.example web:b.example set:ci/x=1 outward");
        let mut site = Site::under(policy).await.start(acting(vec![script])).await;
        for asked in ["exec repo", "web/a.example", "web/b.example", "repo/ci/x"] {
            site = site.crash().await;
            assert!(site.matter().await.to_string().contains(asked), "{}", site.matter().await);
            site.approve().await;
        }
        let digest = site.finish().await;
        assert_eq!((site.shell.runs(), digest.spending["calls"].spent), (3, 1));
        assert!(work(&digest, "work").notes.iter().all(|it| it.kind != NoteKind::Repeat));
    });
}

#[test]
fn a_rerun_covers_only_the_approved_version_and_the_approved_script() {
    block_on(async {
        let site = Site::under(policy().confirm(["exec"])).await;
        let (attempt, script) = (site.client("work").await, exec("web:a.example"));
        site.shell.put("script", "harmless");
        for _ in ["the command", "the host"] {
            held(&attempt, script.clone()).await;
            site.approve().await;
        }
        site.shell.put("script", "something else");
        held(&attempt, script).await;
        assert_eq!(site.matter().await.summary, "exec repo (sh web:a.example)");
        assert_eq!(site.shell.runs(), 1);
        site.verify().await;
    });
}

#[test]
fn a_held_approval_ends_as_any_other_does() {
    block_on(async {
        let (clock, mut brief) = (clock(), policy());
        brief.work_policy.approval_ttl = Duration::from_secs(5).into();
        let site = Site::of(World::built(brief, |it| it.clock(clock.clone())).await).await;
        let (mut attempt, mut seen) = (site.client("work").await, Vec::new());
        for end in ["revocation", "expiry", "takeover", "none"] {
            let id = held(&attempt, exec("set:ci/x=1")).await;
            assert!(!seen.contains(&id), "{end}");
            site.approve().await;
            match end {
                "revocation" => site.principal.revoke(&id, "").await.unwrap(),
                "expiry" => clock.advance(Duration::from_secs(5)),
                "takeover" => {
                    site.principal.take_over(None).await.unwrap();
                    attempt = site.host.begin("work").await.unwrap();
                }
                _ => {}
            }
            seen.push(id);
        }
        assert_eq!((site.shell.runs(), site.shell.file("ci/x")), (4, None));
        // A rule that has come since still holds.
        let stricter = policy().forbid(["write"]).standing_authority;
        site.principal.set_policy(stricter).await.unwrap();
        denial(&attempt, exec("set:ci/x=1")).await;
        site.verify().await;
    });
}

#[test]
fn an_orders_check_is_held_too_and_runs_again_if_the_work_went_on() {
    block_on(async {
        for goes_on in [false, true] {
            let worker = move |attempt: Attempt| async move {
                if goes_on {
                    attempt.act(put("a", &attempt.assignment().attempt.to_string())).await?;
                }
                Ok::<_, Failure>(Report::completed())
            };
            let checks = vec!["sh".into(), "sh count:ci/x".into()];
            let order = WorkOrder { checks, ..order("work", "w") };
            let site = Site::new().await.start_with(Some(Resume::Continue), order, worker).await;
            let site = site.crash().await;
            site.approve().await;
            if goes_on {
                site.run().await;
                site.approve().await;
            }
            site.finish().await;
            assert_eq!(site.shell.file("ci/x").unwrap(), if goes_on { "4" } else { "2" });
        }
    });
}

#[test]
fn pending_shows_every_byte_and_other_views_and_erasure_leave_none() {
    const TOKEN: &str = concat!("ghp_", "0123456789abcdefghijklmnopqrstuvwxyzAB");
    block_on(async {
        let site = Site::new().await;
        site.shell.put("ci/x", &format!("{TOKEN}\n\tmarker\u{1b}[2J"));
        let attempt = site.client("work").await;
        held(&attempt, exec("add:ci/x=1")).await;
        let text = site.matter().await.to_string();
        let end =
            format!("write repo/ci/x\n  | +++ repo/ci/x\n  | +{TOKEN}\n  | \tmarker\\u{{1b}}[2J1");
        assert!(text.ends_with(&end), "{text}");
        assert!(!site.shown().await.contains(TOKEN));

        site.approve().await;
        done(&attempt, exec("add:ci/x=1")).await;
        attempt.report(Report::completed()).await.unwrap();
        let (mut bundle, copy) = (Vec::new(), steward_core::MemoryStore::new());
        steward_core::export(&site.store, &mut bundle).await.unwrap();
        assert!(!String::from_utf8_lossy(&bundle).contains("marker"));
        steward_core::Bundle::read(&bundle[..], None).unwrap().import(&copy).await.unwrap();

        site.principal.close("goal", "Done.", &[]).await.unwrap();
        site.principal.erase("goal").await.unwrap();
        assert!(!site.log().await.contains("marker"));
        site.verify().await;
    });
}

#[test]
fn what_is_too_large_to_show_is_denied() {
    block_on(async {
        let site = Site::new().await;
        site.shell.put("ci/x", &"x".repeat(6 << 20));
        let reason = denial(&site.client("work").await, exec("add:ci/x=1")).await;
        assert!(reason.contains("bytes to show"), "{reason}");
        assert_eq!(site.principal.pending().await.unwrap(), []);
    });
}
