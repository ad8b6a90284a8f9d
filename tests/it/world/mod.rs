//! Work with effects on files and a ledger, through every kind of break. The judge looks at those,
//! and not at the log. See `docs/testing.md`.

mod cast;
mod ending;
mod judge;
mod owner;
mod participant;
mod run;
mod runner;
mod scene;

use std::collections::BTreeMap;
use std::ops::Range;

use run::simulate;

use crate::simulation::seeds;

const DEFAULT_SEEDS: Range<u64> = 0..400;

/// All of this has to occur in the default seeds, or they would pass by doing nothing.
const REACHED: &[&str] = &[
    "answer: all-new",
    "answer: approve",
    "answer: done",
    "answer: go on after clearing up",
    "answer: new",
    "answer: not-done",
    "answer: same",
    "answer: stopped",
    "answer: the shop reconciles",
    "break: 503",
    "break: a file changed under an approval",
    "break: amendment",
    "break: conflict",
    "break: crash",
    "break: departure",
    "break: exit while waiting",
    "break: expired lease",
    "break: failed check",
    "break: failure",
    "break: lost reply",
    "break: redirect",
    "break: retry",
    "break: send-back",
    "break: takeover",
    "break: the owner edits",
    "break: timeout after the effect",
    "break: timeout before the effect",
    "effect: an edit is not doubled",
    "effect: fenced",
    "effect: undone",
    "model: cites wrongly",
    "model: delegates again under a new id",
    "model: delegates again under the same id",
    "model: uses an approval by its id",
    "told: a recorded step",
    "told: assumed",
    "told: its key is used",
    "told: repeated",
    "told: replayed",
];

#[test]
fn no_break_changes_what_the_work_does_to_the_world() {
    let seeds = seeds(DEFAULT_SEEDS);
    let (mut counts, mut failures) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, Vec<_>>::new());
    for seed in seeds.clone() {
        let Ok((scene, ruling)) = std::panic::catch_unwind(|| simulate(seed)) else {
            failures.entry("panic".to_owned()).or_default().push(format!("seed {seed}"));
            continue;
        };
        let facts = scene.world.facts();
        if seeds.end == seeds.start + 1 {
            scene.parts.iter().for_each(|part| println!("{part:?}"));
            facts.log.iter().for_each(|record| println!("{}", record.to_shown(true).unwrap()));
        }
        facts.counts.iter().for_each(|(what, count)| *counts.entry(*what).or_default() += count);
        *counts.entry("records").or_default() += facts.log.len() as u64;
        if let Err(broken) = ruling {
            let kind = broken.split(':').next().unwrap().replace(char::is_numeric, "");
            failures.entry(kind).or_default().push(format!("seed {seed}: {broken}"));
        }
    }
    println!("seeds {seeds:?}: {counts:#?}");
    for (kind, all) in &failures {
        println!(
            "{} seeds fail for {kind:?}:\n  {}",
            all.len(),
            all[..all.len().min(12)].join("\n  ")
        );
    }
    assert!(failures.is_empty(), "{} seeds fail", failures.values().map(Vec::len).sum::<usize>());
    let missed: Vec<_> = REACHED.iter().filter(|it| !counts.contains_key(*it)).collect();
    assert!(missed.is_empty() || seeds != DEFAULT_SEEDS, "no run reached {missed:?}");
}

#[test]
fn a_seed_always_gives_the_same_world() {
    let story = |seed| {
        let (scene, ruling) = simulate(seed);
        let actions: Vec<_> = scene.truth().happened.keys().copied().collect();
        let facts = scene.world.facts();
        (ruling, actions, facts.log.len(), facts.counts.clone())
    };
    (0..20).for_each(|seed| assert_eq!(story(seed), story(seed), "seed {seed}"));
}
