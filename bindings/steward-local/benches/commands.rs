//! What a command costs beside the same command run plainly, and in bare bubblewrap.
//!
//! `cargo bench -p steward-local --bench commands`, with `bwrap` 0.11 or later on the PATH. The ways
//! take turns, so that all meet the same load, and each figure is a median.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use steward_core::{Attempt, Failure, Host, MemoryStore, Request};
use steward_fs_store::FsStore;
use tempfile::TempDir;

use self::support::begin;

struct Project {
    repo: PathBuf,
    /// With a store in memory, and with one on disk.
    attempts: [(Host, Attempt); 2],
    base: TempDir,
}

impl Project {
    async fn new(files: usize, per_folder: usize, forbidden: &[&str]) -> Result<Self, Failure> {
        let base = tempfile::tempdir()?;
        let repo = base.path().join("repo");
        for file in 0..files {
            let folder = file / per_folder;
            let folder = repo.join(format!("src/{}/{folder}", folder % 31));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("{file}.txt")), format!("file {file}\n").repeat(50))?;
        }
        fs::write(repo.join("key.pem"), "secret")?;
        let store = FsStore::open(base.path().join("store"), &"rel".parse()?)?;
        let in_memory = begin(MemoryStore::new(), base.path(), forbidden).await?;
        let attempts = [in_memory, begin(store, base.path(), forbidden).await?];
        Command::new("sync").status()?;
        Ok(Self { repo, attempts, base })
    }

    /// Bubblewrap gets the same namespaces and an overlay, and nothing looks at what it leaves there.
    fn bubblewrap(&self, round: usize) -> Result<Command, Failure> {
        let [upper, work] =
            ["upper", "work"].map(|it| self.base.path().join(format!("{it}-{round}")));
        [&upper, &work].into_iter().try_for_each(fs::create_dir)?;
        let (mut command, target) = (Command::new("bwrap"), self.repo.join("target"));
        command.args("--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp".split(' '));
        command
            .arg("--overlay-src")
            .arg(&self.repo)
            .arg("--overlay")
            .args([&upper, &work, &self.repo]);
        command.arg("--bind-try").args([&target, &target]).arg("--chdir").arg(&self.repo);
        Ok(command)
    }

    async fn row(
        &self,
        name: &str,
        rounds: usize,
        words: &[&str],
        before: impl Fn(&Path) -> std::io::Result<()>,
    ) -> Result<(), Failure> {
        let mut times: [Vec<Duration>; 4] = Default::default();
        // The first round warms up every cache.
        for round in 0..=rounds {
            for (way, times) in times.iter_mut().enumerate() {
                before(&self.repo)?;
                let mut command =
                    if way == 1 { self.bubblewrap(round)? } else { Command::new(words[0]) };
                command.args(&words[usize::from(way != 1)..]).current_dir(&self.repo).env_clear();
                command.envs(
                    std::env::vars_os()
                        .filter(|(name, _)| ["PATH", "HOME"].iter().any(|it| name == it)),
                );
                let request = Request::new("exec", "repo")
                    .param("program", words[0])
                    .param("args", &words[1..]);
                let start = Instant::now();
                let success = match way.checked_sub(2) {
                    None => command.output()?.status.success(),
                    Some(store) => {
                        self.attempts[store].1.act(request).await?.output["success"] == true
                    }
                };
                times.extend((round > 0).then(|| start.elapsed()));
                success.then_some(()).ok_or_else(|| format!("{name} failed in column {way}"))?;
            }
        }
        print!("{name:<48}");
        for mut times in times {
            times.sort_unstable();
            print!("{:>14.1}", times[rounds / 2].as_secs_f64() * 1e3);
        }
        println!();
        Ok(())
    }
}

/// The time from the end of a command that rewrote every file until its changes are durable.
async fn apply(files: usize) -> Result<(), Failure> {
    let project = Project::new(files, 100, &[]).await?;
    let script = "find src -type f -exec sed -i s/^/x/ {} + && date +%s%N";
    let mut times = Vec::new();
    for _ in 0..5 {
        let request =
            Request::new("exec", "repo").param("program", "sh").param("args", ["-c", script]);
        let output = project.attempts[1].1.act(request).await?.output;
        let ended =
            Duration::from_nanos(output["stdout"].as_str().unwrap_or_default().trim().parse()?);
        times.push((std::time::UNIX_EPOCH + ended).elapsed()?);
        (output["changed"] == files).then_some(()).ok_or("it did not change every file")?;
        std::thread::sleep(Duration::from_secs(1));
    }
    times.sort_unstable();
    println!(
        "{:<90}{:>14.1}",
        format!("judging and applying {files} changed files"),
        times[2].as_secs_f64() * 1e3
    );
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    println!(
        "{:<48}{:>14}{:>14}{:>14}{:>14}",
        "milliseconds", "plain", "bubblewrap", "memory store", "file store"
    );
    for (name, files, per_folder, forbidden) in [
        ("true, 100 files", 100, 10, &[][..]),
        ("true, 100 files, a forbid", 100, 10, &["*.pem"]),
        ("true, 100,000 files in 1,000 folders, a forbid", 100_000, 100, &["*.pem"]),
        ("true, 100,000 files in 10,000 folders, a forbid", 100_000, 10, &["*.pem"]),
    ] {
        Project::new(files, per_folder, forbidden)
            .await?
            .row(name, 50, &["true"], |_| Ok(()))
            .await?;
    }

    let project = Project::new(100, 10, &["*.pem"]).await?;
    fs::write(project.repo.join("Cargo.toml"), "[package]\nname = 'sums'\nedition = '2024'\n")?;
    let test = |n| {
        format!(
            "#[test] fn sum_{n}() {{ assert_eq!((0..{n}).map(|it| it * 2).sum::<i32>(), {n} * ({n} - 1)) }}\n"
        )
    };
    let source = String::from_iter((1..300).map(test));
    let edit = |repo: &Path| {
        fs::write(
            repo.join("src/lib.rs"),
            format!("{source}pub const NOW: &str = \"{:?}\";", Instant::now()),
        )
    };
    project.row("cargo test, after an edit", 61, &["cargo", "test", "--offline"], edit).await?;
    apply(10_000).await
}
