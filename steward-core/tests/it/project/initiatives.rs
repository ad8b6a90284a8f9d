use steward_core::artifacts::GoalStatus;
use steward_core::engine::{Actor, Decide, State};
use steward_core::project::Mode;
use steward_core::{Matter, Subject};

use super::*;

#[test]
fn a_proposal_needs_planner_a_known_health_and_an_active_project() {
    block_on(async {
        let site = Site::new(Autonomy::Planner).await;
        let propose = || site.steward.propose("app", proposal("Mend"));
        refused(propose().await, Code::NotReady, "not been measured");
        site.programs.set("tests", json!({"ending": "timed_out"}));
        site.cycle().await;
        refused(propose().await, Code::NotReady, "unmeasured");
        site.programs.exit("tests", 1);
        site.cycle().await;
        for mode in [Mode::Paused, Mode::Frozen] {
            site.principal.set_mode("app", mode).await.unwrap();
            refused(propose().await, Code::Forbidden, mode.as_str());
        }
        site.principal.set_mode("app", Mode::Active).await.unwrap();
        site.set(level(Autonomy::Investigator)).await;
        refused(propose().await, Code::ExceedsAuthority, "needs planner");
        let own = site.principal.propose("app", proposal("Mend")).await;
        refused(own, Code::ExceedsAuthority, "needs planner");
        site.set(level(Autonomy::Planner)).await;
        refused(site.steward.propose("app", proposal(" ")).await, Code::Invalid, "title");
        propose().await.unwrap();
    });
}

#[test]
fn only_the_principal_decides_once_and_for_the_text_shown() {
    block_on(async {
        let site = Site::measured().await;
        let id = site.steward.propose("app", proposal("Mend")).await.unwrap();
        let pending = site.principal.pending().await.unwrap();
        let Matter::Approval { subject, .. } = &pending[0].matter else { panic!("{pending:?}") };
        let Subject::Initiative { proposal: shown, .. } = &**subject else { panic!("{subject:?}") };
        assert_eq!((&pending[0].id, &**shown), (&id, &proposal("Mend")));

        let mut state = State::new();
        site.principal.records(0, 99).await.unwrap().iter().for_each(|it| state.apply(it).unwrap());
        let approve = Decide { id: id.clone(), approve: true, reason: None };
        let own = state.decide(&Actor::Steward(0), &approve, Timestamp::EPOCH, &mut Vec::new());
        assert_eq!(own.unwrap_err().code, Code::Forbidden);
        let name = id.as_str().replace("approval", "initiative");
        let early = IntentRecord::new(&name, "It is approved.").unwrap();
        refused(site.steward.submit(early).await, Code::IdTaken, "the engine gives");

        site.principal.approve(&id).await.unwrap();
        refused(site.principal.approve(&id).await, Code::Ended, "already approved");
        refused(site.principal.reject(&id, "").await, Code::Ended, "already approved");
        let trace = site.principal.why(name).await.unwrap();
        assert_eq!((trace.goal.goal.as_str(), trace.intent_relayed), ("Mend", false));
        assert_eq!(trace.goal.success_criteria[0], shown.outcome);
    });
}

#[test]
fn a_duplicate_of_an_open_or_recently_rejected_initiative_is_refused() {
    block_on(async {
        let site = Site::measured().await;
        let again = || site.steward.propose("app", proposal("  mend THE parser!"));
        let id = site.steward.propose("app", proposal("Mend the parser")).await.unwrap();
        refused(again().await, Code::IdTaken, "proposed");
        site.principal.reject(id, "not now").await.unwrap();
        assert_eq!(site.status().await.initiatives[0].reason.as_deref(), Some("not now"));
        // Nothing pushes a rejection out of memory before its time.
        for n in 0..25 {
            let id = site.steward.propose("app", proposal(&format!("Other {n}"))).await.unwrap();
            site.principal.revoke(id, "").await.unwrap();
        }
        refused(again().await, Code::IdTaken, "rejected");
        site.clock.advance(14 * DAY);
        site.cycle().await;
        site.principal.approve(again().await.unwrap()).await.unwrap();
        refused(again().await, Code::IdTaken, "approved");
        assert_eq!(site.status().await.initiatives.len(), 11);
    });
}

