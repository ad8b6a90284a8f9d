//! The public face of the store.

use std::fmt;
use std::sync::Arc;

use steward_core::artifacts::RelationshipId;
use steward_core::{Record, Store, StoreError, async_trait};

use crate::database::{Database, patience};
use crate::failure::Failure;
use crate::relationship::Relationship;

const RELATIONSHIPS: &str = "SELECT id FROM steward.relationships ORDER BY id";
const LOAD: &str = "SELECT value FROM steward.cache WHERE relationship = $1 AND key = $2";
const SAVE: &str = "INSERT INTO steward.cache VALUES ($1, $2, $3)
    ON CONFLICT (relationship, key) DO UPDATE SET value = excluded.value";
/// A row's `xmin` has the low 32 bits of the transaction that wrote it. Format 1 lacks the column.
const RESTORED: &str = "SELECT
        (to_jsonb(it) ->> 'written_by')::bigint % 4294967296 <> it.xmin::text::bigint IS TRUE
    FROM steward.records it WHERE relationship = $1 AND revision =
        (SELECT revision FROM steward.relationships WHERE id = $1)";
/// What a cache entry is taken to weigh, for the time that loading it may take.
const ENTRY_BYTES: usize = 16 << 20;

/// Keeps one relationship's records in a PostgreSQL database, which may hold many.
///
/// All of a process's stores with the same URL share at most nine connections, which run on a
/// thread of their own, so the store works under any executor. Clones are cheap.
///
/// It has no [locks](Store::try_lock): a lost connection does not prove that a process is dead, so
/// a worker's orders pass to another only when their leases run out. It knows that its records were
/// [restored](Store::is_restored) from a dump, but not from a copy of the server's files.
#[derive(Clone)]
pub struct PgStore(Arc<Relationship>);

impl PgStore {
    /// Connects to `url`, creating the schema `steward` there if this is its first use. A schema of
    /// an older format is read as it is, and upgraded just before the first append or erasure.
    ///
    /// The URL is libpq's, `postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE`. What it leaves
    /// out is taken from `PGPASSWORD`, `PGSSLMODE`, `PGSSLROOTCERT`, `PGSSLCERT` and `PGSSLKEY`.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the server cannot be reached or refuses, or the schema has a newer
    /// format. No message holds the password.
    pub async fn connect(url: &str, relationship_id: &RelationshipId) -> Result<Self, StoreError> {
        let store =
            Self(Arc::new(Relationship::new(Database::at(url)?, relationship_id.to_string())));
        store.read(0, 0).await?;
        Ok(store)
    }

    /// Lists, in order, the relationships that have records at `url`.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub async fn relationships(url: &str) -> Result<Vec<RelationshipId>, StoreError> {
        let database = Database::at(url)?;
        let shared = Arc::clone(&database);
        let list = async move {
            let mut ids = Vec::new();
            for row in shared.query(patience(0), RELATIONSHIPS, &[]).await? {
                let id = RelationshipId::new(row.try_get::<_, &str>(0)?);
                ids.push(id.map_err(|error| StoreError::Damaged {
                    place: "the table steward.relationships".to_owned(),
                    cause: error.to_string(),
                })?);
            }
            Ok(ids)
        };
        database.run(list).await
    }

    async fn run<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<Relationship>) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        self.0.database.run(work(Arc::clone(&self.0))).await
    }
}

impl fmt::Debug for PgStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PgStore").field(&self.0.database.settings.name).field(&self.0.id).finish()
    }
}

#[async_trait]
impl Store for PgStore {
    async fn append(&self, after: u64, records: &[Record]) -> Result<(), StoreError> {
        let records = records.to_vec();
        self.run(|shared| async move { shared.append(after, &records).await }).await
    }

    async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.run(|shared| async move { shared.read(after, limit).await }).await
    }

    async fn scan(&self, after: u64, bytes: usize) -> Result<Vec<Record>, StoreError> {
        self.run(|shared| async move { shared.scan(after, bytes).await }).await
    }

    async fn wait(&self, after: u64) -> Result<(), StoreError> {
        self.0.wait(after).await;
        Ok(())
    }

    async fn load_cache(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let key = key.to_owned();
        self.run(|shared| async move {
            let rows =
                shared.database.query(patience(ENTRY_BYTES), LOAD, &[&shared.id, &key]).await?;
            Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
        })
        .await
    }

    async fn save_cache(&self, key: &str, value: Vec<u8>) -> Result<(), StoreError> {
        let key = key.to_owned();
        self.run(|shared| async move {
            let time = patience(value.len());
            shared.database.query(time, SAVE, &[&shared.id, &key, &value]).await.map(drop)
        })
        .await
    }

    async fn erase(&self, revisions: &[u64]) -> Result<bool, StoreError> {
        let revisions = revisions.to_vec();
        self.run(|shared| async move { shared.erase(&revisions).await.map(|()| true) }).await
    }

    async fn is_restored(&self) -> Result<bool, StoreError> {
        self.run(|shared| async move {
            let rows =
                shared.database.query(patience(ENTRY_BYTES), RESTORED, &[&shared.id]).await?;
            Ok(rows.first().map(|row| row.try_get(0)).transpose()? == Some(true))
        })
        .await
    }
}
