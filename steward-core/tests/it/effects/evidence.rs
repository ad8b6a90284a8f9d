//! What a command's recorded effects show.

use steward_core::ChangedAfter;
use steward_core::conversation::Exact;

use super::*;

#[test]
fn a_later_command_outdates_evidence_only_if_it_changed_files() {
    block_on(async {
        for (later, changed) in [
            ("", ChangedAfter::No),
            ("set:.env=1", ChangedAfter::No),
            ("set:a=1", ChangedAfter::Yes),
            ("outward", ChangedAfter::Possibly),
            ("outward set:a=1", ChangedAfter::Yes),
        ] {
            let site = Site::new().await.start(acting(vec![exec("test"), exec(later)])).await;
            let digest = site.finish().await;
            let found = work(&digest, "work").results[0].evidence[0].changed_after;
            assert_eq!(found, Some(changed), "{later}");
        }
    });
}

#[test]
fn a_held_command_is_as_old_as_its_run() {
    block_on(async {
        let site = Site::new().await;
        let attempt = site.client("work").await;
        held(&attempt, exec("set:ci/x=1")).await;
        done(&attempt, put("a", "1")).await;
        site.approve().await;
        let evidence = done(&attempt, exec("set:ci/x=1")).await.evidence;
        attempt.report(Report::completed().evidence(evidence)).await.unwrap();
        let digest = site.finish().await;
        assert_eq!(
            work(&digest, "work").results[0].evidence[0].changed_after,
            Some(ChangedAfter::Yes)
        );
    });
}

#[test]
fn what_a_command_wrote_can_be_adopted() {
    block_on(async {
        let site = Site::under(relationship().allow(["exec"])).await;
        let (maker, mut report) = (site.client("work").await, Report::completed());
        for request in [put("a", "old"), exec("set:a=new set:b=old set:c=1"), put("b", "new")] {
            report = report.evidence(done(&maker, request).await.evidence);
        }
        report.artifacts = ["repo/a", "repo/b", "repo/d"].map(String::from).into();
        maker.report(report).await.unwrap();
        let dependencies = vec!["work".parse().unwrap()];
        site.submit(WorkOrder { dependencies, ..order("next", "client") }).await;
        let taker = site.host.begin("next").await.unwrap();

        let offered = taker.offered("work").await.unwrap();
        assert_eq!(Vec::from_iter(offered.iter().map(|it| it.digest.len())), [40, 64]);
        for exact in offered.into_iter().chain([Exact::of("repo/a", "new")]) {
            taker.adopt("work", exact).await.unwrap();
        }
        for (name, content, code) in [
            ("repo/a", "old", Code::Conflict),
            ("repo/b", "old", Code::Conflict),
            ("repo/c", "1", Code::NotFound),
        ] {
            let refused = taker.adopt("work", Exact::of(name, content)).await.unwrap_err();
            assert_eq!(refused.code(), code, "{name}");
        }
        site.verify().await;
    });
}
