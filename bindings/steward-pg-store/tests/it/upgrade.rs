//! A database in each format. Every later release must open and continue them.

use futures::future::join_all;
use steward_core::testing::{ManualClock, records_with_content};
use steward_core::{Host, Store, StoreError, verify};
use steward_pg_store::PgStore;
use tokio_postgres::NoTls;

use crate::server::{PASSWORD, Server};
use crate::{apart, connect, read_all};

/// A dump of a database in which an order waits for an approval.
const FIXTURE: &str = include_str!("../format-1.sql");
const FORMAT: &str = "TABLE steward.format";
/// Each row with the transaction that wrote it.
const ROWS: &str =
    "SELECT xmin, relationship, revision, token, line FROM steward.records ORDER BY revision";
const SHAPE: &str = "SELECT table_name, column_name, data_type, is_nullable, column_default
        FROM information_schema.columns WHERE table_schema = 'steward' ORDER BY 1, 2;
    SELECT indexdef FROM pg_indexes WHERE schemaname = 'steward' ORDER BY 1;
    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'steward'::regnamespace;
    TABLE steward.format";

fn old_server() -> Server {
    let server = Server::start();
    server.sql(FIXTURE);
    server
}

/// Creates a role that has `rights` on all of the tables, and returns its URL.
fn role(server: &Server, name: &str, rights: &str) -> String {
    server.sql(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA steward TO {name};
        GRANT {rights} ON ALL TABLES IN SCHEMA steward TO {name}"
    ));
    server.url().replace("steward:", &format!("{name}:"))
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn format_1_is_read_untouched_and_then_continued_with_its_pending_approval() {
    let server = old_server();
    let (rows, reader) = (server.sql(ROWS), connect(&role(&server, "reader", "SELECT")).await);
    let (store, log) = (connect(&server.url()).await, read_all(&reader).await);
    assert_eq!(log.len(), rows.lines().count());
    assert_eq!(reader.scan(0, 1 << 20).await.unwrap(), log);
    let before = verify(&reader, None).await.unwrap();
    assert_eq!((store.erase(&[]).await, store.is_restored().await), (Ok(true), Ok(false)));
    assert_eq!((server.sql(FORMAT), server.sql(ROWS)), ("1".to_owned(), rows.clone()));

    // The approval has not expired by then.
    let clock = ManualClock::new("2027-01-02T14:00:00Z".parse().unwrap());
    let host = Host::builder(store).clock(clock).open().await.unwrap();
    let [request] = &host.principal().pending().await.unwrap()[..] else { panic!() };
    host.principal().approve(&request.id).await.unwrap();
    assert!(verify(&reader, None).await.unwrap().records > before.records);
    assert!(server.sql(ROWS).starts_with(&rows));

    let upgraded = server.sql(SHAPE);
    server.sql("DROP SCHEMA steward CASCADE");
    connect(&apart(&server)).await;
    assert_eq!(upgraded, server.sql(SHAPE));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn processes_that_start_together_upgrade_once() {
    let server = old_server();
    let log = records_with_content(None, 2, "new");
    for _ in 0..3 {
        let stores = join_all((0..8).map(async |n| {
            PgStore::connect(&apart(&server), &format!("r{n}").parse().unwrap()).await.unwrap()
        }));
        let stores = stores.await;
        let changes = stores.iter().enumerate().map(async |(n, store)| match n % 2 {
            0 => store.append(0, &log).await,
            _ => store.erase(&[1]).await.map(drop),
        });
        assert_eq!(join_all(changes).await, vec![Ok(()); 8]);
        assert_eq!(server.sql(FORMAT), "2");
        server.sql("DROP SCHEMA steward CASCADE");
        server.sql(FIXTURE);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn an_upgrade_that_fails_halfway_changes_nothing_and_says_who_can_do_it() {
    let server = old_server();
    // This role may change the version, which is the first step, and not the function.
    let writer = connect(&role(&server, "writer", "SELECT, INSERT, UPDATE")).await;
    let log = read_all(&writer).await;
    let (after, next) = (log.len() as u64, records_with_content(log.last(), 1, "new"));
    let outcome = writer.append(after, &next).await;
    let Err(StoreError::Unavailable(message)) = outcome else { panic!("{outcome:?}") };
    assert!(message.contains("only its owner"), "{message}");
    assert_eq!((server.sql(FORMAT), read_all(&writer).await), ("1".to_owned(), log));

    connect(&server.url()).await.erase(&[1]).await.unwrap();
    writer.append(after, &next).await.unwrap();
    writer.erase(&[after + 1]).await.unwrap();
    assert_eq!(writer.read(after, 9).await.unwrap(), [next[0].without_content()]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_session_of_the_older_release_cannot_append_after_the_upgrade() {
    let server = old_server();
    let (old, socket) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
    tokio::spawn(socket);
    let append = "SELECT appended FROM steward.append('other', $1, ARRAY['line'], 1, 1, 0)";
    let append = old.prepare(append).await.unwrap();
    // The server keeps the plan of a statement that it has run often.
    for after in 0..10_i64 {
        assert!(old.query_one(&append, &[&after]).await.unwrap().get::<_, bool>(0));
    }
    connect(&server.url()).await.erase(&[1]).await.unwrap();
    let error = old.query_one(&append, &[&10_i64]).await.unwrap_err();
    assert!(error.as_db_error().unwrap().message().contains("does not exist"), "{error:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server programs; run .ci/postgres"]
async fn a_dump_of_format_2_opens_whole_and_a_takeover_voids_its_approvals() {
    let server = Server::start();
    // The fixture was written by the very transaction number that a new cluster gives out next.
    server.sql("SELECT txid_current()");
    server.sql(include_str!("../format-2.sql"));
    let store = connect(&server.url()).await;
    assert_eq!(verify(&store, None).await.unwrap().records, 59);

    let clock = ManualClock::new("2027-01-01T12:00:00Z".parse().unwrap());
    let principal = Host::builder(store.clone()).clock(clock).open().await.unwrap().principal();
    let closed = principal.digest_of("goal-count").await.unwrap();
    assert_eq!(closed.goals[0].closed.as_ref().unwrap().answer, "Ten sacks.");
    assert_eq!(store.is_restored().await, Ok(true));
    principal.take_over(None).await.unwrap();
    assert_eq!(principal.pending().await.unwrap().len(), 0);
    assert_eq!(store.is_restored().await, Ok(false));
}
