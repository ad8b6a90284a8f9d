//! Admitting a run file: whole or not at all, and only with approval if it changes what matters.

mod amend;
mod amendment;
mod file;
mod registry;
mod revise;
mod safeguard;
mod setup;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub(crate) use amend::{GoalAmended, GrantAmended, IntentAmended, increase};
pub use amendment::{Amendment, FieldChange};
pub use file::RunFile;
pub(crate) use setup::FilePlaced;
pub use setup::{Placed, Setup};

use super::State;
use super::actor::{Actor, Roles};
use super::approval::{Stage, Subject};
use super::command::{Command, Tx};
use super::event::{Event, Stamp};
use super::goal::Close;
use super::ids::{Fingerprint, Serial};
use super::misplaced::ensure_in_resources;
use crate::artifacts::{GrantId, Id};
use crate::error::{Refusal, ensure, refusal};

/// How many finished goals, and how many of their orders, stay open for later files to add to.
const KEPT_GOALS: usize = 20;
const KEPT_ORDERS: u32 = 2_000;

/// What came of a [`RunFile`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Admission {
    /// How the file differs from the record.
    pub amendments: Vec<Amendment>,
    /// The approval that the whole file waits for. If there is one, nothing of it was applied.
    pub waits_for: Option<Id>,
}

impl Command for RunFile {
    type Reply = Admission;

    fn decide(&self, tx: &mut Tx) -> Result<Admission, Refusal> {
        ensure!(*tx.by == Actor::Principal, Forbidden, "only the Principal admits a run file");
        tx.ensure_in_force()?;
        self.ensure_placed(tx)?;
        // Applying it is the one sure way to learn what it changes, and whether it is sound.
        let mut held = None;
        let applied = tx.atomically(|tx| {
            let amendments = self.apply(tx)?;
            if amendments.iter().any(|it| it.needs_approval) {
                held = Some(amendments);
                return Err(refusal!(NotReady, "the file waits for the Principal"));
            }
            Ok(amendments)
        });
        match held {
            Some(amendments) => self.seek_approval(tx, amendments),
            None => Ok(Admission { amendments: applied?, waits_for: None }),
        }
    }
}

impl RunFile {
    /// Its other paths are relative to its folder, so its patterns are easily taken to be too.
    fn ensure_placed(&self, state: &State) -> Result<(), Refusal> {
        let policy = self.relationship.iter();
        let policy = policy.map(|it| (Id::from(&it.relationship_id), &it.standing_authority.rules));
        let grants = self.plan.grants.iter().filter(|it| !it.rules.is_empty());
        let grants = grants.map(|it| (Id::from(&it.authority_grant_id), &it.rules));
        policy.chain(grants).try_for_each(|(id, rules)| {
            let cards = self.resources.iter().chain(state.resource_cards());
            ensure_in_resources(id.as_str(), rules, cards, self.folder.as_deref())
                .map_err(|refusal| refusal.about(id))
        })
    }

    fn apply(&self, tx: &mut Tx) -> Result<Vec<Amendment>, Refusal> {
        let before = tx.revision();
        let mut amendments = Vec::from_iter(self.establish(tx)?);
        if tx.data.meta.revoked {
            return Ok(amendments);
        }
        amendments.extend(self.register(tx)?);
        self.plan.record(tx, |tx, part| {
            let amendment = tx.revise(part)?;
            let settled = amendment.is_some();
            amendments.extend(amendment);
            Ok(settled)
        })?;
        self.withdraw_other_versions(tx)?;
        if tx.revision() > before {
            self.close_finished_goals(tx)?;
        }
        Ok(amendments)
    }

