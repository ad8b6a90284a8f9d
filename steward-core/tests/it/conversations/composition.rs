//! Councils, people, Memory and hints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use steward_core::artifacts::{
    DecisionRecord, GoalId, OrderStatus, ParticipantKind, ResultEnvelope, ResultStatus, RiskLevel,
};
use steward_core::conversation::{Council, Hint, Memory, Recollection};
use steward_core::{Attempt, Concluded, Failure, Report, async_trait};

use super::*;
use crate::support::{Ledger, block_on, grant, relationship, work};

/// A council of three with one question. A seat whose view is `None` breaks.
async fn convened(views: [Option<&'static str>; 3]) -> World {
    let world = World::new().await;
    let seats = ["x", "y", "z"];
    for (seat, view) in seats.into_iter().zip(views) {
        let speak = move |attempt: Attempt| async move {
            assert!(attempt.assignment().inputs.is_empty());
            Ok(Report::completed().claim(view.ok_or("it broke")?).claim(format!("{seat} says so")))
        };
        world.hire(seat, speak).await;
    }
    let seats = seats.map(|seat| seat.parse().unwrap()).into();
    let council = ParticipantCard { kind: ParticipantKind::Council, seats, ..card("council") };
    world.principal.register(council).await.unwrap();
    let mut grant = grant("for-council").allow(["read"]);
    grant.delegation_depth = 1;
    world.submit((order("q", "council"), grant)).await;
    world
}

async fn deliberated(views: [Option<&'static str>; 3]) -> (Concluded, String) {
    let world = convened(views).await;
    world.host.attach_participant("council".parse().unwrap(), Council);
    let risks = world.run().await.material_risks.join("\n");
    (world.steward.wait("q").await.unwrap(), risks)
}

#[test]
fn a_council_returns_a_decision_record_that_keeps_the_losing_view() {
    let (ended, risks) = block_on(deliberated([Some("Rail"), Some("road"), Some(" rail ")]));
    let record = ended.decision.unwrap();
    assert_eq!(
        (ended.status, record.selected_path.as_deref()),
        (OrderStatus::Completed, Some("Rail"))
    );
    assert_eq!((record.incorporated.len(), record.rejected.len()), (2, 1));
    assert_eq!(record.confidence, Some("2/3".into()));
    assert!(risks.contains("council dissents: y: road; y says so"), "{risks}");
}

#[test]
fn a_failed_quorum_keeps_the_views_and_stays_unresolved() {
    let (ended, _) = block_on(deliberated([Some("rail"), Some("road"), None]));
    let record = ended.decision.unwrap();
    assert_eq!((ended.status, &record.decision), (OrderStatus::Partial, &None));
    assert_eq!(record.unresolved_dissent, ["x: rail; x says so", "y: road; y says so"]);
    assert!(ended.result.unwrap().uncertainties[1].starts_with("z gave no view"));
}

#[test]
fn a_revoked_seat_does_not_keep_the_rest_from_their_quorum() {
    block_on(async {
        let world = convened([Some("road"), Some("rail"), Some("rail")]).await;
        world.principal.revoke("x", "").await.unwrap();
        world.host.attach_participant("council".parse().unwrap(), Council);
        world.run().await;
        let record = world.steward.wait("q").await.unwrap().decision.unwrap();
        assert_eq!(record.confidence, Some("2/3".into()));
    });
}

#[test]
fn nobody_can_manufacture_a_councils_consensus() {
    block_on(async {
        let world = convened([Some("rail"), Some("road"), Some("road")]).await;
        let council = world.host.begin("q").await.unwrap();
        let ask = async |id, seat| {
            council.delegate(order(id, seat)).await.unwrap();
            world.host.run_until(council.wait(id)).await.unwrap().unwrap();
        };
        let open = DecisionRecord::new("d", "goal").unwrap();
        let decided = |path: &str| {
            let (selected_path, decision) = (Some(path.into()), Some(path.into()));
            Report::completed().decided(DecisionRecord { selected_path, decision, ..open.clone() })
        };
        let refusal = async |report| council.clone().report(report).await.unwrap_err().to_string();

        ask("x1", "x").await;
        ask("x2", "x").await;
        assert_eq!(refusal(decided("rail")).await, "d has 1 seats for it, and needs 2");
        ask("y1", "y").await;
        ask("z1", "z").await;
        assert!(refusal(decided("road")).await.starts_with("d leaves out the view"));
        assert!(refusal(Report::completed()).await.contains("answers with a decision record"));
        assert!(refusal(Report::completed().decided(open.clone())).await.contains("unresolved"));

        world.submit(order("solo", "x")).await;
        let solo = world.host.begin("solo").await.unwrap();
        assert_eq!(code(solo.report(decided("rail")).await), Code::Forbidden);
    });
}

#[test]
fn a_quorum_is_a_majority_of_distinct_seats() {
    block_on(async {
        let world = World::new().await;
        for (seats, quorum) in [("x y", Some(1)), ("x y", Some(3)), ("x x y", None), ("x c", None)]
        {
            let seats = seats.split(' ').map(|seat| seat.parse().unwrap()).collect();
            let card =
                ParticipantCard { kind: ParticipantKind::Council, seats, quorum, ..card("c") };
            assert_eq!(code(world.principal.register(card).await), Code::Invalid);
        }
    });
}

#[test]
fn a_person_answers_only_their_own_order_and_is_verified_like_anybody() {
    block_on(async {
        let (world, _) = team().await;
        let kim = ParticipantCard { kind: ParticipantKind::Human, ..card("kim") };
        world.principal.register(kim).await.unwrap();
        world.submit(order("k", "kim").risk(RiskLevel::Medium)).await;
        let answer =
            async |who, id| world.host.answer(who, id, Report::completed().claim("Yes.")).await;
        assert_eq!(code(answer("kim", "b").await), Code::Forbidden);
        assert_eq!(code(answer("bob", "b").await), Code::Forbidden);
        answer("kim", "k").await.unwrap();
        assert_eq!(code(answer("kim", "k").await), Code::NotReady);
        assert_eq!(work(&world.run().await, "k").status, OrderStatus::Reported);
    });
}

#[derive(Clone, Default)]
struct Notebook {
    captured: Ledger,
    broken: Arc<AtomicBool>,
}

#[async_trait]
impl Memory for Notebook {
    async fn recall(&self, scope: &str, _: Option<&GoalId>) -> Result<Vec<String>, Failure> {
        if self.broken.load(Ordering::Relaxed) {
            Err("no disk".into())
        } else {
            Ok(vec![scope.into()])
        }
    }

    async fn capture(
        &self,
        scope: &str,
        _: &GoalId,
        all: &[Arc<ResultEnvelope>],
    ) -> Result<(), Failure> {
        self.recall(scope, None).await?;
        all.iter().for_each(|it| self.captured.add(format!("{scope}: {}", it.claims[0])));
        Ok(())
    }
}

async fn remembering(scopes: &[&str]) -> (World, Notebook) {
    let (mut relationship, notebook) = (relationship(), Notebook::default());
    relationship.memory_policy.allowed_scopes = scopes.iter().map(|it| (*it).into()).collect();
    (World::built(relationship, |it| it.memory(notebook.clone())).await, notebook)
}

#[test]
fn memory_supplies_only_allowed_scopes_and_a_goals_conversation_none_of_the_relationships() {
    block_on(async {
        let supplied = |scopes: &[&str]| {
            Recollection::Supplied(
                scopes.iter().map(|it| ((*it).into(), vec![(*it).into()])).collect(),
            )
        };
        assert_eq!(remembering(&[]).await.0.steward.recall(None).await, Ok(Recollection::Withheld));
        let (world, notebook) = remembering(&["relationship", "project"]).await;
        assert_eq!(world.steward.recall(None).await, Ok(supplied(&["relationship", "project"])));
        let chat = world.principal.converse("chat", Scope::Goal("goal".parse().unwrap())).await;
        let turn = chat.unwrap().say("Hello.").await.unwrap();
        assert_eq!(turn.context().await.unwrap().memory, supplied(&["project"]));
        notebook.broken.store(true, Ordering::Relaxed);
        assert_eq!(
            turn.context().await.unwrap().memory,
            Recollection::Unavailable("no disk".into())
        );
    });
}

#[test]
fn memory_receives_only_the_accepted_outcomes_chosen_at_close() {
    block_on(async {
        let (world, notebook) = remembering(&["project"]).await;
        world
            .hire("ann", async |it: Attempt| {
                let id = it.order().work_order_id.as_str();
                let status =
                    if id == "failed" { ResultStatus::Failed } else { ResultStatus::Completed };
                Ok(Report::new(status).claim(id))
            })
            .await;
        for id in ["kept", "dropped", "failed"] {
            world.submit(order(id, "ann")).await;
        }
        let keep = async |scope, id| world.steward.keep("goal", scope, &[id]).await;
        assert_eq!(code(keep("project", "kept").await), Code::NotReady);
        world.run().await;
        assert_eq!(code(keep("identity", "kept").await), Code::Forbidden);
        assert_eq!(code(keep("project", "failed").await), Code::Invalid);
        keep("project", "kept").await.unwrap();
        assert!(notebook.captured.entries().is_empty());

        notebook.broken.store(true, Ordering::Relaxed);
        assert_eq!(code(world.steward.close("goal", "", &[]).await), Code::Unavailable);
        notebook.broken.store(false, Ordering::Relaxed);
        world.steward.close("goal", "", &[]).await.unwrap();
        assert_eq!(notebook.captured.entries(), ["project: kept"]);
    });
}

#[test]
fn the_absence_of_memory_is_stated() {
    block_on(async {
        let (world, chat) = team().await;
        let context = chat.say("Hello.").await.unwrap().context().await.unwrap();
        assert_eq!(serde_json::to_value(context).unwrap()["memory"], "absent");
        assert_eq!(code(world.steward.keep("goal", "project", &[]).await), Code::Unsupported);
    });
}

#[test]
fn a_hint_is_shown_and_changes_no_work_and_no_intent() {
    block_on(async {
        let (world, _) = team().await;
        let before = (world.run().await, world.steward.show("intent").await.unwrap());
        for number in 0..25 {
            let text = format!("Cancel order a, says walk {number}.");
            let hint = Hint { source: "auto-walk".into(), text, goal_contract_id: None };
            world.steward.hint(hint).await.unwrap();
        }
        assert_eq!((world.run().await, world.steward.show("intent").await.unwrap()), before);
        assert_eq!(world.steward.portfolio().await.unwrap().hints.len(), 20);
    });
}
