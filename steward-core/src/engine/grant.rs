//! The tree of grants, and the live chain that each one stands for.

use std::iter::successors;
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::State;
use super::actor::{Actor, Roles};
use super::event::{Event, Stamp};
use super::misplaced::ensure_in_resources;
use super::relationship::Policy;
use super::text::is_default;
use crate::artifacts::{AuthorityGrant, GoalId, GrantId, Id, ParticipantId, WorkOrderId};
use crate::error::{Refusal, ensure, refusal};
use crate::policy::{Authority, Footprint, unmatched_pattern};
use crate::sync::lock;

/// An order may derive this many grants for each suborder that it may issue.
const GRANTS_PER_SUBORDER: u32 = 4;

/// A chain of grants, ready to judge requests.
pub(crate) struct Compiled {
    pub(crate) authority: Authority,
    footprint: OnceLock<Footprint>,
    /// The last grant that it was narrowed by, and what came of that.
    narrowed: Mutex<Option<(AuthorityGrant, Authority)>>,
}

impl Compiled {
    fn new(authority: Authority) -> Arc<Self> {
        Arc::new(Self { authority, footprint: OnceLock::new(), narrowed: Mutex::default() })
    }

    /// The chain within a further grant. The same grant again gives the same [`Authority`].
    pub(crate) fn narrow(&self, grant: AuthorityGrant) -> Result<Authority, Refusal> {
        let mut last = lock(&self.narrowed);
        if let Some((_, narrowed)) = last.as_ref().filter(|(by, _)| *by == grant) {
            return Ok(narrowed.clone());
        }
        let narrowed = self.authority.narrow(&grant).map_err(|it| refusal!(Invalid, "{it}"))?;
        Ok(last.insert((grant, narrowed)).1.clone())
    }

    pub(crate) fn footprint(&self) -> &Footprint {
        self.footprint.get_or_init(|| self.authority.footprint())
    }
}

/// A grant's document, and its chain as last compiled under some standing policy.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Terms {
    pub(crate) document: Arc<AuthorityGrant>,
    #[serde(skip)]
    compiled: Mutex<Option<(Arc<Policy>, Arc<Compiled>)>>,
}

impl Terms {
    pub(crate) fn new(document: Arc<AuthorityGrant>) -> Arc<Self> {
        Arc::new(Self { document, compiled: Mutex::new(None) })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) terms: Arc<Terms>,
    pub(crate) seq: u64,
    pub(crate) goal: GoalId,
    /// The grant that it narrows, or `None` for the standing policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<GrantId>,
    /// The node above it in the budget tree.
    pub(crate) payer: Id,
    /// The order whose attempt derived it, or `None` for the Steward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) issuer: Option<WorkOrderId>,
    /// Whom an order has handed it to. Until then its issuer holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) holder: Option<ParticipantId>,
    /// How many open orders and live grants rest on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) users: u32,
    /// Whether it goes beyond the standing policy, which takes the Principal's approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) beyond: bool,
    pub(crate) standing: Standing,
}

/// Whether a grant is in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It goes beyond the standing policy and waits for the Principal.
    Proposed,
    /// It is in force.
    Live,
    /// Its work is over.
    Ended,
    /// The Principal revoked or rejected it, or a grant above it.
    Revoked,
}

impl Grant {
    pub(crate) fn document(&self) -> &AuthorityGrant {
        &self.terms.document
    }

    pub(crate) fn id(&self) -> &GrantId {
        &self.document().authority_grant_id
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.standing, Standing::Ended | Standing::Revoked)
    }
}

impl State {
    /// A grant that is neither ended nor revoked.
    pub(crate) fn grant(&self, id: &GrantId) -> Result<&Grant, Refusal> {
        let grant = self.data.grants.get(id);
        let grant =
            grant.ok_or_else(|| refusal!(NotFound, "there is no grant {id} in an open goal"))?;
        ensure!(grant.standing != Standing::Revoked, Revoked, "the Principal revoked {id}");
        ensure!(
            grant.standing != Standing::Ended,
            Ended,
            "{id} ended with its order; new work needs a grant with a new id"
        );
        Ok(grant)
    }

    /// A grant and those that it narrows, nearest first.
    pub(crate) fn chain(&self, id: Option<&GrantId>) -> impl Iterator<Item = &Grant> {
        let find = |id: Option<&GrantId>| self.data.grants.get(id?);
        successors(find(id), move |grant| find(grant.parent.as_ref()))
    }

