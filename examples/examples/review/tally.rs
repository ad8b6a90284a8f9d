//! The review itself: figures about one part of the tree, read through the gate.

use std::fmt;

use steward_core::artifacts::WorkOrderId;
use steward_core::{ActError, Attempt, Failure, Request};
use steward_local::{Entry, EntryKind};

/// A larger file was not written by a person.
const LARGEST: u64 = 1 << 20;

/// The files that one reviewer takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Code,
    Docs,
    Other,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Code, Self::Docs, Self::Other];

    fn of_file(name: &str) -> Self {
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "c" | "cc" | "cpp" | "cs" | "go" | "h" | "java" | "js" | "kt" | "php" | "py" | "rb"
            | "rs" | "sh" | "swift" | "ts" | "tsx" => Self::Code,
            "adoc" | "md" | "rst" | "txt" => Self::Docs,
            _ => Self::Other,
        }
    }

    pub fn order(self) -> String {
        format!("review-{self}")
    }

    pub fn of_order(id: &WorkOrderId) -> Result<Self, Failure> {
        let part = Self::ALL.into_iter().find(|part| part.order() == id.as_str());
        Ok(part.ok_or("the order is not a review")?)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Code => "code",
            Self::Docs => "docs",
            Self::Other => "other",
        })
    }
}

/// A sum over files, and the file that adds most to it.
#[derive(Default)]
struct Figure {
    total: usize,
    most: usize,
    /// The file, and the recorded read that shows it.
    leader: Option<(String, String)>,
}

impl Figure {
    fn add(&mut self, count: usize, path: &str, evidence: &str) {
        self.total += count;
        if count > self.most {
            (self.most, self.leader) = (count, Some((path.to_owned(), evidence.to_owned())));
        }
    }

    fn claim(&self, part: Part, what: &str) -> Option<String> {
        let Self { total, most, leader } = self;
        Some(format!("{part}: {what}: {total}, of which {most} in {}", leader.as_ref()?.0))
    }
}

pub struct Tally {
    part: Part,
    /// The recorded listing of the root.
    listing: Option<String>,
    files: usize,
    skipped: usize,
    lines: Figure,
    open_notes: Figure,
}

impl Tally {
    pub async fn take(attempt: &Attempt, part: Part) -> Result<Self, Failure> {
        let (lines, open_notes) = Default::default();
        let mut tally = Self { part, listing: None, files: 0, skipped: 0, lines, open_notes };
        let mut folders = vec!["tree".to_owned()];
        while let Some(folder) = folders.pop() {
            // What the grant forbids is not in the listing.
            let Some((entries, evidence)) = tally.get(attempt, "list", &folder).await? else {
                continue;
            };
            tally.listing.get_or_insert(evidence);
            for Entry { name, kind, size, .. } in serde_json::from_value::<Vec<Entry>>(entries)? {
                let path = format!("{folder}/{name}");
                match kind {
                    EntryKind::Directory => folders.push(path),
                    _ if Part::of_file(&name) != part => {}
                    EntryKind::File if size <= Some(LARGEST) => tally.read(attempt, &path).await?,
                    _ => tally.skipped += 1,
                }
            }
        }
        Ok(tally)
    }

    async fn read(&mut self, attempt: &Attempt, path: &str) -> Result<(), Failure> {
        if let Some((content, evidence)) = self.get(attempt, "read", path).await? {
            let text = content.as_str().unwrap_or_default();
            let notes = text.lines().filter(|line| line.contains("TODO") || line.contains("FIXME"));
            self.files += 1;
            self.lines.add(text.lines().count(), path, &evidence);
            self.open_notes.add(notes.count(), path, &evidence);
        }
        Ok(())
    }

    /// An action's output and its evidence. One that fails, as on a binary file, is only counted.
    async fn get(
        &mut self,
        attempt: &Attempt,
        action: &str,
        path: &str,
    ) -> Result<Option<(serde_json::Value, String)>, Failure> {
        match attempt.act(Request::new(action, path)).await {
            Ok(done) => return Ok(Some((done.output, done.evidence))),
            Err(ActError::Failed(_)) => self.skipped += 1,
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }

    pub fn claims(&self) -> Vec<String> {
        let files = Some(format!("{}: text files: {}", self.part, self.files));
        let lines = self.lines.claim(self.part, "lines");
        let notes = self.open_notes.claim(self.part, "lines with TODO or FIXME");
        [files, lines, notes].into_iter().flatten().collect()
    }

    pub fn evidence(&self) -> Vec<String> {
        let reads = self.lines.leader.iter().chain(&self.open_notes.leader).map(|(_, read)| read);
        let mut evidence: Vec<_> = self.listing.iter().chain(reads).cloned().collect();
        evidence.dedup();
        evidence
    }

    pub fn doubt(&self) -> Option<String> {
        let Self { skipped, .. } = *self;
        (skipped > 0)
            .then(|| format!("not read (binary, over 1 MiB, linked or special): {skipped}"))
    }
}
