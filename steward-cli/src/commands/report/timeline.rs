//! The latest records, newest first.

use std::collections::{HashSet, VecDeque};

use maud::{Markup, html};
use serde_json::Value;
use steward_core::{Digest, GrantSummary, Reader, Store};

use crate::exit::Failure;
use crate::records::{Entry, Pages};
use crate::secrets::Masked;

const RECORDS: usize = 1_000;
const UNFOLDED: usize = 25;
const DETAIL: usize = 160;

/// Records of bookkeeping, which tell a reader nothing.
const SKIPPED: [&str; 7] = [
    "lease_renewed",
    "attempt_parked",
    "attempt_queued",
    "attempt_resumed",
    "file_placed",
    "answers_kept",
    "undo_kept",
];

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
const TELLING: [&str; 35] = [
    "/relationship/relationship_id",
    "/card/participant_id",
    "/card/resource_id",
    "/intent/principal_statement",
    "/goal",
    "/goal/goal",
    "/grant/authority_grant_id",
    "/order/work_order_id",
    "/order",
    "/words/task",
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
        ("approval_decided", _) if data["repetition"] == "same" => "found the same".to_owned(),
        ("approval_decided", _) if data["repetition"] == "all_new" => "found all new".to_owned(),
        ("approval_asked", _) if data["earlier"].is_string() => "possible repeat".to_owned(),
        ("order_reopened", _) if data["words"].is_null() => "order retried".to_owned(),
        ("replay_ended", _) if data["whole"] == false => "replay abandoned".to_owned(),
        ("action_replayed", _) => "answered from the record".to_owned(),
        ("action_undone", _) if data["stands"] == true => "action not undone".to_owned(),
        ("undo_ended", _) if data["undone"] == true => "action undone".to_owned(),
        ("undo_ended", _) => "action not undone".to_owned(),
        ("goal_erased", _) if data["partly"] == true => "goal erased in part".to_owned(),
        ("erasures_ended", _) => "content not removed".to_owned(),
        ("action_settled", _) if data["exit"]["success"] == false => {
            "action ended in an error".to_owned()
        }
        ("action_settled", Some(outcome)) => format!("action {outcome}"),
        _ => event.replace('_', " "),
    }
}

fn detail(data: &Value) -> String {
    let words = TELLING.iter().filter_map(|pointer| match data.pointer(pointer)? {
        Value::String(text) => Some(text.as_str()),
        // To find a request the same as an earlier one approves nothing.
        Value::Bool(_) if data["repetition"] == "same" => None,
        Value::Bool(approved) => Some(if *approved { "approved" } else { "rejected" }),
        _ => None,
    });
    let groups = data["effects"].as_array().into_iter().flatten();
    let effects = groups.flat_map(|group| {
        let resources = group["resources"].as_array().into_iter().flatten();
        [&group["action"]].into_iter().chain(resources).filter_map(Value::as_str)
    });
    let text = words.chain(effects.take(DETAIL)).collect::<Vec<_>>().join(" ");
    if text.chars().nth(DETAIL).is_some() { format!("{text:.DETAIL$}…") } else { text }
}

pub async fn of_all(reader: &Reader, store: &dyn Store) -> Result<Markup, Failure> {
    let last = reader.revision().await?;
    let after = last.saturating_sub(RECORDS as u64);
    let (rows, _) = rows(store, after, last, |_, _| true).await?;
    Ok(section(rows, after))
}

/// The records of a digest's one goal, from its first order on.
pub async fn of_goal(
    reader: &Reader,
    store: &dyn Store,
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
    let mut revisions = HashSet::new();
    let is_own = |entry: &Entry, data: &Value| {
        let named = |pointers: &[&str], is_own: &dyn Fn(&str) -> bool| {
            pointers.iter().filter_map(|it| data.pointer(it)?.as_str()).any(is_own)
        };
        // The engine's ids end in the revision of their first record.
        let serial = |id: &str| id.rsplit_once('-')?.1.parse().ok();
        let own = entry.order().is_some_and(|id| ids.contains(id))
            || named(&SUBJECTS, &|id| ids.contains(id))
            || named(&SERIALS, &|id| serial(id).is_some_and(|it| revisions.contains(&it)));
        own && revisions.insert(entry.rev)
    };
    let (rows, earlier) = rows(store, first - 1, last, is_own).await?;
    Ok(section(rows, earlier))
}

/// The rows of the latest records up to `last` that are `wanted`, and how many came before those.
async fn rows(
    store: &dyn Store,
    after: u64,
    last: u64,
    mut wanted: impl FnMut(&Entry, &Value) -> bool,
) -> Result<(Vec<Markup>, u64), Failure> {
    let (mut pages, mut rows, mut earlier) =
        (Pages::after(store, after).await?, VecDeque::new(), 0);
    loop {
        let page = pages.next().await?;
        for record in page.iter().take_while(|record| record.revision() <= last) {
            let entry = Entry::read(record, false)?;
            let data = serde_json::from_str(entry.data.get()).unwrap_or_default();
            if wanted(&entry, &data) {
                rows.push_front(row(&entry, &data));
                earlier += u64::from(rows.len() > RECORDS);
                rows.truncate(RECORDS);
            }
        }
        if page.last().is_none_or(|record| record.revision() >= last) {
            return Ok((rows.into_iter().flatten().collect(), earlier));
        }
    }
}

fn row(entry: &Entry, data: &Value) -> Option<Markup> {
    let routine = entry.event == "erasures_ended" && data["removed"] == true;
    (!routine && !SKIPPED.contains(&&*entry.event)).then(|| {
        html! {
            tr {
                td.faint { (entry.rev) }
                td.faint { (Masked(&entry.at)) }
                td { (entry.who()) }
                td { (Masked(happening(&entry.event, data))) }
                td { (Masked(detail(data))) }
            }
        }
    })
}

fn section(rows: Vec<Markup>, earlier: u64) -> Markup {
    let (first, rest) = rows.split_at(rows.len().min(UNFOLDED));
    let table = |rows: &[Markup]| html! { table.timeline { @for row in rows { (row) } } };
    html! {
        section #timeline {
            h2 { "Timeline" }
            (table(first))
            @if !rest.is_empty() { details { summary { (rest.len()) " earlier" } (table(rest)) } }
            @if earlier > 0 { p.faint { code { "steward log" } " has the " (earlier) " records before these." } }
        }
    }
}
