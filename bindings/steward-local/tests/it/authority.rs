//! Faults of authority that users of similar systems have met.

use steward_core::artifacts::{AuthorityGrant, Condition, Rule};
use steward_core::{Attempt, Code, Error, Report, Request};

use crate::support::*;

fn may_run(program: &str) -> Rule {
    Rule::allow(["exec"]).when("program", Condition::texts([program]))
}

async fn delegate(from: &Attempt, id: &str, grant: AuthorityGrant) -> Result<(), Error> {
    from.delegate((order(id, "child"), grant)).await
}

/// A world with a participant that tries to write, and reports success whatever came of it.
async fn with_child() -> World {
    let world = World::new().await;
    let child = async |attempt: Attempt| {
        attempt.act(write("repo/notes/child.md", "child")).await.ok();
        Ok(Report::completed().claim("all done"))
    };
    world.host.add_participant(command_card("child", &[]), child).await.unwrap();
    world
}

#[tokio::test]
async fn a_scope_does_not_cover_a_sibling_whose_name_starts_the_same() {
    let world = World::new().await;
    world.put("repo/app/x", "in");
    world.put("repo/app2/x", "out");
    let it = world.under(all().scope(["repo/app"])).await;
    assert_eq!(output(&it, read("repo/app/x")).await, "in");
    denial(&it, read("repo/app2/x")).await;
}

#[tokio::test]
async fn a_move_into_or_out_of_the_scope_is_denied() {
    let world = World::new().await;
    world.put("repo/b.md", "b");
    let it = world.under(all().scope(["repo/notes"])).await;
    denial(&it, rename("repo/notes/a.md", "repo/a.md")).await;
    denial(&it, rename("repo/b.md", "repo/notes/b.md")).await;
    output(&it, rename("repo/notes/a.md", "repo/notes/c.md")).await;
}

#[tokio::test]
async fn a_write_through_a_link_that_leaves_the_scope_is_denied() {
    let world = World::new().await;
    world.link("repo/notes/up", "..");
    world.link("repo/notes/dangling", "../new.md");
    let it = world.under(all().scope(["repo/notes"])).await;
    denial(&it, write("repo/notes/up/new.md", "")).await;
    denial(&it, write("repo/notes/dangling", "")).await;
    assert_eq!(world.get("repo/new.md"), None);
}

#[tokio::test]
async fn shell_syntax_is_only_text() {
    let mut site = Site::new();
    site.card.writable = texts(&["."]);
    let world = site.open().await;
    let it = world.under(grant().allow(["read"]).rule(may_run("ls")).rule(may_run("echo"))).await;
    denial(&it, exec("ls; touch x", &[])).await;
    denial(&it, exec("date > f", &[])).await;
    assert!(!ran(&it, exec("ls", &[";", "touch", "x"])).await.success);
    let echoed =
        ran(&it, exec("echo", &["$(touch x)", "`touch x`", "\"'", "*", ">", "f", "$HOME"])).await;
    assert_eq!(echoed.stdout, "$(touch x) `touch x` \"' * > f $HOME\n");
    assert_eq!((world.get("repo/x"), world.get("repo/f")), (None, None));
}

#[tokio::test]
async fn a_path_passes_neither_for_an_allowed_program_nor_around_a_forbidden_one() {
    let world = World::new().await;
    denial(&world.under(grant().rule(may_run("wc"))).await, exec("tools/wc", &[])).await;
    let no_rm = Rule::forbid(["exec"]).when("program", Condition::texts(["rm"]));
    denial(&world.under(all().rule(no_rm)).await, exec("/bin/rm", &["--version"])).await;
}

#[tokio::test]
async fn the_child_of_a_parent_that_forbids_writing_cannot_write() {
    let world = with_child().await;
    let parent = world.under(grant().allow(["read"]).forbid(["write"]).depth(1)).await;
    delegate(&parent, "asks", grant().allow(["write"])).await.unwrap_err();
    parent.delegate(order("inherits", "child")).await.unwrap();
    world.host.run_until(parent.wait("inherits")).await.unwrap().unwrap();
    assert_eq!(world.get("repo/notes/child.md"), None);
}

#[tokio::test]
async fn a_coordinator_hands_out_writing_that_it_cannot_do_itself() {
    let world = with_child().await;
    let coordinator = world.under(AuthorityGrant { delegate_only: true, ..all().depth(1) }).await;
    denial(&coordinator, write("repo/notes/child.md", "coordinator")).await;
    delegate(&coordinator, "writing", grant().allow(["write"])).await.unwrap();
    world.host.run_until(coordinator.wait("writing")).await.unwrap().unwrap();
    assert_eq!(world.get("repo/notes/child.md").unwrap(), "child");
}

#[tokio::test]
async fn a_forbid_that_cannot_be_evaluated_denies() {
    let world = World::new().await;
    let no_push = Rule::forbid(["exec"]).when("arg1", Condition::texts(["push"]));
    let it = world.under(all().rule(no_push)).await;
    assert!(ran(&it, exec("echo", &["status"])).await.success);
    denial(&it, exec("echo", &["PUSH"])).await;
    denial(&it, Request::new("exec", "repo").param("program", "echo")).await;
}

#[tokio::test]
async fn the_depth_count_and_budget_of_children_are_drawn_from_their_parent() {
    let world = with_child().await;
    let parent = world.under(all().depth(1).budget("calls", 10)).await;
    delegate(&parent, "deep", all().depth(1)).await.unwrap_err();
    delegate(&parent, "first", all().budget("calls", 6)).await.unwrap();
    delegate(&parent, "second", all().budget("calls", 6)).await.unwrap_err();
    let mut issued = 1;
    while issued < 500 && delegate(&parent, &format!("more-{issued}"), all()).await.is_ok() {
        issued += 1;
    }
    assert_eq!(issued, 100);
}

#[tokio::test]
async fn no_child_is_started_after_its_parent_was_stopped() {
    let world = with_child().await;
    let parent = world.under(all().depth(1)).await;
    world.host.principal().revoke(&parent.order().work_order_id, "stop").await.unwrap();
    let refused = delegate(&parent, "late", all()).await.unwrap_err();
    assert!(matches!(refused.code(), Code::StaleAttempt | Code::Revoked), "{refused}");
    world.host.run().await.unwrap();
    assert_eq!(world.get("repo/notes/child.md"), None);
}

#[tokio::test]
async fn denials_stand_beside_a_claim_of_success() {
    let world = with_child().await;
    let digest = world.employ("child", grant().allow(["read"])).await;
    assert_eq!(claims(&digest, "child"), ["all done"]);
    assert_has(&work(&digest, "child").notes[0].text, "repo/notes/child.md");
    assert_has(digest.to_string(), "denied");
}
