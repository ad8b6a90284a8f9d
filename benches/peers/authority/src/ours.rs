//! Steward.

use steward_artifacts::{AuthorityGrant, Rule, Timestamp};
use steward_policy::{Authority, Params, Verdict};

use crate::Result;
use crate::timing::Contender;
use crate::workload::Workload;

pub const EXPIRY: Timestamp = Timestamp::from_millis(2_000_000_000_000);

fn grant(workload: &Workload, forbids: &[String]) -> Result<AuthorityGrant> {
    let mut grant = AuthorityGrant::new("bench")?.until(EXPIRY);
    match &workload.allows[..] {
        [(actions, folders)] => grant = grant.allow(actions).scope(folders),
        rules => grant
            .rules
            .extend(rules.iter().map(|(actions, folders)| Rule::allow(actions).on(folders))),
    }
    Ok(grant.rule(Rule::forbid(["*"]).on(forbids)))
}

fn chain(workload: &Workload) -> Result<Authority> {
    let root = Authority::new(&grant(workload, &workload.forbids[0])?)?;
    workload.forbids[1..]
        .iter()
        .try_fold(root, |parent, forbids| Ok(parent.derive(&grant(workload, forbids)?)?))
}

pub fn allows(authority: &Authority, action: &str, resource: &str, params: &Params) -> bool {
    authority.check(action, resource, params, std::hint::black_box(Timestamp::EPOCH)).verdict()
        == Verdict::Allow
}

pub fn check(workload: &Workload) -> Result<Contender> {
    let (authority, params) = (chain(workload)?, Params::new());
    let ask = move |(action, path): &(&str, String)| allows(&authority, action, path, &params);
    Ok(Contender::new("steward", workload.requests.clone(), ask))
}

/// From the child's document to a compiled chain, which is then dropped.
pub fn derive(parent: &Workload, child: &Workload) -> Result<Contender> {
    let (parent, child) = (chain(parent)?, grant(child, &child.forbids[0])?);
    Ok(Contender::new("steward", vec![child], move |child| {
        std::hint::black_box(parent.derive(child)).is_ok()
    }))
}
