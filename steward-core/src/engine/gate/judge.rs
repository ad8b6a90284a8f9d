//! The verdict on one call: its grants, its resources, its budget, and what is still unknown.

use std::sync::Arc;

use super::request::{BARRED, Repeat, resource_id};
use crate::artifacts::{Budget, Health, ResourceCard, RiskLevel, Timestamp};
use crate::engine::State;
use crate::engine::budget::CALLS;
use crate::engine::grant::Standing;
use crate::engine::ids::Serial;
use crate::engine::work::Order;
use crate::error::{Refusal, ensure, refusal};
use crate::policy::{Decision, Params, Verdict, normalize_resource, only_reads};

/// A call that is not denied.
pub(super) struct Judgement {
    /// Whether the Principal has to approve it.
    pub(super) confirm: bool,
    /// The grant and rule that decided, or what else makes it need approval.
    pub(super) reason: String,
    /// What it takes from the budget, apart from one of `calls`.
    pub(super) charges: Budget,
    /// The cards of the resources that it touches.
    pub(super) cards: Vec<Arc<ResourceCard>>,
    /// A resource that has to be probed first, and whether it was last found unavailable.
    pub(super) doubted: Option<(Arc<ResourceCard>, bool)>,
}

impl State {
    /// Refuses every action of an order that cannot act at all.
    pub(super) fn ensure_may_act(&self, order: &Order, now: Timestamp) -> Result<(), Refusal> {
        let id = order.id();
        for grant in self.chain(order.grant.as_ref()) {
            ensure!(grant.standing == Standing::Live, Revoked, "{} is not in force", grant.id());
        }
        // The engine ends such attempts at once, so only a forged log gets this far.
        let fenced = order.run().is_some_and(|run| run.term != self.term());
        ensure!(!order.held && !fenced, Revoked, "the Principal has stopped {id}");
        ensure!(!self.only_delegates(order), Forbidden, "{id} holds its grant only to delegate it");
        ensure!(!self.is_overdue(order, now), OverBudget, "{id} has run out of time");
        Ok(())
    }

    /// A call whose effects were `held` has already been counted among the `calls`.
    pub(super) fn ensure_can_pay(
        &self,
        order: &Order,
        charges: &Budget,
        held: bool,
    ) -> Result<(), Refusal> {
        let calls = charges.get(CALLS).copied().unwrap_or(0).saturating_add(u64::from(!held));
        let others = charges.iter().filter(|(name, _)| *name != CALLS);
        let amounts = others.map(|(name, amount)| (name.as_str(), *amount)).chain([(CALLS, calls)]);
        self.ensure_affordable(&order.id().clone().into(), amounts)
    }

