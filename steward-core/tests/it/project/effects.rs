//! The effects of commands in a project, and of its checks.

use steward_core::artifacts::{ResourceCard, StewardRelationship};
use steward_core::policy::Verdict;

use super::*;
use crate::effects::shell::Shell;

fn script(resource: &str, words: &[&str]) -> Request {
    Request::new("exec", resource).param("program", "run").param("args", words)
}

#[test]
fn a_project_bounds_effects_under_any_name_for_its_folder() {
    block_on(async {
        let (site, shell) = (Site::empty().await, Shell::default());
        let policy = StewardRelationship::new("rel", "owner", "steward").unwrap();
        site.principal.establish(policy.allow(["write", "delete", "exec"])).await.unwrap();
        let deny = Some(vec!["delete".into()]);
        site.set(Change { deny, ..at("/srv/app", Autonomy::Builder) }).await;
        let card = ResourceCard::new("repo", "directory").unwrap();
        site.principal.register(ResourceCard { path: Some("/srv".into()), ..card }).await.unwrap();
        site.host.attach_runner("repo".parse().unwrap(), shell.clone());
        ["app/a", "b"].into_iter().for_each(|name| shell.put(name, "old"));

        let attempt = site.chore().await;
        denied(attempt.act(script("repo", &["rm:b", "rm:app/a"])).await, "delete repo/app/a");
        assert_eq!(shell.machine().verdicts, [Verdict::Allow, Verdict::Deny]);
        attempt.act(script("repo", &["rm:b", "set:app/a=new"])).await.unwrap();
        site.status().await;
    });
}

#[test]
fn a_projects_check_leaves_no_record_of_effects_and_cannot_ask() {
    block_on(async {
        let (site, shell) = (Site::empty().await, Shell::default());
        let mut policy = StewardRelationship::new("rel", "owner", "steward").unwrap();
        policy
            .standing_authority
            .rules
            .push(steward_core::artifacts::Rule::confirm(["write"]).on(["repo/ci"]));
        site.principal.establish(policy).await.unwrap();
        let checks = checks(&["one: run out:a=1", "two: run out:ci/x=1"]).checks;
        let project = Change { checks, ..at("/srv/repo", Autonomy::Builder) };
        site.principal.open_project("repo", project).await.unwrap();
        let checker = shell.clone();
        site.host.attach_checker(move |_| Ok::<_, String>(checker.clone()));

        let cycled = site.principal.cycle("repo", None).await.unwrap();
        assert!(json!(cycled.project).to_string().contains("cannot wait for approval"));
        let machine = shell.machine();
        assert_eq!(Vec::from_iter(machine.files.keys()), ["repo/a"]);
        assert_eq!(
            (&machine.ends[..], &machine.verdicts[..]),
            (&[false; 2][..], &[Verdict::Deny][..])
        );
        assert_eq!(machine.permits[0].0, machine.permits[1].0);
    });
}
