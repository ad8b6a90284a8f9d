//! A host with the participants and runners that the cards on record describe.

mod folder;
mod guard;
mod trial;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use steward_core::artifacts::{Health, ParticipantId, ResourceCard};
use steward_core::{
    ActError, Attempt, Host, HostBuilder, Participant, Permit, Placed, Report, Request, Resolution,
    Runner, Setup, Store, async_trait,
};
use steward_local::{CommandParticipant, Console, Local};
use steward_mcp::McpResource;
use tokio::sync::Mutex;

pub use self::trial::{try_checks, try_out};

use self::folder::Folder;
use self::guard::{guard, local, neighbours};
use crate::context::builder;
use crate::exit::Failure;
use crate::output;
use crate::stores::Location;

/// The kind of resource that is a folder on this machine.
pub const DIRECTORY: &str = "directory";

/// A host whose participants and runners follow the record, which another process may change.
pub struct Attached {
    host: Arc<Host>,
    cards: Arc<Cards>,
}

struct Cards {
    host: Weak<Host>,
    store: Option<PathBuf>,
    neighbours: Vec<Setup>,
    current: Mutex<Current>,
}

#[derive(Default)]
struct Current {
    setup: Setup,
    /// By the folder that commands start in. That of the directories is under `None`.
    locals: HashMap<Option<Arc<str>>, Local>,
    participants: HashMap<ParticipantId, Arc<CommandParticipant>>,
    servers: BTreeMap<String, McpResource>,
}

impl Attached {
    /// Opens the store. Nothing is attached before the first [`refresh`](Self::refresh).
    pub async fn open(
        store: Arc<dyn Store>,
        location: &Location,
        capacity: Option<NonZeroUsize>,
    ) -> Result<Self, Failure> {
        let builder = capacity.into_iter().fold(builder(store), HostBuilder::capacity);
        let host = Arc::new(builder.open().await?);
        let store = location.directory().map(Path::to_owned);
        let neighbours = neighbours(&host, location).await?;
        let cards =
            Cards { host: Arc::downgrade(&host), store, neighbours, current: Mutex::default() };
        Ok(Self { host, cards: Arc::new(cards) })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Attaches whatever is new or changed on record. This also happens before every attempt.
    pub async fn refresh(&self) -> Result<(), Failure> {
        self.cards.refresh().await
    }

    /// Attaches one directory, whose commands get `console`. In place of a [`refresh`](Self::refresh),
    /// this gives a host that starts no participant, server or check.
    pub async fn operate_only(&self, card: &ResourceCard, console: Console) -> Result<(), Failure> {
        let local = local("/", self.cards.store.as_deref()).console(console);
        let setup = self.host.reader().setup().await?;
        self.cards.neighbours.iter().chain([&setup]).for_each(|it| guard(&local, it));
        let directory = local.directory(card).map_err(Failure::failed)?;
        self.host.attach_runner(card.resource_id.clone(), directory);
        Ok(())
    }

    /// The MCP servers that are attached.
    pub async fn servers(&self) -> Vec<McpResource> {
        self.cards.current.lock().await.servers.values().cloned().collect()
    }

    /// Stops the attempts here, and gives their orders back.
    pub async fn shutdown(self) -> Result<(), Failure> {
        let mut host = self.host;
        // An attempt that is starting holds the host for a moment.
        loop {
            match Arc::try_unwrap(host) {
                Ok(host) => return Ok(host.shutdown().await?),
                Err(shared) => host = shared,
            }
            tokio::task::yield_now().await;
        }
    }
}

impl Cards {
    async fn refresh(self: &Arc<Self>) -> Result<(), Failure> {
        let Some(reader) = self.host.upgrade().map(|host| host.reader()) else { return Ok(()) };
        let read = reader.setup().await?;
        if read == self.current.lock().await.setup {
            return Ok(());
        }
        // Read again in turn, or an older reading could replace a newer.
        let mut current = self.current.lock().await;
        let setup = reader.setup().await?;
        if let Some(host) = self.host.upgrade() {
            self.attach(&host, &mut current, setup);
        }
        Ok(())
    }

