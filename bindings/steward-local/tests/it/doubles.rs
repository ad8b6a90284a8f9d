//! A program whose card has no `resume` starts afresh, and makes no edit twice unasked.

use steward_core::Matter;

use crate::support::*;

/// Has a program make an edit, and then start afresh after a correction.
async fn corrected(edit: &str) -> World {
    let mut site = Site::new();
    site.card.writable = texts(&["."]);
    site.put("repo/list", "zero\n");
    site.put("repo/.gitignore", "*.o\n");
    let world = site.open_patiently().await;
    let script = format!(
        r#"
def old(): return act("read", "repo/list")["output"]
reply = {edit}
if "feedback" not in job:
    ask(escalate=dict(escalation_id="more", reason="risk_acceptance", question="Like this?"))
finish(reply["outcome"])
"#
    );
    world.hire_python("worker", &script).await;
    world.employ("worker", all()).await;
    world.host.principal().answer("more", "no").await.unwrap();
    world.host.principal().redirect("worker-job", "Mind the tone.").await.unwrap();
    world.host.run().await.unwrap();
    world
}

#[tokio::test]
async fn an_edit_is_there_once_unless_the_principal_calls_it_new() {
    let cases = [
        (r#"old() + "one\n""#, "zero\none\n", "zero\none\none\n"),
        (r#""one\n" + old()"#, "one\nzero\n", "one\none\nzero\n"),
        (r#"", ".join(old().split() + ["one"])"#, "zero, one", "zero,, one, one"),
        (r#"old().replace("z", "z1")"#, "z1ero\n", "z11ero\n"),
    ];
    for (edit, once, twice) in cases {
        for (answer, left) in [("same", once), ("new", twice)] {
            let write = format!(r#"act("write", "repo/list", content={edit})"#);
            let world = corrected(&write).await.restart().await;
            let asked = world.pending().await;
            assert!(matches!(asked.matter, Matter::PossibleRepeat { .. }), "{edit}: {asked}");
            assert_eq!(world.get("repo/list").unwrap(), once, "{edit}");
            world.host.principal().answer(&asked.id, answer).await.unwrap();
            assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["done"], "{edit}");
            assert_eq!(world.get("repo/list").unwrap(), left, "{edit}");
        }
    }
}

#[tokio::test]
async fn a_command_changes_a_file_again_only_once_that_is_approved() {
    for (edit, once, twice) in [
        (r#"sh("echo one >> list")"#, "zero\none\n", "zero\none\none\n"),
        (r#"sh("echo one | tee -a list; false")"#, "zero\none\n", "zero\none\none\n"),
        (r#"sh("echo one >>'made'; cp made list")"#, "one\n", "one\none\n"),
        (
            r#"act("write", "repo/new", content=str(job["attempt"])) and sh("echo one >> list")"#,
            "zero\none\n",
            "zero\none\none\n",
        ),
        (r#"sh("echo one >> list.o; ln -sf list.o list")"#, "one\n", "one\none\n"),
        (r#"sh("sed -i s/z/z1/ list")"#, "z1ero\n", "z11ero\n"),
    ] {
        let world = corrected(edit).await.restart().await;
        let asked = world.pending().await;
        assert!(matches!(asked.matter, Matter::Approval { .. }), "{edit}: {asked}");
        assert_eq!(world.get("repo/list").unwrap(), once, "{edit}");
        assert_eq!(claims(&world.approve().await, "worker"), ["done"], "{edit}");
        assert_eq!(world.get("repo/list").unwrap(), twice, "{edit}");
    }
}

#[tokio::test]
async fn text_that_was_called_a_repeat_does_not_come_in_with_the_next_write() {
    let edit = r#"act("write", "repo/list", content=(text := old() + "a")) and act("write", "repo/list", content=text + str(job["attempt"]))"#;
    let world = corrected(edit).await;
    world.host.principal().answer(world.pending().await.id, "same").await.unwrap();
    assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["failed"]);
    assert_eq!(world.get("repo/list").unwrap(), "zero\na1");
}

#[tokio::test]
async fn a_backup_is_not_replaced_by_moving_again() {
    let edit = r#"sh("ls") and act("move", ["repo/list", "repo/old"]) and act("write", "repo/list", content="")"#;
    let world = corrected(edit).await;
    world.host.principal().answer(world.pending().await.id, "same").await.unwrap();
    assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["done"]);
    assert_eq!(world.get("repo/old").unwrap(), "zero\n");
}

#[tokio::test]
async fn a_command_that_doubles_nothing_just_runs_again() {
    for edit in [
        r#"act("write", "repo/list", content=str(job["attempt"]) + old()) and sh("echo ran >> log.o; sed -i s/[0-9]/n/ list")"#,
        r#"sh("sed -i s/zero/one/ list")"#,
        r#"sh("echo one > list; mkdir -p out; date +%N > made.o")"#,
    ] {
        let world = corrected(edit).await;
        assert_eq!(claims(&world.host.run().await.unwrap(), "worker"), ["done"], "{edit}");
    }
}
