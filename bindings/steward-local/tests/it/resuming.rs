//! Programs in Python that are stopped, and taken up again.

use steward_core::artifacts::{OrderStatus, Resume};
use steward_core::{Matter, Passage, Runner};

use crate::support::*;

async fn hired(site: Site, script: &str) -> World {
    let world = site.open_patiently().await;
    world.hire_python("worker", script).await;
    world
}

/// Its commands can write to a folder outside the directory.
fn with_bank() -> Site {
    let mut site = Site::new();
    site.put("bank/ledger", "");
    site.card.writable = texts(&["../bank"]);
    site
}

#[tokio::test]
async fn a_line_that_was_added_before_an_approval_is_there_once() {
    let script = r#"
replies = [act("read", "repo/missing"), act("read", "repo/secret"), act("read", "repo/notes/a.md")]
replies.append(act("write", "repo/notes/a.md", content=replies[-1]["output"] + "+"))
replies.append(act("delete", "repo/draft"))
assert all(("note" in it) == ("from_record" in it) for it in replies) and "record" in replies[0]["note"]
finish(job["resume"], *(f"{it['outcome']} {it.get('from_record')}" for it in replies))
"#;
    let world = hired(Site::new(), script).await;
    world.put("repo/draft", "");
    let secret = steward_core::artifacts::Rule::forbid(["read"]).on(["repo/secret"]);
    world.employ("worker", confirming("delete").rule(secret)).await;
    let world = world.restart().await;
    assert_eq!(
        claims(&world.approve().await, "worker"),
        [
            "replay",
            "failed replayed",
            "denied replayed",
            "done replayed",
            "done replayed",
            "done None"
        ]
    );
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a+");
}

#[tokio::test]
async fn a_test_that_passed_before_an_edit_is_run_again_after_it() {
    let script = r#"
passes = lambda: str(sh("grep -q a notes/a.md")["output"]["success"])
if act("read", "repo/notes/a.md")["output"] == "a":
    passes()
    act("write", "repo/notes/a.md", content="broken")
act("delete", "repo/draft")
finish(passes())
"#;
    let world = hired(Site::new(), script).await;
    world.put("repo/draft", "");
    world.employ("worker", confirming("delete")).await;
    let world = world.restart().await;
    assert_eq!(claims(&world.approve().await, "worker"), ["False"]);
}

#[tokio::test]
async fn an_output_with_a_secret_is_replayed_whole() {
    let script = r#"
text = act("exec", "repo", program="cat", args=["template"])["output"]["stdout"]
act("delete", "repo/notes/a.md")
act("write", "repo/settings", content=text)
finish()
"#;
    let (world, url) =
        (hired(Site::new(), script).await, "postgres://app:n0tpublic4u@db.example/app");
    world.put("repo/template", url);
    world.employ("worker", confirming("delete")).await;
    let world = world.restart().await;
    world.put("repo/template", "gone");
    world.approve().await;
    assert_eq!(world.get("repo/settings").unwrap(), url);
}

#[tokio::test]
async fn a_local_command_that_failed_is_tried_again() {
    let mut site = Site::new();
    site.card.writable = texts(&["out"]);
    let script = r#"
assert sh("echo >> out/tries; [ $(wc -l < out/tries) = 2 ]")["output"]["success"]
finish(str(job["attempt"]))
"#;
    let world = hired(site, script).await;
    assert_eq!(claims(&world.employ("worker", all()).await, "worker"), ["2"]);
}

#[tokio::test]
async fn an_edit_made_while_a_write_waits_is_not_lost() {
    let script = r#"
while True:
    old = act("read", "repo/notes/a.md")["output"]
    if act("write", "repo/notes/a.md", content=old + " mine")["outcome"] == "done": break
finish()
"#;
    let world = hired(Site::new(), script).await;
    world.employ("worker", confirming("write")).await;
    let world = world.restart().await;
    world.put("repo/notes/a.md", "a theirs");
    world.approve().await;
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a theirs");
    world.approve().await;
    assert_eq!(world.get("repo/notes/a.md").unwrap(), "a theirs mine");
}

