//! What a relationship's records show of the protocol's checklist (§20) and levels (§19).
//!
//! The log is replayed against the engine's rules. A record that breaks one violates the item that
//! the rule serves; a sound record bears an item out; and an item that nothing has exercised is not
//! shown, however surely it would hold.
//!
//! ```
//! use steward_core::conformance::{Level, Standing, assess};
//! use steward_core::{Host, MemoryStore, artifacts::StewardRelationship};
//!
//! # futures::executor::block_on(async {
//! let store = MemoryStore::new();
//! let principal = Host::open(store.clone()).await?.principal();
//! principal.establish(StewardRelationship::new("rel-1", "owner", "steward")?).await?;
//!
//! let found = assess(&store).await?;
//! assert_eq!(found.level, Some(Level::S0));
//! assert_eq!(found.items[0].standing, Standing::Held);
//! assert_eq!(found.items[1].standing, Standing::NotShown);
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

mod survey;

use std::fmt;

use serde::Serialize;

use self::survey::{Sign, Survey};
use crate::driver::transfer::audit;
use crate::{Error, Store};

/// What each item asks, the level from which it applies, and the sign that bears it out.
const CHECKLIST: [(&str, Level, Sign); 14] = {
    use Level::{S1, S2, S4};
    use Sign::*;
    [
        ("One relationship and one accountable Steward", S1, Relationship),
        ("The Principal's own words outlive the plan", S1, GoalFromIntent),
        ("Routine coordination needs nothing from the Principal", S1, Dispatched),
        ("Participants and resources are registered with what they can do", S2, Card),
        ("Delegated work has a bounded order and a source of authority", S1, Delegated),
        ("The Steward cannot widen its own authority", S1, Bounded),
        ("Progress, failure, provenance, dissent, cost and risk can be inspected", S1, Inspectable),
        ("Agreement is never taken for evidence", S1, Accepted),
        ("The Principal can interrupt, bypass, revoke, export and replace", S1, Intervention),
        ("Statements are kept apart from inferences", S1, Knowledge),
        ("Nothing depends on a participant's private reasoning", S1, Reported),
        ("Work resumes after the Steward or its host fails", S4, Resumed),
        ("The Steward can do simple work itself", S1, Direct),
        ("The record can be read with no service running", S1, Relationship),
    ]
};

/// What each level adds to the one below.
const LEVELS: [(Level, &[Sign]); 5] = {
    use Sign::*;
    [
        (Level::S0, &[Relationship]),
        (Level::S1, &[GoalFromIntent, Delegated]),
        (Level::S2, &[Card, Reported]),
        (Level::S3, &[Gated]),
        (Level::S4, &[Resumed, TakenOver, Heterogeneous, Independent]),
    ]
};

/// A conformance level. S5 is a separately specified service, which no record here claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    /// One Principal and one agent.
    S0,
    /// Explicit delegation.
    S1,
    /// A durable task record, a registry, and results with their provenance.
    S2,
    /// Revocable authority, with every action gated and on record.
    S3,
    /// Recovery, takeover, unlike participants and independent verification.
    S4,
}

/// What the records say of one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Records bear it out, and none speaks against it.
    Held,
    /// A record breaks it.
    Violated,
    /// Nothing in this record exercises it.
    NotShown,
}

/// One item of the checklist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Item {
    /// Its number in §20.
    pub item: usize,
    /// What it asks.
    pub title: &'static str,
    /// What the records say.
    #[serde(rename = "status")]
    pub standing: Standing,
    /// The revisions of the first records that bear it out or, if it is violated, that break it.
    pub records: Vec<u64>,
    /// What those records are, or what is lacking.
    pub reason: String,
}

/// The checklist as one log fills it in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Conformance {
    /// The highest level that the record supports, or `None` if it has no relationship.
    pub level: Option<Level>,
    /// What stands between it and the next level.
    pub next_level_needs: Vec<String>,
    /// The fourteen items.
    pub items: Vec<Item>,
}

/// Reads a whole log and fills in the checklist. A broken hash chain is an error, not a finding.
pub async fn assess(store: &dyn Store) -> Result<Conformance, Error> {
    let mut survey = Survey::default();
    audit(store, None, |record, state, breach| Ok(survey.take(record, state, breach)?)).await?;

    let item = |(at, &(title, _, sign)): (usize, &(&'static str, Level, Sign))| {
        let (standing, records, reason) = match (survey.breaches.get(&(at + 1)), survey.found(sign))
        {
            (Some((records, first)), _) => (Standing::Violated, records.clone(), first.clone()),
            (None, Ok(records)) => (Standing::Held, records.to_vec(), sign.describe().to_owned()),
            (None, Err(lacking)) => (Standing::NotShown, Vec::new(), format!("needs {lacking}")),
        };
        Item { item: at + 1, title, standing, records, reason }
    };
    let items: Vec<_> = CHECKLIST.iter().enumerate().map(item).collect();

    let (mut level, mut next_level_needs) = (None, Vec::new());
    for (candidate, signs) in LEVELS {
        let applies = items.iter().zip(CHECKLIST).filter(|(_, (_, from, _))| *from <= candidate);
        let violated = applies.filter(|(it, _)| it.standing == Standing::Violated);
        next_level_needs =
            violated.map(|(it, _)| format!("item {} not to be violated", it.item)).collect();
        next_level_needs.extend(signs.iter().filter_map(|sign| survey.found(*sign).err()));
        if !next_level_needs.is_empty() {
            break;
        }
        level = Some(candidate);
    }
    Ok(Conformance { level, next_level_needs, items })
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Violated => "violated",
            Self::NotShown => "not shown",
        })
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "steward:{self:?}")
    }
}
