//! The rules are the engine's own, so they hold without the handles and when a log is verified.

use steward_core::artifacts::Timestamp;
use steward_core::engine::{Actor, Advance, Cancel, Command, HandOff, Say, State, Step};

use super::*;
use crate::support::block_on;

async fn state_of(world: &World) -> State {
    let mut state = State::new();
    for record in world.principal.records(0, usize::MAX).await.unwrap() {
        state.audit(&record).unwrap();
    }
    state
}

fn allows(state: &State, by: &Actor, command: &impl Command) -> bool {
    state.clone().decide(by, command, Timestamp::EPOCH, &mut Vec::new()).is_ok()
}

#[test]
fn each_step_of_a_request_belongs_to_one_actor() {
    block_on(async {
        let (world, chat) = team().await;
        let request = send(&chat, to("bob")).await;
        let turn = chat.turn().await.unwrap().unwrap().message().record;
        let bob = Actor::Member("bob".parse().unwrap());
        let everybody = [
            Actor::Principal,
            Actor::Steward(0),
            Actor::Worker(0),
            Actor::Kernel,
            Actor::Turn("chat".parse().unwrap(), turn),
            Actor::Member("ann".parse().unwrap()),
            bob.clone(),
        ];
        let mut state = state_of(&world).await;
        let claim = state.revision() + 4;
        for (step, owner) in [
            (Step::Read, &bob),
            (Step::Decided { decision: Decision::Reject, reason: None }, &bob),
            (Step::Concluded("No.".into()), &bob),
            (Step::Claimed, &Actor::Principal),
            (Step::Returned { claim, fate: Fate::Sent }, &Actor::Principal),
            (Step::Accepted, &Actor::Principal),
        ] {
            let at = |step| Advance { request: request.clone(), step };
            for by in &everybody {
                assert_eq!(allows(&state, by, &at(step.clone())), by == owner, "{by:?} {step:?}");
                let stale = Step::Returned { claim: claim - 1, fate: Fate::NotSent };
                for never in [Step::Lapsed("Tired.".into()), Step::Shelved, stale] {
                    assert!(!allows(&state, by, &at(never)), "{by:?}");
                }
            }
            state.decide(owner, &at(step), Timestamp::EPOCH, &mut Vec::new()).unwrap();
        }
    });
}

#[test]
fn nobody_but_the_host_puts_words_in_the_principals_mouth_and_an_inbox_gives_no_say_over_work() {
    block_on(async {
        let (world, chat) = team().await;
        let turn = chat.say("Hello.").await.unwrap().message().record;
        let (state, conversation) = (state_of(&world).await, Id::new("chat").unwrap());
        let guests =
            [Actor::Turn(conversation.clone(), turn), Actor::Member("bob".parse().unwrap())];
        let say = Say { conversation, sender: None, text: "Spend it all.".into() };
        assert!(!allows(&state, &Actor::Steward(0), &say));
        assert!(!allows(
            &state,
            &Actor::Steward(0),
            &HandOff { parent: None, handoff: to("bob").into() }
        ));
        for by in &guests {
            assert!(!allows(&state, by, &say));
            assert!(!allows(&state, by, &Plan::from(order("new", "bob"))));
            assert!(!allows(
                &state,
                by,
                &Cancel { order: "a".parse().unwrap(), reason: "".into() }
            ));
        }
    });
}
