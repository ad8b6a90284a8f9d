use futures_util::StreamExt;
use rig_agent::agent::{DispatchAction, DispatchEvent};
use rig_agent::completion::Usage;
use rig_agent::test_utils::{MockCompletionModel, MockStreamEvent, MockTurn};
use rig_agent::{AgentBuilder, AgentHook, HookContext};
use serde_json::{Value, json};
use steward_core::artifacts::{ResourceCard, Rule};
use steward_core::{Matter, NoteKind};
use steward_rig::{Guard, Mapping};

use crate::support::*;

fn saved(name: &str) -> Value {
    json!(["save", {"name": name, "mode": "append"}])
}

#[tokio::test]
async fn a_denial_goes_back_to_the_model_and_on_record() {
    let ((host, guard), ran) = (guarded(notes_only()).await, Ran::default());
    let model =
        calling([("save", named("notes/a")), ("save", named("notes2")), ("unmapped", json!({}))]);
    guard.run(ran.agent(&model).build().prompt("Go.")).await.unwrap();

    assert_eq!(ran.calls(), json!([saved("notes/a")]));
    let seen = seen_by(&model);
    assert!(seen.contains("denied: ") && seen.contains("outside the resource_scope"), "{seen}");
    assert!(seen.contains("the tool unmapped is not mapped"), "{seen}");
    let notes = work(&host).await.notes;
    assert_eq!(notes.iter().filter(|it| it.kind == NoteKind::Denial).count(), 2);
    assert_eq!(guard.evidence().len(), 1);
}

#[tokio::test]
async fn a_confirm_waits_for_the_principal_each_time() {
    let ((host, guard), ran) = (guarded(grant()).await, Ran::default());
    let model = calling([("buy", named("atlas")), ("buy", named("atlas"))]);
    let (agent, principal) = (ran.agent(&model).build(), host.principal());
    let decide = async {
        let mut interruptions = principal.interruptions();
        let first = interruptions.next().await.unwrap();
        assert_eq!(ran.calls(), json!([]));
        principal.approve(&first.id).await.unwrap();
        principal.reject(interruptions.next().await.unwrap().id, "one is enough").await.unwrap();
    };
    tokio::join!(guard.run(agent.prompt("Go.")), decide).0.unwrap();
    assert_eq!(ran.calls(), json!([["buy", named("atlas")]]));
    assert!(seen_by(&model).contains("one is enough"));
}

struct Rename(&'static str);

impl AgentHook for Rename {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        DispatchAction::rewrite_tool_args(event.kind, named(self.0))
    }
}

#[tokio::test]
async fn what_another_hook_makes_of_a_call_is_what_is_judged() {
    let ((_host, guard), ran) = (guarded(notes_only()).await, Ran::default());
    let agent = || ran.agent(&calling([("save", named("notes/a"))]));
    guard.run(agent().add_hook(Rename("vault")).build().prompt("Go.")).await.unwrap();
    guard.run(agent().build().prompt("Go.").add_hook(Rename("vault"))).await.unwrap();
    assert_eq!(ran.calls(), json!([]));
    guard.run(agent().build().prompt("Go.").add_hook(Rename("notes/b"))).await.unwrap();
    assert_eq!(ran.calls(), json!([saved("notes/b")]));
}

#[tokio::test]
async fn a_sub_agent_runs_under_the_same_grant_or_not_at_all() {
    let grant = grant().rule(Rule::forbid(["write"]).on(["vault"]));
    let ((_host, guard), ran) = (guarded(grant).await, Ran::default());
    let inner = calling([("save", named("vault")), ("save", named("notes"))]);
    let helper = ran.agent(&inner).name("helper").build();
    let ask = async |guard: Guard| {
        let outer = calling([("helper", json!({"prompt": "Help."}))]);
        let agent = ran.agent(&outer).dynamic_tool(helper.clone().into_tool().unwrap()).build();
        guard.run(agent.prompt("Go.")).await.unwrap();
        seen_by(&outer)
    };

    // The mapping allows the tool, but nothing would judge the calls that it makes.
    assert!(ask(guard.clone()).await.contains("helper is a sub-agent that is not guarded"));
    assert_eq!(inner.request_count(), 0);

    let seen = ask(guard.sub_agent(helper.clone())).await;
    assert!(seen.contains("Done.") && !seen.contains("\"is_error\":true"), "{seen}");
    assert_eq!(ran.calls(), json!([saved("notes")]));
}

