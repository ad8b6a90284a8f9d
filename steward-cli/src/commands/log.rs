//! `steward log`.

use serde::Deserialize;
use serde_json::value::RawValue;
use steward_core::engine::Actor;
use steward_core::{Head, Host, Plain, Record, StoreError};

use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, FAINT, Painted, STRONG};

const PAGE: usize = 1024;

/// Print the records, oldest first, one a line
#[derive(clap::Args)]
pub struct Args {
    /// Start after this revision
    #[arg(long, value_name = "REV", default_value_t = 0)]
    after: u64,
    /// Print only the last N records
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "after")]
    tail: Option<u64>,
    /// Stay, and print records as they are written
    #[arg(long, short)]
    follow: bool,
}

#[derive(Deserialize)]
pub struct Entry<'a> {
    pub at: &'a str,
    by: Actor,
    pub event: &'a str,
    pub data: &'a RawValue,
}

impl<'a> Entry<'a> {
    pub fn read(record: &'a Record) -> Result<Self, Failure> {
        serde_json::from_str(record.as_str()).map_err(|error| damage(record, error))
    }

    /// The order whose attempt made it.
    pub fn order(&self) -> Option<&str> {
        if let Actor::Attempt(order, _) = &self.by { Some(order.as_str()) } else { None }
    }

    pub fn who(&self) -> String {
        match &self.by {
            Actor::Principal => "principal".to_owned(),
            Actor::Steward(_) => "steward".to_owned(),
            Actor::Attempt(order, number) => format!("{order}#{number}"),
            Actor::Member(who) => who.to_string(),
            Actor::Turn(who, number) => format!("{who}#{number}"),
            Actor::Worker(_) => "host".to_owned(),
            Actor::Kernel => "engine".to_owned(),
        }
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let store = context.store().await?;
        let mut after = match self.tail {
            Some(tail) => {
                let reader = Host::open(store.clone()).await?.reader();
                reader.revision().await?.saturating_sub(tail)
            }
            None => self.after,
        };
        let mut head = match after.checked_sub(1) {
            Some(before) => store.read(before, 1).await?.pop().map(|record| record.head()),
            None => Some(Head::EMPTY),
        };
        while !output::is_closed() {
            let page = store.read(after, PAGE).await?;
            let mut lines = Vec::new();
            for record in &page {
                if head.replace(record.head()).is_some_and(|head| !record.follows(&head)) {
                    return Err(damage(record, "its hash does not match"));
                }
                let line = output::plain_json(record.as_str());
                lines.push(if context.json { line.into_owned() } else { for_people(record)? });
            }
            after += page.len() as u64;
            match (page.is_empty(), self.follow) {
                (false, _) => output::print(lines.join("\n"))?,
                (true, true) => store.wait(after).await?,
                (true, false) => break,
            }
        }
        Ok(Exit::Done)
    }
}

fn for_people(record: &Record) -> Result<String, Failure> {
    let entry @ Entry { at, event, data, .. } = Entry::read(record)?;
    let by = entry.who();
    let (at, event) = (Plain(at).to_string(), Plain(event).to_string());
    let (revision, at, event) = (record.revision(), Painted(FAINT, at), Painted(STRONG, event));
    Ok(format!("{revision:>5}  {at:24}  {by:12}  {event:22}  {}", Plain(data)))
}

fn damage(record: &Record, cause: impl ToString) -> Failure {
    let place = format!("record {}", record.revision());
    StoreError::Damaged { place, cause: cause.to_string() }.into()
}
