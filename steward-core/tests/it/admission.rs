//! Run files, once what they name has left the state.

use steward_core::artifacts::{Artifact, GoalContract, IntentRecord};
use steward_core::conversation::Hint;
use steward_core::{Code, Plan, RunFile};

use crate::support::{World, block_on, relationship};

fn file(artifact: impl Into<Artifact>) -> RunFile {
    RunFile::new([artifact.into()]).unwrap()
}

/// Makes enough records for the host to retire what is over.
async fn age(world: &World) {
    for n in 0..1_100 {
        let hint =
            Hint { source: "walk".into(), text: format!("idea {n}"), goal_contract_id: None };
        world.steward.hint(hint).await.unwrap();
    }
}

#[test]
fn an_edit_to_a_retired_intent_is_passed_over_unless_it_changes_the_words() {
    block_on(async {
        let world = World::new().await;
        let later = IntentRecord::new("later", "Do more.").unwrap();
        let other = GoalContract::new("other", "later", "More is done.").unwrap();
        world.submit(Plan::new().intent(later).goal(other)).await;
        for goal in ["goal", "other"] {
            world.steward.close(goal, "", &[]).await.unwrap();
        }
        age(&world).await;

        let mut edited = IntentRecord::new("intent", "Please get it done.").unwrap();
        edited.assumptions.push("Today will do.".into());
        let admission = world.principal.admit(file(edited)).await.unwrap();
        assert!(admission.amendments[0].passed_over.is_some(), "{admission:?}");
        let reworded = IntentRecord::new("intent", "Do something else.").unwrap();
        let refusal = world.principal.admit(file(reworded)).await.unwrap_err();
        assert_eq!(refusal.code(), Code::IdTaken);
    });
}

#[test]
fn the_spent_approval_of_a_run_file_leaves_the_state() {
    block_on(async {
        let world = World::new().await;
        let wider = || file(relationship().allow(["publish"]));
        let id = world.principal.admit(wider()).await.unwrap().waits_for.unwrap();
        world.principal.approve(&id).await.unwrap();
        assert_eq!(world.principal.admit(wider()).await.unwrap().waits_for, None);
        age(&world).await;
        assert_eq!(world.principal.approve(&id).await.unwrap_err().code(), Code::NotFound);
    });
}