#[tokio::test]
async fn a_command_is_asked_for_again_if_the_repository_has_moved_on() {
    let site = with_bank();
    site.commit_all();
    let world = hired(site, "sh('git log --format=%s >> ../bank/ledger'); finish()").await;
    world.employ("worker", confirming("exec")).await;
    let world = world.restart().await;
    world.git("commit --allow-empty -m second");
    world.approve().await;
    let Matter::Approval { reason, .. } = world.pending().await.matter else { panic!() };
    assert_has(reason, "Git's refs/heads/main in repo changed");
    assert_eq!(world.get("bank/ledger").unwrap(), "");
    world.approve().await;
    assert_eq!(world.get("bank/ledger").unwrap(), "second\nfirst\n");
}

#[tokio::test]
async fn a_command_that_the_principal_calls_done_has_the_usual_output() {
    let world = with_bank().open_patiently().await;
    let (it, pay) = (world.under(all()).await, exec("sh", &["-c", "echo paid >> ../bank/ledger"]));
    let Ok(Passage::Permit(permit)) = it.gate().pass(pay.clone()).await else { panic!() };
    world.directory().run(&permit).await.unwrap();
    drop(permit);
    let id = it.order().work_order_id.clone();
    it.fail("it crashed").await.unwrap();
    world.host.run().await.unwrap();
    world.host.principal().answer(world.pending().await.id, "done").await.unwrap();
    let ran = ran(&world.host.steward().begin(id).await.unwrap(), pay).await;
    assert!(ran.success);
    assert_has(ran.summary, "real output is not known");
    assert_eq!(world.get("bank/ledger").unwrap(), "paid\n");
}

#[tokio::test]
async fn a_key_makes_an_effect_happen_once() {
    let script = r#"
def pay(**more):
    params = dict(program="sh", args=["-c", "echo paid >> ../bank/ledger"])
    return str(ask(act=dict(action="exec", resource="repo", params=params, **more)).get("from_record"))
finish(pay(key="1"), pay(key="1", call_id="c", again=None), pay(key="2"))
"#;
    let world = hired(with_bank(), script).await;
    assert_eq!(
        claims(&world.employ("worker", all()).await, "worker"),
        ["None", "repeated", "None"]
    );
    assert_eq!(world.get("bank/ledger").unwrap(), "paid\npaid\n");
}

#[tokio::test]
async fn an_effect_that_is_asked_for_again_waits_for_the_principal() {
    let world = with_bank().open_patiently().await;
    let script = r#"
params = dict(program="sh", args=["-c", "echo paid >> ../bank/ledger"])
ask(act=dict(action="exec", resource="repo", params=params, again=True))
assert job["attempt"] > 1
finish()
"#;
    world.hire_python_with("worker", script, |card| card.resume = Some(Resume::Continue)).await;
    world.employ("worker", all()).await;
    let pending = world.pending().await;
    assert!(matches!(pending.matter, Matter::PossibleRepeat { .. }));
    assert_eq!(world.get("bank/ledger").unwrap(), "paid\n");
    world.host.principal().answer(pending.id, "new").await.unwrap();
    world.host.run().await.unwrap();
    assert_eq!(world.get("bank/ledger").unwrap(), "paid\npaid\n");
}

#[tokio::test]
async fn an_approved_request_is_carried_out_by_its_id() {
    let world = Site::new().open_patiently().await;
    let script = r#"
if "approvals" not in job: act("write", "repo/letter", content="word " * 1000)
by_id = lambda id: ask(act=dict(approval=id))["outcome"]
id = job["approvals"][0]["approval"]
finish(by_id("approval-1"), by_id(id), by_id(id))
"#;
    world.hire_python_with("worker", script, |card| card.resume = Some(Resume::Continue)).await;
    world.employ("worker", confirming("write")).await;
    let world = world.restart().await;
    assert_eq!(claims(&world.approve().await, "worker"), ["denied", "done", "denied"]);
    assert_eq!(world.get("repo/letter").unwrap(), "word ".repeat(1_000));
}

#[tokio::test]
async fn a_step_is_taken_once() {
    let script = r#"
import uuid
def step(name, **end):
    reply = ask(begin_step=dict(name=name))
    if reply["outcome"] != "live": return reply
    ask(spend=dict(name="tokens", amount=5))
    return ask(end_step=end)
broken, drawn = step("model", failure="busy"), step("model", output=uuid.uuid4().hex)
act("write", "repo/id", content=drawn["output"])
act("delete", "repo/notes/a.md")
finish(broken["reason"], broken["from_record"], drawn["from_record"], drawn["output"])
"#;
    let world = hired(Site::new(), script).await;
    world.employ("worker", confirming("delete")).await;
    let world = world.restart().await;
    let id = world.get("repo/id").unwrap();
    assert_eq!(claims(&world.approve().await, "worker"), ["busy", "replayed", "replayed", &id]);
}

