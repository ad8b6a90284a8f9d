//! The store on a healthy server.

use std::future::poll_fn;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use steward_core::artifacts::RelationshipId;
use steward_core::testing::{check_store, records, records_with_content};
use steward_core::{Record, Store, StoreError};
use steward_pg_store::PgStore;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, NoTls};

use crate::server::{PASSWORD, Server};
use crate::{apart, connect, read_all};

#[test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
fn the_store_keeps_the_contract_under_any_executor_and_any_defaults() {
    let server = Server::start();
    server.sql("ALTER ROLE steward SET default_transaction_isolation = 'serializable'");
    let check = check_store(async |id| PgStore::connect(&apart(&server), id).await);
    futures::executor::block_on(check).unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn processes_that_start_together_create_the_schema_once() {
    let server = Server::start();
    for _ in 0..3 {
        join_all((0..8).map(async |_| connect(&apart(&server)).await)).await;
        assert_eq!(server.sql("TABLE steward.format"), "2");
        server.sql("DROP SCHEMA steward CASCADE");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_role_needs_only_a_schema_of_its_own() {
    let server = Server::start();
    server.sql(&format!("CREATE ROLE modest LOGIN PASSWORD '{PASSWORD}'"));
    let url = server.url().replace("steward:", "modest:");
    let error = PgStore::relationships(&url).await.unwrap_err().to_string();
    assert!(error.contains("permission denied for database"), "{error}");
    server.sql("CREATE SCHEMA steward AUTHORIZATION modest");
    connect(&url).await.append(0, &records(None, 1, "modest")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_newer_format_and_an_unfit_encoding_are_refused() {
    let server = Server::start();
    drop(connect(&server.url()).await);
    server.sql("UPDATE steward.format SET version = 3");
    assert_eq!(PgStore::relationships(&apart(&server)).await, Err(StoreError::NewerFormat(3)));

    server.sql("CREATE DATABASE postgres1 ENCODING 'LATIN1' TEMPLATE template0");
    let error = PgStore::relationships(&format!("{}1", server.url())).await.unwrap_err();
    assert!(error.to_string().contains("need UTF8"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn damage_is_reported_with_its_record() {
    let server = Server::start();
    let log = records_with_content(None, 6, "words");
    for (damage, revision) in [
        ("UPDATE steward.records SET line = replace(line, 'data', 'date') WHERE revision = 3", 3),
        ("UPDATE steward.records SET line = replace(line, 'words', 'wards') WHERE revision = 2", 2),
        ("DELETE FROM steward.records WHERE revision = 1", 1),
        ("DELETE FROM steward.records WHERE revision = 4", 4),
        ("DELETE FROM steward.records WHERE revision > 4", 5),
        ("UPDATE steward.relationships SET revision = 2", 3),
        ("DELETE FROM steward.relationships", 1),
    ] {
        connect(&server.url()).await.append(0, &log).await.unwrap();
        server.sql(damage);
        let error = connect(&server.url()).await.read(0, 9).await.unwrap_err().to_string();
        assert!(
            error.contains("damaged") && error.contains(&format!("record {revision} of rel-1"))
        );
        let scanned = connect(&server.url()).await.scan(0, 1 << 20).await;
        assert_eq!(scanned.unwrap_err().to_string(), error);
        server.sql("TRUNCATE steward.records, steward.relationships");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_scan_stops_with_the_record_that_reaches_its_bytes() {
    let server = Server::start();
    // Together they are more than one request asks for.
    let log = records_with_content(None, 6, &"é".repeat(2 << 20));
    let (store, len) = (connect(&server.url()).await, log[0].as_str().len());
    store.append(0, &log).await.unwrap();
    for (bytes, count) in [(0, 1), (len, 1), (len + 1, 2), (9 * len, 5)] {
        assert!(store.scan(1, bytes).await.unwrap() == log[1..=count], "{bytes}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_table_that_has_grown_since_a_read_was_planned_is_still_read_by_its_index() {
    let server = Server::create();
    server.configure("autovacuum = off\nplan_cache_mode = force_generic_plan");
    server.resume();
    let (store, log) = (connect(&server.url()).await, records(None, 40_000, "text"));
    store.append(0, &log[..5]).await.unwrap();
    server.sql("ANALYZE steward.records");
    assert_eq!(read_all(&store).await, log[..5]);
    store.append(5, &log[5..]).await.unwrap();
    // Scanning the table for each row would take minutes.
    let read = timeout(Duration::from_secs(15), read_all(&store)).await;
    assert!(read.unwrap() == log);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn erasing_changes_the_rows_of_one_relationship_and_survives_a_crash() {
    let server = Server::create();
    server.configure("synchronous_commit = off\nwal_writer_delay = 10s");
    server.resume();
    let (store, log) = (connect(&server.url()).await, records_with_content(None, 3, "private 🦀"));
    let other = PgStore::connect(&server.url(), &"rel-2".parse().unwrap()).await.unwrap();
    tokio::try_join!(store.append(0, &log), other.append(0, &log)).unwrap();
    assert_eq!(store.erase(&[0, 1, 3, 4, u64::MAX]).await, Ok(true));
    server.crash();
    server.resume();
    let left =
        "SELECT string_agg(relationship || ':' || revision, ' ' ORDER BY relationship, revision)
        FROM steward.records WHERE line::jsonb::text LIKE '%private%'";
    assert_eq!(server.sql(left), "rel-1:2 rel-2:1 rel-2:2 rel-2:3");
    assert_eq!(read_all(&store).await[2], log[2].without_content());
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_database_that_went_back_in_time_is_not_written_on() {
    let server = Server::start();
    let (store, log) = (connect(&server.url()).await, records(None, 3, "text"));
    store.append(0, &log[..2]).await.unwrap();
    server.sql("TRUNCATE steward.records, steward.relationships");
    assert!(matches!(store.read(2, 9).await, Err(StoreError::Damaged { .. })));
    assert!(matches!(store.append(2, &log[2..]).await, Err(StoreError::Damaged { .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn many_relationships_share_few_connections_and_do_not_wait_for_a_stuck_one() {
    let server = Server::start();
    let (url, log) = (server.url(), records(None, 2, "text"));
    let stuck = connect(&url).await;
    stuck.append(0, &log[..1]).await.unwrap();
    let mut psql = server.psql().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = psql.stdin.take().unwrap();
    writeln!(input, "BEGIN; SELECT id FROM steward.relationships FOR UPDATE;").unwrap();
    BufReader::new(psql.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let mut blocked = join_all((0..20).map(|_| stuck.append(1, &log[1..])));
    assert!((&mut blocked).now_or_never().is_none());

    let ids: Vec<_> = (100..400).map(|n| RelationshipId::new(format!("r{n}")).unwrap()).collect();
    let others = join_all(ids.iter().map(async |id| {
        let (one, other) = (PgStore::connect(&url, id).await?, PgStore::connect(&url, id).await?);
        tokio::try_join!(other.wait(0), one.append(0, &log))
    }));
    assert!(others.await.iter().all(Result::is_ok));
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'steward'";
    assert!(server.sql(sessions).parse::<u32>().unwrap() <= 9);

    drop(input);
    psql.wait().unwrap();
    assert_eq!(blocked.await.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(PgStore::relationships(&url).await.unwrap()[..300], ids);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_slow_writer_gets_its_turn_beside_one_that_never_rests() {
    let server = Server::start();
    let try_once = async |store: &PgStore, last: &mut Option<Record>, thinking: Duration| {
        let after = |last: &Option<Record>| last.as_ref().map_or(0, Record::revision);
        *last = store.read(after(last), usize::MAX).await.unwrap().pop().or(last.take());
        if !thinking.is_zero() {
            sleep(thinking).await;
        }
        store.append(after(last), &records(last.as_ref(), 1, "turn")).await.is_ok()
    };
    let (busy, slow) = (connect(&server.url()).await, connect(&apart(&server)).await);
    let never_rest = async {
        let mut last = None;
        loop {
            try_once(&busy, &mut last, Duration::ZERO).await;
        }
    };
    let get_a_turn = async {
        let mut last = None;
        for _ in 0..30 {
            if try_once(&slow, &mut last, Duration::from_millis(30)).await {
                return true;
            }
        }
        false
    };
    assert!(tokio::select! { got = get_a_turn => got, got = never_rest => got });
    assert!(read_all(&slow).await.len() > 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_loser_with_nothing_left_to_add_gives_its_turn_back() {
    let server = Server::start();
    let (store, log) = (connect(&server.url()).await, records(None, 1, "text"));
    let reservations = || server.sql("SELECT count(reserved_by) FROM steward.relationships");
    for expected in ["0", "0", "1"] {
        let _ = store.append(0, &log).await;
        assert_eq!(reservations(), expected);
    }
    store.append(1, &[]).await.unwrap();
    assert_eq!(reservations(), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn an_append_is_announced_even_if_its_writer_leaves_at_once() {
    let server = Server::start();
    let (client, mut socket) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    let announce = async {
        client.batch_execute("LISTEN steward").await.unwrap();
        connect(&server.url()).await.append(0, &records(None, 2, "text")).await.unwrap();
        sleep(Duration::from_secs(60)).await;
    };
    let heard = tokio::select! {
        heard = poll_fn(|context| socket.poll_message(context)) => heard,
        () = announce => None,
    };
    assert!(matches!(heard, Some(Ok(AsyncMessage::Notification(it))) if it.payload() == "2 rel-1"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_dump_that_was_loaded_is_restored_until_the_next_append_and_upkeep_is_no_restore() {
    let (server, log) = (Server::start(), records_with_content(None, 4, "words"));
    let store = connect(&server.url()).await;
    store.append(0, &log[..3]).await.unwrap();
    store.erase(&[3]).await.unwrap();
    for upkeep in ["VACUUM FREEZE", "VACUUM FULL", "CLUSTER steward.records USING records_pkey"] {
        server.sql(upkeep);
        assert_eq!(store.is_restored().await, Ok(false), "{upkeep}");
    }

    server.dump_and_load();
    let store = connect(&apart(&server)).await;
    assert_eq!(store.is_restored().await, Ok(true));
    store.append(3, &log[3..]).await.unwrap();
    assert_eq!(store.is_restored().await, Ok(false));
}
