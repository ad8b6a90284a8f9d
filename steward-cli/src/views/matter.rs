//! What waits for the Principal, with every byte that would be acted on and nothing masked.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use steward_core::{Call, Matter, Pending, Plain, Subject};

use super::comparison::side_by_side;
use super::{amendment, yaml};
use crate::exit::Failure;
use crate::output::{FAINT, Painted, WAITING};

const INDENT: &str = "    ";

/// All that the Principal needs in order to decide one matter.
pub fn pending(pending: &Pending) -> Result<String, Failure> {
    let mut lines = vec![format!("{}  {}", Painted(WAITING, &pending.id), Plain(&pending.summary))];
    lines.extend(pending.goal_contract_id.iter().map(|it| fact("goal", it)));
    lines.extend(pending.work_order_id.iter().map(|it| fact("order", it)));
    lines.extend(pending.asked_by.iter().map(|it| fact("asked by", it)));
    if let Matter::Approval { reason, expires_at, .. }
    | Matter::PossibleRepeat { reason, expires_at, .. } = &pending.matter
    {
        lines.extend((**reason != pending.summary).then(|| fact("because", reason)));
        lines.push(fact("expires", expires_at));
    }
    match &pending.matter {
        Matter::Approval { subject, .. } => match &**subject {
            Subject::Action { request, .. } => lines.push(yaml(request, INDENT)?),
            Subject::Changes { request, .. } => {
                lines.push(yaml(&without_positions(request), INDENT)?);
                lines.push(format!("  {}", Painted(FAINT, "effects")));
                lines.extend(subject.change_lines().iter().map(|line| change(line)));
            }
            Subject::File { changes, .. } => {
                lines.extend(changes.iter().map(|it| amendment(it, INDENT)));
            }
            subject => lines.push(yaml(subject, INDENT)?),
        },
        Matter::PossibleRepeat { request, earlier, .. } => {
            let (id, order, ended) = (&earlier.evidence, &earlier.work_order_id, &earlier.ended);
            lines.push(fact("earlier", format_args!("{id} in {order}: {ended}")));
            let (left, right) = ((id.as_str(), &*earlier.request), ("asked now", &**request));
            lines.extend(side_by_side(left, right).iter().map(|row| format!("  {row}")));
            lines.push(fact("same", format_args!("nothing is done; it gets the outcome of {id}")));
            lines.push(fact("new", "it is done as well"));
            lines
                .push(fact("all-new", "so are this order's other requests that look like repeats"));
        }
        Matter::UnknownOutcome { request, idempotency_key, running } => {
            let warning = "its program may still be running, and could yet do it; \
                           answer `stopped` once you know that it is gone";
            lines.extend(running.then(|| fact("warning", warning)));
            lines.extend(idempotency_key.iter().map(|it| fact("key", it)));
            lines.push(yaml(request, INDENT)?);
        }
        Matter::Verification { result, success_criteria, evidence } => {
            lines.extend(success_criteria.iter().map(|it| fact("to meet", it)));
            lines.extend(evidence.iter().map(|it| fact("evidence", it)));
            lines.extend(evidence.is_empty().then(|| fact("evidence", "none")));
            lines.push(yaml(result, INDENT)?);
        }
        matter => lines.push(yaml(matter, INDENT)?),
    }
    Ok(lines.join("\n"))
}

/// A command without `arg1`, `arg2` and so on where they only repeat `args` for the rules.
fn without_positions(command: &Call) -> Call {
    let mut shown = command.clone();
    let args = command.params.get("args").and_then(|it| it.as_array());
    for (name, arg) in (1..).map(|n| format!("arg{n}")).zip(args.into_iter().flatten()) {
        if shown.params.get(&name) == Some(arg) {
            shown.params.remove(&name);
        }
    }
    shown
}

/// An effect, or a line of the diff in the colour of what it does.
fn change(line: &str) -> String {
    let style = match line.strip_prefix("| ").and_then(|diff| diff.chars().next()) {
        Some('+') => AnsiColor::Green.on_default(),
        Some('-') => AnsiColor::Red.on_default(),
        Some('@') => FAINT,
        _ => Style::new(),
    };
    format!("{INDENT}{}", Painted(style, line))
}

fn fact(name: &str, value: impl Display) -> String {
    format!("  {:9}{}", Painted(FAINT, name), Plain(value))
}

/// The commands that settle a matter.
pub fn remedy(pending: &Pending) -> String {
    let id = &pending.id;
    match pending.matter {
        Matter::UnknownOutcome { running: true, .. } => format!("steward answer {id} done|stopped"),
        Matter::UnknownOutcome { .. } => format!("steward answer {id} done|not-done"),
        Matter::PossibleRepeat { .. } => {
            format!("steward answer {id} same|new|all-new, or steward reject {id}")
        }
        Matter::Escalation { .. } => format!("steward answer {id} CHOICE"),
        _ => format!("steward approve {id}, or steward reject {id}"),
    }
}
