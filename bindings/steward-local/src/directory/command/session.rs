//! What the commands of one order share: a loopback, a home, by-products and services.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};

use steward_core::{ActError, Effect, Permit};
use steward_sandbox::Network;

use super::view::View;
use crate::directory::call::Call;
use crate::directory::exec::{Started, Withheld};
use crate::directory::{Ending, Ran, Root};
use crate::local::lock;
use crate::process::Scratch;

/// The most services that one order may have running.
const MAX_SERVICES: usize = 32;

/// It lasts as long as the order's attempt. Its folder lasts as long as the order.
pub(super) struct Session {
    pub network: Arc<Network>,
    pub folder: Scratch,
    services: Mutex<Vec<Service>>,
    /// The hosts that a command needed approval for when it could no longer be stopped.
    pub wanted: Mutex<Vec<(Call, Effect)>>,
    /// Held while the layer of by-products changes.
    pub turn: Mutex<()>,
}

pub(super) struct Service {
    pub started: Started,
    pub view: View,
}

fn folder_name(scope: &str) -> String {
    format!("order-{scope}")
}

impl Session {
    /// That of the order with this scope. Cards with a network and cards without do not share one.
    pub fn of(scope: &str, network: bool) -> io::Result<Arc<Self>> {
        static ALL: Mutex<BTreeMap<(String, bool), Weak<Session>>> = Mutex::new(BTreeMap::new());
        let (mut all, key) = (lock(&ALL), (scope.to_owned(), network));
        if let Some(session) = all.get(&key).and_then(Weak::upgrade) {
            return Ok(session);
        }
        let (network, folder) =
            (Network::new(network)?.into(), Scratch::lasting(&folder_name(scope))?);
        let (services, wanted, turn) = Default::default();
        let session = Arc::new(Self { network, folder, services, wanted, turn });
        all.retain(|_, it| it.strong_count() > 0);
        all.insert(key, Arc::downgrade(&session));
        Ok(session)
    }

    pub fn keep_for(self: &Arc<Self>, permit: &Permit) {
        let (session, name) = (self.clone(), folder_name(&permit.scope()));
        permit.on_end(move |order_ended| {
            lock(&session.services).clear();
            if order_ended {
                Scratch::discard(&name);
            }
        });
    }

    /// Keeps a command running, and gives its reply.
    pub fn serve(&self, service: Service, call: &Call) -> Result<Ran, ActError> {
        let Started { process, stdout } = &service.started;
        let mut ran = Ran::new(
            &call.program,
            Ending::Exited { exit_code: 0 },
            stdout.text(),
            process.stderr.text(),
        );
        ran.summary = format!("{} is running in the background", call.program);
        ran.notes.push(
            "it reaches only this order's loopback, and what it writes is not kept".to_owned(),
        );
        let mut services = lock(&self.services);
        if services.len() >= MAX_SERVICES {
            return Err(ActError::Failed(format!(
                "an order can have at most {MAX_SERVICES} services"
            )));
        }
        services.push(service);
        Ok(ran)
    }

    /// Lets a directory's services see it as it is now. Returns a note on each that has ended, or is
    /// stopped since it could read what is now `withheld`.
    pub fn refresh(&self, root: &Root, withheld: &Withheld) -> Vec<String> {
        let mut notes = Vec::new();
        lock(&self.services).retain(|Service { started, view }| {
            if view.root != root.path {
                return true;
            }
            let is_hidden = |place: &std::path::PathBuf| {
                view.withheld.unreadable.around(place).is_some() || root.cache.covers(place)
            };
            let why = match () {
                () if started.process.has_ended() => {
                    format!("has ended: {}", started.process.stderr_tail())
                }
                () if !withheld.unreadable.places.iter().all(is_hidden) => {
                    "was stopped, since a file appeared that the grant may not read; start it again"
                        .to_owned()
                }
                () if started.process.refresh(&self.network, &root.path).is_err() => {
                    "has ended".to_owned()
                }
                () => return true,
            };
            notes.push(format!("the service {} {why}", view.program));
            false
        });
        notes
    }
}
