//! `steward import`.

use std::path::PathBuf;

use steward_core::{Bundle, Error, Head, StoreError};

use crate::context::Context;
use crate::exit::{Failure, Outcome};
use crate::output::count;
use crate::{files, progress};

/// Put an exported relationship into a store that does not hold it
#[derive(clap::Args)]
pub struct Args {
    /// What `steward export` wrote; `-` is standard input
    file: PathBuf,
    /// The head that it must end in, as `export` or `verify` gave it
    #[arg(long, value_name = "HEAD")]
    expect: Option<Head>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let spinner = progress::spinner("importing");
        let bundle = Bundle::read(files::open(&self.file)?, self.expect).map_err(|error| {
            let failure = match error {
                Error::Store(StoreError::Damaged { place, cause }) => {
                    Failure::failed(cause).at(place)
                }
                error => error.into(),
            };
            failure.at(self.file.display())
        })?;
        let id = bundle.relationship();
        let audited = bundle.import(&context.store_of(id).await?).await?;
        drop(spinner);
        context.print(&audited, || {
            let (records, head) = (count(audited.records, "record"), audited.head);
            format!("imported {id}: {records}, head {head}\nwork resumes after `steward takeover`")
        })
    }
}
