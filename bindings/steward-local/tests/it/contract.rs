//! The directory keeps the runner's contract, and the check of that contract can fail.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use steward_core::artifacts::{Confinement, Health, ResourceCard};
use steward_core::testing::{BrokenRunner, Contents, check_runner};
use steward_core::{
    ActError, InDoubt, Passage, Permit, Reconciled, Repeat, Request, Resolution, Runner, Touch,
    async_trait,
};
use steward_local::{Directory, Ending, Ran};

use crate::support::*;

fn look(path: &Path, name: String, contents: &mut Contents) {
    let content = match (path.read_link(), path.read_dir()) {
        (Ok(target), _) => format!("link to {}", target.display()),
        (_, Ok(entries)) => {
            for entry in entries.map(Result::unwrap) {
                look(&entry.path(), format!("{name}/{}", entry.file_name().display()), contents);
            }
            "folder".to_owned()
        }
        _ => format!("{:?}", fs::read(path).unwrap()),
    };
    contents.insert(name, content);
}

async fn check<R: Runner>(wrap: impl Fn(Directory, PathBuf) -> R) -> Result<(), BrokenRunner> {
    let requests = [
        read("repo/notes/a.md"),
        write("repo/notes/a.md", "short"),
        write("repo/new/long.md", &"long ".repeat(300)),
        write("repo/new/bytes", "/wA=").param("encoding", "base64"),
        write("repo/notes", "a folder"),
        write("repo/out/journal", "through a link"),
        Request::new("list", "repo"),
        delete("repo/notes"),
        rename("repo/alias", "repo/notes"),
        write("repo/notes/b.md", "after the folder became a link"),
        rename("repo/missing", "repo/made/for/nothing"),
        rename("repo/new", "repo/new/inside/itself"),
        rename("repo/new", "repo/deep/er"),
        delete("repo/missing"),
        exec("ls", &[]),
    ];
    let set_up = async || {
        let site = Site::new();
        site.put("repo/private/b.md", "b");
        site.link("repo/alias", "private");
        site.link("repo/out", "../store");
        let runner = wrap(site.directory(), site.path("repo"));
        (runner, move || {
            let mut contents = Contents::new();
            ["repo", "store"]
                .iter()
                .for_each(|it| look(&site.path(it), (*it).into(), &mut contents));
            contents
        })
    };
    check_runner(&Site::new().card, &requests, set_up).await
}

#[tokio::test]
async fn the_directory_keeps_the_contract() {
    check(|directory, _| directory).await.unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    Panics,
    ResolveWrites,
    ResolveTells,
    NamesAnother,
    Strays,
    FollowsLateLinks,
    ReadWrites,
    DeniesItsDeed,
    Appends,
    AlwaysDone,
    NeverDone,
    SeemsDown,
}

struct Flawed(Directory, PathBuf, Flaw);

impl Flawed {
    fn path(&self, request: &Request) -> PathBuf {
        self.1.parent().unwrap().join(&request.resources[0])
    }
}

#[async_trait]
impl Runner for Flawed {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let mut resolution = self.0.resolve(request).await?;
        match self.2 {
            Flaw::ResolveWrites => fs::write(self.1.join("cache"), "").unwrap(),
            Flaw::ResolveTells if !self.path(request).exists() => return Err("not found".into()),
            Flaw::NamesAnother => resolution.touches.push(Touch::new("read", "other/file")),
            _ => {}
        }
        Ok(resolution)
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let request = permit.request();
        let outcome = self.0.run(permit).await;
        let is_no_conflict = |error: &ActError| !error.to_string().contains("conflict");
        match (self.2, request.action.as_str()) {
            (Flaw::Panics, _) => panic!("flawed"),
            (Flaw::Strays, "write") | (Flaw::ReadWrites, "read") => {
                fs::write(self.1.join("stray"), "").unwrap();
            }
            (Flaw::FollowsLateLinks, "write") if outcome.as_ref().is_err_and(is_no_conflict) => {
                return fs::write(self.path(request), "late").map_or(outcome, |()| Ok(Value::Null));
            }
            (Flaw::DeniesItsDeed, "write") => return Err(ActError::Failed("no".into())),
            _ => {}
        }
        if self.2 == Flaw::Appends && request.action == "write" && outcome.is_ok() {
            fs::write(self.path(request), format!("{:?}", std::time::Instant::now())).unwrap();
        }
        outcome
    }

    async fn probe(&self) -> Health {
        if self.2 == Flaw::SeemsDown { Health::Unavailable } else { Health::Available }
    }

    async fn reconcile(&self, _: &InDoubt) -> Reconciled {
        match self.2 {
            Flaw::AlwaysDone => Reconciled::Done(Value::Null),
            Flaw::NeverDone => Reconciled::NotDone,
            _ => Reconciled::Unknown,
        }
    }
}

