//! An attempt issues orders, some of which an earlier attempt may have issued in other words.

use std::collections::HashSet;
use std::sync::Arc;

use super::command::{Command, Tx};
use super::escalation::Escalation;
use super::gate::Repeat;
use super::ids::Fingerprint;
use super::plan::{Part, Plan};
use super::resume::Given;
use super::text::cut;
use super::work::{Order, with_words_of};
use crate::artifacts::{EscalationReason, EscalationRequest, GoalId, WorkOrder};
use crate::error::Refusal;

const SAME: &str = "same";

pub(crate) struct Delegate(pub(crate) Plan);

impl Delegate {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let Plan { intents, goals, grants, orders } = &self.0;
        Fingerprint::of(&("delegate", intents, goals, grants, orders))
    }

    /// Whether new words would stop an order in an action, and so leave the outcome unknown.
    fn would_cut_short(&self, tx: &Tx) -> bool {
        let is_unsafe = |(seq, ()): (u64, &())| {
            tx.data.actions.get(&seq).is_some_and(|it| it.call.repeat == Repeat::Unsafe)
        };
        let restated = self.0.orders.iter().filter_map(|it| tx.reissued(it)?.words);
        let mut known = restated.filter_map(|it| tx.data.orders.get(&it.work_order_id));
        known.any(|order| tx.data.unsettled.under(order.seq).any(is_unsafe))
    }
}

impl Tx<'_> {
    /// What a plan's order comes to if an earlier attempt of the same issuer has used its id.
    ///
    /// Other words may be the same task or another, and nothing can tell which. So the order takes
    /// them, and the repeat guard keeps it from doing anything twice. Unless its issuer has new
    /// instructions, it keeps all its other terms, since a model names a grant anew each time.
    fn reissued(&self, new: &WorkOrder) -> Option<Reissued> {
        let ((own, run), known) =
            (self.attempt(self.by).ok()?, self.data.orders.get(&new.work_order_id)?);
        let stated = known.seq.max(known.past.instructed);
        let earlier = known.parent.as_ref() == Some(own.id()) && stated < run.since;
        let (old, corrected) = (&*known.document, stated < own.past.instructed);
        let order = with_words_of(old, new);
        let same_hands = new.assigned_to.iter().all(|it| *it == known.assignee);
        let fits = if corrected { order == *new } else { same_hands };
        let said_same = self.rewording(known).is_some_and(|it| it.answer.as_deref() == Some(SAME));
        let changes = order != *old && (corrected || !said_same);
        (earlier && known.verifies.is_none() && old != new && fits)
            .then(|| Reissued { words: changes.then(|| Arc::new(order)), corrected })
    }

    fn rewording(&self, order: &Order) -> Option<&Escalation> {
        self.data.escalations.get(rewording_id(order).as_str())
    }

    /// What to ask before an order gets new words, if it has had some already. An issuer that
    /// rewords after every break would otherwise reopen it for ever.
    fn question_on(&self, new: &WorkOrder) -> Result<Option<EscalationRequest>, Refusal> {
        let reworded = self.reissued(new).is_some_and(|it| it.words.is_some() && !it.corrected);
        let known = self.data.orders.get(&new.work_order_id);
        let Some(known) = known.filter(|it| reworded && it.past.instructed != 0) else {
            return Ok(None);
        };
        if let Some(asked) = self.rewording(known) {
            return Ok(asked.answer.is_none().then(|| (*asked.document).clone()));
        }
        let question = format!(
            "{} is to do {}. Its issuer now asks for {}. Is that the same task? `same` \
             keeps it, whatever words its issuer uses from now on; `new` starts it again.",
            known.id(),
            words_of(&known.document),
            words_of(new),
        );
        let reason = EscalationReason::ValueChoiceRequired;
        let request = EscalationRequest::new(rewording_id(known), known.goal(), reason)?;
        Ok(Some(request.question(question).options([SAME, "new"])))
    }
}

/// All that an order says is to be done.
fn words_of(order: &WorkOrder) -> String {
    let WorkOrder { task, success_criteria, non_goals, context_refs, checks, .. } = order;
    let lists = [
        ("criteria", success_criteria),
        ("not", non_goals),
        ("context", context_refs),
        ("checks", checks),
    ];
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    cut(&lists
        .fold(format!("{task:?}"), |words, (name, list)| format!("{words}, {name}: {list:?}")))
}

/// The id of the question whether other words for an order, as it is stated now, mean the same.
fn rewording_id(order: &Order) -> String {
    format!("reworded-{}-{}", order.seq, order.past.instructed)
}

struct Reissued {
    /// The order in its new words, if it has any.
    words: Option<Arc<WorkOrder>>,
    /// Whether its issuer has been told something else since it last stated it.
    corrected: bool,
}

impl Command for Delegate {
    type Reply = Given;

    fn decide(&self, tx: &mut Tx) -> Result<Given, Refusal> {
        for order in &self.0.orders {
            if let Some(question) = tx.question_on(order)? {
                return Ok(Given::Asks(question.into()));
            }
        }
        if self.would_cut_short(tx) {
            return Ok(Given::Later);
        }
        // The grants of an order that is found again would only reserve its budget twice.
        let (found, new): (Vec<_>, Vec<_>) = self
            .0
            .orders
            .iter()
            .partition(|order| tx.reissued(order).is_some_and(|it| !it.corrected));
        let cited = |orders: Vec<&Arc<WorkOrder>>| {
            let grants =
                orders.into_iter().flat_map(|it| [&it.authority_grant_id, &it.verifier_grant_id]);
            grants.flatten().cloned().collect::<HashSet<_>>()
        };
        let unneeded = &cited(found) - &cited(new);
        self.0.record(tx, |tx, part| match part {
            Part::Grant(grant) => Ok(unneeded.contains(&grant.authority_grant_id)),
            Part::Order(order) => match tx.reissued(order) {
                Some(Reissued { words: Some(words), corrected }) => {
                    tx.restate(&words, corrected).map(|()| true)
                }
                found => Ok(found.is_some()),
            },
            Part::Intent(_) | Part::Goal(_) => Ok(false),
        })?;
        Ok(Given::Yes)
    }

    fn goal(&self) -> Option<&GoalId> {
        Command::goal(&self.0)
    }
}
