//! A throwaway PostgreSQL cluster.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2-secret";
/// PostgreSQL will not run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

pub struct Server {
    dir: TempDir,
    pub port: u16,
    user: Option<u32>,
}

impl Server {
    pub fn start() -> Self {
        let server = Self::create();
        server.resume();
        server
    }

    /// A cluster that is not running yet.
    pub fn create() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let user = (fs::metadata(&dir).unwrap().uid() == 0).then_some(NOBODY);
        chown(&dir, user, user).unwrap();
        // Below the ports of outgoing connections, one of which could take it during a restart.
        let ports = std::iter::repeat_with(|| rand::random_range(20_000..32_000));
        let port = ports.take(99).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let server = Self { dir, port: port.unwrap(), user };
        fs::write(server.path("password"), PASSWORD).unwrap();
        // Unoptimised, SCRAM would take most of the tests' time, so only those of TLS use it.
        server.run(
            program("initdb"),
            "-D data -U steward --pwfile=password --auth-host=password --auth-local=trust \
             -E UTF8 --no-locale --no-sync",
        );
        let (port, socket) = (server.port, server.dir.path().display());
        server.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{socket}'"
        ));
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn configure(&self, lines: &str) {
        let file = fs::File::options().append(true).open(self.path("data/postgresql.conf"));
        writeln!(file.unwrap(), "{lines}").unwrap();
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    pub fn resume(&self) {
        self.run(program("pg_ctl"), "-D data -l log -w start");
    }

    /// Stops the server as a crash would.
    pub fn crash(&self) {
        self.run(program("pg_ctl"), "-D data -m immediate -w stop");
    }

    /// Runs `sql` as the superuser, and returns what it prints.
    pub fn sql(&self, sql: &str) -> String {
        output(self.psql().args(["-c", sql]))
    }

    /// Replaces the schema by a backup of it.
    pub fn dump_and_load(&self) {
        let (port, dir) = (self.port, self.dir.path().display());
        self.run(program("pg_dump"), &format!("-U steward -p {port} -h {dir} -c -f dump postgres"));
        output(self.psql().args(["-v", "ON_ERROR_STOP=1", "-f", "dump"]));
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.command(program("psql"));
        psql.args(["-XqAt", "-U", "steward", "-d", "postgres", "-p", &self.port.to_string()]);
        psql.arg("-h").arg(self.dir.path());
        psql
    }

    /// Runs a program in the cluster's directory, as its owner.
    pub fn run(&self, program: impl AsRef<Path>, arguments: &str) {
        output(self.command(program).args(arguments.split_whitespace()));
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command(program("pg_ctl")).args(["-D", "data", "-mi", "-w", "stop"]).output();
    }
}

pub fn url(port: u16) -> String {
    format!("postgres://steward:{PASSWORD}@127.0.0.1:{port}/postgres")
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let directories = versions.map(|version| version.path().join("bin"));
    let newest = directories.filter(|bin| bin.join("initdb").exists()).max();
    newest.unwrap_or_default().join(name)
}
