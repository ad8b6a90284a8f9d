use steward_core::artifacts::{ResourceCard, Rule, StewardRelationship};
use steward_core::policy::{Authority, Relation};
use steward_core::project::Check;

use super::*;

#[test]
fn opening_on_an_empty_store_starts_a_policy_that_gives_exactly_that_level() {
    for autonomy in Autonomy::ALL {
        let site = block_on(Site::new(autonomy));
        let relationship = block_on(site.principal.relationship()).unwrap().unwrap();
        let level = Authority::new(&autonomy.grant(&"app".parse().unwrap()).unwrap()).unwrap();
        let comparison = Authority::standing(&relationship).unwrap().compare(&level).unwrap();
        assert_eq!(comparison.relation, Relation::Equal, "{autonomy}");
    }
}

#[test]
fn a_refused_opening_leaves_the_store_empty() {
    block_on(async {
        let site = Site::empty().await;
        let open = |change| site.principal.open_project("app", change);
        refused(open(level(Autonomy::Builder)).await, Code::Invalid, "needs a path");
        refused(open(at("srv/app", Autonomy::Builder)).await, Code::Invalid, "absolute");
        let with = |change: Change| Change { path: Some("/srv/app".into()), ..change };
        refused(open(with(checks(&["a: x", "!a: y"]))).await, Code::Invalid, "two checks");
        for entry in ["*", "cargo test", ""] {
            let allow = Change { allow: Some(vec![entry.into()]), ..Change::default() };
            refused(open(with(allow)).await, Code::Invalid, "one program");
        }
        assert!(site.principal.records(0, 1).await.unwrap().is_empty());
    });
}

#[test]
fn opening_again_changes_only_what_is_named() {
    block_on(async {
        let site = Site::measured().await;
        let (before, records) = (site.status().await, site.principal.records(0, 99).await.unwrap());
        assert_eq!(site.set(at("/srv/app", Autonomy::Builder)).await, before);
        assert_eq!(site.principal.records(0, 99).await.unwrap().len(), records.len());
        let (after, mut expected) = (site.set(level(Autonomy::Planner)).await, before);
        Arc::make_mut(&mut expected.settings).autonomy = Autonomy::Planner;
        assert_eq!(after, expected);
    });
}

#[test]
fn an_implied_policy_follows_a_second_project_and_a_raised_level() {
    block_on(async {
        let site = Site::new(Autonomy::Assistant).await;
        site.principal.open_project("lib", at("/srv/lib", Autonomy::Builder)).await.unwrap();
        let attempt = site.chore().await;
        attempt.act(write("lib/a")).await.unwrap();
        denied(attempt.act(write("app/a")).await, "app:assistant");

        // Changing another part of the relationship is not writing its policy.
        let mut relationship = site.principal.relationship().await.unwrap().unwrap();
        relationship.work_policy.max_parallel = 2;
        site.principal.establish(relationship).await.unwrap();
        assert!(site.set(level(Autonomy::Builder)).await.withheld.is_empty());
        attempt.act(write("app/a")).await.unwrap();
    });
}

#[test]
fn a_policy_that_the_principal_wrote_is_never_widened() {
    block_on(async {
        let site = Site::empty().await;
        let written = StewardRelationship::new("rel", "owner", "steward").unwrap();
        site.principal.establish(written.clone()).await.unwrap();
        let status = site.set(at("/srv/app", Autonomy::Builder)).await;
        assert!(status.withheld.contains(&"write"), "{status:?}");
        assert_eq!(site.principal.relationship().await.unwrap(), Some(written));
        denied(site.chore().await.act(write("app/a")).await, "covers nothing");
        refused(site.steward.cycle("app", None).await, Code::ExceedsAuthority, "standing policy");
        assert_eq!(site.cycle().await, Health::Healthy);
        refused(site.steward.propose("app", proposal("A")).await, Code::ExceedsAuthority, "rel");
    });
}

#[test]
fn an_implied_policy_that_the_principal_edited_or_revoked_is_left_alone() {
    block_on(async {
        let site = Site::new(Autonomy::Planner).await;
        let mut policy = site.principal.relationship().await.unwrap().unwrap().standing_authority;
        policy.rules.push(Rule::forbid(["*"]).on([".env"]));
        site.principal.set_policy(policy.clone()).await.unwrap();
        assert_eq!(site.set(level(Autonomy::Builder)).await.withheld, ["write", "delete", "exec"]);
        assert_eq!(
            site.principal.relationship().await.unwrap().unwrap().standing_authority,
            policy
        );

        let site = Site::new(Autonomy::Planner).await;
        site.principal.revoke("standing-policy", "").await.unwrap();
        assert!(site.set(level(Autonomy::Builder)).await.withheld.contains(&"read"));
        refused(site.principal.cycle("app", None).await, Code::Revoked, "standing policy");
    });
}

