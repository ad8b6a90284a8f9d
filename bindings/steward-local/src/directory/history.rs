//! Finding out whether a repository's history holds a path that a command may not read.
//!
//! Git lists the paths, confined like any other program. The list is kept in the scratch area, so
//! that only new commits are read the next time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use steward_core::Touch;
use steward_core::artifacts::{Confinement, ParticipantCard};
use steward_core::policy::Verdict;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Root;
use super::git::Repository;
use super::place::{judged, resource};
use super::rules::Rules;
use super::state::{changed_at, version_of, version_of_all};
use super::unreadable::Unreadable;
use crate::error::cause;
use crate::guard::entries;
use crate::local::lock;
use crate::process::{Access, Child, Launch, Right, Scratch, Terms};

/// How long one run of Git may take.
const PATIENCE: Duration = Duration::from_secs(300);
/// How many unreadable files are looked for by their content.
const MAX_BY_CONTENT: usize = 100;

/// A repository with a path in its history that may not be read.
pub(super) struct Tainted {
    /// The absolute path of the folder that holds its objects.
    pub folder: PathBuf,
    /// Those paths, below the directory's root. `Err` says why its history could not be read.
    pub paths: Result<Vec<PathBuf>, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct History {
    /// Changes when an object is added.
    stamp: String,
    /// Those that have been read. If one goes, as when history is rewritten, all are read again.
    commits: HashSet<String>,
    /// As grants see them.
    paths: BTreeSet<String>,
    /// For the files that were looked for: whether Git has their content under no path, as after
    /// `git add` and `git reset`.
    dangling: HashMap<String, bool>,
}

#[derive(Default)]
pub(super) struct Histories(Mutex<HashMap<PathBuf, Arc<History>>>);

impl Root {
    /// This blocks, and has to be called on a thread of the runtime.
    pub(super) fn tainted(&self, rules: &Rules, unreadable: &Unreadable) -> Vec<Tainted> {
        let guard = self.local.guard();
        let look = |top: &PathBuf| {
            unreadable.around(&top.join(".git")).is_none().then_some(())?;
            let folder =
                Repository::at(&self.path.join(top), &guard)?.folder(&self.path)?.to_owned();
            let files = unreadable.places.iter().filter(|it| self.path.join(it).is_file());
            let files = files.filter_map(|it| it.strip_prefix(top).ok()).take(MAX_BY_CONTENT);
            let files = Vec::from_iter(files.map(|it| judged(it.as_os_str())));
            let paths = self.history(top, &folder, &files).map(|history| {
                let mut touch = Touch::new("read", resource(&self.id, top) + "/");
                let length = touch.resource.len();
                let closed = history.paths.iter().filter(|path| {
                    touch.resource.replace_range(length.., path);
                    rules.of_touch(&touch) != Verdict::Allow
                });
                let dangling = files.iter().filter(|it| history.dangling.get(*it) == Some(&true));
                Vec::from_iter(closed.chain(dangling).map(|path| top.join(path)))
            });
            (!paths.as_ref().is_ok_and(Vec::is_empty)).then_some(Tainted { folder, paths })
        };
        unreadable.work_trees.iter().filter_map(look).collect()
    }