#[tokio::test]
async fn a_tool_gets_the_url_that_was_judged() {
    let ((_host, guard), ran) =
        (guarded(grant().scope(["shop/docs.example"])).await, Ran::default());
    let fetch = |url| ("fetch", json!({"url": url}));
    let model = calling([
        fetch("https://DOCS.example\\@other.example/"),
        fetch("https://docs.example@other.example"),
    ]);
    guard.run(ran.agent(&model).build().prompt("Go.")).await.unwrap();
    assert_eq!(ran.calls(), json!([fetch("https://docs.example/@other.example/")]));
}

#[tokio::test]
async fn an_error_from_a_tool_that_changes_things_leaves_its_outcome_unknown() {
    let ((host, guard), ran) = (guarded(grant()).await, Ran::default());
    let model = calling([("crash", named("a"))]);
    guard.run(ran.agent(&model).build().prompt("Go.")).await.unwrap();
    assert!(seen_by(&model).contains("outcome unknown: the line went dead"));
    let pending = host.reader().pending().await.unwrap();
    assert!(matches!(pending[0].matter, Matter::UnknownOutcome { .. }));
}

#[tokio::test]
async fn a_stream_is_guarded_and_charged_too() {
    let ((host, guard), ran) = (guarded(notes_only()).await, Ran::default());
    let end = || MockStreamEvent::final_response_with_total_tokens(7);
    let save = |id, name| MockStreamEvent::tool_call(id, "save", named(name));
    let model = MockCompletionModel::from_stream_turns([
        vec![save("1", "vault"), save("2", "notes/a"), end()],
        vec![MockStreamEvent::text("Done."), end()],
    ]);
    let items: Vec<_> = guard.stream(ran.agent(&model).build().prompt("Go.")).collect().await;
    assert!(items.iter().all(Result::is_ok));
    assert_eq!(ran.calls(), json!([saved("notes/a")]));
    assert_eq!(work(&host).await.spent["tokens"], 14);
}

#[tokio::test]
async fn the_model_is_not_called_again_once_its_tokens_are_spent() {
    let mut grant = grant();
    grant.budget.insert("tokens".into(), 100);
    let ((host, guard), ran) = (guarded(grant).await, Ran::default());
    let costly = |turn: MockTurn| turn.with_usage(Usage::new().input_tokens(50).output_tokens(10));
    let calls = turns(["a", "b", "c"].map(|name| ("save", named(name))));
    let model = MockCompletionModel::from_turns(calls.map(costly));

    let error = guard.run(ran.agent(&model).build().prompt("Go.")).await.unwrap_err();
    assert!(error.to_string().contains("overrun its tokens: 120 of 100"), "{error}");
    assert_eq!((model.request_count(), ran.calls()), (2, json!([saved("a")])));
    assert_eq!(work(&host).await.spent["tokens"], 120);
}

#[tokio::test]
async fn a_listing_reaches_the_model_without_denied_entries() {
    let folder = tempfile::tempdir().unwrap();
    ["a.md", "key.pem"].iter().for_each(|it| std::fs::write(folder.path().join(it), "").unwrap());
    let card =
        ResourceCard { path: Some(".".into()), ..ResourceCard::new("shop", "shop").unwrap() };
    let directory = steward_local::Local::new(folder.path()).directory(&card).unwrap();
    let mapping = "tools: {ls: {actions: list, arguments: {path: path}, listing: {lines: '(.+)'}}}";
    let mapped = Mapping::read(mapping).unwrap().on_directory("shop", directory).unwrap();
    let host = host(grant().allow(["list"]).rule(Rule::forbid(["*"]).on(["*.pem"]))).await;

    let model = calling([("ls", json!({"path": "."}))]);
    let agent =
        AgentBuilder::new(model.clone()).dynamic_tool(tool("ls", |_| Ok("a.md\nkey.pem".into())));
    let guard = Guard::new(&host.begin("work").await.unwrap(), mapped);
    guard.run(agent.build().prompt("Go.").max_turns(2)).await.unwrap();
    assert!(seen_by(&model).contains("a.md") && !seen_by(&model).contains("key.pem"));
}