#[test]
fn the_steward_lowers_a_level_at_once_and_all_else_waits_for_the_principal() {
    let path = Change { path: Some("/srv/other".into()), ..Change::default() };
    let allow = Change { allow: Some(vec!["sh".into()]), ..Change::default() };
    for change in [level(Autonomy::Steward), checks(&["tests: run nothing"]), path, allow] {
        block_on(async {
            let site = Site::new(Autonomy::Builder).await;
            let lowered = site.steward.change_project("app", level(Autonomy::Planner)).await;
            assert_eq!(lowered.unwrap(), None);
            let before = site.status().await;
            assert_eq!(before.settings.autonomy, Autonomy::Planner);

            let ask = || site.steward.change_project("app", change.clone());
            let id = ask().await.unwrap().unwrap();
            assert_eq!(
                (ask().await.unwrap(), site.status().await),
                (Some(id.clone()), before.clone())
            );
            let pending = site.principal.pending().await.unwrap();
            assert_eq!(pending[0].summary, format!("set the project app: {change}"));
            site.principal.approve(&id).await.unwrap();
            assert_ne!(site.status().await, before);
            assert_eq!(ask().await.unwrap(), None);
        });
    }
}

#[test]
fn the_steward_opens_no_project_until_the_principal_approves() {
    block_on(async {
        let site = Site::empty().await;
        let ask = || site.steward.change_project("lib", at("/srv/lib", Autonomy::Builder));
        refused(ask().await, Code::NotFound, "has not established");
        site.set(at("/srv/app", Autonomy::Assistant)).await;
        let id = ask().await.unwrap().unwrap();
        refused(site.steward.project("lib").await, Code::NotFound, "no project lib");
        let squatter = IntentRecord::new("lib", "Take the name.").unwrap();
        refused(site.steward.submit(squatter).await, Code::IdTaken, "waits");
        site.principal.approve(id).await.unwrap();
        assert_eq!(site.steward.cycle("lib", None).await.unwrap().project.health, Health::Healthy);
        site.status().await;
    });
}

#[test]
fn a_request_is_void_once_replaced_or_overtaken_and_a_rejection_stands() {
    block_on(async {
        let site = Site::new(Autonomy::Planner).await;
        let ask = |autonomy| site.steward.change_project("app", level(autonomy));
        let first = ask(Autonomy::Builder).await.unwrap().unwrap();
        let second = ask(Autonomy::Steward).await.unwrap().unwrap();
        refused(site.principal.approve(first).await, Code::Ended, "later request");
        site.principal.reject(second, "too much").await.unwrap();
        refused(ask(Autonomy::Steward).await, Code::Ended, "rejected");
        let third = ask(Autonomy::Builder).await.unwrap().unwrap();
        site.set(level(Autonomy::Assistant)).await;
        refused(site.principal.approve(third).await, Code::Ended, "changed since");
    });
}

#[test]
fn a_card_cannot_move_a_project() {
    block_on(async {
        let site = Site::measured().await;
        let card = site.principal.resources().await.unwrap().remove(0);
        let moved = ResourceCard { path: Some("/etc".into()), ..card.clone() };
        refused(site.principal.register(moved).await, Code::IdTaken, "open it again");
        site.principal.register(ResourceCard { network: true, ..card }).await.unwrap();
        site.set(Change { path: Some("/srv/new".into()), ..Change::default() }).await;
        let card = site.principal.resources().await.unwrap().remove(0);
        assert_eq!((card.path.as_deref(), card.network), (Some("/srv/new"), true));
    });
}

#[test]
fn shell_syntax_is_refused_with_the_reason() {
    for (command, why) in [
        ("cargo test | tail", "pipe"),
        ("cargo test|tail", "pipe"),
        ("cd sub && make", "chained"),
        ("make; make check", "chained"),
        ("make || true", "chained"),
        ("make > log", "redirection"),
        ("sh -c 'exit 1'", "quoting"),
        ("grep --regexp=\"todo\" a", "quoting"),
        ("echo “a b”", "quoting"),
        ("cat a\\ b", "quoting"),
        ("echo $HOME", "substituted"),
        ("echo `date`", "substituted"),
        ("shellcheck *.sh", "expanded"),
        ("~/bin/check", "expanded"),
        ("RUST_LOG=debug cargo test", "variable"),
    ] {
        let message = format!("a: {command}").parse::<Check>().unwrap_err().message;
        assert!(message.contains("no shell") && message.contains(why), "{command}: {message}");
    }
}

#[test]
fn a_check_is_a_name_and_words() {
    for (typed, read) in [
        (" ! unit tests :\tcargo  test  a::b \r\n", "!unit tests: cargo test a::b"),
        ("a:/bin/true", "a: /bin/true"),
        ("a: python3 -c print('ok')", "a: python3 -c print('ok')"),
        ("a: grep -r --include=*.rs end$ .", "a: grep -r --include=*.rs end$ ."),
    ] {
        assert_eq!(typed.parse::<Check>().unwrap().to_string(), read);
    }
    for typed in ["cargo test", "cargo test a::b", "curl https://a", "a:", ": b", "!: b", "a: b\nc"]
    {
        assert!(typed.parse::<Check>().is_err(), "{typed}");
    }
}

#[test]
fn a_path_is_allowed_only_where_a_check_could_start_it() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        let allow = Change { allow: Some(vec!["/usr/bin/touch".into()]), ..Change::default() };
        let opened = site.principal.open_project("app", allow.clone()).await;
        refused(opened, Code::Invalid, "could never run");
        let asked = site.steward.change_project("app", allow.clone()).await;
        refused(asked, Code::Invalid, "could never run");
        site.set(Change { allow: allow.allow, ..checks(&["made: /usr/bin/touch a"]) }).await;
        site.set(checks(&["tests: run tests"])).await;
    });
}
