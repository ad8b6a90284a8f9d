use steward_core::artifacts::{AuthorityGrant, ResourceCard, StewardRelationship};
use steward_core::policy::{Authority, Relation};
use steward_core::project::Mode;

use super::*;

#[test]
fn each_level_is_strictly_broader_than_the_one_below() {
    let compile =
        |it: Autonomy| Authority::new(&it.grant(&"app".parse().unwrap()).unwrap()).unwrap();
    for pair in Autonomy::ALL.windows(2) {
        let comparison = compile(pair[1]).compare(&compile(pair[0])).unwrap();
        assert_eq!(comparison.relation, Relation::Broader, "{pair:?}");
    }
}

#[test]
fn a_maintainer_merges_only_what_is_of_low_risk() {
    block_on(async {
        let site = Site::new(Autonomy::Maintainer).await;
        let (attempt, merge) = (site.chore().await, Request::new("merge", "app"));
        attempt.act(merge.clone().param("risk", "low")).await.unwrap();
        denied(attempt.act(merge.clone().param("risk", "high")).await, "app:maintainer");
        denied(attempt.act(merge).await, "app:maintainer");
    });
}

/// A standing policy that the Principal wrote, and that allows everything everywhere.
async fn permissive(autonomy: Autonomy) -> Site {
    let site = Site::empty().await;
    let relationship = StewardRelationship::new("rel", "owner", "steward").unwrap().allow(["*"]);
    site.principal.establish(relationship).await.unwrap();
    site.set(at("/srv/app", autonomy)).await;
    site
}

#[test]
fn no_goal_gets_round_a_level_however_wide_the_standing_policy() {
    block_on(async {
        let site = permissive(Autonomy::Planner).await;
        let attempt = site.chore().await;
        attempt.act(Request::new("read", "app/a")).await.unwrap();
        denied(attempt.act(write("app/a")).await, "app:planner");
        denied(attempt.act(write("./app//a")).await, "app:planner");
        denied(attempt.act(exec("tests")).await, "app:planner");
        assert_eq!(site.programs.ran.entries(), ["read"]);
    });
}

#[test]
fn a_grant_beyond_the_standing_policy_does_not_lift_a_level() {
    block_on(async {
        let site = Site::new(Autonomy::Planner).await;
        site.chore().await.report(Report::completed()).await.unwrap();
        let grant = AuthorityGrant::new("more").unwrap().allow(["write"]).scope(["app"]);
        site.steward.submit((task("job", "chores"), grant)).await.unwrap();
        let asked = site.principal.pending().await.unwrap();
        site.principal.approve(&asked[0].id).await.unwrap();
        denied(site.steward.begin("job").await.unwrap().act(write("app/a")).await, "app:planner");
    });
}

#[test]
fn a_second_name_for_the_folder_does_not_get_round_its_level() {
    block_on(async {
        let site = permissive(Autonomy::Planner).await;
        let card = ResourceCard::new("repo", "directory").unwrap();
        site.principal.register(ResourceCard { path: Some("/srv".into()), ..card }).await.unwrap();
        let attempt = site.chore().await;
        attempt.act(write("repo/apple/a")).await.unwrap();
        attempt.act(Request::new("read", "repo/app/a")).await.unwrap();
        denied(attempt.act(write("repo/app/a")).await, "app:planner");
        denied(attempt.act(Request::new("exec", "repo/apple")).await, "app:planner");
    });
}

#[test]
fn of_nested_projects_the_inner_one_has_its_own_level() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.principal.open_project("lib", at("/srv/app/lib", Autonomy::Assistant)).await.unwrap();
        site.principal.open_project("repo", at("/srv", Autonomy::Assistant)).await.unwrap();
        let attempt = site.chore().await;
        attempt.act(write("app/a")).await.unwrap();
        denied(attempt.act(write("app/lib/a")).await, "lib:assistant");
    });
}

#[test]
fn the_stewards_cycle_runs_nothing_around_a_project_that_may_not_be_changed() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.principal.open_project("lib", at("/srv/app/lib", Autonomy::Assistant)).await.unwrap();
        let cycled = site.steward.cycle("app", None).await.unwrap();
        assert_eq!(cycled.project.health, Health::Unknown);
        assert!(site.programs.ran.entries().is_empty());
        assert_eq!(site.cycle().await, Health::Healthy);

        site.principal.open_project("lib", level(Autonomy::Builder)).await.unwrap();
        let cycled = site.steward.cycle("app", None).await.unwrap();
        assert_eq!(cycled.project.health, Health::Healthy);
    });
}

