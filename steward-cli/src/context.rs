//! The options that every command takes, and the store and relationship that they pick.

use std::ffi::OsString;
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use steward_core::artifacts::RelationshipId;
use steward_core::{Host, HostBuilder, Principal, Reader, Store};

use crate::attach::Attached;
use crate::exit::{Exit, Failure, Outcome};
use crate::secrets::Masked;
use crate::stores::Location;
use crate::{folders, output};

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Context {
    /// The store: a directory or a postgres:// URL [default: ~/.local/state/steward]
    #[arg(long, global = true, env = "STEWARD_STORE", hide_env_values = true, value_name = "DIR")]
    store: Option<OsString>,
    /// The relationship, if the store holds several
    #[arg(long, global = true, env = "STEWARD_RELATIONSHIP", value_name = "ID")]
    relationship: Option<RelationshipId>,
    /// Print JSON alone on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

impl Context {
    pub fn location(&self) -> Result<Location, Failure> {
        Location::new(self.store.as_deref())
    }

    /// The relationship that `--relationship` names.
    pub fn named(&self) -> Option<&RelationshipId> {
        self.relationship.as_ref()
    }

    /// The relationship that `--relationship` names, or the only one in the store. `None` if the
    /// store has none. Those that `exec` keeps for folders do not count.
    pub async fn chosen(&self) -> Result<Option<RelationshipId>, Failure> {
        if self.relationship.is_some() {
            return Ok(self.relationship.clone());
        }
        let location = self.location()?;
        let mut all = location.relationships().await?;
        all.retain(|id| !folders::is_of_folder(id));
        only(all, &location)
    }

    /// The same, but in a folder where `exec` has run, it is that folder's relationship unless another
    /// works there too.
    async fn chosen_here(&self) -> Result<Option<RelationshipId>, Failure> {
        if self.relationship.is_some() {
            return Ok(self.relationship.clone());
        }
        let location = self.location()?;
        let mut all = location.relationships().await?;
        let nearest = folders::nearest(&all);
        all.retain(|id| !folders::is_of_folder(id));
        let Some((folder, own)) = nearest else { return only(all, &location) };
        let mut here = vec![own];
        for id in all {
            let setup = builder(location.open(&id).await?).open().await?.reader().setup().await?;
            here.extend(folders::works_in(&setup, &folder).then_some(id));
        }
        only(here, &location)
    }

    /// How a later command about the same relationship starts, for a hint.
    pub async fn invocation(&self, reader: &Reader) -> String {
        let own = reader.relationship().await.ok().flatten().map(|it| it.relationship_id);
        let unnamed = Self { store: self.store.clone(), relationship: None, json: false };
        match own {
            Some(own) if !unnamed.chosen_here().await.is_ok_and(|it| it.as_ref() == Some(&own)) => {
                format!("steward --relationship {own}")
            }
            _ => "steward".to_owned(),
        }
    }

    /// These options, with the relationship picked if only one of several has this project or,
    /// where none has it, only one has projects at all.
    pub async fn for_project(&self, project: Option<&str>) -> Result<Self, Failure> {
        let mut relationship = self.relationship.clone();
        if relationship.is_none() {
            let location = self.location()?;
            let all = location.relationships().await?;
            let (mut with_it, mut with_any) = (Vec::new(), Vec::new());
            for id in all.iter().filter(|_| all.len() > 1) {
                let host = builder(location.open(id).await?).open().await?;
                if let Some(project) = project
                    && host.reader().project(project).await.is_ok()
                {
                    with_it.push(id.clone());
                } else if !host.reader().projects().await?.is_empty() {
                    with_any.push(id.clone());
                }
            }
            let mut found = if with_it.is_empty() { with_any } else { with_it };
            relationship = found.pop().filter(|_| found.is_empty());
        }
        Ok(Self { store: self.store.clone(), relationship, json: self.json })
    }

    /// The records of the chosen relationship, which has to exist.
    pub async fn store(&self) -> Result<Arc<dyn Store>, Failure> {
        self.existing(self.chosen_here().await?).await
    }

    /// The same for a participant or a Steward to work in. A folder's relationship allows every
    /// action, so it is never picked for them.
    pub async fn store_for_work(&self) -> Result<Arc<dyn Store>, Failure> {
        self.existing(self.chosen().await?).await
    }

    async fn existing(&self, id: Option<RelationshipId>) -> Result<Arc<dyn Store>, Failure> {
        let location = self.location()?;
        let Some(id) = id else {
            return Err(Failure::failed(format_args!(
                "{location} holds no relationship; `steward run FILE` starts one"
            )));
        };
        tracing::debug!(%location, relationship = %id, "opening");
        let store = location.open(&id).await?;
        if store.read(0, 1).await?.is_empty() {
            return Err(Failure::failed(format_args!("{location} holds no relationship {id}")));
        }
        Ok(store)
    }

    /// The records of a relationship that an input names, and that need not exist yet.
    pub async fn store_of(&self, id: &RelationshipId) -> Result<Arc<dyn Store>, Failure> {
        match self.relationship.as_ref().filter(|picked| *picked != id) {
            Some(picked) => Err(Failure::bad_input(format_args!(
                "the file is about the relationship {id}, but --relationship picks {picked}"
            ))),
            None => self.location()?.open(id).await,
        }
    }

    /// A host for the chosen relationship, with nothing attached, to which a run that was killed no
    /// longer looks alive. A directory that it left half changed is put right first.
    pub async fn host(&self) -> Result<Host, Failure> {
        let host = builder(self.store().await?).open().await?;
        // A store that may only be read is still shown, as it stands.
        if let Err(error) = host.notice_crashes().await {
            output::warn(format_args!("work that is shown in progress may have stopped: {error}"));
        } else if !host.finish_commands().await? {
            let attached = Attached::open(self.store().await?, &self.location()?, None).await?;
            attached.refresh().await?;
            attached.host().finish_commands().await?;
        }
        Ok(host)
    }

    pub async fn principal(&self) -> Result<Principal, Failure> {
        Ok(self.host().await?.principal())
    }

    pub async fn reader(&self) -> Result<Reader, Failure> {
        Ok(self.host().await?.reader())
    }

    /// Prints `value` with its secrets masked under `--json`, and otherwise the text, which must be
    /// masked and safe for a terminal.
    pub fn print<T: Display>(&self, value: &impl Serialize, text: impl FnOnce() -> T) -> Outcome {
        self.print_exact(&Masked(value), text)
    }

    /// The same with nothing masked, for somebody who will act on it.
    pub fn print_exact<T: Display>(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> Outcome {
        if self.json {
            output::print(output::json(value)?)?;
        } else {
            output::print(text())?;
        }
        Ok(Exit::Done)
    }

    /// Says what the Principal has just done to `id`, as in `approved approval-7`.
    pub fn done(&self, what: &str, id: &str) -> Outcome {
        self.print(&serde_json::json!({"id": id, "done": what}), || format!("{what} {id}"))
    }
}

/// The one relationship among `all`, if there is any.
fn only(
    mut all: Vec<RelationshipId>,
    location: &Location,
) -> Result<Option<RelationshipId>, Failure> {
    if all.len() > 1 {
        let first: Vec<_> = all.iter().take(10).map(RelationshipId::as_str).collect();
        return Err(Failure::bad_input(format_args!(
            "{location} holds {} relationships; pick one with --relationship: {}",
            all.len(),
            first.join(", ")
        )));
    }
    Ok(all.pop())
}

/// How the command sets up every host.
pub fn builder(store: impl Store) -> HostBuilder {
    Host::builder(store).spawner(|task| drop(tokio::spawn(task))).credentials(credential)
}

/// Resolves a credential reference, `NAME` or `env:NAME`, from this process's environment.
pub fn credential(reference: &str) -> Option<String> {
    std::env::var(reference.strip_prefix("env:").unwrap_or(reference)).ok()
}
