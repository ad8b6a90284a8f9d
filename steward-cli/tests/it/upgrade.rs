//! A store and a bundle that the last release of format 1 wrote. `format-1/make.sh` says how.

use std::fs;
use std::path::Path;

use serde_json::Value;
use steward_core::artifacts::Timestamp;

use crate::support::{Site, assert_has, assert_lacks};

const JOURNAL: &str = "store/rel/journal.jsonl";
const HEAD: &str = "50acee71f17ea4387272ee3a12c9ef9524d24265015e96e081d82e76d0024b01";
/// The folder in which it was written.
const HOME: &str = "/tmp/fixture";

fn frozen(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name))
        .unwrap()
}

/// The frozen files as they are, and the project as the work left it.
fn site() -> Site {
    let site = Site::empty();
    for name in [JOURNAL, "store/rel/acknowledged", "bundle.jsonl", "run.yaml", "worker.py"] {
        site.write(name, &frozen(name));
    }
    (1..=4).for_each(|n| site.write(&format!("project/draft-{n}"), ""));
    site.write("project/notes", "first\nadded\n");
    site.write("bank/ledger", "waiting\nunknown\n");
    site
}

/// The same as if it had been written in this site's folder. Another folder would be a change of
/// the cards, which voids the approvals. Its records are dated now, after its files were made.
fn site_at_home() -> Site {
    let site = site();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() + 1;
    let now = Timestamp::from_millis(now.try_into().unwrap());
    let home = site.path(".").canonicalize().unwrap();
    let mut head = "0".repeat(64);
    let chained = |line: &str| {
        let Some((body, rest)) = line.split_once(",\"hash\":\"") else {
            return format!("{line}\n");
        };
        let (start, rest_of_body) = body.split_once("\"at\":\"").unwrap();
        let (_, end) = rest_of_body.split_once('"').unwrap();
        let body = format!("{start}\"at\":\"{now}\"{end}").replace(HOME, home.to_str().unwrap());
        head = blake3::hash(format!("{head}{body}").as_bytes()).to_string();
        format!("{body},\"hash\":\"{head}{}\n", &rest[64..])
    };
    site.write(JOURNAL, &frozen(JOURNAL).lines().map(chained).collect::<String>());
    site.write("store/rel/acknowledged", "");
    site
}

/// Whether `new` has all that `old` has, with the secret masked. It may have more members.
fn covers(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(old)) => old.iter().all(|(key, old)| covers(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| covers(new, old))
        }
        (Value::String(new), Value::String(old)) => {
            *new == old.replace("x1y2", "[masked password]")
        }
        _ => new == old,
    }
}

#[test]
fn it_opens_verifies_and_shows_the_same_work_without_its_secrets() {
    let site = site();
    assert_eq!(site.json(0, &format!("verify --expect {HEAD}"))["records"], 60);
    let (new, old) =
        (site.json(0, "status"), serde_json::from_str(&frozen("status.json")).unwrap());
    assert!(covers(&new, &old), "{new:#}\n{old:#}");
    assert_eq!(site.pending().len(), 4);
    let views = ["status", "status closed", "log --content", "why settings", "why act-12"];
    for line in views.into_iter().chain(["show secret", "show act-12", "inbox members"]) {
        for format in ["", "--json"] {
            assert_lacks(&site.expect(0, &format!("{line} {format}")).out, &["x1y2"]);
        }
    }
    for line in ["report", "report closed"] {
        assert_lacks(&site.expect(0, line).out, &["x1y2"]);
    }
    assert_eq!(site.read(JOURNAL), frozen(JOURNAL), "reading changes nothing");
}

/// Says that what is in doubt happened and that nothing is new, until the file's work has ended.
fn finish(site: &Site) {
    site.write("project/missing", "");
    site.expect(0, "retry failed");
    for _ in 0..6 {
        for matter in site.pending() {
            let id = matter["id"].as_str().unwrap();
            match matter["kind"].as_str().unwrap() {
                "unknown_outcome" => site.expect(0, &format!("answer {id} done")),
                "possible_repeat" => site.expect(0, &format!("answer {id} same")),
                _ => site.expect(0, &format!("approve {id}")),
            };
        }
        if site.command("run run.yaml").output().unwrap().status.code() != Some(3) {
            break;
        }
    }
    assert_eq!(site.json(0, "run run.yaml")["completed"].as_array().unwrap().len(), 7);
    assert_eq!(site.read("project/notes"), "first\nadded\n");
    assert_eq!(site.read("bank/ledger"), "waiting\nunknown\n");
    assert!(!(1..=4).any(|n| site.has(&format!("project/draft-{n}"))));
    site.expect(0, "verify");
}

#[test]
fn its_approval_is_asked_for_again_if_the_file_has_changed_since() {
    let site = site_at_home();
    // A file's times come from a clock that can lag by some milliseconds.
    std::thread::sleep(std::time::Duration::from_millis(30));
    (1..=4).for_each(|n| site.write(&format!("project/draft-{n}"), "the owner's"));
    for matter in site.pending().iter().filter(|it| it["kind"] == "approval") {
        site.expect(0, &format!("approve {}", matter["id"].as_str().unwrap()));
    }
    site.expect(3, "run run.yaml");
    assert_has(&site.expect(0, "pending").out, &["may have changed after it was asked for"]);
    assert!((1..=4).all(|n| site.has(&format!("project/draft-{n}"))));
}

#[test]
fn its_work_runs_to_the_end_with_nothing_done_twice() {
    let site = site_at_home();
    finish(&site);
    let deletes = |it: &&Value| it["data"]["subject"]["request"]["action"] == "delete";
    assert_eq!(site.records().iter().filter(deletes).count(), 4, "its approvals were good");

    site.expect(0, "close open");
    site.write("bundle", &site.expect(0, "export --exact").out);
    site.expect(0, "import bundle --store copy");
    assert_eq!(
        site.json(0, "status open --store copy")["completed"],
        site.json(0, "status open")["completed"]
    );
}

#[test]
fn its_bundle_is_imported_and_runs_to_the_end_after_a_takeover() {
    let mut site = site();
    let blocked = site.json(0, "status")["blocked"].clone();
    site.store = "copy".into();
    site.expect(0, &format!("import bundle.jsonl --expect {HEAD}"));
    assert_eq!(site.json(0, "status")["blocked"], blocked);
    assert_has(&site.error(1, "run run.yaml"), &["`steward takeover`"]);
    site.expect(0, "takeover");
    // Its cards now name another folder.
    site.expect(3, "run run.yaml");
    finish(&site);
}

#[test]
fn a_secret_that_its_chain_covers_is_exported_only_on_request() {
    let site = site();
    let refused = site.expect(1, "export");
    assert_has(&refused.err, &["holds a secret", "--exact"]);
    assert_lacks(&(refused.out + &refused.err), &["x1y2"]);
    let records = |bundle: &str| bundle.lines().skip(1).map(String::from).collect::<Vec<_>>();
    assert_eq!(records(&site.expect(0, "export --exact").out), records(&frozen("bundle.jsonl")));
}

#[test]
fn erase_says_that_it_could_erase_only_in_part() {
    let site = site();
    assert_has(&site.error(1, "erase closed"), &["only in part", "format 1"]);
    assert_has(&site.read(JOURNAL), &["The settings are known."]);
    assert_has(&site.expect(0, "status").out, &["closed is erased in part"]);
    site.expect(0, "verify");
}
