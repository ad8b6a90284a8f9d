//! Accountability without rank, and the axes that stay apart.

use steward_core::artifacts::{Health, OrderStatus};
use steward_core::conversation::Exact;
use steward_core::{ActError, Attempt, Failure, NoteKind, Participant, Report, async_trait};

use super::*;
use crate::support::{block_on, folder, goal, settle, work, write};

/// `lead` coordinates `repo/lead`, and `bob` is its peer in `repo/bob`.
async fn led() -> (World, Attempt) {
    let world = World::new().await;
    for id in ["lead", "ann", "bob"] {
        world.principal.register(card(id)).await.unwrap();
    }
    let mut grant = folder("for-lead", "lead");
    grant.delegation_depth = 2;
    world.submit((order("l", "lead"), grant)).await;
    world.submit((order("b", "bob"), folder("for-bob", "bob"))).await;
    let lead = world.host.begin("l").await.unwrap();
    (world, lead)
}

#[test]
fn a_coordinator_gains_no_rank() {
    block_on(async {
        let (world, lead) = led().await;
        let bob = world.host.begin("b").await.unwrap();
        assert!(matches!(lead.act(write("bob/x")).await, Err(ActError::Denied(_))));
        assert_eq!(code(lead.cancel("b", "").await), Code::Forbidden);
        assert_eq!(code(lead.delegate(order("b", "lead")).await), Code::IdTaken);
        assert_eq!(
            code(lead.delegate(order("x", "bob").under("for-bob").unwrap()).await),
            Code::Forbidden
        );
        assert_eq!(code(lead.delegate(goal("goal")).await), Code::Forbidden);
        let mut stewards = folder("wide", "bob");
        stewards.derived_from = Some("rel".parse().unwrap());
        assert!(lead.delegate((order("y", "ann"), stewards)).await.is_err());
        bob.act(write("bob/x")).await.unwrap();
    });
}

#[test]
fn stopping_a_coordinator_fences_its_executors_while_its_peers_go_on() {
    block_on(async {
        let (world, lead) = led().await;
        lead.delegate(order("a", "ann")).await.unwrap();
        let (ann, bob) =
            (world.host.begin("a").await.unwrap(), world.host.begin("b").await.unwrap());
        world.principal.revoke("l", "").await.unwrap();
        for stopped in [lead, ann] {
            assert!(stopped.act(write("lead/x")).await.is_err());
            assert_eq!(code(stopped.inbox().read(None).await), Code::StaleAttempt);
        }
        bob.act(write("bob/x")).await.unwrap();
        assert_eq!(world.ledger.entries(), ["write repo/bob/x"]);
    });
}

#[test]
fn an_artifact_is_adopted_only_in_the_version_that_an_accepted_result_wrote() {
    block_on(async {
        let (world, lead) = led().await;
        lead.delegate(order("a", "ann")).await.unwrap();
        let (ann, large) = (world.host.begin("a").await.unwrap(), "line\n".repeat(50_000));
        let mut report = Report::completed().artifact("repo/lead/unwritten");
        for (path, content) in [("lead/x", "draft"), ("lead/x", "final"), ("lead/y", &large)] {
            let done = ann.act(write(path).param("content", content)).await.unwrap();
            report = report.evidence(done.evidence);
        }
        let (x, y) = (Exact::of("repo/lead/x", "final"), Exact::of("repo/lead/y", &large));
        assert_eq!(code(lead.adopt("a", x.clone()).await), Code::NotReady);
        ann.report(report.artifact(&x.artifact).artifact(&y.artifact)).await.unwrap();

        assert_eq!(lead.offered("a").await.unwrap(), [x.clone(), y]);
        assert_eq!(code(lead.adopt("a", Exact::of("repo/lead/x", "draft")).await), Code::Conflict);
        assert_eq!(
            code(lead.adopt("a", Exact::of("repo/lead/unwritten", "")).await),
            Code::NotFound
        );
        assert_eq!(
            code(world.host.begin("b").await.unwrap().adopt("a", x.clone()).await),
            Code::Forbidden
        );
        lead.adopt("a", x.clone()).await.unwrap();
        lead.adopt("a", x.clone()).await.unwrap();
        let digest = world.run().await;
        let [note] = &work(&digest, "l").notes[..] else { panic!("{digest}") };
        assert!(note.kind == NoteKind::Adoption && note.text.ends_with(&x.digest));
    });
}

