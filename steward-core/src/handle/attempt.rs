//! The handle of one attempt at one order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::gate::{Acted, Gate};
use super::line::Line;
use super::permit::{ActError, Done};
use crate::artifacts::{
    CriterionCheck, EscalationRequest, Id, OrderStatus, WorkOrder, WorkOrderId,
};
use crate::debug::debug;
use crate::driver::bindings::Shared;
use crate::driver::follow::Follower;
use crate::driver::live::Live;
use crate::engine::approval::Stage;
use crate::engine::delegate::Delegate;
use crate::engine::gate::ActionUndelivered;
use crate::engine::ids::Fingerprint;
use crate::engine::work::{BeginLive, Leave};
use crate::engine::{
    Actor, AwaitOrder, AwaitReport, Begin, Cancel, Escalate, GiveUp, Spent, State, Verify,
};
use crate::error::{ensure, refusal};
use crate::{Assignment, Concluded, Error, Plan, Progress, Report, Request};

const MAX_SPENDINGS: u32 = 100_000;

/// All that a participant can see and do while it works on one order.
///
/// Clones are the same attempt. Once it is over, because it reported, was replaced or was
/// cancelled, none of them can act or report.
#[derive(Clone)]
pub struct Attempt {
    pub(crate) line: Arc<Line>,
    pub(super) assignment: Arc<Assignment>,
}

debug!(Attempt: assignment);

impl Attempt {
    pub(crate) fn new(shared: Arc<Shared>, assignment: Assignment, live: Arc<Live>) -> Self {
        Self {
            line: Line::new(shared, live, &assignment.resumption),
            assignment: Arc::new(assignment),
        }
    }

    /// Starts an attempt that its caller runs, as soon as the order can start. Only the Steward's
    /// own program starts from the top, and so replays.
    pub(super) async fn begin(shared: &Arc<Shared>, by: Actor, order: &str) -> Result<Self, Error> {
        let (journal, order) = (&shared.journal, WorkOrderId::new(order)?);
        let (mut follower, mut round_due) = (Follower::default(), true);
        loop {
            let changed = journal.inner.changed.listen();
            if round_due {
                // Boxed, so that a caller's future stays within the compiler's limit of depth.
                Box::pin(shared.patrol()).await?;
            }
            let (begin, shared) = (
                Begin { order: order.clone(), worker: journal.inner.crew.worker.clone() },
                shared.clone(),
            );
            let begin = BeginLive { begin, live: !matches!(by, Actor::Steward(_)) };
            let begun = journal.submit_then(by.clone(), begin, move |assignment, crew| {
                assignment.map(|assignment| {
                    let live = crew.register(&assignment, false);
                    Self::new(shared, assignment, live)
                })
            });
            match begun.await? {
                Some(attempt) => return attempt.resumed().await,
                None => round_due = follower.next(journal, changed).await?,
            }
        }
    }

    /// The order, the number of this attempt, and the results that the order depends on.
    pub fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    /// The order.
    pub fn order(&self) -> &WorkOrder {
        &self.assignment.work_order
    }

    /// Has a managed resource's runner carry out a request, if the gate permits it. One that needs
    /// approval waits for the Principal, and other work takes its slot meanwhile.
    ///
    /// After [`ActError::Unknown`], make the same request again: it waits until the runner or the
    /// Principal has said what happened, and is then answered from the record or carried out.
    pub async fn act(&self, request: Request) -> Result<Done, ActError> {
        match self.act_unless(request, std::future::pending()).await? {
            Acted::Done(done) => Ok(done),
            Acted::Pending(id) => Err(ActError::undecided(&id)),
        }
    }

    /// The same for a caller who cannot wait for ever: once `stop` completes, it waits no longer
    /// for the Principal. Unlike dropping the call, that never cuts an action short.
    pub async fn act_unless(
        &self,
        request: Request,
        stop: impl Future<Output = ()>,
    ) -> Result<Acted, ActError> {
        self.gate().act(request, stop).await
    }

