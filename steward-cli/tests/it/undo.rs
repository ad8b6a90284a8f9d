//! `undo`, after a run.

use crate::support::{Site, assert_has, order};

fn edited() -> Site {
    let site = Site::new(&order("a", &["write repo/draft second", "write repo/note new"]));
    site.expect(0, "run run.yaml");
    site
}

#[test]
fn an_order_is_taken_back_newest_first() {
    let site = edited();
    let steps = site.json(0, "undo a")["steps"].clone();
    assert_eq!(steps[0]["request"]["resources"][0], "repo/note");
    assert_eq!((site.read("project/draft"), site.has("project/note")), ("draft".into(), false));
    assert_has(&site.expect(0, "undo a").out, &["already undone"]);
    site.expect(0, "verify");
}

#[test]
fn without_an_id_it_goes_back_one_change_at_a_time() {
    let site = edited();
    site.expect(0, "close goal");
    assert_has(&site.expect(0, "undo").out, &["write repo/note: undone"]);
    assert_eq!(site.read("project/draft"), "second");
    site.expect(0, "undo");
    assert_eq!(site.read("project/draft"), "draft");
    assert_has(&site.error(1, "undo"), &["no change to files is left"]);
}

#[test]
fn a_file_that_has_changed_since_is_left_alone() {
    let site = edited();
    site.write("project/note", "mine");
    assert_has(&site.expect(1, "undo a").out, &["not undone", "repo/note", "stopped before it"]);
    assert_eq!([site.read("project/note"), site.read("project/draft")], ["mine", "second"]);
}
