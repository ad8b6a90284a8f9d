//! Approvals through the client's own prompt, where the Principal trusts that.
//!
//! Before revision 2026-07-28 a server asks with a request of its own. From then on it answers the
//! call with its question, and the client makes the call again with the answer.

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, ProtocolVersion,
};
use serde::Deserialize;
use steward_core::artifacts::Id;
use steward_core::{Matter, Pending, Plain, Principal};

use super::handler::Call;

const APPROVE: &str = "approve";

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
            matches!(it.matter, Matter::Approval { .. })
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
        decide(principal, &key, answer).await
    }

    fn can_prompt(&self) -> bool {
        let offered = self.context.client_capabilities().and_then(|it| it.elicitation);
        // A client that names no mode has forms.
        offered.is_some_and(|it| it.form.is_some() || it.url.is_none())
    }
}

/// Shows all that would be approved, as `steward pending` does.
fn question(approval: &Pending) -> ElicitRequestParams {
    let particulars = serde_json::to_string_pretty(&approval.matter).unwrap_or_default();
    let particulars: Vec<_> = particulars.lines().map(|line| Plain(line).to_string()).collect();
    let (id, summary) = (&approval.id, Plain(&approval.summary));
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!("Approve {id}? {summary}\n\n{}", particulars.join("\n")),
        requested_schema: ElicitationSchema::builder().required_bool(APPROVE).build_unchecked(),
    }
}

/// Only an outright yes approves, and only an outright no rejects.
async fn decide(principal: &Principal, id: &str, answer: Option<ElicitResult>) -> Prompted {
    let said = answer.and_then(|it| match it.action {
        ElicitationAction::Accept => it.content?.get(APPROVE)?.as_bool(),
        ElicitationAction::Decline => Some(false),
        _ => None,
    });
    let decided = match said {
        Some(true) => principal.approve(id).await,
        Some(false) => principal.reject(id, "declined at the client's prompt").await,
        None => return Prompted::Dismissed,
    };
    decided.map_or(Prompted::Dismissed, |()| Prompted::Decided)
}
