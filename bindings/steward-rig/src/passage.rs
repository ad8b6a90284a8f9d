//! One mapped call on its way through the gate, and back.

use std::sync::Mutex;

use rig_agent::tool::{ToolErrorKind, ToolExecutionError, ToolOutput, ToolResult};
use serde_json::{Value, json};
use steward_core::policy::Params;
use steward_core::{
    ActError, Done, Passage, Permit, Repeat, Request, Resolution, Runner, async_trait,
};
use steward_tools::{Mapped, ResolvedCall};

use crate::guard::{Guard, lock};

/// The gate's answer to a tool call.
pub(crate) enum Ruled {
    Permitted(Box<Underway>),
    Answered(ToolResult),
}

/// A call that may run, and whose outcome is still to be recorded.
pub(crate) struct Underway {
    permit: Permit,
    call: ResolvedCall,
}

/// Keeps its last resolution, which is the one that the gate ruled on.
struct Resolver {
    mapped: Mapped,
    refusal: Option<String>,
    last: Mutex<Option<ResolvedCall>>,
}

#[async_trait]
impl Runner for Resolver {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let call = self.mapped.resolve(request)?;
        Ok(lock(&self.last).insert(call).resolution().clone())
    }

    async fn run(&self, _: &Permit) -> Result<Value, ActError> {
        Err(ActError::Failed("the agent runs its own tools".into()))
    }
}

impl Guard {
    /// Asks the gate. A `refusal` of the binding's own goes through it too, to be on record.
    pub(crate) async fn rule(&self, tool: &str, arguments: &str, refusal: Option<String>) -> Ruled {
        let (arguments, refusal) = match serde_json::from_str(arguments) {
            Ok(arguments) => (arguments, refusal),
            Err(_) => (Params::new(), Some(format!("the arguments of {tool} are not an object"))),
        };
        let resolver = Resolver { mapped: self.mapped.clone(), refusal, last: Mutex::default() };
        let request = self.mapped.request(tool, arguments);
        let passage = self.attempt.gate().pass_with(request, &resolver).await;
        let call = lock(&resolver.last).take();
        Ruled::Answered(match (passage, call) {
            (Ok(Passage::Permit(permit)), Some(call)) => {
                return Ruled::Permitted(Box::new(Underway { permit, call }));
            }
            (Ok(Passage::AlreadyDone(Done { evidence, output, .. })), _) => {
                let kept = serde_json::from_value(output);
                let lost = |_| ToolOutput::text("This was done earlier; its output was not kept.");
                self.cited(ToolResult::success(kept.unwrap_or_else(lost)), evidence)
            }
            (Ok(Passage::Denied(reason)), _) => {
                self.tally().denied = true;
                ToolResult::skipped(ActError::Denied(reason).to_string())
            }
            (Ok(Passage::Permit(_) | Passage::Pending(_)), _) => {
                ToolResult::skipped("the gate did not rule on the call")
            }
            (Err(error), _) => ToolResult::skipped(ActError::from(error).to_string()),
        })
    }

    /// Notes a call's evidence, and tells a model that has to cite it.
    fn cited(&self, result: ToolResult, evidence: String) -> ToolResult {
        let told = self.verbs.get("report").map(|_| format!("evidence: {evidence}"));
        self.tally().evidence.push(evidence);
        let Some(told) = told else { return result };
        let mut content = result.output().as_content().to_vec();
        content.extend(ToolOutput::text(told).into_content());
        ToolOutput::content(content).map_or(result, ToolResult::success)
    }
}

impl Underway {
    /// The arguments that were judged, if they are not the very text that came in.
    pub(crate) fn arguments(&self) -> Option<Value> {
        self.call.arguments(self.permit.request()).map(Value::Object)
    }

    /// Records the outcome, and returns what the model is to see in its place, if anything.
    pub(crate) async fn settle(self, guard: &Guard, result: &ToolResult) -> Option<ToolResult> {
        let Self { permit, call } = self;
        if !result.is_success() {
            let said = result.output().render();
            let error = if never_ran(result) && !call.is_listing() {
                ActError::Failed(said)
            } else {
                call.error(&said)
            };
            let error = permit.settle(Err(error)).await.err()?;
            let differs = call.is_listing() || matches!(error, ActError::Unknown(_));
            return differs
                .then(|| ToolResult::failed(ToolExecutionError::other(error.to_string())));
        }
        let filtered = call.is_listing().then(|| call.filter(&permit, &result.output().render()));
        let filtered = filtered.map(|text| ToolResult::success(ToolOutput::text(text)));
        let changes = call.resolution().repeat != Repeat::ReadOnly;
        let recorded = if changes { json!(result.output()) } else { Value::Null };
        let evidence = permit.settle(Ok(recorded)).await.ok()?.evidence;
        if filtered.is_none() && guard.verbs.get("report").is_none() {
            guard.tally().evidence.push(evidence);
            return None;
        }
        Some(guard.cited(filtered.unwrap_or_else(|| result.clone()), evidence))
    }
}

/// Whether the tool says that it turned the call away.
fn never_ran(result: &ToolResult) -> bool {
    result.is_skipped() || result.is_refused() || result.is_error_kind(ToolErrorKind::InvalidArgs)
}
