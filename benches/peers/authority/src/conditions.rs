//! The case about conditions: 50 tools, each with a range, a list of texts and a wildcard text.

use cedar_policy::Entities;
use serde_json::json;
use steward_artifacts::{AuthorityGrant, Condition, Rule};
use steward_policy::{Authority, Params};
use tenuo::constraints::{ConstraintSet, ConstraintValue, OneOf, Pattern, Range};

use crate::timing::Contender;
use crate::workload::{Dice, REQUESTS};
use crate::{Result, cedar, ours};

const TOOLS: usize = 50;
const MAIL: &str = "*@example.com";

fn limit(tool: usize) -> f64 {
    100.0 + tool as f64
}

fn vendors(tool: usize) -> Vec<String> {
    (tool..tool + 8).map(|n| format!("vendor{n}")).collect()
}

pub fn contenders() -> Result<Vec<Contender>> {
    let mut dice = Dice(2);
    let calls = (0..REQUESTS).map(|_| {
        let (tool, to) = (
            dice.below(TOOLS),
            *dice.pick(&["ops@example.com", "it@example.com", "hr@example.com", "x@example.org"]),
        );
        (
            format!("tool{tool}"),
            dice.below(140) as i64,
            format!("vendor{}", tool + dice.below(9)),
            to,
        )
    });
    let calls: Vec<_> = calls.collect();

    let (mut grant, mut tools, mut entities) =
        (AuthorityGrant::new("bench")?.until(ours::EXPIRY), crate::tenuo::Tools::new(), Vec::new());
    for tool in 0..TOOLS {
        let name = format!("tool{tool}");
        let rule = Rule::allow([&name]).when("amount", Condition::between(0.0, limit(tool)));
        grant = grant.rule(
            rule.when("vendor", Condition::texts(vendors(tool)))
                .when("to", Condition::texts([MAIL])),
        );
        let mut set = ConstraintSet::new();
        set.insert("amount", Range::between(0.0, limit(tool))?);
        set.insert("vendor", OneOf::new(vendors(tool)));
        set.insert("to", Pattern::new(MAIL)?);
        let attrs = json!({"limit": limit(tool) as i64, "vendors": vendors(tool)});
        entities.push(json!({"uid": {"type": "Path", "id": name}, "attrs": attrs, "parents": []}));
        tools.insert(name, set);
    }

    let (mut for_us, mut for_tenuo, mut for_cedar) = (Vec::new(), Vec::new(), Vec::new());
    for (tool, amount, vendor, to) in calls {
        for_us.push((
            tool.clone(),
            serde_json::from_value::<Params>(
                json!({"amount": amount, "vendor": vendor, "to": to}),
            )?,
        ));
        for_cedar.push(cedar::request(
            "call",
            &tool,
            json!({"now": 0, "amount": amount, "vendor": vendor, "to": to}),
        )?);
        let args = [
            ("amount", ConstraintValue::Integer(amount)),
            ("vendor", vendor.into()),
            ("to", to.into()),
        ];
        for_tenuo.push((tool, args.map(|(name, value)| (name.to_owned(), value)).into()));
    }
    let authority = Authority::new(&grant)?;
    let mut all = vec![Contender::new("steward", for_us, move |(tool, params)| {
        ours::allows(&authority, tool, "shop", params)
    })];
    all.extend(crate::tenuo::routes(
        ["tenuo check_constraints", "tenuo Constraint::matches"],
        tools,
        &for_tenuo,
    )?);
    let condition = format!(
        "context.amount >= 0 && context.amount <= resource.limit && resource.vendors.contains(context.vendor) && context.to like {MAIL:?}"
    );
    all.push(cedar::contender(
        "cedar-policy, prebuilt entities",
        &condition,
        Entities::from_json_value(entities.into(), None)?,
        for_cedar,
    )?);
    Ok(all)
}
