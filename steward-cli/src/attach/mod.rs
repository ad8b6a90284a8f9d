//! A host with the participants and runners that the cards on record describe.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use steward_core::artifacts::{
    Artifact, Health, ParticipantCard, ParticipantId, RelationshipId, ResourceCard,
};
use steward_core::{
    ActError, Attempt, Host, Participant, Permit, Placed, Report, Request, Resolution, Runner,
    Setup, Store, async_trait,
};
use steward_local::{CommandParticipant, Local};
use steward_mcp::McpResource;
use tokio::sync::Mutex;

use crate::context::{builder, credential};
use crate::exit::Failure;
use crate::folder::Folder;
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
    pub async fn open(store: Arc<dyn Store>, location: &Location) -> Result<Self, Failure> {
        let host = Arc::new(builder(store).open().await?);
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

fn local(folder: &str, store: Option<&Path>) -> Local {
    store.into_iter().fold(Local::new(folder).credentials(credential), Local::protect)
}

/// The run files and programs of the store's other relationships. Whoever could change one would
/// act with that relationship's authority at its next run.
async fn neighbours(host: &Host, location: &Location) -> Result<Vec<Setup>, Failure> {
    let own = host.reader().relationship().await?.map(|it| it.relationship_id);
    let mut setups = Vec::new();
    for id in location.relationships().await? {
        if own.as_ref() == Some(&id) {
            continue;
        }
        match commands_of(&id, location).await {
            Ok(setup) => setups.push(setup),
            // One damaged relationship must not stop the work of all the others.
            Err(failure) => output::warn(failure.at(format_args!("{id}'s files are not guarded"))),
        }
    }
    Ok(setups)
}

/// A relationship's setup without its folders, which are not this host's to manage.
async fn commands_of(id: &RelationshipId, location: &Location) -> Result<Setup, Failure> {
    let host = builder(location.open(id).await?).open().await?;
    let mut setup = host.reader().setup().await?;
    for resource in &mut setup.resources {
        Arc::make_mut(&mut resource.card).path = None;
    }
    Ok(setup)
}

/// Tells `local` of every run file, managed folder and program, whichever folder they come from.
fn guard(local: &Local, setup: &Setup) {
    let files = setup.run_files.iter();
    let local = files.fold(local.clone(), |local, file| local.protect_from_writing(&**file));
    for Placed { card, folder, .. } in &setup.participants {
        let command = anchored(&card.command, folder.as_deref());
        local.enrol(&ParticipantCard { command, ..(**card).clone() });
    }
    for Placed { card, folder, .. } in &setup.resources {
        let mut card = (**card).clone();
        card.command = anchored(&card.command, folder.as_deref());
        local.enrol(&card);
        if let Some((file, folder)) = McpResource::mapping_file(&card).zip(folder.as_deref()) {
            drop(local.clone().protect_from_writing(Local::new(folder).path_of(file)));
        }
    }
}

/// A command's words as the paths that they would be in its own folder.
fn anchored(command: &[String], folder: Option<&str>) -> Vec<String> {
    let Some((folder, program)) = folder.zip(command.first()) else { return Vec::new() };
    let anchor = |word: &str| Path::new(folder).join(word).to_string_lossy().into_owned();
    let in_folder = program.contains('/') && !program.starts_with("~/");
    let arguments = command[1..].iter().filter_map(|word| match word.strip_prefix('-') {
        Some(option) => Some(option.split_once('=')?.1),
        None => Some(word.as_str()),
    });
    let program = if in_folder { anchor(program) } else { program.clone() };
    [program].into_iter().chain(arguments.map(anchor)).collect()
}

/// Finds out before a card is recorded whether it could be attached.
pub fn try_out(artifact: &Artifact, folder: &str, location: &Location) -> Result<(), Failure> {
    match artifact {
        Artifact::Resource(card) if card.kind == DIRECTORY => local(folder, location.directory())
            .directory(card)
            .map(drop)
            .map_err(Failure::bad_input),
        Artifact::Resource(card) if card.kind == McpResource::KIND => {
            let server = McpResource::new(&local(folder, location.directory()), card);
            server.map(drop).map_err(Failure::bad_input)
        }
        Artifact::Resource(card) if card.path.is_some() => {
            output::warn(format_args!(
                "nothing here operates {}, of kind {}; a folder is of kind {DIRECTORY}",
                card.resource_id, card.kind
            ));
            Ok(())
        }
        Artifact::Participant(card) => match &card.command[..] {
            [line] if line.contains(' ') && !Path::new(folder).join(line).exists() => {
                let words = Vec::from_iter(line.split_whitespace()).join(", ");
                Err(Failure::bad_input(format_args!("no shell reads a command; write [{words}]")))
            }
            _ => Ok(()),
        },
        _ => Ok(()),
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

/// Finds out before a project is recorded whether checks could run in its folder.
pub fn try_checks(card: &ResourceCard, location: &Location) -> Result<(), Failure> {
    local("/", location.directory()).checker(card).map(drop).map_err(Failure::bad_input)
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
