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
mod session;
mod view;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use steward_core::{ActError, Permit};

pub(super) use self::changes::{Change, Role};
pub(super) use self::masks::Masks;
use self::outside::Outside;
use self::session::{Service, Session};
use self::view::View;
use super::exec::{Command, Started};
use super::job::Job;
use super::place::resource;
use super::route::Route;
use super::{Directory, Ending, Ran, Root};
use crate::error::cause;

/// A service that ends within this time is reported like any other command.
const STARTING: Duration = Duration::from_millis(300);

impl Directory {
    pub(super) async fn transact(
        &self,
        job: Job,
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
        let (mut started, view) = self.follow(job, permit, start).await?;
        if command.call.background
            && tokio::time::timeout(STARTING, started.process.exit()).await.is_err()
        {
            return session.serve(Service { started, view }, &command.call).map(|ran| json!(ran));
        }
        let mut ran = self.run_to_end(&mut started, &command, &mut outside, permit).await?;
        let cut_short = ran.ending == Ending::TimedOut || started.process.overrun().is_some();
        let (is_outward, mut notes) = outside.close(ran.success);
        ran.notes.append(&mut notes);
        self.0.explain(&mut ran, &view.folder, &view.withheld);
        if cut_short && !is_outward {
            // What it wrote may be only half of what it meant to.
            ran.notes.push("its changes were discarded".to_owned());
            let look = move |root: &Root| root.ensure_nothing_appeared(&view, &command);
            return self
                .blocking(look)
                .await
                .flatten()
                .map(|()| json!(ran))
                .map_err(ActError::Failed);
        }
        self.land(ran, view, is_outward, command, permit).await
    }

    async fn run_to_end(
        &self,
        started: &mut Started,
        command: &Command,
        outside: &mut Outside,
        permit: &Permit,
    ) -> Result<Ran, ActError> {
        let wanted = tokio::select! {
            ran = started.finish(&command.call) => return ran,
            wanted = outside.until_approval_is_needed(command, permit) => wanted,
        };
        started.process.kill();
        Err(permit.hold(wanted, String::new(), &Value::Null).await)
    }
}

impl Root {
    /// Fails if a command could have read what was not there to be hidden when it started.
    fn ensure_nothing_appeared(&self, view: &View, command: &Command) -> Result<(), String> {
        let (then, now) = (&view.withheld.unreadable, self.unreadable(&command.rules));
        let is_new = |place: &&std::path::PathBuf| {
            then.around(place).is_none()
                && !self.cache.covers(place)
                && !place.iter().any(super::drafts::is_draft)
        };
        now.places.iter().find(is_new).map_or(Ok(()), |place| {
            let name = resource(&self.id, place);
            Err(format!("{name} appeared while it ran, and the grant may not read that, so its output is withheld"))
        })
    }
}
