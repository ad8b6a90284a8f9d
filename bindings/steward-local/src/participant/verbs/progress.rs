//! `{"progress": {"summary"}}`

use steward_core::{Attempt, Progress};

use super::{Said, Step};

pub(super) async fn run(attempt: &Attempt, progress: Progress) -> Said {
    attempt.progress(progress).await?;
    Ok(Step::Quiet)
}
