//! The Principal takes changes back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use steward_core::artifacts::{OrderStatus, RiskLevel};
use steward_core::{Host, Lock, MemoryStore, Record, Store, StoreError, UndoResult, async_trait};

use super::*;

async fn undo(site: &Site, id: &str) -> Vec<UndoResult> {
    let steps = site.principal.undo(id).await.unwrap();
    site.verify().await;
    steps.into_iter().map(|step| step.result).collect()
}

#[test]
fn an_order_is_undone_newest_first_whether_its_goal_is_open_closed_or_out_of_the_state() {
    use UndoResult::{AlreadyUndone, FilesUndone, Outward, Undone};
    block_on(async {
        for stage in ["open", "closed", "retired"] {
            let scripts = ["add:a=2", "", "set:.env=1", "outward", "outward set:b=1"].map(exec);
            let requests = [put("a", "1")].into_iter().chain(scripts).collect();
            let site = Site::new().await.start(acting(requests)).await;
            site.shell.put("a", "mine");
            site.finish().await;
            if stage != "open" {
                site.principal.close("goal", "Done.", &[]).await.unwrap();
            }
            if stage == "retired" {
                // Erasing any goal has all the closed ones leave the state.
                site.submit(goal("other")).await;
                site.principal.close("other", "Nothing.", &[]).await.unwrap();
                site.principal.erase("other").await.unwrap();
            }
            let site = site.crash().await;
            assert_eq!(
                undo(&site, "work").await,
                [FilesUndone, Outward, Undone, Undone],
                "{stage}"
            );
            assert_eq!(Vec::from_iter(site.shell.machine().files.values()), ["mine"]);

            let site = site.crash().await;
            let again = [AlreadyUndone, Outward, AlreadyUndone, AlreadyUndone];
            assert_eq!(undo(&site, "work").await, again, "{stage}");
            assert!(site.principal.why("work").await.unwrap().actions[0].undone);
            let digest = site.principal.digest_of("goal").await.unwrap();
            assert_eq!(work(&digest, "work").results[0].evidence.len(), 3, "{stage}");
        }
    });
}

#[test]
fn undoing_stops_at_a_file_that_has_changed_since() {
    block_on(async {
        let requests = vec![put("a", "1"), exec("set:b=1"), put("c", "1"), exec("")];
        let site = Site::new().await.start(acting(requests)).await;
        let cited = work(&site.finish().await, "work").results[0].evidence_refs.clone();
        site.shell.put("b", "mine");
        let refused = UndoResult::Refused { reason: "repo/b has changed since".into() };
        assert_eq!(undo(&site, "work").await, [UndoResult::Undone, refused, UndoResult::NotTried]);
        assert_eq!(Vec::from_iter(site.shell.machine().files.values()), ["1", "mine"]);
        assert_eq!(undo(&site, &cited[0]).await, [UndoResult::Undone]);
        assert_eq!(undo(&site, &cited[3]).await, [UndoResult::NothingChanged]);
        assert_eq!(site.principal.undo("goal").await.unwrap_err().code(), Code::NotFound);

        site.principal.close("goal", "Done.", &[]).await.unwrap();
        site.principal.erase("goal").await.unwrap();
        assert_eq!(undo(&site, &cited[1]).await, [UndoResult::NothingKept]);
    });
}

#[test]
fn the_last_change_passes_over_what_changed_nothing_or_is_undone() {
    block_on(async {
        let requests = vec![put("a", "1"), exec("set:b=1"), exec(""), exec("outward")];
        let site = Site::new().await.start(acting(requests)).await;
        let cited = work(&site.finish().await, "work").results[0].evidence_refs.clone();
        site.principal.close("goal", "Done.", &[]).await.unwrap();
        for expected in [&cited[1], &cited[0]] {
            assert_eq!(site.principal.last_change().await.unwrap().unwrap().as_str(), expected);
            undo(&site, expected).await;
        }
        assert_eq!(site.principal.last_change().await.unwrap(), None);
    });
}

