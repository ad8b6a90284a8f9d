//! One temporary folder with a store, a run file and a managed directory side by side.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use steward_core::artifacts::{
    AuthorityGrant, GoalContract, IntentRecord, ParticipantCard, ResourceCard, Rule,
    StewardRelationship, WorkOrder,
};
use steward_core::{
    ActError, Attempt, Digest, Done, Host, MemoryStore, Pending, Plan, Request, Runner, Work,
};
use steward_local::{Directory, Entry, Local, Ran};
use tempfile::TempDir;

pub struct Site {
    pub folder: TempDir,
    pub local: Local,
    pub card: ResourceCard,
}

impl Site {
    pub fn new() -> Self {
        Self::with_store("store")
    }

    pub fn with_store(store: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let local = Local::new(&folder)
            .protect(folder.path().join(store))
            .notices(|text| eprintln!("{text}"))
            .protect_from_writing(folder.path().join("run.yaml"))
            .credentials(|reference| (reference == "vault:key").then(|| "opensesame42".into()));
        let mut card = ResourceCard::new("repo", "directory").unwrap();
        card.path = Some("repo".into());
        let site = Self { folder, local, card };
        site.put(&format!("{store}/journal"), "records");
        site.put("run.yaml", "the run file");
        site.put("repo/notes/a.md", "a");
        site
    }

