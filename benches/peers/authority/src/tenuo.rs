//! tenuo, without signatures. A chain is checked at its leaf alone, which holds every forbid.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tenuo::constraints::{
    All, Any, Constraint, ConstraintSet, ConstraintValue, Not, RegexConstraint, Subpath,
};
use tenuo::{SigningKey, Warrant};

use crate::Result;
use crate::timing::Contender;
use crate::workload::{ACTIONS, Workload};

pub type Tools = BTreeMap<String, ConstraintSet>;
pub type Call = (String, HashMap<String, ConstraintValue>);

fn tools(constraint: impl Fn(&str) -> Result<Constraint>) -> Result<Tools> {
    let tool = |action: &str| {
        let mut set = ConstraintSet::new();
        set.insert("path", constraint(action)?);
        Ok((action.to_owned(), set))
    };
    ACTIONS.into_iter().map(tool).collect()
}

/// tenuo's own constraint for paths, which normalises them as Steward does.
fn subpaths(workload: &Workload) -> Result<Tools> {
    let under = |folder: &String| Ok(Constraint::from(Subpath::new(format!("/{folder}"))?));
    tools(|action| {
        let mut all = vec![
            Any::new(workload.folders(action).into_iter().map(under).collect::<Result<Vec<_>>>()?)
                .into(),
        ];
        for forbidden in workload.forbids.iter().flatten() {
            all.push(Not::new(under(forbidden)?).into());
        }
        Ok(All::new(all).into())
    })
}

/// The policy compiled by hand into two regular expressions. Paths that are not normal are refused.
fn regexes(workload: &Workload) -> Result<Tools> {
    let any = |patterns: Vec<&String>| {
        patterns
            .iter()
            .map(|pattern| pattern.replace('.', "\\.").replace('*', "[^/]*"))
            .collect::<Vec<_>>()
            .join("|")
    };
    let forbidden = format!(
        "(?i-u)/(?:{}|\\.\\.?|)(?:/|$)|\\\\",
        any(workload.forbids.iter().flatten().collect())
    );
    let forbidden = forbidden.replace("[^/]", "(?u:[^/])");
    tools(|action| {
        let given =
            RegexConstraint::new(&format!("^/(?:{})(?:/|$)", any(workload.folders(action))))?;
        Ok(All::new([given.into(), Not::new(RegexConstraint::new(&forbidden)?.into()).into()])
            .into())
    })
}

/// Two routes: the warrant's own check, and its constraints asked directly, which words no refusal.
pub fn routes(names: [&'static str; 2], tools: Tools, calls: &[Call]) -> Result<[Contender; 2]> {
    let key = SigningKey::generate();
    let builder = tools
        .iter()
        .fold(Warrant::builder(), |builder, (tool, set)| builder.capability(tool, set.clone()));
    let warrant = builder.ttl(Duration::from_secs(3600)).holder(key.public_key()).build(&key)?;
    let live = |warrant: &Warrant| !warrant.is_expired_as_of(std::hint::black_box(0));
    let copy = warrant.clone();
    Ok([
        Contender::new(names[0], calls.into(), move |(tool, args): &Call| {
            live(&warrant) && warrant.check_constraints(tool, args).is_ok()
        }),
        Contender::new(names[1], calls.into(), move |(tool, args): &Call| {
            let meets = |(name, test): (&String, &Constraint)| {
                args.get(name).is_some_and(|arg| test.matches(arg).unwrap_or(false))
            };
            live(&copy) && tools.get(tool).is_some_and(|set| set.iter().all(meets))
        }),
    ])
}

pub fn checks(workload: &Workload) -> Result<Vec<Contender>> {
    let call = |(action, path): &(&str, String)| {
        (action.to_string(), [("path".into(), format!("/{path}").into())].into())
    };
    let calls: Vec<Call> = workload.requests.iter().map(call).collect();
    let mut all = Vec::from(routes(
        ["tenuo check_constraints, Regex", "tenuo Constraint::matches, Regex"],
        regexes(workload)?,
        &calls,
    )?);
    if !workload.has_wildcards() {
        all.extend(routes(
            ["tenuo check_constraints, Subpath", "tenuo Constraint::matches, Subpath"],
            subpaths(workload)?,
            &calls,
        )?);
    }
    Ok(all)
}

/// Only the check: the child's constraints are built beforehand. tenuo cannot tell that one regular
/// expression narrows another, so this takes `Subpath`.
pub fn derive(parent: &Workload, child: &Workload) -> Result<Contender> {
    let parent = subpaths(parent)?;
    Ok(Contender::new("tenuo validate_attenuation", vec![subpaths(child)?], move |child| {
        child.iter().all(|(tool, set)| {
            parent.get(tool).is_some_and(|held| held.validate_attenuation(set).is_ok())
        })
    }))
}
