//! Where an authority could change something.

use std::borrow::Cow;

use crate::action::{name_covers, only_reads};
use crate::error::{TooComplex, Work};
use crate::outline::{intersect, literal_prefix, may_meet};
use crate::pattern::{Mode, Subject, keep_tops};
use crate::rule::{Request, Rule};
use crate::rule_set::Gate;
use crate::text::fold;
use crate::{Authority, Params};

/// Past this many outlines, a footprint keeps only their prefixes.
const MAX_OUTLINES: usize = 256;

/// The places where an authority allows or confirms an action that does not [only read](only_reads).
///
/// It contains all of them and may contain more, so work under two authorities whose footprints do
/// not overlap cannot change the same thing. Letter case is ignored, as some file systems do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    prefixes: Vec<String>,
    /// Empty if they would say no more than the prefixes.
    outlines: Vec<String>,
}

impl Footprint {
    /// Folders and files that contain the whole footprint: literal, case-folded, sorted, and none
    /// below another. The empty prefix is everywhere. There are none if nothing can be changed.
    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    /// Whether both may contain one path. It tells `p/*.rs` from `p/*.md`, and errs only towards true.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.shapes().iter().any(|ours| other.shapes().iter().any(|theirs| may_meet(ours, theirs)))
    }

    fn shapes(&self) -> &[String] {
        if self.outlines.is_empty() { &self.prefixes } else { &self.outlines }
    }
}

/// Some actions that change things, on the paths that an outline covers.
struct Region<'a> {
    actions: Vec<&'a str>,
    outlines: Vec<Cow<'a, str>>,
}

impl Authority {
    /// Where this authority could change something.
    pub fn footprint(&self) -> Footprint {
        let mut regions = vec![Region { actions: vec![""], outlines: vec![Cow::Borrowed("")] }];
        for gate in self.0.gates.iter().rev() {
            // Leaving a gate out can only make the footprint larger.
            if let Ok(inside) = through(&regions, gate, &mut Work::brief()) {
                regions = inside;
            }
        }
        let (mut outlines, work) = (Vec::new(), &mut Work::brief());
        for region in &regions {
            for outline in &region.outlines {
                let folded = fold(outline);
                let path = Subject {
                    exact: outline.as_bytes(),
                    folded: folded.as_bytes(),
                    is_pattern: true,
                };
                if !region.actions.iter().all(|action| self.always_forbids(action, path, work)) {
                    outlines.push(folded.into_owned());
                }
            }
        }
        let mut prefixes = if outlines.len() <= MAX_OUTLINES
            && outlines.iter().any(|outline| outline.contains('*'))
        {
            outlines.clone()
        } else {
            std::mem::take(&mut outlines)
        };
        prefixes.iter_mut().for_each(|outline| outline.truncate(literal_prefix(outline).len()));
        keep_tops(&mut prefixes, b'/');
        prefixes.sort_unstable();
        Footprint { prefixes, outlines }
    }

    fn always_forbids(&self, action: &str, path: Subject<'_>, work: &mut Work) -> bool {
        let request = Request { action: action.as_bytes(), path, params: &Params::new() };
        let always = |rule: &Rule, _: &mut Work| rule.forbids() && rule.conditions.is_empty();
        self.0.restrictions.iter().any(|layer| layer.any(&request, work, always))
    }
}

/// What is left of the regions inside a gate.
fn through<'a>(
    regions: &[Region<'a>],
    gate: &'a Gate,
    work: &mut Work,
) -> Result<Vec<Region<'a>>, TooComplex> {
    let mut inside = Vec::new();
    for (region, rule) in
        regions.iter().flat_map(|region| gate.set.rules().iter().map(move |rule| (region, rule)))
    {
        work.spend(region.actions.len() * rule.actions.names().len())?;
        let mut actions = Vec::new();
        for action in &region.actions {
            if rule.actions.covers(action.as_bytes()) {
                actions.push(*action);
            } else {
                actions.extend(
                    rule.actions
                        .names()
                        .filter(|name| name_covers(action, name.as_bytes()) && !only_reads(name)),
                );
            }
        }
        if actions.is_empty() {
            continue;
        }
        work.spend(40 * region.outlines.len() * rule.patterns.len())?;
        let pairs = region
            .outlines
            .iter()
            .flat_map(|outline| rule.patterns.iter().map(move |pattern| (outline, pattern)));
        let outlines: Vec<_> = pairs
            .filter_map(|(outline, pattern)| intersect(outline, pattern.text(Mode::Strict)))
            .collect();
        if !outlines.is_empty() {
            inside.push(Region { actions, outlines });
        }
    }
    Ok(inside)
}
