//! A request's way from delivered to accepted.

use steward_core::conversation::{Return, Stage};
use steward_core::{ActError, Report};

use super::*;
use crate::support::{block_on, folder, write};

#[test]
fn delivered_read_decided_concluded_and_accepted_are_distinct_and_each_needs_the_last() {
    block_on(async {
        let (world, chat) = team().await;
        let (request, bob) = (send(&chat, to("bob")).await, inbox(&world, "bob"));
        let stage = async || world.steward.request(&request).await.unwrap().stage;
        assert_eq!(stage().await, Stage::Delivered);
        assert_eq!(code(bob.acknowledge(&request, Decision::Adopt, "").await), Code::NotReady);

        let read = bob.read(None).await.unwrap();
        assert_eq!(&*read[0].message().unwrap().text, "Use metric units.");
        assert_eq!(stage().await, Stage::Read);
        assert_eq!(code(bob.report(&request, "Done.").await), Code::NotReady);

        bob.acknowledge(&request, Decision::NoChange, "It is metric.").await.unwrap();
        assert_eq!(stage().await, Stage::Decided);
        bob.report(&request, "Done.").await.unwrap();
        assert_eq!(stage().await, Stage::Concluded);
        assert_eq!(bob.read(None).await.unwrap(), []);
        assert_eq!(code(chat.accept(&request).await), Code::NotReady);

        chat.deliver(&arrives).await.unwrap();
        assert_eq!(stage().await, Stage::Concluded);
        assert_eq!(code(bob.accept(&request).await), Code::NotFound);
        chat.accept(&request).await.unwrap();
        assert_eq!(stage().await, Stage::Accepted);
    });
}

#[test]
fn delivery_alone_starts_nothing() {
    block_on(async {
        let (world, chat) = team().await;
        let before = world.run().await;
        send(&chat, to("ann")).await;
        send(&chat, to("ann").queued()).await;
        assert_eq!(world.run().await, before);
    });
}

#[test]
fn a_handoff_goes_only_to_a_current_member() {
    block_on(async {
        let (world, chat) = team().await;
        world.principal.register(card("idle")).await.unwrap();
        world.steward.cancel("b", "").await.unwrap();
        let turn = chat.say("Hello.").await.unwrap();
        for who in ["idle", "bob", "nobody", "steward"] {
            assert_eq!(code(turn.hand_off(to(who)).await), Code::NoRoute, "{who}");
        }
    });
}

#[test]
fn the_same_handoff_in_one_turn_is_one_request_even_after_a_restart() {
    block_on(async {
        let (world, chat) = team().await;
        let first = send(&chat, to("bob")).await;
        let world = world.restarted().await;
        let chat = world.principal.conversation("chat").await.unwrap();
        assert_eq!(chat.turn().await.unwrap().unwrap().hand_off(to("bob")).await.unwrap(), first);
        assert_ne!(send(&chat, to("bob")).await, first);
    });
}

#[test]
fn only_a_deferral_can_be_changed() {
    block_on(async {
        let (world, chat) = team().await;
        let (request, bob) = (send(&chat, to("bob")).await, inbox(&world, "bob"));
        bob.read(None).await.unwrap();
        for decision in [Decision::Defer, Decision::Reject, Decision::Reject] {
            bob.acknowledge(&request, decision, "").await.unwrap();
        }
        assert_eq!(code(bob.acknowledge(&request, Decision::Adopt, "").await), Code::Conflict);
        assert_eq!(code(bob.link(&request, "b").await), Code::NotReady);
    });
}

#[test]
fn a_member_links_only_its_own_work() {
    block_on(async {
        let (world, chat) = team().await;
        let (request, bob) = (send(&chat, to("bob")).await, inbox(&world, "bob"));
        let done = world.host.begin("b").await.unwrap().act(write("x")).await.unwrap();
        bob.read(None).await.unwrap();
        bob.acknowledge(&request, Decision::Adopt, "").await.unwrap();
        for work in ["b", "b", &done.evidence.to_string()] {
            bob.link(&request, work).await.unwrap();
        }
        assert_eq!(code(bob.link(&request, "a").await), Code::NotFound);
        assert_eq!(bob.status(&request).await.unwrap().links.len(), 2);
    });
}

