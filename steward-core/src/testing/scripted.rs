//! A participant that follows a script.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use crate::artifacts::{Finding, WorkOrderId};
use crate::debug::debug;
use crate::sync::lock;
use crate::{ActError, Assignment, Attempt, Done, Failure, Participant, Plan, Report, Request};

/// A [`Participant`] for tests, which takes the same steps at every attempt and remembers what came
/// of them. Clones share that memory.
///
/// Its report cites every action that was done, and names every other as an uncertainty.
///
/// ```
/// # use steward_core::{Report, Request, artifacts::Finding, testing::Scripted};
/// let writer = Scripted::new()
///     .act(Request::new("write", "repo/notes.md"))
///     .fail_attempts(1)
///     .report(Report::completed().claim("The notes are written."));
/// let verifier = Scripted::new().find(Finding::Met);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scripted {
    steps: Vec<Step>,
    report: Report,
    finding: Option<Finding>,
    memory: Arc<Mutex<Memory>>,
}

debug!(Scripted);

#[derive(Clone)]
enum Step {
    Act(Request),
    Spend(String, u64),
    Delegate(Plan),
    Wait(String),
    FailAttempts(usize),
    Hang,
}

#[derive(Default)]
struct Memory {
    assignments: Vec<Assignment>,
    outcomes: Vec<Result<Done, ActError>>,
}

impl Default for Scripted {
    fn default() -> Self {
        Self::new()
    }
}

impl Scripted {
    /// One that does nothing and reports that it is done.
    pub fn new() -> Self {
        Self {
            steps: Vec::new(),
            report: Report::completed(),
            finding: None,
            memory: Arc::default(),
        }
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Makes a request, and goes on whatever comes of it.
    pub fn act(self, request: Request) -> Self {
        self.then(Step::Act(request))
    }

    /// Records spending.
    pub fn spend(self, name: impl Into<String>, amount: u64) -> Self {
        self.then(Step::Spend(name.into(), amount))
    }

    /// Issues orders. A refusal fails the attempt.
    pub fn delegate(self, plan: impl Into<Plan>) -> Self {
        self.then(Step::Delegate(plan.into()))
    }

    /// Waits for an order that it issued to end.
    pub fn wait(self, order: impl Into<String>) -> Self {
        self.then(Step::Wait(order.into()))
    }

    /// Fails here in its first `count` attempts at each order.
    pub fn fail_attempts(self, count: usize) -> Self {
        self.then(Step::FailAttempts(count))
    }

    /// Gets no further than here.
    pub fn hang(self) -> Self {
        self.then(Step::Hang)
    }

    /// Ends with this report.
    pub fn report(mut self, report: Report) -> Self {
        self.report = report;
        self
    }

    /// Gives this finding on every success criterion of its order, as a verifier does.
    pub fn find(mut self, finding: Finding) -> Self {
        self.finding = Some(finding);
        self
    }

    /// What it was given, once for each attempt so far.
    pub fn assignments(&self) -> Vec<Assignment> {
        lock(&self.memory).assignments.clone()
    }

    /// What came of each request so far.
    pub fn outcomes(&self) -> Vec<Result<Done, ActError>> {
        lock(&self.memory).outcomes.clone()
    }

    fn attempts_at(&self, order: &WorkOrderId) -> usize {
        let memory = lock(&self.memory);
        memory.assignments.iter().filter(|it| it.work_order.work_order_id == *order).count()
    }
}

#[async_trait]
impl Participant for Scripted {
    async fn work(&self, attempt: Attempt) -> Result<Report, Failure> {
        lock(&self.memory).assignments.push(attempt.assignment().clone());
        let mut report = self.report.clone();
        for step in &self.steps {
            match step {
                Step::Act(request) => {
                    let outcome = attempt.act(request.clone()).await;
                    report = match &outcome {
                        Ok(done) => report.evidence(done.evidence.clone()),
                        Err(error) => report.uncertain(error.to_string()),
                    };
                    lock(&self.memory).outcomes.push(outcome);
                }
                Step::Spend(name, amount) => attempt.spend(name, *amount).await?,
                Step::Delegate(plan) => attempt.delegate(plan.clone()).await?,
                Step::Wait(order) => drop(attempt.wait(order).await?),
                Step::FailAttempts(count) => {
                    if self.attempts_at(&attempt.order().work_order_id) <= *count {
                        return Err("its script fails this attempt".into());
                    }
                }
                Step::Hang => std::future::pending().await,
            }
        }
        if let Some(finding) = self.finding {
            for criterion in &attempt.order().success_criteria {
                report = report.check(criterion, finding, "");
            }
        }
        Ok(report)
    }
}
