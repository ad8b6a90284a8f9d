//! `steward inbox`.

mod member;
mod person;
mod principal;
mod view;

use steward_core::artifacts::ParticipantKind;
use steward_core::{Digest, Error, Reader};

use crate::context::Context;
use crate::exit::Outcome;

/// Send a member a correction and collect its answer; read and answer as a member
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    #[command(flatten)]
    Principal(Box<principal::Verb>),
    #[command(flatten)]
    Member(member::Verb),
    #[command(flatten)]
    Person(person::Verb),
}

/// Who is at the keyboard. Whoever can write the store is trusted to say so.
#[derive(clap::Args)]
struct Who {
    /// The participant that you are
    #[arg(long, visible_alias = "as", env = "STEWARD_MEMBER", value_name = "ID")]
    member: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        match self.verb {
            Verb::Principal(verb) => verb.run(context).await,
            Verb::Member(verb) => verb.run(context).await,
            Verb::Person(verb) => verb.run(context).await,
        }
    }
}

/// What to do next, if work stands still for a person's answer or for a message.
pub async fn awaited(reader: &Reader, digest: &Digest) -> Result<Option<String>, Error> {
    let cards = reader.participants().await?;
    let mut people = cards.iter().filter(|it| it.kind == ParticipantKind::Human);
    let asked = people
        .find(|it| digest.in_progress.iter().any(|work| work.assigned_to == it.participant_id));
    let listening = digest.blocked.iter().find(|it| it.listening);
    let help = asked.map(|it| {
        format!("`steward inbox orders --as {}` shows what waits for an answer", it.participant_id)
    });
    let help = help
        .or(listening.map(|it| format!("{0} waits for `steward inbox send {0}`", it.assigned_to)));
    Ok(help.map(|help| format!("{help}; then run this again")))
}
