//! What a command may do when it has no participant's order: what a file says, or the default.

use std::path::Path;

use steward_core::artifacts::{
    Artifact, AuthorityGrant, Located, ResourceCard, StewardRelationship,
};
use steward_core::policy::Authority;

use crate::attach::DIRECTORY;
use crate::exit::Failure;
use crate::{files, folders, runfile};

/// The id of the directory, unless a file gives a card.
const PROJECT: &str = "project";

/// The file that marks a kind of project, and the folder that its tools fill.
const CACHES: [(&str, &str); 2] = [("Cargo.toml", "target"), ("package.json", "node_modules")];

pub struct Policy {
    pub directory: ResourceCard,
    /// Each narrows the one before it. With none, only the card sets bounds.
    pub grants: Vec<AuthorityGrant>,
    /// The folder and the path of the file that it comes from.
    pub source: Option<(String, String)>,
}

/// The parts of a policy file. Each can be missing.
#[derive(Default)]
struct Parts {
    standing: Option<AuthorityGrant>,
    grant: Option<AuthorityGrant>,
    directory: Option<ResourceCard>,
}

impl Policy {
    /// The policy for a command that is typed in the folder `here`.
    pub fn new(file: Option<&Path>, here: &Path) -> Result<Self, Failure> {
        let (mut parts, mut source) = (Parts::default(), None);
        if let Some(file) = file {
            let artifacts = files::artifacts(file)?;
            runfile::ensure_moves_are_held(file, &artifacts)?;
            let (folder, _) = source.insert(runfile::locate(file)?);
            for Located { artifact, line } in artifacts {
                parts.add(artifact, folder).map_err(|it| it.at(files::place(file, line)))?;
            }
        }
        let grants = Vec::from_iter(parts.standing.into_iter().chain(parts.grant));
        let default = || default_card(here, grants.is_empty());
        let mut directory = parts.directory.map_or_else(default, Ok)?;
        if directory.path.is_none() {
            directory.path = Some(project(here)?);
        }
        Ok(Self { directory, grants, source })
    }

    /// Where the directory is.
    pub fn folder(&self) -> &Path {
        Path::new(self.directory.path.as_deref().unwrap_or_default())
    }
}

impl Parts {
    fn add(&mut self, mut artifact: Artifact, folder: &str) -> Result<(), Failure> {
        runfile::resolve(&mut artifact, folder)?;
        let is_second = match artifact {
            Artifact::Relationship(it) => self.standing.replace(as_grant(it)?).is_some(),
            Artifact::Grant(it) => {
                Authority::new(&it).map_err(Failure::bad_input)?;
                self.grant.replace(it).is_some()
            }
            Artifact::Resource(it) if it.kind == DIRECTORY => self.directory.replace(it).is_some(),
            _ => true,
        };
        let rule = "a policy file holds at most a relationship, a grant and a directory's card; \
                    for a run file, use `steward run` and then --as";
        if is_second { Err(Failure::bad_input(rule)) } else { Ok(()) }
    }
}

/// A standing policy as a grant, so that commands under other policies can share its record.
fn as_grant(relationship: StewardRelationship) -> Result<AuthorityGrant, Failure> {
    Authority::standing(&relationship).map_err(Failure::bad_input)?;
    let standing = relationship.standing_authority;
    if !(relationship.action_classes.is_empty() && standing.charges.is_empty()) {
        return Err(Failure::bad_input("a policy file cannot have `action_classes` or `charges`"));
    }
    let grant = AuthorityGrant {
        resource_scope: standing.resource_scope,
        rules: standing.rules,
        budget: standing.budget,
        expires_at: standing.expires_at,
        ..AuthorityGrant::new(relationship.relationship_id)?
    };
    Ok(grant.allow(standing.allowed_without_confirmation).confirm(standing.always_confirm))
}

/// The current project, with no network and nothing outside it.
fn default_card(here: &Path, all_writable: bool) -> Result<ResourceCard, Failure> {
    let has = |name: &str| folders::project_of(here).join(name).exists();
    let local = steward_local::Local::new(folders::project_of(here));
    let caches = CACHES.into_iter().filter(|(mark, folder)| has(mark) && !local.is_tracked(folder));
    // A command that has no view writes only what is listed. But that needs no allow rule, so the
    // whole project is not listed beside a grant.
    let writable = all_writable.then_some(".").into_iter().chain(has(".git").then_some(".git"));
    Ok(ResourceCard {
        writable: writable.map(str::to_owned).collect(),
        cache: caches.map(|(_, folder)| folder.to_owned()).collect(),
        env: vec!["NO_COLOR".to_owned()],
        ..ResourceCard::new(PROJECT, DIRECTORY)?
    })
}

fn project(here: &Path) -> Result<String, Failure> {
    let folder = folders::project_of(here);
    if folders::holds_home(folder) {
        return Err(Failure::bad_input(format_args!(
            "a command in {} could reach all your files; run it in a project's folder, or give a \
             directory's card with --policy",
            folder.display()
        )));
    }
    runfile::text(folder.to_owned())
}
