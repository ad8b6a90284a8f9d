//! `{"result": {"status", "claims", "evidence_refs", "verification"}}`

use steward_core::{Attempt, Report};

use super::{Said, Step};

pub(super) async fn run(_: &Attempt, report: Report) -> Said {
    Ok(Step::Finish(report))
}
