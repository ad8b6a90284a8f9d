//! What no participant or program may reach: the store, and every run file and command on record.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use steward_core::artifacts::{ParticipantCard, RelationshipId};
use steward_core::{Host, Placed, Setup};
use steward_local::Local;
use steward_mcp::McpResource;

use crate::context::{builder, credential};
use crate::exit::Failure;
use crate::output;
use crate::stores::Location;

pub fn local(folder: &str, store: Option<&Path>) -> Local {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let tell_once = |text: &str| {
        if TOLD.lock().is_ok_and(|mut told| told.insert(text.to_owned())) {
            output::warn(text);
        }
    };
    let local = Local::new(folder).credentials(credential).notices(tell_once);
    store.into_iter().fold(local, Local::protect)
}

/// The run files and programs of the store's other relationships. Whoever could change one would
/// act with that relationship's authority at its next run.
pub async fn neighbours(host: &Host, location: &Location) -> Result<Vec<Setup>, Failure> {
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
pub fn guard(local: &Local, setup: &Setup) {
    let files = setup.run_files.iter();
    let local = files.fold(local.clone(), |local, file| local.protect_from_writing(&**file));
    for Placed { card, folder, .. } in &setup.participants {
        let command = anchored(&card.command, folder.as_deref());
        let writable = writable(&card.writable, folder.as_deref());
        local.enrol(&ParticipantCard { command, writable, ..(**card).clone() });
    }
    for Placed { card, folder, .. } in &setup.resources {
        let mut card = (**card).clone();
        card.command = anchored(&card.command, folder.as_deref());
        card.writable = writable(&card.writable, folder.as_deref());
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
    let argument = |word: &String| match word.starts_with('-') {
        true => word
            .split_once('=')
            .map_or(word.clone(), |(name, path)| format!("{name}={}", anchor(path))),
        false => anchor(word),
    };
    let program = if in_folder { anchor(program) } else { program.clone() };
    [program].into_iter().chain(command[1..].iter().map(argument)).collect()
}

/// The paths under a card's `writable`, as they are from its own folder.
fn writable(written: &[String], folder: Option<&str>) -> Vec<String> {
    let local = Local::new(folder.unwrap_or_default());
    written.iter().map(|it| local.path_of(it).to_string_lossy().into_owned()).collect()
}
