//! `steward show`.

use serde::Serialize;
use steward_core::Code;

use crate::context::Context;
use crate::exit::Outcome;
use crate::views;

/// Show an artifact as it stands, an action, a request, or a pending matter
#[derive(clap::Args)]
pub struct Args {
    /// Its id
    id: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let reader = context.reader().await?;
        let missing = match reader.show(&self.id).await {
            Err(error) if error.code() == Code::NotFound => error,
            artifact => return print(context, &artifact?),
        };
        if let Some(matter) = reader.pending().await?.iter().find(|it| it.id == *self.id) {
            let text = views::pending(matter)?;
            return context.print(matter, || text);
        }
        match reader.request(&self.id).await {
            Err(error) if error.code() == Code::NotFound => {}
            request => return print(context, &request?),
        }
        let trace = reader.why(&self.id).await.map_err(|_| missing.clone())?;
        let action = trace.actions.iter().find(|it| {
            it.id == self.id || it.approval.as_ref().is_some_and(|approval| *approval == *self.id)
        });
        print(context, action.ok_or(missing)?)
    }
}

fn print(context: &Context, value: &impl Serialize) -> Outcome {
    let text = views::yaml(value, "")?;
    context.print(value, || text)
}
