//! The latest records, newest first.

use maud::{Markup, html};
use serde_json::Value;
use steward_core::{Plain, Reader};

use crate::commands::log::Entry;
use crate::exit::Failure;

const RECORDS: u64 = 1_000;
const UNFOLDED: usize = 25;
const DETAIL: usize = 160;

/// Records of bookkeeping, which tell a reader nothing.
const SKIPPED: [&str; 5] =
    ["lease_renewed", "attempt_parked", "attempt_queued", "attempt_resumed", "file_placed"];

/// Where events keep what they are about and what came of it.
const TELLING: [&str; 32] = [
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

fn detail(entry: &Entry) -> String {
    let data: Value = serde_json::from_str(entry.data.get()).unwrap_or_default();
    let words = TELLING.iter().filter_map(|pointer| match data.pointer(pointer)? {
        Value::String(text) => Some(text.as_str()),
        Value::Bool(approved) => Some(if *approved { "approved" } else { "rejected" }),
        _ => None,
    });
    let text = words.collect::<Vec<_>>().join(" ");
    if text.chars().nth(DETAIL).is_some() { format!("{text:.DETAIL$}…") } else { text }
}

pub async fn section(reader: &Reader) -> Result<Markup, Failure> {
    let after = reader.revision().await?.saturating_sub(RECORDS);
    let mut rows = Vec::new();
    for record in reader.records(after, RECORDS as usize).await?.iter().rev() {
        let entry = Entry::read(record)?;
        if !SKIPPED.contains(&entry.event) {
            rows.push(html! {
                tr {
                    td.faint { (record.revision()) }
                    td.faint { (Plain(entry.at)) }
                    td { (entry.who()) }
                    td { (Plain(entry.event.replace('_', " "))) }
                    td { (Plain(detail(&entry))) }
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
            @if after > 0 { p.faint { code { "steward log" } " has the " (after) " records before these." } }
        }
    })
}
