//! The owner, who answers every question truthfully by looking at the world.

use serde_json::Value;
use steward_core::engine::Actor;
use steward_core::{Call, Error, Matter, Pending, Principal, Subject};

use super::cast::{MARK, Task};
use super::scene::{Scene, notes, number};
use crate::oracle::Entry;

fn text<'a>(request: &'a Call, name: &str) -> &'a str {
    request.params.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn has_stopped(scene: &Scene, action: u64) -> bool {
    let by = Entry::of(&scene.world.facts().log[action as usize - 1]).by;
    let Actor::Attempt(order, attempt) = by else { panic!("only an attempt acts") };
    !scene.truth().running.contains(&(order.to_string(), attempt))
}

fn has_happened(scene: &Scene, action: u64, request: &Call) -> bool {
    let truth = scene.truth();
    match request.action.as_str() {
        // An earlier try at the same write may be what added the line.
        "write" => truth.has_line(&request.resources[0], text(request, "line")),
        _ => truth.happened.get(&action).is_some_and(|it| it.success),
    }
}

/// Whether the line that a local change adds is there already. No part adds one line twice.
fn is_there(scene: &Scene, request: &Call) -> bool {
    let line = text(request, "line");
    let there = scene.truth().has_line(&notes(line.split('.').next().unwrap()), line);
    scene.world.count(if there { "effect: an edit is not doubled" } else { "answer: a new edit" });
    there
}

/// What to say of a request that may repeat `earlier`. `None` is to reject it.
fn compare(scene: &Scene, request: &Call, earlier: &Call) -> Option<&'static str> {
    if request.local {
        return Some(if is_there(scene, request) { "same" } else { "new" });
    }
    let purpose = text(request, "purpose");
    let part = scene.part(purpose.split('.').next().unwrap());
    if scene.truth().times(purpose) < scene.planned(purpose) {
        // A request that is the very same as an earlier one gets its outcome even after `all-new`.
        let varies = part.tasks.iter().any(|it| matches!(it, Task::Push | Task::Stamp));
        let all = !varies && !part.kind.is_model() && scene.world.roll(2) == 0;
        return Some(if all { "all-new" } else { "new" });
    }
    if part.kind.is_model() && !scene.tight && scene.world.fault(50) {
        *scene.truth().extras.entry(purpose.to_owned()).or_default() += 1;
        return Some("new");
    }
    (text(earlier, "purpose") == purpose).then_some("same")
}

async fn decide(principal: &Principal, scene: &Scene, it: &Pending) -> Result<(), Error> {
    let (id, world) = (&it.id, &scene.world);
    let order = it.work_order_id.as_ref().map_or("", |id| id.as_str());
    let choice = match &it.matter {
        Matter::UnknownOutcome { running: true, .. }
            if !has_stopped(scene, number(id.as_str())) =>
        {
            return Ok(());
        }
        Matter::UnknownOutcome { running: true, .. } => "stopped",
        Matter::UnknownOutcome { request, .. } => {
            if has_happened(scene, number(id.as_str()), request) { "done" } else { "not-done" }
        }
        Matter::PossibleRepeat { request, earlier, .. } => {
            let Some(choice) = compare(scene, request, &earlier.request) else {
                return principal.reject(id, "It is done already.").await;
            };
            choice
        }
        Matter::Approval { subject, reason, .. }
            if reason.contains("may add the same again")
                && matches!(&**subject, Subject::Action { request, .. } if is_there(scene, request)) =>
        {
            return principal.reject(id, "It is done already.").await;
        }
        // A model words one part in many ways.
        Matter::Escalation { .. } if id.as_str().starts_with("reworded") => "same",
        // The only other question is what to do about a change that cannot be undone.
        Matter::Escalation { .. } => {
            let mut truth = scene.truth();
            if truth.cleared.insert(id.to_string()) {
                truth.owner_clears(order);
            }
            "go on"
        }
        Matter::Verification { .. } if world.fault(200) => {
            return principal.reject(id, &format!("Mind the tone, {MARK}.")).await;
        }
        _ => return principal.approve(id).await.map(|()| world.count("answer: approve")),
    };
    principal.answer(id, choice).await?;
    world.count(match choice {
        "stopped" => "answer: stopped",
        "done" => "answer: done",
        "not-done" => "answer: not-done",
        "same" => "answer: same",
        "new" => "answer: new",
        "all-new" => "answer: all-new",
        _ => "answer: go on after clearing up",
    });
    Ok(())
}

/// Answers all that waits, and has the orders that have `failed` tried again.
pub async fn attend(principal: Principal, scene: Scene, failed: Vec<String>) {
    for pending in principal.pending().await.unwrap_or_default() {
        scene.world.linger().await;
        decide(&principal, &scene, &pending).await.ok();
    }
    for id in failed {
        principal.retry(id).await.ok();
    }
}
