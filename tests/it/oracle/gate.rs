//! Permits: each is covered by the policy, the chain, an approval and the budget.

use std::sync::Arc;

use serde_json::Value;
use steward_core::artifacts::{AuthorityGrant, Budget, Charge, Timestamp};
use steward_core::policy::{Authority, Params, Verdict};

use super::{Action, Approval, Entry, Grant, Oracle, Ruling, require};

/// The action and the resources of a recorded request.
pub(super) fn touches(request: &Value) -> impl Iterator<Item = (&str, &str)> {
    let resources = request["resources"].as_array().into_iter().flatten();
    resources.map(|resource| (request["action"].as_str().unwrap(), resource.as_str().unwrap()))
}

impl Action {
    /// Whether it may have happened, and doing it again might do harm.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.outcome.as_deref(), Some("unknown" | "abandoned")) && self.is_unsafe()
    }

    pub fn is_unsafe(&self) -> bool {
        self.request["repeat"].is_null()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.outcome.as_deref() == Some("failed")
    }
}

impl Oracle {
    pub(super) fn fold_gate(&mut self, entry: &Entry) -> Ruling {
        let lifetime = self.relationship().work_policy.approval_ttl.as_duration();
        let expires = entry.at.saturating_add(lifetime);
        match entry.event.as_str() {
            "grant_issued" => return self.issue_grant(entry),
            "action_permitted" => return self.permit(entry),
            "approval_asked" => {
                let subject = entry.data["subject"].clone();
                let (shows_earlier, approved) = (entry.data["earlier"].is_string(), false);
                let asked = Approval {
                    subject,
                    shows_earlier,
                    approved,
                    used: false,
                    void: false,
                    expires,
                };
                self.approvals.insert(format!("approval-{}", entry.rev), asked);
            }
            "approval_decided" => {
                let it = self.approvals.get_mut(entry.text("approval")).ok_or("it is not asked")?;
                require!(!it.void && !it.approved && entry.at < it.expires, "it is not pending");
                it.approved = entry.data["approved"] == true;
                (it.void, it.expires) = (!it.approved, expires);
                if let Some(grant) = it.subject["grant"]["authority_grant_id"].as_str() {
                    self.grants.get_mut(grant).unwrap().approved = it.approved;
                }
            }
            "approval_lapsed" => {
                self.approvals.get_mut(entry.text("approval")).unwrap().void = true
            }
            "action_settled" => {
                let action = self.action(entry)?;
                let had_failed = action.has_failed();
                require!(action.outcome.as_deref() != Some("done"), "what is done stays done");
                let outcome = &entry.data["outcome"];
                let name = outcome.as_object().and_then(|it| it.keys().next().cloned());
                action.outcome = name.or(outcome.as_str().map(str::to_owned));
                action.written_off |=
                    entry.by == super::Actor::Principal && outcome.get("done").is_none();
                action.passed = entry.data["exit"]["success"] == true;
                // An effect that did not happen costs nothing but its call.
                if action.has_failed() != had_failed && action.request["repeat"] != "read_only" {
                    let (order, charges) = (action.order.clone(), action.charges.clone());
                    for (name, amount) in charges.into_iter().filter(|(name, _)| name != "calls") {
                        let amount = amount.cast_signed();
                        self.spend(&order, &name, if had_failed { amount } else { -amount });
                    }
                }
            }
            "action_undone" => self.action(entry)?.undone = entry.data["stands"] != true,
            "spent" => self.spend(entry.text("order"), entry.text("name"), entry.read("amount")),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn action(&mut self, entry: &Entry) -> Result<&mut Action, String> {
        let number = entry.text("action").trim_start_matches("act-").parse().unwrap();
        Ok(self.actions.get_mut(&number).ok_or("there is no such action")?)
    }

    /// The grant that a record's author acts under, and how far it may delegate.
    pub(super) fn own_grant(&self, entry: &Entry) -> (Option<String>, u32) {
        let Some(order) = entry.author().map(|id| &self.orders[id]) else {
            return (None, self.relationship().standing_authority.delegation_depth);
        };
        let held = order.grant.as_ref().filter(|_| order.holds);
        (order.grant.clone(), held.map_or(0, |id| self.grants[id].document.delegation_depth))
    }

    fn issue_grant(&mut self, entry: &Entry) -> Ruling {
        let document: AuthorityGrant = entry.read("grant");
        let (own, depth) = self.own_grant(entry);
        let named =
            document.derived_from.as_ref().and_then(|id| self.grants.get_key_value(id.as_str()));
        let depth = named.map_or(depth, |(_, parent)| parent.document.delegation_depth);
        require!(document.delegation_depth < depth, "it is delegated too far");
        let parent = named.map(|(id, _)| id.clone()).or(own.clone());
        let mut above =
            std::iter::successors(parent.as_ref(), |id| self.grants[*id].parent.as_ref());
        require!(own.is_none_or(|own| above.any(|id| *id == own)), "its issuer lacks its parent");
        let beyond = entry.data["beyond"] == true;
        require!(!beyond || (parent.is_none() && entry.author().is_none()), "it cannot go beyond");
        let alone = Arc::new(Authority::new(&document).unwrap());
        let id = document.authority_grant_id.to_string();
        let grant = Grant { document: Arc::new(document), alone, parent, beyond, approved: false };
        require!(self.grants.insert(id, grant).is_none(), "its id is taken");
        Ok(())
    }

    /// The lowest verdict of the policy and of each grant of an order's chain, taken one by one.
    pub(super) fn verdict(
        &self,
        id: &str,
        (action, resource): (&str, &str),
        params: &Params,
        at: Timestamp,
    ) -> Verdict {
        let (order, policy) = (&self.orders[id], self.policy.as_ref().unwrap());
        let chain: Vec<_> = self.chain(id).map(|id| &self.grants[id]).collect();
        if (order.read_only && !action.eq_ignore_ascii_case("read"))
            || (order.holds && chain[0].document.delegate_only)
            || chain.iter().any(|grant| grant.beyond && !grant.approved)
        {
            return Verdict::Deny;
        }
        let lifted = chain.iter().any(|grant| grant.beyond);
        let root = if lifted { &policy.restrictions } else { &policy.whole };
        let links = chain.iter().map(|grant| &*grant.alone).chain([root]);
        links.map(|link| link.check(action, resource, params, at).verdict()).min().unwrap()
    }

    fn permit(&mut self, entry: &Entry) -> Ruling {
        let (id, request) = (entry.author().ok_or("only an attempt acts")?, &entry.data["request"]);
        require!(self.orders[id].active, "{id} holds no slot");
        self.require_alone(id, entry.at)?;
        let mut supports = self.supports(id);
        let managed = |(_, path): (_, &str)| path.split('/').next().unwrap().to_owned();
        supports.extend(touches(request).map(managed));
        let revoked = supports.intersection(&self.revoked).next();
        require!(revoked.is_none(), "it comes after the revocation of {revoked:?}");

        let params = request["params"].as_object().cloned().unwrap_or_default();
        let verdict = touches(request).map(|it| self.verdict(id, it, &params, entry.at)).min();
        require!(verdict > Some(Verdict::Deny), "the policy and the chain deny {request}");
        let mut doubts = self.actions.values().filter(|action| action.is_in_doubt());
        let twin =
            doubts.any(|it| touches(&it.request).any(|it| touches(request).any(|own| own == it)));
        match entry.data["approval"].as_str() {
            Some(approval) => self.use_approval(approval, id, entry)?,
            None if twin => return Err("it may repeat an action of unknown outcome".to_owned()),
            None => require!(verdict == Some(Verdict::Allow), "{request} needs approval"),
        }

        let charges = self.price(request["action"].as_str().unwrap(), &params)?;
        for (name, amount) in charges.clone() {
            self.spend(id, &name, amount.cast_signed());
            for payer in self.payers(id) {
                let (spent, limit) = (self.spent[&payer][&name], self.limit(&payer, &name));
                require!(limit.is_none_or(|limit| spent <= limit), "{payer} is over its {name}");
            }
        }
        let check = entry.data["check"].as_u64();
        self.orders.get_mut(id).unwrap().checks.extend(check.zip(Some(entry.rev)));
        let action = Action {
            order: id.to_owned(),
            request: request.clone(),
            outcome: None,
            written_off: false,
            called_new: self.is_called_new(entry),
            key: entry.data["key"].as_str().map(str::to_owned),
            known_to: self.orders[id].attempt,
            answered: [].into(),
            charges,
            passed: false,
            is_check: check.is_some(),
            undone: false,
        };
        self.actions.insert(entry.rev, action);
        Ok(())
    }

    fn use_approval(&mut self, id: &str, order: &str, entry: &Entry) -> Ruling {
        let it = self.approvals.get_mut(id).ok_or("its approval was never asked for")?;
        require!(it.approved && !it.void && entry.at < it.expires, "{id} is not in force");
        require!(!std::mem::replace(&mut it.used, true), "{id} is used twice");
        let exact = it.subject["order"] == order && it.subject["request"] == entry.data["request"];
        require!(exact, "{id} is for something else");
        Ok(())
    }

    fn price(&self, action: &str, params: &Params) -> Result<Budget, String> {
        let mut price = Budget::from([("calls".to_owned(), 1)]);
        let charges = self.relationship().standing_authority.charges.get(action);
        for (name, charge) in charges.into_iter().flatten() {
            let amount = match charge {
                Charge::Fixed(amount) => *amount,
                Charge::Param(param) => {
                    let given = params.get(param).unwrap_or(&Value::Null);
                    let list = given.as_array().filter(|list| !list.is_empty());
                    let parts = list.map_or(std::slice::from_ref(given), Vec::as_slice).iter();
                    let sum: Option<f64> =
                        parts.map(|it| it.as_f64().filter(|it| *it >= 0.0)).sum();
                    sum.ok_or("it has no price")?.ceil() as u64
                }
            };
            price.insert(name.clone(), amount);
        }
        Ok(price)
    }

    fn spend(&mut self, order: &str, name: &str, amount: i64) {
        for payer in self.payers(order) {
            let spent = self.spent.entry(payer).or_default().entry(name.to_owned()).or_default();
            *spent = spent.checked_add_signed(amount).unwrap();
        }
    }

    /// What the whole relationship has spent under a name.
    pub fn total(&self, name: &str) -> u64 {
        let root = self.spent.get(self.relationship().relationship_id.as_str());
        root.and_then(|spent| spent.get(name).copied()).unwrap_or(0)
    }

    fn limit(&self, node: &str, name: &str) -> Option<u64> {
        match (self.orders.get(node), self.grants.get(node), self.goals.get(node)) {
            (Some(order), ..) => order.document.budget.amounts.get(name).copied(),
            (_, Some(grant), _) => grant.document.budget.get(name).copied(),
            (.., Some(goal)) => goal.budget.max_cost.filter(|_| name == "cost"),
            _ => self.relationship().standing_authority.budget.get(name).copied(),
        }
    }
}