    /// As where user namespaces are not available.
    pub fn without_namespaces(self) -> Self {
        Self { local: self.local.without_namespaces(), ..self }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn get(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn directory(&self) -> Directory {
        self.local.directory(&self.card).unwrap()
    }

    /// Runs the real Git in a folder, as its owner would.
    pub fn git_in(&self, folder: &str, line: &str) -> String {
        let mut git = std::process::Command::new("git");
        git.current_dir(self.path(folder)).env_clear().env("PATH", std::env::var("PATH").unwrap());
        git.args(["-c", "user.name=Owner", "-c", "user.email=owner@example.com"]);
        let ran = git.args(line.split(' ')).output().unwrap();
        assert!(ran.status.success(), "git {line}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    pub fn git(&self, line: &str) -> String {
        self.git_in("repo", line)
    }

    /// Makes the directory a repository with one commit.
    pub fn commit_all(&self) {
        for line in ["init -b main", "add .", "commit -m first"] {
            self.git(line);
        }
    }

    pub async fn open(self) -> World {
        let directory = self.directory();
        self.open_with(directory, 1).await
    }

    /// The same for orders that get three attempts.
    pub async fn open_patiently(self) -> World {
        let directory = self.directory();
        self.open_with(directory, 3).await
    }

    pub async fn open_with(self, runner: impl Runner, attempts: u32) -> World {
        let store = Arc::new(MemoryStore::new());
        let host = Host::open(store.clone()).await.unwrap();
        let mut relationship = StewardRelationship::new("rel", "owner", "steward").unwrap();
        relationship.work_policy.max_attempts = attempts;
        relationship.work_policy.retry_backoff = Duration::from_millis(1).into();
        relationship.work_policy.exclusive_writes = false;
        host.principal().establish(relationship.allow(ACTIONS).allow(["git.*"])).await.unwrap();
        host.add_resource(self.card.clone(), runner).await.unwrap();
        let intent = IntentRecord::new("intent", "Please.").unwrap();
        let goal = GoalContract::new("goal", "intent", "It is done.").unwrap();
        host.principal().submit(Plan::new().intent(intent).goal(goal)).await.unwrap();
        World { site: self, host, store }
    }
}

pub struct World {
    pub site: Site,
    pub host: Host,
    store: Arc<MemoryStore>,
}

impl std::ops::Deref for World {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl World {
    pub async fn new() -> Self {
        Site::new().open().await
    }

    /// An attempt that the test drives.
    pub async fn under(&self, grant: AuthorityGrant) -> Attempt {
        let id = format!("order-{}", grant.authority_grant_id);
        self.host.steward().submit((order(&id, "steward"), grant)).await.unwrap();
        self.host.steward().begin(id).await.unwrap()
    }

    /// Registers a command participant.
    pub async fn hire(&self, id: &str, command: &[&str]) {
        let card = command_card(id, command);
        self.host
            .add_participant(card.clone(), self.local.participant(&card).unwrap())
            .await
            .unwrap();
    }

    /// Registers a participant in Python, which finds `job`, `say`, `ask`, `act`, `sh` and
    /// `finish` defined.
    pub async fn hire_python(&self, id: &str, script: &str) {
        self.hire_python_with(id, script, |_| ()).await;
    }

    pub async fn hire_python_with(
        &self,
        id: &str,
        script: &str,
        amend: impl FnOnce(&mut ParticipantCard),
    ) {
        let file = format!("{id}.py");
        self.put(&file, format!("{PRELUDE}{script}"));
        let mut card = command_card(id, &["python3", &file]);
        amend(&mut card);
        let participant = self.local.participant(&card).unwrap();
        self.host.add_participant(card, participant).await.unwrap();
    }

    /// Ends the host and its programs, and starts another on the same store.
    pub async fn restart(self) -> Self {
        let Self { site, host, store } = self;
        let cards = host.reader().participants().await.unwrap();
        drop(host);
        let host = Host::open(store.clone()).await.unwrap();
        host.add_resource(site.card.clone(), site.directory()).await.unwrap();
        for card in cards.into_iter().filter(|card| !card.command.is_empty()) {
            let participant = site.local.participant(&card).unwrap();
            host.add_participant(card, participant).await.unwrap();
        }
        Self { site, host, store }
    }

    /// The one matter that waits for the Principal.
    pub async fn pending(&self) -> Pending {
        let mut pending = self.host.reader().pending().await.unwrap();
        assert_eq!(pending.len(), 1, "{pending:?}");
        pending.remove(0)
    }

    /// Approves that, and runs until idle.
    pub async fn approve(&self) -> Digest {
        self.host.principal().approve(self.pending().await.id).await.unwrap();
        self.host.run().await.unwrap()
    }

    /// Gives a participant an order that `work` finds by its name, and runs until idle.
    pub async fn employ(&self, id: &str, grant: AuthorityGrant) -> Digest {
        self.host.steward().submit((order(&format!("{id}-job"), id), grant)).await.unwrap();
        self.host.run().await.unwrap()
    }
}

const ACTIONS: [&str; 5] = ["read", "list", "write", "delete", "exec"];

const PRELUDE: &str = r#"import json, sys
job = json.loads(input())
def say(**line): print(json.dumps(line), flush=True)
def ask(**line):
    say(**line)
    return json.loads(input())
def act(action, resource, **params): return ask(act=dict(action=action, resource=resource, params=params))
def sh(script): return act("exec", "repo", program="sh", args=["-c", script])
def finish(*claims, **more): say(result=dict(status="completed", claims=claims, **more))
"#;

pub fn command_card(id: &str, command: &[&str]) -> ParticipantCard {
    let mut card = ParticipantCard::new(id).unwrap();
    card.command = texts(command);
    card
}

pub fn texts(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

pub fn order(id: &str, who: &str) -> WorkOrder {
    WorkOrder::new(id, "goal", "Do it.").unwrap().criterion("it is done").assign(who).unwrap()
}

/// A grant of nothing yet, with a fresh id.
pub fn grant() -> AuthorityGrant {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    AuthorityGrant::new(format!("grant-{}", NEXT.fetch_add(1, Ordering::Relaxed))).unwrap()
}

pub fn all() -> AuthorityGrant {
    grant().allow(ACTIONS)
}

pub fn all_but(patterns: &[&str]) -> AuthorityGrant {
    all().rule(Rule::forbid(["*"]).on(patterns))
}

pub fn confirming(action: &str) -> AuthorityGrant {
    all().rule(Rule::confirm([action]))
}

pub fn read(path: &str) -> Request {
    Request::new("read", path)
}

pub fn write(path: &str, content: &str) -> Request {
    Request::new("write", path).param("content", content)
}

pub fn delete(path: &str) -> Request {
    Request::new("delete", path)
}

pub fn rename(from: &str, to: &str) -> Request {
    Request::new("move", from).and(to)
}

pub fn exec(program: &str, args: &[&str]) -> Request {
    Request::new("exec", "repo").param("program", program).param("args", json!(args))
}

pub fn shell(script: &str) -> Request {
    exec("sh", &["-c", script])
}

pub async fn output(attempt: &Attempt, request: Request) -> Value {
    attempt.act(request).await.unwrap().output
}

pub async fn ran(attempt: &Attempt, request: Request) -> Ran {
    serde_json::from_value(output(attempt, request).await).unwrap()
}

pub async fn sh(attempt: &Attempt, script: &str) -> Ran {
    ran(attempt, shell(script)).await
}

pub async fn names(attempt: &Attempt, folder: &str) -> Vec<String> {
    let listing = output(attempt, Request::new("list", folder)).await;
    serde_json::from_value::<Vec<Entry>>(listing).unwrap().into_iter().map(|it| it.name).collect()
}

pub async fn denial(attempt: &Attempt, request: Request) -> String {
    match attempt.act(request.clone()).await {
        Err(ActError::Denied(why)) => why,
        other => panic!("{request:?} was not denied: {other:?}"),
    }
}

#[track_caller]
pub fn failure(outcome: Result<impl Debug, ActError>) -> String {
    match outcome {
        Err(ActError::Failed(why)) => why,
        other => panic!("it did not fail: {other:?}"),
    }
}

pub async fn failed(attempt: &Attempt, request: Request) -> String {
    failure(attempt.act(request).await)
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in {:?}", text.as_ref());
}

pub fn work<'a>(digest: &'a Digest, id: &str) -> &'a Work {
    let named = |work: &&Work| work.work_order_id.as_str().trim_end_matches("-job") == id;
    digest.work().find(named).unwrap()
}

/// What an order that completed claims.
#[track_caller]
pub fn claims<'a>(digest: &'a Digest, id: &str) -> &'a [String] {
    let work = work(digest, id);
    assert!(digest.completed.contains(work), "{digest}");
    &work.results.last().unwrap().claims
}

pub async fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6_000 {
        if let Some(found) = look() {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not come about within a minute");
}

/// A command that sleeps for ten minutes, and that no other test runs.
pub fn sleeper() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("sleep 600.{:08}{:04}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Waits until exactly so many processes run this command. Their own ids mean nothing out here.
pub async fn until_running(command: &str, count: usize) {
    let words = format!("{command} ").replace(' ', "\0");
    let running = || {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter(|it| fs::read_to_string(it.path().join("cmdline")).is_ok_and(|it| it == words))
            .count()
    };
    eventually(|| (running() == count).then_some(())).await;
}

/// Runs a script, and calls `during` where that says `PAUSE`. The card needs `cache: [sync]`.
pub async fn interrupted(
    world: &World,
    attempt: &Attempt,
    script: &str,
    during: impl FnOnce(),
) -> Result<Done, ActError> {
    let pause = ": > sync/paused; until [ -e sync/go ]; do sleep 0.01; done; rm sync/*";
    let meanwhile = async {
        eventually(|| world.get("repo/sync/paused")).await;
        during();
        world.put("repo/sync/go", "");
    };
    tokio::join!(attempt.act(shell(&script.replace("PAUSE", pause))), meanwhile).0
}

/// Those of the shell commands that succeed and are not denied.
pub async fn possible<'a>(attempt: &Attempt, commands: &[&'a str]) -> Vec<&'a str> {
    let mut possible = Vec::new();
    for command in commands {
        let done = attempt.act(shell(command)).await;
        assert!(matches!(done, Ok(_) | Err(ActError::Denied(_))), "{command}: {done:?}");
        possible.extend(done.is_ok_and(|it| it.output["success"] == true).then_some(*command));
    }
    possible
}

