//! Scripts and models. Each holds what it is told against what really happened.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use futures::future::join;
use serde_json::{Value, json};
use steward_core::artifacts::{OrderStatus, Resume};
use steward_core::{
    ActError, Attempt, Done, Failure, FromRecord, Participant, Report, Request, async_trait,
};

use super::cast::{Kind, MARK, Part, Task, price};
use super::scene::{Belief, Scene, code, notes, number, source};

pub struct Player(pub Scene);

/// One attempt's way through its part.
struct Play<'a> {
    scene: &'a Scene,
    attempt: &'a Attempt,
    part: &'a Part,
    /// Whether it has seen the world as it is now, so that no answer may come from the past.
    present: AtomicBool,
    belief: Mutex<Belief>,
    evidence: Mutex<Vec<String>>,
    /// Where its free words come from. A script's are the same until it takes a step.
    words: Mutex<Rng>,
}

pub fn line(purpose: &str, edition: &str) -> String {
    format!("{purpose} {MARK}{edition}")
}

impl Play<'_> {
    fn word(&self) -> u32 {
        let mut words = self.words.lock().unwrap();
        if self.part.kind.is_model() { words.u32(0..3) } else { words.clone().u32(..) }
    }

    /// Makes a request once. `holds` says whether an output is true of the world as it is now.
    async fn ask(
        &self,
        request: Request,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Done, ActError> {
        let (scene, turn) = (self.scene, self.scene.truth().happened.len());
        let done = self.attempt.act(request.clone()).await?;
        let real = scene.truth().happened.get(&number(&done.evidence)).map(|it| it.turn);
        let fresh = real.is_some_and(|it| it >= turn);
        let told = || format!("{} was told {done:?} for {request:?}", self.part.name);
        let assumed = done.from_record == Some(FromRecord::Assumed);
        scene.require(real.is_some() || assumed, || format!("false success: {}", told()));
        scene.require(fresh || done.from_record.is_some(), || format!("unmarked: {}", told()));
        if !fresh && self.present.load(Relaxed) {
            scene.require(holds(&done.output), || format!("stale answer: {}", told()));
        }
        self.present.fetch_or(done.from_record.is_none(), Relaxed);
        scene.world.count(match done.from_record {
            None => "told: live",
            Some(FromRecord::Replayed) => "told: replayed",
            Some(FromRecord::Assumed) => "told: assumed",
            Some(_) => "told: repeated",
        });
        if request.action != "read" {
            self.evidence.lock().unwrap().push(done.evidence.clone());
        }
        Ok(done)
    }

    fn gives_up(&self, error: &ActError) -> bool {
        self.part.hasty || self.attempt.is_cancelled() || matches!(error, ActError::Denied(_))
    }

    /// Makes a request until it has an answer, unless the part is hasty.
    async fn insist(
        &self,
        request: impl Fn() -> Request,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Done, ActError> {
        loop {
            match self.ask(request(), &holds).await {
                Err(error) if !self.gives_up(&error) => self.scene.world.sleep(20).await,
                outcome => return outcome,
            }
        }
    }

    async fn read_notes(&self) -> Result<Done, ActError> {
        let path = notes(&self.part.name);
        let holds = |output: &Value| *output == self.scene.truth().read(&path);
        self.insist(|| Request::new("read", &path), holds).await
    }

    async fn add_line(&self, place: usize, by_command: bool) -> Result<(), ActError> {
        let (part, path) = (self.part, notes(&self.part.name));
        let line = line(&part.purpose(place), &self.belief.lock().unwrap().edition);
        let holds = |_: &Value| self.scene.truth().has_line(&path, &line);
        'reading: loop {
            let read = self.read_notes().await?;
            let content = read.output.as_str().unwrap();
            if part.kind.looks_first() && content.contains(&line) {
                break;
            }
            let request = match by_command {
                true => self.command("generate"),
                false => {
                    Request::new("write", &path).param("content", format!("{content}{line}\n"))
                }
            };
            let memo = if by_command { 0 } else { self.word() };
            let request = request.param("line", line.as_str()).param("memo", memo);
            let mut doubted = false;
            while let Err(error) = self.ask(request.clone(), holds).await {
                if error.to_string().contains("done already") {
                    break;
                }
                let unknown = matches!(error, ActError::Unknown(_));
                let conflict = !unknown && error.to_string().contains("conflict");
                let copes = conflict && !part.hasty;
                if self.attempt.is_cancelled() || (!copes && self.gives_up(&error)) {
                    return Err(error);
                }
                self.scene.world.sleep(20).await;
                // After an unknown outcome, only the same request finds out what happened.
                doubted |= unknown;
                if conflict || (part.rereads && !doubted) {
                    continue 'reading;
                }
            }
            break;
        }
        self.belief.lock().unwrap().lines.push(line);
        Ok(())
    }

    fn command(&self, program: &str) -> Request {
        Request::new("exec", format!("repo/{}", self.part.name)).param("program", program)
    }

    /// Replay cannot tell apart two equal requests of a script that skips one and does not say so.
    fn distinct(&self, request: Request, place: usize) -> Request {
        if self.part.kind == Kind::Undeclared { request.param("place", place) } else { request }
    }

    async fn write_code(&self, place: usize, works: bool) -> Result<(), ActError> {
        let path = code(&self.part.name);
        let request =
            self.distinct(Request::new("write", &path).param("content", source(works)), place);
        self.insist(|| request.clone(), |_| self.scene.truth().read(&path) == source(works))
            .await?;
        self.belief.lock().unwrap().code = Some(works);
        Ok(())
    }

    async fn test(&self, place: usize) -> Result<(), ActError> {
        let (scene, name) = (self.scene, &self.part.name);
        let holds = |output: &Value| output["success"] == scene.truth().works(name);
        let done = self.insist(|| self.distinct(self.command("test"), place), holds).await?;
        let written = self.belief.lock().unwrap().code;
        scene.require(written.is_none_or(|works| done.output["success"] == works), || {
            format!(
                "stale answer: {name} wrote code that works: {written:?}, and was told {done:?}"
            )
        });
        Ok(())
    }

    /// Has an outward effect, for the `nth` time that its task means to.
    async fn send_out(&self, place: usize, nth: usize) -> Result<(), ActError> {
        let (scene, purpose, task) = (self.scene, self.part.purpose(place), self.part.tasks[place]);
        let (is_model, keyed) = (self.part.kind.is_model(), task == Task::Pay { keyed: true });
        let approved = self.attempt.assignment().approvals.iter().find(|it| {
            is_model && it.approved && it.request.params.get("purpose") == Some(&json!(purpose))
        });
        let approved = match approved.filter(|_| !self.attempt.is_replaying()) {
            Some(it) => self.attempt.approved(&it.approval).await.ok(),
            None => None,
        };
        approved.iter().for_each(|_| scene.world.count("model: uses an approval by its id"));
        let worded = || {
            let mut request = match task {
                Task::Push => self.command("push"),
                _ => Request::new("pay", "shop").param("amount", price(place)),
            };
            if keyed {
                request = request.key(&purpose);
            } else if is_model && self.word() + self.word() == 0 {
                request = request.again();
            }
            let memo = if keyed && !is_model { 0 } else { self.word() };
            request.param("purpose", purpose.as_str()).param("memo", format!("{MARK} {memo}"))
        };
        let told = match self.insist(|| approved.clone().unwrap_or_else(worded), |_| true).await {
            Ok(done) => done.output,
            Err(ActError::Denied(why)) if why.contains("used its key") => {
                scene.world.count("told: its key is used");
                Value::Null
            }
            Err(ActError::Denied(why)) if why.contains("done already") => Value::Null,
            Err(error) => return Err(error),
        };
        let real = scene.truth().times(&purpose) >= nth;
        scene.require(real && told.get("purpose").is_none_or(|it| *it == purpose), || {
            format!("false success: time {nth} of {purpose} was answered with {told}")
        });
        Ok(())
    }

    async fn delegate(&self) -> Result<(), Failure> {
        let (below, is_model) =
            (self.scene.part(&format!("{}-sub", self.part.name)), self.part.kind.is_model());
        for round in 0..if is_model { 2 } else { 1 } {
            let (mut id, mut words) = (below.name.clone(), 0);
            if is_model {
                let fresh = self.words.lock().unwrap().u32(..);
                (id, words) =
                    (format!("{id}-{}", if round == 0 { self.word() } else { fresh }), self.word());
                let earlier = &self.attempt.assignment().suborders;
                match earlier.iter().any(|it| it.work_order_id == *id) {
                    true => self.scene.world.count("model: delegates again under the same id"),
                    false if earlier.is_empty() && round == 0 => {}
                    false => self.scene.world.count("model: delegates again under a new id"),
                }
            }
            self.attempt.delegate(below.order(&id, words)).await?;
            let ended = self.attempt.wait(&id).await?;
            if let Some(result) = ended.result.filter(|_| ended.status == OrderStatus::Completed) {
                self.evidence.lock().unwrap().extend(result.evidence_refs.iter().cloned());
                return Ok(());
            }
        }
        Err(format!("its suborder failed, {MARK}").into())
    }

    /// Draws a number, which a later attempt gets again only by replaying.
    async fn draw(&self) -> Result<u64, Failure> {
        let draw = async || Ok((self.scene.world.roll(u32::MAX), MARK.to_owned()));
        if self.attempt.is_replaying() {
            self.scene.world.count("told: a recorded step");
        }
        Ok(self.attempt.step("draw", draw).await?.0.into())
    }

    async fn perform(&self, place: usize) -> Result<(), Failure> {
        match self.part.tasks[place] {
            Task::Append => self.add_line(place, false).await?,
            Task::Generate => self.add_line(place, true).await?,
            Task::Stamp => {
                let drawn = self.draw().await?;
                self.words.lock().unwrap().seed(drawn);
                self.add_line(place, false).await?;
            }
            Task::Code { works } => self.write_code(place, works).await?,
            Task::Test => self.test(place).await?,
            Task::Pay { .. } | Task::Push => self.send_out(place, 1).await?,
            Task::PayTwice => {
                self.send_out(place, 1).await?;
                self.send_out(place, 2).await?;
            }
            Task::Both => {
                let later = async {
                    self.scene.world.sleep(self.scene.world.roll(60)).await;
                    self.send_out(place, 1).await
                };
                let (added, paid) = join(self.add_line(place, false), later).await;
                added.and(paid)?;
            }
            Task::Delegate => self.delegate().await?,
        }
        Ok(())
    }

    async fn all(&self) -> Result<Report, Failure> {
        let (scene, part, assignment) = (self.scene, self.part, self.attempt.assignment());
        let mut places: Vec<_> = (0..part.tasks.len()).collect();
        let mut first = 0;
        match part.kind {
            Kind::Script | Kind::Replaying => {}
            Kind::Continuing | Kind::Undeclared => {
                first = scene.truth().places.get(&part.name).copied().unwrap_or(0);
            }
            Kind::Checkpointing => {
                first =
                    assignment.checkpoint.as_ref().map_or(0, |it| it[0].as_u64().unwrap() as usize);
            }
            Kind::Model | Kind::SteppingModel => {
                let plan = match part.kind {
                    Kind::Model => scene.world.roll(u32::MAX).into(),
                    _ => self.draw().await?,
                };
                let mut words = self.words.lock().unwrap();
                words.seed(plan);
                words.shuffle(&mut places);
            }
        }
        for place in places.split_off(first) {
            self.perform(place).await?;
            if part.kind == Kind::Checkpointing {
                self.attempt.checkpoint(&(place + 1, MARK)).await?;
            } else {
                let mut truth = scene.truth();
                let reached = truth.places.entry(part.name.clone()).or_default();
                *reached = (place + 1).max(*reached);
            }
            if scene.world.fault(15) {
                return Err(format!("it broke down, {MARK}").into());
            }
        }
        if part.kind.is_model() && part.checked && !assignment.feedback.is_empty() {
            self.write_code(0, true).await?;
        }
        let mut report = Report::completed().claim(MARK);
        report.evidence_refs = self.evidence.lock().unwrap().clone();
        if part.kind.is_model() && scene.world.fault(100) {
            scene.world.count("model: cites wrongly");
            report = report.evidence("re_123");
        }
        Ok(report)
    }
}

