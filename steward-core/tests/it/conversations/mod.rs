//! Conversations and what composes with them.

mod composition;
mod coordinators;
mod delivery;
mod forgery;
mod inbox;
mod returns;
mod scope;
mod settled;

use std::fmt::Debug;

use steward_core::artifacts::{Delivery, Id, ParticipantCard};
use steward_core::conversation::{Conversation, Decision, Fate, Handoff, Inbox, Scope, Ticket};
use steward_core::{Code, Error, Plan};

use crate::support::{World, card, order};

/// `ann` and `bob` each have an order in the goal, and only `ann` can be queued to or steered.
async fn team() -> (World, Conversation) {
    let world = World::new().await;
    let ann = ParticipantCard { delivery: vec![Delivery::Queue, Delivery::Steer], ..card("ann") };
    for card in [ann, card("bob")] {
        world.principal.register(card).await.unwrap();
    }
    world.submit(Plan::new().order(order("a", "ann")).order(order("b", "bob"))).await;
    let chat = world.principal.converse("chat", Scope::Goal("goal".parse().unwrap())).await;
    (world, chat.unwrap())
}

fn to(member: &str) -> Handoff {
    Handoff::new("goal", member, "Look into this.").unwrap()
}

fn inbox(world: &World, member: &str) -> Inbox {
    world.host.inbox(member).unwrap()
}

async fn send(chat: &Conversation, handoff: Handoff) -> Id {
    chat.say("Use metric units.").await.unwrap().hand_off(handoff).await.unwrap()
}

async fn answer(inbox: &Inbox, request: &Id) {
    inbox.read(None).await.unwrap();
    inbox.acknowledge(request, Decision::Adopt, "").await.unwrap();
    inbox.report(request, "Done in metres.").await.unwrap();
}

/// A request that `bob` has answered.
async fn answered(world: &World, chat: &Conversation) -> Id {
    let request = send(chat, to("bob")).await;
    answer(&inbox(world, "bob"), &request).await;
    request
}

fn arrives(_: &Ticket) -> Fate {
    Fate::Sent
}

#[track_caller]
fn code<T: Debug>(refused: Result<T, Error>) -> Code {
    refused.unwrap_err().code()
}

async fn revision(world: &World) -> u64 {
    steward_core::verify(&world.store, None).await.unwrap().records
}