    /// The request that an approval of this order is for, exactly as it was made. Give it to
    /// [`act`](Attempt::act) or to the gate to have it carried out, without finding the same words
    /// again. [`Assignment::approvals`] lists the ids.
    pub async fn approved(&self, approval: impl AsRef<str>) -> Result<Request, Error> {
        let (id, own, journal) =
            (Id::new(approval)?, self.order().work_order_id.clone(), &self.line.shared.journal);
        let asked = id.clone();
        let find = move |state: &State, _| {
            let (_, it) = state.approval(asked.as_str()).ok()?;
            let (_, request) = it.subject.request().filter(|(order, _)| **order == own)?;
            Some((it.is_open(), it.stage == Stage::Used, request.clone()))
        };
        let missing = || refusal!(NotFound, "{id} is no request of this order");
        let (open, used, call) = journal.view(false, find).await?.ok_or_else(missing)?;
        // Replay gives the outcome of one that has been used.
        let gone = match used {
            true => "is already used: its request was let through once, so do not make it anew",
            false => "was rejected or is void, and its request was not carried out",
        };
        ensure!(open || self.is_replaying(), Ended, "{id} {gone}");
        if let Some(whole) = journal.whole(id.as_str()).await? {
            return Ok(whole.request.into_owned());
        }
        ensure!(call.altered.is_empty(), NotFound, "the request of {id} is not on record in full");
        let (action, resources, params) =
            (call.action.clone(), call.resources.clone(), call.params.clone());
        Ok(Request { action, resources, params, ..Request::default() })
    }

    /// Says that the outcome of an outward effect may not have reached whoever asked for it, as when
    /// a client has timed out. A request like it is then ruled on as after a break: the same one
    /// gets this outcome, and one in other words waits for the Principal.
    pub async fn doubt_delivery(&self, done: &Done) -> Result<(), Error> {
        self.line.submit(ActionUndelivered { action: Id::new(&done.evidence)? }).await
    }

    /// Whether it has yet to get through the calls of an earlier attempt, so that the answer to its
    /// next call comes from the record.
    pub fn is_replaying(&self) -> bool {
        self.line.is_replaying()
    }

    /// How many of its calls replay has answered so far. A read can be live although the attempt
    /// [is replaying](Self::is_replaying), and this tells whether one that failed was.
    pub fn replayed_calls(&self) -> usize {
        self.line.replayed_calls()
    }

    /// The gate alone, for tools that the participant runs itself.
    pub fn gate(&self) -> Gate {
        Gate(self.line.clone())
    }

    /// Records how the work is getting on, unless the attempt is replaying.
    pub async fn progress(&self, progress: impl Into<Progress>) -> Result<(), Error> {
        if self.is_replaying() { Ok(()) } else { self.line.submit(progress.into()).await }
    }

    /// Records spending that is only known afterwards, such as `tokens`. It is recorded in full;
    /// past a budget, further actions are denied and the digest shows the overrun. An attempt that
    /// does this 100,000 times fails. What is reported again for a replayed call or
    /// [step](Attempt::step) is not charged again.
    pub async fn spend(&self, name: &str, amount: u64) -> Result<(), Error> {
        let spent =
            Spent { order: self.order().work_order_id.clone(), name: name.to_owned(), amount };
        if self.line.has_spent(&spent) {
            return Ok(());
        }
        let more = |times: u32| (times < MAX_SPENDINGS).then_some(times + 1);
        let before = self.line.live.spendings.fetch_update(Relaxed, Relaxed, more);
        let too_often = || format!("it reported spending {MAX_SPENDINGS} times");
        let before = before.map_err(|_| refusal!(TooLarge, "{}", too_often()))?;
        let recorded = self.line.insist(Actor::Kernel, Arc::new(spent)).await;
        if before + 1 == MAX_SPENDINGS {
            // Going on would be spending that no budget sees.
            self.line
                .insist(self.line.live.actor.clone(), Arc::new(GiveUp::Failed(too_often())))
                .await?;
        }
        Ok(recorded?)
    }

    /// Refuses unless `amount` of `name` is left and no budget is overrun. It takes nothing: ask
    /// before spending that cannot be refused afterwards, such as a call to a model.
    pub async fn ensure_affordable(&self, name: &str, amount: u64) -> Result<(), Error> {
        if self.is_replaying() {
            return Ok(());
        }
        let (order, name) = (Id::from(self.order().work_order_id.clone()), name.to_owned());
        let left = move |state: &State, _| state.ensure_affordable(&order, [(&*name, amount)]);
        Ok(self.line.noting_outage(self.line.shared.journal.view(false, left).await)??)
    }

