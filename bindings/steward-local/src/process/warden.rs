//! A process group that cannot outlive the host.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Its input is a pipe from the host, which the kernel closes however the host ends.
const WATCH: &str = "trap '' HUP INT QUIT TERM; read -r _; kill -s KILL 0";

/// The leader of a program's process group. It is not confined with the program, which therefore
/// cannot signal it, and it is not reaped before the group is killed, so the id is never another's.
pub(super) struct Warden {
    pub group: Pid,
    _leader: Child,
}

impl Warden {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCH]).env_clear().current_dir("/").process_group(0);
        let leader =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { group: group.ok_or(io::ErrorKind::NotFound)?, _leader: leader })
    }

    pub fn kill(&self) {
        // This fails only if nobody is left.
        kill_process_group(self.group, Signal::KILL).ok();
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        self.kill();
    }
}
