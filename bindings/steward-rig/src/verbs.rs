//! Steward's own verbs as Rig tools.

use rig_agent::tool::{DynamicTool, ToolExecutionError, ToolOutput};
use rig_core::message::ToolName;
use serde_json::Value;
use steward_tools::{Tool, Tools};

/// A set of verbs, for [`AgentBuilder::dynamic_tools`](rig_agent::AgentBuilder::dynamic_tools).
///
/// ```
/// # use rig_agent::{Agent, AgentBuilder};
/// # use steward_rig::Tools;
/// fn play(builder: AgentBuilder, steward: &steward_core::Steward) -> Agent {
///     builder.dynamic_tools(steward_rig::tools(Tools::steward(steward))).build()
/// }
/// ```
pub fn tools(tools: Tools) -> Vec<DynamicTool> {
    tools.into_iter().filter_map(|tool| dynamic(&tool, Some(tool.clone()))).collect()
}

/// A tool that only tells the model of a verb. A [`Guard`](crate::Guard) answers its calls, each
/// in its own attempt's name, so that one agent can work on several orders at once.
pub(crate) fn advertised(tool: &Tool) -> Option<DynamicTool> {
    dynamic(tool, None)
}

fn dynamic(described: &Tool, called: Option<Tool>) -> Option<DynamicTool> {
    let (name, schema) = (ToolName::new(described.name()).ok()?, (**described.schema()).clone());
    Some(DynamicTool::new(name, described.description(), schema.into(), move |arguments| {
        let reply = called.as_ref().map(|tool| call(tool, arguments));
        Box::pin(async move {
            let reply =
                reply.ok_or_else(|| ToolExecutionError::refused("there is no work order"))?;
            reply.await.map(ToolOutput::json).map_err(ToolExecutionError::other)
        })
    }))
}

pub(crate) fn call(
    tool: &Tool,
    arguments: Value,
) -> impl Future<Output = Result<Value, String>> + use<> {
    let reply = tool.call(arguments);
    async move { reply.await.map_err(|error| error.to_string()) }
}
