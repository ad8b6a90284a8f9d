//! Deriving a child, with honesty about what was asked.

use std::collections::BTreeSet;
use std::fmt;

use steward_artifacts::{AuthorityGrant, Timestamp};

use crate::action::{Actions, shown};
use crate::document::Document;
use crate::error::{PolicyError, TooComplex, Work};
use crate::pattern::{Pattern, Subject};
use crate::rule::{Request, Rule, Source};
use crate::search::{self, Group};
use crate::text::quote;
use crate::{Authority, Params, Witness};

/// Why a grant cannot be derived. It displays as one line.
#[derive(Clone, Debug, PartialEq)]
pub struct DeriveError(Box<Refusal>);

#[derive(Clone, Debug, PartialEq)]
enum Refusal {
    Invalid(PolicyError),
    /// It could not be told whether the grant exceeds its parent.
    TooComplex(String),
    Exceeds(String, Witness),
    /// A fault that no approval mends, and a witness if the grant exceeds its parent as well.
    Fault(String, Fault, Option<Witness>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error("says `revocable: false`, but every grant can be revoked")]
    Irrevocable,
    #[error("expires at {0}, later than its parent at {1}")]
    Expiry(Timestamp, Timestamp),
    #[error("asks for {1} of the budget {0}, but its parent has {2}")]
    Budget(String, u64, u64),
    #[error("has a delegation_depth of {0}, which is not below its parent's {1}")]
    Depth(u32, u32),
    #[error(
        "asks for `{0}`, of which nothing would be left: all of it is forbidden or out of scope"
    )]
    NothingLeft(String),
}

impl DeriveError {
    /// A request that the grant asks for and its parent does not cover, if there is one.
    pub fn witness(&self) -> Option<&Witness> {
        match &*self.0 {
            Refusal::Exceeds(_, witness) => Some(witness),
            Refusal::Fault(_, _, witness) => witness.as_ref(),
            Refusal::Invalid(_) | Refusal::TooComplex(_) => None,
        }
    }

    /// Whether the only thing wrong is that the grant reaches where its parent gives nothing. That
    /// is the one refusal which the Principal can lift, with [`Authority::beyond`].
    pub fn exceeds_parent(&self) -> bool {
        matches!(*self.0, Refusal::Exceeds(..))
    }
}

impl fmt::Display for DeriveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Refusal::Invalid(error) => error.fmt(f),
            Refusal::TooComplex(grant) => {
                write!(f, "{grant} cannot be held against its parent: {TooComplex}")
            }
            Refusal::Exceeds(grant, witness) => {
                write!(f, "{grant} asks for more than its parent covers, such as {witness}")
            }
            Refusal::Fault(grant, fault, _) => write!(f, "{grant} {fault}"),
        }
    }
}

impl std::error::Error for DeriveError {}

impl From<PolicyError> for DeriveError {
    fn from(error: PolicyError) -> Self {
        Self(Box::new(Refusal::Invalid(error)))
    }
}

impl Authority {
    /// What a child holds under this authority: the [meet](Self::meet) of the two, provided that the
    /// child gets all that it asks for. Scope and expiry are the parent's where the child omits them.
    ///
    /// Whoever keeps the accounts still has to check that the budget is *left*, and that the holder
    /// of the parent has a [depth](Self::delegation_depth) above 0.
    ///
    /// # Errors
    /// If the child is not valid; covers a request that the parent's scope and rules do not; gives
    /// an action of which nothing would be left; or states a later expiry, a larger budget,
    /// `revocable: false`, or a depth that is above 0 and not below the parent's.
    pub fn derive(&self, grant: &AuthorityGrant) -> Result<Self, DeriveError> {
        let document = Document::grant(grant, &self.0.classes)?;
        let source = &document.gives.source;
        let work = &mut Work::new();
        let child = self.narrowed(grant, &document);
        let witness = child.excess(&document, work).map_err(|_| too_complex(source))?;
        let fault = match (self.overdrawn(grant), &witness) {
            (Some(fault), _) => Ok(Some(fault)),
            (None, None) => child.emptied(&document, work),
            // What the Principal would be asked to approve should be worth something.
            (None, Some(_)) => self.lifted(grant, &document).emptied(&document, work),
        };
        Err(DeriveError(Box::new(match (fault.map_err(|_| too_complex(source))?, witness) {
            (None, None) => return Ok(child),
            (None, Some(witness)) => Refusal::Exceeds(source.to_string(), witness),
            (Some(fault), witness) => Refusal::Fault(source.to_string(), fault, witness),
        })))
    }