    /// Issues orders, under grants derived from this one's, as far as its `delegation_depth` goes.
    /// They end when this order does. A later attempt that uses the same id finds that order
    /// again. If it words the task differently, the order is reopened with the new words, under the
    /// repeat guard; the next time, the Principal is asked whether they mean the same.
    /// [`Assignment::suborders`] has the words so far.
    pub async fn delegate(&self, plan: impl Into<Plan>) -> Result<(), Error> {
        let delegate = Delegate(plan.into());
        self.line.command(delegate.fingerprint(), delegate).await
    }

    /// Waits for an order that this one issued to end.
    pub async fn wait(&self, order: impl AsRef<str>) -> Result<Concluded, Error> {
        let id = WorkOrderId::new(order)?;
        self.conclusion(Fingerprint::of(&("wait", &id)), self.line.until(Arc::new(AwaitOrder(id))))
            .await
    }

    /// The same, but it also returns, with the status `reported`, while a result of that order waits
    /// to be [verified](Attempt::verify). Such a result is only a claim.
    pub async fn wait_for_report(&self, order: impl AsRef<str>) -> Result<Concluded, Error> {
        let id = WorkOrderId::new(order)?;
        let call = Fingerprint::of(&("wait for report", &id));
        self.conclusion(call, self.line.until(Arc::new(AwaitReport(id)))).await
    }

    async fn conclusion(
        &self,
        call: Fingerprint,
        wait: impl Future<Output = Result<Concluded, Error>>,
    ) -> Result<Concluded, Error> {
        let live = async {
            let concluded = wait.await?;
            if !matches!(concluded.status, OrderStatus::Completed | OrderStatus::Reported) {
                self.line.note_failure();
            }
            Ok(concluded)
        };
        self.line.ask(call, false, live).await
    }

    /// Calls off an order that this one issued.
    pub async fn cancel(&self, order: impl AsRef<str>, reason: &str) -> Result<(), Error> {
        let (order, reason) = (WorkOrderId::new(order)?, reason.to_owned());
        self.line.command(Fingerprint::of(&("cancel", &order)), Cancel { order, reason }).await
    }

    /// Verifies the result of an order that this one issued.
    pub async fn verify(
        &self,
        order: impl AsRef<str>,
        checks: Vec<CriterionCheck>,
    ) -> Result<(), Error> {
        let result = Id::new(order)?;
        self.line
            .command(Fingerprint::of(&("verify", &result, &checks)), Verify { result, checks })
            .await
    }

    /// Puts a question to the Principal and waits for the answer.
    pub async fn escalate(&self, escalation: EscalationRequest) -> Result<Arc<str>, Error> {
        let call = Fingerprint::of(&("escalate", &escalation));
        self.line.ask(call, false, self.line.until(Arc::new(Escalate(escalation)))).await
    }

    /// Whether this attempt is known to be over.
    pub fn is_cancelled(&self) -> bool {
        self.line.live.is_over()
    }

    /// Completes when this attempt is over, for whatever reason.
    pub async fn cancelled(&self) {
        let (live, mut follower) = (&self.line.live, Follower::default());
        while !live.hosted && !live.is_over() {
            // A store that is away cancels nothing, and the next wait looks again.
            follower.next(&self.line.shared.journal, live.over()).await.ok();
        }
        live.over().await;
    }

    /// Ends an attempt that was [begun](crate::Steward::begin) by hand with its result, once the
    /// order's `checks` have run. A
    /// [`Participant`](crate::Participant) returns its report instead.
    pub async fn report(self, report: Report) -> Result<(), Error> {
        self.line.submit(self.checked(report).await?).await
    }

    /// Ends an attempt that was begun by hand, and leaves its order open for the next. Dropping it
    /// does that too, but the digest then tells of an attempt that was stopped.
    pub async fn leave(self) -> Result<(), Error> {
        self.line.submit(Leave).await
    }

    /// Ends an attempt that was begun by hand as failed.
    pub async fn fail(self, reason: &str) -> Result<(), Error> {
        self.line.submit(GiveUp::Failed(reason.to_owned())).await
    }
}
