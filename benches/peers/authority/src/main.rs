//! Times steward-policy beside tenuo and cedar-policy, in one process and on the same requests.
//!
//! Steward is timed from the text of a request to its verdict. Each peer is given its requests
//! already built, and several routes; the quickest route of the quickest peer is the one that counts.

mod alone;
mod cedar;
mod conditions;
mod ours;
mod tenuo;
mod timing;
mod workload;

use timing::{Contender, race};
use workload::Workload;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn checks(workload: &Workload) -> Result<Vec<Contender>> {
    let mut contenders = vec![ours::check(workload)?];
    contenders.extend(tenuo::checks(workload)?);
    contenders.extend(cedar::checks(workload)?);
    Ok(contenders)
}

fn derives(parent: &Workload) -> Result<Vec<Contender>> {
    let (inside, outside) = parent.children();
    let contenders = |child| {
        Ok::<_, Box<dyn std::error::Error>>(vec![
            ours::derive(parent, child)?,
            tenuo::derive(parent, child)?,
        ])
    };
    for (child, wanted) in [(&outside, false), (&inside, true)] {
        for contender in contenders(child)? {
            assert_eq!(contender.answers, [wanted], "{} misjudges a child", contender.name);
        }
    }
    contenders(&inside)
}

fn main() -> Result<()> {
    let (flags, only): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    if flags.iter().any(|flag| flag != "--json") {
        return Err("usage: benches/compare authority [--json] [CASE...]".into());
    }
    let json = !flags.is_empty();
    let wanted = |case: &str| only.is_empty() || only.iter().any(|name| name == case);
    type Case = (&'static str, fn() -> Result<Vec<Contender>>);
    let cases: [Case; 9] = [
        ("small", || checks(&Workload::small())),
        ("depth8", || checks(&Workload::deep(8))),
        ("rules100", || checks(&Workload::rules(100))),
        ("rules1000", || checks(&Workload::rules(1000))),
        ("wildcards", || checks(&Workload::wildcards())),
        ("conditions", conditions::contenders),
        ("derive", || derives(&Workload::small())),
        ("derive100", || derives(&Workload::rules(100))),
        ("derive1000", || derives(&Workload::rules(1000))),
    ];
    for (case, contenders) in cases.into_iter().filter(|(case, _)| wanted(case)) {
        let contenders = contenders()?;
        let answers = &contenders[0].answers;
        for peer in &contenders {
            assert!(peer.answers == *answers, "{} decides differently in {case}", peer.name);
        }
        let times = race(&contenders);
        let best =
            (1..times.len()).min_by(|a, b| times[*a].total_cmp(&times[*b])).ok_or("no peer")?;
        let (peer, ratio) = (contenders[best].name, times[best] / times[0]);
        if json {
            let round = |x: f64| (x * 100.0).floor() / 100.0;
            let line = serde_json::json!({
                "case": case, "peer": peer, "ratio": round(ratio), "ours_ns": round(times[0]), "peer_ns": round(times[best]),
            });
            println!("{line}");
        } else {
            let yes = answers.iter().filter(|answer| **answer).count();
            println!("{case}: {ratio:.1}x ({yes} of {} allowed)", answers.len());
            for (contender, time) in contenders.iter().zip(&times) {
                println!("  {time:>12.0} ns  {}", contender.name);
            }
        }
    }
    if !json && wanted("alone") {
        alone::report()?;
    }
    Ok(())
}
