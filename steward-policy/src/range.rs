//! Ranges of numbers, compared exactly with JSON's integers and floats alike.

use std::cmp::Ordering;
use std::fmt;

use serde_json::Number;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Bound {
    at: f64,
    open: bool,
}

/// A range that is not empty. A side without a bound is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Range {
    low: Bound,
    high: Bound,
}

impl Range {
    pub fn new(written: &steward_artifacts::Range) -> Result<Self, String> {
        let steward_artifacts::Range { min, max, above, below } = *written;
        if [min, max, above, below].into_iter().flatten().any(|bound| !bound.is_finite()) {
            return Err("a bound is not a finite number".into());
        }
        let (min, above) = (min.unwrap_or(f64::NEG_INFINITY), above.unwrap_or(f64::NEG_INFINITY));
        let (max, below) = (max.unwrap_or(f64::INFINITY), below.unwrap_or(f64::INFINITY));
        let low = Bound { at: min.max(above), open: above >= min };
        let high = Bound { at: max.min(below), open: below <= max };
        if low.at > high.at || (low.at == high.at && (low.open || high.open)) {
            return Err("no number lies in the range".into());
        }
        Ok(Self { low, high })
    }

    #[inline]
    pub fn contains(&self, number: &Number) -> bool {
        let inside = |bound: Bound, side| match compare(number, bound.at) {
            Some(Ordering::Equal) => !bound.open,
            order => order == Some(side),
        };
        inside(self.low, Ordering::Greater) && inside(self.high, Ordering::Less)
    }

    pub fn is_within(&self, outer: &Self) -> bool {
        let level =
            |inner: Bound, outer: Bound| inner.at == outer.at && (inner.open || !outer.open);
        (self.low.at > outer.low.at || level(self.low, outer.low))
            && (self.high.at < outer.high.at || level(self.high, outer.high))
    }

    /// The finite bounds.
    pub fn edges(&self) -> impl Iterator<Item = f64> + Clone + use<> {
        [self.high.at, self.low.at].into_iter().filter(|edge| edge.is_finite())
    }
}

#[inline]
fn compare(number: &Number, bound: f64) -> Option<Ordering> {
    match number.as_f64()?.partial_cmp(&bound)? {
        // A large integer may only have been rounded to the bound.
        Ordering::Equal => {
            Some(number.as_i128().map_or(Ordering::Equal, |whole| whole.cmp(&(bound as i128))))
        }
        order => Some(order),
    }
}

/// Numbers at and around the edges, the plainest first. Every stretch between two edges that holds a
/// JSON number at all holds one of these.
pub(crate) fn numbers_near(
    edges: impl Iterator<Item = f64> + Clone,
) -> impl Iterator<Item = Number> {
    let whole = edges
        .clone()
        .flat_map(|edge| [0, 1, -1].map(|step| (edge.floor() as i128).saturating_add(step)));
    let plain =
        edges.clone().flat_map(|edge| [0.0, 0.5, -0.5, 0.01, -0.01].map(|step| edge + step));
    let nearest = edges.flat_map(|edge| [edge.next_up(), edge.next_down()]);
    whole
        .chain([0])
        .filter_map(Number::from_i128)
        .chain(plain.chain(nearest).filter_map(Number::from_f64))
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |bound: Bound, open: &str, closed: &str| {
            bound
                .at
                .is_finite()
                .then(|| format!("{} {}", if bound.open { open } else { closed }, bound.at))
        };
        match (side(self.low, "above", "at least"), side(self.high, "below", "at most")) {
            (Some(low), Some(high)) => write!(f, "{low} and {high}"),
            (low, high) => f.write_str(low.or(high).as_deref().unwrap_or("a number")),
        }
    }
}