    fn attach(self: &Arc<Self>, host: &Host, current: &mut Current, setup: Setup) {
        // A command with no folder on record was registered by a program, which runs it itself.
        let commands = || setup.participants.iter().filter(|it| it.folder.is_some());
        let servers = || setup.resources.iter().filter(|it| it.card.kind == McpResource::KIND);
        let folders = commands().map(|it| &it.folder).chain(servers().map(|it| &it.folder));
        for folder in folders.cloned().chain([None]) {
            let base = folder.clone().unwrap_or_else(|| "/".into());
            current.locals.entry(folder).or_insert_with(|| local(&base, self.store.as_deref()));
        }
        for local in current.locals.values() {
            self.neighbours.iter().chain([&setup]).for_each(|it| guard(local, it));
        }

        let operated = |card: &ResourceCard| [DIRECTORY, McpResource::KIND].contains(&&*card.kind);
        for Placed { card, .. } in setup.resources.iter().filter(|it| !operated(&it.card)) {
            let mut earlier = current.setup.resources.iter().map(|it| &it.card);
            if earlier.any(|it| it.resource_id == card.resource_id && operated(it)) {
                refuse(host, card, format_args!("nothing here operates {}", card.resource_id));
            }
        }
        let checks = current.locals[&None].clone();
        host.attach_checker(move |card| checks.checker(card));
        let changed = setup.resources.iter().filter(|it| !current.setup.resources.contains(it));
        for Placed { card, .. } in changed.filter(|it| it.card.kind == DIRECTORY) {
            match Folder::new(&current.locals[&None], card) {
                Ok(directory) => host.attach_runner(card.resource_id.clone(), directory),
                Err(error) => refuse(host, card, error),
            }
        }
        let cards = setup.participants.iter().map(|it| &it.card);
        for card in cards.filter(|it| !it.seats.is_empty() && it.command.is_empty()) {
            host.attach_participant(
                card.participant_id.clone(),
                steward_core::conversation::Council,
            );
        }
        current.servers.retain(|id, _| servers().any(|it| it.card.resource_id == **id));
        let changed = servers().filter(|it| !current.setup.resources.contains(it));
        for Placed { card, folder, .. } in changed.filter(|it| it.folder.is_some()) {
            match McpResource::new(&current.locals[folder], card) {
                Ok(server) => {
                    current.servers.insert(card.resource_id.to_string(), server.clone());
                    host.attach_runner(card.resource_id.clone(), server);
                }
                Err(error) => refuse(host, card, error),
            }
        }
        current.participants.clear();
        for Placed { card, folder, .. } in commands() {
            let Ok(participant) = current.locals[folder].participant(card) else { continue };
            let id = card.participant_id.clone();
            current.participants.insert(id.clone(), Arc::new(participant));
            host.attach_participant(id.clone(), OnRecord { id, cards: self.clone() });
        }
        current.setup = setup;
    }
}

/// Takes the place of any runner that an earlier card gave, which would act in the wrong place.
fn refuse(host: &Host, card: &ResourceCard, cause: impl std::fmt::Display) {
    output::warn(&cause);
    host.attach_runner(card.resource_id.clone(), Unusable(cause.to_string()));
}

/// Denies every request, for this reason.
struct Unusable(String);

#[async_trait]
impl Runner for Unusable {
    async fn resolve(&self, _: &Request) -> Result<Resolution, String> {
        Err(self.0.clone())
    }

    async fn run(&self, _: &Permit) -> Result<serde_json::Value, ActError> {
        Err(ActError::Failed(self.0.clone()))
    }
}

/// Has a host run projects' checks, and nothing else.
pub async fn checker(host: &Host, location: &Location) -> Result<(), Failure> {
    let local = local("/", location.directory());
    guard(&local, &host.reader().setup().await?);
    neighbours(host, location).await?.iter().for_each(|it| guard(&local, it));
    host.attach_checker(move |card| local.checker(card));
    Ok(())
}

/// The participant as its card stands when an attempt starts, with the runners of that moment.
struct OnRecord {
    id: ParticipantId,
    cards: Arc<Cards>,
}

impl OnRecord {
    async fn now(&self) -> Result<Arc<CommandParticipant>, String> {
        self.cards.refresh().await.map_err(|failure| failure.to_string())?;
        let participant = self.cards.current.lock().await.participants.get(&self.id).cloned();
        participant.ok_or_else(|| format!("{} no longer has a command", self.id))
    }
}

#[async_trait]
impl Participant for OnRecord {
    async fn work(&self, attempt: Attempt) -> Result<Report, steward_core::Failure> {
        self.now().await?.work(attempt).await
    }

    async fn probe(&self) -> Health {
        match self.now().await {
            Ok(participant) => participant.probe().await,
            Err(_) => Health::Unknown,
        }
    }
}
