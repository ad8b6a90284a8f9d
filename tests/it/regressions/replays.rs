//! A script that starts from the top replays, so that it makes no local change twice.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use futures::executor::block_on;
use serde_json::Value;
use steward_core::{
    ActError, Acted, Attempt, Host, Passage, Permit, Repeat, Request, Resolution, Runner, Versions,
    async_trait,
};

use super::{Rig, buy};
use crate::desk::{self, order};

/// One file, whose content is its own version. While it holds `503`, every call fails.
#[derive(Clone, Default)]
struct File(Arc<Mutex<String>>);

#[async_trait]
impl Runner for File {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let repeat = if request.action == "read" { Repeat::ReadOnly } else { Repeat::Safe };
        Ok(Resolution { repeat, local: true, ..Resolution::literal(request) })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let mut content = self.0.lock().unwrap();
        if content.as_str() == "503" {
            return Err(ActError::Failed("503".into()));
        }
        if let Some(new) = permit.request().params.get("content") {
            permit.seen().ensure_unchanged("repo/notes", &content)?;
            *content = new.as_str().unwrap().to_owned();
        }
        permit.seen().note("repo/notes", content.as_str());
        match permit.request().params.contains_key("times out") {
            true => Err(ActError::Unknown("it timed out".into())),
            false => Ok(content.as_str().into()),
        }
    }

    async fn versions(&self, _: &Request) -> Result<Versions, String> {
        Ok([("repo/notes".to_owned(), self.content())].into())
    }
}

impl File {
    fn owner_edits(&self) {
        self.0.lock().unwrap().push('!');
    }

    fn content(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

/// The Steward's own order `script`, whose attempts replay.
async fn scene() -> (Rig, Host, File) {
    let (rig, file) = (Rig::new().await, File::default());
    let host = rig.host().await;
    host.attach_runner("repo".parse().unwrap(), file.clone());
    let mut policy = desk::relationship().allow(["read", "write", "purchase"]);
    policy.work_policy.retry_backoff = std::time::Duration::ZERO.into();
    host.principal().establish(policy).await.unwrap();
    host.steward().submit(order("script", "steward")).await.unwrap();
    (rig, host, file)
}

/// Reads the file, lets `meanwhile` happen, and writes it back with more.
async fn append(attempt: &Attempt, more: &str, meanwhile: impl FnOnce()) -> Result<(), ActError> {
    let read = attempt.act(Request::new("read", "repo/notes")).await?.output;
    meanwhile();
    let content = format!("{}{more}", read.as_str().unwrap());
    attempt.act(Request::new("write", "repo/notes").param("content", content)).await.map(drop)
}

#[test]
fn a_conflict_over_a_read_that_is_made_again_does_not_end_replay() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        append(&first, "a", || ()).await.unwrap();
        append(&first, "b", || file.owner_edits()).await.unwrap_err();
        first.fail("a conflict").await.unwrap();

        let second = host.steward().begin("script").await.unwrap();
        append(&second, "a", || ()).await.unwrap();
        append(&second, "b", || ()).await.unwrap();
        assert_eq!(file.content(), "a!b");
    });
}

#[test]
fn a_conflict_that_the_script_got_past_does_not_end_replay() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        append(&first, "a", || file.owner_edits()).await.unwrap_err();
        append(&first, "a", || ()).await.unwrap();
        first.fail("something else").await.unwrap();

        let second = host.steward().begin("script").await.unwrap();
        append(&second, "a", || ()).await.unwrap_err();
        append(&second, "a", || ()).await.unwrap();
        assert_eq!(file.content(), "!a");
    });
}

#[test]
fn a_conflict_over_a_read_that_replay_would_give_again_ends_it() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        first.act(Request::new("read", "repo/notes")).await.unwrap();
        first.act(buy()).await.unwrap();
        file.owner_edits();
        first.act(Request::new("write", "repo/notes").param("content", "a")).await.unwrap_err();
        first.fail("a conflict").await.unwrap();
        assert!(!host.steward().begin("script").await.unwrap().is_replaying());
    });
}

#[test]
fn a_call_that_the_store_failed_is_replayed_as_failed() {
    block_on(async {
        let (rig, host, file) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        append(&first, "a", || rig.loses_reply.store(true, Relaxed)).await.unwrap_err();
        append(&first, "a", || ()).await.unwrap();
        first.fail("something else").await.unwrap();

        let second = host.steward().begin("script").await.unwrap();
        assert!(matches!(append(&second, "a", || ()).await, Err(ActError::Failed(_))));
        append(&second, "a", || ()).await.unwrap();
        assert_eq!((file.content().as_str(), second.is_replaying()), ("a", false));
    });
}

#[test]
fn an_outcome_that_had_to_be_sent_twice_is_replayed_once() {
    block_on(async {
        let (rig, host, _) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        rig.times_out.store(true, Relaxed);
        first.act(buy()).await.unwrap_err();
        let doubt = host.principal().pending().await.unwrap().remove(0).id;
        host.principal().answer(&doubt, "done").await.unwrap();
        rig.loses_reply.store(true, Relaxed);
        first.act(buy()).await.unwrap_err();
        first.act(buy()).await.unwrap();
        first.fail("something else").await.unwrap();

        let second = host.steward().begin("script").await.unwrap();
        assert!(matches!(second.act(buy()).await, Err(ActError::Unknown(_))));
        assert!(matches!(second.act(buy()).await, Err(ActError::Unknown(_))));
        second.act(buy()).await.unwrap();
        assert_eq!((rig.sales(), second.is_replaying()), (1, false));
    });
}

