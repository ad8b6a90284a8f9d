//! Finding and reading acknowledged records, and saying where they are damaged.

use std::io;

use steward_core::Record;

use super::Journal;
use crate::disk::Disk;
use crate::fault::{Fault, damaged};
use crate::lines::{Frame, Lines, Position, Step};

/// Reading this many records takes about a millisecond.
const QUICK_READ: u64 = 1024;
/// Below this many bytes, reading on is cheaper than halving again.
const NEAR: u64 = 8 << 10;
const REMEMBERED: usize = 8;

impl<D: Disk> Journal<D> {
    pub(crate) fn read(&mut self, after: u64, limit: usize) -> Result<Vec<Record>, Fault> {
        self.refresh()?;
        let count = self.tip.revision.saturating_sub(after).min(limit as u64);
        if count == 0 {
            return Ok(Vec::new());
        }
        if count > QUICK_READ {
            self.may_block()?;
        }
        let mut records = Vec::new();
        let end = self.visit(after, after + count, self.tip, |frame| records.push(frame.record))?;
        self.remember(end);
        Ok(records)
    }

    pub(super) fn remember(&mut self, position: Position) {
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front(position);
    }

    /// Checks that an append ends at `claim`, with the record that it names.
    pub(super) fn confirm(&self, claim: Position) -> Result<(), Fault> {
        let mut ends_append = false;
        self.visit(claim.revision - 1, claim.revision, claim, |last| {
            ends_append = last.ends_append;
        })?;
        if ends_append { Ok(()) } else { Err(self.diagnose(claim)) }
    }

    /// Hands `each` the records after revision `after` up to `last`, in a journal that should reach
    /// as far as `claim`, and returns where they end.
    fn visit(
        &self,
        after: u64,
        last: u64,
        claim: Position,
        mut each: impl FnMut(Frame),
    ) -> Result<Position, Fault> {
        let Some(mut at) = self.approach(after, claim.offset)? else {
            return Err(self.diagnose(claim));
        };
        let mut lines = Lines::new(&self.disk, at.offset, claim.offset);
        while at.revision < last {
            match lines.follow(&mut at)? {
                Step::Next(frame) if at.revision > after => each(frame),
                Step::Next(_) => {}
                Step::Bad(_) | Step::End => return Err(self.diagnose(claim)),
            }
        }
        if at.revision == claim.revision && at != claim {
            return Err(self.diagnose(claim));
        }
        Ok(at)
    }

    /// A position at or shortly before `revision`, found by halving, or `None` on meeting damage.
    fn approach(&self, revision: u64, end: u64) -> io::Result<Option<Position>> {
        let known = self.recent.iter().chain([&self.tip]).filter(|at| at.revision <= revision);
        let mut low = *known.max_by_key(|at| at.revision).unwrap_or(&self.start);
        let mut high = end;
        while low.revision < revision && high.saturating_sub(low.offset) > NEAR {
            let middle = low.offset.midpoint(high);
            let mut lines = Lines::new(&self.disk, middle, end);
            // The first line is only the rest of one.
            if !(lines.advance()? && lines.advance()?) {
                high = middle;
                continue;
            }
            match Frame::decode(lines.line()) {
                Some(Frame { record, .. }) if record.revision() > revision => high = middle,
                Some(Frame { record, .. }) => low = Position::after(&record, lines.offset()),
                None => return Ok(None),
            }
        }
        Ok(Some(low))
    }

    /// Finds the first damage in a journal that does not lead to `claim`. Damage shifts and
    /// renumbers what follows it, so only a walk from the start gives its true line.
    pub(super) fn diagnose(&self, claim: Position) -> Fault {
        let first_damage = || {
            self.may_block()?;
            let mut at = self.start;
            let mut lines = Lines::new(&self.disk, at.offset, u64::MAX);
            let acknowledged = claim.revision;
            while at.revision < acknowledged {
                let cause = match lines.follow(&mut at)? {
                    Step::Next(_) => continue,
                    Step::Bad(cause) => cause,
                    Step::End => format!("the journal ends before record {acknowledged}"),
                };
                return Ok(damaged(&self.path, at.line(), cause));
            }
            let cause = "the lines up to here are not the ones that were acknowledged";
            Ok(damaged(&self.path, at.line() - 1, cause))
        };
        first_damage().map_or_else(|fault: Fault| fault, Fault::Store)
    }
}
