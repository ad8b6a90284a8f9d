//! A command's changes as a diff for a person to read.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::changes::Change;
use crate::directory::Root;
use crate::directory::place::resource;
use crate::directory::state::State;

/// The most bytes of content in a diff.
const MAX_DIFF: usize = 4 << 20;
/// After this, files are compared coarsely. The diff is still right, but longer.
const PATIENCE: Duration = Duration::from_secs(2);

fn describe(state: &State) -> String {
    match state {
        State::Absent => "nothing".to_owned(),
        State::File { mode, .. } => format!("a file with mode {:o}", mode.unwrap_or_default()),
        State::Folder { mode } => format!("a folder with mode {:o}", mode.unwrap_or_default()),
        State::Link { target } => format!("a link to {target:?}"),
        State::Other => "a pipe, a socket or a device".to_owned(),
    }
}

impl Root {
    /// It is never empty. The project's sources come first, and it fails if their new text does not fit.
    pub(super) fn diff(&self, changes: &[Change]) -> Result<String, String> {
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|it| it.is_minor());
        let (mut diff, deadline) = (String::new(), Instant::now() + PATIENCE);
        for change in changes {
            let (name, before, after) = (
                resource(&self.id, &change.path),
                describe(&change.before),
                describe(&change.after),
            );
            let what = if before == after {
                String::new()
            } else {
                format!(": was {before}, becomes {after}")
            };
            writeln!(diff, "=== {name}{what}").ok();
            if change.before.version() == change.after.version() {
                continue;
            }
            let (holder, below) = self.holder(&change.path);
            let text = |state: &State, read: &dyn Fn() -> std::io::Result<Vec<u8>>| match state {
                State::File { .. } => text_of(&read().ok()?),
                _ => Some(String::new()),
            };
            let old = text(&change.before, &|| holder.content(below));
            let new = text(&change.after, &|| change.new_content());
            if old.is_none() || new.is_none() {
                let (old, new) = (change.before.version(), change.after.version());
                writeln!(diff, "(not text, or too large: its version goes from {old} to {new})")
                    .ok();
            }
            let (old, new) =
                (old.filter(|_| new.is_some()).unwrap_or_default(), new.unwrap_or_default());
            let lines = TextDiff::configure()
                .deadline(deadline)
                .diff_lines(&old, &new)
                .unified_diff()
                .to_string();
            match diff.len() + lines.len() <= MAX_DIFF {
                true => diff += &lines,
                false if new.is_empty() || change.is_minor() => {
                    diff += "(its content is too long to show)\n"
                }
                false => {
                    return Err(format!(
                        "their diff has over {} MiB; change less at once",
                        MAX_DIFF >> 20
                    ));
                }
            }
        }
        Ok(diff)
    }
}

/// Content as text, with an escape for each byte that is not UTF-8. `None` if its first line has a
/// zero byte, which a shell takes as the mark of a binary file too.
fn text_of(content: &[u8]) -> Option<String> {
    let is_binary = content.iter().take_while(|byte| **byte != b'\n').any(|byte| *byte == 0);
    let parts =
        content.utf8_chunks().map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
    (!is_binary).then(|| parts.collect())
}
