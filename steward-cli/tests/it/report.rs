use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::*;

/// A site that waits for an approval, whose goal, task and request all hold `text`.
fn site_saying(text: &str) -> Site {
    let quoted = serde_json::to_string(text).unwrap();
    let request = format!("delete repo/{}", text.replace([' ', '/'], "_"));
    let work = granted("a", "delete", &[&request]) + &granted("b", "read", &["write repo/denied"]);
    let site = Site::new(&work);
    site.edit("goal: It is tidy.", &format!("goal: {quoted}"));
    site.edit("task: Do a.", &format!("task: {quoted}"));
    site.expect(3, "run run.yaml");
    site
}

#[test]
fn the_report_puts_decisions_first_and_keeps_text_as_text() {
    let site = site_saying("<script>alert(1)</script>");
    let page = site.expect(0, "report").out;
    let sections = ["decisions", "risks", "work", "claims", "grants", "timeline"];
    assert!(sections.map(|id| page.find(&format!("id=\"{id}\"")).unwrap()).is_sorted());
    assert_has(
        &page,
        &["&lt;script&gt;alert(1)", "steward approve approval-", "write repo/denied", "Gave up"],
    );
    assert!(!page.contains("<script"));

    site.expect(0, "report --out page.html");
    assert_eq!(site.read("page.html"), page.trim_end());
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_the_report_runs_nothing_and_fetches_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let bait = format!("http://{}/bait", listener.local_addr().unwrap());
    let site = site_saying(&format!(
        "</title></pre></svg><img src={bait}><script>document.title='owned'</script>"
    ));
    site.expect(0, "report --out page.html");

    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    // It does not start as root otherwise.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", site.path("profile").display()))
        .arg(site.path("page.html"));
    let dom = Ran::from(chromium.output().unwrap()).out;

    assert_has(&dom, &["<title>Steward report: rel</title>", "&lt;img src=", "<rect"]);
    assert!(!dom.contains("<img") && !dom.contains("<script"), "{dom}");
    listener.set_nonblocking(true).unwrap();
    listener.accept().unwrap_err();
}

#[test]
fn conformance_gives_fourteen_items_and_a_level() {
    let site = Site::new(&order("a", &["write repo/new"]));
    site.edit("participant_id: worker", "participant_id: worker\ncapabilities: [editing]");
    site.expect(0, "run run.yaml");
    let found = site.json(0, "conformance");
    assert_eq!(
        (found["level"].as_str(), found["items"].as_array().unwrap().len()),
        (Some("S3"), 14)
    );
    assert_eq!(found["items"][11]["status"], "not_shown");
    assert_has(
        &site.expect(0, "conformance").out,
        &["This record supports steward:S3.", "needs a takeover"],
    );
}

#[test]
fn a_ruling_is_traced_inside_its_goal_and_order() {
    let site = Site::new(&order("a", &["write repo/new"]));
    let traced = site.command("run run.yaml").env("STEWARD_LOG", "info").output().unwrap();
    let spans = ["goal{id=goal}:order{id=a attempt=1", "gate{action=\"write\"", "permitted"];
    assert_has(&Ran::from(traced).err, &spans);
}

#[test]
fn a_report_replaces_nothing_but_a_report() {
    let site = Site::parked();
    for kept in ["run.yaml", "store/rel/journal.jsonl"] {
        let before = site.read(kept);
        assert_has(&site.error(1, &format!("report --out {kept}")), &["is no report"]);
        assert_eq!(site.read(kept), before);
    }
    site.write("page.html", &format!("<!DOCTYPE html>{}", "old ".repeat(100_000)));
    site.expect(0, "report --out page.html");
    assert_eq!(site.read("page.html"), site.expect(0, "report --out -").out.trim_end());
    assert_eq!(site.path("page.html").metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn the_timeline_of_one_goal_says_what_happened_there_and_nothing_of_another() {
    let site = Site::parked();
    site.append(
        "---\nintent_id: other\nprincipal_statement: Plan the surprise.\n---\n\
         goal_contract_id: party\nintent_id: other\ngoal: It is a surprise.\n",
    );
    site.append(&order("cake", &["write repo/cake x"]).replace("id: goal", "id: party"));
    site.approve();
    site.expect(0, "interrupt goal");
    site.expect(0, "resume goal");
    site.expect(0, "run run.yaml");
    let page = site.expect(0, "report goal").out;
    let cells = ["order issued", "approval decided", "interrupted", "resumed", "action done"];
    cells.iter().for_each(|it| assert_eq!(page.matches(&format!("<td>{it}<")).count(), 1, "{it}"));
    assert!(!page.contains("surprise") && !page.contains("cake"), "{page}");
    assert_has(&site.expect(0, "report").out, &["surprise", "cake"]);
}