pub async fn world_with(change: impl FnOnce(&mut ResourceCard)) -> World {
    let mut site = Site::new();
    change(&mut site.card);
    site.open().await
}

/// Each entry outside `.git`, with its mode and content.
pub fn tree(path: &Path) -> BTreeMap<PathBuf, String> {
    let (mut all, mut open) = (BTreeMap::new(), vec![path.to_owned()]);
    while let Some(entry) = open.pop() {
        let found = entry.symlink_metadata().unwrap();
        let content =
            found.is_file().then(|| fs::read(&entry).ok().map(|it| it.escape_ascii().to_string()));
        let state = format!("{:?} {:?} {content:?}", found.permissions(), entry.read_link().ok());
        all.insert(entry.strip_prefix(path).unwrap().to_owned(), state);
        let entries = found.is_dir().then(|| entry.read_dir().unwrap()).into_iter().flatten();
        open.extend(entries.map(|it| it.unwrap().path()).filter(|it| !it.ends_with(".git")));
    }
    all
}

/// The standard output of a script that has to succeed.
pub async fn printed(attempt: &Attempt, script: &str) -> String {
    let ran = sh(attempt, script).await;
    assert!(ran.success, "{script}: {ran:#?}");
    ran.stdout
}

/// The notes on a script that has to fail.
pub async fn hints(attempt: &Attempt, script: &str) -> String {
    let ran = sh(attempt, script).await;
    assert!(!ran.success, "{script}: {ran:#?}");
    ran.notes.join("\n")
}
