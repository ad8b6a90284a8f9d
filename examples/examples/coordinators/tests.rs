use std::process::Command;

use steward_core::NoteKind;
use steward_core::artifacts::GoalStatus;
use steward_core::conversation::Exact;
use steward_fs_store::FsStore;

use crate::{DOOMED, doomed, story};

const NAME: &str =
    "tests::a_corrected_coordinator_survives_a_kill_and_answers_once_where_it_was_asked";

#[tokio::test(flavor = "multi_thread")]
async fn a_corrected_coordinator_survives_a_kill_and_answers_once_where_it_was_asked() {
    if let Some(folder) = std::env::var_os(DOOMED) {
        return doomed(folder.as_ref()).await.unwrap();
    }
    let (folder, mut first) =
        (tempfile::tempdir().unwrap(), Command::new(std::env::current_exe().unwrap()));
    first.args(["--exact", NAME, "--nocapture"]);
    let ending = story(folder.path(), first).await.unwrap();

    let [("trail-chat", answer)] = &ending.arrivals[..] else { panic!("{:?}", ending.arrivals) };
    let conclusion = "The guide now uses kilometres. The same legs come to 16.1 km.";
    assert_eq!(answer.conclusion.as_deref(), Some(conclusion));
    assert_eq!(answer.links, ["survey-2"]);

    let digest = ending.digest;
    assert_eq!(digest.goal_status, GoalStatus::Completed, "{digest}");
    let attempts: Vec<_> =
        digest.work().map(|it| (it.work_order_id.as_str(), it.attempts)).collect();
    let cycles =
        [("survey-1", 1), ("survey-1.measure", 1), ("survey-2", 1), ("survey-2.measure", 1)];
    assert_eq!((attempts[0], &attempts[1..]), (("deliver", 2), &cycles[..]));

    let notes = digest.completed[0].notes.iter().filter(|note| note.kind == NoteKind::Adoption);
    let adopted: Vec<_> = notes.map(|note| note.text.rsplit(' ').next().unwrap()).collect();
    let exact = |length| Exact::of("", format!("The trail is {length} long.\n")).digest;
    assert_eq!(adopted, [exact("10.0 miles"), exact("16.1 km")]);

    let store = FsStore::open(folder.path().join("state"), &"guides".parse().unwrap()).unwrap();
    steward_core::verify(&store, None).await.unwrap();
}
