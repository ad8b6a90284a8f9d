//! `steward why`.

use std::fmt::Display;

use steward_core::Outcome as Happened;
use steward_core::artifacts::Artifact;
use steward_core::{ActionSummary, Code, Trace};

use crate::context::Context;
use crate::exit::{Failure, Outcome};
use crate::output::{Painted, STRONG};
use crate::secrets::Masked;

/// Trace something back to your intent
#[derive(clap::Args)]
pub struct Args {
    /// An action, result, approval, escalation, order, grant or goal
    id: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let reader = context.reader().await?;
        let missing = match reader.why(&self.id).await {
            Err(error) if error.code() == Code::NotFound => error,
            trace => {
                let trace = trace?;
                return context.print(&trace, || Rows::of(&trace).to_text());
            }
        };
        let Artifact::Intent(intent) = reader.show(&self.id).await.map_err(|_| missing)? else {
            let id = &self.id;
            let cause = format!("{id} follows from no intent; `steward show {id}` shows it");
            return Err(Failure::failed(cause));
        };
        let mut rows = Rows::default();
        rows.add("intent", &intent.intent_id, &intent.principal_statement);
        context.print(&serde_json::json!({"intent": intent}), || rows.to_text())
    }
}

/// A kind, an id and what there is to say. A row that goes on from the last has only the third.
#[derive(Default)]
struct Rows(Vec<(&'static str, String, String)>);

impl Rows {
    fn of(trace: &Trace) -> Self {
        let mut rows = Self::default();
        rows.add("intent", &trace.intent.intent_id, &trace.intent.principal_statement);
        rows.more(trace.intent_relayed.then_some("relayed by the Steward"));
        rows.add("goal", &trace.goal.goal_contract_id, &trace.goal.goal);
        for order in &trace.orders {
            rows.add("order", &order.work_order_id, &order.task);
            let who = order.assigned_to.as_ref();
            rows.more(who.map(|who| format!("given to {who}; {}", order.status)));
        }
        rows.add("policy", &trace.standing_policy, "the standing policy");
        for it in &trace.grants {
            let holder =
                it.holder.as_ref().map(|who| format!("; held by {who}")).unwrap_or_default();
            rows.add("grant", &it.grant.authority_grant_id, word(&it.standing) + &holder);
            rows.more(it.beyond_policy.then_some("beyond the standing policy"));
            rows.more(
                it.grant.allowed_actions.as_ref().map(|it| format!("allows {}", it.join(", "))),
            );
            rows.more(
                it.grant.resource_scope.as_ref().map(|it| format!("within {}", it.join(", "))),
            );
        }
        trace.actions.iter().for_each(|action| rows.action(action));
        if let Some(work) = &trace.work {
            for result in &work.results {
                let said = format!("by {}; {}", result.producer, word(&result.acceptance));
                rows.add("result", &result.result_id, said);
                rows.more(result.claims.iter().map(|it| format!("claims: {it}")));
                rows.more(result.evidence.iter().map(|it| format!("evidence: {it}")));
                rows.more(result.unresolved_dissent.iter().map(|it| format!("dissents: {it}")));
            }
            for note in &work.notes {
                rows.add("note", word(&note.kind), &note.text);
            }
            work.reason.iter().for_each(|reason| rows.add("outcome", work.status, reason));
        }
        rows
    }

    fn action(&mut self, action: &ActionSummary) {
        let outcome = match &action.outcome {
            None => "going on".to_owned(),
            Some(Happened::Done(_)) => "done".to_owned(),
            Some(Happened::Failed(reason)) => format!("failed: {reason}"),
            Some(Happened::Unknown(_) | Happened::Abandoned) => "outcome unknown".to_owned(),
        };
        self.add("action", &action.id, format_args!("{}: {outcome}", action.request));
        self.more([&action.basis]);
        self.more(action.approval.as_ref().map(|id| format!("approved as {id}")));
        self.more(action.effects.iter().map(|effect| match &effect.version {
            Some(version) => format!("effect: {effect} ({version})"),
            None => format!("effect: {effect}"),
        }));
        let (id, more) =
            (&action.id, action.effect_count.saturating_sub(action.effects.len() as u64));
        self.more((more > 0).then(|| format!("and {more} more; `steward why {id}` lists all")));
        self.more(action.undone.then_some("its changes to files were undone"));
    }

    fn add(&mut self, kind: &'static str, id: impl Display, text: impl Display) {
        self.0.push((kind, id.to_string(), Masked(text).to_string()));
    }

    fn more(&mut self, texts: impl IntoIterator<Item = impl Display>) {
        texts.into_iter().for_each(|text| self.add("", "", text));
    }

    fn to_text(&self) -> String {
        let width = self.0.iter().map(|(_, id, _)| id.len()).max().unwrap_or(0);
        let line = |(kind, id, text): &(_, String, String)| {
            format!("{:7}  {id:width$}  {text}", Painted(STRONG, kind))
        };
        self.0.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// The name that the JSON gives to a variant, in words.
fn word(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().replace('_', " ")
}