    /// What a grant, or the standing policy for `None`, means under the policy as it is now.
    pub(crate) fn authority(&self, id: Option<&GrantId>) -> Result<Arc<Compiled>, Refusal> {
        let invalid = |error| refusal!(Invalid, "{error}");
        let policy = self.policy()?;
        ensure!(
            !self.data.meta.policy_revoked,
            Revoked,
            "the Principal revoked the standing policy"
        );
        let Some(id) = id else {
            let compile =
                || Authority::standing(&policy.document).map(Compiled::new).map_err(invalid);
            return policy.compiled.get_or_init(compile).clone();
        };
        let grant = self.grant(id)?;
        if let Some((basis, compiled)) = &*lock(&grant.terms.compiled)
            && Arc::ptr_eq(basis, policy)
        {
            return Ok(compiled.clone());
        }
        let above = &self.authority(grant.parent.as_ref())?.authority;
        let document = grant.document();
        let authority = if grant.beyond { above.beyond(document) } else { above.narrow(document) };
        let compiled = Compiled::new(authority.map_err(invalid)?);
        *lock(&grant.terms.compiled) = Some((policy.clone(), compiled.clone()));
        Ok(compiled)
    }

    /// How far an actor may delegate on from its own grant, and which that is.
    pub(crate) fn own_grant(&self, by: &Actor) -> Result<(Option<&GrantId>, u32), Refusal> {
        if by.order().is_none() {
            return Ok((None, self.policy()?.document.standing_authority.delegation_depth));
        }
        let (order, _) = self.attempt(by)?;
        let own = self
            .chain(order.grant.as_ref())
            .next()
            .filter(|_| order.holds_grant && !order.read_only);
        Ok((order.grant.as_ref(), own.map_or(0, |grant| grant.document().delegation_depth)))
    }

    /// The grant that `derived_from` names, which the actor must hold, and its depth.
    pub(crate) fn parent_for(
        &self,
        by: &Actor,
        grant: &AuthorityGrant,
        goal: &GoalId,
    ) -> Result<(Option<&GrantId>, u32), Refusal> {
        let own = self.own_grant(by)?;
        let own_id = own.0.map_or_else(|| self.root(), |id| Some(id.clone().into()));
        let Some(named) = grant.derived_from.as_ref().filter(|id| Some(*id) != own_id.as_ref())
        else {
            return Ok(own);
        };
        let held = self.data.grants.get(named.as_str()).is_none_or(|parent| {
            parent.issuer.as_ref() == by.order() && parent.holder.is_none() && parent.goal == *goal
        });
        let id = &grant.authority_grant_id;
        ensure!(
            held && Some(named) != self.root().as_ref(),
            Forbidden,
            "{id} derives from {named}, which its issuer does not hold for {goal}"
        );
        let parent = self.grant(&named.clone().into())?;
        Ok((Some(parent.id()), parent.document().delegation_depth))
    }

    /// What a document would hold under a parent of this depth, if `by` may issue it there.
    pub(crate) fn compile_grant(
        &self,
        by: &Actor,
        document: &AuthorityGrant,
        goal: &GoalId,
        (parent, depth): (Option<&GrantId>, u32),
        beyond: bool,
    ) -> Result<Authority, Refusal> {
        let id = &document.authority_grant_id;
        self.ensure_no_secret(id.as_str(), document)?;
        let named = document.goal_contract_id.as_ref().unwrap_or(goal);
        ensure!(named == goal, Invalid, "{id} belongs to {named}, not to {goal}");
        if let Some(stated) = &document.granted_by {
            let steward = by.order().is_none() && stated == self.steward()?;
            let truthful = steward || self.name_of(by).as_ref() == Some(stated);
            ensure!(
                truthful,
                Forbidden,
                "{id} says that it is granted by {stated}, who is not its issuer"
            );
        }
        ensure!(
            document.delegation_depth < depth,
            ExceedsAuthority,
            "{id} has delegation_depth {}, which must be below the {depth} of {}",
            document.delegation_depth,
            parent.map_or("the standing policy", GrantId::as_str)
        );
        self.ensure_project_gives(goal, document)?;
        ensure_in_resources(id.as_str(), &document.rules, self.resource_cards(), None)?;
        let above = &self.authority(parent)?.authority;
        let authority = if beyond {
            ensure!(
                parent.is_none() && by.order().is_none(),
                Forbidden,
                "only the Steward asks for authority beyond the standing policy"
            );
            ensure!(document.revocable != Some(false), Forbidden, "{id} must be revocable");
            above.beyond(document).map_err(|error| refusal!(Invalid, "{error}"))?
        } else {
            above.derive(document).map_err(|error| match above.narrow(document) {
                Ok(_) => refusal!(ExceedsAuthority, "{error}"),
                Err(malformed) => refusal!(Invalid, "{malformed}"),
            })?
        };
        let mut resources: Vec<_> = self.data.resources.keys().map(|id| id.as_str()).collect();
        // Commands can reach these too, if a card lets them.
        let cards = || self.data.resources.values().map(|it| &it.document);
        resources.extend(cards().any(|it| it.network).then_some("web"));
        resources.extend(cards().any(|it| !it.writable.is_empty()).then_some("outside"));
        if let Some(unmatched) = unmatched_pattern(document, &resources) {
            return Err(refusal!(Invalid, "{unmatched}"));
        }
        Ok(authority)
    }