#[test]
fn one_member_cannot_see_or_answer_anothers_request() {
    block_on(async {
        let (world, chat) = team().await;
        let (open, settled) = (send(&chat, to("bob")).await, answered(&world, &chat).await);
        chat.deliver(&arrives).await.unwrap();
        chat.accept(&settled).await.unwrap();
        let attempt = world.host.begin("a").await.unwrap();
        for ann in [inbox(&world, "ann"), attempt.inbox()] {
            assert_eq!(ann.read(None).await.unwrap(), []);
            for id in [open.as_str(), settled.as_str(), "request-1", "request-999"] {
                let refusals = [
                    ann.status(id).await.map(drop),
                    ann.acknowledge(id, Decision::Adopt, "").await,
                    ann.link(id, "a").await,
                    ann.report(id, "Done in metres.").await,
                    ann.accept(id).await,
                    ann.ask(id, to("bob")).await.map(drop),
                ];
                for refusal in refusals {
                    let said = refusal.unwrap_err().to_string();
                    assert_eq!(said, format!("there is no request {id} here"));
                }
            }
        }
    });
}

#[test]
fn asking_a_peer_lends_no_authority_and_the_answer_goes_to_the_asker_alone() {
    block_on(async {
        let (world, chat) = team().await;
        world.principal.register(card("cy")).await.unwrap();
        world.submit((order("c", "cy"), folder("for-cy", "cy"))).await;
        let parent = send(&chat, to("ann")).await;
        let ann = world.host.begin("a").await.unwrap();
        world
            .hire("cy", |attempt: steward_core::Attempt| async move {
                let ticket = attempt.inbox().next().await?;
                assert_eq!(ticket.message(), None);
                assert!(matches!(attempt.act(write("ann")).await, Err(ActError::Denied(_))));
                answer(&attempt.inbox(), &ticket.request_id).await;
                Ok(Report::completed())
            })
            .await;

        ann.inbox().read(None).await.unwrap();
        let child = ann.inbox().ask(&parent, to("cy")).await.unwrap();
        assert_eq!(ann.inbox().ask(&parent, to("cy")).await.unwrap(), child);
        assert_eq!(code(inbox(&world, "cy").status(&parent).await), Code::NotFound);
        // Both orders could write repo/cy, so cy starts only because ann's wait gives that up.
        let ticket = world.host.run_until(ann.inbox().wait(&child)).await.unwrap().unwrap();
        assert_eq!(ticket.conclusion.as_deref(), Some("Done in metres."));
        assert_eq!(chat.deliver(&arrives).await.unwrap(), []);
        ann.inbox().accept(&child).await.unwrap();
        assert_eq!(ann.inbox().wait(&child).await.unwrap().stage, Stage::Accepted);
        revision(&world).await;
    });
}

#[test]
fn a_request_that_nobody_can_answer_any_more_lapses_and_its_asker_is_told() {
    block_on(async {
        let (world, chat) = team().await;
        let (anns, bobs) = (send(&chat, to("ann")).await, send(&chat, to("bob")).await);
        world.principal.revoke("bob", "").await.unwrap();
        assert_eq!(code(inbox(&world, "bob").read(None).await), Code::Revoked);
        world.steward.cancel("a", "").await.unwrap();
        world.steward.close("goal", "", &[]).await.unwrap();

        let told = chat.deliver(&arrives).await.unwrap();
        let told: Vec<_> =
            told.into_iter().map(|it| (it.request_id, it.stage, it.returned)).collect();
        assert_eq!(told, [&anns, &bobs].map(|id| (id.clone(), Stage::Lapsed, Some(Return::Sent))));
        assert_eq!(code(inbox(&world, "ann").report(&anns, "Late.").await), Code::Ended);
        revision(&world).await;
    });
}

#[test]
fn an_inbox_and_a_chain_of_peers_are_bounded() {
    block_on(async {
        let (world, chat) = team().await;
        let mut request = send(&chat, to("ann")).await;
        for (from, peer) in [("ann", "bob"), ("bob", "ann")].repeat(4) {
            inbox(&world, from).read(None).await.unwrap();
            request = inbox(&world, from).ask(&request, to(peer)).await.unwrap();
        }
        inbox(&world, "ann").read(None).await.unwrap();
        assert_eq!(code(inbox(&world, "ann").ask(&request, to("bob")).await), Code::TooLarge);

        for _ in 4..256 {
            send(&chat, to("bob")).await;
        }
        assert_eq!(
            code(chat.say("More.").await.unwrap().hand_off(to("bob")).await),
            Code::TooLarge
        );
    });
}
