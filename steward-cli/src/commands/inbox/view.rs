//! Requests, members and orders for a person to read.

use std::fmt::{Display, Write};

use serde::Serialize;
use steward_core::conversation::{Outline, Route, Ticket};
use steward_core::{Assignment, Plain};

use crate::output::{FAINT, Painted, STRONG};

/// A heading with labelled lines below it. No line of a value can pass for a label.
struct Card(String);

impl Card {
    fn new(id: impl Display, rest: impl Display) -> Self {
        Self(format!("{}  {}", Painted(STRONG, id), Plain(rest)))
    }

    fn add(&mut self, label: &str, values: impl IntoIterator<Item = impl Display>) {
        for value in values {
            for (number, line) in value.to_string().lines().enumerate() {
                let label = if number == 0 { label } else { "" };
                write!(self.0, "\n  {:<12} {}", Painted(FAINT, label), Plain(line)).ok();
            }
        }
    }
}

/// A value of a closed set, in the word that JSON has for it.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn list(all: impl Iterator<Item = String>, if_none: String) -> String {
    Some(all.collect::<Vec<_>>().join("\n\n")).filter(|it| !it.is_empty()).unwrap_or(if_none)
}

pub fn ticket(it: &Ticket) -> String {
    let (handoff, brief) = (&it.handoff, &it.handoff.brief);
    let from = match &*it.route {
        Route::Conversation { message, .. } => match &message.sender {
            Some(sender) => format!("the outsider {sender}"),
            None => "the Principal".to_owned(),
        },
        Route::Peer { asked_by, parent } => format!("{asked_by}, for {parent},"),
    };
    let (stage, to, goal) = (word(it.stage), &handoff.to, &handoff.goal_contract_id);
    let heading = format!("{stage}  from {from} to {to} in {goal}, by {}", handoff.delivery);
    let mut card = Card::new(&it.request_id, heading);
    card.add("message", it.message().map(|message| &message.text));
    card.add("purpose", [&brief.purpose]);
    card.add("context", [&brief.context]);
    card.add("constraint", &brief.constraints);
    card.add("input", &brief.inputs);
    card.add("acceptance", &brief.acceptance);
    card.add("to return", [&brief.returns]);
    card.add("decision", it.decision.map(word));
    card.add("reason", &it.reason);
    card.add("linked to", &it.links);
    card.add("conclusion", &it.conclusion);
    card.add("return", it.returned.map(word));
    card.0
}

pub fn members(goal: &Outline) -> String {
    let mut card =
        Card::new(&goal.goal_contract_id, format_args!("{}  {}", goal.status, goal.goal));
    for member in &goal.members {
        let mut facts = vec!["inbox".to_owned()];
        facts.extend(member.delivery.iter().map(ToString::to_string).filter(|it| it != "inbox"));
        facts.extend(member.coordinates.iter().map(|order| format!("coordinates {order}")));
        facts.extend(member.running.iter().map(|aim| format!("at work on {}", aim.work_order_id)));
        card.add(member.participant_id.as_str(), [facts.join(", ")]);
    }
    card.0
}

pub fn order(told: &Assignment) -> String {
    let it = &told.work_order;
    let mut card = Card::new(&it.work_order_id, format_args!("in {}", it.goal_contract_id));
    card.add("task", [&it.task]);
    card.add("criterion", &it.success_criteria);
    card.add("leave out", &it.non_goals);
    card.add("context", &it.context_refs);
    let verified = told.verifies.iter().map(|result| ("to verify", result));
    for (label, result) in told.inputs.iter().map(|result| ("builds on", result)).chain(verified) {
        card.add(label, [format_args!("{} by {}", result.result_id, result.producer)]);
        card.add("  claims", &result.claims);
        card.add("  made", &result.artifacts);
        card.add("  evidence", &result.evidence_refs);
        card.add("  uncertain", &result.uncertainties);
        card.add("  dissents", &result.unresolved_dissent);
    }
    card.add("feedback", &told.feedback);
    card.0
}
