//! What no peer does: footprints, exact comparison, and giving up on a pathological pair.

use std::hint::black_box;
use std::time::Instant;

use serde_json::{Value, json};
use steward_artifacts::{AuthorityGrant, Rule, StewardRelationship};
use steward_policy::Authority;

use crate::Result;
use crate::timing::{Contender, race};

fn compile(rules: impl IntoIterator<Item = Value>) -> Result<Authority> {
    let rules: Vec<Value> = rules.into_iter().collect();
    Ok(Authority::new(&serde_json::from_value(
        json!({"authority_grant_id": "bench", "rules": rules}),
    )?)?)
}

/// Of every 200 rules, 30 are forbids with wildcards.
fn realistic(count: usize) -> impl DoubleEndedIterator<Item = Value> {
    let actions = ["read", "write", "delete", "git.push", "exec"];
    (0..count).map(move |n| match n % 20 {
        0 => json!({"forbid": "*", "resources": format!("*.key{n}")}),
        1 => json!({"forbid": "*", "resources": format!("*secret{n}*")}),
        2 => json!({"forbid": "write", "resources": format!("cache{n}/**/*.b*n")}),
        3..6 => json!({"allow": actions, "resources": format!("repo/team{n}/**/*.rs")}),
        6..8 => json!({"confirm": actions[n % 3], "resources": format!("repo/*/area{n}")}),
        8..11 => json!({"allow": "pay", "where": {"sum": {"min": 0, "max": n}, "to": format!("*@shop{n}.test")}}),
        _ => json!({"allow": [actions[n % 3], format!("tool{n}")], "resources": format!("repo/pkg{n}")}),
    })
}

/// Equal pairs, or nearly, that make one part of the search explode.
fn pathological() -> Result<Vec<(&'static str, Authority, Authority)>> {
    let holes: serde_json::Map<_, _> =
        (0..12).map(|a| (format!("p{a}"), json!({"min": 0, "below": 11}))).collect();
    let hole = |at: usize| json!({"min": at, "below": at + 1});
    let pairs = (0..12).flat_map(|a| (0..a).flat_map(move |b| (0..11).map(move |at| (a, b, at))));
    let clashes = pairs.map(|(a, b, at)| json!({"allow": "*", "where": {format!("p{a}"): hole(at), format!("p{b}"): hole(at)}}));
    let on = |pattern: String| compile([json!({"allow": "*", "resources": pattern})]);
    let letters = ('a'..='w').map(|c| on(format!("*{c}*"))).collect::<Result<Vec<_>>>()?;
    let all_letters = letters.into_iter().reduce(|a, b| a.meet(&b)).ok_or("no letters")?;
    let orders =
        compile(["*a*b*", "*b*a*"].map(|pattern| json!({"allow": "*", "resources": pattern})))?;
    let stars = |n: usize| json!({"allow": "*", "resources": format!("{}{n}", "**/*a*a*a*a*a*a/*/".repeat(80))});
    let texts =
        |n: usize| json!({"allow": "*", "where": {"to": format!("{}{n}*", "*ab".repeat(1300))}});
    Ok(vec![
        ("pigeonholes", compile([json!({"allow": "*", "where": holes})])?, compile(clashes)?),
        ("23 wildcards at once", all_letters, orders),
        ("long patterns", compile((0..500).map(stars))?, compile((0..500).rev().map(stars))?),
        ("long texts", compile((0..500).map(texts))?, compile((0..500).rev().map(texts))?),
        ("20,000 rules", compile(realistic(20_000))?, compile(realistic(20_000).rev())?),
    ])
}

fn peak_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix("VmHWM:")?.trim().to_owned()))
}

pub fn report() -> Result<()> {
    let policy = StewardRelationship::new("rel", "owner", "steward")?
        .allow(["read", "list", "write"])
        .confirm(["delete"]);
    let policy = Authority::standing(
        &policy.scope(["repo"]).rule(Rule::forbid(["*"]).on([".env", "*.pem"])),
    )?;
    let order =
        AuthorityGrant::new("order")?.allow(["read", "write"]).scope(["repo/notes/index.md"]);
    let mut contenders =
        vec![Contender::new("derive and footprint, one path", vec![order], move |order| {
            policy
                .derive(order)
                .is_ok_and(|child| black_box(child.footprint()).prefixes().len() == 1)
        })];
    for (name, count) in [("compare, 200 rules, equal", 200), ("compare, 1,000 rules, equal", 1000)]
    {
        let pair = (compile(realistic(count))?, compile(realistic(count).rev())?);
        contenders.push(Contender::new(name, vec![pair], |(a, b)| {
            a.compare(b).is_ok_and(|found| found.to_string() == "equal")
        }));
    }
    println!("steward alone");
    for (contender, time) in contenders.iter().zip(race(&contenders)) {
        assert_eq!(contender.answers, [true], "{}", contender.name);
        println!("  {time:>12.0} ns  {}", contender.name);
    }
    for (name, a, b) in pathological()? {
        let runs = (0..3)
            .map(|_| (Instant::now(), a.compare(&b)))
            .map(|(start, outcome)| (start.elapsed(), outcome));
        let (time, outcome) = runs.min_by_key(|(time, _)| *time).ok_or("no runs")?;
        let outcome = outcome.map_or("refused".into(), |found| found.relation.to_string());
        println!("  {:>12} ms  compare, {name}: {outcome}", time.as_millis());
    }
    println!(
        "  most memory held by this process: {}",
        peak_memory().as_deref().unwrap_or("unknown")
    );
    Ok(())
}
