//! Reading records a page at a time, each checked against the one before.

use steward_core::{Head, Record};

use crate::database::patience;
use crate::failure::Failure;
use crate::relationship::{Relationship, bigint};

/// The last revision and the records from `$2` to `$3`, in one snapshot. Of record `$2` only the
/// hash is needed, which ends its line.
const PAGE: &str = "SELECT last, revision,
        CASE WHEN revision = $2 THEN left(right(line, 66), 64) ELSE line END
    FROM (SELECT coalesce((SELECT revision FROM steward.relationships WHERE id = $1), 0)) AS head (last)
    LEFT JOIN steward.records ON relationship = $1 AND revision BETWEEN $2 AND $3
    ORDER BY revision";
const PAGE_SIZE: usize = 2_000;
/// What a record is taken to weigh, for the time that a page may take.
const RECORD_BYTES: usize = 4 << 10;

impl Relationship {
    pub(crate) async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, Failure> {
        let mut records = Vec::new();
        let mut end = None;
        loop {
            let (from, count) = (after + records.len() as u64, limit - records.len());
            let last = self.page(from, count.min(PAGE_SIZE), &mut records).await?;
            // The first page's last revision is the goal, or a busy writer could keep this going.
            let end = *end.get_or_insert(last);
            let due = usize::try_from(end.saturating_sub(after)).unwrap_or(limit).min(limit);
            if records.len() >= due {
                records.truncate(due);
                return Ok(records);
            }
        }
    }

    /// Adds up to `count` records that follow `after` to `records`, and returns the last revision.
    pub(crate) async fn page(
        &self,
        after: u64,
        count: usize,
        records: &mut Vec<Record>,
    ) -> Result<u64, Failure> {
        let before = self.seen.revision();
        let upto = after.saturating_add(count as u64);
        let (time, range) = (patience(count * RECORD_BYTES), (bigint(after), bigint(upto)));
        let rows = self.database.query(time, PAGE, &[&self.id, &range.0, &range.1]).await?;

        // The revision of the next row, and the hash of the one before it.
        let (mut due, mut head, mut last) = (after.max(1), Head::EMPTY, 0);
        for row in &rows {
            last = row.try_get::<_, i64>(0)?.cast_unsigned();
            let Some(revision) = row.try_get::<_, Option<i64>>(1)? else { break };
            if revision.cast_unsigned() != due {
                break;
            }
            if due > last {
                return Err(self.damaged(due, "it lies beyond the relationship's last revision"));
            }
            let text: &str = row.try_get(2)?;
            let altered = || self.damaged(due, "it does not match its hash");
            if due == after {
                head = text.parse().map_err(|_| altered())?;
            } else {
                let record = Record::parse(text);
                let record =
                    record.filter(|record| record.revision() == due && record.follows(&head));
                let record = record.ok_or_else(altered)?;
                head = record.head();
                records.push(record);
            }
            due += 1;
        }
        self.observe(before, last)?;
        if due <= upto.min(last) {
            return Err(self.damaged(due, "it is missing"));
        }
        Ok(last)
    }
}