    fn overdrawn(&self, grant: &AuthorityGrant) -> Option<Fault> {
        if grant.revocable == Some(false) {
            return Some(Fault::Irrevocable);
        }
        if let Some((asked, held)) =
            grant.expires_at.zip(self.expires_at()).filter(|(asked, held)| asked > held)
        {
            return Some(Fault::Expiry(asked, held));
        }
        if grant.delegation_depth > 0 && grant.delegation_depth >= self.delegation_depth() {
            return Some(Fault::Depth(grant.delegation_depth, self.delegation_depth()));
        }
        grant.budget.iter().find_map(|(name, asked)| {
            self.budget()
                .get(name)
                .filter(|held| asked > held)
                .map(|held| Fault::Budget(quote(name), *asked, *held))
        })
    }

    /// A request that the last document would not deny by itself, and an earlier gate does.
    fn excess(&self, last: &Document, work: &mut Work) -> Result<Option<Witness>, TooComplex> {
        let earlier = &self.0.gates[..self.0.gates.len() - last.gates().count()];
        let inherited = |is_scope: bool| is_scope && last.scope.is_none();
        for gate in earlier.iter().filter(|gate| !inherited(gate.is_scope)) {
            let own = last.gates().chain(earlier.iter().filter(|gate| inherited(gate.is_scope)));
            let required: Vec<_> = own.map(|gate| Group::gate(gate)).collect();
            let forbids =
                last.restrictions.iter().map(|rule| &**rule).filter(|rule| rule.forbids());
            if let Some(witness) =
                search::find_outside(gate, &required, &Group::loose(forbids), work)?
            {
                return Ok(Some(witness));
            }
        }
        Ok(None)
    }

    /// An action that the last document gives and the chain always denies.
    fn emptied(&self, last: &Document, work: &mut Work) -> Result<Option<Fault>, TooComplex> {
        let (mut left, mut doubtful) = (BTreeSet::new(), Vec::new());
        for rule in last.gives.set.rules() {
            let params = rule.example_params();
            for name in rule.actions.written() {
                if left.contains(name) || self.has_plain_use(name, rule, &params, work) {
                    left.insert(name);
                } else {
                    doubtful.push(name);
                }
            }
        }
        'names: for name in doubtful.into_iter().filter(|name| left.insert(name)) {
            let class = Actions::parse(&[shown(name).to_owned()], &self.0.classes);
            for member in class.iter().flat_map(Actions::names) {
                if self.leaves_any(member, work)? {
                    continue 'names;
                }
            }
            return Ok(Some(Fault::NothingLeft(shown(name).to_owned())));
        }
        Ok(None)
    }

    /// Tries the requests that the rule and the scope suggest. A pattern's text is a path it covers.
    fn has_plain_use(&self, action: &str, rule: &Rule, params: &Params, work: &mut Work) -> bool {
        let scope = self.0.gates.iter().rfind(|gate| gate.is_scope);
        let patterns = rule
            .patterns
            .iter()
            .take(4)
            .chain(scope.into_iter().flat_map(|scope| scope.patterns().take(4)));
        let paths = patterns.filter(|pattern| !pattern.is_everything()).map(Pattern::subject);
        let anywhere = Subject { exact: b"x", folded: b"x", is_pattern: false };
        paths.chain([anywhere]).any(|path| {
            let path = Subject { is_pattern: false, ..path };
            self.decide(&Request { action: action.as_bytes(), path, params }, work).is_ok()
        })
    }
}

fn too_complex(grant: &Source) -> DeriveError {
    DeriveError(Box::new(Refusal::TooComplex(grant.to_string())))
}
