//! The hook of one guarded run. It is private, so that it is always the last.

use std::pin::Pin;
use std::sync::Mutex;

use rig_agent::agent::{
    CompletionCallAction, CompletionCallEvent, DispatchAction, DispatchEvent, OutcomeAction,
    OutcomeEvent, StepEventKind,
};
use rig_agent::completion::{CompletionRequest, Usage};
use rig_agent::tool::{ToolContext, ToolExecutionError, ToolOutput, ToolResult};
use rig_agent::{Agent, AgentHook, HookContext};
use rig_core::effect::{EffectId, Outcome};
use serde_json::Value;
use steward_tools::Tools;

use crate::guard::{Guard, lock};
use crate::passage::{Ruled, Underway};
use crate::verbs;

/// The budget that a model's use is charged to.
pub(crate) const TOKENS: &str = "tokens";
/// How `Agent::into_tool` names an agent that has no name, and how it describes every one.
const UNNAMED_AGENT: &str = "agent_tool";
const AGENT_DESCRIPTION: &str = "Prompt a sub-agent to do a task for you.";

pub(crate) struct Hook {
    guard: Guard,
    /// The calls that have been dispatched and have no outcome yet. Dropping the run drops their
    /// permits, which puts on record that their outcomes are unknown.
    open: Mutex<Vec<(EffectId, Open)>>,
    /// The tools on offer that are agents.
    agents: Mutex<Vec<String>>,
}

enum Open {
    Permitted(Box<Underway>),
    /// The guard has answered it with success. A hook can only answer by skipping the call.
    Answered,
}

impl Hook {
    pub(crate) fn new(guard: Guard) -> Self {
        Self { guard, open: Mutex::default(), agents: Mutex::default() }
    }

    fn note_agents(&self, request: &CompletionRequest) {
        let agents = request.tools.iter();
        let agents = agents.filter(|it| it.description.trim_start().starts_with(AGENT_DESCRIPTION));
        *lock(&self.agents) = agents.map(|it| it.name.to_string()).collect();
    }

    async fn rule(&self, tool: &str, arguments: &str, context: Option<&ToolContext>) -> Ruled {
        let (guard, parsed) = (&self.guard, || serde_json::from_str(arguments).unwrap_or_default());
        let sub_agent =
            guard.sub_agents.iter().find(|it| it.name().unwrap_or(UNNAMED_AGENT) == tool);
        let answer = if let Some(verb) = guard.verbs.get(tool) {
            verbs::call(verb, parsed()).await.map(|reply| reply.to_string())
        } else if let Some(agent) = sub_agent {
            self.ask(agent, parsed(), context).await
        } else {
            let is_agent = lock(&self.agents).iter().any(|name| name == tool);
            let refusal = is_agent.then(|| format!("{tool} is a sub-agent that is not guarded"));
            return guard.rule(tool, arguments, refusal).await;
        };
        Ruled::Answered(match answer {
            Ok(text) => ToolResult::success(ToolOutput::text(text)),
            Err(error) => ToolResult::failed(ToolExecutionError::other(error)),
        })
    }

    /// Does what the sub-agent's own tool would, under a guard that cannot end the attempt.
    fn ask(
        &self,
        agent: &Agent,
        arguments: Value,
        context: Option<&ToolContext>,
    ) -> Pin<Box<dyn Future<Output = Result<String, String>> + Send>> {
        let mut guard = self.guard.clone();
        guard.verbs = Tools::new();
        let context = context.map(ToolContext::for_dispatch).unwrap_or_default();
        let prompt = arguments["prompt"].as_str().map(|it| agent.prompt(it).tool_context(context));
        Box::pin(async move {
            let answer = guard.run(prompt.ok_or("a sub-agent needs a prompt")?).await;
            answer.map(|it| it.output().to_string()).map_err(|error| error.to_string())
        })
    }

    async fn charge(&self, usage: &Usage) -> OutcomeAction {
        let parts =
            usage.input_tokens.unwrap_or(0).saturating_add(usage.output_tokens.unwrap_or(0));
        match parts.max(usage.total_tokens.unwrap_or(0)) {
            0 => OutcomeAction::Proceed,
            used => match self.guard.attempt.spend(TOKENS, used).await {
                Ok(()) => OutcomeAction::Proceed,
                Err(error) => OutcomeAction::stop(error.to_string()),
            },
        }
    }
}

impl AgentHook for Hook {
    fn name(&self) -> Option<String> {
        Some("steward".into())
    }

    fn observes(&self, kind: StepEventKind) -> bool {
        use StepEventKind::{CompletionCall, CompletionDispatch, ToolDispatch};
        matches!(kind, CompletionCall | CompletionDispatch | ToolDispatch)
    }

    async fn on_completion_call(
        &self,
        _: &HookContext,
        _: CompletionCallEvent<'_>,
    ) -> CompletionCallAction {
        let attempt = &self.guard.attempt;
        match attempt.ensure_affordable(TOKENS, 1).await {
            _ if attempt.is_cancelled() => CompletionCallAction::stop("the attempt is over"),
            Ok(()) => CompletionCallAction::Continue,
            Err(error) => CompletionCallAction::stop(error.to_string()),
        }
    }

    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        let Some((tool, arguments)) = event.tool_name().zip(event.tool_args()) else {
            event.completion_request().into_iter().for_each(|it| self.note_agents(it));
            return DispatchAction::Proceed;
        };
        match self.rule(tool, arguments, event.context).await {
            Ruled::Permitted(underway) => {
                let judged = underway.arguments();
                lock(&self.open).push((event.id, Open::Permitted(underway)));
                let rewrite = |judged| DispatchAction::rewrite_tool_args(event.kind, judged);
                judged.map_or(DispatchAction::Proceed, rewrite)
            }
            Ruled::Answered(result) => {
                lock(&self.open).extend(result.is_success().then_some((event.id, Open::Answered)));
                // The agent's own hooks see this text as the call's output, and may redact it.
                DispatchAction::skip(result.output().render())
            }
        }
    }

    async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
        if let Some(response) = event.completion() {
            return self.charge(&response.usage).await;
        }
        let open = lock(&self.open).extract_if(.., |(id, _)| *id == event.id).next();
        let replaced = match (open, event.outcome) {
            (Some((_, Open::Permitted(underway))), Ok(Outcome::ToolResult { result })) => {
                underway.settle(&self.guard, result).await
            }
            (Some((_, Open::Permitted(underway))), Err(report)) => {
                underway.settle(&self.guard, &ToolResult::failed(report.clone().into())).await
            }
            (Some((_, Open::Answered)), Ok(Outcome::ToolResult { result })) => {
                result.is_skipped().then(|| ToolResult::success(result.output().clone()))
            }
            _ => None,
        };
        replaced.map_or(OutcomeAction::Proceed, |result| {
            OutcomeAction::Replace(Ok(Outcome::ToolResult { result }))
        })
    }
}
