//! A command's changes as a diff for a person to read.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::changes::{Change, Role};
use crate::directory::Root;
use crate::directory::git::git_part;
use crate::directory::place::resource;
use crate::directory::state::State;

/// The most bytes of content in a diff.
const MAX_DIFF: usize = 2 << 20;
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
    /// It is never empty. The project's sources come first.
    pub(super) fn diff(&self, changes: &[Change]) -> String {
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|it| it.role != Role::Source || git_part(&it.path).is_some());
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
                State::File { .. } => {
                    String::from_utf8(read().ok()?).ok().filter(|it| !it.contains('\0'))
                }
                _ => Some(String::new()),
            };
            let texts = text(&change.before, &|| holder.content(below))
                .zip(text(&change.after, &|| change.new_content()));
            let lines = texts.map(|(old, new)| {
                TextDiff::configure()
                    .deadline(deadline)
                    .diff_lines(&old, &new)
                    .unified_diff()
                    .to_string()
            });
            match lines {
                Some(lines) if diff.len() + lines.len() <= MAX_DIFF => diff += &lines,
                Some(_) => diff += "(its content changes, and is too long to show)\n",
                None => diff += "(its content changes, and is not text)\n",
            }
        }
        diff
    }
}
