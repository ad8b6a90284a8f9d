//! How records lie in the journal, and reading them a line at a time.
//!
//! A line is a record. If more of the same append follows, a space comes before the newline: that
//! costs one byte, and is still JSON.

use std::io::{self, BufRead, BufReader, Read};

use steward_core::{Head, Record};

use crate::disk::Disk;

/// The longest record, in bytes. It bounds the memory that reading a damaged journal can take.
pub(crate) const LONGEST_RECORD: usize = 64 << 20;

const MORE: &str = " \n";
const LAST: &str = "\n";
const BUFFER: u64 = 8 << 10;

/// The place just after a record's line, or after the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) revision: u64,
    pub(crate) offset: u64,
    pub(crate) head: Head,
}

impl Position {
    pub(crate) fn after(record: &Record, offset: u64) -> Self {
        Self { revision: record.revision(), offset, head: record.head() }
    }

    /// The number of the line that starts here. The header is line 1.
    pub(crate) fn line(&self) -> u64 {
        self.revision.saturating_add(2)
    }

    /// Why `record` cannot come next, if it cannot.
    pub(crate) fn objection_to(&self, record: &Record) -> Option<String> {
        let (due, stated) = (self.revision.saturating_add(1), record.revision());
        if stated != due {
            return Some(format!("record {stated} stands where record {due} belongs"));
        }
        (!record.follows(&self.head)).then(|| format!("record {due} does not match its hash"))
    }
}

pub(crate) struct Frame {
    pub(crate) record: Record,
    pub(crate) ends_append: bool,
}

impl Frame {
    pub(crate) fn encode(record: &Record, ends_append: bool, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(record.as_str().as_bytes());
        bytes.extend_from_slice(if ends_append { LAST } else { MORE }.as_bytes());
    }

    pub(crate) fn decode(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?;
        let (record, ends_append) = match line.strip_suffix(MORE) {
            Some(record) => (record, false),
            None => (line.strip_suffix(LAST)?, true),
        };
        Some(Self { record: Record::parse(record)?, ends_append })
    }
}

/// The lines in a range of the journal.
pub(crate) struct Lines<'a, D> {
    reader: BufReader<Range<'a, D>>,
    line: Vec<u8>,
    offset: u64,
}

impl<'a, D: Disk> Lines<'a, D> {
    pub(crate) fn new(disk: &'a D, offset: u64, end: u64) -> Self {
        let capacity = end.saturating_sub(offset).clamp(1, BUFFER) as usize;
        let reader = BufReader::with_capacity(capacity, Range { disk, offset, end });
        Self { reader, line: Vec::new(), offset }
    }

    /// Moves to the next line, and says whether there is one. An overlong line comes in pieces.
    pub(crate) fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        let longest = (LONGEST_RECORD + MORE.len()) as u64;
        self.offset += self.reader.by_ref().take(longest).read_until(b'\n', &mut self.line)? as u64;
        Ok(!self.line.is_empty())
    }

    /// The current line, with its ending if it has one.
    pub(crate) fn line(&self) -> &[u8] {
        &self.line
    }

    /// Where the current line ends.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads the record that follows `at`, and moves `at` past it.
    pub(crate) fn follow(&mut self, at: &mut Position) -> io::Result<Step> {
        if !self.advance()? {
            return Ok(Step::End);
        }
        let Some(frame) = Frame::decode(&self.line) else {
            return Ok(Step::Bad("the line is not a whole record".to_owned()));
        };
        if let Some(objection) = at.objection_to(&frame.record) {
            return Ok(Step::Bad(objection));
        }
        *at = Position::after(&frame.record, self.offset);
        Ok(Step::Next(frame))
    }
}

pub(crate) enum Step {
    Next(Frame),
    Bad(String),
    End,
}

struct Range<'a, D> {
    disk: &'a D,
    offset: u64,
    end: u64,
}

impl<D: Disk> Read for Range<'_, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let read = self.disk.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