    /// Judges all that a call touches, when it was `asked` for by that name. A denial is the error.
    /// Whether the order can pay is a question of its own, since an earlier outcome costs nothing.
    pub(super) fn judge<'a>(
        &self,
        order: &Order,
        asked: &str,
        touches: impl Iterator<Item = (&'a str, &'a str, bool)> + Clone,
        params: &Params,
        repeat: Repeat,
        now: Timestamp,
    ) -> Result<Judgement, Refusal> {
        self.ensure_may_act(order, now)?;
        self.ensure_within_projects(order, touches.clone(), params, now)?;
        let compiled = self.authority(order.grant.as_ref())?;
        let authority = &compiled.authority;
        let (mut lowest, mut actions) = (None, Vec::<&str>::new());
        let (mut cards, mut doubted) = (Vec::<Arc<ResourceCard>>::new(), None);
        let changes = repeat != Repeat::ReadOnly;
        // Whoever restricts `move` or a tool's name means it, though no grant has to give those.
        let renamed = !touches.clone().any(|(action, ..)| action.eq_ignore_ascii_case(asked));
        for (action, resource, unlisted) in touches.clone() {
            ensure!(action != BARRED, Forbidden, "{resource}");
            let decision = if unlisted {
                authority.check_unlisted(action, resource, params, now)
            } else {
                authority.check(action, resource, params, now)
            };
            let by_name = renamed
                .then(|| authority.check_restrictions(asked, resource, params, now))
                .flatten();
            let decision =
                by_name.filter(|it| it.verdict() < decision.verdict()).unwrap_or(decision);
            ensure!(decision.verdict() != Verdict::Deny, ExceedsAuthority, "{decision}");
            ensure!(
                !order.read_only || (!changes && only_reads(action)),
                ExceedsAuthority,
                "{} may only read, so it cannot {action}",
                order.id()
            );
            if lowest.is_none_or(|lowest: Decision| decision.verdict() < lowest.verdict()) {
                lowest = Some(decision);
            }
            if !actions.iter().any(|known| known.eq_ignore_ascii_case(action)) {
                actions.push(action);
            }
            let id = resource_id(resource);
            if !cards.iter().any(|card| card.resource_id == *id) {
                let card = self.resource(id)?;
                let risk = order.risk.max(card.document.mutation_risk.unwrap_or_default());
                let down = card.health == Health::Unavailable;
                if down
                    || (doubted.is_none()
                        && changes
                        && risk == RiskLevel::High
                        && self.is_stale(card, now))
                {
                    doubted = Some((card.document.clone(), down));
                }
                cards.push(card.document.clone());
            }
        }
        let lowest = lowest.ok_or_else(|| refusal!(Invalid, "the request names no resource"))?;
        let (verdict, mut reason) = (lowest.verdict(), lowest.to_string());

        let mut charges = Budget::new();
        for action in actions {
            for (name, amount) in
                authority.charges(action, params).map_err(|it| refusal!(OverBudget, "{it}"))?
            {
                let total = charges.entry(name).or_default();
                *total = total.saturating_add(amount);
            }
        }

        let stale = doubted.as_ref().map(|(card, _)| {
            format!(
                "the risk is high, and nothing has shown lately that {} is as its card says",
                card.resource_id
            )
        });
        let doubt = self.unknown_twin(touches).or(stale);
        let confirm = verdict == Verdict::Confirm || doubt.is_some();
        if let Some(doubt) = doubt {
            reason = if verdict == Verdict::Confirm {
                format!("{reason}; also, {doubt}")
            } else {
                doubt
            };
        }
        Ok(Judgement { confirm, reason, charges, cards, doubted })
    }

    /// Judges one of an order's checks. Whoever issued the order named it, so that one's authority
    /// is enough, though the program is still confined as the order's own would be.
    pub(super) fn judge_order_check(
        &self,
        order: &Order,
        judge: impl Fn(&Order) -> Result<Judgement, Refusal>,
        now: Timestamp,
    ) -> Result<Judgement, Refusal> {
        self.ensure_may_act(order, now)?;
        judge(order).or_else(|_| {
            let issuer = order.parent.as_ref().and_then(|id| self.data.orders.get(id));
            judge(&Order {
                grant: issuer.and_then(|it| it.grant.clone()),
                holds_grant: issuer.is_some_and(|it| it.holds_grant),
                read_only: issuer.is_some_and(|it| it.read_only),
                ..order.clone()
            })
        })
    }

    /// Says which action of unknown outcome a call might repeat.
    fn unknown_twin<'a>(
        &self,
        touches: impl Iterator<Item = (&'a str, &'a str, bool)>,
    ) -> Option<String> {
        if self.data.unknown.is_empty() {
            return None;
        }
        let key = |(action, resource, _): (&str, &str, bool)| {
            let resource = normalize_resource(resource).unwrap_or(resource.into()).to_lowercase();
            (!only_reads(action)).then(|| (action.to_ascii_lowercase(), resource))
        };
        let wanted: std::collections::HashSet<_> = touches.filter_map(key).collect();
        self.data.unknown.keys().filter(|_| !wanted.is_empty()).find_map(|seq| {
            let call = &self.data.actions.get(seq)?.call;
            let same = call.touched().filter_map(key).any(|it| wanted.contains(&it));
            // The ruling is part of the chain, so it quotes no parameter.
            let (id, action, places) = (Serial::Action.text(*seq), &call.action, &call.resources);
            same.then(|| {
                format!("nobody knows yet whether {id} ({action} {}) happened", places.join(" "))
            })
        })
    }
}