    fn history(&self, top: &Path, folder: &Path, files: &[String]) -> Result<Arc<History>, String> {
        let parts = entries(&folder.join("objects")).flat_map(|it| it.symlink_metadata());
        let stamp =
            version_of_all(BTreeSet::from_iter(parts.map(|it| format!("{:?}", changed_at(&it)))));
        let name = version_of(self.path.join(top).as_os_str().as_bytes());
        let file = Scratch::ready_area().map_err(cause)?.join(format!("history-{name}"));
        let mut all = lock(&self.histories.0);
        let stored = || serde_json::from_slice::<History>(&std::fs::read(&file).ok()?).ok();
        let known =
            all.entry(top.to_owned()).or_insert_with(|| stored().unwrap_or_default().into());
        if known.stamp == stamp && files.iter().all(|it| known.dangling.contains_key(it)) {
            return Ok(known.clone());
        }

        let git = |args: &str, input: String| self.git(top, folder, args, input);
        let lines =
            |text: &[u8]| Vec::from_iter(String::from_utf8_lossy(text).lines().map(str::to_owned));
        let objects =
            lines(&git("cat-file --batch-all-objects --unordered --batch-check", String::new())?);
        let of_kind =
            |kind| objects.iter().filter_map(move |it| Some(it.split_once(kind)?.0.to_owned()));
        let (commits, mut history) =
            (HashSet::from_iter(of_kind(" commit ")), History::clone(known));
        if !history.commits.is_subset(&commits) {
            history = History::default();
        }
        let new = commits.difference(&history.commits).map(|it| format!("{it}\n")).collect();
        let changed =
            git("diff-tree --stdin -r -c --root --no-renames --no-commit-id --name-only -z", new)?;
        let staged = git("ls-files -z", String::new())?;
        let paths = [&changed, &staged].into_iter().flat_map(|it| it.split(|byte| *byte == 0));
        history
            .paths
            .extend(paths.filter(|it| !it.is_empty()).map(|it| judged(OsStr::from_bytes(it))));

        history.dangling.retain(|_, _| history.stamp == stamp);
        let blobs = HashSet::<_>::from_iter(of_kind(" blob "));
        for file in files {
            let has_content =
                self.path.join(top).join(file).metadata().is_ok_and(|it| it.len() > 0);
            let id = has_content
                .then(|| git("hash-object --no-filters --stdin-paths", format!("./{file}\n")).ok());
            let id = id.flatten().and_then(|it| lines(&it).pop()).filter(|id| blobs.contains(id));
            let named = id.map(|id| {
                git(&format!("log --all -1 --format=%H --find-object={id}"), String::new())
            });
            history
                .dangling
                .insert(file.clone(), named.transpose()?.is_some_and(|it| it.is_empty()));
        }
        (history.stamp, history.commits) = (stamp, commits);
        // Without the file, the next process reads the history again.
        if let Ok(draft) = tempfile::NamedTempFile::new_in(Scratch::area())
            && serde_json::to_writer(std::io::BufWriter::new(&draft), &history).is_ok()
        {
            draft.persist(file).ok();
        }
        *known = history.into();
        Ok(known.clone())
    }

    /// Runs Git in a work tree, which it can read and not change, and returns its output.
    fn git(&self, top: &Path, folder: &Path, args: &str, input: String) -> Result<Vec<u8>, String> {
        let (guard, top) = (self.local.guard(), self.path.join(top));
        let program = self.local.machine().find("git", &guard.managed)?;
        let card = ParticipantCard::new("git").map_err(|it| it.to_string())?;
        let terms = Terms { confinement: Confinement::Kernel, ..Terms::from(&card) };
        let mut access = Access::new(&guard);
        [&self.path, folder]
            .iter()
            .for_each(|it| access.inside(it, Right::Read, &Default::default()));
        let args = format!("--no-replace-objects -c safe.directory=* -c core.fsmonitor= {args}");
        let args = &Vec::from_iter(args.split(' ').map(str::to_owned));
        let launch = Launch {
            args,
            folder: &top,
            listens: true,
            ..Launch::new(&self.local, &terms, &program, access)
        };
        let Child { mut stdin, mut stdout, mut process } = launch.start(|_| None)?;
        let run = async move {
            let mut output = Vec::new();
            let written = async move { stdin.write_all(input.as_bytes()).await };
            let (written, read) = tokio::join!(written, stdout.read_to_end(&mut output));
            match process.wait().await.map_err(cause)?.success() {
                true => written.and(read).map(|_| output).map_err(cause),
                false => Err(process.stderr_tail()),
            }
        };
        let ran = tokio::runtime::Handle::current().block_on(tokio::time::timeout(PATIENCE, run));
        ran.map_err(|_| "Git took too long".to_owned())?
    }
}

impl Tainted {
    /// The folders that hold the content of its files.
    pub fn stores(&self) -> [PathBuf; 2] {
        ["objects", "lfs"].map(|name| self.folder.join(name))
    }

    pub fn hint(&self, id: &str) -> String {
        let why = match &self.paths {
            Ok(paths) => {
                format!("it holds {}, which the grant may not read", resource(id, &paths[0]))
            }
            Err(why) => format!("it could not be searched for what the grant may not read ({why})"),
        };
        format!(
            "Git's history is withheld, because {why}; to allow it, list `.git` under `readable` on the card"
        )
    }
}
