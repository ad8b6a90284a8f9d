//! What a grant bounds besides verdicts.

use std::sync::Arc;

use steward_artifacts::{AuthorityGrant, Budget, Timestamp};

use crate::rule::Source;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// The earliest expiry, and who set it.
    pub expiry: Option<(Timestamp, Source)>,
    pub budget: Arc<Budget>,
    pub depth: u32,
    pub delegate_only: bool,
}

impl Limits {
    pub fn unbounded() -> Self {
        Self { expiry: None, budget: Arc::default(), depth: u32::MAX, delegate_only: false }
    }

    /// The limits of a grant under these. `delegate_only` is not inherited: it binds one holder.
    pub fn child(&self, grant: &AuthorityGrant, source: &Source) -> Self {
        let expiry = grant.expires_at.map(|at| (at, source.clone()));
        let depth = grant.delegation_depth.min(self.depth.saturating_sub(1));
        self.lowered(expiry, &grant.budget, depth, grant.delegate_only)
    }

    pub fn meet(&self, other: &Self) -> Self {
        let (depth, delegate_only) =
            (self.depth.min(other.depth), self.delegate_only || other.delegate_only);
        self.lowered(other.expiry.clone(), &other.budget, depth, delegate_only)
    }

    fn lowered(
        &self,
        expiry: Option<(Timestamp, Source)>,
        amounts: &Budget,
        depth: u32,
        delegate_only: bool,
    ) -> Self {
        let mut budget = Arc::clone(&self.budget);
        for (name, amount) in amounts {
            if budget.get(name).is_none_or(|held| amount < held) {
                Arc::make_mut(&mut budget).insert(name.clone(), *amount);
            }
        }
        let expiry = self.expiry.clone().into_iter().chain(expiry).min_by_key(|(at, _)| *at);
        Self { expiry, budget, depth, delegate_only }
    }
}