    fn seek_approval(&self, tx: &mut Tx, amendments: Vec<Amendment>) -> Result<Admission, Refusal> {
        let changes: Vec<_> = amendments.iter().filter(|it| it.needs_approval).cloned().collect();
        // If the record changes meanwhile, the same file is another change than the one shown.
        let key = Fingerprint::of(&("file", self.fingerprint(), &changes));
        let seq = match tx.approval_for(&key) {
            Some((seq, it)) if it.is(&Stage::Approved, tx.at) => {
                let restated = self.restated(&changes);
                tx.emit(FileApproved { approval: Serial::Approval.id(seq)?, restated })?;
                self.apply(tx)?;
                return Ok(Admission { amendments, waits_for: None });
            }
            Some((seq, it)) if it.is(&Stage::Pending, tx.at) => seq,
            Some((seq, it)) if matches!(it.stage, Stage::Rejected(_)) && !self.ask_again => {
                let id = Serial::Approval.text(seq);
                return Err(refusal!(Ended, "the Principal rejected these changes as {id}"));
            }
            _ => {
                self.withdraw_other_versions(tx)?;
                let file = self.file.clone().unwrap_or_else(|| "a run file".into());
                let mut ids: Vec<_> = changes.iter().take(5).map(|it| it.id.to_string()).collect();
                ids.extend(changes.get(5).map(|_| format!("{} more", changes.len() - 5)));
                let reason = format!("{file} changes {}", ids.join(", "));
                tx.ask(key, Subject::File { file, changes }, &reason)?
            }
        };
        Ok(Admission { amendments, waits_for: Some(Serial::Approval.id(seq)?) })
    }

    /// The ended grants among the changes, each with its new content.
    fn restated(&self, changes: &[Amendment]) -> Vec<(GrantId, Fingerprint)> {
        let ended = changes.iter().filter(|it| it.passed_over.is_some());
        let ended: HashSet<_> = ended.map(|it| it.id.as_str()).collect();
        let grants =
            self.plan.grants.iter().filter(|it| ended.contains(it.authority_grant_id.as_str()));
        grants.map(|it| (it.authority_grant_id.clone(), Fingerprint::of(it))).collect()
    }

    fn withdraw_other_versions(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let is_ours = |subject: &Subject| matches!(subject, Subject::File { file, .. } if Some(file) == self.file.as_ref());
        let open = tx.data.approvals.iter().filter(|(_, it)| it.is_open() && is_ours(&it.subject));
        let open: Vec<_> = open.map(|(seq, _)| *seq).collect();
        open.into_iter().try_for_each(|seq| tx.lapse(seq, "the file has changed again"))
    }

    /// The digest shows every open goal, so those that finished long ago must not pile up.
    fn close_finished_goals(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let (plan, pending) = (&self.plan, tx.pending(tx.at));
        let named = (plan.goals.iter().map(|it| &it.goal_contract_id))
            .chain(plan.orders.iter().map(|it| &it.goal_contract_id))
            .chain(plan.grants.iter().filter_map(|it| it.goal_contract_id.as_ref()));
        let needed: HashSet<_> =
            named.chain(pending.iter().filter_map(|it| it.goal_contract_id.as_ref())).collect();
        let mut finished: Vec<_> = (tx.data.goals.values())
            .filter(|it| it.is_open() && it.open_orders == 0 && (it.orders > 0 || it.revoked))
            .filter(|it| !needed.contains(it.id()))
            // An initiative ends by a cycle's verdict, and its project caps how many are open.
            .filter(|it| it.charter.is_none() || it.revoked)
            .map(|it| (it.seq, it.orders, it.id().clone()))
            .collect();
        finished.sort_unstable();
        let mut orders: u64 = finished.iter().map(|(_, orders, _)| u64::from(*orders)).sum();
        let mut goals = finished.len();
        for (_, own, goal) in finished {
            if goals == 1 || (goals <= KEPT_GOALS && orders <= KEPT_ORDERS.into()) {
                break;
            }
            Close { goal, answer: String::new(), follow_ups: Vec::new() }.decide(tx)?;
            (goals, orders) = (goals - 1, orders - u64::from(own));
        }
        Ok(())
    }
}

/// The approval of a changed run file is used. The changes follow it in the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileApproved {
    approval: Id,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    restated: Vec<(GrantId, Fingerprint)>,
}

impl Event for FileApproved {
    const BY: Roles = Roles::PRINCIPAL;

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let (_, approval) = state.approval(self.approval.as_str())?;
        ensure!(
            matches!(*approval.subject, Subject::File { .. })
                && approval.is(&Stage::Approved, stamp.at),
            Forbidden,
            "{} is not an unused approval of a run file",
            self.approval
        );
        Ok(())
    }

    fn apply(self, state: &mut State, _: &Stamp) {
        if let Some(seq) = Serial::Approval.revision(self.approval.as_str()) {
            state.update_approval(seq, |approval| approval.stage = Stage::Used);
        }
        for (grant, content) in self.restated {
            state.data.restated.insert(grant, content);
        }
    }
}
