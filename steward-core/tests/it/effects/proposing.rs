//! Effects that are permitted or denied at once.

use steward_core::{Effect, Passage, Proposed, Store};

use super::*;

const TOKEN: &str = concat!("ghp_", "0123456789abcdefghijklmnopqrstuvwxyzAB");

#[test]
fn permitted_effects_are_on_record_and_cost_no_further_call() {
    block_on(async {
        let site = Site::new().await.start(acting(vec![exec("set:a=1 set:b=2")])).await;
        let digest = site.finish().await;
        assert_eq!(
            (site.shell.file("b").unwrap(), digest.spending["calls"].spent),
            ("2".into(), 1)
        );
        let evidence = &work(&digest, "work").results[0].evidence[0];
        assert_eq!(evidence.ended, "succeeded, and changed 2 files");
        let effects = site.principal.why(&evidence.id).await.unwrap().actions.remove(0).effects;
        assert_eq!(
            Vec::from_iter(effects.iter().map(Effect::to_string)),
            ["write repo/a", "write repo/b"]
        );
        assert!(blake3::hash(b"1").to_hex().starts_with(effects[0].version.as_ref().unwrap()));
    });
}

#[test]
fn one_denied_effect_denies_all_and_the_digest_shows_it() {
    block_on(async {
        let script = exec("set:a=1 set:ci/x=1 set:.env=1");
        let site = Site::new().await.start(acting(vec![script])).await;
        let digest = site.finish().await;
        assert!(site.shell.machine().files.is_empty());
        assert_eq!(
            site.shell.machine().verdicts,
            [Verdict::Allow, Verdict::Confirm, Verdict::Deny]
        );
        let claim = &claims(&digest)[0];
        assert!(claim.starts_with("denied: write repo/.env: ") && claim.contains("rel"), "{claim}");
        let note = &work(&digest, "work").notes[0];
        assert!(note.kind == NoteKind::Denial && note.text.contains("repo/.env"), "{note:?}");
    });
}

#[test]
fn the_card_stands_in_for_an_allow_rule_but_not_for_a_restriction() {
    block_on(async {
        let site = Site::new().await;
        site.submit((order("work", "client"), grant("auth").allow(["exec"]))).await;
        let attempt = site.host.begin("work").await.unwrap();
        assert!(denial(&attempt, exec("set:a=1")).await.contains("no rule of"));
        done(&attempt, exec("out:a=1")).await;
        denial(&attempt, exec("out:.env=1")).await;
        held(&attempt, exec("out:ci/x=1")).await;
        let many = denial(&attempt, exec("many:1000")).await;
        assert!(many.ends_with("and 995 more") && many.len() < 500, "{many}");
        site.verify().await;
    });
}

#[test]
fn proposals_may_come_together_and_are_judged_by_the_live_policy() {
    block_on(async {
        let site = Site::under(relationship().allow(["exec", "web"])).await;
        let attempt = site.client("work").await;
        let Ok(Passage::Permit(permit)) = attempt.gate().pass(exec("")).await else { panic!() };
        assert_eq!(permit.params()["program"], "sh");
        let propose = |action, resource| permit.propose(vec![Effect::new(action, resource)], None);
        let both = futures::join!(
            propose("web", "web/a.example:8080"),
            propose("read", "outside/etc/hosts")
        );
        assert_eq!(both, (Ok(Proposed::Permitted), Ok(Proposed::Permitted)));

        site.principal.set_policy(relationship().allow(["exec"]).standing_authority).await.unwrap();
        assert!(matches!(propose("web", "web/a.example").await, Err(ActError::Denied(_))));
        site.principal.revoke("work", "").await.unwrap();
        let fenced = permit.propose(Vec::new(), None).await.unwrap_err();
        assert!(fenced.to_string().contains("is over"), "{fenced}");
        site.verify().await;
    });
}

#[test]
fn a_secret_in_a_name_is_masked() {
    block_on(async {
        let site = Site::new().await;
        let attempt = site.client("work").await;
        let Ok(Passage::Permit(permit)) = attempt.gate().pass(exec("")).await else { panic!() };
        let effects = vec![Effect::new("write", format!("repo/{TOKEN}"))];
        assert_eq!(permit.propose(effects, None).await, Ok(Proposed::Permitted));
        assert!(!site.log().await.contains(TOKEN));
        site.verify().await;
    });
}

#[test]
fn long_lists_stay_out_of_the_state_and_one_past_the_limit_is_refused() {
    block_on(async {
        let site = Site::new().await;
        let attempt = site.client("work").await;
        let id = done(&attempt, exec("many:100000")).await.evidence;
        let snapshot = site.store.load_cache("snapshot").await.unwrap().unwrap();
        assert!(snapshot.len() < 20_000, "{}", snapshot.len());
        let listed = site.principal.why("work").await.unwrap().actions.remove(0);
        assert_eq!((listed.id, listed.effects.len(), listed.effect_count), (id, 20, 100_000));
        site.verify().await;

        let Ok(Passage::Permit(permit)) = attempt.gate().pass(exec("")).await else { panic!() };
        let effects = vec![Effect::new("write", format!("repo/{}", "x".repeat(8_000))); 2_200];
        let refused = permit.propose(effects, None).await.unwrap_err().to_string();
        assert!(refused.contains("2200 effects are too many to record"), "{refused}");
    });
}