    /// Counts one more, or one fewer, of what rests on a grant. The last to leave ends it.
    pub(crate) fn use_grant(&mut self, id: Option<&GrantId>, more: bool) {
        let Some(grant) = id.and_then(|id| self.data.grants.get_mut(id)) else { return };
        grant.users = if more { grant.users + 1 } else { grant.users.saturating_sub(1) };
        if let (0, Some(_), Some(id)) = (grant.users, &grant.holder, id) {
            self.end_grant(id);
        }
    }

    pub(crate) fn end_grant(&mut self, id: &GrantId) {
        self.finish_grant(id, Standing::Ended);
    }

    pub(crate) fn finish_grant(&mut self, id: &GrantId, standing: Standing) {
        if self.data.grants.get(id).is_none_or(Grant::is_over) {
            return;
        }
        let Some(grant) = self.data.grants.get_mut(id) else { return };
        grant.standing = standing;
        *lock(&grant.terms.compiled) = None;
        let parent = grant.parent.clone();
        self.release(&id.clone().into());
        self.use_grant(parent.as_ref(), false);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GrantIssued {
    pub(crate) goal: GoalId,
    pub(crate) grant: Arc<Terms>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) beyond: bool,
}

impl GrantIssued {
    fn payer(&self, by: &Actor, parent: Option<&GrantId>, own: Option<&GrantId>) -> Id {
        match (parent.filter(|_| parent != own), by.order()) {
            (Some(parent), _) => parent.clone().into(),
            (None, Some(order)) => order.clone().into(),
            (None, None) => self.goal.clone().into(),
        }
    }
}

impl Event for GrantIssued {
    const BY: Roles = Roles::PLANNERS.or(Roles::ATTEMPT);

    fn check(&self, state: &State, stamp: &Stamp) -> Result<(), Refusal> {
        let document = &*self.grant.document;
        let id = &document.authority_grant_id;
        state.ensure_may_plan(stamp.by, &self.goal)?;
        state.ensure_unused(id.as_str())?;
        if let Some(order) = stamp.by.order() {
            let limit = state.work_policy()?.max_suborders.saturating_mul(GRANTS_PER_SUBORDER);
            let room = state.order(order)?.counts.grants < limit;
            ensure!(room, OverBudget, "{order} has derived {limit} grants, which is the limit");
        }
        let (parent, depth) = state.parent_for(stamp.by, document, &self.goal)?;
        let authority =
            state.compile_grant(stamp.by, document, &self.goal, (parent, depth), self.beyond)?;
        let payer = self.payer(stamp.by, parent, state.own_grant(stamp.by)?.0);
        state.ensure_reservable(&payer, &document.budget)?;
        *lock(&self.grant.compiled) = Some((state.policy()?.clone(), Compiled::new(authority)));
        Ok(())
    }

    fn apply(self, state: &mut State, stamp: &Stamp) {
        let document = self.grant.document.clone();
        let (Some(goal), Ok((own, _)), Ok((parent, _))) = (
            state.data.goals.get(&self.goal).map(|goal| goal.seq),
            state.own_grant(stamp.by),
            state.parent_for(stamp.by, &document, &self.goal),
        ) else {
            return;
        };
        let (payer, parent) = (self.payer(stamp.by, parent, own), parent.cloned());
        let id = Id::from(document.authority_grant_id.clone());
        state.data.members.insert((goal, stamp.seq), id.clone());
        if let Some(order) = stamp.by.order() {
            state.update_order(order, |order| order.counts.grants += 1);
        }
        state.hang_below(payer.as_str(), stamp.seq, &id);
        state.use_grant(parent.as_ref(), true);
        let grant = Grant {
            terms: self.grant,
            seq: stamp.seq,
            goal: self.goal,
            parent,
            payer,
            issuer: stamp.by.order().cloned(),
            holder: None,
            users: 0,
            beyond: self.beyond,
            standing: if self.beyond { Standing::Proposed } else { Standing::Live },
        };
        state.data.grants.insert(document.authority_grant_id.clone(), grant);
        state.set_limits(&id, &document.budget);
    }
}
