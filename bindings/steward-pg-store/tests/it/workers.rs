//! Whole relationships on PostgreSQL, worked on by several processes.

use std::collections::HashSet;
use std::env;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use steward_core::artifacts::OrderStatus;
use steward_core::{ActError, Bundle, Host, Matter, Request, Store, export, verify};
use steward_fs_store::FsStore;
use tokio::time::sleep;

use crate::connect;
use crate::server::{PASSWORD, Server};
use crate::shop::{self, CLERKS, LEASE, TIPS, effects, establish, eventually};

/// A worker process, which hosts all clerks but one.
struct Worker(Child);

impl Worker {
    fn start(server: &Server, number: usize, skew_minutes: i64) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "workers::worker", "--ignored", "--nocapture"]);
        let (url, ledger) = (server.url(), server.path("ledger"));
        command.env("WORKER", format!("{number} {skew_minutes} {url} {}", ledger.display()));
        Self(command.stdout(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
#[ignore = "not a test: the other process of the tests in this module"]
async fn worker() {
    let Ok(orders) = env::var("WORKER") else { return };
    let [number, skew, url, ledger] = orders.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let mut clerks = CLERKS.to_vec();
    clerks.remove(number.parse().unwrap());
    let host =
        shop::worker(connect(url).await, skew.parse().unwrap(), &clerks, ledger.as_ref()).await;
    host.run_until(std::future::pending::<()>()).await.unwrap();
}

async fn moved(from: &dyn Store, to: &dyn Store) {
    let mut bundle = Vec::new();
    let head = export(from, &mut bundle).await.unwrap().head;
    assert!(!String::from_utf8_lossy(&bundle).contains(PASSWORD));
    Bundle::read(&bundle[..], Some(head)).unwrap().import(to).await.unwrap();
    verify(to, Some(head)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_relationship_moves_to_postgres_and_back_with_the_same_digest() {
    let server = Server::start();
    let files = |name| FsStore::open(server.path(name), &"rel-1".parse().unwrap()).unwrap();
    let (first, database, last) = (files("first"), connect(&server.url()).await, files("last"));
    let original = establish(first.clone(), &["pay tip", "pay refund", "pay"]).await;
    let ledger = server.path("ledger");
    shop::worker(first.clone(), 0, &CLERKS, &ledger).await.run().await.unwrap();
    let digest = original.reader().digest().await.unwrap();
    assert_eq!((digest.completed.len(), digest.decisions_needed.len()), (2, 1));

    moved(&first, &database).await;
    let copy = shop::worker(database.clone(), 0, &CLERKS, &ledger).await;
    assert_eq!(copy.reader().digest().await.unwrap(), digest);
    copy.principal().take_over(None).await.unwrap();
    let [refund] = &copy.run().await.unwrap().decisions_needed[..] else { panic!() };
    copy.principal().approve(&refund.id).await.unwrap();
    let digest = copy.run().await.unwrap();
    assert_eq!((digest.completed.len(), effects(&ledger).len()), (3, 5));

    moved(&database, &last).await;
    assert_eq!(Host::open(last).await.unwrap().reader().digest().await.unwrap(), digest);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn approvals_and_revocations_reach_another_process() {
    let server = Server::start();
    let host = establish(connect(&server.url()).await, &["refund", "refund pay"]).await;
    let (principal, _worker) = (host.principal(), Worker::start(&server, 2, 0));
    let both = async || Some(principal.pending().await.unwrap()).filter(|all| all.len() == 2);
    let pending = eventually("two approvals", both).await;
    let of = |order| pending.iter().find(|it| it.work_order_id.as_ref().unwrap() == order).unwrap();

    principal.revoke("auth-1", "No.").await.unwrap();
    assert!(principal.approve(&of("o1").id).await.is_err());
    principal.approve(&of("o0").id).await.unwrap();
    assert_eq!(principal.wait("o0").await.unwrap().status, OrderStatus::Completed);
    assert_eq!(principal.wait("o1").await.unwrap().status, OrderStatus::Revoked);
    let done: Vec<_> = effects(&server.path("ledger")).into_iter().map(|it| it.0).collect();
    assert_eq!(done, ["refund shop/o0"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn no_permit_is_issued_after_a_revocation_elsewhere_or_while_the_server_is_down() {
    let server = Server::start();
    let (url, ledger) = (server.url(), server.path("ledger"));
    let elsewhere = establish(connect(&url).await, &["pay"]).await;
    let host = shop::worker(connect(&url).await, 0, &[], &ledger).await;
    let attempt = host.begin("o0").await.unwrap();
    let act = async |action| attempt.act(Request::new(action, "shop/o0")).await;

    server.crash();
    let error = act("pay").await.unwrap_err().to_string();
    assert!(error.contains("connection refused") && effects(&ledger).is_empty(), "{error}");
    server.resume();
    act("pay").await.unwrap();

    elsewhere.principal().revoke("auth-0", "Enough.").await.unwrap();
    assert!(matches!(act("tip").await, Err(ActError::Denied(_))));
    assert_eq!(effects(&ledger).len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_clock_that_is_many_leases_ahead_takes_no_order_from_a_live_worker() {
    let server = Server::start();
    let (url, ledger) = (server.url(), server.path("ledger"));
    let host = establish(connect(&url).await, &["pay", "pay"]).await;
    let behind = shop::worker(connect(&url).await, -20, &[], &ledger).await;
    let ahead = shop::worker(connect(&url).await, 20, &CLERKS, &ledger).await;
    let attempt = behind.begin("o0").await.unwrap();
    let outlast = behind.run_until(ahead.run_until(sleep(LEASE * 2)));
    outlast.await.unwrap().unwrap();
    let digest = host.reader().digest().await.unwrap();
    assert_eq!((digest.completed.len(), digest.in_progress[0].attempts), (1, 1));
    attempt.act(Request::new("pay", "shop/o0")).await.unwrap();

    // Once it falls silent it does lose the order, and then it can no longer act.
    assert_eq!(ahead.run().await.unwrap().completed.len(), 2);
    assert!(matches!(attempt.act(Request::new("tip", "shop/o0")).await, Err(ActError::Denied(_))));
    assert_eq!(effects(&ledger).len(), 2);
}

/// Waits for `count` effects, and then stops the worker that had the last, in the midst of more.
async fn stop_busiest(workers: &mut Vec<Worker>, ledger: &Path, count: usize) -> Worker {
    let busiest = async || {
        let effects = effects(ledger);
        let (_, process) = effects.last().filter(|_| effects.len() >= count)?;
        workers.iter().position(|worker| worker.0.id() == *process)
    };
    let busiest = eventually("effects", busiest).await;
    workers[busiest].signal("STOP");
    workers.remove(busiest)
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn every_order_is_accepted_once_through_a_kill_a_pause_and_a_restart() {
    const ORDERS: usize = 2_000;
    let server = Server::start();
    let (store, ledger) = (connect(&server.url()).await, server.path("ledger"));
    let tasks: Vec<_> = ["pay tip", "pay", "pay", "pay"].into_iter().cycle().take(ORDERS).collect();
    let host = establish(store.clone(), &tasks).await;
    let principal = host.principal();
    let skews = [0, -10, 10].into_iter().enumerate();
    let mut workers = skews.map(|(number, skew)| Worker::start(&server, number, skew)).collect();
    let lost = async || {
        let digest = principal.digest().await.unwrap();
        let notes = digest.work().flat_map(|work| &work.notes);
        notes.filter(|note| note.text.contains("its lease ran out")).count()
    };

    let paused = stop_busiest(&mut workers, &ledger, 100).await;
    sleep(LEASE).await;
    eventually("a lease to run out", async || (lost().await > 0).then_some(())).await;
    paused.signal("CONT");
    workers.push(paused);
    let so_far = || effects(&ledger).len();
    drop(stop_busiest(&mut workers, &ledger, so_far() + 100).await);
    let mark = so_far() + 100;
    eventually("more effects", async || (so_far() >= mark).then_some(())).await;
    server.crash();
    assert!(so_far() < ORDERS, "the work was over before the last fault");
    sleep(Duration::from_millis(500)).await;
    server.resume();

    // The Principal looks in the ledger to answer for each action whose outcome is unknown.
    let mut announced = HashSet::new();
    let digest = eventually("the end", async || {
        sleep(Duration::from_millis(300)).await;
        let digest = principal.digest().await.unwrap();
        for matter in &digest.decisions_needed {
            let Matter::UnknownOutcome { request, running, .. } = &matter.matter else { continue };
            let effect = format!("{} {}", request.action, request.resources[0]);
            let done = effects(&ledger).iter().any(|(it, _)| *it == effect);
            announced.insert(effect);
            // It is refused if the worker that was taken for lost has said so first.
            let choice = match (done, running) {
                (true, _) => "done",
                // This store has no locks, so it cannot tell that the killed worker is gone.
                (false, true) => "stopped",
                (false, false) => "not-done",
            };
            let _ = principal.answer(&matter.id, choice).await;
        }
        (digest.completed.len() + digest.incomplete.len() == ORDERS).then_some(digest)
    })
    .await;

    assert_eq!(digest.incomplete, []);
    assert!(digest.completed.iter().all(|work| work.results.len() == 1));
    let (effects, mut distinct) = (effects(&ledger), HashSet::new());
    for (effect, _) in &effects {
        assert!(distinct.insert(effect) || announced.contains(effect), "{effect} was repeated");
    }
    assert_eq!(distinct.iter().filter(|effect| effect.starts_with("pay")).count(), ORDERS);
    let tips = effects.iter().filter(|(effect, _)| effect.starts_with("tip")).count() as u64;
    assert!(tips <= digest.spending["tips"].spent && digest.spending["tips"].spent == TIPS);
    let records = verify(&store, None).await.unwrap().records;
    let (repeats, lost, unknown) = (effects.len() - distinct.len(), lost().await, announced.len());
    println!(
        "{records} records, {lost} leases lost, {unknown} unknown, {repeats} repeats, {tips} tips"
    );
}
