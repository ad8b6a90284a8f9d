//! One session with the server, set up for Steward and with the schema in place.

use std::collections::HashMap;
use std::future::poll_fn;

use steward_core::{FORMAT_VERSION, StoreError};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Notification, Row, Statement};

use crate::failure::Failure;
use crate::settings::Settings;

const SCHEMA: &str = include_str!("schema.sql");
/// The store's promises must not depend on the defaults of a role or database. A
/// `synchronous_commit` other than `off` flushes at least the local disk, and is left as it is.
const SESSION: &str = "SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";
const FORMAT: &str = "SELECT max(version) FROM steward.format";

/// A task that ends when this is dropped.
pub(crate) struct Task(pub(crate) AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    statements: HashMap<&'static str, Statement>,
    /// Without this, a connection to a silent server would wait for its answers for ever.
    _driver: Task,
}

impl Connection {
    /// Connects. `notifications` gets what the session listens to, and is dropped when it ends.
    pub(crate) async fn open(
        settings: &Settings,
        notifications: Option<UnboundedSender<Notification>>,
    ) -> Result<Self, Failure> {
        let time = settings.connect_timeout();
        let silent = |_| Failure::Refused(format!("no connection within {} s", time.as_secs()));
        let connection = timeout(time, Self::connect(settings, notifications)).await;
        let connection = connection.map_err(silent)?.map_err(Failure::before_sending)?;
        timeout(time, connection.set_up())
            .await
            .map_err(silent)?
            .map_err(Failure::before_sending)?;
        Ok(connection)
    }

    async fn connect(
        settings: &Settings,
        notifications: Option<UnboundedSender<Notification>>,
    ) -> Result<Self, Failure> {
        let (mut config, mut first_failure) = (settings.config.clone(), None);
        for mode in settings.tls.attempts {
            match config.ssl_mode(*mode).connect(settings.tls.connector.clone()).await {
                Err(error) => _ = first_failure.get_or_insert(Failure::from(error)),
                Ok((client, mut socket)) => {
                    let driver = tokio::spawn(async move {
                        while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                            if let (AsyncMessage::Notification(news), Some(listener)) =
                                (message, &notifications)
                            {
                                let _ = listener.send(news);
                            }
                        }
                    });
                    let _driver = Task(driver.abort_handle());
                    return Ok(Self { client, statements: HashMap::new(), _driver });
                }
            }
        }
        Err(first_failure.unwrap_or_else(|| Failure::Refused("no way to connect".to_owned())))
    }

    async fn set_up(&self) -> Result<(), Failure> {
        self.client.batch_execute(SESSION).await?;
        let row = match self.client.query_typed_one(FORMAT, &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                self.client.batch_execute(SCHEMA).await?;
                self.client.query_typed_one(FORMAT, &[]).await?
            }
            row => row?,
        };
        match row.try_get::<_, Option<i32>>(0)?.and_then(|version| u32::try_from(version).ok()) {
            Some(FORMAT_VERSION) => Ok(()),
            Some(version) if version > FORMAT_VERSION => {
                Err(StoreError::NewerFormat(version).into())
            }
            _ => Err(Failure::Store(StoreError::Damaged {
                place: "the table steward.format".to_owned(),
                cause: "it names no format".to_owned(),
            })),
        }
    }

    /// Prepares `sql` the first time, so that each later use is one round trip.
    pub(crate) async fn statement(&mut self, sql: &'static str) -> Result<Statement, Failure> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await?;
        self.statements.insert(sql, statement.clone());
        Ok(statement)
    }

    pub(crate) async fn query(
        &mut self,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Failure> {
        let statement = self.statement(sql).await?;
        Ok(self.client.query(&statement, parameters).await?)
    }
}
