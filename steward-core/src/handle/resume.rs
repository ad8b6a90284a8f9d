//! What the host does before it hands an attempt to its participant.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::attempt::Attempt;
use super::lease::Lease;
use crate::artifacts::{EscalationReason, EscalationRequest, Id};
use crate::engine::ids::Serial;
use crate::engine::resume::{ActionUndone, Undo};
use crate::engine::text::remark;
use crate::engine::{Escalate, State};
use crate::error::Error;
use crate::store::StoreError;
use crate::sync::guarded;

impl Attempt {
    /// Reads the order's checkpoint, and undoes the local changes of a program that starts afresh.
    pub(crate) async fn resumed(mut self) -> Result<Self, Error> {
        if let Some(record) = self.assignment.resumption.checkpoint {
            let checkpoint =
                self.line.noting_outage(self.line.shared.journal.payload(record).await)?;
            Arc::make_mut(&mut self.assignment).checkpoint = checkpoint;
        }
        for undo in &self.assignment.resumption.undo {
            // Boxed, since every attempt would otherwise carry this large future.
            Box::pin(self.take_back(undo)).await?;
        }
        Ok(self)
    }

    async fn take_back(&self, undo: &Undo) -> Result<(), Error> {
        let action: Id = Serial::Action.id(undo.action)?;
        let stands = match self.undo(undo).await? {
            Ok(()) => false,
            Err(why) => self.ask_to_go_on(&action, undo, &why).await.map(|()| true)?,
        };
        self.line.submit(ActionUndone { action, stands }).await
    }

    async fn undo(&self, undo: &Undo) -> Result<Result<(), String>, Error> {
        let shared = &self.line.shared;
        let kept: Option<Value> = match undo.kept {
            Some(record) => self.line.noting_outage(shared.journal.payload(record).await)?,
            None => None,
        };
        let runner = undo.request.resources.first().and_then(|path| shared.runner(path));
        let lease = Lease(Some(self.line.clone()));
        let undone = match (kept, runner) {
            (Some(kept), Some(runner)) => {
                guarded(runner.undo(&kept, &lease)).await.and_then(|it| it)
            }
            (Some(_), None) => Err("this host has no runner for it".to_owned()),
            (None, _) => Err("nothing was kept of what it replaced".to_owned()),
        };
        // If the store was away, that is no question for the Principal, and the next attempt undoes it.
        let outage = self.line.live.outage.load(Relaxed);
        match undone {
            Err(why) if outage => Err(StoreError::Unavailable(why).into()),
            undone => Ok(undone),
        }
    }

    async fn ask_to_go_on(&self, action: &Id, undo: &Undo, why: &str) -> Result<(), Error> {
        let (order, id) = (self.order(), format!("undo-{action}"));
        let question = format!(
            "{} starts again from the top, but {action} ({}) cannot be undone: {}. Put things as \
             they should be before it starts, and then answer, or revoke the order.",
            order.work_order_id,
            undo.request,
            remark(why)
        );
        let new =
            EscalationRequest::new(&id, &order.goal_contract_id, EscalationReason::RiskAcceptance)?;
        let new = new.question(question).options(["go on"]);
        // An earlier attempt may have asked for another reason.
        let known = move |state: &State, _| Some(state.escalation(&id).ok()?.document.clone());
        let known = self.line.noting_outage(self.line.shared.journal.view(false, known).await)?;
        self.line.until(Arc::new(Escalate(known.map_or(new, Arc::unwrap_or_clone)))).await.map(drop)
    }
}