#[test]
fn open_initiatives_are_capped_and_lapse_undecided() {
    block_on(async {
        let site = Site::measured().await;
        let propose =
            async |n: u32| site.steward.propose("app", proposal(&format!("No. {n}"))).await;
        for n in 0..10 {
            propose(n).await.unwrap();
        }
        refused(propose(10).await, Code::NotReady, "limit");
        site.clock.advance(13 * DAY);
        assert_eq!(site.principal.pending().await.unwrap().len(), 10);
        site.clock.advance(DAY);
        assert_eq!(site.stage().await, Stage::Lapsed);
        site.cycle().await;
        propose(0).await.unwrap();
    });
}

#[test]
fn an_initiative_completes_only_after_a_fresh_cycle_that_is_no_worse() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.programs.exit("tests", 1);
        site.cycle().await;
        let goal = site.approved("Mend").await;
        site.cycle().await;
        assert_eq!(site.stage().await, Stage::Approved);
        site.mend("job", &goal).await;
        assert_eq!(site.stage().await, Stage::Verifying);
        assert_eq!(site.principal.digest().await.unwrap().goal_status, GoalStatus::Blocked);
        refused(site.steward.close(&goal, "Done.", &[]).await, Code::NotReady, "fresh cycle");

        site.programs.set("tests", json!({"ending": "timed_out"}));
        site.cycle().await;
        assert_eq!(site.stage().await, Stage::Verifying);
        site.programs.exit("tests", 0);
        site.steward.cycle("app", None).await.unwrap();
        assert_eq!(site.stage().await, Stage::Completed);
        assert_eq!(site.principal.digest().await.unwrap().goal_status, GoalStatus::Completed);
    });
}

#[test]
fn a_run_file_leaves_an_initiative_open_however_many_goals_have_finished() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.mend("job", &goal).await;
        site.steward.submit(IntentRecord::new("intent", "Do chores.").unwrap()).await.unwrap();
        for n in 0..21 {
            let (id, order) = (format!("chores-{n}"), format!("chore-{n}"));
            let chores = GoalContract::new(&id, "intent", "They are done.").unwrap();
            site.steward.submit(Plan::new().goal(chores).order(task(&order, &id))).await.unwrap();
            site.steward.cancel(&order, "not needed").await.unwrap();
        }
        let later = IntentRecord::new("later", "Do more.").unwrap();
        let file = steward_core::RunFile::new([steward_core::artifacts::Artifact::from(later)]);
        site.principal.admit(file.unwrap()).await.unwrap();
        assert_eq!(site.stage().await, Stage::Verifying);
    });
}

#[test]
fn a_cycle_that_started_before_the_work_ended_is_not_fresh() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.mend("first", &goal).await;
        site.set(checks(&["tests: run hang"])).await;
        let (open, gate) = futures::channel::oneshot::channel::<()>();
        let held = Arc::new(Held(Mutex::new(Some(gate)), site.programs.ran.clone()));
        site.host.attach_checker(move |_| Ok::<_, String>(held.clone()));
        let mut cycle = Box::pin(site.steward.cycle("app", None));
        site.until_hanging(&mut cycle).await;
        site.mend("second", &goal).await;
        drop(open);
        assert_eq!(cycle.await.unwrap().project.health, Health::Healthy);
        assert_eq!(site.stage().await, Stage::Verifying);
        site.cycle().await;
        assert_eq!(site.stage().await, Stage::Completed);
    });
}

/// Holds the first thing that it runs until a channel is closed.
struct Held(Mutex<Option<futures::channel::oneshot::Receiver<()>>>, Ledger);

#[async_trait]
impl Runner for Held {
    async fn run(&self, _: &Permit) -> Result<Value, ActError> {
        let gate = self.0.lock().unwrap().take();
        if let Some(gate) = gate {
            self.1.add("hang");
            gate.await.ok();
        }
        Ok(json!({"exit_code": 0}))
    }
}