#[tokio::test]
async fn each_flaw_is_found_under_its_own_rule() {
    for (flaw, rule) in [
        (Flaw::Panics, "without a panic"),
        (Flaw::ResolveWrites, "reconcile change nothing"),
        (Flaw::ResolveTells, "tells nothing"),
        (Flaw::NamesAnother, "its own resource"),
        (Flaw::Strays, "only what its permit names"),
        (Flaw::FollowsLateLinks, "only what its permit names"),
        (Flaw::ReadWrites, "read-only"),
        (Flaw::DeniesItsDeed, "did not happen"),
        (Flaw::Appends, "safe to repeat"),
        (Flaw::AlwaysDone, "only what is so"),
        (Flaw::NeverDone, "only what is so"),
        (Flaw::SeemsDown, "unavailable"),
    ] {
        let broken = check(|directory, path| Flawed(directory, path, flaw)).await;
        assert!(broken.as_ref().is_err_and(|it| it.rule.contains(rule)), "{flaw:?}: {broken:?}");
    }
}

#[tokio::test]
async fn only_a_write_is_safe_to_repeat() {
    let directory = Site::new().directory();
    for (request, repeat) in [
        (read("repo/a"), Repeat::ReadOnly),
        (Request::new("list", "repo"), Repeat::ReadOnly),
        (write("repo/a", ""), Repeat::Safe),
        (delete("repo/a"), Repeat::Unsafe),
        (rename("repo/a", "repo/b"), Repeat::Unsafe),
        (exec("ls", &[]), Repeat::Unsafe),
    ] {
        assert_eq!(directory.resolve(&request).await.unwrap().repeat, repeat);
    }
}

#[tokio::test]
async fn an_outcome_that_was_never_recorded_is_read_from_the_disk() {
    for (request, happened, expected) in [
        (delete("repo/notes"), true, "turned out to have happened"),
        (delete("repo/notes"), false, "turned out not to have happened"),
        (rename("repo/notes", "repo/b"), true, "turned out to have happened"),
        (rename("repo/notes", "repo/b"), false, "turned out not to have happened"),
    ] {
        let world = World::new().await;
        let it = world.under(all()).await;
        let Ok(Passage::Permit(permit)) = it.gate().pass(request).await else { panic!() };
        if happened {
            world.directory().run(&permit).await.unwrap();
        }
        drop(permit);
        it.fail("it crashed").await.unwrap();
        let digest = world.host.run().await.unwrap();
        assert_has(digest.to_string(), expected);
    }
}

#[tokio::test]
async fn a_command_is_local_only_if_it_can_change_nothing_else() {
    type Amend = fn(&mut ResourceCard);
    let cases: [(Amend, bool); 8] = [
        (|_| (), true),
        (|card| card.writable = texts(&[".", "target", "notes/../new"]), true),
        (|card| card.writable = texts(&["inner"]), true),
        (|card| card.readable = texts(&["../elsewhere"]), true),
        (|card| card.writable = texts(&["target", "../elsewhere"]), false),
        // A link in the directory opens nothing outside.
        (|card| card.writable = texts(&["outer/new"]), true),
        (|card| card.network = true, false),
        (|card| card.confinement = Confinement::None, false),
    ];
    for (amend, local) in cases {
        let mut site = Site::new();
        site.put("elsewhere/file", "");
        site.link("repo/outer", "../elsewhere");
        site.link("repo/inner", "notes");
        amend(&mut site.card);
        let is_local = async |request| site.directory().resolve(&request).await.unwrap().local;
        assert_eq!(is_local(exec("ls", &[])).await, local, "{:?}", site.card);
        for change in [write("repo/notes/a.md", ""), delete("repo/a"), rename("repo/a", "repo/b")] {
            assert!(is_local(change).await);
        }
    }
}

#[tokio::test]
async fn a_card_calls_outward_commands_repeatable_by_their_first_words() {
    let mut site = Site::new();
    (site.card.network, site.card.repeatable) = (true, texts(&["cargo  test", " ", "ls"]));
    for (request, repeat) in [
        (exec("cargo", &["test"]), Repeat::Safe),
        (exec("cargo", &["test", "--all"]), Repeat::Safe),
        (exec("ls", &["-l"]), Repeat::Safe),
        (exec("cargo", &[]), Repeat::Unsafe),
        (exec("cargo", &["tests"]), Repeat::Unsafe),
        (exec("cargo", &["publish", "test"]), Repeat::Unsafe),
        (exec("cargo test", &[]), Repeat::Unsafe),
    ] {
        assert_eq!(site.directory().resolve(&request).await.unwrap().repeat, repeat, "{request:?}");
    }
}

#[test]
fn a_stand_in_has_the_shape_of_the_real_output() {
    let directory = Site::new().directory();
    let bytes = write("repo/a", "/wA=").param("encoding", "base64");
    assert_eq!(directory.stand_in(&bytes, true), serde_json::json!({"bytes": 2}));
    assert_eq!(directory.stand_in(&delete("repo/a"), true), Value::Null);
    for success in [true, false] {
        let ran: Ran =
            serde_json::from_value(directory.stand_in(&exec("ls", &[]), success)).unwrap();
        assert_eq!(ran.success, success);
        assert_eq!(ran.ending == Ending::Exited { exit_code: 0 }, success);
        assert_has(ran.summary, "real output is not known");
    }
}
