//! Conversations, requests to members, and answers that return once through a channel that fails.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use steward_core::artifacts::{Delivery, ParticipantCard};
use steward_core::conversation::{Aim, Channel, Decision, Fate, Handoff, Scope, Ticket};
use steward_core::engine::Actor;
use steward_core::{Error, Host, async_trait};

use super::Facet;
use crate::oracle::{Entry, Ruling, require};
use crate::simulation::generate::{PARTICIPANTS, pick};
use crate::simulation::sim::Sim;
use crate::simulation::world::World;

const CONVERSATIONS: [&str; 2] = ["desk", "phone"];

/// What the records say of one request.
struct Book {
    /// `None` if a peer asked.
    conversation: Option<String>,
    member: String,
    decided: bool,
    answered: bool,
    /// `waiting`, `sending`, or the fate of the last send.
    fate: String,
}

/// The conversation in which each answer has really arrived.
type Arrivals = Arc<Mutex<BTreeMap<String, &'static str>>>;

#[derive(Default)]
pub struct Conversing {
    books: BTreeMap<String, Book>,
    open: BTreeMap<String, bool>,
    arrivals: Arrivals,
    /// Whether the relationship is revoked, after which nothing is returned.
    revoked: bool,
}

struct Wire(World, &'static str, Arrivals);

#[async_trait]
impl Channel for Wire {
    async fn send(&self, answer: &Ticket) -> Fate {
        let Self(world, conversation, arrivals) = self;
        world.sleep(world.roll(60)).await;
        if world.fault(100) {
            return if world.roll(2) == 0 { Fate::NotSent } else { Fate::Unknown };
        }
        let id = answer.request_id.to_string();
        if arrivals.lock().unwrap().insert(id.clone(), conversation).is_some() {
            world.facts().judge(Err(format!("the answer to {id} arrived twice")));
        }
        world.sleep(world.roll(60)).await;
        if world.fault(100) { Fate::Unknown } else { Fate::Sent }
    }

    async fn check(&self, answer: &Ticket) -> Fate {
        match self.2.lock().unwrap().contains_key(answer.request_id.as_str()) {
            _ if self.1 == "phone" => Fate::Unknown,
            true => Fate::Sent,
            false => Fate::NotSent,
        }
    }
}

/// A handoff to whoever has some open order, in any of the three ways.
fn handoff(sim: &mut Sim) -> Option<Handoff> {
    let facts = sim.world.facts();
    let (id, order) = sim.rng.choice(facts.oracle.open_orders().collect::<Vec<_>>())?;
    let it = Handoff::new(&order.document.goal_contract_id, &order.assignee, "Look.").unwrap();
    let aim = Aim { work_order_id: id.parse().unwrap(), attempt: order.attempt.unwrap_or(1) };
    Some(match sim.rng.u8(0..4) {
        0 => it.queued(),
        1 => it.steering(aim),
        _ => it,
    })
}

async fn send(host: &Host, conversation: &str, handoff: Handoff) -> Result<(), Error> {
    let principal = host.principal();
    let cards = principal.participants().await?;
    let undeclared =
        |it: &ParticipantCard| it.participant_id == handoff.to && it.delivery.is_empty();
    if let Some(card) = cards.into_iter().find(undeclared).filter(|it| it.participant_id != "cat") {
        let delivery = vec![Delivery::Queue, Delivery::Steer];
        principal.register(ParticipantCard { delivery, ..card }).await?;
    }
    let chat = principal.converse(conversation, Scope::Portfolio).await?;
    chat.say("Mind the units.").await?.hand_off(handoff).await.map(drop)
}

/// A member goes through its inbox, sometimes skipping a step or changing its mind.
async fn attend(host: &Host, world: &World, who: &str, peer: Option<Handoff>) -> Result<(), Error> {
    let inbox = host.inbox(who)?;
    for Ticket { request_id: id, .. } in inbox.read(None).await? {
        if let Some(peer) = peer.clone().filter(|_| world.roll(3) == 0) {
            inbox.ask(&id, peer).await.ok();
        }
        if world.roll(5) > 0 {
            let decision =
                [Decision::Adopt, Decision::Defer, Decision::Reject][world.roll(3) as usize];
            inbox.acknowledge(&id, decision, "").await.ok();
        }
        for _ in 0..world.roll(3) {
            inbox.report(&id, &format!("It is {}.", world.roll(2))).await.ok();
        }
    }
    Ok(())
}

impl Conversing {
    fn deliver(&self, sim: &mut Sim, name: &'static str, reopen: bool) {
        let wire = Wire(sim.world.clone(), name, self.arrivals.clone());
        sim.on_a_host(|host, world| async move {
            let chat = host.principal().conversation(name).await?;
            if reopen {
                chat.reopen().await?;
            }
            for answer in chat.deliver(&wire).await? {
                if world.roll(2) == 0 {
                    chat.accept(answer.request_id).await.ok();
                }
            }
            Ok::<_, Error>(())
        });
    }

    fn advance(&mut self, entry: &Entry) -> Ruling {
        let (id, step) = (entry.text("request"), &entry.data["step"]);
        let book = self.books.get_mut(id).ok_or(format!("{id} was never made"))?;
        let name =
            step.as_str().or(step.as_object().and_then(|it| Some(it.keys().next()?.as_str())));
        match name.unwrap_or_default() {
            name @ ("decided" | "concluded") => {
                let own = matches!(&entry.by, Actor::Member(who) if *who == *book.member);
                require!(own, "{:?} spoke for {} on {id}", entry.by, book.member);
                require!(!book.answered, "{id} was answered twice");
                require!(book.decided || name == "decided", "{id} was answered undecided");
                (book.decided, book.answered) = (true, name == "concluded");
            }
            "lapsed" => require!(!std::mem::replace(&mut book.answered, true), "{id} lapsed late"),
            "claimed" => {
                let open = book.conversation.as_ref().is_some_and(|it| self.open[it]);
                let due = book.answered && matches!(&*book.fate, "waiting" | "not_sent");
                require!(open && due, "{id} was claimed while {}, or while closed", book.fate);
                book.fate = "sending".into();
            }
            "returned" => book.fate = step["returned"]["fate"].as_str().unwrap().into(),
            _ => {}
        }
        Ok(())
    }
}

impl Facet for Conversing {
    fn weight(&self) -> u32 {
        14
    }

    fn stir(&mut self, sim: &mut Sim) {
        let (name, who) =
            (pick(&mut sim.rng, &CONVERSATIONS), pick(&mut sim.rng, &PARTICIPANTS[..3]));
        match (sim.rng.u8(0..16), handoff(sim)) {
            (0, _) => sim.on_a_host(|host, _| async move {
                host.principal().conversation(name).await?.close().await
            }),
            (1..=6, Some(it)) => {
                sim.on_a_host(|host, _| async move { send(&host, name, it).await })
            }
            (7..=10, peer) => {
                sim.on_a_host(|host, world| async move { attend(&host, &world, who, peer).await });
            }
            (choice, _) => (0..2).for_each(|_| self.deliver(sim, name, choice > 13)),
        }
    }

    fn check(&mut self, entry: &Entry) -> Ruling {
        match entry.event.as_str() {
            "revoked" => self.revoked |= entry.text("id") == "rel",
            "conversation_set" => {
                self.open.insert(entry.text("conversation").into(), entry.data["open"] == true);
            }
            "request_made" => {
                let book = Book {
                    conversation: entry.data["route"]["conversation"].as_str().map(Into::into),
                    member: entry.data["handoff"]["to"].as_str().unwrap().into(),
                    decided: false,
                    answered: false,
                    fate: "waiting".into(),
                };
                self.books.insert(format!("request-{}", entry.rev), book);
            }
            "request_advanced" => return self.advance(entry),
            _ => {}
        }
        Ok(())
    }

    fn calm(&mut self, sim: &mut Sim) -> Ruling {
        let owed = |book: &Book| {
            let settled = matches!(&*book.fate, "sent" | "unknown");
            book.answered && book.conversation.is_some() && !settled && !self.revoked
        };
        let Some((id, _)) = self.books.iter().find(|(_, book)| owed(book)) else { return Ok(()) };
        CONVERSATIONS.into_iter().for_each(|name| self.deliver(sim, name, true));
        Err(format!("the answer to {id} has not been returned"))
    }

    fn end(&mut self, _: &mut Sim) -> Ruling {
        let arrivals = self.arrivals.lock().unwrap();
        for (id, book) in &self.books {
            let arrived = arrivals.get(id).copied();
            require!(arrived.is_some() || book.fate != "sent", "{id} is called sent, and was not");
            let home = arrived.is_none_or(|it| Some(it) == book.conversation.as_deref());
            require!(home, "the answer to {id} arrived in {arrived:?}");
        }
        Ok(())
    }
}
