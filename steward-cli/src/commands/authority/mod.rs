//! `steward authority`: the algebra by itself, with no store.

mod check;

use std::path::{Path, PathBuf};

use serde_json::json;
use steward_core::Plain;
use steward_core::artifacts::{Artifact, AuthorityGrant, Located, secret_in};
use steward_core::policy::Authority;

use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::files;
use crate::output::{BAD, GOOD, Painted};

/// Judge requests under grants, compare two grants, or derive one from another
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    question: Question,
}

#[derive(clap::Subcommand)]
enum Question {
    Check(check::Args),
    /// Say whether A is equal to, narrower than, broader than or incomparable with B
    Compare {
        /// A grant, or a relationship for its standing policy
        a: PathBuf,
        /// The same
        b: PathBuf,
    },
    /// Show what a child grant would hold under its parent, or why it is refused
    Derive {
        /// A grant, or a relationship for its standing policy
        parent: PathBuf,
        /// The grant that is asked for
        child: PathBuf,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        match self.question {
            Question::Check(args) => args.run(context),
            Question::Compare { a, b } => {
                let comparison = root(&a)?.compare(&root(&b)?).map_err(Failure::failed)?;
                context.print(&comparison, || plain_lines(&comparison.to_string(), ""))
            }
            Question::Derive { parent, child } => derive(context, &root(&parent)?, &child),
        }
    }
}

fn derive(context: &Context, parent: &Authority, child: &Path) -> Outcome {
    let (grant, _) = below(parent, child)?;
    match parent.derive(&grant) {
        Ok(held) => {
            let lines = held.to_string();
            let value = json!({
                "derived": true,
                "holds": lines.lines().collect::<Vec<_>>(),
                "expires_at": held.expires_at(),
                "budget": held.budget(),
                "delegation_depth": held.delegation_depth(),
                "delegate_only": held.delegate_only(),
            });
            let id = &grant.authority_grant_id;
            context.print(&value, || {
                format!(
                    "{} {id} would hold\n{}",
                    Painted(GOOD, "derived:"),
                    plain_lines(&lines, "  ")
                )
            })
        }
        Err(error) => {
            let mut value = json!({"derived": false, "reason": error.to_string()});
            if let Some(witness) = error.witness() {
                value["witness"] = json!(witness);
            }
            context.print(&value, || format!("{} {}", Painted(BAD, "refused:"), Plain(&error)))?;
            Ok(Exit::Failed)
        }
    }
}

fn plain_lines(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}{}", Plain(line))).collect::<Vec<_>>().join("\n")
}

/// The one artifact in a file, and its place.
fn only(path: &Path) -> Result<(Artifact, String), Failure> {
    let mut artifacts = files::artifacts(path)?;
    if let Some(second) = artifacts.get(1) {
        let cause = "a second artifact; give each grant a file of its own";
        return Err(Failure::bad_input(cause).at(files::place(path, second.line)));
    }
    let Located { artifact, line } = artifacts.remove(0);
    let place = files::place(path, line);
    match secret_in(&artifact) {
        Some(kind) => {
            Err(Failure::bad_input(format!("it holds what looks like a secret ({kind})")).at(place))
        }
        None => Ok((artifact, place)),
    }
}

/// The top of a chain: a grant, or a relationship's standing policy.
fn root(path: &Path) -> Result<Authority, Failure> {
    let (artifact, place) = only(path)?;
    match &artifact {
        Artifact::Grant(grant) => Authority::new(grant).map_err(Failure::bad_input),
        Artifact::Relationship(it) => Authority::standing(it).map_err(Failure::bad_input),
        other => Err(not_a_grant(other)),
    }
    .map_err(|failure| failure.at(place))
}

/// A grant further down a chain, and the chain with it.
fn below(above: &Authority, path: &Path) -> Result<(AuthorityGrant, Authority), Failure> {
    let (artifact, place) = only(path)?;
    match artifact {
        Artifact::Grant(grant) => {
            above.narrow(&grant).map(|it| (grant, it)).map_err(Failure::bad_input)
        }
        other => Err(not_a_grant(&other)),
    }
    .map_err(|failure| failure.at(place))
}

fn not_a_grant(artifact: &Artifact) -> Failure {
    Failure::bad_input(format_args!("expected a grant, found the kind {}", artifact.kind()))
}
