//! Choosing a participant by capability, health, independence and cost (§12).

use std::sync::Arc;

use crate::artifacts::{Health, ParticipantCard, ParticipantId, WorkOrder};
use crate::engine::State;
use crate::engine::registry::Card;
use crate::error::{Refusal, ensure, refusal};

impl State {
    /// What makes two participants likely to be wrong together, if anything does.
    pub(crate) fn correlation(&self, one: &ParticipantId, other: &ParticipantId) -> Option<String> {
        let group = |id| self.data.participants.get(id)?.document.independence_group.as_ref();
        if one == other {
            return Some(format!("both are {one}"));
        }
        let shared = group(one).filter(|shared| Some(*shared) == group(other))?;
        Some(format!("{one} and {other} are both in independence group {shared}"))
    }

    /// Refuses an assignee who lacks what the order asks for.
    pub(crate) fn ensure_fit(&self, order: &WorkOrder, who: &ParticipantId) -> Result<(), Refusal> {
        let (id, card) = (&order.work_order_id, &self.participant(who.as_str())?.document);
        for capability in &order.capabilities {
            ensure!(
                card.capabilities.contains(capability),
                NoRoute,
                "{id} needs {capability}, which {who} lacks"
            );
        }
        for other in order.independent_of.iter().filter_map(|other| self.data.orders.get(other)) {
            if let Some(tie) = self.correlation(who, &other.assignee) {
                return Err(refusal!(
                    NoRoute,
                    "{id} must be independent of {}, but {tie}",
                    other.id()
                ));
            }
        }
        Ok(())
    }

    /// The best participant that `fits`, and why: the least `penalty`, then health, then cost.
    pub(crate) fn choose(
        &self,
        wanted: &str,
        fits: impl Fn(&ParticipantCard) -> bool,
        penalty: impl Fn(&ParticipantCard) -> bool,
    ) -> Option<(ParticipantId, Arc<str>)> {
        let usable = |card: &&Card<ParticipantCard>| {
            !card.revoked && card.health != Health::Unavailable && fits(&card.document)
        };
        let candidates: Vec<_> = self.data.participants.values().filter(usable).collect();
        let best = candidates.iter().min_by_key(|card| {
            let cost = card.document.cost_class;
            (penalty(&card.document), card.health != Health::Available, cost.is_none(), cost)
        })?;
        let cost = best.document.cost_class.map_or("unstated", |cost| cost.as_str());
        let (count, health) = (candidates.len(), best.health);
        let reason = format!("best of {count} with {wanted}: health {health}, cost {cost}");
        Some((best.document.participant_id.clone(), reason.into()))
    }

    /// Chooses who does an order, from those that `allowed` lets through.
    pub(crate) fn route(
        &self,
        order: &WorkOrder,
        allowed: impl Fn(&ParticipantCard) -> bool,
    ) -> Result<(ParticipantId, Arc<str>), Refusal> {
        let mut wanted = match order.capabilities.as_slice() {
            [] => "any capability".to_owned(),
            capabilities => capabilities.join(" and "),
        };
        for other in &order.independent_of {
            wanted.push_str(&format!(", independent of {other}"));
        }
        let risk = self.risk_of(order);
        let fits = |card: &ParticipantCard| {
            let who = &card.participant_id;
            let checkable = |verifier| self.ensure_may_verify(risk, who, verifier).is_ok();
            allowed(card)
                && self.ensure_fit(order, who).is_ok()
                && order.verifier.as_ref().is_none_or(checkable)
        };
        let checks_itself =
            |card: &ParticipantCard| order.verifier.as_ref() == Some(&card.participant_id);
        self.choose(&wanted, fits, checks_itself).ok_or_else(|| {
            refusal!(
                NoRoute,
                "{} needs an available participant with {wanted}, and there is none",
                order.work_order_id
            )
        })
    }
}
