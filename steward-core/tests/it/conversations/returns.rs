//! An answer returns where it was asked, once.

use std::sync::Mutex;

use futures::future::{join_all, pending, select};
use steward_core::conversation::{Channel, Return};
use steward_core::{Bundle, MemoryStore, async_trait};

use super::*;
use crate::support::{block_on, settle};

/// A transcript that can hang before or after a line arrives, and may be open to checks.
#[derive(Default)]
struct Transcript {
    lines: Mutex<Vec<Id>>,
    hangs_at: Mutex<Option<usize>>,
    checkable: bool,
}

impl Transcript {
    fn count(&self) -> usize {
        self.lines.lock().unwrap().len()
    }

    async fn pause(&self) {
        settle().await;
        let count = self.count();
        if self.hangs_at.lock().unwrap().take_if(|at| *at == count).is_some() {
            pending::<()>().await;
        }
    }
}

#[async_trait]
impl Channel for Transcript {
    async fn send(&self, answer: &Ticket) -> Fate {
        self.pause().await;
        self.lines.lock().unwrap().push(answer.request_id.clone());
        self.pause().await;
        Fate::Sent
    }

    async fn check(&self, answer: &Ticket) -> Fate {
        match self.lines.lock().unwrap().contains(&answer.request_id) {
            _ if !self.checkable => Fate::Unknown,
            true => Fate::Sent,
            false => Fate::NotSent,
        }
    }
}

#[test]
fn the_same_conclusion_again_is_a_no_op_and_another_is_a_conflict() {
    block_on(async {
        let (world, chat) = team().await;
        let (request, bob) = (answered(&world, &chat).await, inbox(&world, "bob"));
        for round in 0..3 {
            let before = revision(&world).await;
            bob.report(&request, "Done in metres.").await.unwrap();
            assert_eq!(code(bob.report(&request, "Done in feet.").await), Code::Conflict);
            assert_eq!(revision(&world).await, before);
            match round {
                0 => assert_eq!(chat.deliver(&arrives).await.unwrap().len(), 1),
                _ => chat.accept(&request).await.unwrap(),
            }
        }
        assert_eq!(chat.deliver(&arrives).await.unwrap(), []);
    });
}

#[test]
fn a_conclusion_returns_to_the_conversation_that_asked_and_no_other() {
    block_on(async {
        let (world, chat) = team().await;
        let all = world.principal.converse("all", Scope::Portfolio).await.unwrap();
        let request = answered(&world, &chat).await;
        assert_eq!(all.deliver(&arrives).await.unwrap(), []);
        assert_eq!(chat.deliver(&arrives).await.unwrap()[0].request_id, request);
        assert_eq!(code(all.accept(&request).await), Code::NotFound);
    });
}

#[test]
fn racing_deliverers_send_each_answer_once() {
    block_on(async {
        let (world, chat) = team().await;
        let mut requests = Vec::new();
        let mut deliverers = Vec::new();
        for _ in 0..5 {
            requests.push(answered(&world, &chat).await);
            deliverers.push(world.beside().await.principal.conversation("chat").await.unwrap());
        }
        let transcript = Transcript { checkable: true, ..Transcript::default() };
        for moved in join_all(deliverers.iter().map(|it| it.deliver(&transcript))).await {
            moved.unwrap();
        }
        let mut lines = transcript.lines.into_inner().unwrap();
        lines.sort();
        requests.sort();
        assert_eq!(lines, requests);
        revision(&world).await;
    });
}

#[test]
fn a_send_cut_off_by_a_crash_is_checked_or_marked_unverified_and_never_repeated_blindly() {
    for (arrived, checkable, lines, end) in [
        (0, true, 1, Return::Sent),
        (1, true, 1, Return::Sent),
        (0, false, 0, Return::Unverified),
        (1, false, 1, Return::Unverified),
    ] {
        block_on(async {
            let (world, chat) = team().await;
            let request = answered(&world, &chat).await;
            let transcript =
                Transcript { hangs_at: Some(arrived).into(), checkable, ..Transcript::default() };
            let later = async {
                for _ in 0..4 {
                    settle().await;
                }
            };
            drop(select(Box::pin(chat.deliver(&transcript)), Box::pin(later)).await);
            assert_eq!(transcript.count(), arrived);

            let world = world.restarted().await;
            let chat = world.principal.conversation("chat").await.unwrap();
            assert_eq!(chat.deliver(&transcript).await.unwrap()[0].returned, Some(end));
            assert_eq!(chat.deliver(&transcript).await.unwrap(), []);
            assert_eq!(transcript.count(), lines);
            let exceptions = world.steward.portfolio().await.unwrap().goals.remove(0).exceptions;
            let flagged = exceptions.contains(&format!("{request}: its return is unverified"));
            assert_eq!(flagged, !checkable);
        });
    }
}

#[test]
fn a_send_that_surely_failed_is_tried_again() {
    block_on(async {
        let (world, chat) = team().await;
        answered(&world, &chat).await;
        assert_eq!(chat.deliver(&|_: &Ticket| Fate::NotSent).await.unwrap(), []);
        assert_eq!(chat.deliver(&arrives).await.unwrap().len(), 1);
    });
}

#[test]
fn a_closed_conversation_holds_its_returns_and_cancels_no_work() {
    block_on(async {
        let (world, chat) = team().await;
        let (attempt, request) =
            (world.host.begin("b").await.unwrap(), send(&chat, to("bob")).await);
        chat.close().await.unwrap();
        answer(&attempt.inbox(), &request).await;
        let same = world.principal.converse("chat", Scope::Goal("goal".parse().unwrap())).await;
        assert_eq!(same.unwrap().deliver(&arrives).await.unwrap(), []);
        assert_eq!(code(chat.say("Hello?").await.map(drop)), Code::NotReady);

        chat.reopen().await.unwrap();
        assert_eq!(chat.deliver(&arrives).await.unwrap().len(), 1);
    });
}

#[test]
fn an_imported_copy_sends_nothing_before_its_takeover() {
    block_on(async {
        let (world, chat) = team().await;
        answered(&world, &chat).await;
        let (mut bundle, store) = (Vec::new(), MemoryStore::new());
        steward_core::export(&world.store, &mut bundle).await.unwrap();
        Bundle::read(&bundle[..], None).unwrap().import(&store).await.unwrap();
        let copy = World::on(store, world.ledger.clone(), |it| it).await;
        let chat = copy.principal.conversation("chat").await.unwrap();
        assert_eq!(code(chat.deliver(&arrives).await), Code::NeedsTakeover);
        copy.principal.take_over(None).await.unwrap();
        assert_eq!(chat.deliver(&arrives).await.unwrap().len(), 1);
    });
}
