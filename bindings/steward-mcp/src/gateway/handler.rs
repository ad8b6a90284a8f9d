//! The gateway's answers to a client.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, InputResponses,
    ListToolsResult, MetaObject, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use steward_core::policy::{Params, only_reads};
use steward_core::{Done, Request};
use steward_tools::Act;

use super::Gateway;
use super::acting::{Stopped, waiting_for};
use super::prompt::Prompted;

/// The key in a result's `_meta` under which its evidence stands.
const EVIDENCE: &str = "steward/evidence";

pub(super) struct Handler(pub(super) Gateway);

/// One `tools/call`.
pub(super) struct Call<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) context: RequestContext<RoleServer>,
    pub(super) answers: Option<InputResponses>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(crate::implementation())
            .with_instructions(self.0.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let verbs = self.0.verbs.iter();
        let mut tools: Vec<_> =
            verbs.map(|it| Tool::new(it.name(), it.description(), it.schema().clone())).collect();
        if let Some(acting) = &self.0.acting {
            let served = acting.catalogue.list(&acting.attempt.gate()).await;
            tools.extend(served.map_err(|it| ErrorData::internal_error(it.to_string(), None))?);
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (name, arguments) = (&*params.name, params.arguments.unwrap_or_default());
        let call = Call { gateway: &self.0, context, answers: params.input_responses };
        let unknown = || ErrorData::invalid_params(format!("there is no tool {name}"), None);
        let verb = self.0.verbs.get(name);
        // `act` waits for approvals as a server's tools do, which a plain verb cannot.
        let Some(acting) = self.0.acting.as_ref().filter(|_| verb.is_none() || name == "act")
        else {
            return Ok(call.verb(verb.ok_or_else(unknown)?, arguments).await);
        };
        let (request, reads) = if verb.is_none() {
            acting.catalogue.request(name, arguments).ok_or_else(unknown)?
        } else {
            let request = match serde_json::from_value::<Act>(arguments.into()) {
                Ok(act) => Request::from(act),
                Err(error) => return Ok(failed(format!("bad arguments for act: {error}"))),
            };
            let reads = only_reads(&request.action);
            (request, reads)
        };
        Ok(match acting.act(request, reads, &call).await {
            Ok(done) if verb.is_some() => cited(plain(done.output), done.evidence),
            Ok(done) => served(done),
            Err(Stopped::Error(error)) => failed(error.to_string()),
            Err(Stopped::Asking(question)) => question.into(),
            Err(Stopped::Waiting(id)) => failed(format!(
                "not done yet: {}. Make the same call again to go on waiting.",
                waiting_for(&id)
            )),
        })
    }
}

impl Call<'_> {
    async fn verb(&self, verb: &steward_tools::Tool, mut arguments: Params) -> CallToolResponse {
        let reply = async {
            if verb.name().ends_with("wait") {
                // Those who wait for approvals have no client of their own to ask through.
                if verb.name() == "wait"
                    && let Prompted::Asking(question) = self.prompt(None).await
                {
                    return question.into();
                }
                let most = self.gateway.patience.as_secs().min(u32::MAX.into());
                let asked = arguments.get("seconds").and_then(Value::as_u64);
                arguments.insert("seconds".into(), json!(asked.unwrap_or(most)));
            }
            match verb.call(arguments.into()).await {
                Ok(reply) => plain(reply).into(),
                Err(error) => failed(error.to_string()),
            }
        };
        let reply = self.context.ct.run_until_cancelled(reply).await;
        reply.unwrap_or_else(|| failed("the client gave the call up".into()))
    }
}

fn plain(reply: Value) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(match reply {
        Value::String(text) => text,
        reply => reply.to_string(),
    })])
}

/// A server's result, from its runner or from the record.
fn served(Done { evidence, mut output, .. }: Done) -> CallToolResponse {
    let mut take = |key| output.get_mut(key).map(Value::take);
    let content = take("content").and_then(|it| serde_json::from_value(it).ok());
    let lost = || plain("This was done earlier; its output was not kept.".into());
    let mut result = content.map_or_else(lost, CallToolResult::success);
    result.structured_content = take("structuredContent");
    cited(result, evidence)
}

fn cited(mut result: CallToolResult, evidence: String) -> CallToolResponse {
    result.content.push(ContentBlock::text(format!("evidence: {evidence}")));
    result.meta.get_or_insert_with(MetaObject::new).insert(EVIDENCE.into(), evidence.into());
    result.into()
}

fn failed(why: String) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(why)]).into()
}