#[test]
fn mending_one_check_and_breaking_another_is_a_regression_for_good() {
    block_on(async {
        let site = Site::new(Autonomy::Builder).await;
        site.set(checks(&["tests: run tests", "lint: run lint"])).await;
        site.programs.exit("tests", 1);
        assert_eq!(site.cycle().await, Health::Watch);
        let goal = site.approved("Mend").await;
        site.mend("job", &goal).await;
        site.programs.exit("tests", 0);
        site.programs.exit("lint", 1);
        assert_eq!((site.cycle().await, site.stage().await), (Health::Watch, Stage::Regressed));

        // Another goal closes, and enough follows for this one to leave the state.
        site.chore().await.report(Report::completed()).await.unwrap();
        site.steward.close("chores", "", &[]).await.unwrap();
        for _ in 0..200 {
            site.principal.cycle("app", None).await.unwrap();
        }
        let digest = site.beside().await.principal.digest_of(&goal).await.unwrap();
        assert_eq!(digest.goal_status, GoalStatus::Failed);
        assert!(digest.to_string().contains("regressed: no longer passing: lint"), "{digest}");
        assert_eq!(site.stage().await, Stage::Regressed);
    });
}

#[test]
fn an_order_that_is_called_off_does_not_spare_an_initiative_its_cycle() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.mend("job", &goal).await;
        site.programs.exit("tests", 1);
        site.steward.submit(task("spare", &goal)).await.unwrap();
        site.steward.cancel("spare", "not needed").await.unwrap();
        refused(site.steward.close(&goal, "Done.", &[]).await, Code::NotReady, "fresh cycle");
        assert_eq!((site.cycle().await, site.stage().await), (Health::Watch, Stage::Regressed));
    });
}

#[test]
fn work_that_did_not_complete_never_completes_an_initiative() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.steward.submit(task("job", &goal)).await.unwrap();
        site.steward.cancel("job", "too hard").await.unwrap();
        assert_eq!((site.cycle().await, site.stage().await), (Health::Healthy, Stage::Approved));
        site.steward.close(&goal, "It is all done.", &[]).await.unwrap();
        assert_eq!(site.stage().await, Stage::Abandoned);

        let goal = site.approved("Mend").await;
        site.mend("again", &goal).await;
        site.principal.revoke(&goal, "").await.unwrap();
        assert_eq!((site.cycle().await, site.stage().await), (Health::Healthy, Stage::Abandoned));
    });
}

#[test]
fn pausing_holds_an_initiatives_work_until_the_project_is_resumed() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        let attempt = site.begin("job", &goal).await;
        site.principal.set_mode("app", Mode::Paused).await.unwrap();
        assert!(attempt.is_cancelled());
        assert_eq!(site.principal.digest().await.unwrap().blocked.len(), 1);
        site.principal.set_mode("app", Mode::Active).await.unwrap();
        site.steward.begin("job").await.unwrap().act(write("app/a")).await.unwrap();
    });
}

#[test]
fn a_pause_and_an_interruption_each_last_until_their_own_end() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.steward.submit(task("job", &goal)).await.unwrap();
        let blocked = async || site.principal.digest().await.unwrap().blocked;
        site.principal.set_mode("app", Mode::Paused).await.unwrap();
        site.steward.submit(task("later", &goal)).await.unwrap();
        site.principal.resume("rel-projects").await.unwrap();
        assert_eq!(blocked().await.len(), 2);
        assert!(blocked().await[1].reason.as_ref().unwrap().contains("resume the project app"));

        site.principal.interrupt(&goal).await.unwrap();
        site.principal.set_mode("app", Mode::Active).await.unwrap();
        assert_eq!(blocked().await.len(), 2);
        site.principal.resume(&goal).await.unwrap();
        site.mend("last", &goal).await;
        assert_eq!(blocked().await, []);
    });
}

#[test]
fn an_order_issued_after_a_setback_can_complete_an_initiative_and_the_setback_still_shows() {
    block_on(async {
        let site = Site::measured().await;
        let goal = site.approved("Mend").await;
        site.steward.submit(task("job", &goal)).await.unwrap();
        site.mend("beside", &goal).await;
        site.steward.cancel("job", "too hard").await.unwrap();
        assert_eq!((site.cycle().await, site.stage().await), (Health::Healthy, Stage::Approved));

        site.mend("again", &goal).await;
        assert_eq!(site.stage().await, Stage::Verifying);
        refused(site.steward.close(&goal, "Done.", &[]).await, Code::NotReady, "fresh cycle");
        assert_eq!((site.cycle().await, site.stage().await), (Health::Healthy, Stage::Completed));
        let digest = site.principal.digest_of(&goal).await.unwrap();
        assert_eq!(digest.goal_status, GoalStatus::Completed);
        assert_eq!(digest.incomplete[0].work_order_id.as_str(), "job");
    });
}