#[test]
fn the_portfolio_shows_outcomes_exceptions_and_coordinators_and_no_message() {
    block_on(async {
        let (world, lead) = led().await;
        let chat = world.principal.converse("chat", Scope::Portfolio).await.unwrap();
        answered(&world, &chat).await;
        lead.delegate(Plan::new().order(order("a", "ann")).order(order("z", "ann"))).await.unwrap();
        lead.cancel("z", "not needed").await.unwrap();
        for (id, claim) in [("a", "a detail"), ("b", "the outcome")] {
            let report = Report::completed().claim(claim);
            world.host.begin(id).await.unwrap().report(report).await.unwrap();
        }
        let portfolio = world.steward.portfolio().await.unwrap();
        let outline = &portfolio.goals[0];
        assert_eq!(outline.outcomes, ["b (completed, unverified): the outcome"]);
        assert_eq!(outline.exceptions[0], "z is cancelled: cancelled by lead: not needed");
        let [member] = &outline.members[..] else { panic!("{outline:?}") };
        assert_eq!((member.coordinates[0].as_str(), member.health), ("l", Health::Unknown));
        assert!(!serde_json::to_string(&portfolio).unwrap().contains("metr"));
    });
}

struct Unready;

#[async_trait]
impl Participant for Unready {
    async fn work(&self, _: Attempt) -> Result<Report, Failure> {
        Ok(Report::completed())
    }

    async fn probe(&self) -> Health {
        Health::Unavailable
    }
}

#[test]
fn a_profile_grants_nothing_and_readiness_is_probed() {
    block_on(async {
        let (world, lead) = led().await;
        let profile = [("model", "the-largest"), ("role", "steward"), ("allow", "*")];
        let profile = profile.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let grand = ParticipantCard { profile, ..card("lead") };
        world.principal.register(grand.clone()).await.unwrap();
        assert!(matches!(lead.act(write("bob/x")).await, Err(ActError::Denied(_))));

        let bob = ParticipantCard { participant_id: "bob".parse().unwrap(), ..grand };
        world.host.add_participant(bob, Unready).await.unwrap();
        assert_eq!(work(&world.run().await, "b").status, OrderStatus::Failed);
    });
}

#[test]
fn resolving_an_identity_never_creates_one() {
    block_on(async {
        let (world, lead) = led().await;
        world.host.attach_participant("ghost".parse().unwrap(), Unready);
        assert_eq!(code(inbox(&world, "ghost").read(None).await), Code::NotFound);
        assert_eq!(code(lead.delegate(order("g", "ghost")).await), Code::NotFound);
        assert_eq!(code(world.steward.submit(order("g", "ghost")).await), Code::NotFound);
    });
}

#[test]
fn two_drivers_cannot_own_one_binding() {
    block_on(async {
        let (world, _lead) = led().await;
        let bound = |id| ParticipantCard { binding: Some("session-7".into()), ..card(id) };
        world.principal.register(bound("bob")).await.unwrap();
        assert_eq!(code(world.principal.register(bound("ann")).await), Code::IdTaken);

        world.submit((order("b2", "bob"), folder("for-b2", "b2"))).await;
        let (first, other) = (world.host.begin("b").await.unwrap(), world.beside().await);
        let mut second = Box::pin(other.host.begin("b2"));
        let waited = futures::future::select(second.as_mut(), Box::pin(settle())).await;
        assert!(matches!(waited, futures::future::Either::Right(_)));
        first.report(Report::completed()).await.unwrap();
        second.await.unwrap();
    });
}