#[test]
fn a_script_that_the_store_throws_off_the_record_replays_next_time() {
    block_on(async {
        let (rig, host, file) = scene().await;
        let first = host.steward().begin("script").await.unwrap();
        append(&first, "a", || ()).await.unwrap();
        first.fail("something else").await.unwrap();

        let second = host.steward().begin("script").await.unwrap();
        append(&second, "a", || rig.fails_read.store(true, Relaxed)).await.unwrap_err();
        append(&second, "a", || ()).await.unwrap_err();

        let third = host.steward().begin("script").await.unwrap();
        append(&third, "a", || ()).await.unwrap();
        assert_eq!(file.content(), "a");
    });
}

#[test]
fn a_write_that_may_have_been_made_is_never_told_that_nothing_was_done() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let principal = host.principal();
        principal.establish(desk::relationship().confirm(["write"])).await.unwrap();
        let attempt = host.steward().begin("script").await.unwrap();
        let write = Request::new("write", "repo/notes").param("content", "a").param("times out", 1);
        let ask_and_approve = async || {
            let asked = attempt.act_unless(write.clone(), async {}).await;
            let Ok(Acted::Pending(id)) = asked else { panic!("nobody was asked: {asked:?}") };
            principal.approve(id).await.unwrap();
        };
        ask_and_approve().await;
        assert!(matches!(attempt.act(write.clone()).await, Err(ActError::Unknown(_))));
        ask_and_approve().await;
        file.owner_edits();
        ask_and_approve().await;
        assert_eq!(file.content(), "a!");
    });
}

#[test]
fn a_write_whose_second_try_fails_is_still_of_unknown_outcome() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let attempt = host.steward().begin("script").await.unwrap();
        let write = Request::new("write", "repo/notes").param("content", "503");
        for _ in 0..3 {
            let told = attempt.act(write.clone().param("times out", 1)).await;
            assert!(matches!(told, Err(ActError::Unknown(_))), "{told:?}");
        }
        assert_eq!(file.content(), "503");
    });
}

#[test]
fn a_write_stays_of_unknown_outcome_when_the_permit_for_its_second_try_is_lost() {
    block_on(async {
        let (rig, host, file) = scene().await;
        let attempt = host.steward().begin("script").await.unwrap();
        let write = Request::new("write", "repo/notes").param("content", "503");
        for lost in [false, true, false] {
            rig.loses_reply.store(lost, Relaxed);
            let told = attempt.act(write.clone().param("times out", 1)).await;
            assert!(matches!(told, Err(ActError::Unknown(_))), "{told:?}");
        }
        assert_eq!(file.content(), "503");
    });
}

#[test]
fn a_conflict_that_comes_after_its_attempt_ended_is_put_to_the_principal() {
    block_on(async {
        let (_rig, host, file) = scene().await;
        let attempt = host.steward().begin("script").await.unwrap();
        let write = Request::new("write", "repo/notes").param("content", "a").param("times out", 1);
        attempt.act(Request::new("read", "repo/notes")).await.unwrap();
        attempt.act(write.clone()).await.unwrap_err();
        let Ok(Passage::Permit(permit)) = attempt.gate().pass(write).await else { panic!() };
        host.principal().interrupt("script").await.unwrap();
        file.owner_edits();
        let outcome = file.run(&permit).await;
        permit.settle(outcome).await.unwrap_err();
        assert_eq!(host.principal().pending().await.unwrap().len(), 1);
    });
}

/// Every command passes.
struct Passes;

#[async_trait]
impl Runner for Passes {
    async fn run(&self, _: &Permit) -> Result<Value, ActError> {
        Ok(serde_json::json!({"success": true}))
    }
}

#[test]
fn an_outage_just_before_the_checks_is_no_failure_of_the_order() {
    block_on(async {
        let rig = Rig::new().await;
        let (host, mut policy) = (rig.host().await, desk::relationship().allow(["exec"]));
        policy.work_policy.max_attempts = 1;
        host.principal().establish(policy).await.unwrap();
        host.principal().revoke("job", "not needed").await.unwrap();
        host.attach_runner("repo".parse().unwrap(), Passes);
        host.attach_participant("ann".parse().unwrap(), move |attempt: Attempt| {
            rig.fails_read.store(attempt.assignment().attempt == 1, Relaxed);
            async { Ok(steward_core::Report::completed()) }
        });
        let mut checked = order("checked", "ann").checked_by("make test");
        checked.checks_in = Some("repo".into());
        host.principal().submit(checked).await.unwrap();
        let digest = host.run().await.unwrap();
        assert_eq!(Vec::from_iter(digest.completed.iter().map(|it| it.attempts)), [2], "{digest}");
    });
}
