//! One run: the work goes on through a storm of breaks until every order has completed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::executor::block_on;
use steward_core::artifacts::{GoalContract, IntentRecord, ParticipantCard, ResourceCard};
use steward_core::engine::{Actor, Command, Establish, Register, State};
use steward_core::{Digest, Error, Host, Plan, RunFile};

use super::cast::{self, Kind, MARK};
use super::participant::Player;
use super::runner::Outside;
use super::scene::Scene;
use super::{ending, judge, owner};
use crate::oracle::{Entry, Ruling, require};
use crate::simulation::generate::{one_in, pick};
use crate::simulation::sim::Sim;
use crate::simulation::world::{START, World};

/// How long a run may last before that counts as a hang.
const PATIENCE: Duration = Duration::from_secs(90);

/// The records that a run follows or counts. It does not read the others.
const FOLLOWED: [&str; 8] = [
    "attempt_ended",
    "result_reported",
    "result_rejected",
    "order_ended",
    "order_reopened",
    "order_amended",
    "action_undone",
    "approval_lapsed",
];

struct Run {
    sim: Sim,
    scene: Scene,
    /// How many records it has followed.
    seen: usize,
    /// By order, the attempt that last reported, and the status of those that have ended.
    reported: BTreeMap<String, u32>,
    ended: BTreeMap<String, String>,
}

fn record(state: &mut State, world: &World, command: impl Command) {
    let mut records = Vec::new();
    state.decide(&Actor::Principal, &command, START, &mut records).map(drop).unwrap();
    state.commit();
    world.facts().append(&records);
}

fn found(world: &World) -> Scene {
    let (rng, state) = (&mut world.dice("cast"), &mut State::new());
    let (parts, tight) = (cast::parts(rng), rng.bool());
    let budget = if tight { cast::cost(&parts) } else { 1000 };
    record(state, world, Establish(cast::relationship(rng, budget)));
    for kind in Kind::ALL.into_iter().filter(|kind| parts.iter().any(|it| it.kind == *kind)) {
        let mut card = ParticipantCard::new(kind.participant()).unwrap();
        card.resume = kind.resume();
        record(state, world, Register::from(card));
    }
    for id in ["repo", "shop"] {
        record(state, world, Register::from(ResourceCard::new(id, "outside").unwrap()));
    }
    let plan = Plan::from(IntentRecord::new("intent", MARK).unwrap());
    let plan = plan.goal(GoalContract::new("goal", "intent", MARK).unwrap());
    let tops = parts.iter().filter(|it| it.is_top);
    record(
        state,
        world,
        tops.fold(plan, |plan, it| plan.grant(it.grant()).order(it.order(&it.name, 0))),
    );
    Scene::new(world.clone(), parts, tight)
}

