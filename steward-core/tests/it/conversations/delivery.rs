//! Inbox, queue and steer.

use futures::FutureExt;
use futures::future::join;
use steward_core::Report;
use steward_core::conversation::{Aim, Stage};

use super::*;
use crate::support::{block_on, clock, in_virtual_time, relationship, work};

fn steer(member: &str, order: &str, attempt: u32) -> Handoff {
    to(member).steering(Aim { work_order_id: order.parse().unwrap(), attempt })
}

#[test]
fn a_queued_request_comes_with_the_next_attempt_and_each_after_it_until_it_is_answered() {
    block_on(async {
        let (world, chat) = team().await;
        let first = world.host.begin("a").await.unwrap();
        let request = send(&chat, to("ann").queued()).await;
        assert_eq!(first.inbox().read(None).await.unwrap(), []);
        assert!(!first.is_cancelled());
        drop(first);

        for answers in [false, true] {
            let next = world.host.begin("a").await.unwrap();
            let [ticket] = &next.assignment().requests[..] else { panic!("it did not come") };
            assert_eq!((&ticket.request_id, ticket.stage), (&request, Stage::Read));
            if answers {
                answer(&next.inbox(), &request).await;
            }
        }
        assert_eq!(world.host.begin("a").await.unwrap().assignment().requests, []);
        revision(&world).await;
    });
}

#[test]
fn a_person_reads_what_is_queued_before_answering() {
    block_on(async {
        let (world, chat) = team().await;
        let kind = steward_core::artifacts::ParticipantKind::Human;
        let ann = ParticipantCard { kind, delivery: vec![Delivery::Queue], ..card("ann") };
        world.principal.register(ann).await.unwrap();
        send(&chat, to("ann").queued()).await;
        assert_eq!(code(world.host.answer("ann", "a", Report::completed()).await), Code::NotReady);
        assert_eq!(inbox(&world, "ann").read(None).await.unwrap().len(), 1);
        world.host.answer("ann", "a", Report::completed()).await.unwrap();
    });
}

#[test]
fn a_steer_reaches_the_attempt_that_it_is_aimed_at_and_no_other_reader() {
    block_on(async {
        let (world, chat) = team().await;
        let attempt = world.host.begin("a").await.unwrap();
        send(&chat, to("ann")).await;
        let own = attempt.inbox();
        let mut steered = Box::pin(own.steered());
        assert!((0..50).all(|_| steered.as_mut().now_or_never().is_none()));

        let (woken, request) = join(steered, send(&chat, steer("ann", "a", 1))).await;
        woken.unwrap();
        assert_eq!(inbox(&world, "ann").read(None).await.unwrap().len(), 1);
        assert_eq!(own.read(None).await.unwrap()[1].request_id, request);
        assert!(!attempt.is_cancelled());
    });
}

#[test]
fn an_unsupported_or_late_steer_fails_and_becomes_neither_a_queued_request_nor_a_restart() {
    block_on(async {
        let (world, chat) = team().await;
        let bob = world.host.begin("b").await.unwrap();
        let turn = chat.say("Stop that.").await.unwrap();
        let before = revision(&world).await;
        for (handoff, why) in [
            (steer("bob", "b", 1), Code::Unsupported),
            (to("bob").queued(), Code::Unsupported),
            (steer("ann", "a", 1), Code::Ended),
            (steer("ann", "b", 1), Code::Ended),
            (Handoff { delivery: Delivery::Steer, ..to("ann") }, Code::Invalid),
        ] {
            assert_eq!(code(turn.hand_off(handoff).await), why);
        }
        assert_eq!(revision(&world).await, before);

        bob.report(Report::completed()).await.unwrap();
        drop(world.host.begin("a").await.unwrap());
        let _second = world.host.begin("a").await.unwrap();
        assert_eq!(code(turn.hand_off(steer("ann", "a", 1)).await), Code::Ended);
    });
}

#[test]
fn a_steer_that_its_attempt_never_read_lapses_and_no_later_attempt_gets_it() {
    block_on(async {
        let (world, chat) = team().await;
        let first = world.host.begin("a").await.unwrap();
        let request = send(&chat, steer("ann", "a", 1)).await;
        first.fail("it broke").await.unwrap();

        let second = world.host.begin("a").await.unwrap();
        assert_eq!(second.assignment().requests, []);
        assert_eq!(second.inbox().read(None).await.unwrap(), []);
        let told = chat.deliver(&arrives).await.unwrap();
        assert_eq!((&told[0].request_id, told[0].stage), (&request, Stage::Lapsed));
        revision(&world).await;
    });
}

#[test]
fn an_attempt_that_waits_for_a_request_is_not_taken_for_lost() {
    block_on(async {
        let clock = clock();
        let world = World::built(relationship(), |it| it.clock(clock.clone())).await;
        world
            .hire("ann", |attempt: steward_core::Attempt| async move {
                let ticket = attempt.inbox().next().await?;
                Ok(Report::completed().claim(ticket.request_id.as_str()))
            })
            .await;
        world.submit(order("a", "ann")).await;
        let digest = world.run().await;
        assert_eq!(work(&digest, "a").reason.as_deref(), Some("waits for a message"));

        let other =
            World::on(world.store.clone(), world.ledger.clone(), |it| it.clock(clock.clone()));
        let other = other.await;
        in_virtual_time(&clock, other.run()).await;
        let chat = other.principal.converse("chat", Scope::Portfolio).await.unwrap();
        let request = send(&chat, to("ann")).await;
        let digest = in_virtual_time(&clock, world.run()).await;
        assert_eq!(work(&digest, "a").attempts, 1);
        assert_eq!(work(&digest, "a").results[0].claims, [request.as_str()]);
    });
}

#[test]
fn a_queued_request_lapses_when_its_members_last_order_ends() {
    block_on(async {
        let (world, chat) = team().await;
        world.submit(order("later", "ann")).await;
        let request = send(&chat, to("ann").queued()).await;
        world.steward.cancel("a", "not needed").await.unwrap();
        assert_eq!(chat.deliver(&arrives).await.unwrap(), []);
        world.steward.cancel("later", "not needed").await.unwrap();
        let told = chat.deliver(&arrives).await.unwrap();
        assert_eq!((&told[0].request_id, told[0].stage), (&request, Stage::Lapsed));
        revision(&world).await;
    });
}

#[test]
fn accepting_a_lapse_whose_return_is_unverified_settles_it() {
    block_on(async {
        let (world, chat) = team().await;
        let request = send(&chat, to("ann").queued()).await;
        world.steward.cancel("a", "not needed").await.unwrap();
        chat.deliver(&|_: &Ticket| Fate::Unknown).await.unwrap();
        let flagged = async || {
            let exceptions = world.steward.portfolio().await.unwrap().goals.remove(0).exceptions;
            exceptions.iter().any(|it| it.starts_with(request.as_str()))
        };
        assert!(flagged().await);
        chat.accept(&request).await.unwrap();
        assert!(!flagged().await);
        assert_eq!(world.steward.request(&request).await.unwrap().stage, Stage::Lapsed);
        revision(&world).await;
    });
}
