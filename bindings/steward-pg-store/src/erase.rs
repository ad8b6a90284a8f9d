//! Erasing content, some rows at a time. It takes no lock that an append needs.

use crate::database::{patience, within};
use crate::failure::Failure;
use crate::relationship::{Relationship, bigint};

/// Content runs from a line's first tab up to its last 75 characters, `,"hash":"..."}`.
const ERASE: &str = "UPDATE steward.records
    SET line = split_part(line, chr(9), 1) || right(line, 75), written_by = DEFAULT
    WHERE relationship = $1 AND revision = ANY ($2) AND strpos(line, chr(9)) > 0";
/// How many rows one transaction changes.
const BATCH: usize = 500;
/// What such a record is taken to weigh, for the time that a batch may take.
const RECORD_BYTES: usize = 256 << 10;

impl Relationship {
    pub(crate) async fn erase(&self, revisions: &[u64]) -> Result<(), Failure> {
        for batch in revisions.chunks(BATCH) {
            let mut loan = self.database.borrow().await?;
            let outcome = within(patience(0), loan.connection.upgrade()).await;
            loan.end(outcome)?;
            let batch: Vec<_> = batch.iter().copied().map(bigint).collect();
            let time = patience(batch.len() * RECORD_BYTES);
            self.database.query(time, ERASE, &[&self.id, &batch]).await?;
        }
        Ok(())
    }
}