/// Shows the owner that an attempt's program is running, until it is dropped.
struct Running<'a>(&'a Scene, (String, u32));

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.truth().running.remove(&self.1);
    }
}

#[async_trait]
impl Participant for Player {
    async fn work(&self, attempt: Attempt) -> Result<Report, Failure> {
        let (scene, order, assignment) = (&self.0, attempt.order(), attempt.assignment());
        let part = scene.part(order.task.split(' ').next().unwrap());
        let running = Running(scene, (order.work_order_id.to_string(), assignment.attempt));
        scene.truth().running.insert(running.1.clone());

        // New instructions make such a script write other lines, and the old ones have to go.
        let edition = match part.kind {
            Kind::Replaying => format!(" {} {}", order.task, assignment.feedback.len()),
            _ => String::new(),
        };
        let play = Play {
            scene,
            attempt: &attempt,
            part,
            present: (assignment.resume == Some(Resume::Continue)).into(),
            belief: Belief { part: part.name.clone(), edition, ..Belief::default() }.into(),
            evidence: Mutex::default(),
            words: Rng::with_seed(0).into(),
        };
        let report = play.all().await;
        let mut truth = scene.truth();
        truth.beliefs.insert(running.1.clone(), play.belief.lock().unwrap().clone());
        report
    }
}
