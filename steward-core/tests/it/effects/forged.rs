//! Logs of effects whose hashes are right and whose story is not.

use steward_core::Head;
use steward_core::engine::State;

use super::*;

/// Audits the log with `from` changed to `to` in the first record of `event` that has it.
async fn audit(site: &Site, event: &str, from: &str, to: &str) -> String {
    let (mut state, mut head, mut changed) = (State::new(), Head::EMPTY, false);
    for record in site.principal.records(0, usize::MAX).await.unwrap() {
        let record = rechained(&record, head, |line| {
            let due =
                !changed && line.contains(&format!(r#""event":"{event}""#)) && line.contains(from);
            changed |= due;
            if due { line.replace(from, to) } else { line.to_owned() }
        });
        head = record.head();
        if let Err(error) = state.audit(&record) {
            return error.to_string();
        }
    }
    format!("sound; changed: {changed}")
}

#[test]
fn verifying_a_log_judges_every_effect_again() {
    block_on(async {
        let requests = vec![exec("set:a=1"), exec("web:a.example set:ci/x=1")];
        let site = Site::new().await.start(acting(requests)).await;
        for _ in ["the host", "the file"] {
            site.run().await;
            site.approve().await;
        }
        let digest = site.finish().await;
        let first = &work(&digest, "work").results[0].evidence[0].id;
        site.principal.undo(first).await.unwrap();
        let version =
            |content: &str| format!("{:.40}", &*blake3::hash(content.as_bytes()).to_hex());
        let (permitted, other) = ("effects_permitted", version("2"));
        for (event, from, to, found) in [
            (permitted, "repo/a", "repo/b", "sound; changed: true"),
            (permitted, "repo/a", "repo/.env", "write repo/.env"),
            (permitted, "repo/a", "repo/ci/a", "needs approval"),
            (permitted, r#""write","#, r#""write","approved":true,"#, "no approval covers"),
            (permitted, "repo/ci/x", "repo/ci/y", "no approval covers"),
            (permitted, "web/a.example", "web/b.example", "no approval covers"),
            (permitted, r#""approved":true,"#, "", "needs approval"),
            ("approval_asked", &version("1"), &other, "does not show"),
            ("undo_started", r#""by":"principal""#, r#""by":{"steward":0}"#, "cannot cause"),
            ("undo_started", first, "act-1", "there is no action"),
        ] {
            let said = audit(&site, event, from, to).await;
            assert!(said.contains(found), "{event}: {from} to {to}: {said}");
        }
    });
}