#[test]
fn suborders_are_undone_too_but_not_while_one_runs() {
    block_on(async {
        let mut policy = policy();
        policy.standing_authority.delegation_depth = 2;
        let site = Site::under(policy).await;
        site.submit((order("work", "client"), grant("auth").allow(["write"]).depth(1))).await;
        let lead = site.host.begin("work").await.unwrap();
        done(&lead, put("a", "1")).await;
        site.hire("helper", acting(vec![put("a", "2")])).await;
        lead.delegate((order("part", "helper"), grant("sub").allow(["write"]))).await.unwrap();
        site.host.run_until(lead.wait("part")).await.unwrap().unwrap();
        assert_eq!(site.principal.undo("work").await.unwrap_err().code(), Code::NotReady);
        lead.report(Report::completed()).await.unwrap();
        assert_eq!(undo(&site, "work").await, [UndoResult::Undone, UndoResult::Undone]);
        assert_eq!(site.shell.file("a"), None);
    });
}

#[test]
fn what_was_undone_is_not_replayed_and_its_key_is_free() {
    block_on(async {
        let worker = hanging_after(vec![put("a", "1").key("once"), exec("add:log=x")]);
        let site = Site::new().await.start(worker).await.crash().await;
        site.host.notice_crashes().await.unwrap();
        undo(&site, "work").await;
        assert_eq!(site.principal.assignment("work").await.unwrap().already_done, []);
        site.finish().await;
        assert_eq!(Vec::from_iter(site.shell.machine().files.values()), ["1", "x"]);
    });
}

#[test]
fn a_result_that_waits_to_be_verified_goes_back() {
    block_on(async {
        let site = Site::new().await;
        site.submit(order("work", "client").risk(RiskLevel::Medium)).await;
        let attempt = site.host.begin("work").await.unwrap();
        let evidence = done(&attempt, put("a", "1")).await.evidence;
        attempt.report(Report::completed().evidence(&evidence)).await.unwrap();
        site.only_pending().await;
        undo(&site, &evidence).await;
        assert_eq!(site.principal.pending().await.unwrap(), []);

        let attempt = site.host.begin("work").await.unwrap();
        attempt.report(Report::completed().evidence(&evidence)).await.unwrap();
        let digest = site.principal.digest().await.unwrap();
        assert_ne!(work(&digest, "work").status, OrderStatus::Reported);
        assert!(json!(digest).to_string().contains("no successful action"));
    });
}

/// Counts the appends to a store.
struct Counting(MemoryStore, Arc<AtomicUsize>);

#[async_trait]
impl Store for Counting {
    async fn append(&self, after: u64, records: &[Record]) -> Result<(), StoreError> {
        self.1.fetch_add(1, Relaxed);
        self.0.append(after, records).await
    }

    async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.read(after, limit).await
    }

    async fn wait(&self, after: u64) -> Result<(), StoreError> {
        self.0.wait(after).await
    }

    async fn try_lock(&self, name: &str) -> Result<Lock, StoreError> {
        self.0.try_lock(name).await
    }
}

#[test]
fn keeping_content_for_undo_costs_no_sync() {
    block_on(async {
        let (site, appends) = (Site::new().await, Arc::new(AtomicUsize::new(0)));
        site.submit(order("work", "client")).await;
        let host = Host::open(Counting(site.store.clone(), appends.clone())).await.unwrap();
        host.attach_runner("repo".parse().unwrap(), site.shell.clone());
        let attempt = host.begin("work").await.unwrap();
        for (request, syncs) in [(put("a", "1"), 2), (exec(""), 2), (exec("set:a=2"), 3)] {
            appends.store(0, Relaxed);
            done(&attempt, request).await;
            assert_eq!(appends.load(Relaxed), syncs);
        }
    });
}
