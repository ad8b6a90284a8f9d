//! Commands that meet a crash: their outcome, the edit guard, and services.

use super::*;

#[test]
fn a_crash_before_proposing_is_a_failure_and_one_after_it_is_reconciled() {
    block_on(async {
        for (point, runs) in [(Point::BeforeProposing, 2), (Point::AfterProposing, 1)] {
            let site = Site::new().await.start(acting(vec![exec("add:log=x")])).await;
            site.shell.machine().hangs = Some(point);
            let site = site.crash().await;
            site.finish().await;
            assert_eq!((site.shell.runs(), site.shell.file("log").unwrap()), (runs, "x".into()));
            let doubted = site.log().await.contains(r#""outcome":{"unknown""#);
            assert_eq!(doubted, point == Point::AfterProposing);
        }
    });
}

#[test]
fn a_check_that_crashes_while_applying_is_reconciled() {
    block_on(async {
        let order = WorkOrder { checks: vec!["sh set:a=1".into()], ..order("work", "w") };
        let site = Site::new().await.start_with(None, order, acting(Vec::new())).await;
        site.shell.machine().hangs = Some(Point::AfterProposing);
        let site = site.crash().await;
        site.finish().await;
        assert!(site.shown().await.contains("turned out to have happened"));
    });
}

#[test]
fn a_dropped_call_is_unknown_only_once_it_has_effects() {
    block_on(async {
        for (point, doubts) in [(Point::BeforeProposing, 0), (Point::AfterProposing, 1)] {
            let site = Site::new().await;
            let attempt = site.client("work").await;
            site.shell.machine().hangs = Some(point);
            futures::future::select(Box::pin(attempt.act(exec("set:a=1"))), Box::pin(settle()))
                .await;
            assert_eq!(site.principal.pending().await.unwrap().len(), doubts);
            site.verify().await;
        }
    });
}

/// Runs `first`, is killed, starts afresh, and runs `second`.
async fn afresh(first: Request, second: Vec<Request>) -> Site {
    let worker = move |attempt: Attempt| {
        let requests = match attempt.assignment().attempt {
            1 => vec![first.clone()],
            // This is not on the tape, so the attempt is void and the next starts afresh.
            2 => vec![exec("departs")],
            _ => second.clone(),
        };
        async move { hanging_after(requests).work(attempt).await }
    };
    Site::new().await.start(worker).await.crash().await
}

#[test]
fn the_edit_guard_asks_only_about_a_command_that_builds_on_its_own_changes() {
    block_on(async {
        let add = || exec("add:log=x");
        let site = afresh(add(), vec![add()]).await;
        site.run().await;
        assert_eq!((site.shell.runs(), site.shell.file("log").unwrap()), (2, "x".into()));
        assert_eq!(site.shell.machine().verdicts, [Verdict::Confirm]);
        assert!(site.matter().await.to_string().contains("changed files before a break"));
        site.approve().await;
        site.finish().await;
        assert_eq!((site.shell.runs(), site.shell.file("log").unwrap()), (2, "xx".into()));

        for (first, second) in [
            (exec("count:log"), vec![exec("count:log")]),
            (add(), vec![add().again()]),
            (add(), vec![put("new", "work"), add()]),
            (add(), vec![exec("add:log=y")]),
        ] {
            afresh(first, second).await.finish().await;
        }
    });
}

#[test]
fn a_program_that_starts_from_the_top_has_its_commands_undone() {
    block_on(async {
        let worker = |attempt: Attempt| async move {
            let own = exec(&format!("attempt-{}", attempt.assignment().attempt));
            hanging_after(vec![own, exec("add:log=x")]).work(attempt).await
        };
        let site = Site::new().await.start_with(Some(Resume::Replay), order("work", "w"), worker);
        let site = site.await.crash().await;
        site.finish().await;
        assert_eq!(site.shell.file("log").unwrap(), "x");
    });
}

fn service(name: &str) -> Request {
    exec(name).param("background", true)
}

#[test]
fn replayed_services_start_again_before_the_first_live_command() {
    block_on(async {
        let worker = |attempt: Attempt| async move {
            let mut requests = vec![service("db"), exec("build"), service("web"), put("a", "1")];
            let number = attempt.assignment().attempt;
            requests.extend((2..=number).map(|n| exec(&format!("test-{n}"))));
            for request in requests {
                attempt.act(request).await?;
            }
            if number < 3 {
                std::future::pending::<()>().await;
            }
            attempt.act(service("db")).await?;
            Ok::<_, Failure>(Report::completed())
        };
        let site = Site::new().await.start(worker).await.crash().await.crash().await;
        assert_eq!(work(&site.finish().await, "work").attempts, 3);
        let runs = site.shell.machine().runs.join(" ");
        assert_eq!(runs, "db build web db web test-2 db web test-3 db");
    });
}

#[test]
fn a_service_starts_again_for_a_check_and_not_for_nothing() {
    block_on(async {
        for (checks, runs) in
            [(vec![], "db outward"), (vec!["sh test".into()], "db outward db outward test")]
        {
            let (order, worker) = (
                WorkOrder { checks, ..order("work", "w") },
                hanging_after(vec![service("db outward")]),
            );
            let site = Site::new().await.start_with(None, order, worker).await.crash().await;
            site.finish().await;
            assert_eq!(site.shell.machine().runs.join(" "), runs);
        }
    });
}
