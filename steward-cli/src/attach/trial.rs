//! Trying a card before it is recorded.

use std::path::Path;

use steward_core::artifacts::{Artifact, ResourceCard};
use steward_mcp::McpResource;

use super::DIRECTORY;
use super::guard::local;
use crate::exit::Failure;
use crate::output;
use crate::stores::Location;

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

/// Finds out before a project is recorded whether checks could run in its folder.
pub fn try_checks(card: &ResourceCard, location: &Location) -> Result<(), Failure> {
    local("/", location.directory()).checker(card).map(drop).map_err(Failure::bad_input)
}
