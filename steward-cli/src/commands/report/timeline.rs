//! The latest records, newest first.

use std::collections::{HashSet, VecDeque};

use maud::{Markup, html};
use serde_json::Value;
use steward_core::{Digest, GrantSummary, Plain, Reader, Record};

use crate::commands::log::Entry;
use crate::exit::Failure;

const RECORDS: usize = 1_000;
const UNFOLDED: usize = 25;
const DETAIL: usize = 160;

/// Records of bookkeeping, which tell a reader nothing.
const SKIPPED: [&str; 5] =
    ["lease_renewed", "attempt_parked", "attempt_queued", "attempt_resumed", "file_placed"];

/// Where events name a goal, order or grant, and where an action or approval.
const SUBJECTS: [&str; 7] = [
    "/goal",
    "/order",
    "/order/work_order_id",
    "/id",
    "/subject/goal",
    "/escalation/goal_contract_id",
    "/goal_contract_id",
];
const SERIALS: [&str; 2] = ["/action", "/approval"];

/// Where events keep what they are about and what came of it.
const TELLING: [&str; 33] = [
    "/relationship/relationship_id",
    "/card/participant_id",
    "/card/resource_id",
    "/intent/principal_statement",
    "/goal/goal",
    "/grant/authority_grant_id",
    "/order/work_order_id",
    "/order",
    "/result/result_id",
    "/approval",
    "/action",
    "/escalation/escalation_id",
    "/escalation",
    "/id",
    "/project",
    "/mode",
    "/steward",
    "/request/action",
    "/request/resources/0",
    "/subject/request/action",
    "/subject/request/resources/0",
    "/status",
    "/result/status",
    "/approved",
    "/outcome/failed",
    "/outcome/unknown",
    "/cause",
    "/cause/failed",
    "/progress/summary",
    "/answer",
    "/correction",
    "/summary",
    "/reason",
];

/// What happened, where the event's name stands for opposite things.
fn happening(event: &str, data: &Value) -> String {
    let outcome = &data["outcome"];
    let outcome = outcome.as_str().or_else(|| Some(outcome.as_object()?.keys().next()?));
    match (event, outcome) {
        ("interrupted", _) if data["held"] == false => "resumed".to_owned(),
        ("project_critical_set", _) if data["reason"].is_null() => "project cleared".to_owned(),
        ("action_settled", Some(outcome)) => format!("action {outcome}"),
        _ => event.replace('_', " "),
    }
}

fn detail(data: &Value) -> String {
    let words = TELLING.iter().filter_map(|pointer| match data.pointer(pointer)? {
        Value::String(text) => Some(text.as_str()),
        Value::Bool(approved) => Some(if *approved { "approved" } else { "rejected" }),
        _ => None,
    });
    let text = words.collect::<Vec<_>>().join(" ");
    if text.chars().nth(DETAIL).is_some() { format!("{text:.DETAIL$}…") } else { text }
}

pub async fn of_all(reader: &Reader) -> Result<Markup, Failure> {
    let after = reader.revision().await?.saturating_sub(RECORDS as u64);
    section(reader.records(after, RECORDS).await?.iter(), after)
}

/// The records of a digest's one goal, from its first order on.
pub async fn of_goal(
    reader: &Reader,
    digest: &Digest,
    grants: &[GrantSummary],
) -> Result<Markup, Failure> {
    let goals = digest.goals.iter().map(|it| it.goal_contract_id.as_str());
    let grants = grants.iter().map(|it| it.grant.authority_grant_id.as_str());
    let orders = digest.work().map(|it| it.work_order_id.as_str());
    let ids: HashSet<_> = goals.chain(grants).chain(orders).collect();
    let Some(first) = digest.work().map(|it| it.record).min() else { return Ok(html! {}) };
    let closed = digest.goals.iter().find_map(|it| Some(it.closed.as_ref()?.record));
    let last = closed.unwrap_or(reader.revision().await?);
    let (mut own, mut revisions) = (VecDeque::new(), HashSet::new());
    for after in (first - 1..last).step_by(RECORDS) {
        for record in reader.records(after, RECORDS).await? {
            let entry = Entry::read(&record)?;
            let data: Value = serde_json::from_str(entry.data.get()).unwrap_or_default();
            let named = |pointers: &[&str], is_own: &dyn Fn(&str) -> bool| {
                pointers.iter().filter_map(|it| data.pointer(it)?.as_str()).any(is_own)
            };
            // The engine's ids end in the revision of their first record.
            let serial = |id: &str| id.rsplit_once('-')?.1.parse().ok();
            if entry.order().is_some_and(|id| ids.contains(id))
                || named(&SUBJECTS, &|id| ids.contains(id))
                || named(&SERIALS, &|id| serial(id).is_some_and(|it| revisions.contains(&it)))
            {
                revisions.insert(record.revision());
                own.push_back(record);
                own.drain(..own.len().saturating_sub(RECORDS));
            }
        }
    }
    section(own.iter(), (revisions.len() - own.len()) as u64)
}

fn section<'a>(
    records: impl DoubleEndedIterator<Item = &'a Record>,
    earlier: u64,
) -> Result<Markup, Failure> {
    let mut rows = Vec::new();
    for record in records.rev() {
        let entry = Entry::read(record)?;
        if !SKIPPED.contains(&entry.event) {
            let data = serde_json::from_str(entry.data.get()).unwrap_or_default();
            rows.push(html! {
                tr {
                    td.faint { (record.revision()) }
                    td.faint { (Plain(entry.at)) }
                    td { (entry.who()) }
                    td { (Plain(happening(entry.event, &data))) }
                    td { (Plain(detail(&data))) }
                }
            });
        }
    }
    let (first, rest) = rows.split_at(rows.len().min(UNFOLDED));
    let table = |rows: &[Markup]| html! { table.timeline { @for row in rows { (row) } } };
    Ok(html! {
        section #timeline {
            h2 { "Timeline" }
            (table(first))
            @if !rest.is_empty() { details { summary { (rest.len()) " earlier" } (table(rest)) } }
            @if earlier > 0 { p.faint { code { "steward log" } " has the " (earlier) " records before these." } }
        }
    })
}
