//! What has to be true of the world when an order completes, and when all have.

use steward_core::{ChangedAfter, Digest};

use super::cast::{Part, Task};
use super::participant::line;
use super::scene::{Belief, Scene, code, notes, number, source};
use crate::oracle::{Ruling, require};

/// An order has just completed, with the result of an attempt that had this belief.
pub fn completion(scene: &Scene, belief: &Belief) -> Ruling {
    let (truth, name) = (scene.truth(), &belief.part);
    let missing = belief.lines.iter().find(|it| !truth.has_line(&notes(name), it));
    require!(missing.is_none(), "false success: {name} was told that it wrote {missing:?}");
    let holds = belief.code.is_none_or(|works| truth.read(&code(name)) == source(works));
    require!(holds, "false success: {name} was told that it wrote its code");
    if scene.part(name).checked {
        let current = truth.last_check.get(name) > truth.last_change.get(name);
        require!(current && truth.works(name), "false success: the check of {name} does not hold");
    }
    Ok(())
}

/// A part has left the world as one unbroken run would, apart from the order of a model's lines.
fn work(scene: &Scene, part: &Part, edition: &str) -> Ruling {
    let (truth, name, kind) = (scene.truth(), &part.name, part.kind);
    let tasks = || part.tasks.iter().enumerate();
    let adding = tasks().filter(|(_, task)| task.adds_a_line());
    let wanted: Vec<_> = adding.map(|(place, _)| line(&part.purpose(place), edition)).collect();
    let mut lines = truth.work_lines(name);
    if kind.is_model() {
        lines.sort();
    }
    require!(lines == wanted, "wrong file: {kind:?} {name} left {lines:?}, not {wanted:?}");
    let right =
        kind.is_model() || truth.read(&code(name)) == part.code().map(source).unwrap_or_default();
    require!(right, "wrong file: {kind:?} {name} left other code than it wrote last");
    for (place, task) in tasks() {
        let times = truth.times(&part.purpose(place));
        require!(times >= task.effects(), "missing effect: {}", part.purpose(place));
    }
    Ok(())
}

/// Every order has completed. `edition` gives that of the attempt which completed a part.
pub fn outcome(scene: &Scene, digest: &Digest, edition: impl Fn(&str) -> String) -> Ruling {
    scene.parts.iter().try_for_each(|part| work(scene, part, &edition(&part.name)))?;
    let truth = scene.truth();
    let (paid, charged) =
        (truth.ledger.iter().map(|it| it.amount).sum::<u64>(), digest.spending["cost"].spent);
    require!(paid == charged, "wrong charge: {paid} was paid, and {charged} is charged");
    for work in &digest.completed {
        let name = work.task.split(' ').next().unwrap();
        let tests = scene.part(name).tasks.contains(&Task::Test);
        for shown in work.results.last().iter().flat_map(|it| &it.evidence) {
            let action = number(&shown.id);
            let real = truth.happened.get(&action).is_none_or(|it| it.success == shown.success);
            let outdated = tests && truth.last_change.get(name).is_some_and(|it| *it > action);
            let hidden = outdated && shown.changed_after == Some(ChangedAfter::No);
            require!(real && !hidden, "false success: the evidence of {name} says \"{shown}\"");
        }
    }
    Ok(())
}
