//! Keeping a program in namespaces from the host's Unix sockets, which a read-only mount does not do.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::Result;

use crate::layout::{Layout, Mount};
use crate::sys;

/// The Landlock rulesets for one program, as far as the kernel has them.
pub(crate) struct Sockets {
    /// For sockets with a path.
    named: Option<OwnedFd>,
    /// For those without, which belong to a network. A private one needs none.
    unnamed: Option<OwnedFd>,
    on_host: bool,
}

impl Sockets {
    pub fn new(layout: &mut Layout, on_host: bool) -> Self {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let made = |it: std::result::Result<Ruleset, _>| it.and_then(Ruleset::create).ok()?.into();
        let named = made(strict().handle_access(AccessFs::ResolveUnix | AccessFs::Refer));
        let unnamed = on_host.then(|| made(strict().scope(Scope::AbstractUnixSocket))).flatten();
        let sockets = Self { named, unnamed, on_host };
        if sockets.named.is_none() {
            hide(layout, &std::fs::read("/proc/net/unix").unwrap_or_default());
        }
        sockets
    }

    /// Whether the program can be let to make Unix sockets at all.
    pub fn are_safe(&self) -> bool {
        !self.on_host || self.unnamed.is_some()
    }

    /// Binds the calling child, once it has its new root.
    pub fn restrict(&self) -> Result<()> {
        if let Some(named) = &self.named {
            // Any ruleset about files keeps them from moving between folders, unless it allows that.
            let root = open(c"/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            sys::allow_beneath(named.as_fd(), root.as_fd(), AccessFs::Refer as u64)?;
        }
        self.named.iter().chain(&self.unnamed).try_for_each(|it| sys::restrict_self(it.as_fd()))
    }
}

/// Covers each socket in the kernel's `table` that the program would see.
fn hide(layout: &mut Layout, table: &[u8]) {
    let table = String::from_utf8_lossy(table);
    let paths = table.lines().filter_map(|line| Some(Path::new(&line[line.find(" /")? + 1..])));
    for path in paths.flat_map(Path::canonicalize) {
        if matches!(layout.around(&path), Some((_, Mount::ReadOnly(_) | Mount::Writable(_)))) {
            layout.put(path, Mount::Hidden);
        }
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn an_older_kernel_has_the_sockets_in_open_folders_covered() {
        let folder = std::env::temp_dir().canonicalize().unwrap();
        let path = folder.join(format!("steward socket {}", std::process::id()));
        let _listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
        let mut layout = Layout::default();
        layout.put(&folder, Mount::ReadOnly(folder.clone()));
        hide(&mut layout, &std::fs::read("/proc/net/unix").unwrap());
        std::fs::remove_file(&path).unwrap();
        assert_eq!(layout.around(&path), Some((&*path, &Mount::Hidden)));
    }
}
