//! The connections that all of a process's stores with one URL share, and the thread behind them.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{env, io};

use steward_core::StoreError;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::listener::Listener;
use crate::settings::Settings;

/// How many requests run at once. The listener has a connection besides.
const CONNECTIONS: usize = 8;
/// How long a small request may wait for a connection, and then for its answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// A large request gets a second more for this many bytes.
const BYTES_A_SECOND: usize = 1 << 20;

/// Connections outlive the runtime of whoever first needed them, so they have their own. It also
/// lets the store work under any executor, and finish an append whose caller has gone.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("steward-pg").enable_all().build()
});
static DATABASES: Mutex<Vec<(String, Weak<Database>)>> = Mutex::new(Vec::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How long to wait for the answer to a request that carries `bytes`.
pub(crate) fn patience(bytes: usize) -> Duration {
    PATIENCE + Duration::from_secs((bytes / BYTES_A_SECOND) as u64)
}

/// Gives up on an answer after `time`.
pub(crate) async fn within<T>(
    time: Duration,
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silent = |_| Failure::Lost(format!("no answer within {} s", time.as_secs()));
    timeout(time, request).await.map_err(silent)?
}

pub(crate) struct Database {
    pub(crate) settings: Arc<Settings>,
    pub(crate) listener: Listener,
    pub(crate) runtime: &'static Runtime,
    idle: Mutex<Vec<Connection>>,
    vacancies: Semaphore,
}

impl Database {
    pub(crate) fn at(url: &str) -> Result<Arc<Self>, StoreError> {
        let mut databases = lock(&DATABASES);
        databases.retain(|(_, database)| database.strong_count() > 0);
        let known = databases.iter().filter(|(known, _)| known == url);
        if let Some(database) = known.filter_map(|(_, database)| database.upgrade()).next() {
            return Ok(database);
        }
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let settings = Settings::parse(url, variable).map_err(StoreError::Unavailable)?;
        let database = Arc::new(Self {
            settings: Arc::new(settings),
            listener: Listener::default(),
            runtime: RUNTIME
                .as_ref()
                .map_err(|error| StoreError::Unavailable(error.to_string()))?,
            idle: Mutex::default(),
            vacancies: Semaphore::new(CONNECTIONS),
        });
        databases.push((url.to_owned(), Arc::downgrade(&database)));
        Ok(database)
    }

    /// Runs `work` to its end on the connections' own thread.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, StoreError> {
        let outcome = self.runtime.spawn(work).await;
        match outcome.unwrap_or_else(|error| Err(Failure::Lost(error.to_string()))) {
            Ok(output) => Ok(output),
            Err(Failure::Store(error)) => Err(error),
            Err(Failure::Refused(cause) | Failure::Lost(cause)) => {
                Err(StoreError::Unavailable(format!("{}: {cause}", self.settings.name)))
            }
        }
    }

    pub(crate) async fn borrow(&self) -> Result<Loan<'_>, Failure> {
        let vacancy = timeout(PATIENCE, self.vacancies.acquire()).await.ok().and_then(Result::ok);
        let busy = || Failure::Refused("all connections are waiting for the server".to_owned());
        let _vacancy = vacancy.ok_or_else(busy)?;
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|connection| !connection.client.is_closed());
            idle.pop()
        };
        let connection = match idle {
            Some(connection) => connection,
            None => Connection::open(&self.settings, None).await?,
        };
        Ok(Loan { connection, database: self, _vacancy })
    }

    /// Runs a statement that is safe to repeat, on a new connection if the first one proves dead.
    pub(crate) async fn query(
        &self,
        time: Duration,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Failure> {
        let mut repeated = false;
        loop {
            let mut loan = self.borrow().await?;
            let outcome = within(time, loan.connection.query(sql, parameters)).await;
            match loan.end(outcome) {
                Err(Failure::Lost(_)) if !repeated => repeated = true,
                outcome => return outcome,
            }
        }
    }
}

/// A connection in use. It goes back to be used again only after a request that went well.
pub(crate) struct Loan<'a> {
    pub(crate) connection: Connection,
    database: &'a Database,
    _vacancy: SemaphorePermit<'a>,
}

impl Loan<'_> {
    pub(crate) fn end<T>(self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        let mut idle = lock(&self.database.idle);
        match outcome {
            Ok(_) => idle.push(self.connection),
            // Whatever cut this one off has probably cut off the others, unnoticed.
            Err(Failure::Lost(_)) => idle.clear(),
            Err(_) => {}
        }
        outcome
    }
}