#[tokio::test]
async fn a_program_goes_on_from_its_checkpoint() {
    let script = r#"
for n in range(job.get("checkpoint", {}).get("next", 0), 3):
    sh(f"echo {n} >> ../bank/ledger") if n == 0 else act("write", f"repo/{n}", content="")
    ask(checkpoint=dict(next=n + 1))
    assert job["attempt"] > 1
finish(job["resume"])
"#;
    let world = hired(with_bank(), script).await;
    assert_eq!(claims(&world.employ("worker", all()).await, "worker"), ["continue"]);
    assert_eq!(world.get("bank/ledger").unwrap(), "0\n");
    assert!(world.get("repo/2").is_some());
}

#[tokio::test]
async fn an_answer_to_a_question_says_when_it_is_replayed() {
    let script = r#"
answer = ask(escalate=dict(escalation_id="q", reason="risk_acceptance", question="Which?"))
act("write", "repo/choice", content=answer["output"])
act("delete", "repo/notes/a.md")
finish(answer["output"], answer["from_record"])
"#;
    let world = hired(Site::new(), script).await;
    world.employ("worker", confirming("delete")).await;
    let world = world.restart().await;
    world.host.principal().answer("q", "red").await.unwrap();
    world.host.run().await.unwrap();
    let world = world.restart().await;
    assert_eq!(claims(&world.approve().await, "worker"), ["red", "replayed"]);
}

#[tokio::test]
async fn steps_and_checkpoints_outlast_the_limit_on_other_lines() {
    let script = r#"
for _ in range(20_000): say(act=dict(approval="none"))
for n in range(3):
    say(begin_step=dict(name="s")); say(spend=dict(name="tokens", amount=1))
    say(end_step=dict(output=n)); say(checkpoint=n)
say(act=dict(action="write", resource="repo/reached", params=dict(content="")))
say(spend=dict(name="tokens", amount=1))
finish()
"#;
    let world = World::new().await;
    world.hire_python("worker", script).await;
    let digest = world.employ("worker", all()).await;
    assert!(world.get("repo/reached").is_some());
    assert_has(work(&digest, "worker").reason.as_ref().unwrap(), "over 20000 lines");
}

#[tokio::test]
async fn a_misused_step_or_approval_fails_the_attempt() {
    for (script, cause) in [
        ("ask(end_step=dict(output=1))", "no step is open"),
        ("ask(begin_step=dict(name='a')); act('delete', 'repo/notes')", "a step is open"),
        ("ask(begin_step=dict(name='a')); ask(begin_step=dict(name='b'))", "a step is open"),
        ("ask(begin_step=dict(name='a')); ask(end_step=dict(outpt=1))", "`output` or `failure`"),
        ("ask(act=dict(approval='apr-1', action='read'))", "takes nothing beside it"),
        ("ask(act=dict(action='delete', resource='repo/notes', key=1))", "expected a string"),
    ] {
        let world = World::new().await;
        world.hire_python("worker", script).await;
        let digest = world.employ("worker", all()).await;
        assert_eq!(work(&digest, "worker").status, OrderStatus::Failed);
        assert_has(work(&digest, "worker").reason.as_ref().unwrap(), cause);
        assert!(world.get("repo/notes/a.md").is_some());
    }
}

#[tokio::test]
async fn a_lead_that_uses_an_id_for_other_words_is_told_which_order_it_has() {
    let script = r#"
if job["work_order"]["work_order_id"] == "part":
    finish()
else:
    task = "for Alice" if job["attempt"] == 1 else "for Bob"
    reply = ask(delegate={"work_order": dict(work_order_id="part", assigned_to="worker", task=task, success_criteria=["done"])})
    ask(wait={"work_order_id": "part"})
    act("delete", "repo/notes/a.md")
    finish(reply["from_record"], reply["output"]["earlier"]["task"])
"#;
    let world = hired(Site::new(), script).await;
    world.employ("worker", confirming("delete").depth(1)).await;
    let world = world.restart().await;
    assert_eq!(claims(&world.approve().await, "worker"), ["repeated", "for Alice"]);
}
