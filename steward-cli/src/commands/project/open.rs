//! `steward project open`.

use std::path::{Path, PathBuf};

use steward_core::Plain;
use steward_core::artifacts::{
    Artifact, ArtifactError, Confinement, RelationshipId, ResourceCard, ResourceId, Span,
};
use steward_core::project::{Autonomy, Change, RELATIONSHIP, Status};

use super::print;
use crate::context::{Context, builder};
use crate::exit::{Failure, Outcome};
use crate::{attach, files, output};

/// Register a project, or change what you name; a list that you name is replaced whole
#[derive(clap::Args)]
pub struct Args {
    /// The project
    pub(super) id: ResourceId,
    /// Its folder
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// assistant (a new project's default), investigator, planner, builder, maintainer or steward
    #[arg(long, value_name = "LEVEL")]
    autonomy: Option<Autonomy>,
    /// A program that may be started in it; with none, nothing runs
    #[arg(long, value_name = "PROGRAM", value_delimiter = ',')]
    allow: Option<Vec<String>>,
    /// A command that measures it, run with no shell; `!NAME` makes its failure severe
    #[arg(long, value_name = "NAME: COMMAND")]
    check: Option<Vec<String>>,
    /// An action that it does not get, whatever its level
    #[arg(long, value_name = "ACTION", value_delimiter = ',')]
    deny: Option<Vec<String>>,
    /// How long one check may take [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = span)]
    timeout: Option<Span>,
    /// How many characters of a check's output are kept [default: 400]
    #[arg(long, value_name = "N")]
    evidence_chars: Option<u32>,
    /// The age at which a measurement is stale [default: 1day]
    #[arg(long, value_name = "TIME", value_parser = span)]
    max_age: Option<Span>,
    /// An environment variable that its programs are given
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    env: Option<Vec<String>>,
    /// A further path that its programs may read, relative to its folder
    #[arg(long, value_name = "PATH")]
    readable: Option<Vec<String>>,
    /// A further path that its programs may change, relative to its folder
    #[arg(long, value_name = "PATH")]
    writable: Option<Vec<String>>,
    /// A folder that its commands change directly, and that is never judged or undone
    #[arg(long, value_name = "PATH")]
    cache: Option<Vec<String>>,
    /// Whether its programs may use the network [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    network: Option<bool>,
    /// What holds its programs to these bounds: kernel or none [default: kernel]
    #[arg(long, value_name = "KIND")]
    confinement: Option<Confinement>,
}

/// A bare number is seconds.
fn span(text: &str) -> Result<Span, ArtifactError> {
    if text.parse::<f64>().is_ok() { format!("{text}s").parse() } else { text.parse() }
}

/// An empty value, as in `--allow ''`, empties a list.
fn stated(list: Option<Vec<String>>) -> Option<Vec<String>> {
    let entries = |list: Vec<String>| list.into_iter().map(|it| it.trim().to_owned());
    list.map(|list| entries(list).filter(|it| !it.is_empty()).collect())
}

fn real(path: &Path) -> Result<String, Failure> {
    let real = path.canonicalize().map_err(|error| files::unusable(path, &error))?;
    let text = real.into_os_string().into_string();
    text.map_err(|_| Failure::bad_input("the path is not UTF-8").at(path.display()))
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let checks = stated(self.check).map(|all| all.iter().map(|it| it.parse()).collect());
        let change = Change {
            path: self.path.as_deref().map(real).transpose()?,
            autonomy: self.autonomy,
            allow: stated(self.allow),
            deny: stated(self.deny),
            checks: checks.transpose().map_err(Failure::bad_input)?,
            timeout: self.timeout,
            evidence_chars: self.evidence_chars,
            max_age: self.max_age,
        };
        let location = context.location()?;
        if change.path.is_some() {
            let card = ResourceCard::new(&self.id, attach::DIRECTORY)?;
            attach::try_checks(&ResourceCard { path: change.path.clone(), ..card }, &location)?;
        }
        let relationship = context.chosen().await?.unwrap_or(RelationshipId::new(RELATIONSHIP)?);
        let principal = builder(location.open(&relationship).await?).open().await?.principal();
        let status = principal.open_project_in(relationship, &self.id, change).await?;

        if let Artifact::Resource(old) = principal.show(&self.id).await? {
            let card = ResourceCard {
                env: stated(self.env).unwrap_or(old.env.clone()),
                readable: stated(self.readable).unwrap_or(old.readable.clone()),
                writable: stated(self.writable).unwrap_or(old.writable.clone()),
                cache: stated(self.cache).unwrap_or(old.cache.clone()),
                network: self.network.unwrap_or(old.network),
                confinement: self.confinement.unwrap_or(old.confinement),
                ..old.clone()
            };
            if card != old {
                principal.register(card).await?;
            }
        }
        warn_of_unlisted(&status);
        context.print(&status, || print::project(&status))
    }
}

fn warn_of_unlisted(status: &Status) {
    let allowed = |program| status.settings.allow.iter().any(|it| it == program);
    for check in status.settings.checks.iter().filter(|it| !allowed(it.program())) {
        let (name, program) = (check.name(), check.program());
        output::warn(Plain(format_args!(
            "the check {name} will not run without --allow {program}"
        )));
    }
}
