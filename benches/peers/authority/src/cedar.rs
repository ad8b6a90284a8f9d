//! cedar-policy, with one policy and with every request and entity built beforehand.

use std::collections::{BTreeSet, HashSet};

use cedar_policy::{
    Authorizer, Context, Decision, Entities, Entity, EntityUid, PolicySet, Request,
};
use serde_json::{Value, json};

use crate::Result;
use crate::timing::Contender;
use crate::workload::{ACTIONS, Workload};

pub fn uid(kind: &str, id: &str) -> Result<EntityUid> {
    Ok(format!("{kind}::{id:?}").parse()?)
}

pub fn request(action: &str, resource: &str, context: Value) -> Result<Request> {
    let context = Context::from_json_value(context, None)?;
    Ok(Request::new(
        uid("Agent", "a")?,
        uid("Action", action)?,
        uid("Path", resource)?,
        context,
        None,
    )?)
}

pub fn contender(
    name: &'static str,
    condition: &str,
    entities: Entities,
    requests: Vec<Request>,
) -> Result<Contender> {
    let policy: PolicySet = format!(
        "permit(principal, action, resource) when {{ context.now < 2000 && {condition} }};"
    )
    .parse()?;
    let authorizer = Authorizer::new();
    Ok(Contender::new(name, requests, move |request| {
        authorizer.is_authorized(request, &policy, &entities).decision() == Decision::Allow
    }))
}

pub fn checks(workload: &Workload) -> Result<Vec<Contender>> {
    let requests = |context: fn(&str) -> Value| {
        workload
            .requests
            .iter()
            .map(|(action, path)| request(action, path, context(path)))
            .collect::<Result<Vec<_>>>()
    };
    if workload.has_wildcards() {
        let like = |start: &str, patterns: Vec<&String>| {
            patterns
                .iter()
                .map(|pattern| format!("context.path like \"{start}{pattern}/*\""))
                .collect::<Vec<_>>()
                .join(" || ")
        };
        let actions = ACTIONS.map(|action| format!("Action::{action:?}")).join(", ");
        let (given, forbidden) = (
            like("", workload.folders("read")),
            like("*/", workload.forbids.iter().flatten().collect()),
        );
        let condition = format!(
            "action in [{actions}] && ({given}) && !(context.path like \"*/../*\" || {forbidden})"
        );
        let requests = requests(|path| json!({"now": 0, "path": format!("{path}/")}))?;
        return Ok(vec![contender("cedar-policy, like", &condition, Entities::empty(), requests)?]);
    }
    // Each path that will be asked about already knows which actions' folders it lies in.
    let mut entities = Vec::new();
    for path in workload.requests.iter().map(|(_, path)| path).collect::<BTreeSet<_>>() {
        let within =
            |folder: &String| path.starts_with(&format!("{folder}/")) && !path.contains("/../");
        let given =
            ACTIONS.into_iter().filter(|action| workload.folders(action).into_iter().any(within));
        let forbidden =
            workload.forbids.iter().flatten().any(within).then(|| uid("Set", "forbidden"));
        let parents = given
            .map(|action| uid("Action", action))
            .chain(forbidden)
            .collect::<Result<HashSet<_>>>()?;
        entities.push(Entity::new_no_attrs(uid("Path", path)?, parents));
    }
    let condition = "resource in action && !(resource in Set::\"forbidden\")";
    let (entities, requests) =
        (Entities::from_entities(entities, None)?, requests(|_| json!({"now": 0}))?);
    Ok(vec![contender("cedar-policy, prebuilt entities", condition, entities, requests)?])
}
