//! What a runner can keep for an order, and when it is told to let go.

use super::*;

#[test]
fn a_scope_belongs_to_one_order_of_one_log() {
    block_on(async {
        let mut scopes = Vec::new();
        for _ in ["one log", "the same again"] {
            let site = Site::of(World::built(policy(), |it| it.clock(clock())).await).await;
            done(&site.client("work").await, exec("")).await;
            done(&site.client("other").await, exec("")).await;
            site.principal.digest().await.unwrap();
            let site = site.crash().await;
            let attempt = site.host.begin("work").await.unwrap();
            for _ in 0..2 {
                done(&attempt, exec("")).await;
            }
            let permits = site.shell.machine().permits.clone();
            assert!(permits[0].0 == permits[2].0 && permits[0].0.len() == 32);
            assert!(permits[2].1.is(&permits[3].1) && !permits[0].1.is(&permits[2].1));
            scopes.extend(permits.into_iter().map(|(scope, _)| scope));
        }
        assert_eq!(std::collections::HashSet::<_>::from_iter(scopes).len(), 4);
    });
}

#[test]
fn the_end_of_an_attempt_is_told_once_however_it_comes() {
    block_on(async {
        let site = Site::new().await.start(acting(vec![exec("")])).await;
        site.host.run().await.unwrap();
        assert_eq!(site.shell.machine().ends, [true]);

        for (end, order_ended) in [
            ("fail", false),
            ("leave", false),
            ("drop", false),
            ("interrupt", false),
            ("revoke", true),
        ] {
            let site = Site::new().await;
            let attempt = site.client("work").await;
            done(&attempt, exec("")).await;
            assert!(site.shell.machine().ends.is_empty());
            match end {
                "fail" => attempt.clone().fail("no").await.unwrap(),
                "leave" => attempt.clone().leave().await.unwrap(),
                "interrupt" => site.principal.interrupt("work").await.unwrap(),
                "revoke" => site.principal.revoke("work", "").await.unwrap(),
                _ => {}
            }
            assert_eq!(site.shell.machine().ends.is_empty(), end == "drop");
            drop(attempt);
            assert_eq!(site.shell.machine().ends, [order_ended], "{end}");
        }

        let site = Site::new().await.start(hanging_after(vec![exec("")])).await.crash().await;
        assert_eq!(site.shell.machine().ends, [false]);
    });
}
