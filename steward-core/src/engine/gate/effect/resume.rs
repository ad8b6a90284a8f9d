//! A request whose effects were held: it waits, takes up the approval, or hears of the rejection.

use crate::artifacts::Id;
use crate::engine::approval::{Approval, Stage};
use crate::engine::command::Tx;
use crate::engine::gate::ask::Cause;
use crate::engine::gate::{Ask, ChangedAfter, Ruling};
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::work::Order;
use crate::error::Refusal;

/// What an earlier hold means for a request.
pub(in crate::engine::gate) enum AfterHold {
    /// There is none that still counts.
    None,
    /// It goes ahead with this approval.
    Approved(Id),
    Ruled(Ruling),
}

/// What a caller is told of a rejection.
pub(super) fn rejection(approval: u64, why: &str) -> String {
    let colon = if why.is_empty() { "" } else { ": " };
    format!("the Principal rejected {}{colon}{why}", Serial::Approval.text(approval))
}

impl Ask {
    /// Stands for this request among its order's holds. A check never takes up a participant's.
    pub(super) fn hold_key(&self, order: &Order) -> Fingerprint {
        Fingerprint::of(&(self.approval_key(order), self.check))
    }

    /// The hold that the caller has waited for, or else the oldest that nobody has taken up.
    fn own_hold(&self, tx: &Tx, order: &Order) -> Option<(u64, Approval)> {
        let awaited = self.awaited.as_ref().and_then(|id| Serial::Approval.revision(id.as_str()));
        let key = std::cell::LazyCell::new(|| self.hold_key(order));
        let all = awaited.into_iter().chain(tx.data.holds.under(order.seq).map(|(seq, ())| seq));
        let mut all = all.filter_map(|seq| Some((seq, tx.data.approvals.get(&seq)?)));
        let (seq, approval) = all.find(|(seq, it)| {
            let outdated = matches!(it.stage, Stage::Rejected(_)) && {
                // After a retry or new work, the same command may well do something else.
                *seq < order.past.retried
                    || (awaited != Some(*seq)
                        && tx.changed_after(order, *seq, u64::MAX) != ChangedAfter::No)
            };
            let own = it.held.as_ref().is_some_and(|held| held.request_key == *key);
            own && it.stage != Stage::Used && !outdated
        })?;
        Some((seq, approval.clone()))
    }

    /// Rules on a request if it was held. `newest_twin` is the latest effect that it may repeat.
    pub(in crate::engine::gate) fn after_hold(
        &self,
        tx: &mut Tx,
        newest_twin: Option<u64>,
    ) -> Result<AfterHold, Refusal> {
        let (order, _) = tx.attempt(tx.by)?;
        let Some((seq, approval)) = self.own_hold(tx, order) else { return Ok(AfterHold::None) };
        let id: Id = Serial::Approval.id(seq)?;
        let runs_again = approval.held.as_ref().is_some_and(|held| held.runs_again);
        let ran = approval.held.as_ref().and_then(|it| Serial::Action.revision(it.action.as_str()));
        let is_outdated_check = self.check.is_some()
            && !runs_again
            && tx.changed_after(order, ran.unwrap_or(seq), u64::MAX) != ChangedAfter::No;
        let void = match &approval.stage {
            Stage::Used => return Ok(AfterHold::None),
            Stage::Rejected(why) => {
                let cause = Cause { conflict: None, rejected: Some(id) };
                return self.deny_with(tx, &rejection(seq, why), cause).map(AfterHold::Ruled);
            }
            Stage::Lapsed(why) => {
                let denial = format!("{id} is void, because {why}");
                return self.deny(tx, &denial, None).map(AfterHold::Ruled);
            }
            Stage::Pending | Stage::Approved if tx.at >= approval.expires_at => {
                tx.lapse(seq, "it expired")?;
                return self.after_hold(tx, newest_twin);
            }
            _ if is_outdated_check => "the work went on after its check had run",
            Stage::Pending => return Ok(AfterHold::Ruled(Ruling::Pending(id))),
            Stage::Approved if newest_twin > Some(seq) => {
                "it did not show an effect that this may repeat"
            }
            Stage::Approved => match (approval.versions.filter(|_| runs_again), self.inspected()) {
                (Some(_), None) => return Ok(AfterHold::Ruled(Ruling::Inspect(None))),
                (Some(then), Some(now)) if then != Fingerprint::of(&now.versions) => {
                    "what its request depends on changed after that was approved"
                }
                _ => return Ok(AfterHold::Approved(id)),
            },
        };
        tx.lapse(seq, void)?;
        Ok(AfterHold::None)
    }
}