#[test]
fn orders_start_only_programs_on_the_allow_list_and_do_nothing_that_is_denied() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.set(Change { deny: Some(vec!["delete".into()]), ..Change::default() }).await;
        let attempt = site.chore().await;
        attempt.act(exec("tests")).await.unwrap();
        denied(attempt.act(exec("tests").param("program", "sh")).await, "program is");
        denied(attempt.act(Request::new("delete", "app/a")).await, "forbids delete");
        site.set(Change { allow: Some(Vec::new()), ..Change::default() }).await;
        denied(attempt.act(exec("other")).await, "app:builder");
        assert_eq!(site.programs.ran.entries(), ["tests"]);
    });
}

#[test]
fn lowering_pausing_and_freezing_reach_a_running_attempt() {
    block_on(async {
        let site = permissive(Autonomy::Builder).await;
        let (attempt, read) = (site.chore().await, || Request::new("read", "app/a"));
        site.principal.set_mode("app", Mode::Paused).await.unwrap();
        denied(attempt.act(write("app/a")).await, "paused");
        attempt.act(read()).await.unwrap();
        site.principal.set_mode("app", Mode::Frozen).await.unwrap();
        denied(attempt.act(read()).await, "frozen");
        site.principal.set_mode("app", Mode::Active).await.unwrap();
        attempt.act(write("app/a")).await.unwrap();
        site.steward.change_project("app", level(Autonomy::Planner)).await.unwrap();
        denied(attempt.act(write("app/b")).await, "app:planner");
        site.status().await;
    });
}

#[test]
fn freezing_stops_an_attempt_in_the_middle_of_an_action() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        let attempt = site.chore().await;
        let mut acting = Box::pin(attempt.act(exec("hang")));
        site.until_hanging(&mut acting).await;
        site.set(level(Autonomy::Steward)).await;
        assert!(!attempt.is_cancelled());
        site.principal.set_mode("app", Mode::Frozen).await.unwrap();
        assert!(attempt.is_cancelled());
    });
}

#[test]
fn an_initiative_reaches_its_own_project_alone() {
    block_on(async {
        let site = Site::measured().await;
        site.principal.open_project("lib", at("/srv/lib", Autonomy::Steward)).await.unwrap();
        let goal = site.approved("Mend").await;
        denied(site.begin("job", &goal).await.act(write("lib/a")).await, "app:builder");
        let grant = AuthorityGrant::new("more").unwrap().allow(["publish"]).scope(["app"]);
        let wider = site.steward.submit((task("other", &goal), grant)).await;
        refused(wider, Code::Forbidden, "only the level builder");
        assert!(site.principal.pending().await.unwrap().is_empty());
    });
}

#[test]
fn a_participant_delegates_in_an_initiative_only_at_the_level_steward() {
    block_on(async {
        let site = Site::measured().await;
        site.principal.register(crate::support::card("helper")).await.unwrap();
        let goal = site.approved("Mend").await;
        let grant = AuthorityGrant::new("lead").unwrap().allow(["write"]).scope(["app"]).depth(1);
        site.steward.submit((task("job", &goal), grant)).await.unwrap();
        let attempt = site.steward.begin("job").await.unwrap();
        let part = task("part", &goal).assign("helper").unwrap();
        refused(attempt.delegate(part.clone()).await, Code::ExceedsAuthority, "spawn");
        site.set(level(Autonomy::Steward)).await;
        attempt.delegate(part).await.unwrap();
    });
}

#[test]
fn two_projects_on_one_folder_bound_each_other() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.principal.open_project("lib", at("/srv/app", Autonomy::Builder)).await.unwrap();
        let attempt = site.chore().await;
        attempt.act(write("app/a")).await.unwrap();
        attempt.act(exec("tests")).await.unwrap();
        site.principal.set_mode("lib", Mode::Frozen).await.unwrap();
        denied(attempt.act(write("app/b")).await, "lib is frozen");
        denied(attempt.act(exec("other")).await, "lib is frozen");
        assert_eq!(site.steward.cycle("app", None).await.unwrap().project.health, Health::Unknown);
        assert_eq!(site.programs.ran.entries(), ["write", "tests"]);
    });
}
