//! Approvals through the client's own prompt, where the Principal trusts that.
//!
//! Before revision 2026-07-28 a server asks with a request of its own. From then on it answers the
//! call with its question, and the client makes the call again with the answer.

use std::collections::BTreeSet;

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    EnumSchema, InputRequest, InputRequiredResult, ProtocolVersion,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_core::artifacts::Id;
use steward_core::{Call as Recorded, Matter, Pending, Plain, Principal};

use super::handler::Call;

/// The one field of the form for an approval, and of that for a possible repeat.
const APPROVE: &str = "approve";
const ANSWER: &str = "answer";
const ANSWERS: [&str; 3] = ["same", "new", "all-new"];

pub(super) enum Prompted {
    /// Prompts are not trusted, the client has none, or there is no approval to ask about.
    No,
    /// The call is to be answered with this question.
    Asking(InputRequiredResult),
    /// The prompt was closed without a decision.
    Dismissed,
    Decided,
}

impl Call<'_> {
    /// Puts an approval to the client's user: this one, or else the oldest that concerns it.
    pub(super) async fn prompt(&self, id: Option<&Id>) -> Prompted {
        let Some(principal) = self.gateway.principal.as_ref().filter(|_| self.can_prompt()) else {
            return Prompted::No;
        };
        // A participant learns nothing of what is asked outside its goal.
        let goal = self.gateway.acting.as_ref().map(|it| &it.attempt.order().goal_contract_id);
        let wanted = |it: &Pending| {
            matches!(it.matter, Matter::Approval { .. } | Matter::PossibleRepeat { .. })
                && id.is_none_or(|id| it.id == *id)
                && goal.is_none_or(|goal| it.goal_contract_id.as_ref() == Some(goal))
        };
        let pending = principal.pending().await.unwrap_or_default();
        let Some(approval) = pending.into_iter().find(wanted) else { return Prompted::No };
        let (key, revision) = (approval.id.to_string(), self.context.protocol_version());
        let modern =
            revision.is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        // An answer is keyed by its approval's id, so it can never decide another.
        let answer = match self.answers.as_ref().and_then(|answers| answers.get(&key)) {
            _ if !modern => self.context.peer.create_elicitation(question(&approval)).await.ok(),
            Some(answer) => ElicitResult::deserialize(answer).ok(),
            None => {
                let question = InputRequest::Elicitation(ElicitRequest::new(question(&approval)));
                return Prompted::Asking(InputRequiredResult::from_input_requests(
                    [(key, question)].into(),
                ));
            }
        };
        decide(principal, &approval, answer).await
    }

    fn can_prompt(&self) -> bool {
        let offered = self.context.client_capabilities().and_then(|it| it.elicitation);
        // A client that names no mode has forms.
        offered.is_some_and(|it| it.form.is_some() || it.url.is_none())
    }
}

/// Shows all that would be approved, as `steward pending` does.
fn question(pending: &Pending) -> ElicitRequestParams {
    let (id, summary, form) = (&pending.id, Plain(&pending.summary), ElicitationSchema::builder());
    let (message, form) = match &pending.matter {
        Matter::PossibleRepeat { request, earlier, reason, .. } => {
            let (done, ended, reason) = (&earlier.evidence, Plain(&earlier.ended), Plain(reason));
            let message = format!(
                "Decide {id}: {summary}\nIt waits because {reason}.\n\n{}\
                 Earlier, {done} ({ended}):\n{}\n\nNow, {id}:\n{}\n\n\
                 same: do nothing, and give it the outcome of {done}\n\
                 new: carry it out\n\
                 all-new: carry it out, and take this order's other requests for new ones too",
                differences(&earlier.request, request),
                in_full(&earlier.request),
                in_full(request),
            );
            let answers = EnumSchema::builder(ANSWERS.map(str::to_owned).into()).build();
            (message, form.required_enum_schema(ANSWER, answers))
        }
        _ => {
            let particulars = pending.particulars().join("\n");
            (format!("Approve {id}? {summary}\n\n{particulars}"), form.required_bool(APPROVE))
        }
    };
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema: form.build_unchecked(),
    }
}

fn in_full(it: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(it).unwrap_or_default();
    json.lines().map(|line| Plain(line).to_string()).collect::<Vec<_>>().join("\n")
}

/// Each parameter in which two requests differ, with both its values on one line.
fn differences(earlier: &Recorded, now: &Recorded) -> String {
    let names: BTreeSet<_> = earlier.params.keys().chain(now.params.keys()).collect();
    let shown = |value: Option<&Value>| value.map_or("(not given)".to_owned(), Value::to_string);
    let line = |name: &String| {
        let (was, is) = (earlier.params.get(name), now.params.get(name));
        let line = || format!("{name}: earlier {}, now {}", shown(was), shown(is));
        (was != is).then(|| format!("  {}\n", Plain(line())))
    };
    match names.into_iter().filter_map(line).collect::<String>() {
        lines if lines.is_empty() => "Their parameters are equal.\n\n".to_owned(),
        lines => format!("They differ in:\n{lines}\n"),
    }
}

/// Only an outright answer to the question that was put decides, and only an outright no rejects.
async fn decide(principal: &Principal, asked: &Pending, answer: Option<ElicitResult>) -> Prompted {
    let Some(ElicitResult { action, content, .. }) = answer else { return Prompted::Dismissed };
    let (id, content) = (&asked.id, content.unwrap_or_default());
    let reject = || principal.reject(id, "declined at the client's prompt");
    let decided = match (action, &asked.matter) {
        (ElicitationAction::Decline, _) => reject().await,
        (ElicitationAction::Accept, Matter::PossibleRepeat { .. }) => {
            match ANSWERS.into_iter().find(|it| content[ANSWER] == *it) {
                Some(choice) => principal.answer(id, choice).await,
                None => return Prompted::Dismissed,
            }
        }
        (ElicitationAction::Accept, _) => match content[APPROVE].as_bool() {
            Some(true) => principal.approve(id).await,
            Some(false) => reject().await,
            None => return Prompted::Dismissed,
        },
        _ => return Prompted::Dismissed,
    };
    decided.map_or(Prompted::Dismissed, |()| Prompted::Decided)
}