impl Run {
    fn step(&mut self) -> Ruling {
        self.sim.step(&mut [])?;
        let world = self.scene.world.clone();
        let fresh = world.facts().log[self.seen..].to_vec();
        self.seen += fresh.len();
        for record in fresh {
            let (_, rest) = record.as_str().split_once("\"event\":\"").unwrap();
            if FOLLOWED.iter().any(|event| rest.starts_with(event)) {
                self.follow(&Entry::of(&record))?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, entry: &Entry) -> Ruling {
        let (order, reason) = (entry.text("order"), entry.text("reason"));
        let what = match (entry.event.as_str(), &entry.by) {
            ("result_reported", Actor::Attempt(order, attempt)) => {
                self.reported.insert(order.to_string(), *attempt);
                return Ok(());
            }
            ("order_ended", _) => {
                self.ended.insert(order.to_owned(), entry.text("status").to_owned());
                if entry.text("status") != "completed" {
                    return Ok(());
                }
                let belief =
                    self.scene.truth().beliefs[&(order.to_owned(), self.reported[order])].clone();
                return judge::completion(&self.scene, &belief);
            }
            ("order_reopened", by) => {
                self.ended.remove(order);
                if *by == Actor::Principal { "break: retry" } else { "model: rewords a suborder" }
            }
            ("attempt_ended", _) => match entry.text("cause") {
                "died" => "break: crash",
                "lease_expired" => "break: expired lease",
                "released" => "break: release",
                "taken_over" => "break: takeover",
                "redirected" => "break: redirect",
                "departed" => "break: departure",
                "interrupted" => "break: interruption",
                _ => "break: failure",
            },
            ("result_rejected", _) if reason.starts_with("the check") => "break: failed check",
            ("result_rejected", _) => "break: send-back",
            ("order_amended", _) => "break: amendment",
            ("action_undone", _) => "effect: undone",
            _ if reason.contains("changed after") => "break: a file changed under an approval",
            _ => return Ok(()),
        };
        self.scene.world.count(what);
        Ok(())
    }

    fn disturb(&mut self) {
        let (sim, scene) = (&mut self.sim, &self.scene);
        let (place, part) =
            (sim.rng.usize(0..sim.processes.len()), sim.rng.choice(&*scene.parts).unwrap().clone());
        let pause = sim.now().saturating_add(Duration::from_millis(sim.rng.u64(0..2500)));
        match sim.rng.u8(0..16) {
            0..=4 => sim.restart(place),
            5 => sim.processes[place].frozen_until.set(pause),
            6 => sim.on_a_host(|host, _| async move { host.principal().take_over(None).await }),
            7 if one_in(&mut sim.rng, 3) => sim.world.facts().down_until = pause,
            8 | 9 => {
                sim.on_a_host(
                    |host, _| async move { host.principal().redirect(part.name, MARK).await },
                )
            }
            10 if part.is_top => {
                let file = RunFile::new([part.order(&part.name, sim.rng.u32(1..)).into()]).unwrap();
                sim.on_a_host(|host, _| async move {
                    let principal = host.principal();
                    if let Some(approval) = principal.admit(file.clone()).await?.waits_for {
                        principal.approve(approval).await?;
                        principal.admit(file).await?;
                    }
                    Ok::<_, Error>(())
                });
            }
            _ => {
                scene.truth().owner_edits(&part.name);
                scene.world.count("break: the owner edits");
            }
        }
    }

    fn tops(&self, wanted: impl Fn(Option<&str>) -> bool) -> Vec<String> {
        let tops = self.scene.parts.iter().filter(|it| it.is_top).map(|it| it.name.clone());
        tops.filter(|id| wanted(self.ended.get(id).map(String::as_str))).collect()
    }

    /// Has a host do something, and lets the run go on until it has, or for at most a second.
    fn on_a_host<T: 'static>(
        &mut self,
        task: impl AsyncFnOnce(&Host) -> T + 'static,
    ) -> Result<Option<T>, String> {
        let (reply, limit) =
            (Rc::new(RefCell::new(None)), self.sim.now().saturating_add(Duration::from_secs(1)));
        let slot = reply.clone();
        self.sim.on_a_host(|host, _| async move { slot.replace(Some(task(&host).await)) });
        while reply.borrow().is_none() && self.sim.now() < limit {
            self.step()?;
        }
        Ok(reply.take())
    }

    /// Lets the work go on, and gives the digest once nothing is left to do or to decide.
    fn work(&mut self) -> Result<Digest, String> {
        let (storm, rarity) = (self.sim.rng.u32(0..320), pick(&mut self.sim.rng, &[15, 30, 60]));
        let (mut steps, mut visit) = (0, START);
        loop {
            let is_open = |status: Option<&str>| status != Some("completed");
            steps += 1;
            if steps >= storm {
                self.scene.world.facts().hazard = 0;
            } else if one_in(&mut self.sim.rng, rarity) {
                self.disturb();
            }
            self.step()?;
            if self.sim.now() < visit {
                continue;
            }
            let open = self.tops(is_open);
            require!(self.sim.now() < START.saturating_add(PATIENCE), "no end: {open:?} are open");
            if open.is_empty() {
                steps = storm;
                self.scene.world.facts().hazard = 0;
                let digest = self.on_a_host(async |host| host.reader().digest().await)?;
                if let Some(Ok(digest)) = digest
                    && digest.decisions_needed.is_empty()
                    && self.scene.truth().running.is_empty()
                {
                    return Ok(digest);
                }
            }
            visit = self.sim.now().saturating_add(Duration::from_millis(self.sim.rng.u64(30..400)));
            let (scene, failed) = (self.scene.clone(), self.tops(|it| it == Some("failed")));
            self.sim.on_a_host(|host, _| owner::attend(host.principal(), scene, failed));
        }
    }

    fn all(&mut self) -> Ruling {
        (0..1 + u8::from(one_in(&mut self.sim.rng, 3))).for_each(|_| self.sim.start());
        let digest = self.work()?;
        let edition = |part: &str| {
            let attempt = self.reported.get(part).map(|attempt| (part.to_owned(), *attempt));
            attempt.map(|it| self.scene.truth().beliefs[&it].edition.clone()).unwrap_or_default()
        };
        judge::outcome(&self.scene, &digest, edition)?;
        block_on(ending::copies(&self.scene))?;
        let mut last = None;
        // The host that is asked may still be frozen, or about to exit.
        for _ in 0..20 {
            last = self.on_a_host(ending::close_and_erase)?;
            if last == Some(Ok(())) {
                return block_on(ending::erased(&self.scene));
            }
            let until = self.sim.now().saturating_add(Duration::from_millis(300));
            while self.sim.now() < until {
                self.step()?;
            }
        }
        Err(format!("content left: closing and erasing gives {last:?}"))
    }
}

/// Runs one seed, and returns its scene with the verdict.
pub fn simulate(seed: u64) -> (Scene, Ruling) {
    let world = World::new(seed, None);
    world.facts().judges_log = seed % 16 == 5;
    let scene = found(&world);
    let shared = scene.clone();
    let sim = Sim::new(world, move |host| {
        for part in shared.parts.iter() {
            host.attach_participant(
                part.kind.participant().parse().unwrap(),
                Player(shared.clone()),
            );
        }
        for id in ["repo", "shop"] {
            host.attach_runner(id.parse().unwrap(), Outside(shared.clone()));
        }
    });
    let (reported, ended) = Default::default();
    let ruling = Run { sim, scene: scene.clone(), seen: 0, reported, ended }.all();
    (scene, ruling)
}
