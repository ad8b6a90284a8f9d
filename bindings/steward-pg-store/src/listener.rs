//! One connection that listens for the appends to every relationship that is waited on.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::connection::{Connection, Task};
use crate::database::{Database, lock, patience, within};
use crate::failure::Failure;
use crate::relationship::Seen;
use crate::settings::Settings;

/// Tells the listeners a relationship's last revision.
///
/// It is a transaction of its own because PostgreSQL commits those that notify one at a time,
/// which would make all relationships queue for each other's syncs.
pub(crate) const ANNOUNCE: &str =
    "SELECT pg_notify('steward', revision || ' ' || id) FROM steward.relationships WHERE id = $1";
const REVISIONS: &str = "SELECT id, revision FROM steward.relationships WHERE id = ANY($1)";
/// How often the revisions are asked for. That finds an append whose writer died before announcing
/// it, and a connection that has gone silent.
const POLL: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Listener {
    audience: Arc<Audience>,
    task: OnceLock<Task>,
}

#[derive(Default)]
struct Audience {
    members: Mutex<HashMap<String, Vec<Weak<Seen>>>>,
    joined: Notify,
}

impl Listener {
    /// Keeps `seen` up to date for as long as it lives.
    pub(crate) fn follow(database: &Database, id: &str, seen: &Arc<Seen>) {
        let Self { audience, task } = &database.listener;
        lock(&audience.members).entry(id.to_owned()).or_default().push(Arc::downgrade(seen));
        audience.joined.notify_one();
        task.get_or_init(|| {
            let (audience, settings) = (Arc::clone(audience), Arc::clone(&database.settings));
            let listen = async move {
                loop {
                    // A waiter can do nothing about a failure, and reads and appends report it.
                    let _ = audience.listen(&settings).await;
                    sleep(RECONNECT).await;
                }
            };
            Task(database.runtime.spawn(listen).abort_handle())
        });
    }
}

impl Audience {
    async fn listen(&self, settings: &Settings) -> Result<Infallible, Failure> {
        let (sender, mut notifications) = mpsc::unbounded_channel();
        let mut connection = Connection::open(settings, Some(sender)).await?;
        within(patience(0), connection.query("LISTEN steward", &[])).await?;
        // The first tick comes at once, and covers whatever happened while nobody listened.
        let mut poll = interval(POLL);
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                news = notifications.recv() => {
                    let news = news.ok_or_else(|| Failure::Lost("connection closed".to_owned()))?;
                    // Any user of the database can notify, so this is a hint and not the truth.
                    if self.is_news(news.payload()) == Some(true) {
                        while notifications.try_recv().is_ok() {}
                    } else {
                        continue;
                    }
                }
                () = self.joined.notified() => {}
                _ = poll.tick() => {}
            }
            let ids = self.ids();
            for row in within(patience(0), connection.query(REVISIONS, &[&ids])).await? {
                let revision = row.try_get::<_, i64>(1)?.cast_unsigned();
                self.members(row.try_get(0)?).iter().for_each(|seen| seen.raise(revision));
            }
        }
    }

    fn is_news(&self, payload: &str) -> Option<bool> {
        let (revision, id) = payload.split_once(' ')?;
        let revision: u64 = revision.parse().ok()?;
        Some(self.members(id).iter().any(|seen| seen.revision() < revision))
    }

    fn members(&self, id: &str) -> Vec<Arc<Seen>> {
        lock(&self.members).get(id).into_iter().flatten().filter_map(Weak::upgrade).collect()
    }

    fn ids(&self) -> Vec<String> {
        let mut members = lock(&self.members);
        members.retain(|_, members| {
            members.retain(|seen| seen.strong_count() > 0);
            !members.is_empty()
        });
        members.keys().cloned().collect()
    }
}
