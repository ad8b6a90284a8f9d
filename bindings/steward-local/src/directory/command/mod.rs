//! A command as a transaction.
//!
//! It runs on a copy-on-write view of the directory. Its changes are then listed,
//! the gate judges each, and they are applied together, held for the Principal, or discarded.

mod apply;
mod changes;
mod diff;
mod held;
mod judge;
mod land;
mod masks;
mod outside;
mod private;
mod recover;
mod session;
mod staging;
mod view;
mod walk;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use steward_core::{ActError, Permit};

pub(super) use self::changes::{Change, Role};
pub(super) use self::masks::Masks;
use self::outside::Outside;
use self::session::{Service, Session};
use super::exec::{Command, Started};
use super::job::Job;
use super::route::Route;
use super::server::{Conversation, converse};
use super::{Directory, Ending, Root};
use crate::error::cause;
use crate::process::EchoFilter;

/// A service that ends within this time is reported like any other command.
const STARTING: Duration = Duration::from_millis(300);

/// What runs on the view.
pub(super) enum Run {
    /// A command, until it ends.
    Exec(Job),
    /// The card's own program, until this has its answer.
    Server(Conversation),
}

impl Directory {
    pub(super) async fn transact(
        &self,
        run: Run,
        command: Arc<Command>,
        permit: &Permit,
    ) -> Result<Value, ActError> {
        if let Some(held) = permit.held().filter(|held| !held.is_null()) {
            return self.land_held(held, command, permit).await;
        }
        let scope = permit.scope();
        let session = self.blocking(move |root| Session::of(&scope, root.terms.network)).await;
        let session =
            session.map_err(ActError::Failed)?.map_err(|it| ActError::Failed(cause(it)))?;
        session.keep_for(permit);

        let mut outside = Outside::open(self, &command, &session, permit).await?;
        let (asked, shared, opened) = (command.clone(), session.clone(), outside.opened());
        let start =
            move |root: &Root, route: &Route| root.start_in_view(route, &asked, &shared, opened);
        let (ended, view): (Pin<Box<dyn Future<Output = _> + Send>>, _) = match run {
            Run::Server(conversation) => {
                let started = self.blocking(move |root| start(root, &Route::default())).await;
                let (child, view) = started.map_err(ActError::Failed)??;
                (Box::pin(converse(child, conversation, &command.call)), view)
            }
            Run::Exec(job) => {
                let (child, view) = self.follow(job, permit, start).await?;
                let mut started = Started::from(child);
                if command.call.background
                    && tokio::time::timeout(STARTING, started.process.exit()).await.is_err()
                {
                    return session
                        .serve(Service { started, view }, &command.call)
                        .map(|ran| json!(ran));
                }
                if started.stdout.has_echo() || started.process.stderr.has_echo() {
                    let (root, command, then) =
                        (self.0.clone(), command.clone(), view.withheld.unreadable.clone());
                    let filter: EchoFilter =
                        Arc::new(move || root.ensure_nothing_appeared(&then, &command).is_ok());
                    [&started.stdout, &started.process.stderr]
                        .into_iter()
                        .for_each(|it| it.filter_echo(&filter));
                }
                let call = &command.call;
                let ended = async move {
                    let ran = started.finish(call).await?;
                    Ok((ran.ending == Ending::TimedOut || started.process.overrun().is_some(), ran))
                };
                (Box::pin(ended), view)
            }
        };
        let (cut_short, mut ran) = tokio::select! {
            ended = ended => ended?,
            wanted = outside.until_approval_is_needed(&command, permit) => {
                return Err(permit.hold(wanted, String::new(), &Value::Null).await);
            }
        };
        let (is_outward, mut notes) = outside.close(&command, ran.success);
        ran.notes.append(&mut notes);
        self.0.explain(&mut ran, &view.folder, &view.withheld);
        if cut_short && !is_outward {
            // What it wrote may be only half of what it meant to.
            ran.notes.push("its changes were discarded".to_owned());
            let look = move |root: &Root| {
                root.ensure_nothing_appeared(&view.withheld.unreadable, &command)
            };
            return self
                .blocking(look)
                .await
                .flatten()
                .map(|()| json!(ran))
                .map_err(ActError::Failed);
        }
        self.land(ran, view, is_outward, command, permit).await
    }
}
