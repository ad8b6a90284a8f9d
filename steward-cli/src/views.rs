//! The library's views as text for a person.

use serde::Serialize;
use steward_core::artifacts::GoalStatus;
use steward_core::{Amendment, Digest, Matter, Pending, Plain, Subject};

use crate::exit::Failure;
use crate::output::{BAD, FAINT, GOOD, Painted, STRONG, WAITING};

/// The digest, with its headings picked out.
pub fn digest(digest: &Digest) -> String {
    let status = match digest.goal_status {
        GoalStatus::Completed => GOOD,
        GoalStatus::Blocked => WAITING,
        GoalStatus::Idle | GoalStatus::InProgress => STRONG,
        _ => BAD,
    };
    let text = digest.to_string();
    let paint = |(at, line): (usize, &str)| match line {
        _ if at == 0 => Painted(status, line).to_string(),
        _ if line.is_empty() || line.starts_with(' ') => line.to_owned(),
        _ => Painted(STRONG, line).to_string(),
    };
    text.lines().enumerate().map(paint).collect::<Vec<_>>().join("\n")
}

/// `value` as YAML, each line indented and safe for a terminal.
pub fn yaml(value: &impl Serialize, indent: &str) -> Result<String, Failure> {
    let text = serde_saphyr::to_string(value).map_err(Failure::failed)?;
    let lines = text.split_terminator('\n').map(|line| format!("{indent}{}", Plain(line)));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

pub fn amendment(amendment: &Amendment, indent: &str) -> String {
    let style = if amendment.needs_approval { WAITING } else { STRONG };
    let text = amendment.to_string();
    let (head, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let rest = rest.lines().map(|line| format!("\n{indent}{line}"));
    format!("{indent}{}{}", Painted(style, head), rest.collect::<String>())
}

/// All that the Principal needs in order to decide one matter.
pub fn pending(pending: &Pending) -> Result<String, Failure> {
    let mut lines = vec![format!("{}  {}", Painted(WAITING, &pending.id), Plain(&pending.summary))];
    let mut fact = |name: &str, value: Option<String>| {
        lines.extend(value.map(|it| format!("  {:9}{}", Painted(FAINT, name), Plain(it))));
    };
    fact("goal", pending.goal_contract_id.as_ref().map(ToString::to_string));
    fact("order", pending.work_order_id.as_ref().map(ToString::to_string));
    fact("asked by", pending.asked_by.as_ref().map(ToString::to_string));
    if let Matter::Approval { reason, expires_at, .. } = &pending.matter {
        fact("because", Some(reason.to_string()).filter(|it| *it != pending.summary));
        fact("expires", Some(expires_at.to_string()));
    }
    match &pending.matter {
        Matter::Approval { subject, .. } => match &**subject {
            Subject::Action { request, .. } => lines.push(yaml(request, "    ")?),
            Subject::File { changes, .. } => {
                lines.extend(changes.iter().map(|it| amendment(it, "    ")));
            }
            subject => lines.push(yaml(subject, "    ")?),
        },
        matter => lines.push(yaml(matter, "    ")?),
    }
    Ok(lines.join("\n"))
}

/// The commands that settle a matter.
pub fn remedy(pending: &Pending) -> String {
    let id = &pending.id;
    match pending.matter {
        Matter::UnknownOutcome { .. } => format!("steward answer {id} done|not-done"),
        Matter::Escalation { .. } => format!("steward answer {id} CHOICE"),
        _ => format!("steward approve {id}, or steward reject {id}"),
    }
}
